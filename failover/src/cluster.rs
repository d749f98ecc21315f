//! The pod of a `RedisCluster`.
//!
//! The servers elect their masters themselves. The agent makes sure that they find each other, and that no empty or
//! stale server takes part. [`NodeAgent`] is its loop, and [`NodeState`] is what it knows.

mod agent;
mod first_slots;
mod handover;
pub mod host;
mod ignored_replica;
mod interrupted_move;
mod moves;
mod orders;
mod reachability;
mod resharding;
pub mod roster;
mod slot_move;
mod start;
#[cfg(test)]
mod tests;
mod unheard_claim;
mod upkeep;

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use redisop_protocol::cluster::slots::Slots;
use redisop_protocol::cluster::view::{NodeId, NodeReport, Place, View};
use redisop_protocol::info::Info;
use redisop_protocol::internal_passwords::{held_off_user, shard_user};
use redisop_protocol::peer_reports::PeerReports;
use redisop_protocol::process::Process;
use redisop_protocol::report::{DataReport, HandoverEnd, Position};
use redisop_protocol::settings::Settings;
use redisop_protocol::version::{AtomicMigration, Version};

pub use self::agent::NodeAgent;
use self::ignored_replica::IgnoredReplica;
use self::interrupted_move::InterruptedMove;
pub use self::moves::{MoveRunner, Moves};
use self::reachability::{BusMonitor, IncomingMonitor, MasterProbe};
pub use self::start::Start;
use self::unheard_claim::UnheardClaim;
use crate::cluster::roster::{Peer, Roster};
use crate::diverged_copy::{CopyStep, DivergedCopy};
use crate::handover::{SEEK_SUCCESSOR_FOR, ShutdownStep};
use crate::load::LoadMonitor;

/// How long a stopping pod waits before it acts. Pods that are told to stop together all learn of it in this time, so
/// no master hands over to one of them. After a handover, the pod waits this long again to redirect clients.
const LINGER: Duration = Duration::from_millis(1500);
/// How long a stopping master waits for a move of slots to end. It leaves time to save in the usual grace period.
const LONGEST_STAY: Duration = Duration::from_secs(60);
const BETWEEN_TRIES: Duration = Duration::from_secs(1);

/// One change to the server of a cluster's pod.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NodeStep {
    KeepFenced(&'static str),
    Start(Start),
    Set(Switches),
    /// Run `CLUSTER MEET`, but only if the server at the address proves to have this id.
    Meet(NodeId, IpAddr),
    /// Connect to this node, only to see whether that works.
    Probe(NodeId, IpAddr),
    /// Have this replica take over, since nobody can connect to the server. The fence is closed.
    RequestTakeover(NodeId, IpAddr),
    Follow(NodeId),
    /// Stop the server, so that it starts as a replica. A master that holds keys refuses `CLUSTER REPLICATE`.
    Restart,
    /// Ask the masters for their votes now.
    Promote,
    /// Take an epoch above all that are known, without votes. The text says why.
    RaiseEpoch(&'static str),
    /// Finish a move that was interrupted.
    Resume {
        slots: Slots,
        to: u32,
    },
    /// Ask this shard's master for which of our slots it has keys, and finish their move.
    Recover {
        to: u32,
    },
    /// Clear the migrating and importing marks that a finished move has left.
    Close(Slots),
    /// Kill a server that is in an endless loop, or could acknowledge a write that its successor will not have.
    KillServer,
    KeepCopy(CopyStep),
}

/// The server settings that the agent turns on and off at run time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Switches {
    /// As a replica, the server stands for election when its master fails.
    pub may_fail_over: bool,
    /// Replicas may log in. While they may not, a replica that still dials this address keeps its data.
    pub feeds_replicas: bool,
    pub is_fenced: bool,
    /// The server cannot log in to a master. A deposed server turns into a replica by itself, and would otherwise sync
    /// before the agent has kept a copy of its data.
    pub holds_off_sync: bool,
}

impl Switches {
    /// Returns the user as whom the server syncs. Valkey also sends slots as that user.
    pub fn master_user(self, shard: u32) -> String {
        if self.holds_off_sync { held_off_user(shard) } else { shard_user(shard) }
    }
}

/// What the data directory holds.
#[derive(Clone, Debug)]
pub struct Files {
    /// The view in `nodes.conf`. For a node that has not been created yet, it has only an id.
    pub view: View,
    pub position: Option<Position>,
}

/// All that the agent of a cluster's pod remembers. It is reset whenever the server exits.
pub struct NodeState {
    pub server: Process<Info>,
    pub node: NodeReport,
    pub load: LoadMonitor,
    place: Place,
    files: Files,
    fenced_since: Instant,
    switches: Switches,
    /// The server has been the shard's master, or has finished a sync, since it started.
    synced: bool,
    /// The server was a master at the last reading, and has not handed over since.
    was_master: bool,
    has_been_ready: bool,
    /// Another pod of the shard has taken over the server's slots, and the server does not know yet.
    is_outranked: bool,
    /// When the pod was told to stop, and when it last handed over since (or else that same time).
    stopping: Option<(Instant, Instant)>,
    tried: HashMap<String, Instant>,
    /// When the first handover failed after the pod was told to stop.
    refused_since: Option<Instant>,
    bus: BusMonitor,
    incoming: IncomingMonitor,
    master_probe: MasterProbe,
    /// This replica's master, and the offset in the master's last report, if that said that it was stopping.
    final_offset: Option<(NodeId, u64)>,
    /// The master has stopped with writes on its volume that this replica lacks.
    lacks_final_writes: bool,
    /// This replica's master is busy, or is still flagged as failing because it was.
    has_busy_master: bool,
    /// The copy stays due for as long as the server has slots, since the server may be deposed at any time.
    diverged_copy: Option<DivergedCopy>,
    interrupted_move: Option<InterruptedMove>,
    /// Some keys of the shard's slots may be at the target of the interrupted move.
    may_lack_keys: bool,
    unheard_claim: Option<UnheardClaim>,
    ignored_replica: IgnoredReplica,
    /// When the agent told a replica to take over without seeing the result. It is cleared once a takeover would have
    /// become known.
    unconfirmed_takeover: Option<Instant>,
    last_handover: Option<HandoverEnd>,
}

impl NodeState {
    /// Returns the state of a pod whose server has not been started.
    pub fn new(place: Place, files: Files, now: Instant) -> Self {
        let view = View { id: files.view.id.clone(), ..View::default() };
        let diverged_copy = files.view.me().filter(|me| me.follows.is_none()).map(|me| DivergedCopy::Due(me.epoch));
        Self {
            server: Process::Waiting { reason: start::LOOKING.into() },
            node: NodeReport { view, ..NodeReport::default() },
            load: LoadMonitor::default(),
            place,
            files,
            fenced_since: now,
            switches: Switches::default(),
            synced: false,
            was_master: false,
            has_been_ready: false,
            is_outranked: false,
            stopping: None,
            tried: HashMap::new(),
            refused_since: None,
            bus: BusMonitor::default(),
            incoming: IncomingMonitor::default(),
            master_probe: MasterProbe::default(),
            final_offset: None,
            lacks_final_writes: false,
            has_busy_master: false,
            diverged_copy,
            interrupted_move: None,
            may_lack_keys: false,
            unheard_claim: None,
            ignored_replica: IgnoredReplica::default(),
            unconfirmed_takeover: None,
            last_handover: None,
        }
    }

    /// Resets the state after the server's exit. Only the stop signal and the last handover are remembered.
    pub fn note_exit(&mut self, files: Files, now: Instant) {
        *self =
            Self { stopping: self.stopping, last_handover: self.last_handover, ..Self::new(self.place, files, now) };
    }

    /// Stores a new reading of the server. The fields about the agent's own move are kept.
    pub fn note_reading(&mut self, reading: NodeReport) {
        let NodeReport { moving_to, moves_by_key, move_failure, .. } = std::mem::take(&mut self.node);
        self.node = NodeReport { moving_to, moves_by_key, move_failure, ..reading };
    }

    /// Notes that the controller has made this pod its shard's master.
    pub fn note_chosen(&mut self) {
        self.synced = true;
    }

    /// Notes that a step was taken. Most steps are then not repeated for a second.
    pub fn note_outcome(&mut self, step: &NodeStep, has_worked: bool, now: Instant) {
        if let NodeStep::Resume { to, .. } | NodeStep::Recover { to } = step {
            self.interrupted_move.take_if(|interrupted| has_worked && interrupted.to == *to);
        }
        if let NodeStep::Probe(id, _) = step {
            let is_own_master = self.node.view.me().is_some_and(|me| me.follows.as_ref() == Some(id));
            if is_own_master {
                self.master_probe.note_own_master(has_worked);
            } else {
                self.master_probe.note_other_master(has_worked);
            }
        }
        match step {
            NodeStep::KeepFenced(_) => {}
            NodeStep::Start(Start { switches, .. }) | NodeStep::Set(switches) if has_worked => {
                self.switches = *switches
            }
            NodeStep::Start(_) | NodeStep::Set(_) => {}
            NodeStep::KeepCopy(step) => {
                self.diverged_copy = self.diverged_copy.and_then(|diverged_copy| diverged_copy.after(*step))
            }
            _ => {
                self.tried.retain(|_, at| now - *at < BETWEEN_TRIES);
                self.tried.insert(self.try_key(step), now);
            }
        }
    }

    /// Identifies a step for the retry delay. The key includes the node's own entry, so that a `Meet` is due again as
    /// soon as the node has something new to tell.
    fn try_key(&self, step: &NodeStep) -> String {
        format!("{step:?} {:?}", self.node.view.me())
    }

    /// Updates the state from the latest reading of the server and the peer reports.
    pub fn update(&mut self, peers: &PeerReports, settings: &Settings, now: Instant) {
        let others = self.others(peers);
        self.is_outranked = self.is_outranked_in(&self.node.view, &others);
        self.update_final_offset(&others, settings);
        self.update_masters_move(&others, now);
        self.unheard_claim =
            UnheardClaim::update(self.unheard_claim.take(), self.place.shard, &self.node, &others, now);
        self.ignored_replica.note(&self.node.view, &others, now);
        self.unconfirmed_takeover.take_if(|since| now - *since > settings.node_timeout.unwrap_or_default() * 2);
        self.has_busy_master = self.master(&others).is_some_and(|master| {
            let is_flagged = self.node.view.nodes.get(master.id()).is_some_and(|node| node.failing);
            master.data.load.is_busy || (self.has_busy_master && is_flagged && master.is_running())
        });
        self.update_reachability(&others, settings.node_timeout.unwrap_or_default(), now);
        let Some(info) = self.server.running().filter(|info| !info.loading) else { return };
        let (has_slots, is_master) = (!self.node.view.own_slots().is_empty(), info.is_master());
        let is_passed_over = is_master
            && !has_slots
            && others.master_of(self.place.shard).is_some_and(|shard_master| {
                !shard_master.slots().is_empty() && shard_master.data.master_epoch > self.master_epoch()
            });
        // A deposed master may hold what its successor lacks, and lack what that has taken.
        let is_deposed = self.is_outranked || is_passed_over || (self.was_master && !is_master);
        self.synced = info.is_linked() || ((self.synced || has_slots) && !is_deposed);
        self.was_master = is_master;
        self.has_been_ready |= self.synced && !self.node.view.covered().is_empty();
        self.diverged_copy = self.diverged_copy_after_reading(info, &others);
    }

    fn update_reachability(&mut self, others: &Roster<'_>, node_timeout: Duration, now: Instant) {
        let Some(info) = self.server.running().filter(|info| !info.loading) else { return };
        if !self.has_unconfirmed_link(info, others) {
            self.master_probe = MasterProbe::Reached;
        }
        let has_slots = !self.node.view.own_slots().is_empty();
        let unanswered_for = if has_slots { info.usage.cut_off_for } else { Duration::ZERO };
        self.bus.note(unanswered_for, self.node.is_serving, node_timeout, now);
        self.incoming.note(info, has_slots && self.locked_out_replica(others).is_some(), node_timeout, now);
    }

    fn diverged_copy_after_reading(&self, info: &Info, others: &Roster<'_>) -> Option<DivergedCopy> {
        if let Some(me) = self.node.view.me().filter(|me| !me.slots.is_empty()) {
            return Some(DivergedCopy::Due(me.epoch));
        }
        let successor = others.master_of(self.place.shard).and_then(|master| master.data.info());
        self.diverged_copy.filter(|diverged_copy| {
            self.holds_keys() && !info.is_linked() && !diverged_copy.is_pointless(info, successor)
        })
    }

    fn update_masters_move(&mut self, others: &Roster<'_>, now: Instant) {
        if let Some(master) = self.master(others).filter(|master| master.is_running()) {
            self.interrupted_move = InterruptedMove::of(master.node, now);
        }
        self.may_lack_keys = self.interrupted_move.is_some_and(|interrupted| interrupted.needs_fence(now));
    }

    fn update_final_offset(&mut self, others: &Roster<'_>, settings: &Settings) {
        let running = self.master(others).and_then(|master| Some((master, master.data.info()?)));
        if let Some((master, info)) = running {
            self.final_offset =
                (master.report.stopping && info.is_master()).then(|| (master.id().clone(), info.offset));
        }
        let follows = self.node.view.me().and_then(|me| me.follows.as_ref());
        self.final_offset.take_if(|(master, _)| Some(&*master) != follows);
        let is_behind =
            self.server.running().zip(self.final_offset.as_ref()).is_some_and(|(own, (_, last))| own.offset < *last);
        self.lacks_final_writes = settings.persists && running.is_none() && is_behind;
    }

    /// Returns true if the server has all that its master is known to have sent or saved.
    fn is_in_sync(&self) -> bool {
        self.synced && !self.lacks_final_writes
    }

    fn is_outranked_in(&self, view: &View, others: &Roster<'_>) -> bool {
        let master = others.master_of(self.place.shard).filter(|master| !master.slots().is_empty());
        master
            .zip(view.me())
            .is_some_and(|(master, me)| !me.slots.is_empty() && master.data.master_epoch > Some(me.epoch))
    }

    /// Returns the shard's master, if this node is a master without slots whose view shows that master's slots.
    fn deposer<'a>(&self, view: &View, others: &Roster<'a>) -> Option<Peer<'a>> {
        view.me().filter(|me| me.follows.is_none() && me.slots.is_empty())?;
        others
            .master_of(self.place.shard)
            .filter(|master| !master.slots().is_empty() && !view.slots_of(master.id()).is_empty())
    }

    /// Returns the roster without this pod, whose published report is older than this state.
    fn others<'a>(&self, peers: &'a PeerReports) -> Roster<'a> {
        let place = Some((self.place.shard, self.place.ordinal));
        Roster::new(peers.reports().filter(|(_, report)| report.instance.place(&report.pod) != place))
    }

    /// Returns the steps that are due now, in order.
    pub fn steps(&self, peers: &PeerReports, now: Instant) -> Vec<NodeStep> {
        match &self.server {
            Process::Waiting { .. } if self.is_stopping() => vec![],
            Process::Waiting { .. } => vec![self.start(peers, now)],
            Process::Running(info) if !info.loading => {
                let is_due =
                    |step: &NodeStep| self.tried.get(&self.try_key(step)).is_none_or(|at| now - *at >= BETWEEN_TRIES);
                self.upkeep(info, peers).into_iter().filter(is_due).collect()
            }
            _ => {
                let has_other_copy =
                    self.others(peers).successor(&self.node.view.id).is_some() || self.has_other_master(peers);
                let is_stuck = self.load.is_stuck(now) && has_other_copy;
                Vec::from_iter(
                    (self.load.report().is_busy && (self.is_outranked || is_stuck)).then_some(NodeStep::KillServer),
                )
            }
        }
    }

    /// Returns true if the node is healthy and has nothing to do, so that no change is expected soon.
    pub fn is_at_rest(&self, peers: &PeerReports) -> bool {
        let is_linked = |info: &Info| info.is_master() || info.is_linked();
        let is_quiet = |info: &Info| is_linked(info) && self.upkeep(info, peers).is_empty();
        self.is_ready() && self.node.is_serving && !self.is_stopping() && self.server.running().is_some_and(is_quiet)
    }

    /// Returns the node's config epoch, if it is its shard's master.
    pub fn master_epoch(&self) -> Option<u64> {
        self.node.view.me().filter(|me| me.follows.is_none() && self.synced).map(|me| me.epoch)
    }

    /// Returns true if the server runs, has loaded its data, and has been synced in a cluster with slots.
    pub fn is_ready(&self) -> bool {
        self.has_been_ready && self.server.running().is_some_and(|info| !info.loading)
    }

    /// Returns the data pod's part of the report.
    pub fn report(&self) -> DataReport {
        let position = self.files.position.filter(|_| self.server.is_waiting());
        let node = NodeReport {
            is_fenced: self.switches.is_fenced,
            cannot_reach_master: self.master_probe == MasterProbe::FailedOnlyThere,
            ..self.node.clone()
        };
        DataReport {
            master_epoch: self.master_epoch(),
            synced: self.is_in_sync(),
            last_handover: self.last_handover,
            load: Box::new(self.load.report().clone()),
            cluster: Some(Box::new(node)),
            ..DataReport::new(self.server.clone(), position)
        }
    }

    fn is_master(&self) -> bool {
        self.server.running().is_some_and(Info::is_master)
    }

    /// Returns the running server's own way to migrate slots, if it has one.
    fn migration(&self) -> Option<AtomicMigration> {
        Version::of_server(&self.server.running()?.version)?.atomic_migration()
    }

    /// Returns true once the pod has been told to stop.
    pub fn is_stopping(&self) -> bool {
        self.stopping.is_some()
    }

    /// Notes the stop signal. A second signal changes nothing.
    pub fn begin_stopping(&mut self, now: Instant) {
        self.stopping.get_or_insert((now, now));
    }

    /// Returns the step that comes before a handover, so that the server follows its successor without delay.
    pub fn before_handover(&self) -> NodeStep {
        NodeStep::Set(Switches { holds_off_sync: false, ..self.switches })
    }

    /// Notes that a replica was told to take over, and that the server has not heard of it.
    pub fn note_unconfirmed_takeover(&mut self, now: Instant) {
        self.unconfirmed_takeover = Some(now);
    }

    /// Notes that a replica has taken over.
    pub fn note_handover(&mut self, end: HandoverEnd, now: Instant) {
        self.last_handover = Some(end);
        (self.was_master, self.diverged_copy) = (false, None);
        self.stopping.iter_mut().for_each(|(_, last)| *last = now);
    }

    /// Notes that a stopping master has found no successor.
    pub fn note_refused_handover(&mut self, now: Instant) {
        self.refused_since.get_or_insert(now);
    }

    /// Returns true if slots are moving out of the shard or into it. A promoted replica would not know of the move.
    pub fn are_slots_moving(&self, peers: &PeerReports) -> bool {
        self.node.moving_to.is_some()
            || self.others(peers).are_slots_moving(self.place.shard)
            || !self.node.view.open().is_empty()
    }

    /// Returns true if another pod of the shard serves its slots, so that this pod's files are not the last copy.
    pub fn has_other_master(&self, peers: &PeerReports) -> bool {
        self.others(peers)
            .master_of(self.place.shard)
            .is_some_and(|master| master.is_running() && !master.slots().is_empty())
    }

    /// Returns true if the node has no key, and neither it nor its master has a slot.
    pub fn holds_nothing(&self) -> bool {
        let view = &self.node.view;
        view.me()
            .is_some_and(|me| self.node.keys == 0 && view.slots_of(me.follows.as_ref().unwrap_or(&view.id)).is_empty())
    }

    /// Returns what a stopping pod does next, or `None` if the pod has not been told to stop.
    pub fn shutdown_step(&self, peers: &PeerReports, now: Instant) -> Option<ShutdownStep> {
        let (began, last_change) = self.stopping?;
        let others = self.others(peers);
        let stays = |peer: Peer<'_>| !peer.report.stopping;
        let has_given_up = self.refused_since.is_some_and(|since| now - since > SEEK_SUCCESSOR_FOR);
        Some(if self.server.is_waiting() || now - began > LONGEST_STAY {
            ShutdownStep::Exit
        } else if now - last_change < LINGER {
            ShutdownStep::Wait
        } else if self.master_epoch().is_none() {
            ShutdownStep::Exit
        } else if self.are_slots_moving(peers) && others.iter().any(stays) {
            // The marks on open slots are saved in the node's files, and the move can only finish while other pods
            // stay.
            ShutdownStep::Wait
        } else if !self.node.view.own_slots().is_empty()
            && !has_given_up
            && others.of_shard(self.place.shard).any(stays)
        {
            ShutdownStep::HandOver
        } else {
            ShutdownStep::Exit
        })
    }
}
