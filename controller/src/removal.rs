//! Evicting and deleting pods, never by force.

use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{DeleteParams, PostParams, Preconditions};
use serde_json::{Value, json};

#[derive(Debug, PartialEq, Eq)]
pub enum Removal {
    Begun,
    HeldByBudget,
}

/// Only the pod of this uid. For an eviction, the client must not retry: a refusal is an answer.
pub async fn remove(api: &Api<Pod>, pod: &str, uid: &str, is_eviction: bool) -> kube::Result<Removal> {
    if is_eviction {
        let eviction = json!({
            "apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod},
            "deleteOptions": {"preconditions": {"uid": uid}},
        });
        match api.create_subresource::<_, Value>("eviction", pod, &PostParams::default(), &eviction).await {
            Err(kube::Error::Api(status)) if status.message.contains("disruption budget") => {
                return Ok(Removal::HeldByBudget);
            }
            // Kubernetes evicts no pod that a second budget selects too.
            Err(kube::Error::Api(status)) if status.message.contains("more than one PodDisruptionBudget") => {}
            outcome => return outcome.map(|_| Removal::Begun),
        }
    }
    let same = Preconditions { uid: Some(uid.to_owned()), resource_version: None };
    api.delete(pod, &DeleteParams::default().preconditions(same)).await.map(|_| Removal::Begun)
}

/// `None` if someone else has changed or removed the object first, which the next observation shows.
pub fn unless_overtaken<T>(outcome: kube::Result<T>) -> kube::Result<Option<T>> {
    match outcome {
        Err(kube::Error::Api(status)) if [404, 409].contains(&status.code) => Ok(None),
        outcome => outcome.map(Some),
    }
}
