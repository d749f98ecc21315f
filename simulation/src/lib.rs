//! The agents' and the controller's decisions, run against a model of servers, Sentinels and pods under seeded faults.
//!
//! The decisions are the product's own code. What carries them out is modelled here, one tick at a time, and each pod
//! can fail between any two steps. [`promises`] judges the outcome, and that of the cluster tests too.

pub mod cluster;
mod controller;
mod data_agent;
mod firewall;
mod outage;
mod peer_watcher;
mod pods;
pub mod promises;
mod replication;
mod schedule;
mod sentinel;
mod sentinel_agent;
mod server;
mod world;

use std::time::Duration;

use crate::promises::Breach;
use crate::schedule::{Kind, Schedule};
use crate::world::{TICK, World};

/// Room for a Sentinel that was frozen to come out of its tilt, and for an election after that.
const SETTLE_WITHIN: Duration = Duration::from_secs(90);
/// For agents to notice that all is well, and to close the clients of a demoted master.
const AFTERMATH: Duration = Duration::from_secs(4);
const WATCH_FOR: Duration = Duration::from_secs(1);

pub struct Run {
    pub outcome: Result<(), Breach>,
    /// The faults, and what each part did.
    pub trace: Vec<String>,
}

pub fn run(seed: u64) -> Run {
    let mut rng = fastrand::Rng::with_seed(seed);
    let schedule = Schedule::draw(&mut rng);
    let mut world = World::new(rng, schedule.has_storage);
    Run { outcome: play(&mut world, &schedule), trace: world.trace }
}

fn play(world: &mut World, schedule: &Schedule) -> Result<(), Breach> {
    settle(world, Duration::ZERO)?;
    world.controller.is_down = schedule.lacks_controller;
    for (pause, fault) in &schedule.faults {
        pass(world, *pause)?;
        world.inflict(*fault);
    }
    pass(world, world.faults_end.saturating_duration_since(world.now))?;
    // After several faults, an election can be the only way out.
    world.controller.is_down &= schedule.kind == Kind::Survivable;
    settle(world, AFTERMATH)?;

    let changes = world.trace.len();
    pass(world, WATCH_FOR)?;
    promises::healthy_means_quiet(&world.trace[changes..])?;
    let writes = world.audit();
    promises::one_writable_master(&writes)?;
    promises::confirmed_writes_stay(&writes)?;
    if schedule.kind == Kind::Planned { promises::planned_work_loses_nothing(&writes) } else { Ok(()) }
}

fn pass(world: &mut World, time: Duration) -> Result<(), Breach> {
    (0..time.div_duration_f32(TICK).ceil() as u32).try_for_each(|_| world.tick())
}

/// Runs until the instance has been whole for this long.
fn settle(world: &mut World, steady: Duration) -> Result<(), Breach> {
    let (start, mut whole_since) = (world.now, None);
    loop {
        pass(world, TICK * 10)?;
        match promises::it_is_whole(&world.name, &world.instance, &world.pod_set()) {
            Ok(()) if world.now - *whole_since.get_or_insert(world.now) >= steady => return Ok(()),
            Ok(()) => {}
            Err(breach) if world.now - start > SETTLE_WITHIN => return Err(breach),
            Err(_) => whole_since = None,
        }
    }
}
