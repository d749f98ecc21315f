//! Ends the operations that must not run: restored copies, and those whose target is missing or is a StatefulSet that
//! we may not manage. All others are run by their target's reconcile.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::select_all;
use jiff::Timestamp;
use kube::core::{DeserializeGuard, DynamicObject};
use kube::runtime::controller::Action;
use kube::runtime::{Controller, watcher};
use kube::{Api, Client, ResourceExt};
use redisop_api::api_resource;
use redisop_api::operation::{Phase, RedisopOperation};
use redisop_protocol::names::TargetKind;
use redisop_rollout::external::settings::{SWITCHED_OFF, has_opted_in, not_opted_in};
use redisop_rollout::operation::with_phase;

use crate::API_TIMEOUT;
use crate::operation::{self, copies};
use crate::scope::{PAGE, Scope};

const RECHECK: Duration = Duration::from_secs(5);
const RESTORED: &str = "it was restored, and may have run before; to run it again, create it under another name";

type Guarded = DeserializeGuard<RedisopOperation>;

/// Checks every operation until a watch ends. Open operations are checked again every few seconds.
pub async fn run(client: &Client, scopes: &[Scope], serves_external_sets: bool) {
    let reconcile = move |operation: Arc<Guarded>, client: Arc<Client>| async move {
        let Ok(operation) = &operation.0 else { return Ok::<_, kube::Error>(Action::await_change()) };
        match tokio::time::timeout(API_TIMEOUT, check(&client, operation, serves_external_sets)).await {
            Ok(Ok(())) if operation.phase().is_final() => return Ok(Action::await_change()),
            Ok(Err(error)) => tracing::warn!(%error, operation = operation.name_any(), "cannot check the operation"),
            _ => {}
        }
        Ok(Action::requeue(RECHECK))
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

async fn check(client: &Client, operation: &RedisopOperation, serves_external_sets: bool) -> kube::Result<()> {
    if operation.phase().is_final() {
        // An operation that finished under release 0.2.0 lacks the annotation.
        copies::mark_original(client, operation).await.map(drop)
    } else if copies::is_unfinished_copy(operation) {
        let cancelled = with_phase(operation, Phase::Cancelled, RESTORED.to_owned(), Timestamp::now());
        operation::write(client, &cancelled).await.map(drop)
    } else {
        check_target(client, operation, serves_external_sets).await
    }
}

async fn check_target(client: &Client, operation: &RedisopOperation, serves_external_sets: bool) -> kube::Result<()> {
    let (namespace, target) = (operation.namespace().unwrap_or_default(), &operation.spec.target.name);
    let is_possible = redisop_protocol::names::is_object_name(target);
    let kind = operation.spec.target.kind;
    let api = Api::<DynamicObject>::namespaced_with(client.clone(), &namespace, &api_resource(kind));
    let found = if is_possible { api.get_metadata_opt(target).await? } else { None };
    let message = match found {
        None => format!("there is no {kind} {target:?} in the namespace {namespace}"),
        Some(_) if kind != TargetKind::StatefulSet => return Ok(()),
        Some(_) if !serves_external_sets => SWITCHED_OFF.to_owned(),
        Some(set) if !has_opted_in(&set.metadata) => not_opted_in(target),
        Some(_) => return Ok(()),
    };
    operation::write(client, &with_phase(operation, Phase::Failed, message, Timestamp::now())).await.map(drop)
}
