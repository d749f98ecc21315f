//! What has really happened to the pods while no server takes writes, for judging the reason that the status gives.

use std::time::{Duration, Instant};

use crate::promises::{Outage, PodFacts, PodState};
use crate::sentinel::Sentinel;
use crate::world::{DATA, PODS, SENTINELS, World};

/// How long the reports may trail the facts.
const REPORT_DELAY: Duration = Duration::from_secs(1);
/// How long an agent may publish nothing, while the calls of a handover or a promotion time out one after another.
const LONGEST_TURN: Duration = Duration::from_secs(3);

/// Tracks since when the instance has been in its present state.
pub struct OutageWatch {
    states: [PodState; SENTINELS.end],
    /// When a pod last changed its state, or a server within the controller's reach last took a write.
    since: Instant,
    /// For each pod, when a running Sentinel last took it for a working master.
    trusted_at: [Option<Instant>; PODS],
}

impl OutageWatch {
    /// Starts with every pod down.
    pub fn new(now: Instant) -> Self {
        Self { states: [PodState::Down; SENTINELS.end], since: now, trusted_at: [None; PODS] }
    }

    /// Notes a promotion or a fault, which the pods' states may not show: a server can be killed and started again within one tick.
    pub fn note_change(&mut self, now: Instant) {
        self.since = now;
    }
}

impl World {
    fn state_of(&self, pod: usize) -> PodState {
        if self.pods[pod].ip.is_none() {
            PodState::Down
        } else if self.is_cut(pod) || self.is_frozen(pod) {
            PodState::Silent
        } else if !self.is_at_work(pod) {
            PodState::Down
        } else if DATA.contains(&pod) && self.mailboxes[pod].has_stop_signal {
            PodState::Stopping
        } else if self.servers[pod].is_none() && self.sentinels[pod].is_none() {
            PodState::Waiting
        } else if self.now < self.pods[pod].deaf_until {
            PodState::Deaf
        } else {
            PodState::Running
        }
    }

    /// Records the pods' states at the end of a tick, and which server takes writes.
    pub fn watch_pods(&mut self) {
        let states: [PodState; SENTINELS.end] = std::array::from_fn(|pod| self.state_of(pod));
        let is_in_reach = |pod: &usize| !matches!(states[*pod], PodState::Down | PodState::Silent);
        let mut servers = DATA.filter(is_in_reach).filter_map(|pod| self.servers[pod].as_ref());
        // Behind a firewall, a pod is in one state for some pods and in another for the rest.
        let has_firewall = (0..PODS).any(|pod| self.firewall(pod).is_some());
        let has_failing_calls = self.pods.iter().any(|pod| self.now < pod.calls_fail_until);
        if has_firewall
            || has_failing_calls
            || states != self.outage_watch.states
            || servers.any(|server| server.takes_writes(self.now))
        {
            self.outage_watch.states = states;
            self.outage_watch.since = self.now;
        }
        for sentinel in SENTINELS.filter(is_in_reach).filter_map(|pod| self.sentinels[pod].as_ref()) {
            if !sentinel.takes_master_to_be_down(self.settings.sentinel.down_after)
                && let Some(master) = self.pod_at(sentinel.leader.ip)
            {
                self.outage_watch.trusted_at[master] = Some(self.now);
            }
        }
    }

    /// Returns the pods' states, if there has been no write and no change for longer than reports take.
    pub fn outage(&self) -> Option<Outage> {
        let watch = &self.outage_watch;
        let facts = |pod: usize| PodFacts {
            name: self.pods[pod].name.clone(),
            component: self.pods[pod].component,
            state: watch.states[pod],
            is_master: self.servers[pod].as_ref().is_some_and(|server| server.upstream.is_none()),
            is_trusted: watch.trusted_at[pod].is_some_and(|at| self.now - at <= REPORT_DELAY),
        };
        let is_in_a_long_turn = |pod: usize| {
            let since_report = self.mailboxes[pod].published_at.map(|at| self.now - at);
            self.is_at_work(pod) && since_report.is_some_and(|time| time > REPORT_DELAY / 2 && time < LONGEST_TURN)
        };
        let is_sentinel_failing_over = self.sentinels.iter().flatten().any(Sentinel::is_failing_over);
        (self.now - watch.since > REPORT_DELAY && !DATA.into_iter().any(is_in_a_long_turn))
            .then(|| Outage { pods: (0..SENTINELS.end).map(facts).collect(), is_sentinel_failing_over })
    }
}
