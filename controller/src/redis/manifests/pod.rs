//! The pod template of each component, with the user's merged over it.

use k8s_openapi::DeepMerge;
use k8s_openapi::api::core::v1::PodTemplateSpec;
use redisop_api::names::{AGENT_PORT, Component, InstanceName};
use redisop_api::redis::{AGENT_CONTAINER, Instance, Pods};
use redisop_topology::settings::{DATA_DIR, InternalUser, PASSWORD_FILE, RUN_DIR, SECRETS_DIR, SETTINGS_DIR};
use serde_json::{Value, json};

use super::secrets;

const BIN_DIR: &str = "/redisop/bin";
const AGENT: &str = "/redisop/bin/agent";
/// A digest of the settings that a server reads only when it starts, so that a change shows in the template.
const SETTINGS_ANNOTATION: &str = "redisop.dev/start-settings";

pub fn template(
    name: &InstanceName,
    instance: &Instance,
    component: Component,
    pods: &Pods,
    agent_image: &str,
) -> Value {
    // The accounts of the official images. Any other works too.
    let account = if component == Component::Haproxy { 99 } else { 999 };
    let siblings = json!({"matchLabels": name.component_selector(component)});
    let (volumes, mounts) = volumes(name, instance, component);
    let scratch: Vec<&str> = volumes
        .iter()
        .filter(|volume| volume.get("emptyDir").is_some())
        .filter_map(|volume| volume["name"].as_str())
        .collect();
    let start_settings = match component {
        Component::Redis => json!(instance.config),
        Component::Sentinel => Value::Null,
        Component::Haproxy => json!(instance.haproxy.as_ref().map(|haproxy| &haproxy.tuning)),
    };

    let ours = json!({
        "metadata": {
            "labels": name.labels(Some(component)),
            "annotations": {
                "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes": scratch.join(","),
                "kubectl.kubernetes.io/default-container": component,
                SETTINGS_ANNOTATION: super::short_digest(&start_settings),
            },
        },
        "spec": {
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            // A master needs time to find a successor and to save.
            "terminationGracePeriodSeconds": if component == Component::Redis { 120 } else { 30 },
            "securityContext": {
                "runAsNonRoot": true, "runAsUser": account, "runAsGroup": account, "fsGroup": account,
                "fsGroupChangePolicy": "OnRootMismatch", "seccompProfile": {"type": "RuntimeDefault"},
            },
            "affinity": {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [
                {"weight": 100, "podAffinityTerm": {"topologyKey": "kubernetes.io/hostname", "labelSelector": siblings}},
            ]}},
            "topologySpreadConstraints": [{
                "topologyKey": "topology.kubernetes.io/zone", "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway",
                "labelSelector": siblings,
            }],
            "initContainers": [{
                "name": AGENT_CONTAINER,
                "image": agent_image,
                "command": ["/redisop-agent", "install", AGENT],
                // The same as the server's, so that it passes the same quotas and keeps the pod's QoS class.
                "resources": pods.resources,
                "securityContext": confinement(),
                "volumeMounts": [{"name": "redisop-bin", "mountPath": BIN_DIR}],
            }],
            "containers": [container(component, pods, mounts)],
            "volumes": volumes,
        },
    });
    let mut template: PodTemplateSpec = serde_json::from_value(ours).expect("our own template is well-formed");
    template.merge_from(pods.template.clone());
    json!(template)
}

fn container(component: Component, pods: &Pods, mounts: Vec<Value>) -> Value {
    let ports = component.ports().iter().chain(&[("agent", AGENT_PORT)]);
    let ports: Vec<Value> =
        ports.map(|(name, port)| json!({"name": name, "containerPort": port, "protocol": "TCP"})).collect();
    let from_pod = |name: &str, field: &str| json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": field}}});
    let probe = |path: &str, period: u32, failures: u32| {
        let get = json!({"path": path, "port": "agent"});
        json!({"httpGet": get, "periodSeconds": period, "timeoutSeconds": 2, "failureThreshold": failures})
    };
    json!({
        "name": component,
        "image": pods.image,
        "command": [AGENT, component],
        "env": [from_pod("REDISOP_POD_NAME", "metadata.name"), from_pod("REDISOP_POD_IP", "status.podIP")],
        "ports": ports,
        "resources": pods.resources,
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

fn volumes(name: &InstanceName, instance: &Instance, component: Component) -> (Vec<Value>, Vec<Value>) {
    let (mut volumes, mut mounts) = (vec![], vec![]);
    let mut add = |volume: &str, path: &str, source: Option<(&str, Value)>| {
        volumes.extend(source.map(|(kind, source)| json!({"name": volume, kind: source})));
        mounts.push(json!({"name": volume, "mountPath": path}));
    };
    add("redisop-bin", BIN_DIR, Some(("emptyDir", json!({}))));
    add("redisop-run", RUN_DIR, Some(("emptyDir", json!({"medium": "Memory"}))));
    add("redisop-settings", SETTINGS_DIR, Some(("configMap", json!({"name": name.settings_config_map()}))));
    if component != Component::Haproxy {
        add(
            "redisop-secrets",
            SECRETS_DIR,
            Some(("projected", json!({"sources": credentials(name, instance, component)}))),
        );
    }
    if component == Component::Redis {
        add("data", DATA_DIR, instance.storage.is_none().then(|| ("emptyDir", json!({}))));
    }
    (volumes, mounts)
}

fn credentials(name: &InstanceName, instance: &Instance, component: Component) -> Vec<Value> {
    let is_data = component == Component::Redis;
    let users = InternalUser::ALL.into_iter().filter(|user| is_data || *user != InternalUser::Replication);
    let items: Vec<Value> = users.map(|user| json!({"key": user.key(), "path": user.key()})).collect();
    let password =
        secrets::password(name, instance).filter(|_| is_data || instance.sentinels.need_password).map(|secret| {
            let items: Vec<Value> = secret.keys.iter().map(|key| json!({"key": key, "path": PASSWORD_FILE})).collect();
            json!({"secret": {"name": secret.name, "items": items}})
        });
    [json!({"secret": {"name": name.internal_secret(), "items": items}})].into_iter().chain(password).collect()
}
