//! What a data pod concludes from each reading of its server and of the other pods.

use std::time::{Duration, Instant};

use redisop_protocol::info::{Info, ReplicaLink};
use redisop_protocol::peer_reports::{Master, PeerReports};
use redisop_protocol::report::{FENCE_SHUT, HandoverEnd, Position};
use redisop_protocol::requests::Announcement;
use redisop_protocol::settings::Settings;

use super::DataState;
use super::fence::{ARMED, UNCONFIRMED};
use crate::SERVICE_LAG;
use crate::diverged_copy::DivergedCopy;

/// How long a replica keeps its worse priority after a handover of unknown outcome. The Sentinels take over by then.
const STAND_BACK_FOR: Duration = Duration::from_secs(30);

impl DataState {
    /// Updates the state from the fresh reading in `server`, and from the peer reports.
    pub fn update(&mut self, peers: &PeerReports, settings: &Settings, now: Instant) {
        let current = peers.named_master();
        if let Some((master, info)) = peers.master().and_then(|master| Some((master, peers.data(master.ip)?.info()?))) {
            self.source = Some((master.epoch, info.replication_id.clone()));
        }
        self.update_term(peers, now);
        if let Some(info) = self.loaded().filter(|info| !info.failing_over).cloned() {
            let ended =
                self.outgoing.take().map(|own| HandoverEnd { completed: info.points_at(own.to), ..self.outgoing_end });
            self.last_handover = ended.or(self.last_handover);
            self.gateway_hold.take_if(|_| ended.is_some());
            if self.was_master && !info.is_master() && ended.is_none() {
                // The server was deposed, and lacks the writes that the new master has taken since.
                self.synced = false;
            }
            if info.is_master() {
                self.update_as_master(&info, peers, now);
            } else {
                self.update_as_replica(&info, peers, now);
            }
            self.was_master = info.is_master();
            if let Some(position) = self.position.as_mut().filter(|_| self.synced) {
                *position = Position { offset: info.offset, as_master: info.is_master(), exact: true, ..*position };
                self.stored.note(*position, &info, now);
            }
        }
        if let Some(info) = self.server.running() {
            self.stored.note_rewrite(info, self.synced);
        }
        if let Some(current) = current {
            if current.ip != self.me && current.epoch > self.known_epoch && !self.is_about_to_outrank(current) {
                self.outranked = self.was_master || self.master_epoch.is_some();
                if let Some(own_epoch) = self.master_epoch.take() {
                    (self.diverged_copy, self.close_clients_at) = (Some(DivergedCopy::Due(own_epoch)), vec![now]);
                }
            }
            self.known_epoch = self.known_epoch.max(current.epoch);
        }
        let has_ended = |(handover, since): &mut (Announcement, Instant)| {
            self.known_epoch >= handover.epoch
                || end_of(handover, peers) == Some(false)
                || now - *since > STAND_BACK_FOR
        };
        self.expected.take_if(has_ended);

        let is_named = current.is_some_and(|current| current.ip == self.me);
        let is_replica = self.loaded().is_some_and(|info| !info.is_master() && !info.failing_over);
        self.named_as_replica_since = self.named_as_replica_since.or(Some(now)).filter(|_| is_named && is_replica);
        self.update_final_position(peers, settings);
        self.update_for_fence(peers, settings, now);
        self.update_lag(now);
    }

    /// A replica that is behind a master which stops without a handover must not succeed it: the master is still
    /// sending the rest, or has it on its volume.
    fn update_final_position(&mut self, peers: &PeerReports, settings: &Settings) {
        let current = peers.named_master().filter(|current| current.ip != self.me);
        let report = current.and_then(|current| peers.report(current.ip));
        let master = report.and_then(|report| report.data());
        if let Some((report, master)) = report.zip(master).filter(|(_, master)| !master.server.is_waiting()) {
            self.final_position = master.position.filter(|position| report.stopping && position.as_master);
        }
        self.final_position.take_if(|last| last.epoch < self.known_epoch || self.master_epoch.is_some());
        let has_stopped = master.is_none_or(|master| master.master_epoch.is_none());
        let has_copy = settings.persists || master.is_some_and(|master| !master.server.is_waiting());
        self.lacks_final_writes =
            has_stopped && has_copy && Position::reach(self.position) < Position::reach(self.final_position);
    }

    fn update_for_fence(&mut self, peers: &PeerReports, settings: &Settings, now: Instant) {
        self.fence.note_rivals(self.me, peers, settings);
        let min_replicas = match self.server.running() {
            _ if self.outranked => FENCE_SHUT,
            Some(info) if self.master_epoch.is_some() => {
                let is_filed = info.appending && !self.stored.lags(info);
                self.wrote_alone = is_filed && !info.replicas.iter().any(ReplicaLink::is_good);
                self.fence.min_replicas(self.me, info, peers, settings, now)
            }
            // A Sentinel has promoted the server, and has not named it yet. If the Sentinels restart before they do,
            // they name the old master again.
            Some(info) if info.is_master() && !self.expects_promotion(now) => UNCONFIRMED,
            // A replica's fence stays armed, so that after a promotion it takes no write by itself.
            _ => ARMED,
        };
        self.wanted_fence = min_replicas.max(settings.min_replicas_to_write);
    }

    /// Returns true if the server is meant to become a master before its pod has an epoch: as the target of a handover,
    /// or in the cutover of a migration, which comes before the first epoch.
    fn expects_promotion(&self, now: Instant) -> bool {
        let is_target =
            |(handover, since): &(Announcement, Instant)| handover.to == self.me && now - *since < handover.deadline;
        self.known_epoch == 0 || self.expected.as_ref().is_some_and(is_target)
    }

    pub(super) fn incoming_handover(&self) -> Option<&Announcement> {
        self.expected.as_ref().map(|(handover, _)| handover).filter(|handover| handover.to == self.me)
    }

    /// Returns true if this pod is the target of a handover to a later epoch than `master`'s. The target may hear of
    /// the old master's epoch only after its own server has been promoted.
    fn is_about_to_outrank(&self, master: Master) -> bool {
        self.incoming_handover().is_some_and(|handover| handover.epoch > master.epoch)
    }

    fn update_as_master(&mut self, info: &Info, peers: &PeerReports, now: Instant) {
        let named = peers.named_master().filter(|master| master.ip == self.me).map(|master| master.epoch);
        let incoming = self.incoming_handover();
        // Being promoted is not enough: the old master may have given up a moment before, and be taking writes again.
        // It cannot once its server has acknowledged this one as its master.
        let is_completed = |handover: &&Announcement| {
            end_of(handover, peers) == Some(true)
                || info.replicas.iter().any(|link| link.ip == handover.from && link.online && link.offset > 0)
        };
        let handed = incoming.filter(is_completed).map(|handover| handover.epoch);
        if incoming.is_some_and(|handover| end_of(handover, peers) == Some(false)) {
            self.outranked = true;
        }
        if let Some(epoch) = named.max(handed).max(self.master_epoch).filter(|epoch| *epoch >= self.known_epoch) {
            self.note_elected(epoch, now);
            self.synced = true;
        }
        // A promotion can arrive long after its handover was given up.
        let is_stray = self.master_epoch.is_none() && peers.master().is_some();
        self.wrong_master_since = self.wrong_master_since.or(Some(now)).filter(|_| is_stray);
    }

    fn update_as_replica(&mut self, info: &Info, peers: &PeerReports, now: Instant) {
        (self.master_epoch, self.outranked, self.diverged_copy, self.wrote_alone) = (None, false, None, false);
        if self.was_master {
            self.close_clients_at = vec![now + SERVICE_LAG, now];
        }
        // Update the position even without a link: a sync can finish loading after its master has gone.
        let history = self.source.as_ref().filter(|(_, id)| *id == info.replication_id);
        if let Some((epoch, _)) = history {
            self.position = Some(Position { epoch: *epoch, offset: info.offset, as_master: false, exact: true });
            self.synced |= info.is_linked();
        }
        let Some(master) = peers.master().filter(|master| master.ip != self.me) else { return };
        if !info.is_linked() && peers.report(master.ip).is_some_and(|report| report.stopping) {
            // The master is about to save writes that this replica lacks. Only an election can compare the two copies.
            self.synced = false;
        }
        if info.points_at(master.ip) {
            self.wrong_master_since = None;
            self.followed_epoch = self.followed_epoch.max(master.epoch);
        } else {
            self.wrong_master_since.get_or_insert(now);
        }
    }
}

/// Returns whether the handover was completed, or `None` until the pod that started it reports the outcome.
fn end_of(handover: &Announcement, peers: &PeerReports) -> Option<bool> {
    peers.data(handover.from)?.last_handover.filter(|end| end.epoch == handover.epoch).map(|end| end.completed)
}
