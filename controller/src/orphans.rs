//! Fails the operations whose target does not exist, or is not ours to touch. All others are run by their target's reconcile.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::select_all;
use jiff::Timestamp;
use kube::core::{DeserializeGuard, DynamicObject};
use kube::runtime::controller::Action;
use kube::runtime::{Controller, watcher};
use kube::{Api, Client, ResourceExt};
use redisop_api::operation::{Phase, RedisopOperation, TargetKind};
use redisop_guests::settings::{SWITCHED_OFF, has_opted_in, not_opted_in};

use crate::API_PATIENCE;
use crate::caches::PAGE;
use crate::operation::{self, with_phase};
use crate::scope::Scope;

const RECHECK: Duration = Duration::from_secs(5);

type Guarded = DeserializeGuard<RedisopOperation>;

pub async fn run(client: &Client, scopes: &[Scope], serves_guests: bool) {
    let reconcile = move |operation: Arc<Guarded>, client: Arc<Client>| async move {
        match &operation.0 {
            Ok(operation) if !operation.phase().is_final() => {
                if let Ok(Err(error)) =
                    tokio::time::timeout(API_PATIENCE, check_target(&client, operation, serves_guests)).await
                {
                    tracing::warn!(%error, operation = operation.name_any(), "cannot check the target");
                }
                Ok::<_, kube::Error>(Action::requeue(RECHECK))
            }
            _ => Ok(Action::await_change()),
        }
    };
    let run = |scope: &Scope| {
        let controller = Controller::new(scope.api::<Guarded>(client), watcher::Config::default().page_size(PAGE));
        Box::pin(
            controller
                .run(reconcile, |_, _, _| Action::requeue(RECHECK), Arc::new(client.clone()))
                .for_each(async |_| {}),
        )
    };
    select_all(scopes.iter().map(run)).await;
}

async fn check_target(client: &Client, operation: &RedisopOperation, serves_guests: bool) -> kube::Result<()> {
    let (namespace, target) = (operation.namespace().unwrap_or_default(), &operation.spec.target.name);
    let is_possible = redisop_api::names::is_object_name(target);
    let kind = operation.spec.target.kind;
    let api = Api::<DynamicObject>::namespaced_with(client.clone(), &namespace, &kind.resource());
    let found = if is_possible { api.get_metadata_opt(target).await? } else { None };
    let message = match found {
        None => format!("there is no {kind} {target:?} in the namespace {namespace}"),
        Some(_) if kind != TargetKind::StatefulSet => return Ok(()),
        Some(_) if !serves_guests => SWITCHED_OFF.to_owned(),
        Some(set) if !has_opted_in(&set.metadata) => not_opted_in(target),
        Some(_) => return Ok(()),
    };
    operation::write(client, &with_phase(operation, Phase::Failed, message, Timestamp::now())).await.map(drop)
}
