//! What a data pod knows about its place, and what it should do about it.

pub mod fence;
mod master_loss;
mod source;
mod stored;

use std::net::IpAddr;
use std::time::{Duration, Instant};

use redisop_protocol::info::{Info, ReplicaLink};
use redisop_protocol::peer_reports::{Master, PeerReports};
use redisop_protocol::process::Process;
use redisop_protocol::report::{DataReport, FENCE_SHUT, HandoverEnd, Position};
use redisop_protocol::request::Refusal;
use redisop_protocol::requests::{Announcement, Promote};
use redisop_protocol::settings::Settings;

use self::fence::{ARMED, Fence};
pub use self::master_loss::MasterLoss;
use self::master_loss::Tries;
pub use self::source::ReplicationSource;
use self::stored::Stored;
use crate::SERVICE_LAG;
use crate::diverged_copy::{CopyStep, DivergedCopy};
use crate::lease::LeaseState;
use crate::load::LoadMonitor;

/// Sentinels promote the lowest priority, and never 0.
pub const NEVER_PROMOTE: u32 = 0;
pub const USUAL_PRIORITY: u32 = 100;
/// While another pod is the target of a handover. If the starter dies, Sentinels must pick that target.
const STAND_BACK: u32 = 200;
/// How long to stand back for a handover whose end is not known: long enough for the Sentinels to take over.
const STAND_BACK_FOR: Duration = Duration::from_secs(30);
/// How long a replica may follow someone else than the picture says, since Sentinels can know more than the picture.
const WRONG_MASTER_FOR: Duration = Duration::from_secs(5);
/// How long a stopping master looks for a successor. A node that shuts down may give it 15 s, and it still has to save.
pub(crate) const SEEK_SUCCESSOR_FOR: Duration = Duration::from_secs(5);
/// How long a stopping replica gives its master to lower the fence, which would otherwise close as it goes.
const RELEASE_WITHIN: Duration = Duration::from_millis(500);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DataStep {
    KeepFenced(&'static str),
    StartFollowing(IpAddr),
    Follow(IpAddr),
    SetPriority(u32),
    SetFence(u32),
    AbortFailover,
    CloseClients,
    KeepCopy(CopyStep),
    /// End a server that is in an endless loop, or could acknowledge a write that its successor will not have.
    KillServer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ShutdownStep {
    Wait,
    HandOver,
    Exit,
}

pub struct DataState {
    me: IpAddr,
    pub server: Process<Info>,
    pub master_epoch: Option<u64>,
    pub load: LoadMonitor,
    /// The lease of the master that polls this pod.
    pub masters_lease: LeaseState,
    position: Option<Position>,
    stored: Stored,
    synced: bool,
    /// The highest epoch in which anyone was seen to lead.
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
    /// Another pod's handover that has not ended yet.
    expected: Option<(Announcement, Instant)>,
    /// Our own, from just before `FAILOVER` until the server shows how it ended.
    outgoing: Option<Announcement>,
    last_handover: Option<HandoverEnd>,
    stopping_since: Option<Instant>,
    fence: Fence,
    wanted_fence: u32,
    /// What the server was last given.
    fence_in_effect: Option<u32>,
    diverged_copy: Option<DivergedCopy>,
    /// It led, appended to its file, and no replica kept up.
    wrote_alone: bool,
    /// The Sentinels name this pod, and its server follows another.
    named_as_replica_since: Option<Instant>,
    tries: Option<Tries>,
    /// How far the master's data reached when it last reported that it was stopping.
    final_position: Option<Position>,
    /// The master has stopped with writes that this replica lacks, and they are not lost yet.
    lacks_final_writes: bool,
}

impl DataState {
    pub fn new(me: IpAddr, stored: Option<Position>) -> Self {
        Self {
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
            last_handover: None,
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
        }
    }

    pub fn report(&self) -> DataReport {
        let Self { master_epoch, position, last_handover, .. } = *self;
        let (fence, load) = (self.fence_in_effect.unwrap_or_default(), Box::new(self.load.report().clone()));
        let synced = self.synced && !self.lacks_final_writes;
        DataReport {
            master_epoch,
            synced,
            last_handover,
            fence,
            load,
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

    pub fn is_master(&self) -> bool {
        self.server.running().is_some_and(Info::is_master)
    }

    pub fn is_ready(&self) -> bool {
        self.synced && self.loaded().is_some()
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping_since.is_some()
    }

    /// Whether only news can call for a step, and not the passing of a few milliseconds.
    pub fn is_at_rest(&self) -> bool {
        let is_in_doubt = self.master_epoch.is_some() && self.fence.is_in_doubt;
        let is_pending = is_in_doubt || self.outranked || self.named_as_replica_since.is_some();
        self.server.is_waiting() || (self.is_ready() && !is_pending)
    }

    /// Draws conclusions from a fresh reading in `server`, and from the picture.
    pub fn update(&mut self, peers: &PeerReports, settings: &Settings, now: Instant) {
        let leader = peers.named_master();
        if let Some((master, info)) = peers.master().and_then(|master| Some((master, peers.data(master.ip)?.info()?))) {
            self.source = Some((master.epoch, info.replication_id.clone()));
        }
        if let Some(info) = self.loaded().filter(|info| !info.failing_over).cloned() {
            let ended =
                self.outgoing.take().map(|own| HandoverEnd { epoch: own.epoch, completed: info.points_at(own.to) });
            self.last_handover = ended.or(self.last_handover);
            if self.was_master && !info.is_master() && ended.is_none() {
                // It was deposed, and lacks what the new master has taken since.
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
        if let Some(leader) = leader {
            if leader.ip != self.me && leader.epoch > self.known_epoch && !self.is_about_to_outrank(leader) {
                self.outranked = self.was_master || self.master_epoch.is_some();
                if let Some(led) = self.master_epoch.take() {
                    (self.diverged_copy, self.close_clients_at) = (Some(DivergedCopy::Due(led)), vec![now]);
                }
            }
            self.known_epoch = self.known_epoch.max(leader.epoch);
        }
        let has_ended = |(handover, since): &mut (Announcement, Instant)| {
            self.known_epoch >= handover.epoch
                || end_of(handover, peers) == Some(false)
                || now - *since > STAND_BACK_FOR
        };
        self.expected.take_if(has_ended);

        let is_named = leader.is_some_and(|leader| leader.ip == self.me);
        let is_replica = self.loaded().is_some_and(|info| !info.is_master() && !info.failing_over);
        self.named_as_replica_since = self.named_as_replica_since.or(Some(now)).filter(|_| is_named && is_replica);
        self.update_final_position(peers, settings);
        self.update_for_fence(peers, settings, now);
    }

    /// A replica that is behind a master which stops without a handover must not succeed it: the master is still sending
    /// the rest, or has it on its volume.
    fn update_final_position(&mut self, peers: &PeerReports, settings: &Settings) {
        let leader = peers.named_master().filter(|leader| leader.ip != self.me);
        let report = leader.and_then(|leader| peers.report(leader.ip));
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
        let height = match self.server.running() {
            _ if self.outranked => FENCE_SHUT,
            Some(info) if self.master_epoch.is_some() => {
                let is_filed = info.appending && !self.stored.lags(info);
                self.wrote_alone = is_filed && !info.replicas.iter().any(ReplicaLink::is_good);
                self.fence.height(self.me, info, peers, settings, now)
            }
            // So that a promotion lets no write in before a replica or the Sentinels confirm it.
            _ => ARMED,
        };
        self.wanted_fence = height.max(settings.min_replicas_to_write);
    }

    /// The target of a handover can hear of the epoch that it ends only after its server has been promoted.
    fn is_about_to_outrank(&self, leader: Master) -> bool {
        self.expected.as_ref().is_some_and(|(handover, _)| handover.to == self.me && handover.epoch > leader.epoch)
    }

    fn update_as_master(&mut self, info: &Info, peers: &PeerReports, now: Instant) {
        let named = peers.named_master().filter(|leader| leader.ip == self.me).map(|leader| leader.epoch);
        let incoming = self.expected.as_ref().map(|(handover, _)| handover).filter(|handover| handover.to == self.me);
        // Being promoted is not enough: the starter may have given up a moment before, and be taking writes again.
        // It cannot once its server has acknowledged us as its master.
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
        // A promotion can arrive long after the handover that it was part of was given up.
        let is_stray = self.master_epoch.is_none() && peers.master().is_some();
        self.wrong_master_since = self.wrong_master_since.or(Some(now)).filter(|_| is_stray);
    }

    fn update_as_replica(&mut self, info: &Info, peers: &PeerReports, now: Instant) {
        (self.master_epoch, self.outranked, self.diverged_copy, self.wrote_alone) = (None, false, None, false);
        if self.was_master {
            self.close_clients_at = vec![now + SERVICE_LAG, now];
        }
        // Even without a link: a sync can finish loading after its master has gone.
        let history = self.source.as_ref().filter(|(_, id)| *id == info.replication_id);
        if let Some((epoch, _)) = history {
            self.position = Some(Position { epoch: *epoch, offset: info.offset, as_master: false, exact: true });
            self.synced |= info.is_linked();
        }
        let Some(master) = peers.master().filter(|master| master.ip != self.me) else { return };
        if !info.is_linked() && peers.report(master.ip).is_some_and(|report| report.stopping) {
            // The master is about to save writes that we lack. Only an election can weigh the two copies.
            self.synced = false;
        }
        if info.points_at(master.ip) {
            self.wrong_master_since = None;
            self.followed_epoch = self.followed_epoch.max(master.epoch);
        } else {
            self.wrong_master_since.get_or_insert(now);
        }
    }

    pub fn steps(&self, peers: &PeerReports, now: Instant) -> Vec<DataStep> {
        let master = peers.master().filter(|master| master.ip != self.me && master.epoch >= self.known_epoch);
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
            // No handover runs while this is asked, so the command is a leftover that holds up all writes.
            return vec![DataStep::AbortFailover];
        }
        let follow = master.filter(|master| self.should_follow(*master, info, peers, now));
        let priority = match &self.expected {
            _ if !self.synced || self.lacks_final_writes => NEVER_PROMOTE,
            Some((handover, _)) if handover.to != self.me => STAND_BACK,
            _ => USUAL_PRIORITY,
        };
        let has_wrong_priority = info.upstream.as_ref().is_some_and(|upstream| upstream.priority != priority);
        let has_stale_clients =
            self.master_epoch.is_none() && self.close_clients_at.last().is_some_and(|due| *due <= now);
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
            Some(master) if self.position.is_some_and(|stored| stored.epoch > master.epoch) => DataStep::KeepFenced(
                "its data is newer than the master's; delete its claim and pod to discard that data",
            ),
            Some(master) => DataStep::StartFollowing(master.ip),
            None if peers.named_master().is_some_and(|leader| leader.ip == self.me) => {
                DataStep::KeepFenced("it was the master, and another copy may be better")
            }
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

    pub fn note_outcome(&mut self, step: &DataStep, has_worked: bool) {
        match step {
            DataStep::KeepCopy(step) => {
                self.diverged_copy = self.diverged_copy.and_then(|diverged_copy| diverged_copy.after(*step))
            }
            DataStep::CloseClients if has_worked => drop(self.close_clients_at.pop()),
            DataStep::SetFence(height) => self.fence_in_effect = has_worked.then_some(*height),
            _ => {}
        }
    }

    pub fn note_exit(&mut self, stored: Option<Position>) {
        let Self { known_epoch, last_handover, stopping_since, wrote_alone, .. } = *self;
        // The machine has lived on, so the file has all that was appended to it.
        let appended = self.position.filter(|_| wrote_alone).map(|own| Position { exact: false, ..own });
        let stored = stored.map(|stored| appended.filter(|own| own.epoch == stored.epoch).unwrap_or(stored));
        let fence = std::mem::take(&mut self.fence);
        *self = Self { known_epoch, last_handover, stopping_since, wrote_alone, fence, ..Self::new(self.me, stored) };
    }

    pub fn note_empty(&mut self) {
        self.position = None;
    }

    /// The server has been made a master on this request.
    pub fn note_granted(&mut self, request: &Promote, epoch: u64, now: Instant) {
        if request.forced {
            self.fence.forget_rivals();
        }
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

    pub fn note_outgoing(&mut self, handover: Announcement) {
        self.outgoing = Some(handover);
    }

    /// Whether the server may yet carry out a `FAILOVER` that it has not answered.
    pub fn has_open_handover(&self) -> bool {
        self.outgoing.is_some()
    }

    pub fn begin_stopping(&mut self, now: Instant) {
        self.stopping_since.get_or_insert(now);
    }

    /// Takes note of another pod's handover. Its target may still refuse.
    pub fn expect(&mut self, handover: Announcement, now: Instant) -> Result<(), Refusal> {
        if handover.to == self.me && (self.is_stopping() || !self.is_ready()) {
            return Err(Refusal::new(if self.is_stopping() { "it is stopping" } else { "it is not in sync" }));
        }
        self.expected = Some((handover, now));
        Ok(())
    }

    /// Checks an election against what may have changed since the one who asks has looked.
    pub fn check_promotion(&self, request: &Promote, peers: &PeerReports) -> Result<(), Refusal> {
        let is_taken = match request.replaces {
            Some(replaced) => self.known_epoch > replaced && (self.master_epoch.is_some() || peers.master().is_some()),
            None => self.master_epoch.is_some() || peers.claims().any(|claim| peers.named_master() == Some(claim)),
        };
        let reason = if self.is_stopping() {
            "it is stopping"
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

    /// What to do about a stop signal, once there has been one.
    pub fn shutdown_step(&self, peers: &PeerReports, now: Instant) -> Option<ShutdownStep> {
        let since = self.stopping_since?;
        let is_incoming =
            |(handover, since): &(Announcement, Instant)| handover.to == self.me && now - *since < handover.deadline;
        let has_successor = peers.data_pods().any(|(ip, report, _)| ip != self.me && !report.stopping);
        let has_time = now - since < SEEK_SUCCESSOR_FOR;
        // A slow command is no reason to leave without a handover or the last offset, and it is yet to be acknowledged.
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

    /// How far the data in memory reaches, and its replication id, once the server has synced or led.
    pub fn live_position(&self) -> Option<(Position, &str)> {
        Some((self.position.filter(|_| self.synced)?, &self.loaded()?.replication_id))
    }

    /// Whether the files still hold what the server had before its last full sync.
    pub fn files_lag(&self) -> bool {
        self.loaded().is_some_and(|info| self.stored.lags(info))
    }

    /// What the record on disk should say while the server runs.
    pub fn to_record(&self) -> Option<(Position, &str)> {
        let (position, replication_id) = self.live_position().filter(|_| !self.files_lag())?;
        Some((Position { offset: self.stored.offset_in(position.epoch), exact: false, ..position }, replication_id))
    }
}

/// Whether the starter says that the handover was completed, once it says either.
fn end_of(handover: &Announcement, peers: &PeerReports) -> Option<bool> {
    peers.data(handover.from)?.last_handover.filter(|end| end.epoch == handover.epoch).map(|end| end.completed)
}

#[cfg(test)]
mod tests;
