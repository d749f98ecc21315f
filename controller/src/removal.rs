//! Evicting and deleting pods, never by force.

use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{DeleteParams, PostParams, Preconditions};
use serde_json::{Value, json};

/// The outcome of an eviction or deletion: the pod is terminating, or its PDB has refused.
#[derive(Debug, PartialEq, Eq)]
pub enum Removal {
    Begun,
    HeldByPdb,
}

/// Evicts or deletes the pod, only if it still has this uid. For an eviction, `api` must not retry, since a refusal is
/// an answer.
pub async fn remove(api: &Api<Pod>, pod: &str, uid: &str, is_eviction: bool) -> kube::Result<Removal> {
    if is_eviction {
        let eviction = json!({
            "apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod},
            "deleteOptions": {"preconditions": {"uid": uid}},
        });
        match api.create_subresource::<_, Value>("eviction", pod, &PostParams::default(), &eviction).await {
            Err(kube::Error::Api(status)) if status.message.contains("disruption budget") => {
                return Ok(Removal::HeldByPdb);
            }
            // Kubernetes cannot evict a pod that two PDBs select, so delete it instead.
            Err(kube::Error::Api(status)) if status.message.contains("more than one PodDisruptionBudget") => {}
            outcome => return outcome.map(|_| Removal::Begun),
        }
    }
    let same = Preconditions { uid: Some(uid.to_owned()), resource_version: None };
    api.delete(pod, &DeleteParams::default().preconditions(same)).await.map(|_| Removal::Begun)
}

/// Maps a 404 or 409 to `None`: someone else changed or removed the object first, which the next observation shows.
pub fn unless_overtaken<T>(outcome: kube::Result<T>) -> kube::Result<Option<T>> {
    match outcome {
        Err(kube::Error::Api(status)) if [404, 409].contains(&status.code) => Ok(None),
        outcome => outcome.map(Some),
    }
}
