//! The Services of `spec.announce` and `spec.externalAccess`, most of which lead to a single pod.
//!
//! A host name is that of a Service, and not the pod's own in DNS. A Service keeps its address when the pod is replaced,
//! so no cached answer sends a client to an address that the pod has left.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::ServiceSpec;
use redisop_api::redis::{ExternalTarget, Instance, Service};
use redisop_protocol::names::{
    CLUSTER_EXTERNAL_PORT, Component, InstanceName, REDIS_PORT, ROLE_LABEL, SENTINEL_EXTERNAL_PORT, SENTINEL_PORT,
    external_twin,
};

use super::reach::{service_spec, service_with};
use crate::objects::{Kind, Object, ObjectKey, complete, service_port};

/// The label that a StatefulSet gives each of its pods.
const POD_NAME_LABEL: &str = "statefulset.kubernetes.io/pod-name";

/// Returns the data pods that clients may be sent on to: those of the spec, and those that still run. A stopped instance
/// keeps the pods that have one of the `existing` Services, so that it comes back at the same addresses.
pub fn announced_pods<'a>(
    name: &InstanceName,
    instance: &Instance,
    running: impl Iterator<Item = &'a String>,
    existing: &[String],
) -> BTreeSet<String> {
    let ordinals = || 0..instance.data.count;
    let planned: Vec<String> = match &instance.sharding {
        _ if instance.data.count == 0 => existing.iter().filter_map(|service| pod_of(name, service)).collect(),
        Some(sharding) => {
            (0..sharding.shards).flat_map(|shard| ordinals().map(move |each| name.shard_pod(shard, each))).collect()
        }
        None if instance.count(Component::Sentinel) == 0 => return BTreeSet::new(),
        None => ordinals().map(|each| name.pod(Component::Redis, each)).collect(),
    };
    running.cloned().chain(planned).collect()
}

/// Returns the pod that a Service of this name would lead to.
fn pod_of(name: &InstanceName, service: &str) -> Option<String> {
    let pod = service.strip_suffix(&external_twin("")).unwrap_or(service);
    name.ordinal(Component::Redis, pod).map(|_| pod.to_owned())
}

/// Returns true if the object is one of the Services of `spec.externalAccess`.
pub fn is_external(name: &InstanceName, key: &ObjectKey) -> bool {
    key.kind == Kind::Service && key.name != name.name && key.name.ends_with(&external_twin(""))
}

/// Returns the name and the target of each Service that `spec.externalAccess` needs for these pods.
pub fn external_targets(name: &InstanceName, pods: &BTreeSet<String>) -> Vec<(String, ExternalTarget)> {
    let mut targets = vec![(name.external_service(), ExternalTarget::Instance)];
    if name.kind.is_redis() && !pods.is_empty() {
        targets.push((external_twin(&name.of(Component::Sentinel)), ExternalTarget::Sentinels));
    }
    targets.extend(pods.iter().map(|pod| (external_twin(pod), ExternalTarget::Pod(pod.clone()))));
    targets
}

/// Like [`super::wanted`], for the Services that lead to these pods. Those of `existing` that no longer should are
/// listed for deletion.
pub fn wanted(
    name: &InstanceName,
    uid: &str,
    instance: &Instance,
    pods: &BTreeSet<String>,
    existing: &[String],
) -> BTreeMap<ObjectKey, Option<Object>> {
    let shared = [name.external_service(), external_twin(&name.of(Component::Sentinel))];
    let earlier = existing.iter().filter(|service| shared.contains(service) || pod_of(name, service).is_some());
    let mut bodies: BTreeMap<String, Option<Object>> = earlier.map(|service| (service.clone(), None)).collect();
    for pod in pods.iter().filter(|_| instance.reach.announces_hostnames) {
        bodies.insert(pod.clone(), Some(service_with(&Service::default(), to_pod(name, pod, REDIS_PORT))));
    }
    if let Some(external) = &instance.reach.external {
        for (service, target) in external_targets(name, pods) {
            let settings = external.service(name, &service, &target);
            bodies.insert(service, Some(service_with(&settings, external_spec(name, instance, &target, &settings))));
        }
    }
    let manifest = |(service, body): (String, Option<Object>)| {
        let key = ObjectKey::new(Kind::Service, service);
        (key.clone(), body.map(|body| complete(body, &key, name, uid, None)))
    };
    bodies.into_iter().map(manifest).collect()
}

/// Like the pod's own address, the Service leads there whether or not the pod is ready.
fn to_pod(name: &InstanceName, pod: &str, target_port: u16) -> ServiceSpec {
    let mut selector = name.component_selector(Component::Redis);
    selector.insert(POD_NAME_LABEL.into(), pod.into());
    ServiceSpec {
        selector: Some(selector),
        ports: Some(vec![service_port("redis", REDIS_PORT, target_port)]),
        publish_not_ready_addresses: Some(true),
        ..Default::default()
    }
}

fn external_spec(name: &InstanceName, instance: &Instance, target: &ExternalTarget, settings: &Service) -> ServiceSpec {
    let of = |component: Component| service_spec(name, instance, component, settings);
    match (target, instance.sharding.is_some()) {
        (ExternalTarget::Pod(pod), true) => to_pod(name, pod, CLUSTER_EXTERNAL_PORT),
        (ExternalTarget::Pod(pod), false) => to_pod(name, pod, REDIS_PORT),
        (ExternalTarget::Sentinels, _) => {
            let ports = Some(vec![service_port("sentinel", SENTINEL_PORT, SENTINEL_EXTERNAL_PORT)]);
            ServiceSpec { ports, ..of(Component::Sentinel) }
        }
        (ExternalTarget::Instance, true) => {
            let ports = Some(vec![service_port("redis", REDIS_PORT, CLUSTER_EXTERNAL_PORT)]);
            ServiceSpec { ports, ..of(Component::Redis) }
        }
        (ExternalTarget::Instance, false) => instance.preferred_proxy().map(of).unwrap_or_else(|| {
            let mut spec = of(Component::Redis);
            spec.selector.get_or_insert_default().insert(ROLE_LABEL.into(), "master".into());
            spec
        }),
    }
}
