//! Keeps the status and the metrics of each policy: whether it is valid, and which existing resources break it. Nothing
//! else is ever written.

mod plan;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Namespace;
use kube::api::{DynamicObject, Patch, PatchParams};
use kube::core::PartialObjectMeta;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::{Api, Client, ResourceExt};
use redisop_api::policy::{GOVERNED_KINDS, Policies, PolicyStatus, RedisopPolicy};
use redisop_api::{API_VERSION, Kind};
use serde_json::json;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use self::plan::{Compiled, Survey};
use crate::metrics::Metrics;
use crate::scope::Scope;
use crate::{API_TIMEOUT, MANAGER, caches};

/// The pause between rounds. Changes come in bursts, and each round checks every resource.
const REST: Duration = Duration::from_millis(500);
/// The longest wait for a change. The next round retries failed writes, notices exceptions that have expired, and sees
/// deletions that a broken watch missed.
const LONGEST_BACKOFF: Duration = Duration::from_secs(10);

/// Keeps the status of every policy up to date. Never returns.
pub async fn run(client: &Client, scopes: &[Scope], metrics: &Metrics) {
    let changed = Arc::new(Notify::new());
    let all_policies = Api::all_with(client.clone(), &Kind::Policy.api_resource());
    let policies = cache(Kind::Policy, all_policies, |_| {}, &changed).await;
    // Many installations have no policy, and need no copy of every spec.
    while policies.is_empty() {
        changed.notified().await;
    }
    let notify = changed.clone();
    let namespaces: Store<PartialObjectMeta<Namespace>> =
        caches::watched(Api::all(client.clone()), Default::default(), |_| {}, move |_| notify.notify_one()).await;
    let resources = GOVERNED_KINDS.into_iter().flat_map(|kind| scopes.iter().map(move |scope| (kind, scope)));
    let resources = join_all(resources.map(async |(kind, scope)| {
        (kind, cache(kind, scope.api_of(client, &kind.api_resource()), drop_status, &changed).await)
    }))
    .await;

    let mut compiled: BTreeMap<String, Compiled> = BTreeMap::new();
    loop {
        let stored = policies.state();
        compiled = stored
            .iter()
            .map(|each| (each.name_any(), Compiled::of(each, compiled.remove(&each.name_any()))))
            .collect();
        let survey = survey(&compiled, &resources, &namespaces).await;
        metrics
            .note_policies(compiled.iter().map(|(name, each)| (name.clone(), survey.counts(&each.policy))).collect());
        for policy in &stored {
            let name = policy.name_any();
            if let Some(status) = compiled[&name].next_status(policy, &survey, Timestamp::now())
                && let Err(error) = write(client, &name, &status).await
            {
                tracing::warn!(policy = name, %error, "cannot write the status");
            }
        }
        sleep(REST).await;
        let _ = timeout(LONGEST_BACKOFF, changed.notified()).await;
    }
}

/// Caches objects as they are stored. Through our types, rules would not see what the webhook showed them.
async fn cache(
    kind: Kind,
    api: Api<DynamicObject>,
    trim: fn(&mut DynamicObject),
    changed: &Arc<Notify>,
) -> Store<DynamicObject> {
    let changed = changed.clone();
    caches::watched_as(kind.api_resource(), api, Default::default(), trim, move |_| changed.notify_one()).await
}

fn drop_status(resource: &mut DynamicObject) {
    if let Some(fields) = resource.data.as_object_mut() {
        fields.remove("status");
    }
}

async fn survey(
    compiled: &BTreeMap<String, Compiled>,
    resources: &[(Kind, Store<DynamicObject>)],
    namespaces: &Store<PartialObjectMeta<Namespace>>,
) -> Survey {
    let mut survey = Survey::default();
    for (kind, store) in resources.iter().filter(|_| !compiled.is_empty()) {
        for resource in store.state() {
            let Some(namespace) = namespaces.get(&ObjectRef::new(&resource.namespace().unwrap_or_default())) else {
                continue;
            };
            let all = compiled.values().map(|each| &each.policy);
            let policies = Policies::of_namespace(all, namespace.metadata.clone().into(), Timestamp::now());
            survey.add(*kind, &json!(*resource), &policies);
            // Reconciles run on the same thread, and a failover must not wait for a round.
            tokio::task::yield_now().await;
        }
    }
    survey
}

async fn write(client: &Client, name: &str, status: &PolicyStatus) -> anyhow::Result<()> {
    let body = Patch::Apply(json!({"apiVersion": API_VERSION, "kind": Kind::Policy.as_str(), "status": status}));
    let (api, params) = (Api::<RedisopPolicy>::all(client.clone()), PatchParams::apply(MANAGER).force());
    timeout(API_TIMEOUT, api.patch_status(name, &params, &body)).await??;
    Ok(())
}
