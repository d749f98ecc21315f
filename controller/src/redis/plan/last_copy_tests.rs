//! Which outdated pods are replaced, and which are kept because of what would become of the data.

use redisop_api::problem::Reason;
use redisop_api::redis::Instance;
use redisop_protocol::names::LAYOUT_ANNOTATION;
use redisop_protocol::process::Process;
use redisop_topology::fixtures::Scene;
use serde_json::{Value, json};

use super::decide;
use super::rollout::Progress;
use super::tests::{NOW, observed};
use crate::redis::manifests::{INPUTS_ANNOTATION, MEMORY_LIMIT_ANNOTATION};
use crate::redis::observation::{Observation, Pvc};

/// A healthy instance with this spec. A lone pod has neither Sentinels nor HAProxies.
fn running(mut spec: Value, change: impl FnOnce(&mut Scene)) -> Observation {
    let mut scene = Scene::healthy();
    spec["haproxy"] = json!({"enabled": spec["replicas"] != 1});
    scene.spec = serde_json::from_value(spec).unwrap();
    scene.instance = Instance::resolve(&scene.spec, &mut Default::default());
    if scene.instance.data.count == 1 {
        scene.pod_set.pods.truncate(1);
        scene.info(0).replicas.clear();
        scene.data(0).fence = 0;
    }
    change(&mut scene);
    observed(scene)
}

fn outdate(seen: &mut Observation, annotation: &str) {
    for pod in seen.pod_set.pods.iter_mut().filter(|pod| pod.data().is_some()) {
        pod.annotations.insert(annotation.into(), "2".into());
    }
}

fn replaced(seen: &Observation) -> Option<String> {
    Some(decide(seen, NOW).disruption?.action.removed_pods().first()?.name.clone())
}

fn lone() -> Value {
    json!({"replicas": 1, "storage": {"size": "1Gi"}})
}

#[test]
fn a_lone_pod_whose_pvc_was_deleted_is_reported_and_kept() {
    let mut seen = running(lone(), |_| {});
    outdate(&mut seen, INPUTS_ANNOTATION);
    assert_eq!(replaced(&seen).as_deref(), Some("cache-redis-0"));

    let size = "1Gi".parse().unwrap();
    let name = "data-cache-redis-0".into();
    seen.pvcs.push(Pvc {
        name,
        is_wanted: true,
        is_deleted: true,
        requested: size,
        class: None,
        capacity: Some(size),
        user_metadata: None,
    });
    let plan = decide(&seen, NOW);
    assert_eq!((plan.disruption, plan.problems[0].reason), (None, Reason::ClaimDeleted));
    assert!(
        matches!(plan.rollout.progress, Progress::Held(why) if why.contains("PVC data-cache-redis-0 has been deleted"))
    );
}

#[test]
fn no_pod_is_replaced_by_one_that_cannot_hold_its_data() {
    for (mebibytes, is_held) in [(100, false), (120, true)] {
        let spec = json!({"resources": {"limits": {"memory": "128Mi"}}});
        let mut seen =
            running(spec, |scene| (0..3).for_each(|ordinal| scene.info(ordinal).used_memory = mebibytes << 20));
        outdate(&mut seen, INPUTS_ANNOTATION);
        let progress = decide(&seen, NOW).rollout.progress;
        assert_eq!(matches!(progress, Progress::Held(why) if why.contains("limits.memory")), is_held);
        assert_eq!(replaced(&seen).is_none(), is_held);
    }
}

#[test]
fn a_lone_pod_that_hangs_at_its_start_is_replaced_but_a_busy_one_is_not() {
    for (has_served, expected) in [(false, Some("cache-redis-0")), (true, None)] {
        let mut seen = running(lone(), |scene| {
            (scene.data(0).server, scene.data(0).synced) = (Process::Silent, has_served);
            (scene.report("cache-redis-0").ready, scene.pod("cache-redis-0").ready) = (false, false);
        });
        outdate(&mut seen, INPUTS_ANNOTATION);
        assert_eq!(replaced(&seen).as_deref(), expected);
    }
}

#[test]
fn pods_with_an_earlier_agent_are_replaced_unless_that_means_downtime() {
    for (spec, expected) in [(json!({}), Some("cache-redis-1")), (lone(), None)] {
        let mut seen = running(spec, |_| {});
        outdate(&mut seen, LAYOUT_ANNOTATION);
        assert_eq!(replaced(&seen).as_deref(), expected);
    }
}

#[test]
fn a_pod_is_told_of_a_memory_limit_that_is_not_in_the_spec() {
    let seen = running(lone(), |scene| scene.pod("cache-redis-0").memory.limit = Some(1000));
    let patch = json!({"annotations": {MEMORY_LIMIT_ANNOTATION: "1000"}});
    assert_eq!(decide(&seen, NOW).pod_patches, [("cache-redis-0".to_owned(), patch)]);
}

#[test]
fn a_change_that_waits_for_a_lone_pods_restart_holds_the_rollout() {
    let mut seen = running(lone(), |_| {});
    outdate(&mut seen, LAYOUT_ANNOTATION);
    assert_eq!(decide(&seen, NOW).rollout.progress, Progress::Idle);
    seen.access.awaited_restart = Some("it waits".into());
    assert_eq!(decide(&seen, NOW).rollout.progress, Progress::Held("it waits".into()));
}
