//! Works out the changes of master from the pods' reports.
//!
//! Every data pod and Sentinel runs a [`Recorder`] and copies the others' records, so the history outlasts any one pod
//! and needs no controller. A recorder only watches: no decision depends on it.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use redisop_protocol::cluster::view::NodeId;
use redisop_protocol::history::{Cause, MOST_REPORTED, MasterChange, merge};
use redisop_protocol::peer_reports::PeerReports;
use redisop_protocol::process::Process;
use redisop_protocol::report::{HandoverEnd, Position, Report, Unreachable};

/// How long the record of a handover is held back. Publishing it makes every pod fetch every other's report, which would
/// slow the clients that are just reconnecting.
const CLIENTS_ARE_BACK_WITHIN: Duration = Duration::from_millis(200);
/// How long a change that looks unplanned waits for another pod to report that it was planned.
const SECOND_OPINION_WITHIN: Duration = Duration::from_secs(1);
/// How long such a change waits while the old master's server still runs, since its agent may yet report a handover.
const HANDOVER_REPORTED_WITHIN: Duration = Duration::from_secs(5);

/// Keeps one pod's copy of the history.
#[derive(Default)]
pub struct Recorder {
    changes: Vec<MasterChange>,
    /// The last known master of each shard. A `Redis` has one, under `None`.
    terms: BTreeMap<Option<u32>, Term>,
    /// The pods whose server was last seen stopped, and what it would start from.
    stopped: BTreeMap<String, Origin>,
    undecided: Vec<Undecided>,
}

/// One pod's time as the master.
struct Term {
    pod: String,
    ip: IpAddr,
    epoch: u64,
    node_id: Option<NodeId>,
    /// When the pod was last known to serve as the master.
    serving_at: Instant,
    /// The first sign of how the term has ended.
    end: Option<Cause>,
    handover: Option<HandoverEnd>,
    is_server_running: bool,
}

/// Where a new master's data comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    /// Its server was not seen stopped, so it has its data in memory.
    Running,
    /// Its server was started from files that reach this far.
    Files(Position),
    /// Its server was started without any data.
    Empty,
}

/// A change that counts as unplanned unless the old master reports a handover.
struct Undecided {
    time: Timestamp,
    since: Instant,
    shard: Option<u32>,
    epoch: u64,
    to: String,
    previous: Option<Term>,
    origin: Origin,
    pause: Option<Duration>,
}

impl Recorder {
    /// Returns the changes so far, oldest first.
    pub fn changes(&self) -> &[MasterChange] {
        &self.changes
    }

    /// Returns true if [`Self::observe`] is due again soon, even without a new report.
    pub fn is_undecided(&self) -> bool {
        !self.undecided.is_empty()
    }

    /// Takes in the latest reports. `time` is the wall-clock time of `now`.
    pub fn observe(&mut self, peers: &PeerReports, now: Instant, time: Timestamp) {
        merge(&mut self.changes, peers.reports().flat_map(|(_, report)| &report.history), MOST_REPORTED);
        let previous_terms = self.undecided.iter_mut().filter_map(|each| each.previous.as_mut());
        previous_terms.chain(self.terms.values_mut()).for_each(|term| term.watch(peers, now));

        for (ip, report, data) in peers.data_pods() {
            match data.master_epoch {
                Some(epoch) if data.serves_as_master() => self.note_master(ip, report, epoch, now, time),
                None if data.server.is_waiting() => {
                    self.stopped.insert(report.pod.clone(), data.position.map_or(Origin::Empty, Origin::Files));
                }
                None if data.synced && data.info().is_some_and(|info| !info.is_master()) => {
                    self.stopped.remove(&report.pod);
                }
                _ => {}
            }
        }
        self.undecided.retain(|each| each.record().planned || !each.is_recorded_in(&self.changes));
        let decided = self.undecided.extract_if(.., |each| each.is_final(now)).map(|each| each.record());
        merge(&mut self.changes, &Vec::from_iter(decided), MOST_REPORTED);
    }

    fn note_master(&mut self, ip: IpAddr, report: &Report, epoch: u64, now: Instant, time: Timestamp) {
        let (pod, shard) = (&report.pod, report.instance.place(&report.pod).map(|(shard, _)| shard));
        let current = self.terms.get(&shard);
        let is_same_pod = current.is_some_and(|term| term.pod == *pod);
        if current.is_some_and(|term| epoch < term.epoch || (epoch == term.epoch && !is_same_pod)) {
            return;
        }
        let mut origin = self.stopped.remove(pod).unwrap_or(Origin::Running);
        let node = report.data().and_then(|data| data.cluster.as_ref()).map(|node| &node.view);
        if node.is_some_and(|view| view.own_slots().is_empty()) {
            // The shard is new, or is being removed.
            self.terms.retain(|_, term| term.pod != *pod);
            return;
        }
        let node_id = node.map(|view| view.id.clone());
        if is_same_pod && current.is_some_and(|term| term.node_id != node_id) {
            // A cluster's pod gets a new id only when it has lost its files.
            origin = Origin::Empty;
        }
        let has_restarted = origin != Origin::Running;
        // A cluster's master takes new epochs when slots move, and keeps its epoch through a restart.
        let is_same_term =
            |term: &&mut Term| is_same_pod && if shard.is_some() { !has_restarted } else { term.epoch == epoch };
        if let Some(term) = self.terms.get_mut(&shard).filter(is_same_term) {
            (term.ip, term.epoch, term.end, term.is_server_running) = (ip, epoch, None, true);
            return;
        }
        let (end, handover) = (None, None);
        let term =
            Term { pod: pod.clone(), ip, epoch, node_id, serving_at: now, end, handover, is_server_running: true };
        let previous = self.terms.insert(shard, term);
        let promotion = report.data().and_then(|data| data.site.as_ref()?.promotion);
        if let Some((_, cause)) = promotion.filter(|(promoted_in, _)| *promoted_in == epoch) {
            merge(&mut self.changes, [&from_other_site(time, epoch, pod, cause)], MOST_REPORTED);
            return;
        }
        // A pod that has just started knows no earlier master. Epoch 1 is that of an instance's first.
        if previous.is_some() || (shard.is_none() && has_restarted && epoch > 1) {
            let pause = previous.as_ref().map(|term| now - term.serving_at);
            self.undecided.push(Undecided { time, since: now, shard, epoch, to: pod.clone(), previous, origin, pause });
        }
    }
}

/// Returns the record of a site's first master in a term. The last master was at the other site, which knows its name.
fn from_other_site(time: Timestamp, epoch: u64, to: &str, cause: Cause) -> MasterChange {
    let planned = cause == Cause::Switchover;
    MasterChange {
        time,
        shard: None,
        epoch,
        from: None,
        from_epoch: None,
        to: to.to_owned(),
        cause,
        planned,
        writes_may_be_lost: !planned,
        pause_milliseconds: None,
        diverged_copy: None,
    }
}

impl Term {
    /// Notes what the master's latest report says about the end of its term.
    fn watch(&mut self, peers: &PeerReports, now: Instant) {
        let report = peers.report(self.ip).filter(|report| report.pod == self.pod);
        let found = report.and_then(|report| Some((report, report.data()?)));
        // A server that has been started again has no handover to report.
        self.is_server_running &= found.is_some_and(|(_, data)| data.info().is_some());
        let handover = found.and_then(|(_, data)| data.last_handover);
        self.handover = self.handover.or(handover.filter(|end| end.completed && end.epoch > self.epoch));
        if self.end.is_some() {
            return;
        }
        self.end = match found {
            None => Some(Cause::PodUnreachable),
            Some((_, data)) if data.serves_as_master() => None,
            Some((report, _)) if report.stopping => Some(Cause::NoHandover),
            Some((_, data)) if data.server.is_waiting() => Some(Cause::ServerExited),
            Some((_, data)) if data.server == Process::Silent => Some(Cause::ServerHung),
            Some(_) => Some(Cause::Replaced),
        };
        // A dead node sends nothing, so its last report stands until a poll times out.
        let is_sudden = match peers.answers.get(&self.ip) {
            Some(Ok(_)) => self.end.is_some(),
            Some(Err(unreachable)) => *unreachable != Unreachable::Silent,
            None => false,
        };
        let heard_at = peers.heard.get(&self.ip).copied();
        self.serving_at = if is_sudden { now } else { heard_at.unwrap_or(self.serving_at) };
    }
}

impl Undecided {
    fn record(&self) -> MasterChange {
        // If a handover's target dies at once, a later epoch follows. In a cluster, the epochs need not match.
        let led_to_this_change = |end: &HandoverEnd| end.epoch == self.epoch || self.shard.is_some();
        let handover = self.previous.as_ref().and_then(|term| term.handover).filter(led_to_this_change);
        let cause = handover.map_or_else(|| self.cause_without_handover(), |end| end.cause);
        let planned = handover.is_some() || cause == Cause::FullStop;
        MasterChange {
            time: self.time,
            shard: self.shard,
            epoch: self.epoch,
            from: self.previous.as_ref().map(|term| term.pod.clone()),
            from_epoch: self.previous.as_ref().map(|term| term.epoch),
            to: self.to.clone(),
            cause,
            planned,
            writes_may_be_lost: !planned,
            pause_milliseconds: match handover {
                Some(end) => end.pause_milliseconds,
                None => self.pause.map(|pause| pause.as_millis() as u64),
            },
            diverged_copy: None,
        }
    }

    fn cause_without_handover(&self) -> Cause {
        let previous = self.previous.as_ref();
        let are_from_last_master = |files: Position| match previous {
            Some(term) if self.shard.is_some() => term.pod == self.to,
            Some(term) => files.epoch >= term.epoch,
            None => files.epoch + 1 == self.epoch,
        };
        let has_every_write = |files: Position| files.exact && files.as_master && are_from_last_master(files);
        match (self.origin, previous) {
            (Origin::Empty, _) => Cause::StartedEmpty,
            (Origin::Files(files), _) if has_every_write(files) => Cause::FullStop,
            (_, Some(term)) => term.end.unwrap_or(Cause::Replaced),
            (_, None) => Cause::AllPodsCrashed,
        }
    }

    /// Returns true if another pod has recorded this change of a shard's master. A pod that was cut off sees it later,
    /// and perhaps in a later epoch.
    fn is_recorded_in(&self, changes: &[MasterChange]) -> bool {
        let Some(began) = self.pause.and_then(|pause| self.time.checked_sub(pause).ok()) else { return false };
        self.shard.is_some() && changes.iter().any(|change| change.to == self.to && change.time > began)
    }

    fn is_final(&self, now: Instant) -> bool {
        let may_report = self.previous.as_ref().is_some_and(|term| term.is_server_running);
        let wait = match (self.record().planned, may_report) {
            (true, _) => CLIENTS_ARE_BACK_WITHIN,
            (false, true) => HANDOVER_REPORTED_WITHIN,
            (false, false) => SECOND_OPINION_WITHIN,
        };
        now - self.since >= wait
    }
}
