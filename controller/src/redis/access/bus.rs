//! Gives the cluster bus of a cluster without `spec.tls` a CA of its own, and switches a running cluster over to it.

use std::time::Duration;

use redisop_api::redis::Instance;
use redisop_protocol::access::{Bus, BusStage};
use redisop_protocol::version::Version;
use redisop_topology::pod_set::PodView;

use super::{AccessPlan, Moment, Secrets};
use crate::redis::manifests::has_current_layout;
use crate::redis::observation::Observation;

/// Returns true if the instance has a cluster bus that `spec.tls` does not cover.
pub fn is_needed(instance: &Instance) -> bool {
    instance.sharding.is_some() && instance.tls.is_none()
}

impl AccessPlan {
    /// Returns the bus certificates and stage that the agents should get next, or `None` until the CA has been stored.
    pub(super) fn next_bus(
        &mut self,
        seen: &Observation,
        secrets: &Secrets,
        before: Option<&Bus>,
        moment: Moment,
    ) -> Option<Bus> {
        let (secret, names) = (seen.name.bus_secret(), [seen.name.cluster_service()]);
        let Some(source) = self.own_certificate(seen, secrets, &secret, &names, moment.now) else {
            return before.cloned();
        };
        // No client has to pick up this CA, so a new one needs no overlap.
        let certificates = self.next_certificates(before.map(|bus| &bus.certificates), &source, Duration::ZERO, moment);
        let can_all_switch = seen.pod_set.pods.iter().all(has_current_layout);
        let are_all_running = seen.pod_set.pods.iter().all(|pod| server_of(pod).is_some());
        let stage = match before.map(|bus| bus.stage) {
            None | Some(BusStage::Plain) if !can_all_switch => BusStage::Plain,
            Some(BusStage::Plain) if !moment.has_spread => BusStage::Plain,
            Some(BusStage::Plain) => {
                self.notify(false, "BusAuthenticated", "the cluster bus switches to TLS, with the cluster's own CA");
                BusStage::Switching
            }
            _ if has_redis_7_0(seen) => BusStage::Switching,
            Some(BusStage::Switching) if !moment.has_spread || !are_all_running => BusStage::Switching,
            None | Some(BusStage::Switching | BusStage::Done) => BusStage::Done,
        };
        Some(Bus { certificates, stage })
    }
}

fn server_of(pod: &PodView) -> Option<&str> {
    Some(&pod.data()?.info()?.version)
}

/// Returns true if a pod runs Redis 7.0, or the spec asks for it.
fn has_redis_7_0(seen: &Observation) -> bool {
    let running = seen.pod_set.pods.iter().filter_map(server_of).map(Version::of_server);
    let redis_7_0 = Version::of_server("Redis 7.0.0");
    running.chain([Version::of_image(&seen.instance.data.image)]).any(|version| version == redis_7_0)
}
