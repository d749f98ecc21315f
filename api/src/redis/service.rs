//! Validates the settings of one Service.

use std::collections::BTreeMap;
use std::net::IpAddr;

use super::ServiceSpec;
use crate::findings::Findings;
use crate::labels;
use crate::spelling::{Choices, quoted};

pub(super) const CLUSTER_IP: &str = "ClusterIP";
/// The type of a Service that every node opens a port for.
pub const NODE_PORT: &str = "NodePort";
/// The type of a Service that has an outside address of its own.
pub const LOAD_BALANCER: &str = "LoadBalancer";
pub(super) const LOCAL: &str = "Local";
const SINGLE_STACK: &str = "SingleStack";
const REQUIRE_DUAL_STACK: &str = "RequireDualStack";

const TYPES: Choices = Choices(&[(CLUSTER_IP, &[]), (NODE_PORT, &[]), (LOAD_BALANCER, &[])]);
const TRAFFIC_POLICIES: Choices = Choices(&[("Cluster", &[]), (LOCAL, &[])]);
const FAMILY_POLICIES: Choices = Choices(&[(SINGLE_STACK, &[]), ("PreferDualStack", &[]), (REQUIRE_DUAL_STACK, &[])]);
const FAMILIES: Choices = Choices(&[("IPv4", &[]), ("IPv6", &[])]);

/// The validated settings of one Service. `kind` is its `type`. An absent value is left to Kubernetes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Service {
    pub kind: &'static str,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub source_ranges: Vec<String>,
    pub load_balancer_class: Option<String>,
    pub node_port: Option<u16>,
    pub external_traffic_policy: Option<&'static str>,
    pub internal_traffic_policy: Option<&'static str>,
    pub ip_family_policy: Option<&'static str>,
    pub ip_families: Vec<&'static str>,
}

impl Default for Service {
    fn default() -> Self {
        Self {
            kind: CLUSTER_IP,
            labels: BTreeMap::new(),
            annotations: BTreeMap::new(),
            source_ranges: vec![],
            load_balancer_class: None,
            node_port: None,
            external_traffic_policy: None,
            internal_traffic_policy: None,
            ip_family_policy: None,
            ip_families: vec![],
        }
    }
}

impl Service {
    /// Validates the section `field` of a spec. `usual_kind` is the type of a Service that names none.
    pub(super) fn resolve(field: &str, spec: &ServiceSpec, usual_kind: &'static str, findings: &mut Findings) -> Self {
        let mut choose = |name: &str, given: Option<&String>, choices: &Choices| {
            findings.check(&format!("{field}.{name}"), choices.check(given?))
        };
        let families = spec.ip_families.iter().flatten().enumerate();
        let ip_families: Vec<&str> = families
            .filter_map(|(index, given)| choose(&format!("ipFamilies[{index}]"), Some(given), &FAMILIES))
            .collect();
        let service = Self {
            kind: choose("type", spec.kind.as_ref(), &TYPES).unwrap_or(usual_kind),
            labels: spec.labels.clone().unwrap_or_default(),
            annotations: spec.annotations.clone().unwrap_or_default(),
            source_ranges: spec.load_balancer_source_ranges.clone().unwrap_or_default(),
            load_balancer_class: spec.load_balancer_class.clone(),
            external_traffic_policy: choose(
                "externalTrafficPolicy",
                spec.external_traffic_policy.as_ref(),
                &TRAFFIC_POLICIES,
            ),
            internal_traffic_policy: choose(
                "internalTrafficPolicy",
                spec.internal_traffic_policy.as_ref(),
                &TRAFFIC_POLICIES,
            ),
            ip_family_policy: choose("ipFamilyPolicy", spec.ip_family_policy.as_ref(), &FAMILY_POLICIES)
                .or((ip_families.len() > 1).then_some(REQUIRE_DUAL_STACK)),
            ip_families,
            node_port: node_port(&format!("{field}.nodePort"), spec.node_port, findings),
        };
        labels::check_additions(field, spec.labels.as_ref(), spec.annotations.as_ref(), findings);
        service.check_values(field, findings);
        service.check_type(field, findings);
        service
    }

    /// Returns true if the Service is a ClusterIP.
    pub fn is_internal(&self) -> bool {
        self.kind == CLUSTER_IP
    }

    /// Returns true if the Service is a LoadBalancer.
    pub fn is_load_balancer(&self) -> bool {
        self.kind == LOAD_BALANCER
    }

    /// Refuses the settings that a Service of this type cannot have.
    fn check_type(&self, field: &str, findings: &mut Findings) {
        let of_load_balancers = [
            ("loadBalancerSourceRanges", !self.source_ranges.is_empty()),
            ("loadBalancerClass", self.load_balancer_class.is_some()),
        ];
        for (name, _) in of_load_balancers.iter().filter(|(_, is_set)| *is_set && !self.is_load_balancer()) {
            let message = "only a load balancer has this; set type: LoadBalancer, or remove it";
            findings.refuse(format!("{field}.{name}"), message);
        }
        let of_outside =
            [("nodePort", self.node_port.is_some()), ("externalTrafficPolicy", self.external_traffic_policy.is_some())];
        for (name, _) in of_outside.iter().filter(|(_, is_set)| *is_set && self.is_internal()) {
            let message = "a ClusterIP has no outside clients; set type to NodePort or LoadBalancer, or remove this";
            findings.refuse(format!("{field}.{name}"), message);
        }
    }

    fn check_values(&self, field: &str, findings: &mut Findings) {
        for (index, range) in self.source_ranges.iter().enumerate() {
            check_network(&format!("{field}.loadBalancerSourceRanges[{index}]"), range, findings);
        }
        if let Some(class) = self.load_balancer_class.as_ref().filter(|class| !labels::is_label(class, "")) {
            let message = format!("{} is no valid class; write it like example.com/internal", quoted(class));
            findings.refuse_once(&format!("{field}.loadBalancerClass"), message);
        }
        match self.ip_families[..] {
            [] | [_] => {}
            [first, second] if first != second && self.ip_family_policy != Some(SINGLE_STACK) => {}
            [first, second] if first != second => findings.refuse(
                format!("{field}.ipFamilyPolicy"),
                "SingleStack allows one of the ipFamilies; use RequireDualStack, or remove a family",
            ),
            _ => findings.refuse(format!("{field}.ipFamilies"), "a family is repeated; list each once"),
        }
        if self.internal_traffic_policy == Some(LOCAL) {
            let message = "clients on a node without such a pod get no answer, and pods move in every drain";
            findings.warn(&format!("{field}.internalTrafficPolicy"), message);
        }
    }

    /// Refuses the edits from this Service to `after` that Kubernetes would refuse.
    pub(crate) fn check_change(&self, field: &str, after: &Self, findings: &mut Findings) {
        if self.is_load_balancer() && after.is_load_balancer() && self.load_balancer_class != after.load_balancer_class
        {
            let message = "a load balancer keeps its class; set type: NodePort first, which gives up its address";
            findings.refuse(format!("{field}.loadBalancerClass"), message);
        }
        if let Some((before, _)) = self.ip_families.first().zip(after.ip_families.first()).filter(|(a, b)| a != b) {
            findings.refuse(
                format!("{field}.ipFamilies"),
                format!("a Service keeps its first family; list {before} first"),
            );
        } else if self.ip_families.is_empty() && !after.ip_families.is_empty() {
            let message = "a Service keeps its first family, so the one that it has now must come first";
            findings.warn(&format!("{field}.ipFamilies"), message);
        }
    }
}

/// Validates a port number, if one is given.
pub(super) fn port(field: &str, given: Option<i32>, findings: &mut Findings) -> Option<u16> {
    u16::try_from(findings.count(field, given, 0, 1..=u16::MAX.into())).ok().filter(|port| *port > 0)
}

/// As [`port`], for a port that every node opens.
pub(super) fn node_port(field: &str, given: Option<i32>, findings: &mut Findings) -> Option<u16> {
    let port = port(field, given, findings)?;
    if !(30000..=32767).contains(&port) {
        findings.warn(field, "Kubernetes allows 30000 to 32767, unless its --service-node-port-range says otherwise");
    }
    Some(port)
}

/// Refuses a text that is no network in CIDR notation.
pub(super) fn check_network(field: &str, text: &str, findings: &mut Findings) {
    let parts = text.split_once('/').and_then(|(ip, bits)| ip.parse::<IpAddr>().ok().zip(bits.parse::<u8>().ok()));
    if parts.is_none_or(|(ip, bits)| bits > if ip.is_ipv4() { 32 } else { 128 }) {
        findings.refuse_once(field, format!("{} is no network; write it like 10.0.0.0/8 or fd00::/8", quoted(text)));
    }
}
