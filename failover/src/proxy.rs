//! Where HAProxy and the gateway should send clients.

use std::collections::BTreeSet;
use std::net::IpAddr;

use redisop_protocol::peer_reports::{Master, PeerReports};
use redisop_protocol::report::{DataReport, Report};

/// What a proxy's agent remembers: the highest epoch that it has seen, and the master that it routes to.
#[derive(Default)]
pub struct ProxyState {
    epoch: u64,
    current: Option<Master>,
}

impl ProxyState {
    /// Returns the highest epoch in which the agent has seen a master.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// Returns the master that [`Self::route`] has last chosen.
    pub fn master(&self) -> Option<Master> {
        self.current
    }

    /// Updates the route. Returns the master's address, or `None` while clients must be turned away.
    pub fn route(&mut self, peers: &PeerReports) -> Option<IpAddr> {
        // Trusting the old master's report of a handover ends the clients' pause one round of reports sooner.
        let successor = peers.successor();
        self.epoch =
            peers.named_master().into_iter().chain(successor).map(|named| named.epoch).fold(self.epoch, u64::max);
        // A master whose agent cannot be reached keeps its clients until it has a successor.
        let may_still_lead = |current: &Master| match peers.answers.get(&current.ip) {
            Some(Ok(report)) => report.data().is_some_and(|data| data.master_epoch.is_some()),
            Some(Err(reason)) => reason.proves_nothing(),
            None => false,
        };
        let is_latest = |named: &Master| named.epoch >= self.epoch;
        self.current =
            successor.or(peers.master()).filter(is_latest).or(self.current.filter(is_latest).filter(may_still_lead));
        self.current.take_if(|_| peers.is_standby());
        self.current.map(|master| master.ip)
    }
}

/// Returns the backends of the read port: the synced replicas that are not stopping, or else the master.
pub fn readers(peers: &PeerReports, master: Option<IpAddr>) -> BTreeSet<IpAddr> {
    let is_fit = |report: &Report, data: &DataReport| {
        let is_available = report.ready && !report.stopping && !data.refuses_connections;
        is_available && data.synced && data.info().is_some_and(|info| !info.is_master())
    };
    let replicas = peers.data_pods().filter(|(ip, report, data)| Some(*ip) != master && is_fit(report, data));
    Some(replicas.map(|(ip, ..)| ip).collect::<BTreeSet<_>>())
        .filter(|replicas| !replicas.is_empty())
        .unwrap_or_else(|| master.into_iter().collect())
}

/// Returns true if connections to an earlier master may still be waiting for an answer, as when its node is dead.
pub fn may_hold_clients(peers: &PeerReports, earlier: IpAddr) -> bool {
    match peers.answers.get(&earlier) {
        // The pod's last report may still have its outdated claim, if it has been silent since.
        Some(Ok(report)) => report.data().is_some_and(|data| data.master_epoch.is_some()),
        Some(Err(reason)) => reason.proves_nothing(),
        None => true,
    }
}

#[cfg(test)]
mod tests {
    use redisop_protocol::report::Unreachable;
    use redisop_topology::fixtures::{Scene, data_ip};

    use super::*;

    fn routing() -> (Scene, ProxyState) {
        let (scene, mut state) = (Scene::healthy(), ProxyState::default());
        assert_eq!(state.route(&scene.peer_reports()), Some(data_ip(0)));
        (scene, state)
    }

    #[test]
    fn a_silent_master_keeps_its_clients_until_it_is_deposed() {
        let (mut scene, mut state) = routing();
        scene.pod("cache-redis-0").answer = Err(Unreachable::Silent);
        assert_eq!(state.route(&scene.peer_reports()), Some(data_ip(0)));
        (scene.view(0).master, scene.view(0).epoch) = (data_ip(1), 6);
        assert_eq!(state.route(&scene.peer_reports()), None);
        scene.promote(1, 6);
        assert_eq!(state.route(&scene.peer_reports()), Some(data_ip(1)));
    }

    #[test]
    fn only_a_master_that_cannot_be_asked_or_still_leads_may_hold_clients() {
        let holds = |scene: &Scene| may_hold_clients(&scene.peer_reports(), data_ip(0));
        let mut scene = Scene::healthy();
        assert!(holds(&scene) && !may_hold_clients(&scene.peer_reports(), data_ip(1)));
        scene.pod("cache-redis-0").answer = Err(Unreachable::Silent);
        assert!(holds(&scene));
        scene.pod("cache-redis-0").answer = Err(Unreachable::Stranger);
        assert!(!holds(&scene));
    }

    #[test]
    fn a_handover_moves_clients_straight_to_the_target() {
        let (mut scene, mut state) = routing();
        scene.hand_over(2, 6);
        assert_eq!(state.route(&scene.peer_reports()), Some(data_ip(2)));
        (scene.view(0).master, scene.view(0).epoch) = (data_ip(2), 6);
        assert_eq!(state.route(&scene.peer_reports()), Some(data_ip(2)));
        scene.promote(2, 6);
        assert_eq!(state.route(&scene.peer_reports()), Some(data_ip(2)));
    }

    #[test]
    fn a_stranger_at_the_masters_address_gets_no_client() {
        let (mut scene, mut state) = routing();
        scene.pod("cache-redis-0").answer = Err(Unreachable::Stranger);
        assert_eq!(state.route(&scene.peer_reports()), None);
    }

    #[test]
    fn reads_go_to_the_replicas_in_sync_or_else_to_the_master() {
        let (mut scene, master) = (Scene::healthy(), Some(data_ip(0)));
        scene.data(1).synced = false;
        assert_eq!(readers(&scene.peer_reports(), master), [data_ip(2)].into());
        scene.report("cache-redis-2").stopping = true;
        assert_eq!(readers(&scene.peer_reports(), master), [data_ip(0)].into());
    }

    #[test]
    fn it_never_goes_back_to_an_earlier_epoch() {
        let (mut scene, mut state) = routing();
        scene.promote(1, 6);
        assert_eq!(state.route(&scene.peer_reports()), Some(data_ip(1)));
        scene.pod("cache-redis-1").answer = Err(Unreachable::Stranger);
        assert_eq!(scene.peer_reports().master().map(|master| master.ip), Some(data_ip(0)));
        assert_eq!(state.route(&scene.peer_reports()), None);
    }
}
