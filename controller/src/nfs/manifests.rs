//! The objects that an NFS server consists of.

use std::collections::BTreeSet;

use k8s_openapi::DeepMerge;
use k8s_openapi::api::core::v1::{PodTemplateSpec, Secret};
use kube::ResourceExt;
use kube::api::ObjectMeta;
use redisop_api::nfs::NFS_CONTAINER;
use redisop_api::target::owner_reference;
use redisop_protocol::names::{COMPONENT_LABEL, InstanceName, NFS_PORT};
use redisop_protocol::nfs::{EXPORTS_DIR, NfsSettings, RECOVERY_DIR};
use redisop_protocol::settings::{RUN_DIR, SECRETS_DIR, SETTINGS_DIR, SETTINGS_FILE};
use serde_json::{Value, json};

use super::observation::Observation;
use crate::objects::{Kind, ObjectKey, complete, short_digest};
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
    let image = image.split('@').next().unwrap_or_default();
    match image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')) {
        Some((name, tag)) => format!("{name}-nfs:{tag}"),
        None => format!("{image}-nfs:{}", env!("CARGO_PKG_VERSION")),
    }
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
pub fn manifest(seen: &Observation, key: &ObjectKey) -> Value {
    let selector = seen.name.selector();
    let body = match key.kind {
        Kind::ConfigMap => json!({"data": {SETTINGS_FILE: json!(settings(seen)).to_string()}}),
        Kind::Service => json!({"spec": {
            "type": "ClusterIP", "selector": selector,
            "ports": [{"name": "nfs", "port": NFS_PORT, "targetPort": NFS_PORT, "protocol": "TCP"}],
            // Clients need all of the grace period, and one faulty export must not cut off the others.
            "publishNotReadyAddresses": true,
        }}),
        _ => json!({"spec": {
            "replicas": u32::from(!seen.server.is_stopped), "serviceName": seen.name.name,
            "selector": {"matchLabels": selector}, "template": template(seen),
            // An upgrade of the operator changes the template, and restarts nothing.
            "updateStrategy": {"type": "OnDelete"}, "podManagementPolicy": "Parallel",
        }}),
    };
    complete(body, key, &seen.name, &seen.resource.uid().unwrap_or_default(), None)
}

fn template(seen: &Observation) -> Value {
    let (name, server) = (&seen.name, &seen.server);
    // A PVC that cannot be mounted is left out, so that the other exports are still served.
    let claims: BTreeSet<&String> =
        server.exports.iter().map(|export| &export.claim).filter(|claim| seen.can_mount(claim)).collect();
    let of_claim = |claim: &str| json!({"persistentVolumeClaim": {"claimName": claim}});
    let own = [
        ("redisop-bin", BIN_DIR, json!({"emptyDir": {}})),
        ("redisop-run", RUN_DIR, json!({"emptyDir": {"medium": "Memory"}})),
        // Ganesha tests the kernel's file locks in /tmp, and grants no locks if that fails.
        ("redisop-tmp", "/tmp", json!({"emptyDir": {"medium": "Memory"}})),
        ("redisop-settings", SETTINGS_DIR, json!({"configMap": {"name": name.name}})),
        ("redisop-secrets", SECRETS_DIR, json!({"secret": {"secretName": secret_name(name)}})),
        ("redisop-recovery", RECOVERY_DIR, of_claim(&seen.recovery_claim())),
    ];
    let exported = claims.iter().map(|claim| {
        (format!("redisop-export-{}", short_digest(&json!(claim))), format!("{EXPORTS_DIR}/{claim}"), of_claim(claim))
    });
    let all =
        own.into_iter().map(|(volume, path, source)| (volume.to_owned(), path.to_owned(), source)).chain(exported);
    let (volumes, mounts): (Vec<Value>, Vec<Value>) = all
        .map(|(volume, path, mut source)| {
            source["name"] = volume.as_str().into();
            (source, json!({"name": volume, "mountPath": path}))
        })
        .unzip();

    let image = server.image.as_ref().unwrap_or(&seen.default_image);
    let resources = seen.default_requests.fill(&server.resources, &server.template);
    let mut container = pods::container(NFS_CONTAINER, image, &resources, &[("nfs", NFS_PORT)], mounts);
    container["securityContext"]["runAsUser"] = 0.into();
    container["securityContext"]["runAsGroup"] = 0.into();
    container["securityContext"]["capabilities"]["add"] = json!(CAPABILITIES);
    let mut labels = name.labels(None);
    labels.insert(COMPONENT_LABEL.into(), NFS_CONTAINER.into());
    let mut annotations = server.annotations.clone();
    annotations.insert(
        "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes".into(),
        "redisop-bin,redisop-run,redisop-tmp".into(),
    );
    annotations.insert("kubectl.kubernetes.io/default-container".into(), NFS_CONTAINER.into());
    let mut ours = json!({
        "metadata": {"labels": labels, "annotations": annotations},
        "spec": {
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "serviceAccountName": server.service_account.as_ref().filter(|_| !seen.lacks_service_account),
            "initContainers": [pods::installer(&seen.agent_image, &resources)],
            "containers": [container],
            "volumes": volumes,
        },
    });
    pods::keep_out_of_meshes(&mut ours["metadata"]);
    let mut template: PodTemplateSpec = serde_json::from_value(ours).expect("our own template is well-formed");
    template.merge_from(server.template.clone());
    let mut template = json!(template);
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
    template["metadata"]["annotations"][INPUTS_ANNOTATION] = short_digest(&inputs).into();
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
pub fn recovery_claim(seen: &Observation) -> Value {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": RECOVERY_SIZE}}});
    json!({"metadata": owned(seen, seen.recovery_claim()), "spec": spec})
}
