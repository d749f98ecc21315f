//! The kinds of object that a resource owns, handled alike as JSON.

use std::fmt;

use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use k8s_openapi::api::core::v1::{ConfigMap, Service};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ObjectMeta};
use kube::{Api, Client};
use redisop_api::target::owner_reference;
use redisop_protocol::names::{Component, InstanceName};
use ring::digest::{SHA256, digest};
use ring::rand::{SecureRandom, SystemRandom};
use serde_json::{Value, json};

use crate::drift;

/// The annotation with a digest of the manifest that was last applied to the object.
pub const MANIFEST_ANNOTATION: &str = "redisop.dev/manifest";

/// The kinds of owned object, in the order in which they are applied. Workloads come last, so that everything their
/// pods need exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    ConfigMap,
    Service,
    PodDisruptionBudget,
    NetworkPolicy,
    PodMonitor,
    StatefulSet,
    Deployment,
}

impl Kind {
    /// The kinds that every cluster has. PodMonitor needs a CRD.
    pub const BUILT_IN: [Self; 6] = [
        Self::ConfigMap,
        Self::Service,
        Self::PodDisruptionBudget,
        Self::NetworkPolicy,
        Self::StatefulSet,
        Self::Deployment,
    ];

    /// Returns the kind's API group, version and plural name.
    pub fn resource(self) -> ApiResource {
        match self {
            Self::ConfigMap => ApiResource::erase::<ConfigMap>(&()),
            Self::Service => ApiResource::erase::<Service>(&()),
            Self::PodDisruptionBudget => ApiResource::erase::<PodDisruptionBudget>(&()),
            Self::NetworkPolicy => ApiResource::erase::<NetworkPolicy>(&()),
            Self::PodMonitor => {
                ApiResource::from_gvk(&GroupVersionKind::gvk("monitoring.coreos.com", "v1", "PodMonitor"))
            }
            Self::StatefulSet => ApiResource::erase::<StatefulSet>(&()),
            Self::Deployment => ApiResource::erase::<Deployment>(&()),
        }
    }

    /// Returns an untyped API client for this kind in the namespace.
    pub fn api(self, client: &Client, namespace: &str) -> Api<DynamicObject> {
        Api::namespaced_with(client.clone(), namespace, &self.resource())
    }

    /// Returns true for workloads: StatefulSets and Deployments.
    pub fn runs_pods(self) -> bool {
        matches!(self, Self::StatefulSet | Self::Deployment)
    }
}

/// Identifies an object within its namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ObjectKey {
    pub kind: Kind,
    pub name: String,
}

impl ObjectKey {
    /// Returns the key of the object with this kind and name.
    pub fn new(kind: Kind, name: String) -> Self {
        Self { kind, name }
    }

    /// Returns the key of the StatefulSet or Deployment that runs the pods of a component, or of one shard.
    pub fn workload(name: &InstanceName, component: Component, shard: Option<u32>) -> Self {
        let kind = if component == Component::Haproxy { Kind::Deployment } else { Kind::StatefulSet };
        Self::new(kind, name.group(component, shard))
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {}", self.kind, self.name)
    }
}

/// Adds the type, name, labels, owner and manifest digest to an object's body. Its other labels and annotations stay.
pub fn complete(
    mut body: Value,
    key: &ObjectKey,
    name: &InstanceName,
    uid: &str,
    component: Option<Component>,
) -> Value {
    let resource = key.kind.resource();
    let mut owner = owner_reference(name, uid);
    owner.controller = Some(true);
    // The digest makes a manifest that has only lost a field differ from the stored object.
    body["metadata"]["annotations"][MANIFEST_ANNOTATION] = short_digest(&body).into();
    body["apiVersion"] = resource.api_version.into();
    body["kind"] = resource.kind.into();
    let metadata = &mut body["metadata"];
    (metadata["name"], metadata["namespace"]) = (json!(key.name), json!(name.namespace));
    metadata["ownerReferences"] = json!([owner]);
    for (key, value) in name.labels(component) {
        metadata["labels"][key] = value.into();
    }
    body
}

/// Returns the first 16 hex digits of the SHA-256 of the JSON text.
pub fn short_digest(value: &Value) -> String {
    hex::encode(&digest(&SHA256, value.to_string().as_bytes()).as_ref()[..8])
}

/// Returns the path of the first value in the manifest that the stored object lacks.
pub fn first_difference(manifest: &Value, stored: &DynamicObject) -> Option<String> {
    let mut stored = json!(stored);
    // The items of a list come without their type.
    (stored["apiVersion"], stored["kind"]) = (manifest["apiVersion"].clone(), manifest["kind"].clone());
    drift::first_difference(manifest, &stored)
}

/// Returns true if the resource owns the object, or the object has no owner and has the resource's labels. Deleting a
/// resource with `--cascade=orphan` leaves such objects behind.
pub fn is_ours(name: &InstanceName, resource: &ObjectMeta, object: &ObjectMeta) -> bool {
    match object.owner_references.as_deref().unwrap_or_default() {
        [] => object.labels.as_ref().is_some_and(|labels| name.is_labelled_in(labels)),
        owners => owners.iter().any(|owner| Some(&owner.uid) == resource.uid.as_ref()),
    }
}

/// Returns 24 random bytes as hex.
pub fn random_password() -> Result<String, ring::error::Unspecified> {
    let mut random = [0; 24];
    SystemRandom::new().fill(&mut random).map(|()| hex::encode(random))
}
