//! `spec.gateway`, validated.

use std::time::Duration;

use redisop_protocol::gateway::GatewayTuning;
use redisop_protocol::names::Component;

use super::instance::MOST_PODS;
use super::pods::{Pods, PodsSpec};
use super::{GatewaySpec, built_in};
use crate::findings::Findings;
use crate::pdb;

const SHORTEST_HOLD: Duration = Duration::from_secs(1);
const LONGEST_HOLD: Duration = Duration::from_secs(3600);

/// The validated `spec.gateway` of an instance that has the gateway enabled.
#[derive(Clone, Debug, PartialEq)]
pub struct Gateway {
    /// Their image is empty, since they run the operator's own.
    pub pods: Pods,
    pub tuning: GatewayTuning,
}

impl Gateway {
    /// Validates the spec even if it is off, so that switching it on brings no surprise.
    pub(super) fn resolve(spec: &GatewaySpec, data: &Pods, findings: &mut Findings) -> Option<Self> {
        let enabled = spec.enabled.unwrap_or(false);
        let count = findings.count("spec.gateway.replicas", spec.replicas, built_in::GATEWAY_REPLICAS, 1..=MOST_PODS);
        let running = if enabled && data.count > 0 { count } else { 0 };
        let pdb = pdb::resolve("spec.gateway.pdb", &spec.pdb.clone().unwrap_or_default(), running, 1, findings);
        let hold_timeout =
            findings.duration("spec.gateway.holdTimeout", spec.hold_timeout.as_ref(), SHORTEST_HOLD..=LONGEST_HOLD);
        let tuning = GatewayTuning {
            hold_timeout: hold_timeout.unwrap_or(built_in::HOLD_TIMEOUT),
            max_connections: findings.count(
                "spec.gateway.maxConnections",
                spec.max_connections,
                built_in::GATEWAY_CONNECTIONS,
                1..=100_000,
            ),
        };
        let pods = PodsSpec { image: None, resources: spec.resources.as_ref(), template: spec.pod_template.as_ref() };
        let pods = Pods::resolve(Component::Gateway, pods, "", running, pdb, findings);
        enabled.then_some(Self { pods, tuning })
    }
}
