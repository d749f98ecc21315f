//! Watches and caches the objects that the controller created. A change to an object triggers a reconcile of the
//! resource that it belongs to.

mod json_store;
mod namespaces;
mod secrets;

use std::collections::{BTreeMap, HashSet};
use std::fmt::Debug;
use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use futures::channel::mpsc::{self, UnboundedReceiver, UnboundedSender};
use futures::future::join_all;
use futures::{Stream, StreamExt, stream};
use k8s_openapi::api::core::v1::{Node, NodeStatus, PersistentVolumeClaim, Pod};
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::runtime::WatchStreamExt;
use kube::runtime::reflector::Store;
use kube::runtime::reflector::store::Writer;
use kube::runtime::watcher;
use kube::runtime::watcher::Event;
use kube::{Api, Client, Resource, ResourceExt};
use redisop_api::operation::RedisopOperation;
use redisop_protocol::names::{InstanceName, KIND_LABEL, NAME_LABEL, TargetKind};
use redisop_rollout::nodes::{Nodes, ReadinessLabel};
use serde::de::DeserializeOwned;
use tokio::sync::{Notify, oneshot, watch};

use self::json_store::JsonStore;
use self::namespaces::NamespaceRules;
use self::secrets::SecretUsers;
use crate::API_TIMEOUT;
use crate::events::Notice;
use crate::objects::{Kind, Object, ObjectKey};
use crate::operation::copies;
use crate::rewrites::Rewrites;
use crate::scope::PAGE;
use crate::scope::Scope;

type Senders = Vec<(Scope, UnboundedSender<InstanceName>)>;
/// The receivers of one kind's reconcile requests, one for each scope.
pub type Triggered = Vec<(Scope, UnboundedReceiver<InstanceName>)>;

/// A handle for requesting the reconcile of a resource.
#[derive(Clone)]
pub struct Triggers(Arc<[Senders; TargetKind::ALL.len()]>);

impl Triggers {
    /// Returns the handle, and the receivers for each kind in the order of [`TargetKind::ALL`].
    pub fn new(scopes: &[Scope]) -> (Self, [Triggered; TargetKind::ALL.len()]) {
        let channel = |scope: &Scope| {
            let (sender, receiver) = mpsc::unbounded();
            ((scope.clone(), sender), (scope.clone(), receiver))
        };
        let [redises, clusters, servers, externals]: [(Senders, Triggered); _] =
            TargetKind::ALL.map(|_| scopes.iter().map(channel).unzip());
        (Self([redises.0, clusters.0, servers.0, externals.0].into()), [redises.1, clusters.1, servers.1, externals.1])
    }

    /// Queues a reconcile of the resource. Does nothing if its namespace is not served.
    pub fn send(&self, name: InstanceName) {
        if let Some((_, sender)) = self.0[name.kind as usize].iter().find(|(scope, _)| scope.has(&name.namespace)) {
            let _ = sender.unbounded_send(name);
        }
    }
}

#[derive(Clone, Default)]
struct Cache(Arc<Mutex<JsonStore>>);

/// The client, scopes and triggers that a cache is filled with.
#[derive(Clone)]
struct Source {
    client: Client,
    scopes: Vec<Scope>,
    triggers: Triggers,
}

/// The caches that all reconcilers share.
pub struct Caches {
    pods: Cache,
    claims: Cache,
    nodes: watch::Receiver<Arc<Nodes>>,
    operations: Cache,
    objects: BTreeMap<Kind, Cache>,
    /// Unset until the PodMonitor CRD is found in the cluster.
    pod_monitors: Arc<OnceLock<Cache>>,
    pod_monitors_wanted: Arc<Notify>,
    pub namespaces: NamespaceRules,
    pub secret_users: SecretUsers,
    pub rewrites: Rewrites,
}

impl Caches {
    /// Starts the watches and returns once every cache is filled, since a plan made from an empty cache would be wrong.
    pub async fn start(
        client: &Client,
        scopes: &[Scope],
        triggers: &Triggers,
        node_label: Option<ReadinessLabel>,
    ) -> Self {
        let source = Source { client: client.clone(), scopes: scopes.to_vec(), triggers: triggers.clone() };
        let mut objects = BTreeMap::new();
        for kind in Kind::BUILT_IN {
            objects.insert(kind, source.ours(&kind.resource()).await);
        }
        let secret_users = SecretUsers::default();
        for scope in scopes {
            tokio::spawn(secret_users.clone().follow(scope.api(client), triggers.clone()));
        }
        let (pods, pod_monitors_wanted) =
            (source.ours(&ApiResource::erase::<Pod>(&())).await, Arc::<Notify>::default());
        Self {
            nodes: follow_nodes(client, node_label, pods.clone(), triggers.clone()).await,
            pods,
            namespaces: NamespaceRules::start(&source, &objects[&Kind::StatefulSet]).await,
            claims: source.ours(&ApiResource::erase::<PersistentVolumeClaim>(&())).await,
            operations: source.cache(&ApiResource::erase::<RedisopOperation>(&()), Default::default(), target_of).await,
            objects,
            pod_monitors: source.once_defined(Kind::PodMonitor.resource(), pod_monitors_wanted.clone()).await,
            pod_monitors_wanted,
            secret_users,
            rewrites: Rewrites::default(),
        }
    }

    /// Returns true if the PodMonitor CRD has been found. If not, starts another check in the background.
    pub fn has_pod_monitors(&self) -> bool {
        self.pod_monitors_wanted.notify_one();
        self.pod_monitors.get().is_some()
    }

    /// Returns the cached object. Only objects with our labels are cached.
    pub fn object(&self, namespace: &str, key: &ObjectKey) -> Option<Arc<Object>> {
        let cache = if key.kind == Kind::PodMonitor { self.pod_monitors.get() } else { self.objects.get(&key.kind) };
        Object::decode(key.kind, cache?.lock().text(namespace, &key.name)?).ok().map(Arc::new)
    }

    /// Returns the cached object, or else asks the API server: an object without our labels may have the same name.
    pub async fn object_or_foreign(
        &self,
        client: &Client,
        namespace: &str,
        key: &ObjectKey,
    ) -> kube::Result<Option<Arc<Object>>> {
        if let Some(cached) = self.object(namespace, key) {
            return Ok(Some(cached));
        }
        let reply = key.kind.api(client, namespace).get_opt(&key.name).await?;
        reply.map(|reply| Object::from_reply(key.kind, &reply).map(Arc::new)).transpose()
    }

    /// Calls [`Rewrites::note_apply`], after dropping the rewrites of objects that no longer exist.
    pub fn note_apply(
        &self,
        key: &ObjectKey,
        manifest: &Object,
        before: Option<&Object>,
        after: &Object,
    ) -> Option<Notice> {
        self.rewrites.retain(|namespace, key| self.object(namespace, key).is_some());
        self.rewrites.note_apply(key, manifest, before, after)
    }

    /// Returns the cached pods of the instance.
    pub fn pods(&self, name: &InstanceName) -> Vec<Pod> {
        self.pods.lock().members(name)
    }

    /// Returns the names of the instance's cached Services.
    pub fn service_names(&self, name: &InstanceName) -> Vec<String> {
        self.objects[&Kind::Service].lock().names(name).cloned().collect()
    }

    /// Returns the cached PVCs of the instance.
    pub fn pvcs(&self, name: &InstanceName) -> Vec<PersistentVolumeClaim> {
        self.claims.lock().members(name)
    }

    /// Returns the current retiring and staying nodes.
    pub fn nodes(&self) -> Arc<Nodes> {
        self.nodes.borrow().clone()
    }

    /// Returns a stream that yields whenever the retiring or the staying nodes change.
    pub fn node_changes(&self) -> impl Stream<Item = ()> + use<> {
        stream::unfold((self.nodes.clone(), self.nodes()), |(mut nodes, before)| async move {
            let after = nodes.wait_for(|after| *after != before).await.ok()?.clone();
            Some(((), (nodes, after)))
        })
    }

    /// Returns the target's operations, without the restored copies that are about to be cancelled.
    pub fn operations(&self, name: &InstanceName) -> Vec<RedisopOperation> {
        let mut operations: Vec<RedisopOperation> = self.operations.lock().members(name);
        operations.retain(|operation| !copies::is_unfinished_copy(operation));
        operations
    }
}

type OwnerOf = fn(&DynamicObject) -> Option<InstanceName>;

impl Source {
    async fn ours(&self, resource: &ApiResource) -> Cache {
        let labelled_ours =
            watcher::Config::default().labels(&format!("{KIND_LABEL} in (Redis, RedisCluster, NFSServer)"));
        self.cache(resource, labelled_ours, labelled).await
    }

    async fn cache(&self, resource: &ApiResource, config: watcher::Config, owner_of: OwnerOf) -> Cache {
        let cache = Cache::default();
        let start = |scope: &Scope| {
            let events =
                watcher(scope.api_of(&self.client, resource), config.clone().page_size(PAGE)).default_backoff();
            let (filled, is_filled) = oneshot::channel();
            tokio::spawn(cache.clone().follow(events.boxed(), scope.clone(), owner_of, self.triggers.clone(), filled));
            is_filled
        };
        join_all(self.scopes.iter().map(start)).await;
        cache
    }

    /// Returns a cache that is filled once the kind exists. Another operator installs its CRD, perhaps later.
    async fn once_defined(self, resource: ApiResource, wanted: Arc<Notify>) -> Arc<OnceLock<Cache>> {
        let cache = Arc::<OnceLock<Cache>>::default();
        self.fill_if_defined(&resource, &cache).await;
        let shared = cache.clone();
        tokio::spawn(async move {
            while shared.get().is_none() {
                wanted.notified().await;
                self.fill_if_defined(&resource, &shared).await;
            }
        });
        cache
    }

    async fn fill_if_defined(&self, resource: &ApiResource, cache: &OnceLock<Cache>) {
        let (api, one) =
            (self.scopes[0].api_of::<DynamicObject>(&self.client, resource), ListParams::default().limit(1));
        if let Ok(Ok(_)) = tokio::time::timeout(API_TIMEOUT, api.list_metadata(&one)).await {
            let _ = cache.set(self.ours(resource).await);
        }
    }
}

impl Cache {
    fn lock(&self) -> MutexGuard<'_, JsonStore> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn follow(
        self,
        mut events: stream::BoxStream<'static, watcher::Result<Event<DynamicObject>>>,
        scope: Scope,
        owner_of: OwnerOf,
        triggers: Triggers,
        filled: oneshot::Sender<()>,
    ) {
        let (mut listed, mut filled) = (HashSet::new(), Some(filled));
        while let Some(event) = events.next().await {
            let mut json_store = self.lock();
            let mut put = |object: DynamicObject| {
                let owner = owner_of(&object);
                json_store.put(object, owner)
            };
            let affected = match event {
                Ok(Event::Apply(object)) => put(object),
                Ok(Event::InitApply(object)) => {
                    listed.insert(json_store::key(&object));
                    put(object)
                }
                Ok(Event::Delete(object)) => json_store.remove(&json_store::key(&object)).into_iter().collect(),
                Ok(Event::Init) => {
                    listed.clear();
                    vec![]
                }
                Ok(Event::InitDone) => {
                    filled.take().map(|filled| filled.send(()));
                    json_store.keep_only(&scope, &std::mem::take(&mut listed))
                }
                Err(error) => {
                    tracing::warn!(%error, "a watch failed");
                    vec![]
                }
            };
            // The first list triggers nothing, since every resource is reconciled at start-up anyway.
            affected.into_iter().filter(|_| filled.is_none()).for_each(|name| triggers.send(name));
        }
    }
}

/// Watches the nodes. When the retiring or the staying nodes change, triggers each instance with a pod on a node that
/// is or was retiring.
async fn follow_nodes(
    client: &Client,
    label: Option<ReadinessLabel>,
    pods: Cache,
    triggers: Triggers,
) -> watch::Receiver<Arc<Nodes>> {
    let changed = Arc::new(Notify::new());
    let notify = changed.clone();
    let trim = |node: &mut Node| {
        node.status = node.status.take().map(|status| NodeStatus { addresses: status.addresses, ..Default::default() });
    };
    let store = watched(Api::all(client.clone()), Default::default(), trim, move |_| notify.notify_one()).await;
    let sort = move || Arc::new(Nodes::new(store.state().iter().map(|node| &**node), label.as_ref()));
    let (current, receiver) = watch::channel(sort());
    tokio::spawn(async move {
        loop {
            changed.notified().await;
            let after = sort();
            let before = current.send_replace(after.clone());
            let is_affected = |pod: &Pod| {
                let node = pod.spec.as_ref().and_then(|spec| spec.node_name.as_ref());
                before.retiring(node).or(after.retiring(node)).is_some()
            };
            let pods = pods.lock();
            let owners = if before == after { vec![] } else { pods.owners() };
            owners
                .into_iter()
                .filter(|name| pods.members(name).iter().any(is_affected))
                .for_each(|name| triggers.send(name));
        }
    });
    receiver
}

fn labelled(object: &DynamicObject) -> Option<InstanceName> {
    let kind = object.labels().get(KIND_LABEL)?.parse().ok()?;
    Some(InstanceName::new(object.namespace()?, object.labels().get(NAME_LABEL)?).of_kind(kind))
}

fn target_of(operation: &DynamicObject) -> Option<InstanceName> {
    let target = operation.clone().try_parse::<RedisopOperation>().ok()?.spec.target;
    Some(InstanceName::new(operation.namespace()?, target.name).of_kind(target.kind))
}

/// Starts a cache of decoded objects that calls `on_change` for each change. Returns once the cache is filled.
pub async fn watched<K>(
    api: Api<K>,
    config: watcher::Config,
    trim: fn(&mut K),
    on_change: impl FnMut(K) + Send + 'static,
) -> Store<K>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
{
    watched_as((), api, config, trim, on_change).await
}

/// Like [`watched`], also for a kind that is known only at run time.
pub async fn watched_as<K>(
    kind: K::DynamicType,
    api: Api<K>,
    config: watcher::Config,
    trim: fn(&mut K),
    mut on_change: impl FnMut(K) + Send + 'static,
) -> Store<K>
where
    K: Resource<DynamicType: Clone + Eq + Hash + Send + Sync>
        + Clone
        + Debug
        + DeserializeOwned
        + Send
        + Sync
        + 'static,
{
    let writer = Writer::new(kind);
    let store = writer.as_reader();
    let shrink = move |object: &mut K| {
        object.meta_mut().managed_fields = None;
        trim(object);
    };
    let changes = watcher(api, config.page_size(PAGE)).default_backoff().modify(shrink).reflect(writer);
    tokio::spawn(changes.touched_objects().for_each(move |change| {
        match change {
            Ok(object) => on_change(object),
            Err(error) => tracing::warn!(%error, "a watch failed"),
        }
        std::future::ready(())
    }));
    // Its only error is that the task above has gone, and that task never ends.
    let _ = store.wait_until_ready().await;
    store
}
