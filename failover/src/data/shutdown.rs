//! When a data pod that has been told to stop waits, hands over or exits.

use std::time::{Duration, Instant};

use redisop_protocol::info::{Info, ReplicaLink};
use redisop_protocol::peer_reports::PeerReports;
use redisop_protocol::process::Process;
use redisop_protocol::requests::Announcement;

use super::DataState;
use crate::handover::{SEEK_SUCCESSOR_FOR, ShutdownStep};

/// How long a stopping replica waits for its master to lower the fence, which would otherwise close when it exits.
const RELEASE_WITHIN: Duration = Duration::from_millis(500);

impl DataState {
    /// Notes the stop signal. A second signal changes nothing.
    pub fn begin_stopping(&mut self, now: Instant) {
        self.stopping_since.get_or_insert(now);
    }

    /// Returns what a stopping pod does next, or `None` if the pod has not been told to stop.
    pub fn shutdown_step(&self, peers: &PeerReports, now: Instant) -> Option<ShutdownStep> {
        let since = self.stopping_since?;
        let is_incoming =
            |(handover, since): &(Announcement, Instant)| handover.to == self.me && now - *since < handover.deadline;
        let has_successor = peers.data_pods().any(|(ip, report, _)| ip != self.me && !report.stopping);
        let has_time = now - since < SEEK_SUCCESSOR_FOR;
        // Wait for a slow command: it has not been acknowledged yet, and exiting now would skip the handover and the
        // record of the last offset.
        let is_busy_master =
            self.master_epoch.is_some() && self.server == Process::Silent && (has_time || self.load.report().is_busy);
        let is_relied_on = now - since < RELEASE_WITHIN && self.holds_up_the_fence(peers);
        Some(if is_busy_master || is_relied_on || self.expected.as_ref().is_some_and(is_incoming) {
            ShutdownStep::Wait
        } else if self.report().serves_as_master() && has_successor && has_time {
            ShutdownStep::HandOver
        } else {
            ShutdownStep::Exit
        })
    }

    fn holds_up_the_fence(&self, peers: &PeerReports) -> bool {
        let Some(master) = peers.master().and_then(|master| peers.data(master.ip)) else { return false };
        let stays = |link: &&ReplicaLink| {
            link.ip != self.me && link.is_good() && peers.report(link.ip).is_some_and(|report| !report.stopping)
        };
        let others = master.info().map_or(0, |info| info.replicas.iter().filter(stays).count());
        self.loaded().is_some_and(Info::is_linked) && master.fence as usize > others
    }
}
