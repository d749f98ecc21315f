//! The watch and retry plumbing that the reconcilers of Redis, NFS servers and external StatefulSets share.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::channel::mpsc::UnboundedReceiver;
use futures::future::select_all;
use kube::core::{DynamicObject, PartialObjectMeta};
use kube::runtime::controller::{self, Action};
use kube::runtime::reflector::store::Writer;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::{Controller, WatchStreamExt, watcher};
use kube::{Client, ResourceExt};
use redisop_api::api_resource;
use redisop_protocol::names::{InstanceName, TargetKind};
use tracing::Instrument;

use crate::caches::Triggered;
use crate::metrics;
use crate::scope::PAGE;
use crate::scope::Scope;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const CONCURRENCY: u16 = 32;
const AFTER_ERROR: Duration = Duration::from_secs(2);

/// A watched resource. Only metadata is watched, so that an undecodable spec cannot stall the watch. Each reconcile
/// reads its resource from the API server.
pub type Watched = PartialObjectMeta<DynamicObject>;

/// Why a reconcile failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Api(#[from] kube::Error),
    #[error("the API server does not answer")]
    Timeout(#[from] tokio::time::error::Elapsed),
}

/// The cached metadata of all resources of one kind.
pub struct Resources(Vec<Store<Watched>>);

impl Resources {
    /// Returns a view of the controllers' caches.
    pub fn of(controllers: &[Controller<Watched>]) -> Self {
        Self(controllers.iter().map(Controller::store).collect())
    }

    /// Returns the resource's metadata, or `None` if it is in none of the caches.
    pub fn get(&self, name: &InstanceName) -> Option<Arc<Watched>> {
        self.0.iter().find_map(|store| store.get(&reference(name)))
    }
}

/// Returns one kube controller for each scope, which reconciles when a resource changes or is triggered.
pub fn controllers(client: &Client, kind: TargetKind, triggered: Triggered) -> Vec<Controller<Watched>> {
    let of_scope = |(scope, names): (Scope, UnboundedReceiver<InstanceName>)| {
        let writer = Writer::new(api_resource(kind));
        let (store, api) = (writer.as_reader(), scope.api_of::<Watched>(client, &api_resource(kind)));
        let events = watcher(api, watcher::Config::default().page_size(PAGE)).modify(|resource| {
            resource.metadata.managed_fields = None;
            resource.annotations_mut().retain(|key, _| key != LAST_APPLIED);
        });
        Controller::for_stream_with(events.reflect(writer).applied_objects(), store, api_resource(kind))
            .with_config(controller::Config::default().concurrency(CONCURRENCY))
            .reconcile_on(names.map(|name| reference(&name)))
    };
    triggered.into_iter().map(of_scope).collect()
}

/// Runs the controllers, and calls `after_each` after every reconcile. Returns as soon as one controller ends.
pub async fn run_all<F>(
    kind: TargetKind,
    controllers: Vec<Controller<Watched>>,
    reconcile: impl Fn(InstanceName, Arc<Watched>) -> F + Clone + Send + 'static,
    after_each: impl Fn(),
) where
    F: Future<Output = Result<Action, Error>> + Send + 'static,
{
    let run = |controller: Controller<Watched>| {
        let reconcile = reconcile.clone();
        let named = move |resource: Arc<Watched>, _: Arc<()>| {
            let name = InstanceName::new(resource.namespace().unwrap_or_default(), resource.name_any()).of_kind(kind);
            let span = tracing::info_span!("reconcile", kind = kind.as_str(), instance = %name);
            metrics::measured(kind, reconcile(name, resource)).instrument(span)
        };
        Box::pin(controller.run(named, retry, Arc::new(())).for_each(|outcome| {
            log_broken_watch(kind.as_str(), outcome);
            after_each();
            std::future::ready(())
        }))
    };
    select_all(controllers.into_iter().map(run)).await;
}

/// Logs the outcome if it is a watch error. [`retry`] logs the errors of reconciles.
pub fn log_broken_watch<T>(what: &str, outcome: Result<T, controller::Error<Error, watcher::Error>>) {
    if let Err(controller::Error::QueueError(error)) = outcome {
        tracing::warn!(%error, "the watch of {what} resources failed");
    }
}

fn reference(name: &InstanceName) -> ObjectRef<Watched> {
    ObjectRef::new_with(&name.name, api_resource(name.kind)).within(&name.namespace)
}

/// Requeues a failed reconcile: almost at once after a conflict, and after [`AFTER_ERROR`] otherwise.
pub fn retry<K, C>(_: Arc<K>, error: &Error, _: Arc<C>) -> Action {
    match error {
        // We acted on a cache that was a moment behind.
        Error::Api(kube::Error::Api(status)) if status.is_conflict() => Action::requeue(Duration::from_millis(100)),
        _ => {
            tracing::error!(%error, "a reconcile failed");
            Action::requeue(AFTER_ERROR)
        }
    }
}
