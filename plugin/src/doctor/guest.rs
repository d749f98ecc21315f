//! The problems of a StatefulSet that has opted in, and what a drain means to it.

use redisop_guests::health::Health;
use redisop_guests::pod::GuestPod;
use redisop_guests::set::Guest;

use super::report::Severity::{Fragile, Wrong};
use super::report::{Report, Section};
use crate::guests::Visit;

fn pods_on<'a>(guest: &'a Guest, node: &str) -> Vec<&'a GuestPod> {
    guest.pods.iter().filter(|pod| pod.node.as_deref() == Some(node)).collect()
}

pub fn may_be_on(visit: &Visit, node: &str) -> bool {
    !visit.guest.as_ref().is_ok_and(|guest| pods_on(guest, node).is_empty())
}

pub fn check(visit: &Visit, drained: Option<&str>, report: &mut Report) {
    let mut section = report.about(format!("{} {}", visit.name.kind, visit.name));
    let health = visit.guest.as_ref().map(Guest::health).unwrap_or_default();
    let why =
        if drained.is_some() { "The drain may take the last good copy" } else { "Restarts and moves wait for it" };
    let troubles = health.troubles.iter().map(|trouble| &trouble.problem);
    for problem in troubles.chain(visit.guest.as_ref().err()).chain(&visit.switched_off) {
        section.add(Wrong, &problem.reason, problem.message.clone(), why, problem.next_step.clone());
    }
    match (&visit.guest, drained) {
        (Ok(guest), Some(node)) => check_drain(guest, &health, node, &mut section),
        (Ok(guest), None) => check_layout(guest, &health, &mut section),
        (Err(_), _) => {}
    }
}

fn check_layout(guest: &Guest, health: &Health, section: &mut Section<'_>) {
    if let Some(node) = guest.pods.first().and_then(|pod| pod.node.as_deref())
        && pods_on(guest, node).len() == guest.replicas
    {
        let fix = "Run several pods, with a pod anti-affinity in their template".to_owned();
        section.add(Fragile, "OneNode", format!("every pod is on {node}"), "Its drain or loss means downtime", fix);
    }
    if guest.replicas > 1 && health.leader().is_some() && health.successors().is_empty() {
        let (why, fix) =
            ("The leader can neither restart nor leave its node", "Have a replica that streams and may lead");
        section.add(Fragile, "NoSuccessor", health.why_no_successor(), why, fix.to_owned());
    }
}

fn check_drain(guest: &Guest, health: &Health, node: &str, section: &mut Section<'_>) {
    let here: Vec<&str> = pods_on(guest, node).iter().map(|pod| pod.name.as_str()).collect();
    if guest.replicas == 1 {
        let why = if guest.data_at_stake().is_some() {
            "It has no claim, so its data goes with it"
        } else {
            "Clients wait until it has moved"
        };
        return section.add(
            Fragile,
            "TooFewLeft",
            format!("{} is the only pod", here.concat()),
            why,
            "Add a replica first".into(),
        );
    }
    if let Some(leader) = health.leader().filter(|leader| here.contains(leader)) {
        let fix = format!("kubectl cordon {node}, and wait until another pod leads");
        section.add(
            Fragile,
            "LeaderOnNode",
            format!("{leader} leads there"),
            "A drain may evict it before it has handed over",
            fix,
        );
    }
    if here.len() > 1 {
        let fix = "Cordon the node, and move one at a time with kubectl redisop restart --pod".to_owned();
        let why = "Unless the set has a budget, a drain takes them at once";
        section.add(Fragile, "TooFewLeft", format!("{} are there together", here.join(", ")), why, fix);
    }
}

#[cfg(test)]
mod tests {
    use redisop_guests::fixtures::{cockroach, patroni};

    use super::*;

    fn reasons(guest: Guest, node: Option<&str>) -> Vec<String> {
        let mut report = Report::new(1, None);
        check(&Visit { name: guest.name.clone(), guest: Ok(guest), switched_off: None }, node, &mut report);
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
