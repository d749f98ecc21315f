//! The parts that all pods with an agent share: containers, probes and annotations.

pub mod volumes;

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{
    Capabilities, Container, ContainerPort, EnvVar, EnvVarSource, HTTPGetAction, ObjectFieldSelector, PodTemplateSpec,
    Probe, ResourceRequirements, SecurityContext, Volume, VolumeMount,
};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::api::ObjectMeta;
use redisop_api::redis::AGENT_CONTAINER;
use redisop_protocol::names::{AGENT_PATH, AGENT_PORT};

/// The agent's path in the operator's image.
pub const AGENT_IN_IMAGE: &str = "/redisop-agent";
/// The directory that the init container copies the agent to.
pub const BIN_DIR: &str = "/redisop/bin";
/// The annotation with a digest of the spec fields that only take effect in a new pod.
pub const INPUTS_ANNOTATION: &str = "redisop.dev/inputs";
/// The annotation that `kubectl rollout restart` sets.
pub const KUBECTL_RESTART_ANNOTATION: &str = "kubectl.kubernetes.io/restartedAt";
/// The annotation that we change to "touch" a pod. The kubelet refreshes a pod's mounted settings within a minute, or
/// at once if the pod changes.
pub const TOUCH_ANNOTATION: &str = "redisop.dev/settings-version";
/// The delay before a second touch. The kubelet may have seen the first one before it saw the new settings.
const TOUCH_AGAIN_SECONDS: i64 = 3;

/// Returns the metadata of a pod whose server runs in `container`.
pub fn metadata(
    mut labels: BTreeMap<String, String>,
    mut annotations: BTreeMap<String, String>,
    container: &str,
    volumes: &[Volume],
) -> ObjectMeta {
    let scratch = volumes.iter().filter(|volume| volume.empty_dir.is_some()).map(|volume| volume.name.as_str());
    let scratch = Vec::from_iter(scratch).join(",");
    annotations.insert("cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes".into(), scratch);
    annotations.insert("kubectl.kubernetes.io/default-container".into(), container.into());
    // The pod stays out of service meshes unless the user says otherwise. Agents and servers know each other by their
    // addresses, which a proxy would hide, and kubelets mount NFS from outside the mesh.
    labels.entry("sidecar.istio.io/inject".into()).or_insert("false".into());
    labels.entry("istio.io/dataplane-mode".into()).or_insert("none".into());
    annotations.entry("linkerd.io/inject".into()).or_insert("disabled".into());
    ObjectMeta { labels: Some(labels), annotations: Some(annotations), ..Default::default() }
}

/// Sets an annotation of a pod template.
pub fn annotate(template: &mut PodTemplateSpec, key: &str, value: String) {
    template.metadata.get_or_insert_default().annotations.get_or_insert_default().insert(key.into(), value);
}

/// Returns the init container that copies the agent into the pod.
pub fn installer(agent_image: &str, resources: &ResourceRequirements) -> Container {
    Container {
        name: AGENT_CONTAINER.into(),
        image: Some(agent_image.into()),
        command: Some(vec![AGENT_IN_IMAGE.into(), "install".into(), AGENT_PATH.into()]),
        // The server's resources, so that this container passes the same quotas and keeps the pod's QoS class.
        resources: Some(resources.clone()),
        security_context: Some(confinement()),
        volume_mounts: Some(vec![volumes::mount("redisop-bin", BIN_DIR)]),
        ..Default::default()
    }
}

/// Returns the server's container, which runs the agent. `name` is also the agent's subcommand.
pub fn container(
    name: &str,
    image: &str,
    resources: &ResourceRequirements,
    ports: &[(&str, u16)],
    mounts: Vec<VolumeMount>,
) -> Container {
    let ports = ports.iter().chain(&[("agent", AGENT_PORT)]).map(|&(name, port)| ContainerPort {
        name: Some(name.into()),
        container_port: port.into(),
        protocol: Some("TCP".into()),
        ..Default::default()
    });
    Container {
        name: name.into(),
        image: Some(image.into()),
        command: Some(vec![AGENT_PATH.into(), name.into()]),
        env: Some(vec![from_pod("REDISOP_POD_NAME", "metadata.name"), from_pod("REDISOP_POD_IP", "status.podIP")]),
        ports: Some(ports.collect()),
        resources: Some(resources.clone()),
        readiness_probe: Some(probe("/readyz", 1, 3)),
        liveness_probe: Some(probe("/livez", 10, 6)),
        security_context: Some(confinement()),
        termination_message_policy: Some("FallbackToLogsOnError".into()),
        volume_mounts: Some(mounts),
        ..Default::default()
    }
}

fn from_pod(variable: &str, field: &str) -> EnvVar {
    let field = ObjectFieldSelector { field_path: field.into(), api_version: None };
    let source = EnvVarSource { field_ref: Some(field), ..Default::default() };
    EnvVar { name: variable.into(), value: None, value_from: Some(source) }
}

fn probe(path: &str, period_seconds: i32, failures: i32) -> Probe {
    let port = IntOrString::String("agent".into());
    Probe {
        http_get: Some(HTTPGetAction { path: Some(path.into()), port, ..Default::default() }),
        period_seconds: Some(period_seconds),
        timeout_seconds: Some(2),
        failure_threshold: Some(failures),
        ..Default::default()
    }
}

fn confinement() -> SecurityContext {
    SecurityContext {
        allow_privilege_escalation: Some(false),
        read_only_root_filesystem: Some(true),
        capabilities: Some(Capabilities { drop: Some(vec!["ALL".into()]), add: None }),
        ..Default::default()
    }
}

/// Returns the next value of [`TOUCH_ANNOTATION`] for a pod that lacks this revision, or `None` if no touch is due. The
/// first touch writes the revision and the time. The second and last writes the revision and `again`.
pub fn touch(last: Option<&String>, revision: &str, may_repeat: bool, now: Timestamp) -> Option<String> {
    let Some(last) = last.and_then(|text| text.strip_prefix(revision)) else {
        return Some(format!("{revision} {}", now.as_second()));
    };
    let waited = now.as_second().saturating_sub(last.trim().parse().ok()?);
    (may_repeat && waited >= TOUCH_AGAIN_SECONDS).then(|| format!("{revision} again"))
}
