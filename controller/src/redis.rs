//! The reconciler of `Redis` and `RedisCluster` resources.

mod access;
mod external;
mod manifests;
mod memory;
mod observation;
mod observe;
mod plan;
mod pod_refusals;
mod successor;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::runtime::controller::Action;
use redisop_api::redis::READY;
use redisop_api::target::InstanceStatus;
use redisop_protocol::names::{InstanceName, TargetKind};
use tokio::time::timeout;

use self::access::AccessPlan;
use self::memory::Memory;
use self::observation::Observation;
use self::plan::Decisions;
use self::plan::effects::Effects;
use crate::caches::Triggered;
use crate::execute::{ExecutorIo, Kubernetes, PodClient, execute};
use crate::reconciler::{self, Error, Resources};
use crate::{API_TIMEOUT, Common, Options};

/// Long enough for a handover plus the API calls.
const EXECUTE_TIMEOUT: Duration = Duration::from_secs(45);

// Watches and the agents' reports trigger reconciles. These timers cover what has no event: time passing.
const WHEN_HEALTHY: Duration = Duration::from_secs(180);
/// Shorter, because a cluster spreads its masters once they have shared a node for a while.
const WHEN_HEALTHY_AND_SHARDED: Duration = Duration::from_secs(30);
const WHEN_WAITING: Duration = Duration::from_secs(2);
/// Quotas and other teams' webhooks are not watched.
const WHEN_A_SUCCESSOR_IS_REFUSED: Duration = Duration::from_secs(5);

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
    let (mut decisions, token) = (plan::decide(&seen, now), secrets.token(&seen));
    if token.is_none() {
        decisions.drop_agent_requests();
    }
    // Nothing has been awaited since the rollout permit was observed, so no other reconcile has taken it.
    context.memory.use_permit(&seen.name, decisions.permit);
    let due_at = seen.access.next_stage.into_iter().chain(decisions.backup_record.wake_at).min();
    let Observation { name, metadata, stored, .. } = &seen;
    let io = Kubernetes { common: &context.common, name, metadata, stored, pods: token.map(PodClient::Agents) };
    let outcome = timeout(EXECUTE_TIMEOUT, carry_out(&io, &seen, decisions, access)).await??;
    context.common.metrics.note(&seen.name, &seen.instance, &outcome.status, seen.access.certificate_end);

    let until_due = due_at.map(|at| at.duration_since(Timestamp::now()).try_into().unwrap_or_default());
    Ok(Action::requeue(requeue_interval(&seen, &outcome).min(until_due.unwrap_or(Duration::MAX))))
}

/// What is stored once a reconcile has ended.
struct Outcome {
    status: InstanceStatus,
    /// Some write has failed, and is to be repeated.
    has_failures: bool,
}

/// Makes the changes, and then records how they went.
async fn carry_out(
    io: &impl ExecutorIo,
    seen: &Observation,
    decisions: Decisions,
    access: AccessPlan,
) -> kube::Result<Outcome> {
    let mut effects = Effects::new(seen, decisions);
    let changes = execute(io, effects.changes(access, io.now())).await?;
    let records = execute(io, effects.records(&changes, io.now())).await?;
    Ok(Outcome { status: effects.status, has_failures: !changes.failures.is_empty() || !records.failures.is_empty() })
}

fn requeue_interval(seen: &Observation, outcome: &Outcome) -> Duration {
    let is_waiting = !outcome.status.is(READY) && (seen.instance.data.count > 0 || !seen.pod_set.pods.is_empty());
    if is_waiting || !seen.operations.is_empty() || outcome.has_failures {
        WHEN_WAITING
    } else if !seen.successor_refusals.is_empty() {
        WHEN_A_SUCCESSOR_IS_REFUSED
    } else if seen.name.kind.is_redis() {
        WHEN_HEALTHY
    } else {
        WHEN_HEALTHY_AND_SHARDED
    }
}
