//! Keeps the status of each policy: whether it is valid, and which existing resources break it. Nothing else is
//! ever written.

mod plan;

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Namespace;
use kube::api::{Patch, PatchParams};
use kube::core::{DeserializeGuard, PartialObjectMeta};
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::watcher;
use kube::{Api, Client, Resource, ResourceExt};
use redisop_api::cluster::RedisCluster;
use redisop_api::findings::Findings;
use redisop_api::policy::{PolicyStatus, RedisopPolicy};
use redisop_api::redis::Redis;
use redisop_api::target::Target;
use redisop_api::{API_VERSION, Kind};
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use self::plan::Subject;
use crate::scope::Scope;
use crate::{API_TIMEOUT, MANAGER, caches};

/// The pause between rounds. Changes come in bursts, and each round checks every resource.
const REST: Duration = Duration::from_millis(500);
/// The longest wait for a change. The next round retries failed writes, and sees deletions that a broken watch missed.
const LONGEST_BACKOFF: Duration = Duration::from_secs(10);

/// Keeps the status of every policy up to date. Never returns.
pub async fn run(client: &Client, scopes: &[Scope]) {
    let changed = Arc::new(Notify::new());
    let policies: Store<DeserializeGuard<RedisopPolicy>> = cache(Api::all(client.clone()), &changed).await;
    let namespaces: Store<PartialObjectMeta<Namespace>> = cache(Api::all(client.clone()), &changed).await;
    // Many installations have no policy, and need no copy of every spec.
    while policies.is_empty() {
        changed.notified().await;
    }
    let resources = join_all(scopes.iter().map(|scope| cache(scope.api(client), &changed))).await;
    let clusters = join_all(scopes.iter().map(|scope| cache(scope.api(client), &changed))).await;
    loop {
        let subjects = if policies.is_empty() { vec![] } else { subjects(&resources, &clusters, &namespaces) };
        for policy in policies.state().iter().filter_map(|policy| policy.0.as_ref().ok()) {
            if let Some(status) = plan::next_status(policy, &subjects, Timestamp::now())
                && let Err(error) = write(client, &policy.name_any(), &status).await
            {
                tracing::warn!(policy = policy.name_any(), %error, "cannot write the status");
            }
        }
        sleep(REST).await;
        let _ = timeout(LONGEST_BACKOFF, changed.notified()).await;
    }
}

async fn cache<K>(api: Api<K>, changed: &Arc<Notify>) -> Store<K>
where
    K: Resource<DynamicType = ()> + Clone + std::fmt::Debug + DeserializeOwned + Send + Sync + 'static,
{
    let changed = changed.clone();
    caches::watched(api, watcher::Config::default(), |_| {}, move |_| changed.notify_one()).await
}

fn subjects(
    resources: &[Store<DeserializeGuard<Redis>>],
    clusters: &[Store<DeserializeGuard<RedisCluster>>],
    namespaces: &Store<PartialObjectMeta<Namespace>>,
) -> Vec<Subject> {
    let subject = |Target { name, instance, .. }: Target| {
        let namespace_labels = namespaces.get(&ObjectRef::new(&name.namespace))?.labels().clone();
        Some(Subject { namespace_labels, namespace: name.namespace, name: name.name, instance })
    };
    let redises = readable(resources).map(|redis| Target::of_redis(redis, &mut Findings::default()));
    let clusters = readable(clusters).map(|cluster| Target::of_cluster(cluster, &mut Findings::default()));
    redises.chain(clusters).filter_map(subject).collect()
}

fn readable<K: Resource<DynamicType = ()> + Clone>(stores: &[Store<DeserializeGuard<K>>]) -> impl Iterator<Item = K> {
    stores.iter().flat_map(Store::state).filter_map(|each| each.0.clone().ok())
}

async fn write(client: &Client, name: &str, status: &PolicyStatus) -> anyhow::Result<()> {
    let body = Patch::Apply(json!({"apiVersion": API_VERSION, "kind": Kind::Policy.as_str(), "status": status}));
    let (api, params) = (Api::<RedisopPolicy>::all(client.clone()), PatchParams::apply(MANAGER).force());
    timeout(API_TIMEOUT, api.patch_status(name, &params, &body)).await??;
    Ok(())
}
