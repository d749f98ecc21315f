//! When a master may acknowledge writes: while a majority of the Sentinels name it, or every other data pod follows it.
//!
//! The fence is the server's `min-replicas-to-write`. It stays armed wherever it can, because the server then closes
//! it by itself, also when the agent is frozen along with it.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::Instant;

use redisop_protocol::info::Info;
use redisop_protocol::names::Component;
use redisop_protocol::peer_reports::PeerReports;
use redisop_protocol::process::Process;
use redisop_protocol::report::{FENCE_SHUT, SentinelReport};
use redisop_protocol::sentinel::majority;
use redisop_protocol::settings::Settings;

use crate::lease;

/// The `min-replicas-to-write` at which a master accepts writes without any replica.
pub const LIFTED: u32 = 0;
/// The `min-replicas-to-write` at which the server stops accepting writes by itself once it has lost every replica.
pub const ARMED: u32 = 1;
/// The `min-replicas-to-write` of a server that a Sentinel has promoted and not named yet. It refuses writes as at
/// [`FENCE_SHUT`], but is not reported as cut off.
pub const UNCONFIRMED: u32 = FENCE_SHUT - 1;
/// The server's `min-replicas-max-lag`. Replicas acknowledge once a second, and the server counts in whole seconds.
pub const MOST_LAG_SECONDS: u32 = 2;

/// Returns the fence for the config file. A server that is elected before it starts has no rival, since no other server
/// runs or keeps up, so its fence is lifted.
pub fn at_start(settings: &Settings, is_master: bool) -> u32 {
    settings.min_replicas_to_write.max(if is_master { LIFTED } else { ARMED })
}

/// What a master needs to remember to set its fence.
#[derive(Default)]
pub struct Fence {
    /// The other data pods whose servers ran when last seen, and so could be promoted. Unreachable ones stay listed.
    rivals: BTreeMap<String, IpAddr>,
    /// The addresses that have replicated from this server, and whose agents have not answered since. A replica can
    /// connect to the master though the master cannot connect to it. If it then leaves, it may have been promoted.
    unseen: BTreeSet<IpAddr>,
    elected_at: Option<Instant>,
    had_follower: bool,
    /// When the last replica was lost. Only a later report from the Sentinels shows that the master is not the one that
    /// was cut off.
    alone_since: Option<Instant>,
    /// A report that the fence depends on is about to expire, or has not arrived yet.
    pub is_in_doubt: bool,
}

impl Fence {
    /// Updates the list of the other data pods that could be promoted.
    pub fn note_rivals(&mut self, me: IpAddr, peers: &PeerReports, settings: &Settings) {
        self.rivals.retain(|name, ip| match peers.answers.get(ip) {
            Some(Ok(report)) => report.pod == *name,
            Some(Err(_)) => true,
            None => settings.instance.ordinal(Component::Redis, name).is_some_and(|each| each < settings.data_pods),
        });
        for (ip, report, data) in peers.data_pods().filter(|(ip, ..)| *ip != me) {
            if report.stopping || data.server.is_waiting() {
                self.rivals.remove(&report.pod);
            } else if self.rivals.get(&report.pod) != Some(&ip) {
                self.rivals.insert(report.pod.clone(), ip);
            }
        }
    }

    /// Forgets the rivals, because a user has given up the pods that cannot be reached.
    pub fn forget_rivals(&mut self) {
        self.rivals.clear();
        self.unseen.clear();
    }

    /// Notes that this pod has just become the master.
    pub fn note_elected(&mut self, now: Instant) {
        (self.elected_at, self.had_follower, self.alone_since) = (Some(now), false, None);
    }

    /// Returns how many replicas the master's server must have to accept a write.
    pub fn min_replicas(
        &mut self,
        me: IpAddr,
        info: &Info,
        peers: &PeerReports,
        settings: &Settings,
        now: Instant,
    ) -> u32 {
        let lease = lease::duration(settings);
        let is_fresh = |at: &Instant| now.saturating_duration_since(*at) < lease;
        let fresh_report = |ip: IpAddr| peers.data(ip).filter(|_| peers.heard.get(&ip).is_some_and(is_fresh));
        // Sentinels do not promote a server before its first sync.
        let mut threats: Vec<IpAddr> =
            self.rivals.values().copied().filter(|ip| fresh_report(*ip).is_none_or(|data| data.synced)).collect();
        let vouched_at = majority_reported_at(me, peers, settings).filter(is_fresh);
        if settings.sentinels > 0 {
            let answering = peers.data_pods().filter(|(ip, ..)| *ip != me && fresh_report(*ip).is_some()).count();
            let is_in_touch = vouched_at.is_some() || answering + 1 >= settings.data_pods as usize;
            self.note_unseen(info, peers, is_in_touch, is_fresh);
            threats.extend(&self.unseen);
        }
        let follows = |ip: &&IpAddr| {
            fresh_report(**ip).is_some_and(|data| data.server != Process::Silent)
                && info.replicas.iter().any(|link| link.ip == **ip && link.is_good())
        };
        let followers = threats.iter().filter(follows).count();
        if followers > 0 {
            (self.had_follower, self.alone_since) = (true, None);
        } else if self.had_follower {
            self.alone_since.get_or_insert(now);
        }

        let min_replicas = match vouched_at {
            _ if threats.is_empty() => LIFTED,
            Some(at) if followers == 0 && self.alone_since.is_none_or(|since| at >= since) => LIFTED,
            Some(_) => ARMED,
            // The server then refuses writes by itself as soon as one of the replicas is promoted.
            None if followers == threats.len() => followers as u32,
            // Just after an election, the votes stand in for the Sentinels' reports until those arrive.
            None if self.elected_at.as_ref().is_some_and(is_fresh) => ARMED,
            None => FENCE_SHUT,
        };
        let is_ageing = |at: Instant| now.saturating_duration_since(at) > lease / 2;
        let oldest_report = vouched_at.or_else(|| threats.iter().filter_map(|ip| peers.heard.get(ip).copied()).min());
        self.is_in_doubt =
            !threats.is_empty() && (oldest_report.is_none_or(is_ageing) || min_replicas as usize > followers);
        min_replicas
    }

    fn note_unseen(
        &mut self,
        info: &Info,
        peers: &PeerReports,
        is_in_touch: bool,
        is_fresh: impl Fn(&Instant) -> bool,
    ) {
        // Only a master that hears from the Sentinels, or from every data pod, can tell that an address is no pod's.
        self.unseen.retain(|ip| !is_in_touch || peers.answers.contains_key(ip));
        self.unseen.extend(info.replicas.iter().map(|link| link.ip));
        let has_answered = |ip: &IpAddr| peers.report(*ip).is_some() && peers.heard.get(ip).is_some_and(&is_fresh);
        self.unseen.retain(|ip| !has_answered(ip) && !self.rivals.values().any(|rival| rival == ip));
    }
}

/// Returns the latest time at which a majority of the Sentinels all vouched for this master, or `None`
/// while any Sentinel is trying to replace it.
fn majority_reported_at(me: IpAddr, peers: &PeerReports, settings: &Settings) -> Option<Instant> {
    // The Sentinels that have voted for that failover vouch for this master again as soon as it answers them.
    if peers.is_being_replaced(me) {
        return None;
    }
    let vouches = |sentinel: &SentinelReport| {
        let view = sentinel.server.running();
        view.is_some_and(|view| view.master == me && !view.master_down && sentinel.expired_lease != Some(view.epoch))
    };
    let vouching = peers.sentinel_pods().filter(|(_, _, sentinel)| vouches(sentinel));
    let mut times: Vec<Instant> = vouching.filter_map(|(ip, ..)| peers.heard.get(&ip).copied()).collect();
    times.sort_by(|a, b| b.cmp(a));
    let sentinels = settings.sentinels.max(peers.running_sentinels().count() as u32);
    times.get(majority(sentinels) as usize - 1).copied()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use redisop_protocol::info::ReplicaLink;
    use redisop_protocol::report::Unreachable;
    use redisop_topology::fixtures::{Scene, data_ip, ip};

    use super::*;

    struct Master {
        scene: Scene,
        peers: PeerReports,
        fence: Fence,
        start: Instant,
    }

    impl Master {
        fn new() -> Self {
            let (scene, start) = (Scene::healthy(), Instant::now());
            let mut master = Self { peers: scene.peer_reports_at(start), scene, fence: Fence::default(), start };
            assert_eq!(master.min_replicas_at(0, &[], &[]), ARMED);
            master
        }

        /// Returns the fence's `min-replicas-to-write` after new reports from just these data pods and Sentinels.
        fn min_replicas_at(&mut self, millis: u64, data: &[u8], sentinels: &[u8]) -> u32 {
            let (now, settings) = (self.start + Duration::from_millis(millis), self.scene.settings());
            self.peers.answers = self.scene.peer_reports().answers;
            self.peers.heard.extend(data.iter().map(|each| (data_ip(*each), now)));
            self.peers.heard.extend(sentinels.iter().map(|each| (ip(Component::Sentinel, *each), now)));
            self.fence.note_rivals(data_ip(0), &self.peers, &settings);
            self.fence.min_replicas(data_ip(0), self.scene.info(0), &self.peers, &settings, now)
        }
    }

    #[test]
    fn it_shuts_before_down_after_even_with_a_replica_and_a_sentinel_on_its_side() {
        let mut master = Master::new();
        assert_eq!(master.min_replicas_at(1499, &[1], &[0]), ARMED);
        assert!(master.fence.is_in_doubt);
        assert_eq!(master.min_replicas_at(1500, &[1], &[0]), FENCE_SHUT);
        assert_eq!(master.min_replicas_at(9000, &[1], &[0, 2]), ARMED);
    }

    #[test]
    fn without_the_sentinels_it_needs_every_replica() {
        let mut master = Master::new();
        assert_eq!(master.min_replicas_at(2000, &[1, 2], &[]), 2);
        master.scene.info(0).replicas.pop();
        assert_eq!(master.min_replicas_at(2100, &[1, 2], &[]), FENCE_SHUT);
        master.scene.restart(2, None);
        assert_eq!(master.min_replicas_at(2200, &[1, 2], &[]), 1);
    }

    #[test]
    fn it_is_lifted_only_on_a_report_from_after_the_last_replica_was_lost() {
        let mut master = Master::new();
        master.scene.info(0).replicas.clear();
        assert_eq!(master.min_replicas_at(100, &[], &[]), ARMED);
        assert_eq!(master.min_replicas_at(500, &[], &[0, 1]), LIFTED);
        assert_eq!(master.min_replicas_at(2000, &[], &[0]), FENCE_SHUT);
    }

    #[test]
    fn no_failure_to_ask_the_replicas_lifts_it() {
        for reason in [Unreachable::Refused, Unreachable::Unsigned, Unreachable::Stranger] {
            let mut master = Master::new();
            master.scene.info(0).replicas.clear();
            master.scene.pod_set.pods[1..].iter_mut().for_each(|pod| pod.answer = Err(reason.clone()));
            assert_eq!(master.min_replicas_at(100, &[], &[]), FENCE_SHUT, "{reason}");
        }
    }

    #[test]
    fn replicas_that_never_reported_still_count_after_they_have_left() {
        let mut master = Master::new();
        master.fence = Fence::default();
        master.scene.pod_set.pods[1..3].iter_mut().for_each(|pod| pod.answer = Err(Unreachable::Silent));
        assert_eq!(master.min_replicas_at(2000, &[], &[]), FENCE_SHUT);
        master.scene.info(0).replicas.clear();
        assert_eq!(master.min_replicas_at(2100, &[], &[]), FENCE_SHUT);

        // A replica from outside the instance is forgotten, or the master would depend on the Sentinels for good.
        master.scene.pod_set.pods.drain(1..3);
        assert_eq!(master.min_replicas_at(2200, &[], &[0, 1]), LIFTED);
        assert_eq!(master.min_replicas_at(9000, &[], &[]), LIFTED);
    }

    #[test]
    fn a_visiting_replica_is_forgotten_without_the_sentinels_if_every_pod_answers() {
        let mut master = Master::new();
        let visitor = ReplicaLink { ip: data_ip(9), ..master.scene.info(0).replicas[0].clone() };
        master.scene.info(0).replicas.push(visitor);
        assert_eq!(master.min_replicas_at(2000, &[1, 2], &[]), FENCE_SHUT);
        master.scene.info(0).replicas.pop();
        assert_eq!(master.min_replicas_at(2100, &[1, 2], &[]), 2);
    }

    #[test]
    fn an_old_report_of_a_waiting_pod_does_not_outweigh_its_link() {
        let mut master = Master::new();
        (1..3).for_each(|ordinal| master.scene.restart(ordinal, None));
        assert_eq!(master.min_replicas_at(100, &[1, 2], &[0, 1, 2]), LIFTED);
        assert_eq!(master.min_replicas_at(1600, &[], &[]), FENCE_SHUT);
    }

    #[test]
    fn a_sentinel_that_is_replacing_it_outweighs_those_that_vouch_for_it() {
        let mut master = Master::new();
        master.scene.view(1).failing_over = true;
        assert_eq!(master.min_replicas_at(100, &[1, 2], &[0, 1, 2]), ARMED, "that failover has ended in this master");
        master.scene.view(1).is_replacing_master = true;
        assert_eq!(master.min_replicas_at(200, &[1, 2], &[0, 1, 2]), 2);
    }

    #[test]
    fn replicas_that_stop_lift_it_at_once() {
        let mut master = Master::new();
        for pod in ["cache-redis-1", "cache-redis-2"] {
            master.scene.report(pod).stopping = true;
        }
        assert_eq!(master.min_replicas_at(5000, &[1, 2], &[]), LIFTED);
    }

    #[test]
    fn sentinels_that_take_it_to_be_down_do_not_vouch_for_it() {
        let mut master = Master::new();
        (master.scene.view(0).master_down, master.scene.view(1).master_down) = (true, true);
        assert_eq!(master.min_replicas_at(2000, &[1], &[0, 1, 2]), FENCE_SHUT);
    }
}
