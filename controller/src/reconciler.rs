//! What the reconcilers of databases and of NFS servers have in common.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::core::{DynamicObject, PartialObjectMeta};
use kube::runtime::controller::{self, Action};
use kube::runtime::reflector::ObjectRef;
use kube::runtime::{Controller, watcher};
use kube::{Api, Client};
use redisop_api::names::InstanceName;
use redisop_api::operation::TargetKind;

use crate::caches::Triggered;

const CONCURRENCY: u16 = 32;
const AFTER_ERROR: Duration = Duration::from_secs(2);

/// Only metadata is watched, so that no spec can stall the watch. Each reconcile reads its resource afresh.
pub type Watched = PartialObjectMeta<DynamicObject>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Api(#[from] kube::Error),
    #[error("the API server does not answer")]
    Timeout(#[from] tokio::time::error::Elapsed),
}

pub fn controller(client: &Client, kind: TargetKind, triggered: Triggered) -> Controller<Watched> {
    let api = Api::<Watched>::all_with(client.clone(), &kind.resource());
    Controller::new_with(api, watcher::Config::default(), kind.resource())
        .with_config(controller::Config::default().concurrency(CONCURRENCY))
        .reconcile_on(triggered.map(|name| reference(&name)))
}

pub fn log_broken_watch<T>(what: &str, outcome: Result<T, controller::Error<Error, watcher::Error>>) {
    if let Err(controller::Error::QueueError(error)) = outcome {
        tracing::warn!(%error, "the watch of {what} resources failed");
    }
}

pub fn reference(name: &InstanceName) -> ObjectRef<Watched> {
    ObjectRef::new_with(&name.name, name.kind.resource()).within(&name.namespace)
}

pub fn retry<K, C>(_: Arc<K>, error: &Error, _: Arc<C>) -> Action {
    match error {
        // We acted on a cache that was a moment behind.
        Error::Api(kube::Error::Api(status)) if status.is_conflict() => Action::requeue(Duration::from_millis(100)),
        _ => {
            tracing::warn!(%error, "a reconcile failed");
            Action::requeue(AFTER_ERROR)
        }
    }
}
