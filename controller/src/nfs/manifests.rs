//! The objects that an NFS server consists of.

use std::collections::BTreeSet;

use k8s_openapi::DeepMerge;
use k8s_openapi::api::apps::v1::{StatefulSet, StatefulSetSpec, StatefulSetUpdateStrategy};
use k8s_openapi::api::core::v1::{
    PersistentVolumeClaim, PodSpec, PodTemplateSpec, Secret, SecretVolumeSource, Service, ServiceSpec, Volume,
};
use kube::ResourceExt;
use kube::api::ObjectMeta;
use redisop_api::nfs::NFS_CONTAINER;
use redisop_api::target::owner_reference;
use redisop_protocol::image::Reference;
use redisop_protocol::names::{COMPONENT_LABEL, InstanceName, NFS_PORT};
use redisop_protocol::nfs::{EXPORTS_DIR, NfsSettings, RECOVERY_DIR};
use redisop_protocol::settings::{RUN_DIR, SECRETS_DIR, SETTINGS_DIR};
use serde_json::json;

use super::observation::Observation;
use crate::objects::{
    Kind, Object, ObjectKey, complete, matching, pvc_spec, service_port, settings_config_map, short_digest,
};
use crate::pods::volumes::{self, Volumes};
use crate::pods::{self, BIN_DIR, INPUTS_ANNOTATION};

/// Ganesha needs these to open files by their handles, and to act as each client's user, root included.
const CAPABILITIES: [&str; 7] = ["CHOWN", "DAC_OVERRIDE", "DAC_READ_SEARCH", "FOWNER", "FSETID", "SETGID", "SETUID"];
/// The size of the recovery PVC. Its records take a few kilobytes, but many providers have no smaller volume.
const RECOVERY_SIZE: &str = "1Gi";

/// Returns the key of the server's object of this kind. Each has the server's name.
pub fn object_key(kind: Kind, name: &InstanceName) -> ObjectKey {
    ObjectKey::new(kind, name.name.clone())
}

/// Returns the keys of the server's objects, in the order in which they are applied.
pub fn object_keys(name: &InstanceName) -> [ObjectKey; 3] {
    [Kind::ConfigMap, Kind::Service, Kind::StatefulSet].map(|kind| object_key(kind, name))
}

/// Returns the name of the Secret with the token that the controller sends to the server's agent.
pub fn secret_name(name: &InstanceName) -> String {
    format!("{}-nfs-token", name.name)
}

/// Returns the default NFS image: `image` with `-nfs` after its name, and without a digest.
pub fn image_beside(image: &str) -> String {
    let Reference { registry, repository, tag } = Reference::split(image);
    let slash = if registry.is_empty() { "" } else { "/" };
    format!("{registry}{slash}{repository}-nfs:{}", tag.unwrap_or(env!("CARGO_PKG_VERSION")))
}

/// Returns the agent's settings. Their revision is a digest of their content.
pub fn settings(seen: &Observation) -> NfsSettings {
    let mut exports = seen.server.exports.clone();
    exports.sort_by(|a, b| a.claim.cmp(&b.claim));
    let settings =
        NfsSettings { revision: String::new(), instance: seen.name.clone(), grace: seen.server.grace, exports };
    NfsSettings { revision: short_digest(&json!(settings)), ..settings }
}

/// Returns the manifest of the server's ConfigMap, Service or StatefulSet.
pub fn manifest(seen: &Observation, key: &ObjectKey) -> Object {
    let body = match key.kind {
        Kind::ConfigMap => settings_config_map(&settings(seen)),
        Kind::Service => service(&seen.name),
        _ => stateful_set(seen),
    };
    complete(body, key, &seen.name, &seen.resource.uid().unwrap_or_default(), None)
}

fn service(name: &InstanceName) -> Object {
    let spec = ServiceSpec {
        type_: Some("ClusterIP".into()),
        selector: Some(name.selector()),
        ports: Some(vec![service_port("nfs", NFS_PORT, NFS_PORT)]),
        // Clients need all of the grace period, and one faulty export must not cut off the others.
        publish_not_ready_addresses: Some(true),
        ..Default::default()
    };
    Object::Service(Box::new(Service { spec: Some(spec), ..Default::default() }))
}

fn stateful_set(seen: &Observation) -> Object {
    let spec = StatefulSetSpec {
        replicas: Some(i32::from(!seen.server.is_stopped)),
        service_name: Some(seen.name.name.clone()),
        selector: matching(seen.name.selector()),
        pod_management_policy: Some("Parallel".into()),
        // An upgrade of the operator changes the template, and restarts nothing.
        update_strategy: Some(StatefulSetUpdateStrategy { type_: Some("OnDelete".into()), rolling_update: None }),
        template: template(seen),
        ..Default::default()
    };
    Object::StatefulSet(Box::new(StatefulSet { spec: Some(spec), ..Default::default() }))
}

fn volumes_of(seen: &Observation, exported_pvcs: &BTreeSet<&String>) -> Volumes {
    let token = SecretVolumeSource { secret_name: Some(secret_name(&seen.name)), ..Default::default() };
    let mut all = Volumes::default();
    all.add("redisop-bin", BIN_DIR, volumes::on_disk());
    all.add("redisop-run", RUN_DIR, volumes::in_memory());
    // Ganesha tests the kernel's file locks in /tmp, and grants no locks if that fails.
    all.add("redisop-tmp", "/tmp", volumes::in_memory());
    all.add("redisop-settings", SETTINGS_DIR, volumes::of_config_map(seen.name.name.clone()));
    all.add("redisop-secrets", SECRETS_DIR, Volume { secret: Some(token), ..Default::default() });
    all.add("redisop-recovery", RECOVERY_DIR, volumes::of_pvc(seen.recovery_claim()));
    for &pvc in exported_pvcs {
        let name = format!("redisop-export-{}", short_digest(&json!(pvc)));
        all.add(&name, &format!("{EXPORTS_DIR}/{pvc}"), volumes::of_pvc(pvc.clone()));
    }
    all
}

fn template(seen: &Observation) -> PodTemplateSpec {
    let server = &seen.server;
    // A PVC that cannot be mounted is left out, so that the other exports are still served.
    let claims: BTreeSet<&String> =
        server.exports.iter().map(|export| &export.claim).filter(|claim| seen.can_mount(claim)).collect();
    let Volumes { volumes, mounts } = volumes_of(seen, &claims);

    let image = server.image.as_ref().unwrap_or(&seen.default_image);
    let resources = seen.default_requests.fill(&server.resources, &server.template);
    let mut container = pods::container(NFS_CONTAINER, image, &resources, &[("nfs", NFS_PORT)], mounts);
    let security = container.security_context.get_or_insert_default();
    (security.run_as_user, security.run_as_group) = (Some(0), Some(0));
    security.capabilities.get_or_insert_default().add = Some(CAPABILITIES.map(String::from).into());

    let mut labels = seen.name.labels(None);
    labels.insert(COMPONENT_LABEL.into(), NFS_CONTAINER.into());
    let metadata = pods::metadata(labels, server.annotations.clone(), NFS_CONTAINER, &volumes);
    let spec = PodSpec {
        automount_service_account_token: Some(false),
        enable_service_links: Some(false),
        service_account_name: server.service_account.clone().filter(|_| !seen.lacks_service_account),
        init_containers: Some(vec![pods::installer(&seen.agent_image, &resources)]),
        containers: vec![container],
        volumes: Some(volumes),
        ..Default::default()
    };
    let mut template = PodTemplateSpec { metadata: Some(metadata), spec: Some(spec) };
    template.merge_from(server.template.clone());
    let token = seen.secret.as_ref().map(|secret| &secret.uid);
    let inputs = json!([
        claims,
        seen.recovery_claim(),
        token,
        server.image,
        server.resources,
        server.template,
        server.annotations,
        server.service_account,
        server.grace,
    ]);
    pods::annotate(&mut template, INPUTS_ANNOTATION, short_digest(&inputs));
    template
}

fn owned(seen: &Observation, name: String) -> ObjectMeta {
    let owner = owner_reference(&seen.name, &seen.resource.uid().unwrap_or_default());
    ObjectMeta {
        name: Some(name),
        labels: Some(seen.name.labels(None)),
        owner_references: Some(vec![owner]),
        ..ObjectMeta::default()
    }
}

/// Returns the immutable Secret for the agent's token, without the token.
pub fn secret(seen: &Observation) -> Secret {
    Secret { metadata: owned(seen, secret_name(&seen.name)), immutable: Some(true), ..Secret::default() }
}

/// Returns the PVC for Ganesha's client recovery records, used if the spec names none.
pub fn recovery_claim(seen: &Observation) -> PersistentVolumeClaim {
    let metadata = owned(seen, seen.recovery_claim());
    PersistentVolumeClaim { metadata, spec: Some(pvc_spec(RECOVERY_SIZE, None)), status: None }
}
