//! Creates a directory and a PersistentVolume for each PVC of our storage classes, and removes both as the reclaim
//! policy says.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, anyhow};
use futures::StreamExt;
use futures::future::select_all;
use k8s_openapi::api::core::v1::{ObjectReference, PersistentVolume, PersistentVolumeClaim, Secret};
use k8s_openapi::api::storage::v1::StorageClass;
use kube::api::{DeleteParams, PostParams, Preconditions};
use kube::runtime::controller::Action;
use kube::runtime::{Controller, watcher};
use kube::{Api, Resource, ResourceExt};
use redisop_api::nfs::NfsServer;
use redisop_client::credential::Credential;
use redisop_protocol::internal_passwords::InternalUser;
use redisop_protocol::names::InstanceName;
use redisop_protocol::nfs::{MakeDirectory, RemoveDirectory};
use redisop_protocol::request::Request;
use tokio::time::timeout;

use super::{Context, manifests, observe, volume};
use crate::events::{self, Notice};
use crate::reconciler::{Error, log_broken_watch, retry};
use crate::{API_TIMEOUT, Common};

const WHILE_REMOVING: Duration = Duration::from_secs(1);
const AFTER_FAILURE: Duration = Duration::from_secs(10);

/// Provisions and reclaims volumes until a watch ends.
pub async fn run(context: Arc<Context>) {
    let client = &context.common.client;
    let claims = select_all(context.common.scopes.iter().map(|scope| {
        let claims = Controller::new(scope.api(client), watcher::Config::default());
        Box::pin(
            claims
                .run(reconcile_claim, retry, context.clone())
                .for_each(async |outcome| log_broken_watch("claim", outcome)),
        )
    }));
    let volumes = Controller::new(Api::all(client.clone()), watcher::Config::default().labels(volume::SELECTOR))
        .run(reconcile_volume, retry, context.clone())
        .for_each(async |outcome| log_broken_watch("volume", outcome));
    tokio::select! {
        _ = claims => {}
        () = volumes => {}
    }
}

async fn reconcile_claim(claim: Arc<PersistentVolumeClaim>, context: Arc<Context>) -> Result<Action, Error> {
    if !volume::is_wanted(&claim) {
        return Ok(Action::await_change());
    }
    let (common, about) = (&context.common, claim.object_ref(&()));
    match timeout(API_TIMEOUT, provision(common, &claim)).await? {
        Ok(()) => Ok(Action::await_change()),
        Err(error) => fail(common, &about, "ProvisioningFailed", &error).await,
    }
}

async fn provision(common: &Common, claim: &PersistentVolumeClaim) -> anyhow::Result<()> {
    let client = &common.client;
    let class =
        claim.spec.as_ref().and_then(|spec| spec.storage_class_name.as_ref()).context("the PVC has no class")?;
    let class = Api::<StorageClass>::all(client.clone()).get(class).await?;
    let source = volume::source(claim, &class).map_err(anyhow::Error::msg)?;
    let server =
        Api::<NfsServer>::namespaced(client.clone(), &source.server.namespace).get_opt(&source.server.name).await?;
    let (directory, volume) = volume::plan(claim, &class, &source, server.as_ref()).map_err(anyhow::Error::msg)?;
    let note = format!("made the directory {} in the NFSServer {}", directory.name, source.server);
    call(common, &source.server, &MakeDirectory(directory)).await?;
    match Api::all(client.clone()).create(&PostParams::default(), &volume).await {
        Err(kube::Error::Api(status)) if status.is_already_exists() => return Ok(()),
        outcome => outcome?,
    };
    let notice = Notice::normal("ProvisioningSucceeded", note);
    events::publish(&common.recorder, &claim.object_ref(&()), notice).await;
    Ok(())
}

async fn reconcile_volume(cached: Arc<PersistentVolume>, context: Arc<Context>) -> Result<Action, Error> {
    if volume::directory_to_remove(&cached).is_none() {
        return Ok(Action::await_change());
    }
    match timeout(API_TIMEOUT, reclaim(&context.common, &cached.name_any())).await? {
        Ok(action) => Ok(action),
        Err(error) => fail(&context.common, &cached.object_ref(&()), "VolumeFailedDelete", &error).await,
    }
}

async fn reclaim(common: &Common, name: &str) -> anyhow::Result<Action> {
    let api = Api::<PersistentVolume>::all(common.client.clone());
    // Bypass the cache: someone may just have changed the reclaim policy to save the data.
    let Some(volume) = api.get_opt(name).await? else { return Ok(Action::await_change()) };
    if let Some((server, directory)) = volume::server_of(&volume).zip(volume::directory_to_remove(&volume)) {
        if !call(common, &server, &RemoveDirectory(directory)).await? {
            return Ok(Action::requeue(WHILE_REMOVING));
        }
        let same = Preconditions { uid: volume.uid(), resource_version: None };
        match api.delete(name, &DeleteParams::default().preconditions(same)).await {
            Err(kube::Error::Api(status)) if status.is_not_found() => {}
            outcome => drop(outcome?),
        }
    }
    Ok(Action::await_change())
}

async fn call<R: Request>(common: &Common, server: &InstanceName, request: &R) -> anyhow::Result<R::Reply> {
    // The token goes only to an address that has just answered as this server.
    let pod = observe::server_pod(common, server).await.filter(|(pod, _)| pod.answer.is_ok());
    let ip = pod.and_then(|(_, ip)| ip).ok_or_else(|| anyhow!("the NFSServer {server} is not running"))?;
    let secret = Api::<Secret>::namespaced(common.client.clone(), &server.namespace)
        .get(&manifests::secret_name(server))
        .await?;
    let token =
        secret.data.unwrap_or_default().remove(InternalUser::Operator.key()).context("its Secret has no token")?;
    Ok(common.agents.call(ip, &Credential::new(String::from_utf8_lossy(&token.0)), request).await?)
}

async fn fail(common: &Common, about: &ObjectReference, reason: &str, error: &anyhow::Error) -> Result<Action, Error> {
    let note = match error.downcast_ref() {
        Some(kube::Error::Api(status)) => status.message.clone(),
        _ => error.to_string(),
    };
    let notice = Notice::warning(reason, note);
    timeout(API_TIMEOUT, events::publish(&common.recorder, about, notice)).await?;
    Ok(Action::requeue(AFTER_FAILURE))
}
