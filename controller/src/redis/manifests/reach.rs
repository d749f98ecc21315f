//! The Services, the NetworkPolicy and the PodMonitor.

use redisop_api::redis::{Instance, Peers, Service};
use redisop_protocol::names::{
    AGENT_PORT, COMPONENT_LABEL, Component, HAPROXY_STATS_PORT, InstanceName, KIND_LABEL, NAME_LABEL, READ_PORT,
    REDIS_PORT, SENTINEL_PORT,
};
use serde_json::{Value, json};

use super::Setup;
use crate::objects::Kind;

/// Returns the body of a Service that selects all pods of the component.
pub fn service(name: &InstanceName, instance: &Instance, component: Component, wanted: &Service) -> Value {
    let port = |name: &str, port: u16, target: u16| json!({"name": name, "port": port, "targetPort": target, "protocol": "TCP"});
    // HAProxy's statistics need no login, so only an internal Service exposes them.
    let own = component.ports().iter().filter(|(_, port)| wanted.is_internal() || *port != HAPROXY_STATS_PORT);
    let reads =
        instance.read_port().filter(|_| component == Component::Haproxy).map(|read| port("read", read, READ_PORT));
    let ports: Vec<Value> = own.map(|(name, number)| port(name, *number, *number)).chain(reads).collect();
    let mut service =
        json!({"spec": {"type": wanted.kind, "selector": name.component_selector(component), "ports": ports}});
    if !wanted.source_ranges.is_empty() {
        service["spec"]["loadBalancerSourceRanges"] = json!(wanted.source_ranges);
    }
    if !wanted.annotations.is_empty() {
        service["metadata"] = json!({"annotations": wanted.annotations});
    }
    service
}

/// Returns the body of a headless Service, through which agents find each other before any pod is ready.
pub fn headless(name: &InstanceName, instance: &Instance, component: Component) -> Value {
    let mut service = service(name, instance, component, &Service::default());
    service["spec"]["clusterIP"] = "None".into();
    service["spec"]["publishNotReadyAddresses"] = true.into();
    service
}

/// Returns the kind and name of the NetworkPolicy and the PodMonitor, each with its body if it should exist.
pub fn optional(name: &InstanceName, instance: &Instance, setup: Setup<'_>) -> [(Kind, String, Option<Value>); 2] {
    let policy = instance.reach.network_policy.as_ref().map(|peers| network_policy(name, peers, setup));
    let monitor = instance.reach.pod_monitor.as_ref().filter(|_| setup.has_pod_monitors).map(|labels| {
        let copied = [(NAME_LABEL, "name"), (KIND_LABEL, "kind"), (COMPONENT_LABEL, "component")].map(|(label, target)| {
            let source = format!("__meta_kubernetes_pod_label_{}", label.replace(['.', '/'], "_"));
            json!({"action": "replace", "sourceLabels": [source], "targetLabel": target})
        });
        let endpoints = json!([{"port": "agent", "relabelings": copied}]);
        json!({"metadata": {"labels": labels}, "spec": {"selector": {"matchLabels": name.selector()}, "podMetricsEndpoints": endpoints}})
    });
    [(Kind::NetworkPolicy, name.settings_config_map(), policy), (Kind::PodMonitor, name.settings_config_map(), monitor)]
}

fn network_policy(name: &InstanceName, peers: &Peers, setup: Setup<'_>) -> Value {
    let own = json!({"matchLabels": name.selector()});
    let ports =
        |numbers: &[u16]| -> Value { numbers.iter().map(|port| json!({"port": port, "protocol": "TCP"})).collect() };
    let operator = json!({
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": setup.operator_namespace}},
        "podSelector": {"matchLabels": {"app.kubernetes.io/name": "redisop", COMPONENT_LABEL: "controller"}},
    });
    // Agents of all instances may connect: an agent must learn when a peer's old IP belongs to another instance.
    let agents = json!({"namespaceSelector": {}, "podSelector": {"matchExpressions": [{"key": KIND_LABEL, "operator": "Exists"}]}});
    let clients = peers.clients.as_ref().map_or_else(|| json!([{"podSelector": {}}]), |clients| json!(clients));
    let rules = [
        json!({"from": [{"podSelector": own}]}),
        json!({"from": [operator, agents], "ports": ports(&[AGENT_PORT])}),
        json!({"from": clients, "ports": ports(&[REDIS_PORT, READ_PORT, SENTINEL_PORT])}),
        json!({"from": peers.monitors, "ports": ports(&[AGENT_PORT, HAPROXY_STATS_PORT])}),
    ];
    // A rule with an empty `from` would let everybody in.
    let rules: Vec<Value> = rules.into_iter().filter(|rule| rule["from"] != json!([])).collect();
    json!({"spec": {"podSelector": own, "policyTypes": ["Ingress"], "ingress": rules}})
}
