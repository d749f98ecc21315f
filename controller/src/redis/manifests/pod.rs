//! The pod template of each component, with the user's merged over it.

use k8s_openapi::DeepMerge;
use k8s_openapi::api::core::v1::{PodTemplateSpec, ResourceRequirements};
use redisop_api::redis::{Instance, Password, Pods};
use redisop_protocol::access::{ACCESS_FILE, PROXY_ACCESS_FILE};
use redisop_protocol::names::{Component, InstanceName, LAYOUT_ANNOTATION};
use redisop_protocol::settings::{
    DATA_DIR, MEMORY_LIMIT_FILE, PASSWORD_FILE, POD_DIR, RUN_DIR, SECRETS_DIR, SETTINGS_DIR,
};
use redisop_rollout::nodes::ReadinessLabel;
use redisop_telemetry::logs::FORMAT_VARIABLE;
use redisop_topology::pod_set::PodView;
use serde_json::{Value, json};

use super::{Setup, short_digest};
use crate::pods::{self, BIN_DIR, INPUTS_ANNOTATION, KUBECTL_RESTART_ANNOTATION};

/// The annotation with a digest of the whole template. Only HAProxy's template has it.
pub const RENDERING_ANNOTATION: &str = "redisop.dev/rendering";
/// The annotation that lists the keys of the user's labels and annotations, with a digest of their values.
pub const METADATA_ANNOTATION: &str = "redisop.dev/template-metadata";

/// The annotation that tells the agent its data container's memory limit, in bytes. The downward API's own field would
/// not do: without a limit, it gives the node's memory.
pub const MEMORY_LIMIT_ANNOTATION: &str = "redisop.dev/memory-limit";
/// The version of the pod layout. Raise it when running pods must get a change to the agent or the template. They are
/// then replaced once.
pub const LAYOUT: &str = "3";

/// Returns true if the pod was made from this release's template, and so has an agent that signs its reports.
pub fn has_current_layout(pod: &PodView) -> bool {
    pod.annotations.get(LAYOUT_ANNOTATION).is_some_and(|layout| layout == LAYOUT)
}

/// Returns the pod template of a component, or of one shard.
pub fn template(
    name: &InstanceName,
    instance: &Instance,
    component: Component,
    shard: Option<u32>,
    pods: &Pods,
    setup: Setup<'_>,
) -> Value {
    let siblings = json!({"matchLabels": name.group_selector(component, shard)});
    let apart = |weight: u32, selector: &Value| json!({"weight": weight, "podAffinityTerm": {"topologyKey": "kubernetes.io/hostname", "labelSelector": selector}});
    // Different shards also prefer different nodes, but keeping the pods of one shard apart weighs more.
    let others = shard.map(|_| apart(1, &json!({"matchLabels": name.component_selector(component)})));
    let anti_affinity: Vec<Value> = [apart(100, &siblings)].into_iter().chain(others).collect();
    let mut labels = name.labels(Some(component));
    labels.extend(name.group_selector(component, shard));
    let (volumes, mounts) = volumes(name, instance, component);
    let scratch: Vec<&str> = volumes
        .iter()
        .filter(|volume| volume.get("emptyDir").is_some())
        .filter_map(|volume| volume["name"].as_str())
        .collect();
    let resources = setup.default_requests.fill(&pods.resources, &pods.template);

    let mut ours = json!({
        "metadata": {
            "labels": labels,
            "annotations": {
                "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes": scratch.join(","),
                "kubectl.kubernetes.io/default-container": component,
            },
        },
        "spec": {
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            // A master needs time to find a successor and to save.
            "terminationGracePeriodSeconds": if component == Component::Redis { 120 } else { 30 },
            "securityContext": security_context(component, &pods.template, setup),
            "affinity": {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": anti_affinity}},
            "topologySpreadConstraints": [{
                "topologyKey": "topology.kubernetes.io/zone", "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway",
                "labelSelector": siblings,
            }],
            "initContainers": [pods::installer(setup.agent_image, &resources)],
            "containers": [container(component, &pods.image, &resources, mounts, setup)],
            "volumes": volumes,
        },
    });
    pods::keep_out_of_meshes(&mut ours["metadata"]);
    let mut template: PodTemplateSpec = serde_json::from_value(ours).expect("our own template is well-formed");
    template.merge_from(pods.template.clone());
    let mut template = json!(template);
    if let Some(label) = setup.node_label.filter(|_| component == Component::Redis) {
        require_label(&mut template, label);
    }
    if let Some(limit) = pods.memory_limit().filter(|bytes| component == Component::Redis && *bytes > 0) {
        template["metadata"]["annotations"][MEMORY_LIMIT_ANNOTATION] = limit.to_string().into();
    }
    add_digests(&mut template, instance, component, pods);
    template
}

fn security_context(component: Component, given: &PodTemplateSpec, setup: Setup<'_>) -> Value {
    // The accounts of the official images. Any other works too.
    let account = if component == Component::Haproxy { 99 } else { 999 };
    // A pod that names its own user is not given a group by the platform, and needs one to write to its volume.
    let account = Some(account).filter(|_| !setup.platform_assigns_ids || names_a_user(given, component));
    json!({
        "runAsNonRoot": true, "runAsUser": account, "runAsGroup": account, "fsGroup": account,
        "fsGroupChangePolicy": "OnRootMismatch", "seccompProfile": {"type": "RuntimeDefault"},
    })
}

/// Returns true if the template sets `runAsUser` for the pod or for the server's container.
fn names_a_user(template: &PodTemplateSpec, component: Component) -> bool {
    let Some(pod) = &template.spec else { return false };
    let server = pod.containers.iter().find(|container| container.name == component.as_str());
    let of_server = server.and_then(|server| server.security_context.as_ref()?.run_as_user);
    of_server.or(pod.security_context.as_ref().and_then(|context| context.run_as_user)).is_some()
}

/// Adds a node affinity for the readiness label. Without it, a pod that is moved off a node would be scheduled back
/// into the gap that it left.
fn require_label(template: &mut Value, ReadinessLabel { key, value }: &ReadinessLabel) {
    let expression = match value {
        Some(value) => json!({"key": key, "operator": "In", "values": [value]}),
        None => json!({"key": key, "operator": "Exists"}),
    };
    let required = &mut template["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    let terms = required["nodeSelectorTerms"].as_array().filter(|terms| !terms.is_empty());
    let mut terms = terms.cloned().unwrap_or_else(|| vec![json!({})]);
    for term in &mut terms {
        let own = term["matchExpressions"].as_array().cloned().unwrap_or_default();
        term["matchExpressions"] = own.into_iter().chain([expression.clone()]).collect();
    }
    required["nodeSelectorTerms"] = terms.into();
}

fn add_digests(template: &mut Value, instance: &Instance, component: Component, pods: &Pods) {
    let rendering = short_digest(template);
    let metadata = pods.template.metadata.clone().unwrap_or_default();
    let (labels, annotations) = (metadata.labels.unwrap_or_default(), metadata.annotations.unwrap_or_default());
    let inputs = json!([instance.pod_inputs(component), annotations.get(KUBECTL_RESTART_ANNOTATION)]);
    let ours = &mut template["metadata"]["annotations"];
    ours[INPUTS_ANNOTATION] = short_digest(&inputs).into();
    ours[LAYOUT_ANNOTATION] = LAYOUT.into();
    if component == Component::Haproxy {
        ours[RENDERING_ANNOTATION] = rendering.into();
    }
    if !labels.is_empty() || !annotations.is_empty() {
        let digest = short_digest(&json!([labels, annotations]));
        let [labels, annotations] = [labels, annotations].map(|map| Vec::from_iter(map.into_keys()));
        ours[METADATA_ANNOTATION] =
            json!({"labels": labels, "annotations": annotations, "digest": digest}).to_string().into();
    }
}

fn container(
    component: Component,
    image: &str,
    resources: &ResourceRequirements,
    mounts: Vec<Value>,
    setup: Setup<'_>,
) -> Value {
    let image = with_registry(image, setup.image_mirror);
    let mut container = pods::container(component.as_str(), &image, resources, component.ports(), mounts);
    if let Some(env) = container["env"].as_array_mut() {
        env.extend(setup.logs_json.then(|| json!({"name": FORMAT_VARIABLE, "value": "json"})));
    }
    container
}

/// Returns the image's name with a registry. CRI-O refuses a short name that several registries might have.
fn with_registry(image: &str, mirror: Option<&str>) -> String {
    let names_registry =
        image.split_once('/').is_some_and(|(first, _)| first.contains(['.', ':']) || first == "localhost");
    match mirror {
        _ if names_registry => image.to_owned(),
        Some(mirror) => format!("{mirror}/{image}"),
        None if image.contains('/') => format!("docker.io/{image}"),
        None => format!("docker.io/library/{image}"),
    }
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
    add(
        "redisop-secrets",
        SECRETS_DIR,
        Some(("projected", json!({"sources": credentials(name, instance, component)}))),
    );
    if component == Component::Redis {
        let limit =
            json!({"apiVersion": "v1", "fieldPath": format!("metadata.annotations['{MEMORY_LIMIT_ANNOTATION}']")});
        add(
            "redisop-pod",
            POD_DIR,
            Some(("downwardAPI", json!({"items": [{"path": MEMORY_LIMIT_FILE, "fieldRef": limit}]}))),
        );
        add("data", DATA_DIR, instance.storage.is_none().then(|| ("emptyDir", json!({}))));
    }
    (volumes, mounts)
}

fn credentials(name: &InstanceName, instance: &Instance, component: Component) -> Vec<Value> {
    let is_data = component == Component::Redis;
    let source = |secret: String, keys: Vec<&str>| {
        let items: Vec<Value> = keys.into_iter().map(|key| json!({"key": key, "path": key})).collect();
        json!({"secret": {"name": secret, "items": items}})
    };
    if component == Component::Haproxy {
        return vec![source(name.access_secret(), vec![PROXY_ACCESS_FILE])];
    }
    let has_password = instance.password != Password::None && (is_data || instance.sentinels.need_password);
    vec![source(name.access_secret(), [ACCESS_FILE].into_iter().chain(has_password.then_some(PASSWORD_FILE)).collect())]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_image_gets_a_registry() {
        for (image, mirror, wanted) in [
            ("redis:8.8", None, "docker.io/library/redis:8.8"),
            ("valkey/valkey:9.1", None, "docker.io/valkey/valkey:9.1"),
            ("redis:8.8", Some("mirror.example/hub"), "mirror.example/hub/redis:8.8"),
            ("localhost/redis:8", None, "localhost/redis:8"),
            ("quay.example:5000/redis:8", Some("mirror.example"), "quay.example:5000/redis:8"),
        ] {
            assert_eq!(with_registry(image, mirror), wanted);
        }
    }
}
