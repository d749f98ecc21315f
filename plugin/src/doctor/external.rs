//! Checks an external StatefulSet: its problems, its placement, and the effect of a drain.

use redisop_rollout::external::health::Health;
use redisop_rollout::external::pod::ExternalPod;
use redisop_rollout::external::set::ExternalSet;

use super::report::Severity::{Fragile, Wrong};
use super::report::{Report, Section};
use crate::externals::Visit;

fn pods_on<'a>(external: &'a ExternalSet, node: &str) -> Vec<&'a ExternalPod> {
    external.pods.iter().filter(|pod| pod.node.as_deref() == Some(node)).collect()
}

/// Returns true if the StatefulSet has a pod on the node, or if its pods could not be read.
pub fn may_be_on(visit: &Visit, node: &str) -> bool {
    !visit.external.as_ref().is_ok_and(|external| pods_on(external, node).is_empty())
}

/// Reports the StatefulSet's problems, plus the risks of draining the node `drained` or, without one, of its placement.
pub fn check(visit: &Visit, drained: Option<&str>, report: &mut Report) {
    let mut section = report.about(format!("{} {}", visit.name.kind, visit.name));
    let health = visit.external.as_ref().map(ExternalSet::health).unwrap_or_default();
    let why =
        if drained.is_some() { "The drain may take the last good copy" } else { "Restarts and moves wait for it" };
    let troubles = health.troubles.iter().map(|trouble| &trouble.problem);
    for problem in troubles.chain(visit.external.as_ref().err()).chain(&visit.switched_off) {
        section.add(Wrong, problem.reason, problem.message.clone(), why, problem.next_step.clone());
    }
    match (&visit.external, drained) {
        (Ok(external), Some(node)) => check_drain(external, &health, node, &mut section),
        (Ok(external), None) => check_layout(external, &health, &mut section),
        (Err(_), _) => {}
    }
}

fn check_layout(external: &ExternalSet, health: &Health, section: &mut Section<'_>) {
    if let Some(node) = external.pods.first().and_then(|pod| pod.node.as_deref())
        && pods_on(external, node).len() == external.replicas
    {
        let fix = "Run several pods, with a pod anti-affinity in their template".to_owned();
        section.add(Fragile, "OneNode", format!("every pod is on {node}"), "Its drain or loss means downtime", fix);
    }
    if external.replicas > 1 && health.leader().is_some() && health.successors().is_empty() {
        let (why, fix) =
            ("The leader can neither restart nor leave its node", "Have a replica that streams and may be promoted");
        section.add(Fragile, "NoSuccessor", health.why_no_successor(), why, fix.to_owned());
    }
}

fn check_drain(external: &ExternalSet, health: &Health, node: &str, section: &mut Section<'_>) {
    let here: Vec<&str> = pods_on(external, node).iter().map(|pod| pod.name.as_str()).collect();
    if external.replicas == 1 {
        let why = if external.data_at_stake().is_some() {
            "It has no PVC, so its data goes with it"
        } else {
            "Clients wait until it has moved"
        };
        return section.add(
            Fragile,
            "TooFewLeft",
            format!("{} is the only pod", here.concat()),
            why,
            "Add a replica first".to_owned(),
        );
    }
    if let Some(leader) = health.leader().filter(|leader| here.contains(leader)) {
        let fix = format!("kubectl cordon {node}, and wait until another pod is the primary");
        section.add(
            Fragile,
            "LeaderOnNode",
            format!("the primary {leader} runs there"),
            "A drain may evict it before it has handed over",
            fix,
        );
    }
    if here.len() > 1 {
        let fix = "Cordon the node, and move one at a time with kubectl redisop restart --pod".to_owned();
        let why = "Unless the set has a PDB, a drain takes them at once";
        section.add(Fragile, "TooFewLeft", format!("{} are there together", here.join(", ")), why, fix);
    }
}

#[cfg(test)]
mod tests {
    use redisop_rollout::external::fixtures::{cockroach, patroni};

    use super::*;

    fn reasons(external: ExternalSet, node: Option<&str>) -> Vec<String> {
        let mut report = Report::new(1, None);
        check(&Visit { name: external.name.clone(), external: Ok(external), switched_off: None }, node, &mut report);
        report.findings.into_iter().map(|finding| finding.reason).collect()
    }

    #[test]
    fn fragile_layouts_and_unsafe_drains_are_named() {
        assert!([None, Some("node1")].into_iter().all(|node| reasons(patroni(|_| {}), node).is_empty()));
        assert_eq!(reasons(patroni(|_| {}), Some("node0")), ["LeaderOnNode"]);
        assert_eq!(reasons(patroni(|all| all["config"]["synchronous_mode"] = true.into()), None), ["NoSuccessor"]);
        assert_eq!(
            reasons(patroni(|all| all["own"][2]["state"] = "crashed".into()), Some("node1")),
            ["NotReplicating"]
        );
        let mut crowded = cockroach();
        crowded.pods.iter_mut().for_each(|pod| pod.node = Some("node1".into()));
        assert_eq!(reasons(crowded.clone(), None), ["OneNode"]);
        assert_eq!(reasons(crowded, Some("node1")), ["TooFewLeft"]);
    }
}
