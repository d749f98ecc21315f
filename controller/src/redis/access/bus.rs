//! Gives the cluster bus of a cluster without `spec.tls` a CA of its own, and switches a running cluster over to it.

use std::time::Duration;

use redisop_api::redis::Instance;
use redisop_topology::access::{Bus, BusStage};

use super::{AccessPlan, Moment, Vault};
use crate::redis::manifests::has_current_layout;
use crate::redis::observe::Observation;

/// Returns true if the instance has a cluster bus that `spec.tls` does not cover.
pub fn is_needed(instance: &Instance) -> bool {
    instance.sharding.is_some() && instance.tls.is_none()
}

impl AccessPlan {
    /// Returns what the agents should get next. It is absent until the CA has been stored.
    pub(super) fn next_bus(
        &mut self,
        seen: &Observation,
        vault: &Vault,
        before: Option<&Bus>,
        moment: Moment,
    ) -> Option<Bus> {
        let (secret, names) = (seen.name.bus_secret(), [seen.name.cluster_service()]);
        let Some(source) = self.own_certificate(seen, vault, &secret, &names, moment.now) else {
            return before.cloned();
        };
        // No client has to pick up this CA, so a new one needs no overlap.
        let certificates = self.next_certificates(before.map(|bus| &bus.certificates), &source, Duration::ZERO, moment);
        let can_all_switch = seen.survey.pods.iter().all(has_current_layout);
        let stage = match before.map(|bus| bus.stage) {
            _ if !can_all_switch => before.map_or(BusStage::Plain, |bus| bus.stage),
            Some(BusStage::Plain) if moment.has_spread => BusStage::Switching,
            Some(BusStage::Switching) if moment.has_spread => {
                self.notify(false, "BusAuthenticated", "the cluster bus now takes only the cluster's own pods");
                BusStage::Done
            }
            Some(stage) => stage,
            None => BusStage::Done,
        };
        Some(Bus { certificates, stage })
    }
}
