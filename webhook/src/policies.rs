//! The policies and the namespaces, kept current by watches.

use std::collections::HashMap;
use std::fmt::Debug;
use std::pin::pin;
use std::sync::Arc;

use futures::StreamExt;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::jiff::Timestamp;
use kube::api::DynamicObject;
use kube::core::PartialObjectMeta;
use kube::runtime::watcher::Event;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Resource, ResourceExt};
use redisop_api::Kind;
use redisop_api::findings::Findings;
use redisop_api::policy::{Namespace, Policies, Policy};
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::sync::watch;

type ByName<T> = HashMap<String, Arc<T>>;

/// An in-memory copy of every policy and of every namespace's labels and annotations.
pub struct PolicyCache {
    client: Client,
    policies: watch::Receiver<ByName<Policy>>,
    namespaces: watch::Receiver<ByName<Namespace>>,
}

impl PolicyCache {
    /// Starts the watches, and returns once the cache is filled: an empty cache would let everything through.
    pub async fn start(client: &Client) -> Self {
        let policies = Api::<DynamicObject>::all_with(client.clone(), &Kind::Policy.api_resource());
        let namespaces = Api::<PartialObjectMeta<core::Namespace>>::all(client.clone());
        let (policies, namespaces) = tokio::join!(
            mirror(policies, |policy| Policy::resolve(&json!(policy), &mut Findings::default())),
            mirror(namespaces, |namespace| namespace.metadata.into()),
        );
        Self { client: client.clone(), policies, namespaces }
    }

    /// Returns the policies that select the namespace. Fetches the namespace only if it is needed and not cached.
    pub async fn of_namespace(&self, name: &str) -> kube::Result<Policies> {
        let is_needed = self.policies.borrow().values().any(|policy| policy.needs_namespace());
        let namespace = if is_needed { self.namespace(name).await? } else { Namespace::named(name) };
        Ok(Policies::of_namespace(self.policies.borrow().values(), namespace, Timestamp::now()))
    }

    async fn namespace(&self, name: &str) -> kube::Result<Namespace> {
        if let Some(cached) = self.namespaces.borrow().get(name) {
            return Ok(Namespace::clone(cached));
        }
        // One `kubectl apply` can create a namespace and its resources before the watch reports the namespace.
        Ok(Api::<core::Namespace>::all(self.client.clone()).get_metadata(name).await?.metadata.into())
    }
}

/// Watches `api`, and keeps the result of `digest` for each object. A relist replaces the content all at once. Returns
/// after the first list.
async fn mirror<K, T>(api: Api<K>, digest: fn(K) -> T) -> watch::Receiver<ByName<T>>
where
    K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
    T: Send + Sync + 'static,
{
    let (sender, mut receiver) = watch::channel(ByName::new());
    let entry = move |object: K| (object.name_any(), Arc::new(digest(object)));
    tokio::spawn(async move {
        let mut events = pin!(watcher(api, watcher::Config::default().page_size(50)).default_backoff());
        let mut listed = ByName::new();
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) => listed.clear(),
                Ok(Event::InitApply(object)) => listed.extend([entry(object)]),
                Ok(Event::InitDone) => drop(sender.send_replace(std::mem::take(&mut listed))),
                Ok(Event::Apply(object)) => sender.send_modify(|all| all.extend([entry(object)])),
                Ok(Event::Delete(object)) => sender.send_modify(|all| drop(all.remove(&object.name_any()))),
                Err(error) => tracing::warn!(%error, "a watch failed"),
            }
        }
    });
    // This fails only if the task above has ended, and that task never ends.
    let _ = receiver.changed().await;
    receiver
}
