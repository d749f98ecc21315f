//! Whether a drain of one node would now go through, and cost an instance no write and no more than a moment.

use redisop_api::budget::needed_for_failover;
use redisop_api::names::Component;
use redisop_api::redis::Problem;
use redisop_topology::survey::{PodView, Survey};
use serde_json::json;

use super::patient::{Patient, field, pods_of};
use super::report::Severity::Wrong;
use super::report::{Report, Section};

pub fn check(patient: &Patient, node: &str, controller: &Result<Option<Problem>, String>, report: &mut Report) {
    let section = &mut patient.section(report);
    let survey = match &patient.survey {
        Ok(survey) => survey,
        Err(error) => {
            let why = "The node may hold its only good copy";
            return section.add(
                Wrong,
                "NoLiveData",
                format!("its pods cannot be asked: {error}"),
                why,
                patient.status(),
            );
        }
    };
    let is_here = |pod: &&PodView| pod.node.as_deref() == Some(node);
    let leaving: Vec<&PodView> = survey.pods.iter().filter(is_here).collect();
    patient.check_budgets(&leaving, section);
    foreign_budgets(patient, &leaving, section);
    for group in survey.groups() {
        check_group(patient, &group, node, controller, section);
    }
}

/// For the pods that share one master.
fn check_group(
    patient: &Patient,
    survey: &Survey,
    node: &str,
    controller: &Result<Option<Problem>, String>,
    section: &mut Section<'_>,
) {
    let (status, is_here) = (patient.status(), |pod: &&PodView| pod.node.as_deref() == Some(node));
    if survey.master().is_none() && survey.of(Component::Redis).any(|pod| is_here(&pod)) {
        let why = "The best copy may be on this node, and an election waits for every pod";
        return section.add(Wrong, "NoMaster", "there is no master".into(), why, format!("Wait for one: {status}"));
    }
    for component in Component::ALL {
        let (here, elsewhere): (Vec<_>, Vec<_>) = survey.of(component).partition(is_here);
        let [leaving, staying] = [&here, &elsewhere].map(|pods| pods.iter().filter(|pod| works(pod, survey)).count());
        let away = (patient.instance.count(component) as usize).saturating_sub(here.len() + staying);
        if leaving > 0 && away > 0 {
            let what = format!("{away} of the {} on other nodes are missing or unwell", pods_of(component, survey));
            let why = "The drain would wait for them, or leave too little to spare";
            section.add(Wrong, "OthersAway", what, why, format!("Mend those first: {status}"));
        } else if leaving > 0 {
            spare(patient, component, staying as u32, section);
        }
    }
    if let Some(master) = survey.master().filter(is_here).filter(|_| patient.instance.data.count > 1) {
        section.note(&format!("{} leads, and hands over before it stops", master.name));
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

/// Ours are judged by the spec, since their status trails the pods.
fn foreign_budgets(patient: &Patient, leaving: &[&PodView], section: &mut Section<'_>) {
    for budget in patient.budgets.iter().flatten().filter(|budget| !budget.is_ours && !budget.lets_one_go) {
        if let Some(pod) = leaving.iter().find(|pod| pod.ready && budget.pods.contains(&pod.name)) {
            let what = format!("the budget {} does not let {} go", budget.name, pod.name);
            let fix = format!("Loosen it: {}", patient.kubectl(&format!("edit pdb {}", budget.name)));
            section.add(Wrong, "BudgetBlocks", what, "The drain would wait until it does", fix);
        }
    }
}

fn works(pod: &PodView, survey: &Survey) -> bool {
    match pod.component {
        Component::Redis => pod.ready && survey.is_in_sync(pod),
        _ => pod.ready && !pod.is_stopping() && pod.answer.is_ok(),
    }
}

/// For a kind of pod that is whole, and of which this many are on other nodes.
fn spare(patient: &Patient, component: Component, staying: u32, section: &mut Section<'_>) {
    let instance = &patient.instance;
    let Some(pods) = instance.pods(component) else { return };
    let at_once = pods.budget.map_or(pods.count, |budget| budget.lets_go(pods.count));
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
        Component::Haproxy => (1, "Its clients would be cut off until another has started"),
    };
    let one_at_a_time = json!({"enabled": true, "maxUnavailable": 1, "minAvailable": null});
    let is_too_few = pods.count <= needed || (component == Component::Sentinel && pods.count < 3);
    let mut changes = if is_too_few { patient.more_pods(component) } else { vec![] };
    changes.push((field(component, "pdb"), one_at_a_time));
    let fix = patient.patch_all(changes);
    if at_once == 0 {
        let what = format!("the budget lets no {component} pod go");
        section.add(Wrong, "BudgetBlocks", what, "The drain would wait for ever", fix);
    } else if left < needed {
        let what = format!("the drain would leave {left} of {} {component} pods", pods.count);
        section.add(Wrong, "TooFewLeft", what, why, fix);
    }
}

#[cfg(test)]
mod tests {
    use redisop_topology::fixtures::Scene;
    use redisop_topology::report::Unreachable;

    use super::*;

    fn against(scene: &Scene, node: &str, controller: Option<&Problem>) -> Vec<String> {
        let mut report = Report::new(1, Some(node.into()));
        check(&Patient::of(scene), node, &Ok(controller.cloned()), &mut report);
        report.lines()
    }

    #[test]
    fn only_the_node_of_an_unwell_pod_is_safe() {
        let mut scene = Scene::healthy();
        assert_eq!(against(&scene, "node1", None), [""; 0]);
        scene.pod("cache-redis-2").answer = Err(Unreachable::Silent);
        let away = "OthersAway: 1 of the redis pods on other nodes are missing or unwell";
        assert_eq!(against(&scene, "node1", None), [away]);
        assert_eq!(against(&scene, "node3", None), [""; 0]);
        scene.restart(0, None);
        assert_eq!(against(&scene, "node3", None), ["NoMaster: there is no master"]);
    }

    #[test]
    fn the_masters_node_needs_the_controller() {
        let (scene, down) = (Scene::healthy(), Problem::new("ControllerDown", "", ""));
        assert_eq!(against(&scene, "node1", Some(&down)), ["ControllerDown: no controller is running"]);
        assert_eq!(against(&scene, "node2", Some(&down)), [""; 0]);
    }

    #[test]
    fn a_foreign_budget_and_what_cannot_be_checked_count() {
        let (mut patient, mut report) = (Patient::of(&Scene::healthy()), Report::new(1, Some("node1".into())));
        let budget = &mut patient.budgets.as_mut().unwrap()[0];
        (budget.is_ours, budget.lets_one_go) = (false, false);
        check(&patient, "node1", &Err("forbidden".into()), &mut report);
        let blocks = "BudgetBlocks: the budget cache-redis does not let cache-redis-0 go";
        assert_eq!(report.lines(), [blocks, "NotChecked: controller not checked: forbidden"]);
    }

    #[test]
    fn pods_that_share_the_node_need_a_budget_that_lets_some_go() {
        let mut scene = Scene::healthy();
        scene.survey.pods.iter_mut().for_each(|pod| pod.node = Some("node1".into()));
        assert_eq!(against(&scene, "node1", None), [""; 0]);
        scene.spec.pdb = serde_json::from_value(json!({"enabled": false})).unwrap();
        assert_eq!(against(&scene, "node1", None), ["TooFewLeft: the drain would leave 0 of 3 redis pods"]);
        scene.spec.pdb = serde_json::from_value(json!({"maxUnavailable": 0})).unwrap();
        assert_eq!(against(&scene, "node1", None), ["BudgetBlocks: the budget lets no redis pod go"]);
    }
}
