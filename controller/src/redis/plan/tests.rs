use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use redisop_api::findings::Findings;
use redisop_api::operation::Phase;
use redisop_api::problem::Reason;
use redisop_api::redis::{Instance, READY};
use redisop_api::target::Target;
use redisop_protocol::report::{HandoverEnd, Unreachable};
use redisop_topology::fixtures::{Scene, data_ip};
use serde_json::{Value, json};

use super::*;
use crate::default_requests::DefaultRequests;
use crate::objects::{Kind, Object, ObjectKey};
use crate::redis::manifests::{self, secrets};
use crate::redis::observation::SecretSeen;

pub const SETUP: manifests::Setup<'static> = manifests::Setup {
    agent_image: "redisop:test",
    node_label: None,
    operator_namespace: "redisop-system",
    image_mirror: None,
    default_requests: DefaultRequests::BUILT_IN,
    platform_assigns_ids: false,
    logs_json: false,
    has_pod_monitors: true,
    has_current_agents: true,
};
pub const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

/// The scene, with every object and Secret in place.
pub fn observed(scene: Scene) -> Observation {
    let Target { mut metadata, status, .. } = scene.target();
    let Scene { name, instance, pod_set, .. } = scene;
    metadata.uid = Some("uid".into());
    let wanted = manifests::wanted(&name, "uid", &instance, SETUP);
    let store = |(key, manifest): (&ObjectKey, &Option<Object>)| Some((key.clone(), Arc::new(manifest.clone()?)));
    let needed = secrets::needed(&name, &instance);
    let seen = |keys: &[String]| SecretSeen { is_labelled: true, filled_keys: keys.iter().cloned().collect() };
    let mut seen = Observation {
        finished: vec![],
        settings_revision: String::new(),
        access: Default::default(),
        lacks_pod_monitors: false,
        pvcs: vec![],
        rewrites: Default::default(),
        pod_refusals: Default::default(),
        successor_refusals: Default::default(),
        silent_for: Default::default(),
        nodes: Arc::default(),
        permit: Permit::Free,
        stored: wanted.iter().filter_map(store).collect(),
        secrets: needed.iter().map(|secret| (secret.name.clone(), seen(&secret.keys))).collect(),
        secrets_in_use: needed.into_iter().map(|secret| secret.name).collect(),
        faults: vec![],
        foreign_pvcs: vec![],
        announced_pods: Default::default(),
        pods_with_other_storage: Default::default(),
        history: Default::default(),
        operations: vec![],
        name,
        metadata,
        status,
        instance,
        wanted,
        pod_set,
    };
    for pod in &mut seen.pod_set.pods {
        let set = seen.stored.get(&ObjectKey::new(Kind::StatefulSet, seen.name.of(pod.component)));
        pod.annotations = set.and_then(|set| set.template()?.metadata.clone()?.annotations).unwrap_or_default();
    }
    seen
}

pub fn edit(seen: &mut Observation, spec: Value) {
    let mut findings = Findings::default();
    seen.instance = Instance::resolve(&serde_json::from_value(spec).unwrap(), &mut findings);
    seen.wanted = manifests::wanted(&seen.name, "uid", &seen.instance, SETUP);
    seen.faults = findings.faults;
}

fn changes(seen: &Observation) -> Vec<String> {
    let ObjectChanges { generate, apply, delete, .. } = decide(seen, NOW).objects;
    let generated = generate.iter().map(|secret| format!("generate {}", secret.name));
    let applied = apply.iter().map(|(key, _)| format!("apply {key}"));
    generated.chain(applied).chain(delete.iter().map(|(key, _)| format!("delete {key}"))).collect()
}

pub fn failover(name: &str, to: Option<&str>) -> RedisopOperation {
    let spec = json!({"target": {"kind": "Redis", "name": "cache"}, "failover": {"to": to}});
    let mut operation = RedisopOperation::new(name, serde_json::from_value(spec).unwrap());
    operation.metadata.creation_timestamp = Some(Time(NOW));
    operation
}

pub fn outcomes(plan: &Decisions) -> Vec<(Phase, &str)> {
    plan.operations.iter().filter_map(|each| Some((each.phase(), each.status.as_ref()?.message.as_deref()?))).collect()
}

#[test]
fn the_manifests_of_an_instance_with_everything() {
    let mut seen = observed(Scene::healthy());
    let container = json!({"name": "redis", "env": [{"name": "TZ", "value": "UTC"}]});
    let template = json!({"metadata": {"labels": {"team": "shop"}}, "spec": {"containers": [container]}});
    let on = json!({"enabled": true});
    edit(&mut seen, json!({"storage": {"size": "1Gi"}, "podTemplate": template, "haproxy": on, "gateway": on}));
    let manifests: Vec<Value> = seen.wanted.into_values().flatten().map(|manifest| json!(manifest)).collect();
    insta::assert_snapshot!(serde_saphyr::to_string_multiple(&manifests).unwrap());
}

#[test]
fn a_healthy_instance_is_left_alone() {
    let mut seen = observed(Scene::healthy());
    assert_eq!(decide(&seen, NOW), Decisions::default());
    let status = status::next(&seen, &Decisions::default(), &[], NOW);
    assert!(status.is(READY));
    seen.status = status.clone();
    assert_eq!(status::next(&seen, &Decisions::default(), &[], NOW + Duration::from_secs(60)), status);
}

#[test]
fn what_is_switched_off_is_removed_unless_paused_or_invalid() {
    let mut seen = observed(Scene::healthy());
    edit(&mut seen, json!({"pdb": {"enabled": false}}));
    let expected = [
        "apply ConfigMap cache-redisop",
        "delete Service cache-haproxy",
        "delete PodDisruptionBudget cache-haproxy",
        "delete PodDisruptionBudget cache-redis",
        "delete Deployment cache-haproxy",
    ];
    assert_eq!(changes(&seen), expected);
    for spec in [json!({"paused": true}), json!({"sentinel": {"quorum": 7}})] {
        edit(&mut seen, spec);
        assert_eq!(changes(&seen), [""; 0]);
    }
}

#[test]
fn a_field_that_is_taken_out_of_the_spec_is_taken_out_of_the_object() {
    let mut scene = Scene::healthy();
    scene.instance.data.template = serde_json::from_value(json!({"spec": {"priorityClassName": "high"}})).unwrap();
    let mut seen = observed(scene);
    edit(&mut seen, json!({"haproxy": {"enabled": true}}));
    assert_eq!(changes(&seen), ["apply StatefulSet cache-redis"]);
}

#[test]
fn someone_elses_object_is_neither_changed_nor_deleted() {
    let mut seen = observed(Scene::healthy());
    let foreign = Object::decode(Kind::Service, br#"{"metadata": {"name": "cache-haproxy"}}"#).unwrap();
    seen.stored.insert(ObjectKey::new(Kind::Service, "cache-haproxy".into()), Arc::new(foreign));
    assert_eq!(changes(&seen), [""; 0]);
    assert_eq!(decide(&seen, NOW).problems[0].message, "the Service cache-haproxy exists and is not this instance's");
    edit(&mut seen, json!({}));
    assert!(!changes(&seen).contains(&"delete Service cache-haproxy".into()));
}

#[test]
fn a_lost_secret_is_generated_only_when_no_pod_uses_it() {
    let mut seen = observed(Scene::healthy());
    seen.secrets.remove("cache-auth");
    assert_eq!((changes(&seen), decide(&seen, NOW).problems[0].reason), (vec![], Reason::SecretUnusable));
    seen.secrets_in_use.clear();
    assert_eq!(changes(&seen), ["generate cache-auth"]);
}

#[test]
fn sentinels_stay_until_the_surplus_data_pods_have_gone() {
    let mut seen = observed(Scene::healthy());
    edit(&mut seen, json!({"replicas": 1}));
    assert!(!changes(&seen).iter().any(|change| change.contains("sentinel")));
    seen.pod_set.pods.retain(|pod| !["cache-redis-1", "cache-redis-2"].contains(&&*pod.name));
    assert!(changes(&seen).contains(&"delete StatefulSet cache-sentinel".into()));
}

#[test]
fn a_scale_in_waits_until_a_pod_that_stays_has_the_data() {
    let shrinks = |scene: Scene| {
        let mut seen = observed(scene);
        edit(&mut seen, json!({"replicas": 1}));
        decide(&seen, NOW).objects.apply.iter().any(|(key, set)| key.name == "cache-redis" && set.replicas() == Some(1))
    };
    assert!(shrinks(Scene::healthy()));
    let mut scene = Scene::healthy();
    scene.restart(0, None);
    scene.promote(1, 6);
    assert!(!shrinks(scene));
}

#[test]
fn the_sentinels_choice_is_adopted_and_the_old_label_goes_first() {
    let mut scene = Scene::healthy();
    scene.pod_set.pods.reverse();
    scene.pod("cache-redis-0").answer = Err(Unreachable::Silent);
    scene.promote(2, 6);
    let plan = decide(&observed(scene), NOW);
    assert_eq!(plan.roles, [("cache-redis-0".into(), None), ("cache-redis-2".into(), Some("master"))]);
    assert_eq!(plan.disruption, None);
}

#[test]
fn in_a_handover_the_new_label_goes_first() {
    let mut scene = Scene::healthy();
    scene.hand_over(2, 6);
    let roles = decide(&observed(scene), NOW).roles;
    assert_eq!(roles, [("cache-redis-2".into(), Some("master")), ("cache-redis-0".into(), Some("replica"))]);
}

#[test]
fn a_failover_runs_once_whenever_the_controller_dies() {
    let mut seen = observed(Scene::healthy());
    seen.operations = vec![failover("b", None), failover("a", Some("cache-redis-2"))];
    let first = decide(&seen, NOW);
    assert_eq!(outcomes(&first), [(Phase::Pending, "waiting for a")]);
    let Some(Disruption { operation: Some(operation), action: Action::HandOver { master, request } }) =
        first.disruption
    else {
        panic!("{first:?}")
    };
    assert_eq!((master.ip, request.epoch), (data_ip(0), 5));

    // It died before asking: the same request goes out.
    seen.operations = vec![*operation.clone()];
    assert!(
        matches!(decide(&seen, NOW).disruption, Some(Disruption { action: Action::HandOver { request: again, .. }, .. }) if again == request)
    );

    // It died after asking: nothing more is asked.
    let later = NOW + Duration::from_secs(10);
    for (leader, completed, outcome) in [
        (2, true, (Phase::Succeeded, "cache-redis-2 took over from cache-redis-0")),
        (1, true, (Phase::Failed, "another change of master came first, and cache-redis-1 is the master")),
        (2, false, (Phase::Failed, "cache-redis-2 is the master now, but cache-redis-0 has not confirmed a handover")),
    ] {
        let mut scene = Scene::healthy();
        scene.promote(leader, 6);
        scene.data(0).last_handover = Some(HandoverEnd { epoch: 6, completed, ..Default::default() });
        seen.pod_set = scene.pod_set;
        let last = decide(&seen, later);
        assert_eq!((outcomes(&last), &last.disruption), (vec![outcome], &None));
    }
}

#[test]
fn a_failover_that_is_too_old_does_not_start() {
    let mut seen = observed(Scene::healthy());
    seen.operations = vec![failover("a", None)];
    let late = decide(&seen, NOW + Duration::from_secs(302));
    assert_eq!(outcomes(&late), [(Phase::Failed, "it did not start within 5m: no controller took it up")]);
    assert_eq!(late.disruption, None);
}

#[test]
fn a_forced_failover_needs_consent_and_says_what_it_gives_up() {
    let mut scene = Scene::healthy();
    scene.pod("cache-redis-0").answer = Err(Unreachable::Refused);
    (0..3).for_each(|ordinal| scene.view(ordinal).master_down = true);
    let mut seen = observed(scene);
    seen.operations = vec![failover("a", Some("cache-redis-1"))];
    seen.operations[0].spec.failover.as_mut().unwrap().force = Some(true);
    assert_eq!(outcomes(&decide(&seen, NOW)), [(Phase::Failed, redisop_topology::force::NO_CONSENT)]);

    seen.instance.accepts_data_loss = true;
    let Some(Disruption { operation: Some(operation), action: Action::Promote(Promotion { elected, .. }) }) =
        decide(&seen, NOW).disruption
    else {
        panic!("nothing is forced")
    };
    assert_eq!((elected.member.ip, elected.request.forced), (data_ip(1), true));
    assert!(operation.status.unwrap().message.unwrap().contains("gives up whatever only cache-redis-0 holds"));
}

#[test]
fn a_silent_haproxy_leaves_its_service_unless_all_are_silent() {
    let withdrawn = |silent: &[&str]| {
        let mut scene = Scene::healthy();
        silent.iter().for_each(|pod| scene.pod(pod).answer = Err(Unreachable::Silent));
        let mut seen = observed(scene);
        seen.silent_for = seen.pod_set.pods.iter().filter_map(|pod| Some((pod.ip?, Duration::from_secs(1)))).collect();
        decide(&seen, NOW).withdrawals.into_iter().map(|pod| pod.name).collect::<Vec<_>>()
    };
    assert_eq!(withdrawn(&["cache-haproxy-1", "cache-redis-1"]), ["cache-haproxy-1"]);
    assert_eq!(withdrawn(&["cache-haproxy-0", "cache-haproxy-1"]), [""; 0]);
}
