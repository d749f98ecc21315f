//! Evicts and deletes pods, never by force, and only while they have the uid that was observed.

use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{DeleteParams, PostParams, Preconditions};
use kube::core::Status;
use serde_json::{Value, json};

use crate::plan::PodId;

/// Evicts the pod. `api` must not retry, since a refusal is an answer.
pub async fn evict(api: &Api<Pod>, pod: &PodId) -> kube::Result<()> {
    let eviction = json!({
        "apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name},
        "deleteOptions": {"preconditions": {"uid": pod.uid}},
    });
    match api.create_subresource::<_, Value>("eviction", &pod.name, &PostParams::default(), &eviction).await {
        // Kubernetes cannot evict a pod that two PDBs select, so delete it instead.
        Err(kube::Error::Api(status)) if status.message.contains("more than one PodDisruptionBudget") => {
            delete(api, pod).await
        }
        outcome => outcome.map(drop),
    }
}

/// Deletes the pod, with its usual grace period.
pub async fn delete(api: &Api<Pod>, pod: &PodId) -> kube::Result<()> {
    let same = Preconditions { uid: Some(pod.uid.clone()), resource_version: None };
    api.delete(&pod.name, &DeleteParams::default().preconditions(same)).await.map(drop)
}

/// Returns true if this is the API server's answer to an eviction that a PDB does not allow now.
pub fn is_refused_by_pdb(status: &Status) -> bool {
    status.message.contains("disruption budget")
}
