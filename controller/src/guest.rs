//! The reconciler of StatefulSets that have opted in. Nothing of theirs is cached but the sets' metadata.

mod endpoint;
mod execute;
mod observe;
mod plan;
mod tls;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use kube::runtime::controller::Action;
use kube::{Client, ResourceExt};
use redisop_api::names::InstanceName;
use redisop_api::operation::TargetKind;
use redisop_guests::settings::has_opted_in;
use tokio::time::timeout;

use self::plan::Memory;
use crate::Common;
use crate::caches::Triggered;
use crate::reconciler::{self, Error, Watched, log_broken_watch, reference, retry};

/// Long enough for a handover, or for asking many pods of which some are silent.
const PATIENCE: Duration = Duration::from_secs(60);
const WHEN_BUSY: Duration = Duration::from_secs(1);
/// The pods are not watched, so this is how soon a mark on one is seen.
const WHEN_IDLE: Duration = Duration::from_secs(5);

struct Context {
    common: Common,
    /// For evictions.
    client_without_retries: Client,
    memories: Mutex<HashMap<InstanceName, Memory>>,
}

impl Context {
    fn memories(&self) -> MutexGuard<'_, HashMap<InstanceName, Memory>> {
        self.memories.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub async fn run(common: Common, client_without_retries: Client, triggered: Triggered) {
    let controller = reconciler::controller(&common.client, TargetKind::StatefulSet, triggered)
        .reconcile_all_on(common.caches.node_changes());
    let (sets, context) =
        (controller.store(), Arc::new(Context { common, client_without_retries, memories: Mutex::default() }));
    let after_each = async |outcome| {
        log_broken_watch("StatefulSet", outcome);
        context.memories().retain(|name, _| sets.get(&reference(name)).is_some_and(|set| has_opted_in(&set.metadata)));
    };
    controller.run(reconcile, retry, context.clone()).for_each(after_each).await;
}

async fn reconcile(set: Arc<Watched>, context: Arc<Context>) -> Result<Action, Error> {
    if !has_opted_in(&set.metadata) {
        return Ok(Action::await_change());
    }
    let name = InstanceName::new(set.namespace().unwrap_or_default(), set.name_any()).of_kind(TargetKind::StatefulSet);
    let Some((seen, endpoint)) = timeout(PATIENCE, observe::observe(&context.common, &name)).await?? else {
        return Ok(Action::await_change());
    };
    let mut memory = context.memories().get(&name).cloned().unwrap_or_default();
    let plan = plan::plan(&seen, &mut memory, Timestamp::now());
    let again = if plan.is_busy { WHEN_BUSY } else { WHEN_IDLE };
    let outcome = timeout(PATIENCE, execute::execute(&context, &seen, &endpoint, plan, &mut memory)).await;
    context.memories().insert(name, memory);
    outcome??;
    Ok(Action::requeue(again))
}
