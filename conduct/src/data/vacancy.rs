//! When an agent fills the master's place itself, with the Sentinels' votes and without their wait.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use redisop_api::budget::needed_for_failover;
use redisop_topology::info::Info;
use redisop_topology::picture::{Leader, Picture};
use redisop_topology::report::{DataReport, Position};
use redisop_topology::requests::Lead;
use redisop_topology::settings::Settings;

use super::State;
use crate::lease::LeaseState;

/// Each try that gets votes holds up the Sentinels' own failover, so they are left to it after these.
const MOST_TRIES: u32 = 3;
const BETWEEN_TRIES: Duration = Duration::from_millis(150);
/// How long the target of a completed handover may take to say that it leads.
const CLAIM_WITHIN: Duration = Duration::from_millis(1500);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Vacancy {
    /// This pod is named master, and its server has exited. One of these is to lead, or it does again.
    Exited { epoch: u64, candidates: Vec<IpAddr> },
    /// The master at this address has not renewed its lease. One of these replicas, which include this pod, is to lead.
    Expired { epoch: u64, master: IpAddr, candidates: Vec<IpAddr> },
    /// The other party to a handover is gone, or another pod has the master's address. This pod is to lead.
    Unfinished { epoch: u64 },
}

#[derive(Clone, Copy)]
pub struct Tries {
    epoch: u64,
    count: u32,
    last: Instant,
}

impl Vacancy {
    fn epoch(&self) -> u64 {
        let (Self::Exited { epoch, .. } | Self::Expired { epoch, .. } | Self::Unfinished { epoch }) = self;
        *epoch
    }

    /// The request to the pod that is to lead, which holds at least this much.
    pub fn request(&self, position: Option<Position>) -> Lead {
        Lead { position, above_epoch: self.epoch(), needs_votes: true, replaces: Some(self.epoch()), forced: false }
    }
}

impl State {
    pub fn vacancy(&self, picture: &Picture, settings: &Settings, now: Instant) -> Option<Vacancy> {
        let leader = picture.leader()?;
        let tries = self.tries.filter(|tries| tries.epoch == leader.epoch);
        if tries.is_some_and(|tries| tries.count >= MOST_TRIES || now - tries.last < BETWEEN_TRIES) {
            return None;
        }
        if self.server.is_waiting() {
            return self.exited(leader, picture);
        }
        if let Some(vacancy) = self.expired(leader, picture, settings) {
            return Some(vacancy);
        }
        let is_left = self.is_left_by_starter(leader, picture, settings, now)
            || self.is_left_by_target(picture, now)
            || (picture.is_taken(leader.ip) && self.loaded().is_some_and(|info| self.has_lost(leader, info)));
        let is_ahead =
            |data: &DataReport| data.synced && Position::reach(data.position) > Position::reach(self.position);
        let is_best = || !picture.data_pods().any(|(ip, _, data)| ip != self.me && ip != leader.ip && is_ahead(data));
        (is_left && self.leads.is_none() && self.is_ready() && !self.lacks_final_writes && is_best())
            .then_some(Vacancy::Unfinished { epoch: leader.epoch })
    }

    fn exited(&self, leader: Leader, picture: &Picture) -> Option<Vacancy> {
        if leader.ip != self.me || leader.epoch < self.known_epoch || !picture.is_complete() {
            return None;
        }
        let candidates = fit_replicas(leader, picture);
        (self.wrote_alone || !candidates.is_empty()).then_some(Vacancy::Exited { epoch: leader.epoch, candidates })
    }

    /// All replicas see the lease expire at the same moment, so only the first by address chooses among them.
    fn expired(&self, leader: Leader, picture: &Picture, settings: &Settings) -> Option<Vacancy> {
        // A handover, and a server that has exited, have their own ways to a new master.
        let has_own_way =
            |data: &DataReport| data.server.is_waiting() || data.info().is_some_and(|info| !info.is_master());
        if !self.has_lease_expired(leader, picture, settings)
            || self.expected.is_some()
            || picture.data(leader.ip).is_some_and(has_own_way)
        {
            return None;
        }
        let candidates = fit_replicas(leader, picture);
        (candidates.first() == Some(&self.me)).then_some(Vacancy::Expired {
            epoch: leader.epoch,
            master: leader.ip,
            candidates,
        })
    }

    /// The lease can rest on a majority of the Sentinels or on all replicas, so it must have expired with both.
    fn has_lease_expired(&self, leader: Leader, picture: &Picture, settings: &Settings) -> bool {
        let expired = picture.sentinel_pods().filter(|(_, _, sentinel)| sentinel.expired_lease == Some(leader.epoch));
        let sentinels = settings.sentinels.max(picture.running_sentinels().count() as u32);
        self.masters_lease == LeaseState::Expired(leader.epoch)
            && expired.count() as u32 >= needed_for_failover(sentinels, settings.sentinel.quorum)
    }

    fn has_lost(&self, leader: Leader, info: &Info) -> bool {
        let is_current = self.position.is_some_and(|position| position.epoch == leader.epoch);
        is_current && info.points_at(leader.ip) && !info.is_linked() && !info.long_unlinked
    }

    fn is_left_by_starter(&self, leader: Leader, picture: &Picture, settings: &Settings, now: Instant) -> bool {
        let Some((handover, since)) = &self.expected else { return false };
        let down = picture.running_sentinels().filter(|(_, view)| view.master == leader.ip && view.master_down);
        // Any later, and the starter may have gone on without us knowing.
        let is_recent = now - *since < handover.deadline + settings.sentinel.down_after;
        (handover.from, handover.to) == (leader.ip, self.me)
            && is_recent
            && (down.count() as u32 >= settings.sentinel.quorum || self.has_lease_expired(leader, picture, settings))
    }

    fn is_left_by_target(&self, picture: &Picture, now: Instant) -> bool {
        let Some(since) = self.named_as_replica_since else { return false };
        let target = self.loaded().and_then(|info| info.upstream.as_ref()?.ip);
        let target = target.and_then(|ip| picture.data(ip));
        // Clients reach the target before its agent has seen the promotion, and their commands can keep it busy.
        let is_late = now - since > CLAIM_WITHIN && !target.is_some_and(|data| data.load.is_busy);
        is_late || target.is_some_and(|data| data.server.is_waiting())
    }

    /// Who is to succeed `master`, and for what data, by fresh readings of the candidates' servers.
    pub fn successor(&self, master: IpAddr, epoch: u64, readings: &[(IpAddr, Info)]) -> Option<(IpAddr, Position)> {
        let freshest = freshest(master, readings);
        // While a replica keeps up, it has writes that the file may lack. One that had fallen away has not.
        let is_ahead = |own: &Position| own.epoch == epoch && freshest.is_none_or(|(_, info)| own.offset > info.offset);
        let own = self.position.filter(|own| self.wrote_alone && is_ahead(own)).map(|own| (self.me, own));
        own.or(freshest.map(|(ip, _)| (*ip, Position { epoch, ..Position::default() })))
    }

    pub fn note_try(&mut self, vacancy: &Vacancy, now: Instant) {
        let before = self.tries.filter(|tries| tries.epoch == vacancy.epoch()).map_or(0, |tries| tries.count);
        self.tries = Some(Tries { epoch: vacancy.epoch(), count: before + 1, last: now });
    }
}

/// Returns the replicas that could take the leader's place by their reports, in the order of their addresses.
fn fit_replicas(leader: Leader, picture: &Picture) -> Vec<IpAddr> {
    let is_fit = |data: &DataReport| {
        data.synced
            && data.position.is_some_and(|position| position.epoch == leader.epoch)
            && data.info().is_some_and(|info| could_succeed(leader.ip, info))
    };
    let fit = picture.data_pods().filter(|(ip, report, data)| *ip != leader.ip && !report.stopping && is_fit(data));
    fit.map(|(ip, ..)| ip).collect()
}

/// A server that is a master already is the target of a handover that was cut short.
fn could_succeed(master: IpAddr, info: &Info) -> bool {
    !info.loading && !info.long_unlinked && (info.is_master() || info.points_at(master))
}

fn freshest(master: IpAddr, readings: &[(IpAddr, Info)]) -> Option<&(IpAddr, Info)> {
    let fit = readings.iter().filter(|(_, info)| could_succeed(master, info));
    fit.max_by_key(|(_, info)| (info.offset, info.is_master()))
}
