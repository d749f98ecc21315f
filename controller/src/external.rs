//! The reconciler of external StatefulSets: those that others deploy and that opt in with an annotation. Only the
//! StatefulSets' metadata is cached.

mod observe;
mod plan;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use kube::runtime::controller::Action;
use redisop_protocol::names::{InstanceName, TargetKind};
use redisop_rollout::external::settings::has_opted_in;
use tokio::time::timeout;

use self::plan::{Decisions, Memory};
use crate::Common;
use crate::caches::Triggered;
use crate::execute::{Kubernetes, PodClient, execute};
use crate::reconciler::{self, Error, Resources, Watched};

/// Long enough for a handover, or for asking many pods of which some are silent.
const TIMEOUT: Duration = Duration::from_secs(60);
const WHEN_BUSY: Duration = Duration::from_secs(1);
/// The pods are not watched, so this interval decides how soon a pod's recreate annotation is noticed.
const WHEN_IDLE: Duration = Duration::from_secs(5);

struct Context {
    common: Common,
    memories: Mutex<HashMap<InstanceName, Memory>>,
}

impl Context {
    fn memories(&self) -> MutexGuard<'_, HashMap<InstanceName, Memory>> {
        self.memories.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Reconciles external StatefulSets until their watch ends.
pub async fn run(common: Common, triggered: Triggered) {
    let controllers = reconciler::controllers(&common.client, TargetKind::StatefulSet, triggered).into_iter();
    let controllers: Vec<_> = controllers.map(|each| each.reconcile_all_on(common.caches.node_changes())).collect();
    let (sets, context) = (Resources::of(&controllers), Arc::new(Context { common, memories: Mutex::default() }));
    let forget = || context.memories().retain(|name, _| sets.get(name).is_some_and(|set| has_opted_in(&set.metadata)));
    let shared = context.clone();
    reconciler::run_all(
        TargetKind::StatefulSet,
        controllers,
        move |name, set| reconcile(name, set, shared.clone()),
        forget,
    )
    .await;
}

async fn reconcile(name: InstanceName, set: Arc<Watched>, context: Arc<Context>) -> Result<Action, Error> {
    if !has_opted_in(&set.metadata) {
        return Ok(Action::await_change());
    }
    let Some((seen, endpoint)) = timeout(TIMEOUT, observe::observe(&context.common, &name)).await?? else {
        return Ok(Action::await_change());
    };
    let mut memory = context.memories().get(&name).cloned().unwrap_or_default();
    let Decisions { changes, notice, is_busy } = plan::decide(&seen, &mut memory, Timestamp::now());
    let pods = endpoint.map(|endpoint| PodClient::External(Box::new(endpoint)));
    let io =
        Kubernetes { common: &context.common, name: &name, metadata: &seen.metadata, stored: &BTreeMap::new(), pods };
    let carry_out = async {
        let report = execute(&io, changes).await?;
        execute(&io, plan::record(&seen, &report, notice, &mut memory, Timestamp::now())).await
    };
    let outcome = timeout(TIMEOUT, carry_out).await;
    context.memories().insert(name.clone(), memory);
    outcome??;
    Ok(Action::requeue(if is_busy { WHEN_BUSY } else { WHEN_IDLE }))
}
