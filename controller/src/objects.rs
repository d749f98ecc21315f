//! The objects that a resource owns: their types, and the parts that their manifests share.

mod key;
mod object;

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolumeClaimSpec, ServicePort, VolumeResourceRequirements};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::api::ObjectMeta;
use redisop_api::target::owner_reference;
use redisop_protocol::names::{Component, InstanceName};
use redisop_protocol::settings::SETTINGS_FILE;
use ring::digest::{SHA256, digest};
use ring::rand::{SecureRandom, SystemRandom};
use serde::Serialize;
use serde_json::{Value, json};

pub use self::key::{Kind, ObjectKey};
pub use self::object::Object;

/// The annotation with a digest of the manifest that was last applied to the object.
pub const MANIFEST_ANNOTATION: &str = "redisop.dev/manifest";

/// Adds the name, labels, owner and manifest digest to an object's body. Its other labels and annotations stay.
pub fn complete(
    mut body: Object,
    key: &ObjectKey,
    name: &InstanceName,
    uid: &str,
    component: Option<Component>,
) -> Object {
    let mut owner = owner_reference(name, uid);
    owner.controller = Some(true);
    // The digest makes a manifest that has only lost a field differ from the stored object.
    let digest = short_digest(&json!(body));
    let metadata = body.metadata_mut();
    metadata.name = Some(key.name.clone());
    metadata.namespace = Some(name.namespace.clone());
    metadata.owner_references = Some(vec![owner]);
    metadata.labels.get_or_insert_default().extend(name.labels(component));
    metadata.annotations.get_or_insert_default().insert(MANIFEST_ANNOTATION.into(), digest);
    body
}

/// Returns the selector of the objects that have all these labels.
pub fn matching(labels: BTreeMap<String, String>) -> LabelSelector {
    LabelSelector { match_labels: Some(labels), ..Default::default() }
}

/// Returns the body of the ConfigMap with the agents' settings.
pub fn settings_config_map(settings: &impl Serialize) -> Object {
    let data = BTreeMap::from([(SETTINGS_FILE.into(), json!(settings).to_string())]);
    Object::ConfigMap(Box::new(ConfigMap { data: Some(data), ..Default::default() }))
}

/// Returns a Service's TCP port that leads to `target` on the pods.
pub fn service_port(name: &str, port: u16, target: u16) -> ServicePort {
    ServicePort {
        name: Some(name.into()),
        port: port.into(),
        target_port: Some(IntOrString::Int(target.into())),
        protocol: Some("TCP".into()),
        ..Default::default()
    }
}

/// Returns the spec of a ReadWriteOnce PVC. Without a `class`, it gets the cluster's default StorageClass.
pub fn pvc_spec(size: &str, class: Option<String>) -> PersistentVolumeClaimSpec {
    let requests = BTreeMap::from([("storage".into(), Quantity(size.into()))]);
    PersistentVolumeClaimSpec {
        access_modes: Some(vec!["ReadWriteOnce".into()]),
        resources: Some(VolumeResourceRequirements { requests: Some(requests), limits: None }),
        storage_class_name: class,
        ..Default::default()
    }
}

/// Returns the first 16 hex digits of the SHA-256 of the JSON text.
pub fn short_digest(value: &Value) -> String {
    hex::encode(&digest(&SHA256, value.to_string().as_bytes()).as_ref()[..8])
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
