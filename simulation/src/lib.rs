//! The agents' real protocols, and the controller's elections and repairs, against a model under seeded faults.
//!
//! Servers, Sentinels, pods and the network are modelled. So are the loops that carry out the real decisions of the
//! controller and of the HAProxies' agents. Start with [`run`] for a `Redis`, and [`cluster::run`] for a
//! `RedisCluster`. `io` explains how the agents run. [`promises`] judges the outcome, also in the tests on real servers.

pub mod cluster;
mod commands;
mod controller;
mod data_agent;
mod firewall;
mod host;
mod io;
mod outage;
mod peer_watcher;
mod pods;
pub mod promises;
mod replication;
mod schedule;
mod sentinel;
mod sentinel_agent;
mod server;
mod simulation;
mod world;

use std::time::Duration;

use crate::promises::Breach;
use crate::schedule::{Kind, Schedule};
use crate::simulation::Simulation;
use crate::world::{TICK, World};

/// Room for a Sentinel that was frozen to come out of its tilt, and for an election after that.
const SETTLE_WITHIN: Duration = Duration::from_secs(90);
/// A pod whose data is newer than the master's waits for a person. That is after the Sentinels have had all their time.
const PERSON_ACTS_AFTER: Duration = Duration::from_secs(75);
/// For agents to notice that all is well, and to close the clients of a demoted master.
const AFTERMATH: Duration = Duration::from_secs(4);
const WATCH_FOR: Duration = Duration::from_secs(1);

pub struct Run {
    pub outcome: Result<(), Breach>,
    /// The faults, and what each part did.
    pub trace: Vec<String>,
}

/// Plays the schedule of faults that this seed stands for.
pub fn run(seed: u64) -> Run {
    let mut rng = fastrand::Rng::with_seed(seed);
    let schedule = Schedule::draw(&mut rng);
    let mut simulation = Simulation::new(World::new(rng, schedule.has_storage));
    let outcome = play(&mut simulation, &schedule);
    Run { outcome, trace: std::mem::take(&mut simulation.world().trace) }
}

fn play(simulation: &mut Simulation, schedule: &Schedule) -> Result<(), Breach> {
    settle(simulation, Duration::ZERO)?;
    simulation.world().controller.is_down = schedule.lacks_controller;
    for (pause, fault) in &schedule.faults {
        simulation.pass(*pause)?;
        simulation.world().inflict(*fault);
    }
    let left = simulation.world().time_to_end_of_faults();
    simulation.pass(left)?;
    // After several faults, an election can be the only way out.
    simulation.world().controller.is_down &= schedule.kind == Kind::Survivable;
    settle(simulation, AFTERMATH)?;
    let changes = simulation.world().trace.len();
    simulation.pass(WATCH_FOR)?;

    let world = simulation.world();
    promises::healthy_means_quiet(&world.trace[changes..])?;
    let writes = world.audit();
    promises::one_writable_master(&writes)?;
    promises::confirmed_writes_stay(&writes)?;
    if schedule.kind == Kind::Planned { promises::planned_work_loses_nothing(&writes) } else { Ok(()) }
}

/// Runs until the instance has been healthy for this long.
fn settle(simulation: &mut Simulation, steady: Duration) -> Result<(), Breach> {
    let (start, mut healthy_since) = (simulation.world().now, None);
    loop {
        simulation.pass(TICK * 10)?;
        let mut world = simulation.world();
        if world.now - start > PERSON_ACTS_AFTER {
            world.discard_volumes_newer_than_master();
        }
        match promises::it_is_whole(&world.name, &world.instance, &world.pod_set()) {
            Ok(()) if world.now - *healthy_since.get_or_insert(world.now) >= steady => return Ok(()),
            Ok(()) => {}
            Err(breach) if world.now - start > SETTLE_WITHIN => return Err(breach),
            Err(_) => healthy_since = None,
        }
    }
}
