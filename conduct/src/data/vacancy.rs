//! When an agent fills the master's place itself, with the Sentinels' votes and without their wait.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use redisop_topology::info::Info;
use redisop_topology::picture::{Leader, Picture};
use redisop_topology::report::{DataReport, Position, Unreachable};
use redisop_topology::requests::Lead;
use redisop_topology::settings::Settings;

use super::State;

/// Each try that gets votes holds up the Sentinels' own failover, so they are left to it after these.
const MOST_TRIES: u32 = 3;
const BETWEEN_TRIES: Duration = Duration::from_millis(150);
/// How long the target of a completed handover may take to say that it leads.
const CLAIM_WITHIN: Duration = Duration::from_millis(1500);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Vacancy {
    /// This pod is named master, and its server has exited. One of these is to lead, or it does again.
    Exited { epoch: u64, candidates: Vec<IpAddr> },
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
        let (Self::Exited { epoch, .. } | Self::Unfinished { epoch }) = self;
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
        let is_left = self.is_left_by_starter(leader, picture, settings, now)
            || self.is_left_by_target(picture, now)
            || (picture.is_taken(leader.ip) && self.loaded().is_some_and(|info| self.has_lost(leader, info)));
        let is_ahead =
            |data: &DataReport| data.synced && Position::reach(data.position) > Position::reach(self.position);
        let is_best = || !picture.data_pods().any(|(ip, _, data)| ip != self.me && ip != leader.ip && is_ahead(data));
        (is_left && self.leads.is_none() && self.is_ready() && is_best())
            .then_some(Vacancy::Unfinished { epoch: leader.epoch })
    }

    fn exited(&self, leader: Leader, picture: &Picture) -> Option<Vacancy> {
        if leader.ip != self.me || leader.epoch < self.known_epoch || !picture.is_complete() {
            return None;
        }
        let is_fit = |data: &DataReport| {
            data.synced
                && data.position.is_some_and(|position| position.epoch == leader.epoch)
                && data.info().is_some_and(|info| self.could_succeed(info))
        };
        let fit = picture.data_pods().filter(|(ip, report, data)| *ip != self.me && !report.stopping && is_fit(data));
        let candidates: Vec<IpAddr> = fit.map(|(ip, ..)| ip).collect();
        (self.wrote_alone || !candidates.is_empty()).then_some(Vacancy::Exited { epoch: leader.epoch, candidates })
    }

    /// One that is a master already is the target of a handover that the exit has cut short.
    fn could_succeed(&self, info: &Info) -> bool {
        !info.loading && !info.long_unlinked && (info.is_master() || info.points_at(self.me))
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
            && down.count() as u32 >= settings.sentinel.quorum
    }

    fn is_left_by_target(&self, picture: &Picture, now: Instant) -> bool {
        let Some(since) = self.named_as_replica_since else { return false };
        let target = self.loaded().and_then(|info| info.upstream.as_ref()?.ip);
        let has_exited = match target.and_then(|ip| picture.answers.get(&ip)) {
            Some(Ok(report)) => report.data().is_some_and(|data| data.server.is_waiting()),
            other => other == Some(&Err(Unreachable::Refused)),
        };
        has_exited || now - since > CLAIM_WITHIN
    }

    /// Who is to lead after an exit, and for what data, by fresh readings of the candidates' servers.
    pub fn successor(&self, epoch: u64, readings: &[(IpAddr, Info)]) -> Option<(IpAddr, Position)> {
        let fit = readings.iter().filter(|(_, info)| self.could_succeed(info));
        let freshest = fit.max_by_key(|(_, info)| (info.offset, info.is_master()));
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
