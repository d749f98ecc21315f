//! The same for a Redis Cluster: the agents' and the planner's decisions, against a model of gossiping servers.
//!
//! Its epochs come from one counter, so they never collide, and it moves slots only key by key.

mod agent;
mod controller;
mod node;
mod world;
mod writers;

use std::time::Duration;

use fastrand::Rng;

use self::world::{TICK, World};
use crate::Run;
use crate::firewall::Firewall;
use crate::promises::{self, Breach};

const SETTLE_WITHIN: Duration = Duration::from_secs(120);
/// The time in which the slots of a master that is behind a firewall must be served again.
const SERVED_AGAIN_WITHIN: Duration = Duration::from_secs(12);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fault {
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
}

pub fn run(seed: u64) -> Run {
    let mut world = World::new(Rng::with_seed(seed));
    Run { outcome: play(&mut world), trace: world.trace }
}

fn play(world: &mut World) -> Result<(), Breach> {
    settle(world)?;
    for _ in 0..2 {
        let is_resharding = world.rng.bool();
        if is_resharding {
            let shards = world.rng.u32(3..=5);
            world.resize(shards);
            // Half of the faults come as the first keys move.
            let (ticks, awaits_move) = (world.rng.u32(..60), world.rng.bool());
            for _ in 0..ticks {
                world.tick();
                if awaits_move && world.has_keys_in_transit() {
                    break;
                }
            }
        }
        let restart = Fault::Restart { is_shuffled: world.rng.bool() };
        let planned = [Fault::Delete, Fault::StopController, if world.has_storage { restart } else { Fault::Delete }];
        let unplanned = [Fault::Kill, Fault::Replace, Fault::KillMasters, Fault::Freeze, Fault::Cut, Fault::CutAndKill];
        let blocks = [(); 3].map(|()| Fault::Block(Firewall::draw(&mut world.rng)));
        let all = [&planned[..], &unplanned, &blocks].concat();
        let (fault, earlier) = (all[world.rng.usize(..all.len())], world.audit().len());
        world.inflict(fault);
        if matches!(fault, Fault::Block(_)) && !is_resharding && world.faults_end > world.now + SERVED_AGAIN_WITHIN {
            (0..SERVED_AGAIN_WITHIN.div_duration_f32(TICK) as u32).for_each(|_| world.tick());
            promises::clients_can_write_every_slot(&world.slots_open_to_clients())?;
        }
        settle(world)?;
        let writes = world.audit();
        promises::confirmed_writes_stay(&writes)?;
        if planned.contains(&fault) {
            promises::planned_work_loses_nothing(&writes[earlier..])?;
        }
    }
    world.one_writable_master_per_slot()?;
    let changes = world.trace.len();
    (0..10).for_each(|_| world.tick());
    promises::healthy_means_quiet(&world.trace[changes..])
}

/// Runs until the faults have ended, and the cluster has been whole twice in a row.
fn settle(world: &mut World) -> Result<(), Breach> {
    let (start, mut was_whole) = (world.now, false);
    loop {
        (0..Duration::from_secs(1).div_duration_f32(TICK) as u32).for_each(|_| world.tick());
        match promises::the_cluster_is_whole(&world.name, &world.instance, &world.pod_set()) {
            Ok(()) if was_whole && world.now > world.faults_end => return Ok(()),
            Err(breach) if world.now - start > SETTLE_WITHIN => return Err(breach),
            outcome => was_whole = outcome.is_ok(),
        }
    }
}
