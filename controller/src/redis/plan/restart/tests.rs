use std::collections::BTreeMap;
use std::sync::Arc;

use redisop_topology::fixtures::{Scene, data_ip};
use redisop_topology::report::{Detail, Position, Unreachable};
use serde_json::{Value, json};

use super::*;
use crate::objects::{Kind, Slot};
use crate::redis::plan::tests::{NOW, edit, failover, observed, outcomes};
use crate::redis::plan::{Plan, plan};

fn restart(name: &str, restart: Value) -> RedisopOperation {
    let spec = json!({"target": {"kind": "Redis", "name": "cache"}, "restart": restart});
    RedisopOperation::new(name, serde_json::from_value(spec).unwrap())
}

/// The scene with a restart that has noted its pods.
fn running(scene: Scene, spec: Value) -> Observation {
    let mut seen = observed(scene);
    seen.operations = vec![restart("r", spec)];
    seen.operations = plan(&seen, NOW).operations;
    seen
}

fn outdate(seen: &mut Observation) {
    let set = seen.stored.get_mut(&Slot::new(Kind::StatefulSet, "cache-redis".into())).unwrap();
    Arc::make_mut(set).data["status"] = json!({"updateRevision": "newer"});
}

fn replaced(plan: &Plan) -> Option<&str> {
    match &plan.action {
        Some(Action::Replace { pod, .. }) => Some(pod),
        _ => None,
    }
}

/// Pods that take some rounds to stop, to come back and to sync.
#[derive(Default)]
struct World {
    leader: u8,
    handovers: u64,
    replacements: BTreeMap<String, u32>,
    /// The pod that is on its way, and how many rounds it has left.
    away: Option<(String, u32)>,
}

impl World {
    fn scene(&self) -> Scene {
        let (mut scene, epoch) = (Scene::healthy(), 5 + self.handovers);
        if self.leader != 0 {
            scene.hand_over(self.leader, epoch);
            scene.promote(self.leader, epoch);
            scene.info(3 - self.leader).upstream = scene.info(0).upstream.clone();
            for ordinal in 0..3 {
                let view = scene.view(ordinal);
                (view.master, view.epoch) = (data_ip(self.leader), epoch);
                view.replicas[usize::from(self.leader) - 1].ip = data_ip(0);
            }
        }
        for pod in &mut scene.survey.pods {
            pod.uid += &"'".repeat(self.replacements.get(&pod.name).map_or(0, |count| *count as usize));
            if let Ok(Detail::Haproxy(proxy)) = pod.answer.as_mut().map(|report| &mut report.detail) {
                proxy.route = Some(data_ip(self.leader));
            }
        }
        match &self.away {
            Some((pod, 3)) => scene.pod(pod).terminating = true,
            Some((pod, 2)) => scene.survey.pods.retain(|other| other.name != *pod),
            Some((pod, _)) => scene.pod(pod).ready = false,
            None => {}
        }
        scene
    }

    fn pass_time(&mut self) {
        if let Some((pod, 3)) = &self.away {
            *self.replacements.entry(pod.clone()).or_default() += 1;
        }
        self.away = self.away.take().filter(|(_, left)| *left > 1).map(|(pod, left)| (pod, left - 1));
    }

    fn carry_out(&mut self, action: &Action) {
        assert_eq!(self.away, None, "{action:?}");
        match action {
            Action::Replace { pod, .. } => {
                assert_ne!(*pod, format!("cache-redis-{}", self.leader), "the master was deleted");
                self.away = Some((pod.clone(), 3));
            }
            Action::HandOver { .. } => {
                assert!(
                    self.replacements.contains_key("cache-redis-1") && self.replacements.contains_key("cache-redis-2")
                );
                (self.leader, self.handovers) = (2, self.handovers + 1);
            }
            Action::Elect(_) => panic!("{action:?}"),
        }
    }
}

/// Each round makes up to three changes, in the executor's order. Returns how many were planned in all.
fn simulate(dies_before: &[usize]) -> usize {
    let (mut world, mut stored, mut changes) = (World::default(), restart("r", json!({})), 0);
    for round in 0..200 {
        let mut seen = observed(world.scene());
        seen.operations = vec![stored.clone()];
        let plan = plan(&seen, NOW + Duration::from_secs(round));
        world.pass_time();
        let mut is_alive = true;
        let mut survives = || {
            changes += 1;
            is_alive &= !dies_before.contains(&changes);
            is_alive
        };
        if let Some(action @ (Action::Replace { operation, .. } | Action::HandOver { operation, .. })) = &plan.action {
            if survives() {
                stored = *operation.clone();
            }
            if survives() {
                world.carry_out(action);
            }
        }
        stored = plan.operations.into_iter().find(|_| survives()).unwrap_or(stored);
        if stored.phase().is_final() {
            let counts: Vec<u32> = world.replacements.into_values().collect();
            assert_eq!((stored.phase(), counts, world.handovers), (Phase::Succeeded, vec![1; 8], 1), "{dies_before:?}");
            assert_eq!(stored.status.unwrap().steps.len(), 9, "{dies_before:?}");
            return changes;
        }
    }
    panic!("it did not end after dying before {dies_before:?}: {:#?}", stored.status);
}

#[test]
fn every_pod_goes_once_and_the_master_moves_once_wherever_the_controller_dies() {
    for change in 1..=simulate(&[]) {
        simulate(&[change]);
        simulate(&[change, change + 2]);
    }
}

#[test]
fn the_gate_is_shut_while_a_member_loads_syncs_or_is_missing() {
    type Disturbance = fn(&mut Scene);
    let cases: [(Disturbance, &str); 3] = [
        (|scene| scene.info(2).loading = true, "waiting: cache-redis-2 is loading its data"),
        (|scene| scene.data(2).synced = false, "waiting: cache-redis-2 is not in sync with cache-redis-0"),
        (|scene| drop(scene.survey.pods.pop()), "waiting: 1 of 2 haproxy pods exist"),
    ];
    for (disturb, reason) in cases {
        let mut scene = Scene::healthy();
        disturb(&mut scene);
        let plan = plan(&running(scene, json!({})), NOW);
        assert_eq!((outcomes(&plan), &plan.action), (vec![(Phase::Running, reason)], &None));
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
    assert_eq!(replaced(&plan(&broken(true), NOW)), Some("cache-redis-2"));
    assert_eq!(replaced(&plan(&broken(false), NOW)), None);

    // The restart has made it, from a bad template.
    let mut seen = broken(true);
    seen.survey.pods[2].uid = "new".into();
    assert_eq!(replaced(&plan(&seen, NOW)), None);
    outdate(&mut seen);
    assert_eq!(replaced(&plan(&seen, NOW)), Some("cache-redis-2"));
    seen.operations[0].spec.restart = serde_json::from_value(json!({"component": "haproxy"})).unwrap();
    assert_eq!(replaced(&plan(&seen, NOW)), None);
}

#[test]
fn pods_that_are_not_ready_and_may_still_work_go_only_while_all_others_are_ready() {
    let mut scene = Scene::healthy();
    scene.pod("cache-redis-2").ready = false;
    assert_eq!(replaced(&plan(&running(scene, json!({})), NOW)), Some("cache-redis-2"));
    for can_be_asked in [true, false] {
        let mut scene = Scene::healthy();
        scene.instance = serde_json::from_value(json!({"storage": {"size": "1Gi"}, "haproxy": {"enabled": true}}))
            .map(|spec| redisop_api::redis::Instance::resolve(&spec, &mut Default::default()))
            .unwrap();
        for pod in &mut scene.survey.pods {
            pod.ready = false;
            pod.answer = if can_be_asked { pod.answer.clone() } else { Err(Unreachable::Silent) };
        }
        assert_eq!(replaced(&plan(&running(scene, json!({})), NOW)), None);
    }
}

#[test]
fn a_waiting_pod_with_newer_data_than_the_masters_stays() {
    for (epoch, expected) in [(5, Some("cache-redis-2")), (6, None)] {
        let mut scene = Scene::healthy();
        scene.restart(2, Some(Position { epoch, ..Default::default() }));
        scene.pod("cache-redis-2").ready = false;
        assert_eq!(replaced(&plan(&running(scene, json!({})), NOW)), expected);
    }
}

#[test]
fn the_only_copy_is_never_dropped() {
    let mut seen = running(Scene::healthy(), json!({}));
    edit(&mut seen, json!({"replicas": 1}));
    seen.operations = vec![restart("r", json!({"component": "redis"}))];
    let message = "cache-redis-0 holds the only copy of the data, and may not save it; raise spec.replicas first";
    assert_eq!(outcomes(&plan(&seen, NOW)), [(Phase::Failed, message)]);

    // The running server may be from a spec that had snapshots off.
    edit(&mut seen, json!({"replicas": 1, "storage": {"size": "1Gi"}, "config": {"appendonly": false}}));
    assert_eq!(outcomes(&plan(&seen, NOW))[0].0, Phase::Running);
    outdate(&mut seen);
    assert_eq!(outcomes(&plan(&seen, NOW)), [(Phase::Failed, message)]);
}

#[test]
fn a_refused_handover_is_repeated_slowly_and_not_for_ever() {
    let (mut seen, mut asked) = (running(Scene::healthy(), json!({"pod": "cache-redis-0"})), vec![]);
    // With a long wait at the gate after the first try.
    for second in [0].into_iter().chain(25..50) {
        let plan = plan(&seen, NOW + Duration::from_secs(second));
        if let Some(Action::HandOver { operation, .. }) = &plan.action {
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
    let first = plan(&seen, NOW);
    assert!(matches!(&first.action, Some(Action::HandOver { operation, .. }) if operation.spec.failover.is_some()));
    assert_eq!(
        outcomes(&first),
        [(Phase::Running, "waiting: a failover goes first"), (Phase::Pending, "waiting for r")]
    );

    seen.operations.iter_mut().for_each(|operation| operation.spec.cancel = Some(true));
    let last = plan(&seen, NOW);
    assert!(last.action.is_none() && outcomes(&last).iter().map(|(phase, _)| *phase).eq([Phase::Cancelled; 3]));
}
