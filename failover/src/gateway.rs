//! Where a gateway should send requests, and when it should hold them. `data/gateways.rs` is the master's side.

use std::time::{Duration, Instant};

use redisop_protocol::gateway::{EndedHandover, Hold, Route};
use redisop_protocol::peer_reports::{Master, PeerReports};
use redisop_protocol::report::DataReport;

use crate::proxy::ProxyState;

/// How long a stage of a hold is kept up if its master does not end it.
const LONGEST_STAGE: Duration = Duration::from_secs(4);
/// How long requests wait for the replicas that a master needs before it takes writes. A replica reconnects once a second.
const REPLICAS_FOLLOW_WITHIN: Duration = Duration::from_secs(2);

/// What a gateway's agent remembers.
#[derive(Default)]
pub struct GatewayState {
    proxy: ProxyState,
    route: Route,
    hold: Option<SeenHold>,
    unwritable_since: Option<Instant>,
}

#[derive(Clone, Copy)]
struct SeenHold {
    from: Master,
    hold: Hold,
    since: Instant,
}

impl GatewayState {
    /// Returns the highest epoch in which the agent has seen a master.
    pub fn epoch(&self) -> u64 {
        self.proxy.epoch()
    }

    /// Updates the route, and returns it. `min_replicas` is the instance's `minReplicasToWrite`.
    pub fn route(&mut self, peers: &PeerReports, min_replicas: u32, now: Instant) -> Route {
        self.proxy.route(peers);
        let master = self.proxy.master().filter(|master| !is_lost(peers, *master));
        let master = master.filter(|master| !self.awaits_replicas(peers, *master, min_replicas, now));
        self.follow_hold(peers, master, now);
        self.route.hold = self.hold.filter(|seen| now - seen.since < LONGEST_STAGE).map(|seen| seen.hold);
        self.route.master = master;
        self.route
    }

    fn follow_hold(&mut self, peers: &PeerReports, master: Option<Master>, now: Instant) {
        if let Some(SeenHold { from, hold, .. }) = self.hold {
            let report = peers.data(from.ip);
            let end = report.and_then(|report| report.last_handover).filter(|end| end.epoch == hold.epoch);
            let is_completed = master == Some(Master { ip: hold.to, epoch: hold.epoch });
            let is_rolled_back = master == Some(from) && end.is_some_and(|end| !end.completed);
            if is_completed || is_rolled_back {
                self.route.handover = Some(EndedHandover { from_epoch: from.epoch, epoch: hold.epoch });
            }
            // Between the reports of the old master, the target and the Sentinels, there can be no master for a moment.
            let is_asked_for = report.is_none_or(|report| report.gateway_hold.is_some());
            let goes_on = master.is_none_or(|master| master == from && is_asked_for && !is_rolled_back);
            self.hold = self.hold.filter(|_| goes_on);
        }
        if let Some(from) = master
            && let Some(&hold) = peers.data(from.ip).and_then(|report| report.gateway_hold.as_deref())
            && self.hold.is_none_or(|seen| seen.hold != hold)
        {
            self.hold = Some(SeenHold { from, hold, since: now });
        }
    }

    /// Returns true if the master may for a moment answer writes with `NOREPLICAS`.
    fn awaits_replicas(&mut self, peers: &PeerReports, master: Master, min_replicas: u32, now: Instant) -> bool {
        // A handover's target has the old master as its replica from the first moment.
        let is_target = self.hold.is_some_and(|seen| (seen.hold.to, seen.hold.epoch) == (master.ip, master.epoch));
        let is_new = self.route.master != Some(master) && !(is_target && min_replicas <= 1);
        // A rollback can disconnect the replicas.
        let has_ended_hold = self.hold.is_some_and(|seen| seen.from == master)
            && peers.data(master.ip).is_some_and(|report| report.gateway_hold.is_none());
        let is_in_doubt = is_new || has_ended_hold;
        let takes_writes = |report: &DataReport| report.serves_as_master() && !report.refuses_writes();
        let is_unwritable = is_in_doubt && peers.data(master.ip).is_some_and(|report| !takes_writes(report));
        self.unwritable_since = self.unwritable_since.or(Some(now)).filter(|_| is_unwritable);
        self.unwritable_since.is_some_and(|since| now - since < REPLICAS_FOLLOW_WITHIN)
    }
}

/// Returns true if neither this pod nor a Sentinel hears from the master. Requests would only be lost on their way to it.
fn is_lost(peers: &PeerReports, master: Master) -> bool {
    peers.report(master.ip).is_none()
        && peers.sentinel_pods().any(|(_, _, sentinel)| sentinel.expired_lease == Some(master.epoch))
}

#[cfg(test)]
mod tests {
    use redisop_protocol::gateway::HoldStage;
    use redisop_protocol::report::{HandoverEnd, Unreachable};
    use redisop_topology::fixtures::{EPOCH, Scene, data_ip};

    use super::*;

    const HANDOVER: EndedHandover = EndedHandover { from_epoch: EPOCH, epoch: EPOCH + 1 };

    fn master(ordinal: u8, epoch: u64) -> Option<Master> {
        Some(Master { ip: data_ip(ordinal), epoch })
    }

    fn holding(now: Instant) -> (Scene, GatewayState, Hold) {
        let (mut scene, mut state) = (Scene::healthy(), GatewayState::default());
        let hold = Hold { epoch: EPOCH + 1, to: data_ip(2), stage: HoldStage::Drain };
        scene.data(0).gateway_hold = Some(Box::new(hold));
        let route = state.route(&scene.peer_reports(), 0, now);
        assert_eq!(route, Route { master: master(0, EPOCH), hold: Some(hold), handover: None });
        (scene, state, hold)
    }

    #[test]
    fn a_hold_lasts_through_a_moment_without_a_master_and_ends_at_the_target() {
        let now = Instant::now();
        let (mut scene, mut state, hold) = holding(now);
        (scene.view(0).master, scene.view(0).epoch) = (data_ip(2), EPOCH + 1);
        assert_eq!(
            state.route(&scene.peer_reports(), 0, now),
            Route { master: None, hold: Some(hold), handover: None }
        );
        scene.hand_over(2, EPOCH + 1);
        scene.data(0).gateway_hold = None;
        let route = state.route(&scene.peer_reports(), 0, now);
        assert_eq!(route, Route { master: master(2, EPOCH + 1), hold: None, handover: Some(HANDOVER) });
    }

    #[test]
    fn a_rollback_ends_the_hold_at_the_same_master() {
        let now = Instant::now();
        let (mut scene, mut state, _) = holding(now);
        scene.data(0).gateway_hold = None;
        scene.data(0).last_handover = Some(HandoverEnd { epoch: EPOCH + 1, ..Default::default() });
        let route = state.route(&scene.peer_reports(), 0, now);
        assert_eq!(route, Route { master: master(0, EPOCH), hold: None, handover: Some(HANDOVER) });
    }

    #[test]
    fn a_master_that_dies_in_a_hold_has_not_handed_over_even_to_its_target() {
        let now = Instant::now();
        let (mut scene, mut state, hold) = holding(now);
        scene.pod("cache-redis-0").answer = Err(Unreachable::Silent);
        assert_eq!(state.route(&scene.peer_reports(), 0, now).hold, Some(hold));
        assert_eq!(state.route(&scene.peer_reports(), 0, now + LONGEST_STAGE).hold, None);
        scene.promote(2, EPOCH + 2);
        scene.data(2).fence = 0;
        let route = state.route(&scene.peer_reports(), 0, now + LONGEST_STAGE);
        assert_eq!(route, Route { master: master(2, EPOCH + 2), hold: None, handover: None });
    }

    #[test]
    fn a_promoted_master_gets_requests_once_it_takes_writes_or_after_a_time_limit() {
        let (mut scene, mut state, now) = (Scene::healthy(), GatewayState::default(), Instant::now());
        scene.data(0).fence = 3;
        assert_eq!(state.route(&scene.peer_reports(), 0, now).master, None);
        assert_eq!(state.route(&scene.peer_reports(), 0, now + REPLICAS_FOLLOW_WITHIN).master, master(0, EPOCH));
        assert_eq!(state.route(&scene.peer_reports(), 0, now + REPLICAS_FOLLOW_WITHIN).master, master(0, EPOCH));
    }
}
