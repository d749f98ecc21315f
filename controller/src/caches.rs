//! Watches of the objects that we made, each of which also triggers a reconcile of the resource that it belongs to.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::hash::Hash;
use std::sync::Arc;

use futures::channel::mpsc::{self, UnboundedReceiver, UnboundedSender};
use futures::{Stream, StreamExt, stream};
use k8s_openapi::api::core::v1::{Node, PersistentVolumeClaim, Pod};
use kube::api::DynamicObject;
use kube::core::DeserializeGuard;
use kube::runtime::reflector::store::Writer;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Resource, ResourceExt};
use redisop_api::names::{InstanceName, KIND_LABEL, NAME_LABEL};
use redisop_api::operation::{RedisopOperation, TargetKind};
use serde::de::DeserializeOwned;
use tokio::sync::{Notify, watch};

use crate::nodes::{Nodes, ReadinessLabel};
use crate::objects::{Kind, Slot};

/// Asks for the reconcile of a resource.
#[derive(Clone)]
pub struct Triggers([UnboundedSender<InstanceName>; TargetKind::ALL.len()]);

pub type Triggered = UnboundedReceiver<InstanceName>;

impl Triggers {
    /// With a receiver for each of [`TargetKind::ALL`].
    pub fn new() -> (Self, [Triggered; TargetKind::ALL.len()]) {
        let [redises, clusters, servers, guests] = TargetKind::ALL.map(|_| mpsc::unbounded());
        (Self([redises.0, clusters.0, servers.0, guests.0]), [redises.1, clusters.1, servers.1, guests.1])
    }

    pub fn send(&self, name: InstanceName) {
        let _ = self.0[name.kind as usize].unbounded_send(name);
    }
}

pub struct Caches {
    pods: Store<Pod>,
    claims: Store<PersistentVolumeClaim>,
    nodes: watch::Receiver<Arc<Nodes>>,
    operations: Store<DeserializeGuard<RedisopOperation>>,
    objects: BTreeMap<Kind, Store<DynamicObject>>,
}

impl Caches {
    /// Returns once every cache is filled: a plan made from an empty one would be wrong.
    pub async fn start(client: &Client, triggers: &Triggers, node_label: Option<ReadinessLabel>) -> Self {
        let ours = watcher::Config::default().labels(&format!("{KIND_LABEL} in (Redis, RedisCluster, NFSServer)"));
        let target = |operation: &DeserializeGuard<RedisopOperation>| target_of(operation.0.as_ref().ok()?);
        let mut objects = BTreeMap::new();
        for kind in Kind::ALL {
            let api = Api::all_with(client.clone(), &kind.resource());
            objects.insert(kind, cache(api, kind.resource(), ours.clone(), triggers, labelled).await);
        }
        let pods = cache(Api::all(client.clone()), (), ours.clone(), triggers, labelled).await;
        Self {
            nodes: follow_nodes(client, node_label, pods.clone(), triggers.clone()).await,
            pods,
            claims: cache(Api::all(client.clone()), (), ours, triggers, labelled).await,
            operations: cache(Api::all(client.clone()), (), watcher::Config::default(), triggers, target).await,
            objects,
        }
    }

    pub fn object(&self, namespace: &str, slot: &Slot) -> Option<Arc<DynamicObject>> {
        self.objects.get(&slot.kind)?.get(&ObjectRef::new_with(&slot.name, slot.kind.resource()).within(namespace))
    }

    /// The cache has only what bears our labels, and someone else's object may have the name.
    pub async fn object_or_foreign(
        &self,
        client: &Client,
        namespace: &str,
        slot: &Slot,
    ) -> kube::Result<Option<Arc<DynamicObject>>> {
        match self.object(namespace, slot) {
            None => Ok(slot.kind.api(client, namespace).get_opt(&slot.name).await?.map(Arc::new)),
            cached => Ok(cached),
        }
    }

    pub fn pods(&self, name: &InstanceName) -> Vec<Arc<Pod>> {
        members(&self.pods, name)
    }

    pub fn claims(&self, name: &InstanceName) -> Vec<Arc<PersistentVolumeClaim>> {
        members(&self.claims, name)
    }

    pub fn nodes(&self) -> Arc<Nodes> {
        self.nodes.borrow().clone()
    }

    /// An item each time that the retiring or the staying nodes change.
    pub fn node_changes(&self) -> impl Stream<Item = ()> + use<> {
        stream::unfold((self.nodes.clone(), self.nodes()), |(mut nodes, before)| async move {
            let after = nodes.wait_for(|after| *after != before).await.ok()?.clone();
            Some(((), (nodes, after)))
        })
    }

    pub fn operations(&self, name: &InstanceName) -> Vec<RedisopOperation> {
        let all = self.operations.state();
        let readable = all.iter().filter_map(|operation| operation.0.as_ref().ok());
        readable.filter(|each| target_of(each).as_ref() == Some(name)).cloned().collect()
    }
}

fn members<K: Resource<DynamicType = ()> + Clone>(store: &Store<K>, name: &InstanceName) -> Vec<Arc<K>> {
    let is_ours = |object: &Arc<K>| is_in(&**object, name) && labelled(&**object).as_ref() == Some(name);
    store.state().into_iter().filter(is_ours).collect()
}

/// When the retiring or the staying nodes change, it triggers each instance that has or had a pod on a retiring one.
async fn follow_nodes(
    client: &Client,
    label: Option<ReadinessLabel>,
    pods: Store<Pod>,
    triggers: Triggers,
) -> watch::Receiver<Arc<Nodes>> {
    let changed = Arc::new(Notify::new());
    let notify = changed.clone();
    let trim = |node: &mut Node| node.status = None;
    let store =
        watched_in_part(Api::all(client.clone()), (), Default::default(), trim, move |_| notify.notify_one()).await;
    let sort = move || Arc::new(Nodes::new(store.state().iter().map(|node| &**node), label.as_ref()));
    let (current, receiver) = watch::channel(sort());
    tokio::spawn(async move {
        loop {
            changed.notified().await;
            let after = sort();
            let before = current.send_replace(after.clone());
            for pod in if before == after { vec![] } else { pods.state() } {
                let node = pod.spec.as_ref().and_then(|spec| spec.node_name.as_ref());
                if before.retiring(node).or(after.retiring(node)).is_some()
                    && let Some(name) = labelled(&*pod)
                {
                    triggers.send(name);
                }
            }
        }
    });
    receiver
}

fn is_in(object: &impl Resource, name: &InstanceName) -> bool {
    object.meta().namespace.as_ref() == Some(&name.namespace)
}

fn labelled<K: Resource>(object: &K) -> Option<InstanceName> {
    let kind = TargetKind::named(object.labels().get(KIND_LABEL)?)?;
    Some(InstanceName::new(object.namespace()?, object.labels().get(NAME_LABEL)?).of_kind(kind))
}

fn target_of(operation: &RedisopOperation) -> Option<InstanceName> {
    Some(InstanceName::new(operation.namespace()?, &operation.spec.target.name).of_kind(operation.spec.target.kind))
}

async fn cache<K>(
    api: Api<K>,
    kind: K::DynamicType,
    config: watcher::Config,
    triggers: &Triggers,
    belongs_to: fn(&K) -> Option<InstanceName>,
) -> Store<K>
where
    K: Resource + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
    K::DynamicType: Clone + Eq + Hash + Send + Sync,
{
    let triggers = triggers.clone();
    let trigger = move |object: K| {
        if let Some(name) = belongs_to(&object) {
            triggers.send(name);
        }
    };
    watched(api, kind, config, trigger).await
}

/// A cache that tells of each object that changes. Returns once it is filled.
pub async fn watched<K>(
    api: Api<K>,
    kind: K::DynamicType,
    config: watcher::Config,
    on_change: impl FnMut(K) + Send + 'static,
) -> Store<K>
where
    K: Resource + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
    K::DynamicType: Clone + Eq + Hash + Send + Sync,
{
    watched_in_part(api, kind, config, |_| {}, on_change).await
}

async fn watched_in_part<K>(
    api: Api<K>,
    kind: K::DynamicType,
    config: watcher::Config,
    trim: fn(&mut K),
    mut on_change: impl FnMut(K) + Send + 'static,
) -> Store<K>
where
    K: Resource + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
    K::DynamicType: Clone + Eq + Hash + Send + Sync,
{
    let writer = Writer::new(kind);
    let store = writer.as_reader();
    let shrink = move |object: &mut K| {
        object.managed_fields_mut().clear();
        trim(object);
    };
    let changes = watcher(api, config).default_backoff().modify(shrink).reflect(writer);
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
