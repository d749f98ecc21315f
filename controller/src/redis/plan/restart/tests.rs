use redisop_api::redis::READY;
use redisop_protocol::report::{Position, Unreachable};
use redisop_topology::fixtures::Scene;
use serde_json::{Value, json};

use super::*;
use crate::plan::{Action, Disruption};
use crate::redis::plan::tests::{NOW, edit, failover, observed, outcomes};
use crate::redis::plan::{Decisions, decide, status};

fn restart(name: &str, restart: Value) -> RedisopOperation {
    let spec = json!({"target": {"kind": "Redis", "name": "cache"}, "restart": restart});
    RedisopOperation::new(name, serde_json::from_value(spec).unwrap())
}

/// The scene with a restart that has noted its pods.
fn running(scene: Scene, spec: Value) -> Observation {
    let mut seen = observed(scene);
    seen.operations = vec![restart("r", spec)];
    seen.operations = decide(&seen, NOW).operations;
    seen
}

fn outdate(seen: &mut Observation) {
    seen.pod_set.pods.iter_mut().for_each(|pod| pod.annotations.clear());
}

fn replaced(plan: &Decisions) -> Option<&str> {
    Some(&plan.disruption.as_ref()?.action.removed_pods().first()?.name)
}

#[test]
fn the_gate_is_shut_while_a_member_loads_syncs_or_is_missing() {
    type Disturbance = fn(&mut Scene);
    let cases: [(Disturbance, &str); 3] = [
        (|scene| scene.info(2).loading = true, "waiting: cache-redis-2 is loading its data"),
        (|scene| scene.data(2).synced = false, "waiting: cache-redis-2 is not in sync with cache-redis-0"),
        (|scene| drop(scene.pod_set.pods.pop()), "waiting: 1 of 2 haproxy pods exist"),
    ];
    for (disturb, reason) in cases {
        let mut scene = Scene::healthy();
        disturb(&mut scene);
        let plan = decide(&running(scene, json!({})), NOW);
        assert_eq!((outcomes(&plan), &plan.disruption), (vec![(Phase::Running, reason)], &None));
    }
}

#[test]
fn a_broken_pod_is_replaced_past_the_gate_unless_it_may_hold_the_best_copy() {
    let broken = |has_master: bool| {
        let mut scene = Scene::healthy();
        (scene.pod("cache-redis-2").answer, scene.pod("cache-redis-2").trouble) =
            (Err(Unreachable::Refused), Some("CrashLoopBackOff".into()));
        scene.pod("cache-redis-2").ready = false;
        if !has_master {
            scene.pod("cache-redis-0").answer = Err(Unreachable::Refused);
        }
        running(scene, json!({}))
    };
    assert_eq!(replaced(&decide(&broken(true), NOW)), Some("cache-redis-2"));
    assert_eq!(replaced(&decide(&broken(false), NOW)), None);

    // The restart has made it, from a bad template.
    let mut seen = broken(true);
    seen.pod_set.pods[2].uid = "new".into();
    assert_eq!(replaced(&decide(&seen, NOW)), None);
    outdate(&mut seen);
    assert_eq!(replaced(&decide(&seen, NOW)), Some("cache-redis-2"));
}

#[test]
fn pods_that_are_not_ready_and_may_still_work_go_only_while_all_others_are_ready() {
    let mut scene = Scene::healthy();
    scene.pod("cache-redis-2").ready = false;
    assert_eq!(replaced(&decide(&running(scene, json!({})), NOW)), Some("cache-redis-2"));
    for can_be_asked in [true, false] {
        let mut scene = Scene::healthy();
        scene.instance = serde_json::from_value(json!({"storage": {"size": "1Gi"}, "haproxy": {"enabled": true}}))
            .map(|spec| redisop_api::redis::Instance::resolve(&spec, &mut Default::default()))
            .unwrap();
        for pod in &mut scene.pod_set.pods {
            pod.ready = false;
            pod.answer = if can_be_asked { pod.answer.clone() } else { Err(Unreachable::Silent) };
        }
        assert_eq!(replaced(&decide(&running(scene, json!({})), NOW)), None);
    }
}

#[test]
fn a_waiting_pod_with_newer_data_than_the_masters_stays() {
    for (epoch, expected) in [(5, Some("cache-redis-2")), (6, None)] {
        let mut scene = Scene::healthy();
        scene.restart(2, Some(Position { epoch, ..Default::default() }));
        scene.pod("cache-redis-2").ready = false;
        assert_eq!(replaced(&decide(&running(scene, json!({})), NOW)), expected);
    }
}

#[test]
fn the_only_copy_is_never_dropped() {
    let mut seen = running(Scene::healthy(), json!({}));
    edit(&mut seen, json!({"replicas": 1}));
    seen.operations = vec![restart("r", json!({"component": "redis"}))];
    let refused = decide(&seen, NOW);
    assert!(matches!(outcomes(&refused)[..], [(Phase::Failed, message)] if message.contains("the only copy")));
    seen.operations = vec![restart("r", json!({"mode": "FullCluster"}))];
    edit(&mut seen, json!({}));
    let refused = decide(&seen, NOW);
    assert!(
        matches!(outcomes(&refused)[..], [(Phase::Failed, message)] if message.contains("set spec.acceptDataLoss"))
    );
}

#[test]
fn a_refused_handover_is_repeated_slowly_and_not_for_ever() {
    let (mut seen, mut asked) = (running(Scene::healthy(), json!({"pod": "cache-redis-0"})), vec![]);
    // With a long wait at the gate after the first try.
    for second in [0].into_iter().chain(25..50) {
        let plan = decide(&seen, NOW + Duration::from_secs(second));
        if let Some(Disruption { operation: Some(operation), action: Action::HandOver { .. } }) = &plan.disruption {
            asked.push(second);
            seen.operations = vec![*operation.clone()];
        }
        assert_eq!(outcomes(&plan).first().map(|(phase, _)| *phase), (second >= 45).then_some(Phase::Failed));
    }
    assert_eq!(asked, [0, 25, 30, 35, 40]);
}

#[test]
fn a_failover_goes_first_a_second_restart_waits_and_a_cancelled_one_stops() {
    let mut seen = running(Scene::healthy(), json!({}));
    seen.operations.extend([restart("again", json!({})), failover("f", None)]);
    let first = decide(&seen, NOW);
    assert!(
        matches!(&first.disruption, Some(Disruption { operation: Some(operation), action: Action::HandOver { .. } }) if operation.spec.failover.is_some())
    );
    assert_eq!(
        outcomes(&first),
        [(Phase::Running, "waiting: a failover goes first"), (Phase::Pending, "waiting for r")]
    );

    seen.operations.iter_mut().for_each(|operation| operation.spec.cancel = Some(true));
    let last = decide(&seen, NOW);
    assert!(last.disruption.is_none() && outcomes(&last).iter().map(|(phase, _)| *phase).eq([Phase::Cancelled; 3]));
}

#[test]
fn it_is_not_ready_while_a_restart_is_about_to_start() {
    let mut seen = observed(Scene::healthy());
    let without_changes = Decisions::default();
    assert!(status::next(&seen, &without_changes, &[], NOW).is(READY));
    seen.operations = vec![restart("r", json!({}))];
    assert!(!status::next(&seen, &without_changes, &[], NOW).is(READY));
}

#[test]
fn a_full_restart_of_format_1_goes_on_from_the_step_that_it_has_described() {
    let cases = [("stopping every sentinel pod", Stage::StopDataPods), ("stopping every redis pod", Stage::StartAll)];
    for (description, next) in cases {
        let mut seen = observed(Scene::healthy());
        edit(&mut seen, json!({"storage": {"size": "1Gi"}}));
        let current = json!({"description": description, "since": "2026-01-01T00:00:00.000000Z"});
        let status = json!({"phase": "Running", "podUids": ["of a pod that has stopped"], "current": current});
        let status = Some(serde_json::from_value(status).unwrap());
        seen.operations = vec![RedisopOperation { status, ..restart("r", json!({"mode": "FullCluster"})) }];
        let status = decide(&seen, NOW).operations.remove(0).status.unwrap();
        assert_eq!((status.current.unwrap().stage, &*status.steps[0].description), (Some(next), description));
    }
}

#[test]
fn a_queued_full_restart_of_a_paused_instance_does_not_start_when_the_one_before_it_is_cancelled() {
    let mut seen = observed(Scene::healthy());
    edit(&mut seen, json!({"acceptDataLoss": true, "paused": true, "haproxy": {"enabled": true}}));
    seen.operations = ["a", "b"].map(|name| restart(name, json!({"mode": "FullCluster"}))).into();
    seen.operations[0].status.get_or_insert_default().phase = Phase::Running;
    seen.operations[0].spec.cancel = Some(true);
    assert_eq!(outcomes(&decide(&seen, NOW))[1], (Phase::Pending, "waiting: the instance is paused"));
}
