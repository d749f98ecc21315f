//! Plans the automatic rollout: for outdated pods, pods with the recreate annotation, retiring nodes and scale-in.
//!
//! What is left to do is read from the pods each time, so a crash of the controller can neither skip nor repeat a step.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use redisop_api::redis::{HandoverTries, MovedPod};
use redisop_protocol::history::Cause;
use redisop_protocol::names::Component;
use redisop_protocol::requests::{HandOver, Member};
use redisop_rollout::engine::{RolloutStep, Tenure, next_step};
use redisop_rollout::wait::{Wait, handover_backoff};
use redisop_topology::pod_set::PodView;

use super::Circumstances;
use super::driver::{RedisDriver, exhausted_pdb, last_copy, refused_successor, replacement};
use super::retirement::{self, Moves};
use super::staleness::{asks_to_be_recreated, is_outdated};
use crate::plan::{Action, Disruption};
use crate::redis::observation::Observation;

/// The first pause between handover attempts.
const FIRST_BACKOFF: Duration = Duration::from_secs(2);

/// The state of the rollout, with a message for the `RolloutPending` condition.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Progress {
    #[default]
    Idle,
    /// Nothing is left to replace, but the last pod may not be ready yet.
    Settling(String),
    /// There is work to do. The message names the current step, or what it waits for.
    Due(String),
    /// The rollout is blocked, and will not continue by itself.
    Held(String),
}

/// The rollout's next step, its progress, and the records to keep in the status.
#[derive(Debug, Default, PartialEq)]
pub struct Rollout {
    pub disruption: Option<Disruption>,
    pub progress: Progress,
    pub handover: Option<HandoverTries>,
    pub moved: Option<MovedPod>,
}

/// Other work that goes before the rollout, with the reason to show while the rollout waits.
pub enum Precedence {
    None,
    /// A restart is queued. The rollout still replaces broken pods, and hands over from a master that must move.
    Queued(Wait),
    Acting(Wait),
}

pub(super) fn plan(seen: &Observation, circumstances: &Circumstances<'_>, precedence: Precedence) -> Rollout {
    let moves = retirement::plan(seen);
    let due = seen.pod_set.pods.iter().filter(|pod| is_due(seen, &moves, pod)).filter(|_| seen.instance.data.count > 0);
    let (going, kept): (Vec<&PodView>, Vec<&PodView>) = due.partition(|pod| last_copy(seen, pod).is_none());
    let refusal =
        kept.first().and_then(|pod| Some(format!("{} must be replaced, but {}", pod.name, last_copy(seen, pod)?)));
    let obstacle = moves.obstacle.clone().or(refusal).or(seen.access.awaited_restart.clone());
    let driver = RedisDriver { seen, circumstances, going: going.iter().map(|pod| &*pod.uid).collect() };
    let step = next_step(&driver);
    let master_must_move = seen.instance.data.count > 0 && must_master_move(seen);
    let is_urgent = match &step {
        RolloutStep::HandOver { .. } => master_must_move,
        RolloutStep::Replace(name) => seen.pod_set.named(name).is_some_and(|pod| seen.pods().is_broken(pod)),
        RolloutStep::Wait(_) | RolloutStep::Done => false,
    };
    let has_work = !going.is_empty() || is_urgent || (master_must_move && moves.obstacle.is_none());
    let precedence = match precedence {
        Precedence::Acting(reason) => Some(reason),
        Precedence::Queued(reason) => Some(reason).filter(|_| !is_urgent),
        Precedence::None => None,
    };

    let epoch = seen.pod_set.peer_reports().named_master().and_then(|named| i64::try_from(named.epoch).ok());
    let tries = seen.status.handover.clone();
    let handover = tries.filter(|tries| has_work && Some(tries.epoch) >= epoch);
    let mut rollout = Rollout { handover, moved: moves.last.clone(), ..Rollout::default() };
    rollout.progress = match (step, precedence) {
        _ if seen.instance.paused && has_work => Progress::Held(Wait::Paused.to_string()),
        _ if seen.instance.paused => Progress::Idle,
        (_, Some(reason)) if has_work => Progress::Due(reason.to_string()),
        (_, Some(reason)) => Progress::Settling(reason.to_string()),
        (RolloutStep::Replace(name), None) => match seen.pod_set.named(&name) {
            Some(pod) => replace(seen, pod, moves.pods.contains(&pod), &mut rollout),
            None => Progress::Due(String::new()),
        },
        (RolloutStep::HandOver { from, among }, None) => hand_over(seen, &from, among, &mut rollout, circumstances.now),
        (RolloutStep::Wait(reason), None) if has_work => Progress::Due(reason.to_string()),
        (RolloutStep::Wait(reason), None) => obstacle.map_or(Progress::Settling(reason.to_string()), Progress::Held),
        (RolloutStep::Done, None) => obstacle.map_or(Progress::Idle, Progress::Held),
    };
    rollout
}

fn replace(seen: &Observation, pod: &PodView, is_move: bool, rollout: &mut Rollout) -> Progress {
    if let Some(refusal) = refused_successor(seen, pod) {
        return Progress::Held(refusal.to_string());
    }
    if let Some(reason) = exhausted_pdb(seen, pod) {
        return Progress::Due(reason.to_string());
    }
    if is_move {
        rollout.moved = Some(retirement::note_move(seen, pod));
    }
    rollout.disruption = Some(replacement(seen, pod).unrequested());
    Progress::Due(format!("replacing {}", pod.name))
}

/// Returns a data pod and a Sentinel that a rollout or a restart may be about to replace, if there are such.
pub fn next_to_go(seen: &Observation) -> Vec<&PodView> {
    // While a pod terminates, only a broken pod is replaced, and a refused replacement makes that no worse.
    if seen.pod_set.pods.iter().any(|pod| pod.terminating && !pod.component.is_proxy()) {
        return vec![];
    }
    let (moves, has_restart) = (retirement::plan(seen), seen.operations.iter().any(|each| each.spec.restart.is_some()));
    let is_due = |pod: &&PodView| has_restart || is_due(seen, &moves, pod);
    [Component::Redis, Component::Sentinel].into_iter().filter_map(|each| seen.pod_set.of(each).find(is_due)).collect()
}

fn is_due(seen: &Observation, moves: &Moves<'_>, pod: &PodView) -> bool {
    is_outdated(seen, pod) || asks_to_be_recreated(seen, pod) || moves.pods.contains(&pod)
}

fn must_master_move(seen: &Observation) -> bool {
    seen.pod_set.groups().any(|group| {
        let has_replicas = group.of(Component::Redis).count() > 1;
        has_replicas && group.presumed_master().is_some_and(|pod| seen.pods().tenure(pod) != Tenure::Staying)
    })
}

fn hand_over(seen: &Observation, from: &str, among: Vec<String>, rollout: &mut Rollout, now: Timestamp) -> Progress {
    let count = rollout.handover.as_ref().map_or(0, |tries| tries.count);
    let backoff = handover_backoff(FIRST_BACKOFF, count.unsigned_abs());
    let failure = rollout.handover.as_ref().and_then(|tries| tries.failure.clone());
    let description = format!("handing over from {from}");
    if rollout.handover.as_ref().is_some_and(|tries| now < tries.last.0 + backoff) {
        return Progress::Due(failure.unwrap_or(description));
    }
    if seen.is_moving_slots() {
        return Progress::Due(Wait::MovingSlots.to_string());
    }
    let Some(master) = seen.pod_set.group_of(from).peer_reports().master() else {
        return Progress::Due(format!("{from} cannot be asked to hand over"));
    };
    // In a cluster, this is the highest epoch of any shard.
    let epoch = seen
        .pod_set
        .peer_reports()
        .named_master()
        .map_or(master.epoch, |named| named.epoch)
        .try_into()
        .unwrap_or(i64::MAX);
    rollout.handover = Some(HandoverTries { epoch, count: count.saturating_add(1), last: Time(now), failure: None });
    let request = HandOver { epoch: master.epoch, to: None, among, cause: Cause::Rollout };
    let master = Member { pod: from.to_owned(), ip: master.ip };
    rollout.disruption = Some(Action::HandOver { master, request }.unrequested());
    Progress::Due(description)
}
