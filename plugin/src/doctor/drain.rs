//! Checks whether draining a node now would succeed, lose no write, and interrupt an instance only briefly.

use redisop_api::problem::Problem;
use redisop_protocol::names::Component;
use redisop_protocol::sentinel::needed_for_failover;
use redisop_topology::pod_set::{PodSet, PodView};
use serde_json::json;

use super::report::Severity::Wrong;
use super::report::{Report, Section};
use super::subject::{Subject, field, pods_of};

/// Reports whatever would block a drain of `node`, or make it unsafe for this instance.
pub fn check(subject: &Subject, node: &str, controller: &Result<Option<Problem>, String>, report: &mut Report) {
    let section = &mut subject.section(report);
    let pod_set = match &subject.pod_set {
        Ok(pod_set) => pod_set,
        Err(error) => {
            let why = "The node may hold its only good copy";
            return section.add(
                Wrong,
                "NoLiveData",
                format!("its pods cannot be asked: {error}"),
                why,
                subject.status(),
            );
        }
    };
    let is_here = |pod: &&PodView| pod.node.as_deref() == Some(node);
    let leaving: Vec<&PodView> = pod_set.pods.iter().filter(is_here).collect();
    subject.check_pdbs(&leaving, section);
    foreign_pdbs(subject, &leaving, section);
    for group in pod_set.groups() {
        check_group(subject, &group, node, controller, section);
    }
}

/// Checks the pods that share one master: a whole Redis, or one shard of a RedisCluster.
fn check_group(
    subject: &Subject,
    pod_set: &PodSet,
    node: &str,
    controller: &Result<Option<Problem>, String>,
    section: &mut Section<'_>,
) {
    let (status, is_here) = (subject.status(), |pod: &&PodView| pod.node.as_deref() == Some(node));
    if pod_set.master().is_none() && pod_set.of(Component::Redis).any(|pod| is_here(&pod)) {
        let why = "The best copy may be on this node, and an election waits for every pod";
        return section.add(Wrong, "NoMaster", "there is no master".into(), why, format!("Wait for one: {status}"));
    }
    for component in Component::ALL {
        let (here, elsewhere): (Vec<_>, Vec<_>) = pod_set.of(component).partition(is_here);
        let [leaving, staying] = [&here, &elsewhere].map(|pods| pods.iter().filter(|pod| works(pod, pod_set)).count());
        let away = (subject.instance.count(component) as usize).saturating_sub(here.len() + staying);
        if leaving > 0 && away > 0 {
            let what = format!("{away} of the {} on other nodes are missing or unhealthy", pods_of(component, pod_set));
            let why = "The drain would wait for them, or leave too little to spare";
            section.add(Wrong, "OthersAway", what, why, format!("Fix those first: {status}"));
        } else if leaving > 0 {
            spare(subject, component, staying as u32, section);
        }
    }
    if let Some(master) = pod_set.master().filter(is_here).filter(|_| subject.instance.data.count > 1) {
        section.note(&format!("{} is the master, and hands over before it stops", master.name));
        match controller {
            _ if master.shard.is_some() => {}
            Ok(None) => {}
            Ok(Some(Problem { reason, next_step, .. })) => {
                let why = "The master Service would not follow the handover";
                section.add(Wrong, reason, "no controller is running".into(), why, next_step.clone());
            }
            Err(error) => section.skip("controller", error),
        }
    }
}

/// Reports other people's PDBs that block an eviction. The operator's own PDBs are judged by the spec in [`spare`],
/// because a PDB's status lags behind the pods.
fn foreign_pdbs(subject: &Subject, leaving: &[&PodView], section: &mut Section<'_>) {
    for pdb in subject.pdbs.iter().flatten().filter(|pdb| !pdb.is_ours && !pdb.lets_one_go) {
        if let Some(pod) = leaving.iter().find(|pod| pod.ready && pdb.pods.contains(&pod.name)) {
            let what = format!("the PDB {} does not let {} go", pdb.name, pod.name);
            let fix = format!("Loosen it: {}", subject.kubectl(&format!("edit pdb {}", pdb.name)));
            section.add(Wrong, "BudgetBlocks", what, "The drain would wait until it does", fix);
        }
    }
}

fn works(pod: &PodView, pod_set: &PodSet) -> bool {
    match pod.component {
        Component::Redis => pod.ready && pod_set.is_in_sync(pod),
        _ => pod.ready && !pod.is_stopping() && pod.answer.is_ok(),
    }
}

/// Checks that the PDB allows an eviction, and that the drain leaves enough pods of the component. Assumes that its
/// pods on other nodes are all healthy; `staying` is their number.
fn spare(subject: &Subject, component: Component, staying: u32, section: &mut Section<'_>) {
    let instance = &subject.instance;
    let Some(pods) = instance.pods(component) else { return };
    let at_once = pods.pdb.map_or(pods.count, |pdb| pdb.lets_go(pods.count));
    let left = staying.max(pods.count - at_once);
    let (needed, why) = match component {
        Component::Redis if left == 0 && !instance.is_durable() => (1, "The data would be discarded"),
        Component::Redis => (1 + instance.min_replicas_to_write, "No write would be taken until they are back"),
        // With one data pod there is nothing to fail over to.
        Component::Sentinel if instance.data.count < 2 => (0, ""),
        Component::Sentinel => (
            needed_for_failover(pods.count, instance.sentinels.tuning.quorum),
            "Too few would be left to vote for a new master",
        ),
        Component::Haproxy | Component::Gateway => (1, "Its clients would be cut off until another has started"),
    };
    let one_at_a_time = json!({"enabled": true, "maxUnavailable": 1, "minAvailable": null});
    let is_too_few = pods.count <= needed || (component == Component::Sentinel && pods.count < 3);
    let mut changes = if is_too_few { subject.more_pods(component) } else { vec![] };
    changes.push((field(component, "pdb"), one_at_a_time));
    let fix = subject.patch([changes]);
    if at_once == 0 {
        let what = format!("the PDB lets no {component} pod go");
        section.add(Wrong, "BudgetBlocks", what, "The drain would wait for ever", fix);
    } else if left < needed {
        let what = format!("the drain would leave {left} of {} {component} pods", pods.count);
        section.add(Wrong, "TooFewLeft", what, why, fix);
    }
}

#[cfg(test)]
mod tests {
    use redisop_protocol::report::Unreachable;
    use redisop_topology::fixtures::Scene;

    use redisop_api::problem::Reason;

    use super::*;

    fn against(scene: &Scene, node: &str, controller: Option<&Problem>) -> Vec<String> {
        let mut report = Report::new(1, Some(node.into()));
        check(&Subject::of(scene), node, &Ok(controller.cloned()), &mut report);
        report.lines()
    }

    #[test]
    fn only_the_node_of_an_unwell_pod_is_safe() {
        let mut scene = Scene::healthy();
        assert_eq!(against(&scene, "node1", None), [""; 0]);
        scene.pod("cache-redis-2").answer = Err(Unreachable::Silent);
        let away = "OthersAway: 1 of the redis pods on other nodes are missing or unhealthy";
        assert_eq!(against(&scene, "node1", None), [away]);
        assert_eq!(against(&scene, "node3", None), [""; 0]);
        scene.restart(0, None);
        assert_eq!(against(&scene, "node3", None), ["NoMaster: there is no master"]);
    }

    #[test]
    fn the_masters_node_needs_the_controller() {
        let (scene, down) = (Scene::healthy(), Problem::new(Reason::ControllerDown, "", ""));
        assert_eq!(against(&scene, "node1", Some(&down)), ["ControllerDown: no controller is running"]);
        assert_eq!(against(&scene, "node2", Some(&down)), [""; 0]);
    }

    #[test]
    fn a_foreign_budget_and_what_cannot_be_checked_count() {
        let (mut subject, mut report) = (Subject::of(&Scene::healthy()), Report::new(1, Some("node1".into())));
        let pdb = &mut subject.pdbs.as_mut().unwrap()[0];
        (pdb.is_ours, pdb.lets_one_go) = (false, false);
        check(&subject, "node1", &Err("forbidden".into()), &mut report);
        let blocks = "BudgetBlocks: the PDB cache-redis does not let cache-redis-0 go";
        assert_eq!(report.lines(), [blocks, "NotChecked: controller not checked: forbidden"]);
    }

    #[test]
    fn pods_that_share_the_node_need_a_budget_that_lets_some_go() {
        let mut scene = Scene::healthy();
        scene.pod_set.pods.iter_mut().for_each(|pod| pod.node = Some("node1".into()));
        assert_eq!(against(&scene, "node1", None), [""; 0]);
        scene.spec.pdb = serde_json::from_value(json!({"enabled": false})).unwrap();
        assert_eq!(against(&scene, "node1", None), ["TooFewLeft: the drain would leave 0 of 3 redis pods"]);
        scene.spec.pdb = serde_json::from_value(json!({"maxUnavailable": 0})).unwrap();
        assert_eq!(against(&scene, "node1", None), ["BudgetBlocks: the PDB lets no redis pod go"]);
    }
}
