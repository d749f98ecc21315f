//! Updates the status of `RedisopOperation`s, orders their queue and bounds their history.

pub mod copies;
pub mod unrunnable;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, Time};
use kube::api::PostParams;
use kube::{Api, Client, ResourceExt};
use redisop_api::operation::{CurrentStep, Phase, RedisopOperation, Stage};
use redisop_api::redis::READY;
use redisop_protocol::requests::TimedStep;

use crate::conditions::Conditions;

const HISTORY: usize = 20;
/// Labels and annotations of GitOps tools. An operation with one of them is never pruned, since the tool would create
/// it again and it would run again.
const DEPLOYED_MARKS: [&str; 4] = [
    "argocd.argoproj.io/tracking-id",
    "app.kubernetes.io/instance",
    "kustomize.toolkit.fluxcd.io/name",
    "meta.helm.sh/release-name",
];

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

/// Returns the operations in queue order: the running one first, then the others from the oldest.
pub fn in_queue_order<'a>(operations: impl Iterator<Item = &'a RedisopOperation>) -> Vec<&'a RedisopOperation> {
    let mut queue: Vec<&RedisopOperation> = operations.collect();
    queue.sort_by_key(|each| (each.phase() != Phase::Running, &each.metadata.creation_timestamp, &each.metadata.name));
    queue
}

/// Writes the operation's status. Fails with a conflict if the operation has changed since it was read, so a stale one
/// is never started again.
pub async fn write(client: &Client, operation: &RedisopOperation) -> kube::Result<RedisopOperation> {
    let operation = copies::mark_original(client, operation).await?;
    api_of(client, &operation).replace_status(&operation.name_any(), &PostParams::default(), &operation).await
}

fn api_of(client: &Client, operation: &RedisopOperation) -> Api<RedisopOperation> {
    Api::namespaced(client.clone(), &operation.namespace().unwrap_or_default())
}

/// Returns the names of the finished operations to delete: all but the newest [`HISTORY`], the one named `spared`, and
/// those that a GitOps tool manages.
pub fn surplus(finished: &[RedisopOperation], spared: Option<&str>) -> Vec<String> {
    let is_needed = |operation: &RedisopOperation| {
        let has = |mark: &&str| operation.annotations().contains_key(*mark) || operation.labels().contains_key(*mark);
        DEPLOYED_MARKS.iter().any(has) || spared == operation.metadata.name.as_deref()
    };
    let mut history: Vec<&RedisopOperation> = finished.iter().filter(|each| !is_needed(each)).collect();
    history.sort_by_key(|each| (each.status.as_ref().map(|status| &status.finished_at), &each.metadata.name));
    history.iter().rev().skip(HISTORY).map(|operation| operation.name_any()).collect()
}
