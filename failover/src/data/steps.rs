//! The steps that give a data pod's server the right master, priority and fence.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use redisop_protocol::info::Info;
use redisop_protocol::peer_reports::{Master, PeerReports};
use redisop_protocol::report::DataReport;

use super::DataState;
use crate::diverged_copy::{CopyStep, DivergedCopy};

/// The `replica-priority` of a replica that must not be promoted. Sentinels promote the lowest priority, but never 0.
pub const NEVER_PROMOTE: u32 = 0;
/// The `replica-priority` of a replica that is in sync.
pub const USUAL_PRIORITY: u32 = 100;
/// The `replica-priority` while another pod is the target of a handover. If the old master dies, the Sentinels must
/// pick that target.
pub(super) const STAND_BACK: u32 = 200;
/// How long a replica may follow another master than the peer reports name, since Sentinels can know more than those.
pub(super) const WRONG_MASTER_FOR: Duration = Duration::from_secs(5);

/// One change to the server of a data pod.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DataStep {
    KeepFenced(&'static str),
    /// Here and in `Follow`, the address of the tunnel stands for the other site's master.
    StartFollowing(IpAddr),
    Follow(IpAddr),
    SetPriority(u32),
    SetFence(u32),
    AbortFailover,
    CloseClients,
    KeepCopy(CopyStep),
    /// Kill a server that is in an endless loop, or could acknowledge a write that its successor will not have.
    KillServer,
}

impl DataState {
    /// Returns the steps that are due now, in order.
    pub fn steps(&self, peers: &PeerReports, now: Instant) -> Vec<DataStep> {
        let master = peers.master().filter(|master| master.ip != self.me && master.epoch >= self.known_epoch);
        let master = master.or_else(|| self.site_master());
        if self.server.is_waiting() {
            return match (self.fenced_start(peers, master), self.diverged_copy) {
                (start @ DataStep::StartFollowing(_), Some(DivergedCopy::Due(epoch))) => {
                    vec![DataStep::KeepCopy(CopyStep::KeepFiles(epoch)), start]
                }
                (step, _) => vec![step],
            };
        }
        let Some(info) = self.loaded() else {
            return Vec::from_iter(self.must_end_busy_server(peers, now).then_some(DataStep::KillServer));
        };
        if info.failing_over {
            // This method never runs during a handover, so the `FAILOVER` is a leftover that blocks all writes.
            return vec![DataStep::AbortFailover];
        }
        let follow = master.filter(|master| self.should_follow(*master, info, peers, now));
        let priority = match &self.expected {
            _ if !self.synced || self.lacks_final_writes || self.is_standby() => NEVER_PROMOTE,
            Some((handover, _)) if handover.to != self.me => STAND_BACK,
            _ => USUAL_PRIORITY,
        };
        let has_wrong_priority = info.upstream.as_ref().is_some_and(|upstream| upstream.priority != priority);
        // The gateways connect to a handover's target before it is the master.
        let has_stale_clients = self.master_epoch.is_none()
            && self.incoming_handover().is_none()
            && self.close_clients_at.last().is_some_and(|due| *due <= now);
        let mut steps = vec![];
        steps
            .extend((self.fence_in_effect != Some(self.wanted_fence)).then_some(DataStep::SetFence(self.wanted_fence)));
        if let Some(master) = follow {
            let successor = peers.data(master.ip).and_then(DataReport::info);
            match self.diverged_copy.filter(|diverged_copy| !diverged_copy.is_pointless(info, successor)) {
                Some(diverged_copy) => steps.extend(diverged_copy.next_step(info).map(DataStep::KeepCopy)),
                None => steps.push(DataStep::Follow(master.ip)),
            }
        }
        steps.extend(has_wrong_priority.then_some(DataStep::SetPriority(priority)));
        steps.extend(has_stale_clients.then_some(DataStep::CloseClients));
        steps
    }

    fn must_end_busy_server(&self, peers: &PeerReports, now: Instant) -> bool {
        let has_replica =
            || peers.data_pods().any(|(ip, report, data)| ip != self.me && !report.stopping && data.synced);
        let has_master = || peers.data_pods().any(|(ip, _, data)| ip != self.me && data.serves_as_master());
        let has_other_copy = if self.master_epoch.is_some() { has_replica() } else { has_master() };
        let is_stuck = self.load.is_stuck(now) && has_other_copy;
        self.load.report().is_busy && (self.outranked || is_stuck)
    }

    /// A server starts only as the replica of a confirmed master, or when elected. One that started as a master
    /// because the Sentinels still name its address would hand its empty data set to every replica.
    fn fenced_start(&self, peers: &PeerReports, master: Option<Master>) -> DataStep {
        match master {
            _ if self.is_stopping() => DataStep::KeepFenced("the pod is stopping"),
            Some(master) if self.position.is_some_and(|stored| stored.epoch > master.epoch) => {
                DataStep::KeepFenced("its data is newer than the master's; delete its PVC and pod to discard that data")
            }
            Some(master) => DataStep::StartFollowing(master.ip),
            None if peers.named_master().is_some_and(|current| current.ip == self.me) => {
                DataStep::KeepFenced("it was the master, and another copy may be better")
            }
            None if self.is_standby() => DataStep::KeepFenced("it has not heard of a master at the other site"),
            None => DataStep::KeepFenced("there is no master to follow"),
        }
    }

    fn should_follow(&self, master: Master, info: &Info, peers: &PeerReports, now: Instant) -> bool {
        // Sentinels that are failing over move the replicas themselves, `parallelSyncs` at a time.
        let are_at_work = peers.running_sentinels().any(|(_, view)| view.failing_over);
        let has_wrong_master = self.wrong_master_since.is_some_and(|since| now - since > WRONG_MASTER_FOR);
        if info.is_master() {
            return self.outranked || (has_wrong_master && !are_at_work);
        }
        !info.points_at(master.ip) && (has_wrong_master || (master.epoch > self.followed_epoch && !are_at_work))
    }

    /// Notes that a step was taken, and whether it worked.
    pub fn note_outcome(&mut self, step: &DataStep, has_worked: bool) {
        match step {
            DataStep::KeepCopy(step) => {
                self.diverged_copy = self.diverged_copy.and_then(|diverged_copy| diverged_copy.after(*step))
            }
            DataStep::CloseClients if has_worked => drop(self.close_clients_at.pop()),
            DataStep::SetFence(min_replicas) => self.fence_in_effect = has_worked.then_some(*min_replicas),
            _ => {}
        }
    }
}
