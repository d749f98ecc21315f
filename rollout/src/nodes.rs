//! Sorts nodes into retiring ones, which pods should leave, and staying ones, which pods may move to.

use std::collections::BTreeMap;
use std::str::FromStr;

use k8s_openapi::api::core::v1::{Node, Taint, Toleration};
use kube::ResourceExt;

/// The taints of a node that is about to be emptied or shut down. Karpenter renamed its own in 1.0.
const DRAIN_TAINTS: [&str; 7] = [
    "ToBeDeletedByClusterAutoscaler",
    "karpenter.sh/disrupted",
    "karpenter.sh/disruption",
    "cloud.google.com/impending-node-termination",
    "aws-node-termination-handler/spot-itn",
    "aws-node-termination-handler/scheduled-maintenance",
    "aws-node-termination-handler/asg-lifecycle-termination",
];
const DOWN_TAINTS: [&str; 2] = ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];

/// The label of the nodes that stay: `key`, or `key=value`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReadinessLabel {
    pub key: String,
    pub value: Option<String>,
}

impl FromStr for ReadinessLabel {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (key, value) = text.split_once('=').map_or((text, None), |(key, value)| (key, Some(value)));
        if !redisop_api::is_label(key, value.unwrap_or_default()) {
            return Err("this is no label; write it like lifecycle-status=ready, or give only the key");
        }
        Ok(Self { key: key.to_owned(), value: value.map(str::to_owned) })
    }
}

/// Why a node is retiring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retiring {
    /// The node is cordoned or has a drain taint. Whoever drains it evicts its pods.
    Draining,
    /// The node lacks the readiness label. Only this controller moves its pods.
    Unlabelled,
}

/// The cluster's retiring and staying nodes, by name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Nodes {
    pub retiring: BTreeMap<String, Retiring>,
    /// The nodes that are up and not retiring, each with the taints that keep pods off it.
    pub staying: BTreeMap<String, Vec<Taint>>,
    /// Where each node is reached from outside: at its external address, or else at its internal one.
    pub addresses: BTreeMap<String, String>,
}

impl Nodes {
    /// Sorts the nodes. A node that is down but not retiring is in neither group.
    pub fn new<'a>(nodes: impl Iterator<Item = &'a Node>, label: Option<&ReadinessLabel>) -> Self {
        let mut sorted = Self::default();
        for node in nodes {
            let spec = node.spec.clone().unwrap_or_default();
            let has_taint = |keys: &[&str]| spec.taints.iter().flatten().any(|taint| keys.contains(&&*taint.key));
            let is_labelled = label.is_none_or(|ReadinessLabel { key, value }| {
                node.labels().get(key).is_some_and(|found| value.as_ref().is_none_or(|value| value == found))
            });
            sorted.addresses.extend(address(node).map(|address| (node.name_any(), address.clone())));
            if !is_labelled {
                sorted.retiring.insert(node.name_any(), Retiring::Unlabelled);
            } else if spec.unschedulable == Some(true) || has_taint(&DRAIN_TAINTS) {
                sorted.retiring.insert(node.name_any(), Retiring::Draining);
            } else if !has_taint(&DOWN_TAINTS) {
                let taints = spec.taints.iter().flatten().filter(|taint| taint.effect != "PreferNoSchedule");
                sorted.staying.insert(node.name_any(), taints.cloned().collect());
            }
        }
        sorted
    }

    /// The staying nodes that a pod with these tolerations may go to.
    pub fn open_to(&self, tolerations: &[Toleration]) -> Vec<&str> {
        let is_tolerated = |taint: &Taint| tolerations.iter().any(|toleration| tolerates(toleration, taint));
        self.staying.iter().filter(|(_, taints)| taints.iter().all(is_tolerated)).map(|(name, _)| &**name).collect()
    }

    /// Returns why the node is retiring, or `None` if it is not.
    pub fn retiring(&self, node: Option<&String>) -> Option<Retiring> {
        self.retiring.get(node?).copied()
    }
}

fn address(node: &Node) -> Option<&String> {
    let addresses = node.status.as_ref()?.addresses.as_ref()?;
    let of_type = |wanted: &str| addresses.iter().find(|each| each.type_ == wanted);
    of_type("ExternalIP").or_else(|| of_type("InternalIP")).map(|each| &each.address)
}

fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    let matches =
        |given: &Option<String>, actual: &str| given.as_ref().is_none_or(|given| given.is_empty() || given == actual);
    let has_value = toleration.operator.as_deref() == Some("Exists")
        || toleration.value.as_deref().unwrap_or_default() == taint.value.as_deref().unwrap_or_default();
    matches(&toleration.key, &taint.key) && matches(&toleration.effect, &taint.effect) && has_value
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_node_retires_by_cordon_taint_or_label() {
        let tainted = |key: &str| json!({"taints": [{"key": key, "effect": "NoSchedule"}]});
        let node = |(name, state, spec): (&str, &str, Value)| {
            serde_json::from_value(json!({"metadata": {"name": name, "labels": {"state": state}}, "spec": spec}))
                .unwrap()
        };
        let all: [Node; 8] = [
            ("autoscaler", "ready", tainted("ToBeDeletedByClusterAutoscaler")),
            ("pool", "ready", tainted("dedicated")),
            ("cordoned", "ready", json!({"unschedulable": true})),
            ("dead", "ready", tainted("node.kubernetes.io/unreachable")),
            ("karpenter", "ready", tainted("karpenter.sh/disrupted")),
            ("maintained", "ready", tainted("cloud.google.com/impending-node-termination")),
            ("spot", "ready", tainted("aws-node-termination-handler/spot-itn")),
            ("old", "decommissioning", json!({})),
        ]
        .map(node);
        let nodes = Nodes::new(all.iter(), Some(&"state=ready".parse().unwrap()));
        assert!(nodes.retiring.keys().eq(["autoscaler", "cordoned", "karpenter", "maintained", "old", "spot"]));
        assert_eq!(nodes.retiring["old"], Retiring::Unlabelled);
        let dedicated = Toleration { key: Some("dedicated".into()), ..Toleration::default() };
        assert_eq!((nodes.open_to(&[]), nodes.open_to(&[dedicated])), (vec![], vec!["pool"]));
        assert_eq!(Nodes::new(all.iter(), Some(&"state".parse().unwrap())).open_to(&[]), ["old"]);
        assert!("a b=c".parse::<ReadinessLabel>().unwrap_err().contains("no label"));
    }
}
