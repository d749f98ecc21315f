//! Validates the settings of the Services, the NetworkPolicy and the PodMonitor.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::LazyLock;

use k8s_openapi::api::networking::v1::NetworkPolicyPeer;

use super::{MonitoringSpec, NetworkPolicySpec, Peer, RedisSpec, ServiceSpec};
use crate::findings::Findings;
use crate::labels;
use crate::shape::Shape;
use crate::spelling::{Choices, quoted};

const CLUSTER_IP: &str = "ClusterIP";
const TYPES: Choices = Choices(&[(CLUSTER_IP, &[]), ("NodePort", &[]), ("LoadBalancer", &[])]);

static PEER: LazyLock<Shape> = LazyLock::new(Shape::of::<NetworkPolicyPeer>);

/// How an instance is exposed: its Services, NetworkPolicy and PodMonitor.
#[derive(Clone, Debug, PartialEq)]
pub struct Reach {
    /// The master's Service, or the Service of a whole cluster.
    pub service: Service,
    pub replicas_service: Service,
    pub sentinel_service: Service,
    pub haproxy_service: Service,
    pub gateway_service: Service,
    pub network_policy: Option<Peers>,
    /// The labels of the PodMonitor. `None` if there is no PodMonitor.
    pub pod_monitor: Option<BTreeMap<String, String>>,
}

/// The validated settings of one Service. `kind` is its `type`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Service {
    pub kind: &'static str,
    pub annotations: BTreeMap<String, String>,
    pub source_ranges: Vec<String>,
}

/// Who the NetworkPolicy lets in.
#[derive(Clone, Debug, PartialEq)]
pub struct Peers {
    /// `None` lets in all pods of the namespace.
    pub clients: Option<Vec<NetworkPolicyPeer>>,
    pub monitors: Vec<NetworkPolicyPeer>,
}

impl Default for Service {
    fn default() -> Self {
        Self { kind: CLUSTER_IP, annotations: BTreeMap::new(), source_ranges: vec![] }
    }
}

impl Service {
    /// Returns true if the Service is a ClusterIP.
    pub fn is_internal(&self) -> bool {
        self.kind == CLUSTER_IP
    }
}

impl Reach {
    pub(super) fn resolve(spec: &RedisSpec, is_sharded: bool, findings: &mut Findings) -> Self {
        let mut resolve = |field: &str, given: Option<&ServiceSpec>, hands_out_pods: bool| {
            let service = given.map(|given| service(field, given, findings)).unwrap_or_default();
            if hands_out_pods && !service.is_internal() {
                findings.warn(&format!("{field}.type"), "clients are sent on to pods, and must reach their addresses");
            }
            service
        };
        let reach = Self {
            service: resolve("spec.service", spec.service.as_ref(), is_sharded),
            replicas_service: resolve("spec.replicasService", spec.replicas_service.as_ref(), false),
            sentinel_service: resolve(
                "spec.sentinel.service",
                spec.sentinel.as_ref().and_then(|sentinel| sentinel.service.as_ref()),
                true,
            ),
            haproxy_service: resolve(
                "spec.haproxy.service",
                spec.haproxy.as_ref().and_then(|haproxy| haproxy.service.as_ref()),
                false,
            ),
            gateway_service: resolve(
                "spec.gateway.service",
                spec.gateway.as_ref().and_then(|gateway| gateway.service.as_ref()),
                false,
            ),
            network_policy: spec.network_policy.as_ref().and_then(|given| network_policy(given, findings)),
            pod_monitor: spec.monitoring.as_ref().and_then(|given| pod_monitor(given, findings)),
        };
        if reach.pod_monitor.is_some() && reach.network_policy.as_ref().is_some_and(|peers| peers.monitors.is_empty()) {
            findings.warn("spec.networkPolicy.monitors", "the policy keeps Prometheus out; name it here");
        }
        reach
    }
}

fn service(field: &str, spec: &ServiceSpec, findings: &mut Findings) -> Service {
    let kind = spec.kind.as_ref().and_then(|given| findings.check(&format!("{field}.type"), TYPES.check(given)));
    labels::check_annotations(&format!("{field}.annotations"), spec.annotations.as_ref(), findings);
    let ranges_field = format!("{field}.loadBalancerSourceRanges");
    let source_ranges = spec.load_balancer_source_ranges.clone().unwrap_or_default();
    for (index, range) in source_ranges.iter().enumerate() {
        check_network(&format!("{ranges_field}[{index}]"), range, findings);
    }
    if !source_ranges.is_empty() && kind != Some("LoadBalancer") {
        findings.refuse(ranges_field, "only a load balancer has these; set type: LoadBalancer, or remove them");
    }
    Service {
        kind: kind.unwrap_or(CLUSTER_IP),
        annotations: spec.annotations.clone().unwrap_or_default(),
        source_ranges,
    }
}

fn check_network(field: &str, text: &str, findings: &mut Findings) {
    let parts = text.split_once('/').and_then(|(ip, bits)| ip.parse::<IpAddr>().ok().zip(bits.parse::<u8>().ok()));
    if parts.is_none_or(|(ip, bits)| bits > if ip.is_ipv4() { 32 } else { 128 }) {
        findings.refuse_once(field, format!("{} is no network; write it like 10.0.0.0/8 or fd00::/8", quoted(text)));
    }
}

fn network_policy(spec: &NetworkPolicySpec, findings: &mut Findings) -> Option<Peers> {
    let mut peers = |list: &str, given: &[Peer]| -> Vec<NetworkPolicyPeer> {
        let read =
            |(index, given): (usize, &Peer)| peer(&format!("spec.networkPolicy.{list}[{index}]"), given, findings);
        given.iter().enumerate().filter_map(read).collect()
    };
    let clients = spec.clients.as_ref().map(|given| peers("clients", given));
    let monitors = peers("monitors", spec.monitors.as_deref().unwrap_or_default());
    let is_on = spec.enabled.unwrap_or(false);
    if spec.enabled.is_none() && (clients.is_some() || !monitors.is_empty()) {
        findings.warn("spec.networkPolicy", "it is off, so everyone gets in; set enabled: true");
    }
    is_on.then_some(Peers { clients, monitors })
}

fn peer(field: &str, given: &Peer, findings: &mut Findings) -> Option<NetworkPolicyPeer> {
    let peer: NetworkPolicyPeer = PEER.decode(field, &given.0, findings)?;
    let selectors = [("podSelector", &peer.pod_selector), ("namespaceSelector", &peer.namespace_selector)];
    for (name, selector) in selectors {
        selector.iter().for_each(|selector| labels::check_selector(&format!("{field}.{name}"), selector, findings));
    }
    if let Some(block) = &peer.ip_block {
        check_network(&format!("{field}.ipBlock.cidr"), &block.cidr, findings);
    }
    if peer.ip_block.is_some() == selectors.iter().any(|(_, selector)| selector.is_some()) && !findings.has_fault(field)
    {
        findings.refuse(field, "give it podSelector, namespaceSelector or both, or else ipBlock");
    }
    Some(peer)
}

fn pod_monitor(spec: &MonitoringSpec, findings: &mut Findings) -> Option<BTreeMap<String, String>> {
    labels::check_labels("spec.monitoring.labels", spec.labels.as_ref(), findings);
    spec.pod_monitor.unwrap_or(false).then(|| spec.labels.clone().unwrap_or_default())
}
