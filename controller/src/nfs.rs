//! The reconciler of `NFSServer` resources, and the provisioner of their volumes.

mod diagnosis;
mod execute;
mod manifests;
mod observe;
mod plan;
mod provisioner;
#[cfg(test)]
mod tests;
mod volume;

use std::sync::Arc;

use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::PersistentVolume;
use kube::runtime::controller::Action;
use kube::runtime::reflector::Store;
use kube::runtime::watcher;
use kube::{Api, ResourceExt};
use redisop_api::names::InstanceName;
use redisop_api::operation::TargetKind;
use tokio::time::timeout;

use crate::caches::{self, Triggered};
use crate::reconciler::{self, Error, Watched, log_broken_watch, retry};
use crate::{API_PATIENCE, Common, Options};

struct Context {
    common: Common,
    default_image: String,
    /// Those that we have provisioned, if the installation lets us.
    volumes: Option<Store<PersistentVolume>>,
}

pub async fn run(common: Common, options: &Options, triggered: Triggered) {
    let volumes = if options.nfs_volumes { Some(follow_volumes(&common).await) } else { None };
    let default_image = options.nfs_image.clone().unwrap_or_else(|| manifests::image_beside(&common.agent_image));
    let context = Arc::new(Context { common, default_image, volumes });
    let servers = reconciler::controller(&context.common.client, TargetKind::NfsServer, triggered)
        .run(reconcile, retry, context.clone())
        .for_each(async |outcome| log_broken_watch("NFSServer", outcome));
    tokio::select! {
        () = servers => {}
        () = provisioner::run(context), if options.nfs_volumes => {}
    }
}

async fn follow_volumes(common: &Common) -> Store<PersistentVolume> {
    let triggers = common.triggers.clone();
    let trigger =
        move |volume: PersistentVolume| volume::server_of(&volume).into_iter().for_each(|name| triggers.send(name));
    caches::watched(Api::all(common.client.clone()), (), watcher::Config::default().labels(volume::SELECTOR), trigger)
        .await
}

async fn reconcile(resource: Arc<Watched>, context: Arc<Context>) -> Result<Action, Error> {
    let name = InstanceName::new(resource.namespace().unwrap_or_default(), resource.name_any());
    let Some(seen) = timeout(API_PATIENCE, observe::observe(&context, name.of_kind(TargetKind::NfsServer))).await??
    else {
        return Ok(Action::await_change());
    };
    let plan = plan::plan(&seen, Timestamp::now());
    Ok(Action::requeue(timeout(API_PATIENCE, execute::execute(&context.common, &seen, plan)).await??))
}
