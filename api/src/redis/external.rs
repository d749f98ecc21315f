//! Validates `spec.externalAccess`.

use std::net::IpAddr;
use std::ops::RangeInclusive;

use redisop_protocol::names::{Component, InstanceName, is_object_name};

use super::service::{self, LOCAL, NODE_PORT};
use super::{ExternalAccessSpec, Instance, Password, Service, ServiceSpec};
use crate::cluster::MOST_REPLICAS;
use crate::findings::Findings;
use crate::spelling::quoted;

pub(super) const FIELD: &str = "spec.externalAccess";
/// Stands for the name of each Service.
const PLACEHOLDER: &str = "{service}";
/// How many node ports come before those of the data pods.
const SHARED_PORTS: u32 = 2;
/// Each shard has room for all the pods that it may get, so that no port changes with the number of replicas.
const PORTS_OF_A_SHARD: u32 = MOST_REPLICAS + 1;

/// The validated `spec.externalAccess`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ExternalAccess {
    /// What the Services have in common.
    pub(super) common: Service,
    host: Option<String>,
    first_node_port: Option<u16>,
}

/// What an external Service leads to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ExternalTarget {
    /// The master, or any node of a cluster.
    Instance,
    Sentinels,
    Pod(String),
}

impl ExternalAccess {
    pub(super) fn resolve(spec: &ExternalAccessSpec, findings: &mut Findings) -> Self {
        let common = ServiceSpec {
            kind: spec.kind.clone(),
            annotations: spec.annotations.clone(),
            labels: spec.labels.clone(),
            load_balancer_source_ranges: spec.load_balancer_source_ranges.clone(),
            load_balancer_class: spec.load_balancer_class.clone(),
            external_traffic_policy: spec.external_traffic_policy.clone(),
            ..ServiceSpec::default()
        };
        let access = Self {
            common: Service::resolve(FIELD, &common, NODE_PORT, findings),
            host: spec.host.as_ref().map(|host| host.trim().to_ascii_lowercase()),
            first_node_port: service::node_port(&format!("{FIELD}.firstNodePort"), spec.first_node_port, findings),
        };
        if access.common.is_internal() {
            findings
                .refuse(format!("{FIELD}.type"), "a ClusterIP has no outside address; use NodePort or LoadBalancer");
        }
        if access.common.kind == NODE_PORT && access.common.external_traffic_policy == Some(LOCAL) {
            let message = "a port would answer only on its pod's node, and pods move; use Cluster, or load balancers";
            findings.refuse(format!("{FIELD}.externalTrafficPolicy"), message);
        }
        access.check_host(findings);
        access
    }

    fn check_host(&self, findings: &mut Findings) {
        let field = format!("{FIELD}.host");
        match &self.host {
            Some(host) if host.parse::<IpAddr>().is_err() && !is_object_name(&host.replace(PLACEHOLDER, "a")) => {
                findings
                    .refuse(field, format!("{} is no name or address; write it like redis.example.com", quoted(host)));
            }
            Some(host) if self.common.is_load_balancer() && !host.contains(PLACEHOLDER) => findings.refuse(
                field,
                format!(
                    "each load balancer has its own address; write it like {PLACEHOLDER}.example.com, or remove it"
                ),
            ),
            _ => {}
        }
    }

    /// Refuses the other settings of the instance with which outside clients would be unsafe, or could not connect.
    pub(super) fn check_with(&self, instance: &Instance, findings: &mut Findings) {
        if instance.password == Password::None {
            let message = "anyone outside could read and erase the data; set spec.auth.enabled: true, or remove this";
            findings.refuse(FIELD, message);
        } else if instance.count(Component::Sentinel) > 0 && !instance.sentinels.need_password {
            let message =
                "anyone outside could use up the Sentinels' connections; set spec.sentinel.auth.enabled: true";
            findings.refuse(FIELD, message);
        }
        match &instance.tls {
            None => findings.warn(FIELD, "passwords and data leave the cluster in the clear; set spec.tls.enabled: true"),
            Some(_) if self.host.is_none() && !self.common.is_load_balancer() => findings.refuse(
                format!("{FIELD}.host"),
                "the certificate cannot name whichever node a pod is on; give a name or an address that leads to the nodes",
            ),
            Some(_) => {}
        }
        let lets_none_in = instance
            .reach
            .network_policy
            .as_ref()
            .is_some_and(|peers| peers.clients.iter().flatten().all(|peer| peer.ip_block.is_none()));
        if lets_none_in {
            let message =
                "it keeps out the clients of spec.externalAccess; add an ipBlock with their or the nodes' addresses";
            findings.refuse("spec.networkPolicy.clients", message);
        }
        let Some(ports) = self.node_ports(instance) else { return };
        if *ports.end() > u16::MAX.into() {
            findings.refuse(format!("{FIELD}.firstNodePort"), "the ports after it would pass 65535; use a lower one");
        }
        for (field, service) in instance.reach.services() {
            if service.node_port.is_some_and(|port| ports.contains(&port.into())) {
                let message = format!("{FIELD} takes {} to {}; use another", ports.start(), ports.end());
                findings.refuse(format!("{field}.nodePort"), message);
            }
        }
    }

    fn node_ports(&self, instance: &Instance) -> Option<RangeInclusive<u32>> {
        let first = u32::from(self.first_node_port?);
        let of_pods =
            instance.sharding.as_ref().map_or(instance.data.count, |sharding| sharding.shards * PORTS_OF_A_SHARD);
        Some(first..=first + SHARED_PORTS + of_pods - 1)
    }

    /// Returns the settings of the Service with this name, which leads to `target`.
    pub fn service(&self, instance: &InstanceName, name: &str, target: &ExternalTarget) -> Service {
        let offset = match target {
            ExternalTarget::Instance => 0,
            ExternalTarget::Sentinels => 1,
            ExternalTarget::Pod(pod) => {
                let shard = instance.place(pod).map_or(0, |(shard, _)| shard);
                SHARED_PORTS + shard * PORTS_OF_A_SHARD + instance.ordinal(Component::Redis, pod).unwrap_or(0)
            }
        };
        let node_port = self.first_node_port.and_then(|first| (u32::from(first) + offset).try_into().ok());
        let mut service = Service { node_port, ..self.common.clone() };
        service.annotations.values_mut().for_each(|value| *value = value.replace(PLACEHOLDER, name));
        service
    }

    /// Returns the host that the spec gives for the Service with this name.
    pub fn host(&self, service: &str) -> Option<String> {
        self.host.as_ref().map(|host| host.replace(PLACEHOLDER, service))
    }
}
