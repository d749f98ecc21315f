//! The reconciler of `Redis` and `RedisCluster` resources.

mod execute;
mod manifests;
mod memory;
mod observe;
pub mod operation;
mod plan;

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::channel::mpsc::{self, UnboundedReceiver};
use jiff::Timestamp;
use kube::core::{DynamicObject, PartialObjectMeta};
use kube::runtime::controller::{self, Action};
use kube::runtime::events::Recorder;
use kube::runtime::reflector::ObjectRef;
use kube::runtime::{Controller, watcher};
use kube::{Api, Client, ResourceExt};
use redisop_api::names::InstanceName;
use redisop_api::operation::TargetKind;
use redisop_topology::client::AgentClient;
use tokio::time::timeout;

use self::memory::Memory;
use crate::caches::Caches;
use crate::{API_PATIENCE, MANAGER, Options};

const CONCURRENCY: u16 = 32;
/// Long enough for a handover beside the API calls.
const EXECUTE_PATIENCE: Duration = Duration::from_secs(45);
const AFTER_ERROR: Duration = Duration::from_secs(2);

/// Only metadata is watched, so that no spec can stall the watch. Each reconcile reads its resource afresh.
type Watched = PartialObjectMeta<DynamicObject>;

struct Context {
    client: Client,
    /// For evictions, whose refusal is an answer and no reason to wait and ask again.
    client_without_retries: Client,
    options: Options,
    agents: AgentClient,
    caches: Caches,
    memory: Memory,
    recorder: Recorder,
    agent_image: String,
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Api(#[from] kube::Error),
    #[error("the API server does not answer")]
    Timeout(#[from] tokio::time::error::Elapsed),
}

pub async fn run(client: Client, client_without_retries: Client, agent_image: String, options: Options) {
    let (triggers, triggered) = mpsc::unbounded();
    let agents = AgentClient::default();
    let context = Arc::new(Context {
        caches: Caches::start(&client, &triggers, options.node_readiness_label.clone()).await,
        memory: Memory::new(agents.clone(), triggers, options.max_concurrent_rollouts.get()),
        recorder: Recorder::new(client.clone(), MANAGER.into()),
        client,
        client_without_retries,
        options,
        agents,
        agent_image,
    });

    let ((to_redises, redises), (to_clusters, clusters)) = (mpsc::unbounded(), mpsc::unbounded());
    let sort = triggered.for_each(async |name: InstanceName| {
        let _ = if name.kind.is_redis() { &to_redises } else { &to_clusters }.unbounded_send(name);
    });
    tokio::select! {
        () = sort => {}
        () = reconcile_all(TargetKind::Redis, redises, &context) => {}
        () = reconcile_all(TargetKind::RedisCluster, clusters, &context) => {}
    }
}

async fn reconcile_all(kind: TargetKind, triggered: UnboundedReceiver<InstanceName>, context: &Arc<Context>) {
    let api = Api::<Watched>::all_with(context.client.clone(), &kind.resource());
    let controller = Controller::new_with(api, watcher::Config::default(), kind.resource())
        .with_config(controller::Config::default().concurrency(CONCURRENCY))
        .reconcile_on(triggered.map(|name| reference(&name)));
    let resources = controller.store();
    let sweep = async {
        loop {
            tokio::time::sleep(Duration::from_secs(5)).await;
            context.memory.retain(|name| name.kind != kind || resources.get(&reference(name)).is_some());
        }
    };
    let reconcile = |resource: Arc<Watched>, context: Arc<Context>| reconcile(kind, resource, context);
    let reconciles = controller.run(reconcile, retry, context.clone()).for_each(async |outcome| {
        if let Err(controller::Error::QueueError(error)) = outcome {
            tracing::warn!(%error, "the watch of {kind} resources failed");
        }
    });
    tokio::select! {
        () = sweep => {}
        () = reconciles => {}
    }
}

fn reference(name: &InstanceName) -> ObjectRef<Watched> {
    ObjectRef::new_with(&name.name, name.kind.resource()).within(&name.namespace)
}

async fn reconcile(kind: TargetKind, resource: Arc<Watched>, context: Arc<Context>) -> Result<Action, Error> {
    let name = InstanceName::new(resource.namespace().unwrap_or_default(), resource.name_any()).of_kind(kind);
    let Some((seen, token)) = timeout(API_PATIENCE, observe::observe(&context, name)).await?? else {
        return Ok(Action::await_change());
    };
    let plan = plan::plan(&seen, Timestamp::now());
    // Nothing has been awaited since the turn was observed, so no other reconcile has taken it.
    context.memory.use_turn(&seen.name, plan.turn);
    let again = timeout(EXECUTE_PATIENCE, execute::execute(&context, &seen, plan, token.as_ref())).await??;
    Ok(Action::requeue(again))
}

fn retry(_: Arc<Watched>, error: &Error, _: Arc<Context>) -> Action {
    match error {
        // We acted on a cache that was a moment behind.
        Error::Api(kube::Error::Api(status)) if status.is_conflict() => Action::requeue(Duration::from_millis(100)),
        _ => {
            tracing::warn!(%error, "a reconcile failed");
            Action::requeue(AFTER_ERROR)
        }
    }
}
