//! Checks whether losing one node or zone would leave an instance with too few pods of a component.

use std::collections::BTreeSet;

use redisop_protocol::names::{Component, SHARD_LABEL};
use redisop_protocol::sentinel::needed_for_failover;
use redisop_topology::pod_set::{PodSet, PodView};
use serde_json::{Value, json};

use super::fix::Fix;
use super::report::Section;
use super::report::Severity::Fragile;
use super::subject::{Subject, field, pods_of};
use crate::status::ZONE;

/// Reports a node or zone that holds too many of the component's pods. `pod_set` holds the pods that share one master.
pub fn check(
    subject: &Subject,
    pod_set: &PodSet,
    component: Component,
    all_zones: Option<usize>,
    section: &mut Section<'_>,
) {
    let nodes: Vec<&String> = pod_set.of(component).filter_map(|pod| pod.node.as_ref()).collect();
    let (count, quorum) = (subject.instance.count(component), subject.instance.sentinels.tuning.quorum);
    let (needed, why) = match component {
        Component::Redis if subject.instance.is_durable() => (1, "Its loss takes every copy of the data out of reach"),
        Component::Redis => (1, "Its loss discards the data"),
        Component::Sentinel => (needed_for_failover(count, quorum), "Its loss leaves too few for a failover"),
        Component::Haproxy => (1, "Its loss cuts off every client of HAProxy"),
        Component::Gateway => (1, "Its loss cuts off every client of the gateway"),
    };
    // Admission already warns about a component that has too few pods to spread.
    if needed >= count || nodes.len() < count as usize {
        return;
    }
    let zones: Vec<&String> = nodes.iter().filter_map(|node| subject.zones.get(*node)).collect();
    let crowded = |places: &[&String]| {
        let held = |place: &&String| ((*place).clone(), places.iter().filter(|each| *each == place).count());
        BTreeSet::from_iter(places).into_iter().map(held).find(|(_, held)| nodes.len() - held < needed as usize)
    };
    let (reason, key, place, held) = match (crowded(&nodes), crowded(&zones)) {
        (Some((node, held)), _) => ("OneNode", "kubernetes.io/hostname", format!("on the node {node}"), held),
        (_, Some((zone, held))) => ("OneZone", ZONE, format!("in the zone {zone}"), held),
        _ => return,
    };
    let shard = pod_set.pods.first().and_then(|pod| pod.shard);
    let what = format!("{held} of {} {} are {place}", nodes.len(), pods_of(component, pod_set));
    let are_too_few = |zones: usize| nodes.len() - nodes.len().div_ceil(zones.max(1)) < needed as usize;
    if key == ZONE && all_zones.is_some_and(are_too_few) {
        return section.note(&format!("{what}, and the cluster has too few zones to do better"));
    }
    let change =
        (field(component, "podTemplate.spec.topologySpreadConstraints"), spread(subject, component, shard, key));
    let has_pvcs = subject.instance.storage.is_some() && component == Component::Redis;
    let then = if has_pvcs { ", and then delete the PVC of each replica that stays Pending" } else { "" };
    let fix = Fix::patch(&subject.name, [vec![change]], then);
    section.add(Fragile, reason, what, why, fix);
}

/// Reports a node that holds at least half of a RedisCluster's masters. Promoting a replica needs the votes of a
/// majority of the masters.
pub fn check_masters(subject: &Subject, pod_set: &PodSet, section: &mut Section<'_>) {
    let masters: Vec<&PodView> =
        pod_set.pods.iter().filter(|pod| pod.shard.is_some() && pod_set.is_master(pod)).collect();
    let beside = |master: &PodView| masters.iter().filter(|other| other.node == master.node).count();
    let crowded = masters.iter().filter(|master| beside(master) * 2 >= masters.len() && masters.len() > 2);
    let has_way_out =
        |master: &&&PodView| pod_set.pods.iter().any(|pod| pod.shard == master.shard && pod.node != master.node);
    if let Some(master) = crowded.clone().find(has_way_out).or(crowded.clone().next()) {
        let (node, name) = (master.node.as_deref().unwrap_or_default(), &subject.name);
        section.add(
            Fragile,
            "MastersOnOneNode",
            format!("{} of {} masters are on the node {node}", beside(master), masters.len()),
            "Its loss leaves too few to vote, and their slots wait until the Node is deleted or tainted out-of-service",
            format!(
                "kubectl redisop failover {} -n {} --shard {}",
                name.name,
                name.namespace,
                master.shard.unwrap_or(0)
            ),
        );
    }
}

/// Builds topology spread constraints that spread the pods by `key`. A merge patch replaces the whole list, so the
/// result repeats the user's other constraints.
fn spread(subject: &Subject, component: Component, shard: Option<u32>, key: &str) -> Value {
    let pod = subject.instance.pods(component).and_then(|pods| pods.template.spec.as_ref());
    let given = pod.iter().flat_map(|pod| pod.topology_spread_constraints.iter().flatten());
    let mut ours = json!({
        "topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule",
        // Otherwise a cordoned or tainted node counts as an empty topology domain, and keeps pods Pending.
        "nodeTaintsPolicy": "Honor",
        "labelSelector": {"matchLabels": subject.name.component_selector(component)},
    });
    if shard.is_some() {
        ours["matchLabelKeys"] = json!([SHARD_LABEL]);
    }
    given.filter(|each| each.topology_key != key).map(|each| json!(each)).chain([ours]).collect()
}
