//! The status of a `RedisopOperation`.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::PostParams;
use kube::{Api, Client, ResourceExt};
use redisop_api::operation::{Phase, RedisopOperation};
use redisop_api::redis::READY;

use crate::conditions::Conditions;

pub fn with_phase(operation: &RedisopOperation, phase: Phase, message: String, now: Timestamp) -> RedisopOperation {
    let mut status = operation.status.clone().unwrap_or_default();
    let generation = operation.metadata.generation;
    let conditions = Conditions { before: &status.conditions, generation, now };
    status.conditions = vec![conditions.make(READY, phase == Phase::Succeeded, &format!("{phase:?}"), &message)];
    (status.phase, status.message, status.observed_generation) = (phase, Some(message), generation);
    if phase == Phase::Running {
        status.started_at.get_or_insert(Time(now));
    }
    status.finished_at = phase.is_final().then_some(Time(now));
    RedisopOperation { status: Some(status), ..operation.clone() }
}

/// A restart whose current step has failed, and will be tried again.
pub fn with_failure(operation: &RedisopOperation, failure: String, now: Timestamp) -> RedisopOperation {
    let mut operation = with_phase(operation, Phase::Running, failure.clone(), now);
    if let Some(current) = operation.status.as_mut().and_then(|status| status.current.as_mut()) {
        current.failure = Some(failure);
    }
    operation
}

/// The one that runs, and then the others by age.
pub fn in_turn<'a>(operations: impl Iterator<Item = &'a RedisopOperation>) -> Vec<&'a RedisopOperation> {
    let mut queue: Vec<&RedisopOperation> = operations.collect();
    queue.sort_by_key(|each| (each.phase() != Phase::Running, &each.metadata.creation_timestamp, &each.metadata.name));
    queue
}

/// Fails with a conflict if the operation has changed since it was read, so a stale one is never started again.
pub async fn write(client: &Client, operation: &RedisopOperation) -> kube::Result<RedisopOperation> {
    let api = Api::<RedisopOperation>::namespaced(client.clone(), &operation.namespace().unwrap_or_default());
    api.replace_status(&operation.name_any(), &PostParams::default(), operation).await
}
