//! Which servers would take a write to each slot, and when.

use std::collections::BTreeMap;

use redisop_protocol::cluster::slots::Slots;
use redisop_protocol::cluster::view::Place;

use super::world::{World, written_slots};
use crate::firewall::Firewall;
use crate::promises::{self, Breach, Write};

/// For each slot, one write from every server that would have taken one, in every tick. The writes that are stored
/// reach a slot only every few seconds, so they would miss most overlaps.
pub type Probes = BTreeMap<u16, Vec<Write>>;

impl World {
    /// Records each slot for which this pod's server would acknowledge a write now.
    pub fn probe(&mut self, place: Place) {
        let (now, pod) = (self.now, &self.pods[&place]);
        let Some(server) = &pod.server else { return };
        let writable = server.writable_slots(now);
        let write = Write { sent: now, acknowledged: now, reign: server.history, is_confirmed: false, is_kept: false };
        for slot in written_slots().filter(|slot| writable.contains(*slot)) {
            self.probes.entry(slot).or_default().push(write);
        }
    }

    /// Returns the slots for which a server that clients can connect to would acknowledge a write.
    pub fn slots_open_to_clients(&self) -> Slots {
        let open = self.pods.values().filter(|pod| pod.blocked(Firewall::blocks_calls_to_server, self.now).is_none());
        let servers = open.filter_map(|pod| pod.server.as_ref());
        servers.fold(Slots::default(), |all, server| &all | &server.writable_slots(self.now))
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
