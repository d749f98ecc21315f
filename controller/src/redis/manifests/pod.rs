//! The pod template of each component, with the user's merged over it.

use std::collections::BTreeMap;

use k8s_openapi::DeepMerge;
use k8s_openapi::api::core::v1::{
    Container, DownwardAPIVolumeFile, DownwardAPIVolumeSource, EnvVar, KeyToPath, ObjectFieldSelector,
    PodSecurityContext, PodSpec, PodTemplateSpec, ProjectedVolumeSource, ResourceRequirements, SeccompProfile,
    SecretProjection, Volume, VolumeMount, VolumeProjection,
};
use redisop_api::redis::{Instance, Password, Pods};
use redisop_protocol::access::{ACCESS_FILE, GATEWAY_ACCESS_FILE, PROXY_ACCESS_FILE};
use redisop_protocol::image::Reference;
use redisop_protocol::names::{Component, InstanceName, LAYOUT_ANNOTATION};
use redisop_protocol::settings::{
    DATA_DIR, MEMORY_LIMIT_FILE, PASSWORD_FILE, POD_DIR, RUN_DIR, SECRETS_DIR, SETTINGS_DIR,
};
use redisop_telemetry::logs::FORMAT_VARIABLE;
use redisop_topology::pod_set::PodView;
use serde_json::json;

use super::{Setup, placement, user_metadata};
use crate::objects::short_digest;
use crate::pods::volumes::{self, Volumes};
use crate::pods::{self, AGENT_IN_IMAGE, BIN_DIR, INPUTS_ANNOTATION, KUBECTL_RESTART_ANNOTATION};

/// The name of the volume with a server's files, and of the template of its PVC.
pub const DATA_VOLUME: &str = "data";
/// The annotation with a digest of the whole template. Only the proxies' templates have it.
pub const RENDERING_ANNOTATION: &str = "redisop.dev/rendering";

/// The annotation that tells the agent its data container's memory limit, in bytes. The downward API's own field would
/// not do: without a limit, it gives the node's memory.
pub const MEMORY_LIMIT_ANNOTATION: &str = "redisop.dev/memory-limit";
/// The version of the pod layout. Raise it when running pods must get a change to the agent or the template. They are
/// then replaced once.
pub const LAYOUT: &str = "4";
/// The gateways have a version of their own, since replacing them is the one upgrade that their clients notice.
const GATEWAY_LAYOUT: &str = "1";

/// Returns true if the pod was made from this release's template, and so has an agent that signs its reports.
pub fn has_current_layout(pod: &PodView) -> bool {
    pod.annotations.get(LAYOUT_ANNOTATION).is_some_and(|given| given == layout(pod.component))
}

fn layout(component: Component) -> &'static str {
    if component == Component::Gateway { GATEWAY_LAYOUT } else { LAYOUT }
}

/// Returns the pod template of a component, or of one shard.
pub fn template(
    name: &InstanceName,
    instance: &Instance,
    component: Component,
    shard: Option<u32>,
    pods: &Pods,
    setup: Setup<'_>,
) -> PodTemplateSpec {
    let mut labels = name.labels(Some(component));
    labels.extend(name.group_selector(component, shard));
    let Volumes { volumes, mounts } = volumes_of(name, instance, component);
    let metadata = pods::metadata(labels, BTreeMap::new(), component.as_str(), &volumes);
    let resources = setup.default_requests.fill(&pods.resources, &pods.template);
    let spec = PodSpec {
        automount_service_account_token: Some(false),
        enable_service_links: Some(false),
        // A master needs time to find a successor and to save.
        termination_grace_period_seconds: Some(if component == Component::Redis { 120 } else { 30 }),
        security_context: Some(security_context(component, &pods.template, setup)),
        affinity: Some(placement::across_nodes(name, component, shard)),
        topology_spread_constraints: Some(vec![placement::across_zones(name, component, shard)]),
        init_containers: (component != Component::Gateway)
            .then(|| vec![pods::installer(setup.agent_image, &resources)]),
        containers: vec![container(component, &pods.image, &resources, mounts, setup)],
        volumes: Some(volumes),
        ..Default::default()
    };
    let mut template = PodTemplateSpec { metadata: Some(metadata), spec: Some(spec) };
    template.merge_from(pods.template.clone());
    if let Some(label) = setup.node_label.filter(|_| component == Component::Redis) {
        placement::require_label(template.spec.get_or_insert_default(), label);
    }
    if let Some(limit) = pods.memory_limit().filter(|bytes| component == Component::Redis && *bytes > 0) {
        pods::annotate(&mut template, MEMORY_LIMIT_ANNOTATION, limit.to_string());
    }
    add_digests(&mut template, instance, component, pods);
    template
}

fn security_context(component: Component, given: &PodTemplateSpec, setup: Setup<'_>) -> PodSecurityContext {
    // The accounts of the official images. Any other works too.
    let account = if component == Component::Haproxy { 99 } else { 999 };
    // A pod that names its own user is not given a group by the platform, and needs one to write to its volume.
    let account = Some(account).filter(|_| !setup.platform_assigns_ids || names_a_user(given, component));
    PodSecurityContext {
        run_as_non_root: Some(true),
        run_as_user: account,
        run_as_group: account,
        fs_group: account,
        fs_group_change_policy: Some("OnRootMismatch".into()),
        seccomp_profile: Some(SeccompProfile { type_: "RuntimeDefault".into(), localhost_profile: None }),
        ..Default::default()
    }
}

/// Returns true if the template sets `runAsUser` for the pod or for the server's container.
fn names_a_user(template: &PodTemplateSpec, component: Component) -> bool {
    let Some(pod) = &template.spec else { return false };
    let server = pod.containers.iter().find(|container| container.name == component.as_str());
    let of_server = server.and_then(|server| server.security_context.as_ref()?.run_as_user);
    of_server.or(pod.security_context.as_ref().and_then(|context| context.run_as_user)).is_some()
}

fn add_digests(template: &mut PodTemplateSpec, instance: &Instance, component: Component, pods: &Pods) {
    if component.is_proxy() {
        let rendering = short_digest(&json!(template));
        pods::annotate(template, RENDERING_ANNOTATION, rendering);
    }
    let metadata = pods.template.metadata.clone().unwrap_or_default();
    let (labels, annotations) = (metadata.labels.unwrap_or_default(), metadata.annotations.unwrap_or_default());
    let inputs = json!([instance.pod_inputs(component), annotations.get(KUBECTL_RESTART_ANNOTATION)]);
    pods::annotate(template, INPUTS_ANNOTATION, short_digest(&inputs));
    pods::annotate(template, LAYOUT_ANNOTATION, layout(component).into());
    if let Some(record) = user_metadata::record(&labels, &annotations) {
        pods::annotate(template, user_metadata::ANNOTATION, record);
    }
}

fn container(
    component: Component,
    image: &str,
    resources: &ResourceRequirements,
    mounts: Vec<VolumeMount>,
    setup: Setup<'_>,
) -> Container {
    let image = with_registry(image, setup.image_mirror);
    let mut container = pods::container(component.as_str(), &image, resources, component.ports(), mounts);
    if component == Component::Gateway {
        container.image = Some(setup.agent_image.into());
        container.command = Some(vec![AGENT_IN_IMAGE.into(), component.to_string()]);
    }
    if setup.logs_json {
        let format = EnvVar { name: FORMAT_VARIABLE.into(), value: Some("json".into()), value_from: None };
        container.env.get_or_insert_default().push(format);
    }
    container
}

/// Returns the image's name with a registry. CRI-O refuses a short name that several registries might have.
fn with_registry(image: &str, mirror: Option<&str>) -> String {
    match mirror {
        _ if !Reference::split(image).registry.is_empty() => image.to_owned(),
        Some(mirror) => format!("{mirror}/{image}"),
        None if image.contains('/') => format!("docker.io/{image}"),
        None => format!("docker.io/library/{image}"),
    }
}

fn volumes_of(name: &InstanceName, instance: &Instance, component: Component) -> Volumes {
    let mut all = Volumes::default();
    if component != Component::Gateway {
        all.add("redisop-bin", BIN_DIR, volumes::on_disk());
        all.add("redisop-run", RUN_DIR, volumes::in_memory());
    }
    all.add("redisop-settings", SETTINGS_DIR, volumes::of_config_map(name.settings_config_map()));
    all.add("redisop-secrets", SECRETS_DIR, credentials(name, instance, component));
    if component == Component::Redis {
        all.add("redisop-pod", POD_DIR, memory_limit());
        match instance.storage {
            // The StatefulSet adds the volume of the pod's PVC.
            Some(_) => all.mounts.push(volumes::mount(DATA_VOLUME, DATA_DIR)),
            None => all.add(DATA_VOLUME, DATA_DIR, volumes::on_disk()),
        }
    }
    all
}

/// Returns the volume with those keys of the access Secret that the component needs.
fn credentials(name: &InstanceName, instance: &Instance, component: Component) -> Volume {
    let has_password = instance.password != Password::None;
    let keys: &[&str] = match component {
        Component::Haproxy => &[PROXY_ACCESS_FILE],
        Component::Gateway => &[GATEWAY_ACCESS_FILE],
        Component::Redis if has_password => &[ACCESS_FILE, PASSWORD_FILE],
        Component::Sentinel if has_password && instance.sentinels.need_password => &[ACCESS_FILE, PASSWORD_FILE],
        Component::Redis | Component::Sentinel => &[ACCESS_FILE],
    };
    let items = keys.iter().map(|&key| KeyToPath { key: key.into(), path: key.into(), mode: None });
    let secret = SecretProjection { name: name.access_secret(), items: Some(items.collect()), optional: None };
    let sources = vec![VolumeProjection { secret: Some(secret), ..Default::default() }];
    let projected = ProjectedVolumeSource { sources: Some(sources), default_mode: None };
    Volume { projected: Some(projected), ..Default::default() }
}

/// Returns the volume in which the agent reads [`MEMORY_LIMIT_ANNOTATION`].
fn memory_limit() -> Volume {
    let field_path = format!("metadata.annotations['{MEMORY_LIMIT_ANNOTATION}']");
    let field = ObjectFieldSelector { api_version: Some("v1".into()), field_path };
    let file = DownwardAPIVolumeFile { path: MEMORY_LIMIT_FILE.into(), field_ref: Some(field), ..Default::default() };
    let source = DownwardAPIVolumeSource { items: Some(vec![file]), default_mode: None };
    Volume { downward_api: Some(source), ..Default::default() }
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
