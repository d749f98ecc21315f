//! Where the pods of an instance may be scheduled.

use k8s_openapi::api::core::v1::{
    Affinity, NodeSelectorRequirement, NodeSelectorTerm, PodAffinityTerm, PodAntiAffinity, PodSpec,
    TopologySpreadConstraint, WeightedPodAffinityTerm,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use redisop_protocol::names::{Component, InstanceName};
use redisop_rollout::nodes::ReadinessLabel;

use crate::objects::matching;

/// Returns the preference for different nodes. Different shards have it too, but keeping the pods of one shard apart
/// weighs more.
pub fn across_nodes(name: &InstanceName, component: Component, shard: Option<u32>) -> Affinity {
    let mut terms = vec![apart(100, matching(name.group_selector(component, shard)))];
    terms.extend(shard.map(|_| apart(1, matching(name.component_selector(component)))));
    if component == Component::Gateway {
        // A drain of the master's node would otherwise also take the connections that the gateway is there to keep.
        terms.push(apart(50, matching(name.component_selector(Component::Redis))));
    }
    let preferred =
        PodAntiAffinity { preferred_during_scheduling_ignored_during_execution: Some(terms), ..Default::default() };
    Affinity { pod_anti_affinity: Some(preferred), ..Default::default() }
}

fn apart(weight: i32, selector: LabelSelector) -> WeightedPodAffinityTerm {
    let topology_key = "kubernetes.io/hostname".into();
    let term = PodAffinityTerm { topology_key, label_selector: Some(selector), ..Default::default() };
    WeightedPodAffinityTerm { weight, pod_affinity_term: term }
}

/// Returns the preference for different zones.
pub fn across_zones(name: &InstanceName, component: Component, shard: Option<u32>) -> TopologySpreadConstraint {
    TopologySpreadConstraint {
        topology_key: "topology.kubernetes.io/zone".into(),
        max_skew: 1,
        when_unsatisfiable: "ScheduleAnyway".into(),
        label_selector: Some(matching(name.group_selector(component, shard))),
        ..Default::default()
    }
}

/// Adds a node affinity for the readiness label. Without it, a pod that is moved off a node would be scheduled back
/// into the gap that it left.
pub fn require_label(pod: &mut PodSpec, ReadinessLabel { key, value }: &ReadinessLabel) {
    let operator = if value.is_some() { "In" } else { "Exists" };
    let values = value.clone().map(|value| vec![value]);
    let requirement = NodeSelectorRequirement { key: key.clone(), operator: operator.into(), values };
    let affinity = pod.affinity.get_or_insert_default().node_affinity.get_or_insert_default();
    let required = affinity.required_during_scheduling_ignored_during_execution.get_or_insert_default();
    if required.node_selector_terms.is_empty() {
        required.node_selector_terms.push(NodeSelectorTerm::default());
    }
    for term in &mut required.node_selector_terms {
        term.match_expressions.get_or_insert_default().push(requirement.clone());
    }
}
