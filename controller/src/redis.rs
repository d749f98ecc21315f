//! The reconciler of `Redis` and `RedisCluster` resources.

mod execute;
mod manifests;
mod memory;
mod observe;
mod plan;

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use kube::runtime::controller::Action;
use kube::runtime::events::Recorder;
use kube::{Client, ResourceExt};
use redisop_api::names::InstanceName;
use redisop_api::operation::TargetKind;
use redisop_topology::client::AgentClient;
use tokio::time::timeout;

use self::memory::Memory;
use crate::caches::{Caches, Triggered};
use crate::reconciler::{self, Error, Watched, log_broken_watch, reference, retry};
use crate::{API_PATIENCE, Common, Options};

/// Long enough for a handover beside the API calls.
const EXECUTE_PATIENCE: Duration = Duration::from_secs(45);

struct Context {
    client: Client,
    /// For evictions, whose refusal is an answer and no reason to wait and ask again.
    client_without_retries: Client,
    options: Options,
    agents: AgentClient,
    caches: Arc<Caches>,
    memory: Memory,
    recorder: Recorder,
    agent_image: String,
}

pub async fn run(
    common: Common,
    client_without_retries: Client,
    options: Options,
    [redises, clusters]: [Triggered; 2],
) {
    let Common { client, agents, caches, triggers, recorder, agent_image } = common;
    let memory = Memory::new(agents.clone(), triggers, options.max_concurrent_rollouts.get());
    let context =
        Arc::new(Context { client, client_without_retries, options, agents, caches, memory, recorder, agent_image });
    tokio::select! {
        () = reconcile_all(TargetKind::Redis, redises, &context) => {}
        () = reconcile_all(TargetKind::RedisCluster, clusters, &context) => {}
    }
}

async fn reconcile_all(kind: TargetKind, triggered: Triggered, context: &Arc<Context>) {
    let controller = reconciler::controller(&context.client, kind, triggered);
    let resources = controller.store();
    let sweep = async {
        loop {
            tokio::time::sleep(Duration::from_secs(5)).await;
            context.memory.retain(|name| name.kind != kind || resources.get(&reference(name)).is_some());
        }
    };
    let reconcile = |resource: Arc<Watched>, context: Arc<Context>| reconcile(kind, resource, context);
    let reconciles = controller
        .run(reconcile, retry, context.clone())
        .for_each(async |outcome| log_broken_watch(kind.as_str(), outcome));
    tokio::select! {
        () = sweep => {}
        () = reconciles => {}
    }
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
