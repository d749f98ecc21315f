//! Which servers would take a write to each slot, and when.

use std::collections::BTreeMap;

use redisop_topology::cluster::view::Place;

use super::node::NODE_TIMEOUT;
use super::world::{World, written_slots};
use crate::promises::{self, Breach, Write};

/// For each slot, one write from every server that would have taken one, in every tick. The writes that are stored
/// reach a slot only every few seconds, so they would miss most overlaps.
pub type Probes = BTreeMap<u16, Vec<Write>>;

impl World {
    /// Records each slot for which this pod's server would acknowledge a write now.
    pub fn probe(&mut self, place: Place) {
        let (now, pod) = (self.now, &self.pods[&place]);
        let Some(server) = &pod.server else { return };
        // `docs/cluster.md` lets a master that is cut off acknowledge writes until `nodeTimeout` has passed.
        if now < pod.cut_until && now - pod.cut_since <= NODE_TIMEOUT {
            return;
        }
        let writable = server.writable_slots(now);
        let write = Write { sent: now, acknowledged: now, reign: server.history, is_confirmed: false, is_kept: false };
        for slot in written_slots().filter(|slot| writable.contains(*slot)) {
            self.probes.entry(slot).or_default().push(write);
        }
    }

    /// Checks that no slot has had two writable masters.
    pub fn one_writable_master_per_slot(&mut self) -> Result<(), Breach> {
        for (slot, writes) in &self.probes {
            if let Err(breach) = promises::one_writable_master(writes) {
                self.trace.push(format!("the slot {slot} has had two masters"));
                return Err(breach);
            }
        }
        Ok(())
    }
}
