//! The reconciler of `NFSServer` resources, and the provisioner of their volumes.

mod diagnosis;
mod manifests;
mod observation;
mod observe;
mod plan;
mod provisioner;
#[cfg(test)]
mod tests;
mod volume;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::PersistentVolume;
use kube::Api;
use kube::runtime::controller::Action;
use kube::runtime::reflector::Store;
use kube::runtime::watcher;
use redisop_api::nfs::NfsServerStatus;
use redisop_protocol::names::{InstanceName, TargetKind};
use tokio::time::timeout;

use crate::caches::{self, Triggered};
use crate::execute::{Kubernetes, execute};
use crate::reconciler::{self, Error};
use crate::{API_TIMEOUT, Common, Options};

// The pod's readiness follows its exports, and triggers a reconcile. These timers cover the PVCs and the grace period.
const WHEN_SETTLED: Duration = Duration::from_secs(30);
const WHEN_WAITING: Duration = Duration::from_secs(1);
const WHEN_STUCK: Duration = Duration::from_secs(5);
const STUCK_AFTER: Duration = Duration::from_secs(60);

struct Context {
    common: Common,
    default_image: String,
    /// The PersistentVolumes that we provisioned. `None` without `--nfs-volumes`.
    volumes: Option<Store<PersistentVolume>>,
}

/// Reconciles NFS servers, and provisions volumes if that is enabled, until a watch ends.
pub async fn run(common: Common, options: &Options, triggered: Triggered) {
    let volumes = if options.nfs_volumes { Some(follow_volumes(&common).await) } else { None };
    let default_image = options.nfs_image.clone().unwrap_or_else(|| manifests::image_beside(&common.agent_image));
    let context = Arc::new(Context { common, default_image, volumes });
    let (kind, shared) = (TargetKind::NfsServer, context.clone());
    let controllers = reconciler::controllers(&context.common.client, kind, triggered);
    let servers = reconciler::run_all(kind, controllers, move |name, _| reconcile(name, shared.clone()), || {});
    tokio::select! {
        () = servers => {}
        () = provisioner::run(context), if options.nfs_volumes => {}
    }
}

async fn follow_volumes(common: &Common) -> Store<PersistentVolume> {
    let triggers = common.triggers.clone();
    let trigger =
        move |volume: PersistentVolume| volume::server_of(&volume).into_iter().for_each(|name| triggers.send(name));
    caches::watched(
        Api::all(common.client.clone()),
        watcher::Config::default().labels(volume::SELECTOR),
        |_| {},
        trigger,
    )
    .await
}

async fn reconcile(name: InstanceName, context: Arc<Context>) -> Result<Action, Error> {
    let Some(seen) = timeout(API_TIMEOUT, observe::observe(&context, name)).await?? else {
        return Ok(Action::await_change());
    };
    let (common, metadata) = (&context.common, &seen.resource.metadata);
    let io = Kubernetes { common, name: &seen.name, metadata, stored: &seen.stored, pods: None };
    let decisions = plan::decide(&seen, Timestamp::now());
    let report = timeout(API_TIMEOUT, execute(&io, decisions.changes)).await??;
    let (status, records) = decisions.records.plan(&seen, report.failures, Timestamp::now());
    timeout(API_TIMEOUT, execute(&io, records)).await??;
    Ok(Action::requeue(requeue_interval(&status, Timestamp::now())))
}

fn requeue_interval(status: &NfsServerStatus, now: Timestamp) -> Duration {
    if status.problems.is_empty() && status.in_grace != Some(true) {
        WHEN_SETTLED
    } else if status.conditions.iter().any(|each| now < each.last_transition_time.0 + STUCK_AFTER) {
        WHEN_WAITING
    } else {
        WHEN_STUCK
    }
}
