//! Fails the operations whose target does not exist. All others are run by their target's reconcile.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use kube::core::{DeserializeGuard, DynamicObject};
use kube::runtime::controller::Action;
use kube::runtime::{Controller, watcher};
use kube::{Api, Client, ResourceExt};
use redisop_api::operation::{Phase, RedisopOperation};

use crate::API_PATIENCE;
use crate::operation::{self, with_phase};

const RECHECK: Duration = Duration::from_secs(5);

type Guarded = DeserializeGuard<RedisopOperation>;

pub async fn run(client: Client) {
    let reconcile = |operation: Arc<Guarded>, client: Arc<Client>| async move {
        match &operation.0 {
            Ok(operation) if !operation.phase().is_final() => {
                if let Ok(Err(error)) = tokio::time::timeout(API_PATIENCE, check_target(&client, operation)).await {
                    tracing::warn!(%error, operation = operation.name_any(), "cannot check the target");
                }
                Ok::<_, kube::Error>(Action::requeue(RECHECK))
            }
            _ => Ok(Action::await_change()),
        }
    };
    Controller::new(Api::<Guarded>::all(client.clone()), watcher::Config::default())
        .run(reconcile, |_, _, _| Action::requeue(RECHECK), Arc::new(client))
        .for_each(async |_| {})
        .await;
}

async fn check_target(client: &Client, operation: &RedisopOperation) -> kube::Result<()> {
    let (namespace, target) = (operation.namespace().unwrap_or_default(), &operation.spec.target.name);
    let is_possible = redisop_api::names::is_object_name(target);
    let kind = operation.spec.target.kind;
    let api = Api::<DynamicObject>::namespaced_with(client.clone(), &namespace, &kind.resource());
    if !is_possible || api.get_metadata_opt(target).await?.is_none() {
        let message = format!("there is no {kind} {target:?} in the namespace {namespace}");
        operation::write(client, &with_phase(operation, Phase::Failed, message, Timestamp::now())).await?;
    }
    Ok(())
}
