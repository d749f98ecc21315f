//! The reconciler of `Redis` and `RedisCluster` resources.

mod access;
mod execute;
mod manifests;
mod memory;
mod observe;
mod plan;
mod pod_refusals;
mod successor;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::runtime::controller::Action;
use redisop_protocol::names::{InstanceName, TargetKind};
use tokio::time::timeout;

use self::memory::Memory;
use crate::caches::Triggered;
use crate::reconciler::{self, Error, Resources};
use crate::{API_TIMEOUT, Common, Options};

/// Long enough for a handover plus the API calls.
const EXECUTE_TIMEOUT: Duration = Duration::from_secs(45);

struct Context {
    common: Common,
    options: Options,
    memory: Memory,
    cluster_domain: String,
}

/// Reconciles `Redis` and `RedisCluster` resources until a watch ends.
pub async fn run(common: Common, options: Options, [redises, clusters]: [Triggered; 2]) {
    let memory = Memory::new(common.agents.clone(), common.triggers.clone(), options.max_concurrent_rollouts.get());
    let context = Arc::new(Context { cluster_domain: options.cluster_domain(), common, options, memory });
    tokio::select! {
        () = reconcile_all(TargetKind::Redis, redises, &context) => {}
        () = reconcile_all(TargetKind::RedisCluster, clusters, &context) => {}
    }
}

async fn reconcile_all(kind: TargetKind, triggered: Triggered, context: &Arc<Context>) {
    let controllers = reconciler::controllers(&context.common.client, kind, triggered);
    let resources = Resources::of(&controllers);
    let sweep = async {
        loop {
            tokio::time::sleep(Duration::from_secs(5)).await;
            let exists = |name: &InstanceName| name.kind != kind || resources.get(name).is_some();
            context.memory.retain(exists);
            context.common.metrics.retain(exists);
            context.common.caches.secret_users.retain(exists);
        }
    };
    let shared = context.clone();
    tokio::select! {
        () = sweep => {}
        () = reconciler::run_all(kind, controllers, move |name, _| reconcile(name, shared.clone()), || {}) => {}
    }
}

async fn reconcile(name: InstanceName, context: Arc<Context>) -> Result<Action, Error> {
    let Some((mut seen, secrets)) = timeout(API_TIMEOUT, observe::observe(&context, name)).await?? else {
        return Ok(Action::await_change());
    };
    let now = Timestamp::now();
    let access = access::plan(&seen, &secrets, &context.cluster_domain, now);
    seen.access = access.state.clone();
    let (plan, token) = (plan::plan(&seen, now), secrets.token(&seen));
    // Nothing has been awaited since the rollout permit was observed, so no other reconcile has taken it.
    context.memory.use_permit(&seen.name, plan.permit);
    let again = timeout(EXECUTE_TIMEOUT, execute::execute(&context, &seen, plan, access, token.as_ref())).await??;
    Ok(Action::requeue(again))
}
