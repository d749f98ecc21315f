//! The simulation of a `RedisCluster`: the agents' real protocols and the planner's repairs, against a model of gossiping servers.
//!
//! Its epochs come from one counter, so they never collide, and it moves slots only key by key.

mod agent;
mod commands;
mod controller;
mod node;
mod pod;
mod simulation;
mod world;
mod writers;

use std::time::Duration;

use fastrand::Rng;

use self::simulation::Simulation;
use self::world::{TICK, World};
use crate::Run;
use crate::firewall::Firewall;
use crate::promises::{self, Breach};

const SETTLE_WITHIN: Duration = Duration::from_secs(120);
/// The time in which the slots of a master that is behind a firewall must be served again.
const SERVED_AGAIN_WITHIN: Duration = Duration::from_secs(12);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    Delete,
    /// Every pod stops, and comes back at a new address or at that of another.
    Restart {
        is_shuffled: bool,
    },
    StopController,
    Kill,
    /// The pod is gone at once, and the next one gets its address.
    Replace,
    KillMasters,
    Freeze,
    Cut,
    /// The server is killed while its pod is cut off, so it could return from its files beside its successor.
    CutAndKill,
    Block(Firewall),
    /// Some calls of its agent fail.
    FailCalls,
}

/// Plays the faults that this seed stands for.
pub fn run(seed: u64) -> Run {
    let mut simulation = Simulation::new(World::new(Rng::with_seed(seed)));
    let outcome = play(&mut simulation);
    Run { outcome, trace: std::mem::take(&mut simulation.world().trace) }
}

fn play(simulation: &mut Simulation) -> Result<(), Breach> {
    settle(simulation)?;
    play_one_fault(simulation)?;
    play_one_fault(simulation)?;
    simulation.world().one_writable_master_per_slot()?;
    // A pod that has just thawed still shows its report from before, so the cluster may only have seemed healthy.
    settle(simulation)?;
    let changes = simulation.world().trace.len();
    pass(simulation, TICK * 10);
    promises::healthy_means_quiet(&simulation.world().trace[changes..])
}

fn play_one_fault(simulation: &mut Simulation) -> Result<(), Breach> {
    let is_resharding = simulation.world().rng.bool();
    if is_resharding {
        start_resharding(simulation);
    }
    let mut world = simulation.world();
    let restart = Fault::Restart { is_shuffled: world.rng.bool() };
    let planned = [Fault::Delete, Fault::StopController, if world.has_storage { restart } else { Fault::Delete }];
    let crashes = [Fault::Kill, Fault::Replace, Fault::KillMasters, Fault::CutAndKill];
    let blocks = [(); 3].map(|()| Fault::Block(Firewall::draw(&mut world.rng)));
    let all = [&planned[..], &crashes, &[Fault::Freeze, Fault::Cut, Fault::FailCalls], &blocks].concat();
    let (fault, earlier) = (all[world.rng.usize(..all.len())], world.audit().len());
    world.inflict(fault);
    let lasts_long = world.faults_end > world.now + SERVED_AGAIN_WITHIN;
    drop(world);

    if matches!(fault, Fault::Block(_)) && !is_resharding && lasts_long {
        pass(simulation, SERVED_AGAIN_WITHIN);
        promises::clients_can_write_every_slot(&simulation.world().slots_open_to_clients())?;
    }
    let mut outcome = settle(simulation);
    if outcome.is_err() && is_resharding && !planned.contains(&fault) && simulation.world().flush_stray_keys() {
        outcome = settle(simulation);
    }
    outcome?;
    let writes = simulation.world().audit();
    promises::confirmed_writes_stay(&writes)?;
    if planned.contains(&fault) { promises::planned_work_loses_nothing(&writes[earlier..]) } else { Ok(()) }
}

/// Changes the number of shards, and runs for a while. Half of the time it stops as the first keys move.
fn start_resharding(simulation: &mut Simulation) {
    let mut world = simulation.world();
    let (shards, ticks, awaits_move) = (world.rng.u32(3..=5), world.rng.u32(..60), world.rng.bool());
    world.resize(shards);
    drop(world);
    for _ in 0..ticks {
        simulation.tick();
        if awaits_move && simulation.world().has_keys_in_transit() {
            break;
        }
    }
}

fn pass(simulation: &mut Simulation, time: Duration) {
    (0..time.div_duration_f32(TICK) as u32).for_each(|_| simulation.tick());
}

/// Runs until the faults have ended, and the cluster has been healthy twice in a row.
fn settle(simulation: &mut Simulation) -> Result<(), Breach> {
    let (start, mut was_healthy) = (simulation.world().now, false);
    loop {
        pass(simulation, Duration::from_secs(1));
        let world = simulation.world();
        match promises::the_cluster_is_whole(&world.name, &world.instance, &world.pod_set()) {
            Ok(()) if was_healthy && world.now > world.faults_end => return Ok(()),
            Err(breach) if world.now - start > SETTLE_WITHIN => return Err(breach),
            outcome => was_healthy = outcome.is_ok(),
        }
    }
}
