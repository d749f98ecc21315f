//! When an agent replaces a lost master itself. It needs the Sentinels' votes, but does not wait for their timeout.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use redisop_protocol::info::Info;
use redisop_protocol::peer_reports::{Master, PeerReports};
use redisop_protocol::report::{DataReport, Position};
use redisop_protocol::requests::Promote;
use redisop_protocol::sentinel::needed_for_failover;
use redisop_protocol::settings::Settings;

use super::DataState;
use crate::lease::LeaseState;

/// Each try that gets votes delays the Sentinels' own failover, so after this many the agent leaves it to them.
const MOST_TRIES: u32 = 3;
const BETWEEN_TRIES: Duration = Duration::from_millis(150);
/// How long the target of a completed handover may take to report that it is the master.
const CLAIM_WITHIN: Duration = Duration::from_millis(1500);

/// How the master of `epoch` was lost, and who may replace it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MasterLoss {
    /// This pod is named master, and its server has exited. One of the candidates takes over, or this pod restarts as
    /// the master.
    Exited { epoch: u64, candidates: Vec<IpAddr> },
    /// The master at this address has not renewed its lease. One of the candidates, which include this pod, takes over.
    Expired { epoch: u64, master: IpAddr, candidates: Vec<IpAddr> },
    /// The other party to a handover is gone, or another pod has the master's address. This pod takes over.
    Unfinished { epoch: u64 },
}

/// The agent's attempts to replace the master of one epoch.
#[derive(Clone, Copy)]
pub struct Tries {
    epoch: u64,
    count: u32,
    last: Instant,
}

impl MasterLoss {
    fn epoch(&self) -> u64 {
        let (Self::Exited { epoch, .. } | Self::Expired { epoch, .. } | Self::Unfinished { epoch }) = self;
        *epoch
    }

    /// Returns the request for the new master, whose data must reach at least to `position`.
    pub fn request(&self, position: Option<Position>) -> Promote {
        Promote { position, above_epoch: self.epoch(), needs_votes: true, replaces: Some(self.epoch()), forced: false }
    }
}

impl DataState {
    /// Returns the loss of the master, if this agent should act on one now.
    pub fn master_loss(&self, peers: &PeerReports, settings: &Settings, now: Instant) -> Option<MasterLoss> {
        let named = peers.named_master()?;
        let tries = self.tries.filter(|tries| tries.epoch == named.epoch);
        if tries.is_some_and(|tries| tries.count >= MOST_TRIES || now - tries.last < BETWEEN_TRIES) {
            return None;
        }
        if self.server.is_waiting() {
            return self.exited(named, peers);
        }
        if let Some(master_loss) = self.expired(named, peers, settings) {
            return Some(master_loss);
        }
        let is_left = self.is_left_by_starter(named, peers, settings, now)
            || self.is_left_by_target(peers, now)
            || (peers.is_taken(named.ip) && self.loaded().is_some_and(|info| self.has_lost(named, info)));
        let is_ahead =
            |data: &DataReport| data.synced && Position::reach(data.position) > Position::reach(self.position);
        let is_best = || !peers.data_pods().any(|(ip, _, data)| ip != self.me && ip != named.ip && is_ahead(data));
        (is_left && self.master_epoch.is_none() && self.is_ready() && !self.lacks_final_writes && is_best())
            .then_some(MasterLoss::Unfinished { epoch: named.epoch })
    }

    fn exited(&self, named: Master, peers: &PeerReports) -> Option<MasterLoss> {
        if named.ip != self.me || named.epoch < self.known_epoch || !peers.is_complete() {
            return None;
        }
        let candidates = fit_replicas(named, peers);
        (self.wrote_alone || !candidates.is_empty()).then_some(MasterLoss::Exited { epoch: named.epoch, candidates })
    }

    /// All replicas see the lease expire at the same moment, so only the first by address chooses among them.
    fn expired(&self, named: Master, peers: &PeerReports, settings: &Settings) -> Option<MasterLoss> {
        // A handover and a server's exit are handled separately.
        let has_own_way =
            |data: &DataReport| data.server.is_waiting() || data.info().is_some_and(|info| !info.is_master());
        if !self.has_lease_expired(named, peers, settings)
            || self.expected.is_some()
            || peers.data(named.ip).is_some_and(has_own_way)
        {
            return None;
        }
        let candidates = fit_replicas(named, peers);
        (candidates.first() == Some(&self.me)).then_some(MasterLoss::Expired {
            epoch: named.epoch,
            master: named.ip,
            candidates,
        })
    }

    /// Returns true if the lease has expired here and with enough Sentinels. It can depend on a majority of the
    /// Sentinels or on all replicas, so it must have expired with both.
    fn has_lease_expired(&self, named: Master, peers: &PeerReports, settings: &Settings) -> bool {
        let expired = peers.sentinel_pods().filter(|(_, _, sentinel)| sentinel.expired_lease == Some(named.epoch));
        let sentinels = settings.sentinels.max(peers.running_sentinels().count() as u32);
        self.masters_lease == LeaseState::Expired(named.epoch)
            && expired.count() as u32 >= needed_for_failover(sentinels, settings.sentinel.quorum)
    }

    fn has_lost(&self, named: Master, info: &Info) -> bool {
        let has_handed_over = self.last_handover.is_some_and(|end| end.completed && end.epoch == named.epoch);
        let is_current = has_handed_over || self.position.is_some_and(|position| position.epoch == named.epoch);
        is_current && info.points_at(named.ip) && !info.is_linked() && !info.long_unlinked
    }

    fn is_left_by_starter(&self, named: Master, peers: &PeerReports, settings: &Settings, now: Instant) -> bool {
        let Some((handover, since)) = &self.expected else { return false };
        let down = peers.running_sentinels().filter(|(_, view)| view.master == named.ip && view.master_down);
        // After this time, the old master may have resumed without this pod's knowledge.
        let is_recent = now - *since < handover.deadline + settings.sentinel.down_after;
        (handover.from, handover.to) == (named.ip, self.me)
            && is_recent
            && (down.count() as u32 >= settings.sentinel.quorum || self.has_lease_expired(named, peers, settings))
    }

    fn is_left_by_target(&self, peers: &PeerReports, now: Instant) -> bool {
        let Some(since) = self.named_as_replica_since else { return false };
        let target = self.loaded().and_then(|info| info.upstream.as_ref()?.ip);
        let target = target.and_then(|ip| peers.data(ip));
        // Clients reach the target before its agent has seen the promotion, and their commands can keep it busy.
        let is_late = now - since > CLAIM_WITHIN && !target.is_some_and(|data| data.load.is_busy);
        is_late || target.is_some_and(|data| data.server.is_waiting())
    }

    /// Chooses the successor of `master` from fresh readings of the candidates. Returns its address, and the position
    /// that its data must reach.
    pub fn successor(&self, master: IpAddr, epoch: u64, readings: &[(IpAddr, Info)]) -> Option<(IpAddr, Position)> {
        let freshest = freshest(master, readings);
        // A replica that kept up may have writes that this pod's file lacks. A replica that had fallen behind has none.
        let is_ahead = |own: &Position| own.epoch == epoch && freshest.is_none_or(|(_, info)| own.offset > info.offset);
        let own = self.position.filter(|own| self.wrote_alone && is_ahead(own)).map(|own| (self.me, own));
        own.or(freshest.map(|(ip, _)| (*ip, Position { epoch, ..Position::default() })))
    }

    /// Counts one attempt to replace the master.
    pub fn note_try(&mut self, master_loss: &MasterLoss, now: Instant) {
        let before = self.tries.filter(|tries| tries.epoch == master_loss.epoch()).map_or(0, |tries| tries.count);
        self.tries = Some(Tries { epoch: master_loss.epoch(), count: before + 1, last: now });
    }
}

/// Returns the replicas that could succeed the master according to their reports, sorted by address.
fn fit_replicas(named: Master, peers: &PeerReports) -> Vec<IpAddr> {
    let is_fit = |data: &DataReport| {
        data.synced
            && data.position.is_some_and(|position| position.epoch == named.epoch)
            && data.info().is_some_and(|info| could_succeed(named.ip, info))
    };
    let fit = peers.data_pods().filter(|(ip, report, data)| *ip != named.ip && !report.stopping && is_fit(data));
    fit.map(|(ip, ..)| ip).collect()
}

/// Returns true if the server could succeed `master`. One that is a master already was the target of an interrupted
/// handover.
fn could_succeed(master: IpAddr, info: &Info) -> bool {
    !info.loading && !info.long_unlinked && (info.is_master() || info.points_at(master))
}

fn freshest(master: IpAddr, readings: &[(IpAddr, Info)]) -> Option<&(IpAddr, Info)> {
    let fit = readings.iter().filter(|(_, info)| could_succeed(master, info));
    fit.max_by_key(|(_, info)| (info.offset, info.is_master()))
}
