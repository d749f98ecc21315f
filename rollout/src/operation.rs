//! The changes of a `RedisopOperation`'s status. Each function returns a copy for the controller to store.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, Time};
use redisop_api::conditions::Conditions;
use redisop_api::operation::{CurrentStep, Phase, RedisopOperation, Stage};
use redisop_api::redis::READY;
use redisop_protocol::requests::TimedStep;

/// Returns the operation with this phase and message, and with its condition and timestamps updated.
pub fn with_phase(operation: &RedisopOperation, phase: Phase, message: String, now: Timestamp) -> RedisopOperation {
    let mut status = operation.status.clone().unwrap_or_default();
    let generation = operation.metadata.generation;
    let conditions = Conditions { before: &status.conditions, generation, now };
    status.conditions = vec![conditions.make(READY, phase == Phase::Succeeded, format!("{phase:?}"), &message)];
    (status.phase, status.message, status.observed_generation) = (phase, Some(message), generation);
    if phase == Phase::Running {
        status.started_at.get_or_insert(Time(now));
    }
    status.finished_at = phase.is_final().then_some(Time(now));
    RedisopOperation { status: Some(status), ..operation.clone() }
}

/// Returns the operation, still running, with a failure recorded on its current step.
pub fn with_failure(operation: &RedisopOperation, failure: String, now: Timestamp) -> RedisopOperation {
    let mut operation = with_phase(operation, Phase::Running, failure.clone(), now);
    if let Some(current) = operation.status.as_mut().and_then(|status| status.current.as_mut()) {
        current.failure = Some(failure);
    }
    operation
}

/// Returns the operation at this step. If it was at another step, that step is ended.
pub fn with_step(operation: &RedisopOperation, stage: Stage, description: String, now: Timestamp) -> RedisopOperation {
    let current = operation.status.as_ref().and_then(|status| status.current.as_ref());
    match current.filter(|current| current.stage() == stage && current.description == description) {
        Some(CurrentStep { failure: Some(failure), .. }) => with_failure(operation, failure.clone(), now),
        Some(_) => with_phase(operation, Phase::Running, description, now),
        None => {
            let mut operation = with_end(operation, Phase::Running, description.clone(), now);
            let step =
                CurrentStep { stage: Some(stage), description, since: MicroTime(now), attempts: vec![], failure: None };
            operation.status.get_or_insert_default().current = Some(step);
            operation
        }
    }
}

/// Returns the operation in this phase, with its current step ended and timed.
pub fn with_end(operation: &RedisopOperation, phase: Phase, message: String, now: Timestamp) -> RedisopOperation {
    let mut operation = with_phase(operation, phase, message, now);
    let status = operation.status.get_or_insert_default();
    status.steps.extend(status.current.take().map(|ended| TimedStep {
        description: ended.description,
        milliseconds: now.duration_since(ended.since.0).as_millis() as f64,
    }));
    operation
}

/// Returns `1 pod` or `N pods`.
pub fn counted(pods: usize) -> String {
    format!("{pods} pod{}", if pods == 1 { "" } else { "s" })
}

/// Returns the operation, started, with the uids of the pods that it restarts. It is done when none of them is left, so
/// a crash of the controller can neither skip a pod nor restart one twice.
pub fn with_pods(operation: &RedisopOperation, uids: Vec<String>, now: Timestamp) -> RedisopOperation {
    let mut operation = with_phase(operation, Phase::Running, format!("restarting {}", counted(uids.len())), now);
    operation.status.get_or_insert_default().pod_uids = uids;
    operation
}
