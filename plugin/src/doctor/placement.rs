//! Whether the loss of one node or zone would leave an instance too few pods of a kind.

use std::collections::BTreeSet;

use redisop_api::budget::needed_for_failover;
use redisop_api::names::Component;
use redisop_topology::survey::Survey;
use serde_json::{Value, json};

use super::patient::{Patient, field};
use super::report::Section;
use super::report::Severity::Fragile;
use crate::status::ZONE;

pub fn check(
    patient: &Patient,
    survey: &Survey,
    component: Component,
    all_zones: Option<usize>,
    section: &mut Section<'_>,
) {
    let nodes: Vec<&String> = survey.of(component).filter_map(|pod| pod.node.as_ref()).collect();
    let (count, quorum) = (patient.instance.count(component), patient.instance.sentinels.tuning.quorum);
    let (needed, why) = match component {
        Component::Redis if patient.instance.is_durable() => (1, "Its loss takes every copy of the data out of reach"),
        Component::Redis => (1, "Its loss discards the data"),
        Component::Sentinel => (needed_for_failover(count, quorum), "Its loss leaves too few for a failover"),
        Component::Haproxy => (1, "Its loss cuts off every client of HAProxy"),
    };
    // Admission warns of those that are too few to spread.
    if needed >= count || nodes.len() < count as usize {
        return;
    }
    let zones: Vec<&String> = nodes.iter().filter_map(|node| patient.zones.get(*node)).collect();
    let crowded = |places: &[&String]| {
        let held = |place: &&String| ((*place).clone(), places.iter().filter(|each| *each == place).count());
        BTreeSet::from_iter(places).into_iter().map(held).find(|(_, held)| nodes.len() - held < needed as usize)
    };
    let (reason, key, place, held) = match (crowded(&nodes), crowded(&zones)) {
        (Some((node, held)), _) => ("OneNode", "kubernetes.io/hostname", format!("on the node {node}"), held),
        (_, Some((zone, held))) => ("OneZone", ZONE, format!("in the zone {zone}"), held),
        _ => return,
    };
    let what = format!("{held} of {} {component} pods are {place}", nodes.len());
    let are_too_few = |zones: usize| nodes.len() - nodes.len().div_ceil(zones.max(1)) < needed as usize;
    if key == ZONE && all_zones.is_some_and(are_too_few) {
        return section.note(&format!("{what}, and the cluster has too few zones to do better"));
    }
    let patch =
        patient.patch(&field(component, "podTemplate.spec.topologySpreadConstraints"), spread(patient, component, key));
    let fix = match patient.instance.storage.is_some() && component == Component::Redis {
        true => format!("{patch}, and then delete the claim of each replica that stays Pending"),
        false => patch,
    };
    section.add(Fragile, reason, what, why, fix);
}

/// A merge patch replaces a list, so the user's other constraints are repeated.
fn spread(patient: &Patient, component: Component, key: &str) -> Value {
    let pod = patient.instance.pods(component).and_then(|pods| pods.template.spec.as_ref());
    let given = pod.iter().flat_map(|pod| pod.topology_spread_constraints.iter().flatten());
    let ours = json!({
        "topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule",
        // Else a cordoned or reserved node counts as an empty place, and keeps pods pending.
        "nodeTaintsPolicy": "Honor",
        "labelSelector": {"matchLabels": patient.name.component_selector(component)},
    });
    given.filter(|each| each.topology_key != key).map(|each| json!(each)).chain([ours]).collect()
}
