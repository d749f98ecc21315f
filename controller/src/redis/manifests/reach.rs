//! The Services, the NetworkPolicy and the PodMonitor.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Service, ServiceSpec};
use k8s_openapi::api::networking::v1::{
    NetworkPolicy, NetworkPolicyIngressRule, NetworkPolicyPeer, NetworkPolicyPort, NetworkPolicySpec,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::api::{DynamicObject, ObjectMeta};
use redisop_api::redis::{self as api, Instance, Peers};
use redisop_protocol::names::{
    AGENT_PORT, CLUSTER_EXTERNAL_PORT, COMPONENT_LABEL, Component, HAPROXY_STATS_PORT, InstanceName, KIND_LABEL,
    NAME_LABEL, READ_PORT, REDIS_PORT, ROLE_LABEL, SENTINEL_EXTERNAL_PORT, SENTINEL_HOSTNAMES_PORT, SENTINEL_PORT,
    SITE_PORT,
};
use serde_json::json;

use super::Setup;
use crate::objects::{Kind, Object, matching, service_port};

/// Returns the body of a Service that selects all pods of the component.
pub fn service(name: &InstanceName, instance: &Instance, component: Component, wanted: &api::Service) -> Object {
    service_with(wanted, service_spec(name, instance, component, wanted))
}

/// Returns the body of the Sentinels' Service. With host names, it leads to their agents, which translate the replies.
pub fn sentinel_service(name: &InstanceName, instance: &Instance, setup: Setup<'_>) -> Object {
    let wanted = &instance.reach.sentinel_service;
    let mut spec = service_spec(name, instance, Component::Sentinel, wanted);
    if instance.reach.announces_hostnames && setup.has_current_agents {
        spec.ports = Some(vec![service_port("sentinel", SENTINEL_PORT, SENTINEL_HOSTNAMES_PORT)]);
    }
    service_with(wanted, spec)
}

/// Returns the body of a Service that selects the data pods with this role.
pub fn role_service(name: &InstanceName, instance: &Instance, role: &str, wanted: &api::Service) -> Object {
    let mut spec = service_spec(name, instance, Component::Redis, wanted);
    spec.selector.get_or_insert_default().insert(ROLE_LABEL.into(), role.into());
    service_with(wanted, spec)
}

/// Returns the body of the Service for the other site. A site without a master must answer too, so it ignores readiness.
pub fn site_service(name: &InstanceName, wanted: &api::Service) -> Object {
    let spec = ServiceSpec {
        selector: Some(name.component_selector(Component::Redis)),
        ports: Some(vec![service_port("site", SITE_PORT, SITE_PORT)]),
        publish_not_ready_addresses: Some(true),
        ..Default::default()
    };
    service_with(wanted, spec)
}

/// Returns the body of a headless Service, through which agents find each other before any pod is ready.
pub fn headless(name: &InstanceName, instance: &Instance, component: Component) -> Object {
    let plain = api::Service::default();
    let spec = ServiceSpec {
        cluster_ip: Some("None".into()),
        publish_not_ready_addresses: Some(true),
        ..service_spec(name, instance, component, &plain)
    };
    service_with(&plain, spec)
}

/// Returns the body of a Service with the selector and ports of `spec`, and with the user's settings.
pub fn service_with(wanted: &api::Service, spec: ServiceSpec) -> Object {
    let metadata = ObjectMeta {
        labels: Some(wanted.labels.clone()).filter(|labels| !labels.is_empty()),
        annotations: Some(wanted.annotations.clone()),
        ..Default::default()
    };
    let families = Vec::from_iter(wanted.ip_families.iter().map(ToString::to_string));
    let mut spec = ServiceSpec {
        type_: Some(wanted.kind.into()),
        load_balancer_source_ranges: Some(wanted.source_ranges.clone()).filter(|ranges| !ranges.is_empty()),
        load_balancer_class: wanted.load_balancer_class.clone(),
        external_traffic_policy: wanted.external_traffic_policy.map(str::to_owned),
        internal_traffic_policy: wanted.internal_traffic_policy.map(str::to_owned),
        ip_family_policy: wanted.ip_family_policy.map(str::to_owned),
        ip_families: Some(families).filter(|families| !families.is_empty()),
        ..spec
    };
    if let Some(first) = spec.ports.iter_mut().flatten().next() {
        first.node_port = wanted.node_port.map(i32::from);
    }
    Object::Service(Box::new(Service { metadata, spec: Some(spec), status: None }))
}

/// Returns the selector and the ports of a Service for all pods of the component.
pub fn service_spec(
    name: &InstanceName,
    instance: &Instance,
    component: Component,
    wanted: &api::Service,
) -> ServiceSpec {
    // HAProxy's statistics need no login, so only an internal Service exposes them.
    let own = component.ports().iter().filter(|(_, port)| wanted.is_internal() || *port != HAPROXY_STATS_PORT);
    let mut ports = Vec::from_iter(own.map(|&(name, port)| service_port(name, port, port)));
    if let Some(port) = instance.read_port().filter(|_| component == Component::Haproxy) {
        ports.push(service_port("read", port, READ_PORT));
    }
    ServiceSpec {
        selector: Some(name.component_selector(component)),
        ports: Some(ports),
        // A gateway can carry `CLIENT TRACKING ... REDIRECT` over only if it has both of the client's connections.
        session_affinity: (component == Component::Gateway).then(|| "ClientIP".into()),
        ..Default::default()
    }
}

/// Returns the kind and name of the NetworkPolicy and the PodMonitor, each with its body if it should exist.
pub fn optional(name: &InstanceName, instance: &Instance, setup: Setup<'_>) -> [(Kind, String, Option<Object>); 2] {
    let policy = instance.reach.network_policy.as_ref().map(|peers| network_policy(name, instance, peers, setup));
    let labels = instance.reach.pod_monitor.as_ref().filter(|_| setup.has_pod_monitors);
    let monitor = labels.map(|labels| pod_monitor(name, labels));
    [(Kind::NetworkPolicy, name.settings_config_map(), policy), (Kind::PodMonitor, name.settings_config_map(), monitor)]
}

fn pod_monitor(name: &InstanceName, labels: &BTreeMap<String, String>) -> Object {
    let copied = [(NAME_LABEL, "name"), (KIND_LABEL, "kind"), (COMPONENT_LABEL, "component")].map(|(label, target)| {
        let source = format!("__meta_kubernetes_pod_label_{}", label.replace(['.', '/'], "_"));
        json!({"action": "replace", "sourceLabels": [source], "targetLabel": target})
    });
    let endpoints = json!([{"port": "agent", "relabelings": copied}]);
    let spec = json!({"selector": matching(name.selector()), "podMetricsEndpoints": endpoints});
    let mut monitor = DynamicObject::new(&name.settings_config_map(), &Kind::PodMonitor.resource());
    monitor.metadata.labels = Some(labels.clone());
    Object::PodMonitor(Box::new(monitor.data(json!({"spec": spec}))))
}

fn client_ports(instance: &Instance) -> Vec<u16> {
    let mut ports = vec![REDIS_PORT, READ_PORT, SENTINEL_PORT];
    ports.extend(instance.reach.announces_hostnames.then_some(SENTINEL_HOSTNAMES_PORT));
    ports.extend(instance.reach.external.iter().flat_map(|_| [SENTINEL_EXTERNAL_PORT, CLUSTER_EXTERNAL_PORT]));
    ports
}

fn network_policy(name: &InstanceName, instance: &Instance, peers: &Peers, setup: Setup<'_>) -> Object {
    let own = matching(name.selector());
    let clients = peers.clients.clone().unwrap_or_else(|| vec![pods_in(None, LabelSelector::default())]);
    let mut rules = vec![
        NetworkPolicyIngressRule { from: Some(vec![pods_in(None, own.clone())]), ports: None },
        ingress(vec![controllers(setup.operator_namespace), all_agents()], &[AGENT_PORT]),
        ingress(clients, &client_ports(instance)),
        ingress(peers.monitors.clone(), &[AGENT_PORT, HAPROXY_STATS_PORT]),
    ];
    // A rule with an empty `from` would let everybody in.
    rules.retain(|rule| rule.from.as_ref().is_some_and(|from| !from.is_empty()));
    // The other site's addresses are not known here, and only it has the key.
    rules.extend(
        instance.peer_site.as_ref().map(|_| NetworkPolicyIngressRule { from: None, ..ingress(vec![], &[SITE_PORT]) }),
    );
    let spec = NetworkPolicySpec {
        pod_selector: Some(own),
        policy_types: Some(vec!["Ingress".into()]),
        ingress: Some(rules),
        egress: None,
    };
    Object::NetworkPolicy(Box::new(NetworkPolicy { spec: Some(spec), ..Default::default() }))
}

fn ingress(from: Vec<NetworkPolicyPeer>, ports: &[u16]) -> NetworkPolicyIngressRule {
    let ports = ports.iter().map(|&port| NetworkPolicyPort {
        port: Some(IntOrString::Int(port.into())),
        protocol: Some("TCP".into()),
        end_port: None,
    });
    NetworkPolicyIngressRule { from: Some(from), ports: Some(ports.collect()) }
}

/// Returns the peer for these pods. Without `namespaces`, they are in the policy's own namespace.
fn pods_in(namespaces: Option<LabelSelector>, pods: LabelSelector) -> NetworkPolicyPeer {
    NetworkPolicyPeer { namespace_selector: namespaces, pod_selector: Some(pods), ip_block: None }
}

fn controllers(namespace: &str) -> NetworkPolicyPeer {
    let namespace = [("kubernetes.io/metadata.name".into(), namespace.into())];
    let labels = [("app.kubernetes.io/name".into(), "redisop".into()), (COMPONENT_LABEL.into(), "controller".into())];
    pods_in(Some(matching(namespace.into())), matching(labels.into()))
}

/// Returns the agents of all instances: an agent must learn when a peer's old IP belongs to another instance.
fn all_agents() -> NetworkPolicyPeer {
    let has_kind = LabelSelectorRequirement { key: KIND_LABEL.into(), operator: "Exists".into(), values: None };
    let agents = LabelSelector { match_expressions: Some(vec![has_kind]), match_labels: None };
    pods_in(Some(LabelSelector::default()), agents)
}
