//! Masters whose connections fail in one direction only.
//!
//! The cluster bus has two links between any two nodes, one opened by each, and the servers take a node for healthy as
//! long as either works. So they never replace such a master, and the agents have to decide whether it can serve.

use std::time::{Duration, Instant};

use redisop_protocol::info::{Info, Usage};

/// The agent reads its server at least twice in this time, so by then it has seen every write from before the replicas
/// were cut off.
const WRITES_ARE_SEEN_WITHIN: Duration = Duration::from_secs(1);
/// A replica's agent probes at least once in this time, so an older report of a failed probe has been replaced.
const SHORTEST_WAIT: Duration = Duration::from_secs(2);

/// Tells whether a master has lost touch with the majority of the masters.
#[derive(Default)]
pub struct BusMonitor {
    unanswered_since: Option<Instant>,
    pub is_cut_off: bool,
}

impl BusMonitor {
    /// Notes for how long most masters have not answered this node's pings, and whether its server takes commands.
    pub fn note(&mut self, unanswered_for: Duration, is_serving: bool, node_timeout: Duration, now: Instant) {
        // The server itself goes on for up to one and a half timeouts, by when a replica may have taken over.
        let is_overdue = unanswered_for > node_timeout * 3 / 4;
        self.unanswered_since = self.unanswered_since.or(Some(now)).filter(|_| is_overdue);
        // If the server still serves a whole timeout later, it must be getting the other masters' pings, and will stop
        // in time by itself.
        self.is_cut_off = self.unanswered_since.is_some_and(|since| now - since < node_timeout || !is_serving);
    }
}

/// What a replica's agent has found by connecting to its master, and to another shard's for comparison.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MasterProbe {
    #[default]
    Reached,
    /// The fault may be on the replica's side.
    Failed,
    /// The replica has reached another master since, so the fault is on its own master's side.
    FailedOnlyThere,
}

impl MasterProbe {
    /// Notes an attempt to connect to the replica's own master.
    pub fn note_own_master(&mut self, has_connected: bool) {
        if has_connected {
            *self = Self::Reached;
        } else if *self == Self::Reached {
            *self = Self::Failed;
        }
    }

    /// Notes an attempt to connect to another shard's master. It counts only while the replica cannot reach its own.
    pub fn note_other_master(&mut self, has_connected: bool) {
        if *self != Self::Reached {
            *self = if has_connected { Self::FailedOnlyThere } else { Self::Failed };
        }
    }
}

/// Tells whether neither replicas nor clients can connect to a master.
#[derive(Default)]
pub struct IncomingMonitor {
    last_usage: Usage,
    replica_heard_at: Option<Instant>,
    /// The master has taken writes since its replicas were cut off, which a failover would lose.
    has_unreplicated_writes: bool,
    unreachable_since: Option<Instant>,
    /// Nobody has been able to connect for so long that the replica should take over.
    pub is_unreachable: bool,
}

impl IncomingMonitor {
    /// Notes a reading of the master, and whether its best replica says that it cannot connect.
    pub fn note(&mut self, info: &Info, replica_cannot_connect: bool, node_timeout: Duration, now: Instant) {
        let usage = *info.usage;
        let before = std::mem::replace(&mut self.last_usage, usage);
        let hears_replica = info.replicas.iter().any(|link| !link.lagging);
        if hears_replica {
            (self.replica_heard_at, self.has_unreplicated_writes) = (Some(now), false);
        } else if self.replica_heard_at.is_none_or(|at| now - at > WRITES_ARE_SEEN_WITHIN) {
            self.has_unreplicated_writes |= usage.unsaved_writes > before.unsaved_writes;
        }
        let was_dialled = usage.accepted_connections > before.accepted_connections
            || usage.rejected_connections > before.rejected_connections;
        let is_unreachable = replica_cannot_connect && !hears_replica && !was_dialled && !self.has_unreplicated_writes;
        self.unreachable_since = self.unreachable_since.or(Some(now)).filter(|_| is_unreachable);
        // Noticing has taken about half of the timeout already.
        let wait = SHORTEST_WAIT.max(node_timeout / 2);
        self.is_unreachable = self.unreachable_since.is_some_and(|since| now - since > wait);
    }
}

#[cfg(test)]
mod tests {
    use redisop_topology::fixtures::Scene;

    use super::*;

    const NODE_TIMEOUT: Duration = Duration::from_secs(5);

    #[test]
    fn a_master_is_cut_off_until_its_server_shows_that_it_hears_the_others() {
        let (mut monitor, start) = (BusMonitor::default(), Instant::now());
        let is_cut_off = [(3, true), (4, true), (8, true), (9, true), (10, false)].map(|(seconds, is_serving)| {
            let silence = Duration::from_secs(seconds);
            monitor.note(silence, is_serving, NODE_TIMEOUT, start + silence);
            monitor.is_cut_off
        });
        assert_eq!(is_cut_off, [false, true, true, false, true]);
    }

    /// Returns the first second at which a master counts as unreachable, if its replicas are last heard at second 1.
    fn unreachable_at(activity: impl Fn(u64, &mut Usage)) -> Option<u64> {
        let (mut monitor, start) = (IncomingMonitor::default(), Instant::now());
        let mut info = Scene::healthy().info(0).clone();
        (1..60).find(|&second| {
            let now = start + Duration::from_secs(second);
            info.replicas.iter_mut().for_each(|link| link.lagging = second > 1);
            activity(second, &mut info.usage);
            monitor.note(&info, second > 2, NODE_TIMEOUT, now);
            monitor.is_unreachable
        })
    }

    #[test]
    fn a_master_is_unreachable_only_if_no_client_reaches_it_either() {
        assert_eq!(unreachable_at(|second, usage| usage.unsaved_writes = second.min(2)), Some(6));
        assert_eq!(unreachable_at(|second, usage| usage.unsaved_writes = second.min(3)), None);
        assert_eq!(unreachable_at(|second, usage| usage.accepted_connections = second.min(20)), Some(24));
        assert_eq!(unreachable_at(|second, usage| usage.rejected_connections = second), None);
    }
}
