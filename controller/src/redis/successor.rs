//! Asks the API server, by a dry run, whether it would admit the pod that replaces a running one.

mod quota;

use std::time::Duration;

use k8s_openapi::api::core::v1::{Pod, Volume};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use kube::api::PostParams;
use kube::{Api, Client, ResourceExt};
use tokio::time::timeout;

use super::manifests::DATA_VOLUME;
use crate::objects::Object;
use crate::pods::volumes;

/// Part of the API server's message when the controller itself lacks a permission.
const NOT_AUTHORIZED: &str = "cannot create resource";
/// Part of the API server's message when a required webhook is down.
const WEBHOOK_DOWN: &str = "failed calling webhook";
/// A webhook may hang for 30 s, and the reconcile that waits for it may have a failover to finish.
const DRY_RUN_TIMEOUT: Duration = Duration::from_secs(5);

/// Returns the message with which admission would refuse the pod's replacement, or `None` if it would not.
///
/// A webhook that is down or silent counts as a refusal, since it would block the real pod too. Any other failure of
/// the dry run does not, so that a missing right cannot hold a rollout for ever.
pub async fn refusal(client: &Client, pod: &Pod, set: &Object) -> Option<String> {
    let api = Api::<Pod>::namespaced(client.clone(), &pod.namespace()?);
    let dry_run = PostParams { dry_run: true, ..PostParams::default() };
    let Ok(answer) = timeout(DRY_RUN_TIMEOUT, api.create(&dry_run, &successor(pod, set)?)).await else {
        return Some(format!(
            "a dry run of its creation got no answer in {DRY_RUN_TIMEOUT:?}; check the admission webhooks for pods"
        ));
    };
    match answer.err()? {
        // The name is taken by the running pod. That is checked after admission, so admission has passed.
        kube::Error::Api(status) if status.code == 409 => None,
        kube::Error::Api(status) if status.message.contains(WEBHOOK_DOWN) => Some(status.message),
        kube::Error::Api(status)
            if [400, 403, 422].contains(&status.code) && !status.message.contains(NOT_AUTHORIZED) =>
        {
            (!quota::may_fit_in_place_of(pod, &status.message)).then_some(status.message)
        }
        error => {
            tracing::warn!(%error, "cannot tell whether the next pod would be admitted");
            None
        }
    }
}

/// Returns the pod that the StatefulSet would make in place of this one.
fn successor(pod: &Pod, set: &Object) -> Option<Pod> {
    let template = set.template()?.clone();
    let mut spec = template.spec?;
    if set.pvc_template().is_some() {
        let pvc = volumes::of_pvc(format!("{DATA_VOLUME}-{}", pod.name_any()));
        spec.volumes.get_or_insert_default().push(Volume { name: DATA_VOLUME.into(), ..pvc });
    }
    // Policies often refuse a pod without an owner. Blocking the owner's deletion would need a right on it.
    let owner = |owner: &OwnerReference| OwnerReference { block_owner_deletion: None, ..owner.clone() };
    let metadata = ObjectMeta {
        name: pod.metadata.name.clone(),
        owner_references: Some(pod.owner_references().iter().map(owner).collect()),
        ..template.metadata?
    };
    Some(Pod { metadata, spec: Some(spec), status: None })
}
