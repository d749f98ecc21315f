//! The parts that all pods with an agent share: containers, probes and annotations.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ResourceRequirements;
use redisop_api::redis::AGENT_CONTAINER;
use redisop_protocol::names::{AGENT_PATH, AGENT_PORT};
use serde_json::{Value, json};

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
/// The metadata that opts a pod out of Istio's sidecars, Istio's ambient mode, and Linkerd.
const MESH_OPT_OUTS: [(&str, &str, &str); 3] = [
    ("labels", "sidecar.istio.io/inject", "false"),
    ("labels", "istio.io/dataplane-mode", "none"),
    ("annotations", "linkerd.io/inject", "disabled"),
];

/// Adds each opt-out that the pod's metadata has no value for. Agents and servers know each other by their addresses,
/// which a proxy would hide, and kubelets mount NFS from outside the mesh.
pub fn keep_out_of_meshes(metadata: &mut Value) {
    for (section, key, value) in MESH_OPT_OUTS {
        if metadata[section][key].is_null() {
            metadata[section][key] = value.into();
        }
    }
}

/// Returns the init container that copies the agent into the pod.
pub fn installer(agent_image: &str, resources: &ResourceRequirements) -> Value {
    json!({
        "name": AGENT_CONTAINER,
        "image": agent_image,
        "command": ["/redisop-agent", "install", AGENT_PATH],
        // The server's resources, so that this container passes the same quotas and keeps the pod's QoS class.
        "resources": resources,
        "securityContext": confinement(),
        "volumeMounts": [{"name": "redisop-bin", "mountPath": BIN_DIR}],
    })
}

/// Returns the server's container, which runs the agent. `name` is also the agent's subcommand.
pub fn container(
    name: &str,
    image: &str,
    resources: &ResourceRequirements,
    ports: &[(&str, u16)],
    mounts: Vec<Value>,
) -> Value {
    let ports = ports.iter().chain(&[("agent", AGENT_PORT)]);
    let ports: Vec<Value> =
        ports.map(|(name, port)| json!({"name": name, "containerPort": port, "protocol": "TCP"})).collect();
    let from_pod = |name: &str, field: &str| json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": field}}});
    let probe = |path: &str, period: u32, failures: u32| {
        let get = json!({"path": path, "port": "agent"});
        json!({"httpGet": get, "periodSeconds": period, "timeoutSeconds": 2, "failureThreshold": failures})
    };
    json!({
        "name": name,
        "image": image,
        "command": [AGENT_PATH, name],
        "env": [from_pod("REDISOP_POD_NAME", "metadata.name"), from_pod("REDISOP_POD_IP", "status.podIP")],
        "ports": ports,
        "resources": resources,
        "readinessProbe": probe("/readyz", 1, 3),
        "livenessProbe": probe("/livez", 10, 6),
        "securityContext": confinement(),
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": mounts,
    })
}

fn confinement() -> Value {
    json!({"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}})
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
