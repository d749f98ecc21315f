//! Stores the status of `RedisopOperation`s. Their queue is in `redisop_rollout::queue`.

pub mod copies;
pub mod unrunnable;

use kube::api::PostParams;
use kube::{Api, Client, ResourceExt};
use redisop_api::operation::RedisopOperation;

/// Writes the operation's status. Fails with a conflict if the operation has changed since it was read, so a stale one
/// is never started again.
pub async fn write(client: &Client, operation: &RedisopOperation) -> kube::Result<RedisopOperation> {
    let operation = copies::mark_original(client, operation).await?;
    api_of(client, &operation).replace_status(&operation.name_any(), &PostParams::default(), &operation).await
}

fn api_of(client: &Client, operation: &RedisopOperation) -> Api<RedisopOperation> {
    Api::namespaced(client.clone(), &operation.namespace().unwrap_or_default())
}
