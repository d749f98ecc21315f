//! The data pod of a `Redis`.
//!
//! [`DataAgent`] is its loop, and [`DataState`] what it knows. `handover` is a planned change of master, `master_loss`
//! and `promotion` an unplanned one, and [`fence`] keeps a master that is cut off from taking writes. `site`
//! and `switchover` are for an instance with a second site.

mod agent;
pub mod fence;
mod gateways;
mod handover;
pub mod host;
mod listener;
mod master_loss;
mod promotion;
mod shutdown;
mod site;
mod source;
mod steps;
mod stored;
mod switchover;
mod update;
mod votes;

use std::net::IpAddr;
use std::time::Instant;

use redisop_protocol::gateway::Hold;
use redisop_protocol::history::Cause;
use redisop_protocol::info::Info;
use redisop_protocol::peer_reports::PeerReports;
use redisop_protocol::process::Process;
use redisop_protocol::report::{DataReport, HandoverEnd, Position};
use redisop_protocol::request::Refusal;
use redisop_protocol::requests::{Announcement, Promote};

pub use self::agent::DataAgent;
use self::fence::{ARMED, Fence};
pub use self::gateways::Gateways;
use self::host::Started;
use self::listener::Listener;
pub use self::master_loss::MasterLoss;
use self::master_loss::Tries;
use self::site::Site;
pub use self::site::{Contact, feeder};
pub use self::source::ReplicationSource;
pub use self::steps::{DataStep, NEVER_PROMOTE, USUAL_PRIORITY};
use self::stored::Stored;
pub use self::switchover::SiteLink;
use crate::diverged_copy::DivergedCopy;
use crate::lease::LeaseState;
use crate::load::LoadMonitor;

/// All that the agent of a data pod remembers. Most of it is reset whenever the server exits.
pub struct DataState {
    listener: Listener,
    me: IpAddr,
    pub server: Process<Info>,
    pub master_epoch: Option<u64>,
    pub load: LoadMonitor,
    /// The lease of the master that polls this pod.
    pub masters_lease: LeaseState,
    position: Option<Position>,
    stored: Stored,
    synced: bool,
    /// The highest epoch in which any pod was seen to be the master.
    known_epoch: u64,
    /// The highest epoch whose master this server was seen to follow.
    followed_epoch: u64,
    /// The epoch and the replication id of the last master that was confirmed.
    source: Option<(u64, String)>,
    /// The server is a master, and another pod has been chosen since.
    outranked: bool,
    was_master: bool,
    wrong_master_since: Option<Instant>,
    close_clients_at: Vec<Instant>,
    /// Another pod's handover that has not ended yet, and when it was announced.
    expected: Option<(Announcement, Instant)>,
    /// This pod's own handover, from just before `FAILOVER` until the server shows how it ended.
    outgoing: Option<Announcement>,
    /// The cause and the pause of that handover, for the report of its end.
    outgoing_end: HandoverEnd,
    last_handover: Option<HandoverEnd>,
    /// What this pod asks of the gateways. The report that has the handover's outcome is the first without it.
    gateway_hold: Option<Hold>,
    stopping_since: Option<Instant>,
    fence: Fence,
    wanted_fence: u32,
    /// The `min-replicas-to-write` that the agent last set on the server.
    fence_in_effect: Option<u32>,
    diverged_copy: Option<DivergedCopy>,
    /// The server was the master with an append-only file, and no replica kept up with it.
    wrote_alone: bool,
    /// Since when this pod has been named as the master while its server follows another.
    named_as_replica_since: Option<Instant>,
    tries: Option<Tries>,
    /// How far the master's data reached when it last reported that it was stopping.
    final_position: Option<Position>,
    /// The master has stopped with writes that this replica lacks, and they are not lost yet.
    lacks_final_writes: bool,
    /// Present if the instance has a second site.
    site: Option<Box<Site>>,
}

impl DataState {
    /// Returns the state of a pod whose server has not been started. `stored` is how far its files reach.
    pub fn new(me: IpAddr, stored: Option<Position>) -> Self {
        Self {
            listener: Listener::default(),
            me,
            server: Process::Waiting { reason: "it is looking for the master".into() },
            master_epoch: None,
            load: LoadMonitor::default(),
            masters_lease: LeaseState::default(),
            position: stored,
            stored: Stored::default(),
            synced: false,
            known_epoch: 0,
            followed_epoch: 0,
            source: None,
            outranked: false,
            was_master: false,
            wrong_master_since: None,
            close_clients_at: vec![],
            expected: None,
            outgoing: None,
            outgoing_end: HandoverEnd::default(),
            last_handover: None,
            gateway_hold: None,
            stopping_since: None,
            fence: Fence::default(),
            wanted_fence: ARMED,
            fence_in_effect: None,
            diverged_copy: stored.filter(|stored| stored.as_master).map(|stored| DivergedCopy::Due(stored.epoch)),
            wrote_alone: false,
            named_as_replica_since: None,
            tries: None,
            final_position: None,
            lacks_final_writes: false,
            site: None,
        }
    }

    /// Returns the data pod's part of the report.
    pub fn report(&self) -> DataReport {
        let Self { master_epoch, position, last_handover, gateway_hold, .. } = *self;
        let (fence, load) = (self.fence_in_effect.unwrap_or_default(), Box::new(self.load.report().clone()));
        let synced = self.synced && !self.lacks_final_writes;
        DataReport {
            refuses_connections: self.listener.is_closed(),
            master_epoch,
            synced,
            last_handover,
            gateway_hold: gateway_hold.map(Box::new),
            fence,
            load,
            site: self.site.as_ref().map(|site| Box::new(site.report.clone())),
            ..DataReport::new(self.server.clone(), position)
        }
    }

    /// Returns the epoch whose lease this pod renews: it is the master, and its server answers or is busy.
    pub fn renewed_epoch(&self) -> Option<u64> {
        self.master_epoch.filter(|_| self.is_master() || self.load.report().is_busy)
    }

    fn loaded(&self) -> Option<&Info> {
        self.server.running().filter(|info| !info.loading)
    }

    /// Returns true if the server answers and its role is master, whether or not the pod was chosen as one.
    pub fn is_master(&self) -> bool {
        self.server.running().is_some_and(Info::is_master)
    }

    /// Returns true if the server is synced, answers and has loaded its data.
    pub fn is_ready(&self) -> bool {
        self.synced && self.loaded().is_some()
    }

    /// Returns true once the pod has been told to stop.
    pub fn is_stopping(&self) -> bool {
        self.stopping_since.is_some()
    }

    /// Returns true if no step can become due in the next few milliseconds unless a report changes.
    pub fn is_at_rest(&self) -> bool {
        let is_in_doubt = self.master_epoch.is_some() && self.fence.is_in_doubt;
        let is_pending = is_in_doubt || self.outranked || self.named_as_replica_since.is_some();
        self.server.is_waiting() || (self.is_ready() && !is_pending)
    }

    /// Returns true if the pod is stopping, or its server is yet to accept connections again.
    pub fn is_in_transition(&self) -> bool {
        self.is_stopping() || self.listener.is_closed()
    }

    /// Resets the state after the server's exit. `stored` is how far its files reach by their record.
    pub fn note_exit(&mut self, stored: Option<Position>) {
        let Self { known_epoch, last_handover, stopping_since, wrote_alone, .. } = *self;
        // Only the process has exited, not the machine, so the append-only file has all that was written to it.
        let appended = self.position.filter(|_| wrote_alone).map(|own| Position { exact: false, ..own });
        let stored = stored.map(|stored| appended.filter(|own| own.epoch == stored.epoch).unwrap_or(stored));
        let (fence, site) = (std::mem::take(&mut self.fence), self.site.take());
        *self =
            Self { known_epoch, last_handover, stopping_since, wrote_alone, fence, site, ..Self::new(self.me, stored) };
    }

    /// Notes an attempt to start the server.
    pub fn note_start(&mut self, started: Started) {
        self.server = started.server;
        if started.is_empty_replica {
            self.position = None;
        }
    }

    /// Notes that the server has been made the master on this request.
    pub fn note_granted(&mut self, request: &Promote, epoch: u64, now: Instant) {
        if request.forced {
            self.fence.forget_rivals();
        }
        self.note_term_of_election(epoch, request.forced);
        self.note_elected(epoch, now);
    }

    fn note_elected(&mut self, epoch: u64, now: Instant) {
        if self.master_epoch != Some(epoch) {
            self.fence.note_elected(now);
            self.close_clients_at.clear();
        }
        (self.master_epoch, self.known_epoch, self.outranked, self.diverged_copy) = (Some(epoch), epoch, false, None);
        self.lacks_final_writes = false;
        self.position = Some(Position { epoch, as_master: true, ..Default::default() });
    }

    /// Notes that this pod is about to hand over.
    pub fn note_outgoing(&mut self, handover: Announcement, cause: Cause) {
        self.outgoing_end = HandoverEnd { epoch: handover.epoch, cause, ..HandoverEnd::default() };
        self.outgoing = Some(handover);
    }

    /// Returns true if the server may still carry out a `FAILOVER` that it has not answered.
    pub fn has_open_handover(&self) -> bool {
        self.outgoing.is_some()
    }

    /// Notes another pod's handover. Refuses if this pod is the target, and is stopping or not in sync.
    pub fn expect(&mut self, handover: Announcement, now: Instant) -> Result<(), Refusal> {
        if handover.to == self.me && (self.is_stopping() || !self.is_ready()) {
            return Err(Refusal::new(if self.is_stopping() { "it is stopping" } else { "it is not in sync" }));
        }
        self.expected = Some((handover, now));
        Ok(())
    }

    /// Refuses a promotion if this pod or the master has changed since the sender made its choice.
    pub fn check_promotion(&self, request: &Promote, peers: &PeerReports) -> Result<(), Refusal> {
        let is_taken = match request.replaces {
            Some(replaced) => self.known_epoch > replaced && (self.master_epoch.is_some() || peers.master().is_some()),
            None => self.master_epoch.is_some() || peers.claims().any(|claim| peers.named_master() == Some(claim)),
        };
        let reason = if self.is_stopping() {
            "it is stopping"
        } else if self.is_standby() && !request.forced {
            "its site is the standby"
        } else if !self.server.is_waiting() && self.loaded().is_none() {
            "its server is not ready"
        } else if Position::reach(self.position) < Position::reach(request.position) {
            "it no longer holds the data that it was elected for"
        } else if is_taken {
            "there is a master already"
        } else {
            return Ok(());
        };
        Err(Refusal::new(reason))
    }

    /// Returns how far the data in memory reaches, and its replication id, once the server has synced or been the
    /// master.
    pub fn live_position(&self) -> Option<(Position, &str)> {
        Some((self.position.filter(|_| self.synced)?, &self.loaded()?.replication_id))
    }

    /// Returns true if the files may still hold what the server had before its last full sync.
    pub fn files_lag(&self) -> bool {
        self.loaded().is_some_and(|info| self.stored.lags(info))
    }

    /// Returns the position and the replication id to record on the volume while the server runs.
    pub fn to_record(&self) -> Option<(Position, &str)> {
        let (position, replication_id) = self.live_position().filter(|_| !self.files_lag())?;
        Some((Position { offset: self.stored.offset_in(position.epoch), exact: false, ..position }, replication_id))
    }
}

#[cfg(test)]
mod tests;
