//! Runs restart operations, one at a time and each once.
//!
//! An operation notes the uids of its pods before it touches any, and is done when none of them is left. A crash of the
//! controller can therefore neither skip a pod nor restart one twice.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use redisop_api::names::Component;
use redisop_api::operation::{self, CurrentStep, Phase, RedisopOperation, Restart};
use redisop_api::redis::Problem;
use redisop_topology::requests::HandOver;
use redisop_topology::survey::PodView;

use super::Action;
use super::driver::{RedisDriver, keeps_its_data};
use crate::redis::observe::Observation;
use crate::redis::operation::{in_turn, with_failure, with_phase};
use crate::rollout::{self, Step};

/// A handover that is rolled back has paused the clients, so it is not repeated at once, nor for ever.
const HANDOVER_REST: Duration = Duration::from_secs(5);
const MOST_HANDOVERS: usize = 5;

pub struct Circumstances<'a> {
    pub problems: &'a [Problem],
    pub is_applying: bool,
    /// A failover goes ahead of the next step.
    pub is_failing_over: bool,
    pub now: Timestamp,
}

#[expect(clippy::large_enum_variant, reason = "one is made for each operation, and taken apart at once")]
enum Next {
    Stay(RedisopOperation),
    Act(Action),
}

pub fn plan(seen: &Observation, circumstances: &Circumstances<'_>) -> (Vec<RedisopOperation>, Option<Action>) {
    let queue = in_turn(seen.operations.iter().filter(|operation| operation.spec.restart.is_some()));
    let (mut updates, mut action) = (vec![], None);
    for (place, operation) in queue.iter().enumerate() {
        let stay = |phase: Phase, message: String| Next::Stay(with_phase(operation, phase, message, circumstances.now));
        let next = match (operation.phase(), &operation.spec.restart) {
            _ if operation.spec.is_cancelled() => {
                stay(Phase::Cancelled, "it was cancelled; the other pods stay as they are".into())
            }
            _ if place > 0 => {
                stay(Phase::Pending, format!("waiting for {}", queue[0].metadata.name.as_deref().unwrap_or_default()))
            }
            (phase, _) if seen.instance.paused => stay(phase, "waiting: the instance is paused".into()),
            (Phase::Pending, Some(restart)) => Next::Stay(start(seen, operation, restart, circumstances.now)),
            _ if seen.instance.data.count == 0 => stay(Phase::Failed, "the instance has been stopped".into()),
            (_, restart) => advance(seen, operation, &restart.clone().unwrap_or_default(), circumstances),
        };
        match next {
            Next::Stay(update) => updates.push(update),
            Next::Act(next) => action = Some(next),
        }
    }
    updates.retain(|update| !seen.operations.contains(update));
    (updates, action)
}

fn start(seen: &Observation, operation: &RedisopOperation, restart: &Restart, now: Timestamp) -> RedisopOperation {
    let pods: Vec<&PodView> = seen.survey.pods.iter().filter(|pod| restart.covers(&pod.name, pod.component)).collect();
    if pods.is_empty() {
        let names: Vec<&str> = seen.survey.pods.iter().map(|pod| pod.name.as_str()).collect();
        return with_phase(
            operation,
            Phase::Failed,
            format!("no pod matches; the pods are [{}]", names.join(", ")),
            now,
        );
    }
    if let Some(message) = pods.iter().find_map(|pod| last_copy(seen, pod)) {
        return with_phase(operation, Phase::Failed, message, now);
    }
    let mut operation = with_phase(operation, Phase::Running, format!("restarting {}", counted(pods.len())), now);
    operation.status.get_or_insert_default().pod_uids = pods.iter().map(|pod| pod.uid.clone()).collect();
    operation
}

fn advance(
    seen: &Observation,
    operation: &RedisopOperation,
    restart: &Restart,
    circumstances: &Circumstances<'_>,
) -> Next {
    let Circumstances { problems, is_applying, is_failing_over, now } = *circumstances;
    let status = operation.status.clone().unwrap_or_default();
    let stay = |phase: Phase, message: String| Next::Stay(with_phase(operation, phase, message, now));
    if is_failing_over {
        return stay(Phase::Running, "waiting: a failover goes first".into());
    }
    match rollout::next_step(&RedisDriver { seen, problems, is_applying, restart, marked: &status.pod_uids }) {
        Step::Wait(reason) => stay(Phase::Running, format!("waiting: {reason}")),
        Step::Done => {
            let message = format!("restarted {}", counted(status.pod_uids.len()));
            Next::Stay(with_phase(&with_step(operation, None, now), Phase::Succeeded, message, now))
        }
        Step::Replace(name) => match seen.survey.named(&name).map(|pod| (pod, last_copy(seen, pod))) {
            Some((pod, None)) => {
                let operation = Box::new(with_step(operation, Some(format!("replacing {name}")), now));
                Next::Act(Action::Replace { operation, pod: name, uid: pod.uid.clone() })
            }
            // It was scaled in since the start.
            Some((_, Some(message))) => stay(Phase::Failed, message),
            None => Next::Stay(operation.clone()),
        },
        Step::HandOver { from } => {
            let description = format!("handing over from {from}");
            let current = status.current.as_ref().filter(|current| current.description == description);
            let attempts = current.map_or(&[][..], |current| &current.attempts);
            let is_resting = attempts.last().is_some_and(|last| now < last.0 + HANDOVER_REST);
            match seen.survey.picture().master() {
                _ if is_resting => Next::Stay(operation.clone()),
                _ if attempts.len() >= MOST_HANDOVERS => {
                    let failure = current.and_then(|current| current.failure.as_deref()).unwrap_or("the master stayed");
                    stay(Phase::Failed, format!("after {MOST_HANDOVERS} tries: {failure}"))
                }
                None => stay(Phase::Running, format!("waiting: {from} cannot be asked to hand over")),
                Some(master) => {
                    let mut operation = with_step(operation, Some(description), now);
                    let status = operation.status.get_or_insert_default();
                    status.from = Some(from);
                    status.current.iter_mut().for_each(|current| current.attempts.push(MicroTime(now)));
                    let request = HandOver { epoch: master.epoch, to: None };
                    Next::Act(Action::HandOver { operation: Box::new(operation), master: master.ip, request })
                }
            }
        }
    }
}

fn last_copy(seen: &Observation, pod: &PodView) -> Option<String> {
    let is_last = pod.component == Component::Redis && seen.instance.data.count == 1 && !keeps_its_data(seen, pod);
    is_last.then(|| {
        format!("{} holds the only copy of the data, and may not save it; raise spec.replicas first", pod.name)
    })
}

/// Ends the current step with its time, unless it is the one that begins.
fn with_step(operation: &RedisopOperation, description: Option<String>, now: Timestamp) -> RedisopOperation {
    let mut operation = with_phase(operation, Phase::Running, description.clone().unwrap_or_default(), now);
    let status = operation.status.get_or_insert_default();
    if status.current.as_ref().map(|current| &current.description) != description.as_ref() {
        let next = description.map(|description| CurrentStep {
            description,
            since: MicroTime(now),
            attempts: vec![],
            failure: None,
        });
        status.steps.extend(std::mem::replace(&mut status.current, next).map(|ended| operation::Step {
            description: ended.description,
            milliseconds: now.duration_since(ended.since.0).as_millis() as f64,
        }));
    }
    match status.current.as_ref().and_then(|current| current.failure.clone()) {
        Some(failure) => with_failure(&operation, failure, now),
        None => operation,
    }
}

fn counted(pods: usize) -> String {
    format!("{pods} pod{}", if pods == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests;
