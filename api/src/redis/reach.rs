//! Validates the settings of the Services, the NetworkPolicy and the PodMonitor.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use k8s_openapi::api::networking::v1::NetworkPolicyPeer;

use super::external::{self, ExternalAccess};
use super::peer_site::{self, PeerSite};
use super::service::{CLUSTER_IP, Service, check_network};
use super::{MonitoringSpec, NetworkPolicySpec, Peer, RedisSpec, ServiceSpec};
use crate::findings::Findings;
use crate::labels;
use crate::shape::Shape;
use crate::spelling::Choices;

const HOSTNAME: &str = "Hostname";
const ANNOUNCED: Choices = Choices(&[("Address", &["ip"]), (HOSTNAME, &["hostnames"])]);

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
    /// Present with `spec.peerSite`.
    pub site_service: Option<Service>,
    /// Sentinels and cluster nodes give clients host names, and not addresses.
    pub announces_hostnames: bool,
    pub external: Option<ExternalAccess>,
    pub network_policy: Option<Peers>,
    /// The labels of the PodMonitor. `None` if there is no PodMonitor.
    pub pod_monitor: Option<BTreeMap<String, String>>,
}

/// Who the NetworkPolicy lets in.
#[derive(Clone, Debug, PartialEq)]
pub struct Peers {
    /// `None` lets in all pods of the namespace.
    pub clients: Option<Vec<NetworkPolicyPeer>>,
    pub monitors: Vec<NetworkPolicyPeer>,
}

impl Reach {
    pub(super) fn resolve(spec: &RedisSpec, is_sharded: bool, findings: &mut Findings) -> Self {
        let mut resolve = |field: &str, given: Option<&ServiceSpec>, hands_out_pods: bool| {
            let service = given.map(|given| Service::resolve(field, given, CLUSTER_IP, findings)).unwrap_or_default();
            if hands_out_pods && !service.is_internal() {
                let message =
                    "clients are sent on to pods, and must reach their addresses; for others, use spec.externalAccess";
                findings.warn(&format!("{field}.type"), message);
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
            site_service: PeerSite::service(spec, findings),
            announces_hostnames: spec
                .announce
                .as_ref()
                .is_some_and(|given| findings.check("spec.announce", ANNOUNCED.check(given)) == Some(HOSTNAME)),
            external: spec.external_access.as_ref().map(|given| ExternalAccess::resolve(given, findings)),
            network_policy: spec.network_policy.as_ref().and_then(|given| network_policy(given, findings)),
            pod_monitor: spec.monitoring.as_ref().and_then(|given| pod_monitor(given, findings)),
        };
        if reach.pod_monitor.is_some() && reach.network_policy.as_ref().is_some_and(|peers| peers.monitors.is_empty()) {
            findings.warn("spec.networkPolicy.monitors", "the policy keeps Prometheus out; name it here");
        }
        reach.check_node_ports(findings);
        reach
    }

    /// Returns each Service that the spec can configure, with its field.
    pub(crate) fn services(&self) -> impl Iterator<Item = (&'static str, &Service)> {
        [
            ("spec.service", &self.service),
            ("spec.replicasService", &self.replicas_service),
            ("spec.sentinel.service", &self.sentinel_service),
            ("spec.haproxy.service", &self.haproxy_service),
            ("spec.gateway.service", &self.gateway_service),
        ]
        .into_iter()
        .chain(self.site_service.iter().map(|service| (peer_site::SERVICE, service)))
        .chain(self.external.iter().map(|access| (external::FIELD, &access.common)))
    }

    fn check_node_ports(&self, findings: &mut Findings) {
        let mut taken: BTreeMap<u16, &str> = BTreeMap::new();
        for (field, port) in self.services().filter_map(|(field, service)| Some((field, service.node_port?))) {
            if let Some(other) = taken.insert(port, field) {
                findings.refuse(format!("{field}.nodePort"), format!("{other} has {port} too; use another"));
            }
        }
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
