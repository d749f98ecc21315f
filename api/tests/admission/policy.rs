use redisop_api::admission::judge_scale;
use redisop_api::defaults::{REFRESH_ANNOTATION, sources};
use redisop_api::policy::Policies;
use serde_json::{Value, json};

use crate::{accepted, assert_refused, object, policies, redis, review};

fn giving(defaults: Value) -> Policies {
    policies(json!({"team": {"defaults": {"redis": defaults}}}))
}

fn edited(stored: &Value, patch: Value) -> Value {
    let mut object = stored.clone();
    json_patch::merge(&mut object, &patch);
    object
}

fn refreshing(stored: &Value) -> Value {
    edited(stored, json!({"metadata": {"annotations": {REFRESH_ANNOTATION: "1"}}}))
}

#[test]
fn only_the_selected_policies_apply_and_each_value_names_its_source() {
    let policies = policies(json!({
        "ours": {"namespaceSelector": {"matchLabels": {"team": "shop"}}, "defaults": {"redis": {"replicas": 5}}},
        "theirs": {"priority": 9, "namespaceSelector": {"matchLabels": {"team": "lab"}}, "defaults": {"redis": {"replicas": 7}}},
        "all": {"defaults": {"redis": {"resources": {"limits": {"example.com/gpu": 1}}}}},
    }));
    let object = accepted(review(redis(json!({"paused": true})), None, &policies));
    let sources = sources(&object);
    assert_eq!(object["spec"]["replicas"], 5);
    assert_eq!(sources["spec.replicas"], "policy/ours");
    assert_eq!(sources["spec.resources.limits[example.com/gpu]"], "policy/all");
    assert_eq!(sources["spec.image"], "built-in");
    assert!(!sources.contains_key("spec.paused"));
}

#[test]
fn a_changed_policy_reaches_an_update_only_where_the_user_gives_up_a_field() {
    let before = giving(json!({"replicas": 5, "config": {"a.b": 1}}));
    let stored = accepted(review(redis(json!({"image": "redis:8.6"})), None, &before));
    let today = giving(json!({"replicas": 7, "image": "redis:8.9", "storage": {"size": "1Gi"}}));
    let updated = accepted(review(redis(json!({})), Some(&stored), &today));
    assert_eq!(updated["spec"], edited(&stored, json!({"spec": {"image": "redis:8.9"}}))["spec"]);
}

#[test]
fn a_refresh_changes_adds_and_removes_defaults_and_nothing_else() {
    let before = giving(json!({"replicas": 5, "resources": {"limits": {"cpu": 1}}, "config": {"hz": 20}}));
    let stored = accepted(review(redis(json!({"image": "redis:8.6"})), None, &before));
    let today = giving(json!({"image": "redis:8.9", "config": {"hz": 50, "timeout": 60}}));
    let refreshed = accepted(review(refreshing(&stored), Some(&stored), &today));
    assert_eq!(refreshed, accepted(review(redis(json!({"image": "redis:8.6"})), None, &today)));
}

#[test]
fn a_refresh_passes_over_what_an_instance_cannot_take() {
    let before = giving(json!({"storage": {"size": "2Gi", "storageClassName": "slow"}}));
    let mut stored = accepted(review(redis(json!({})), None, &before));
    stored["status"] = json!({"ledVersion": "Redis 8.8.0"});
    let today = giving(json!({"replicas": 5, "image": "redis:7.0", "sentinel": {"masterName": "other"}}));
    let verdict = review(refreshing(&stored), Some(&stored), &today);
    let passed_over: Vec<_> =
        verdict.findings.warnings.iter().filter_map(|warning| warning.split_once(": not refreshed")).collect();
    assert_eq!(passed_over.len(), 4, "{:?}", verdict.findings);
    assert_eq!(accepted(verdict)["spec"], edited(&stored, json!({"spec": {"replicas": 5}}))["spec"]);
}

#[test]
fn a_refresh_leaves_a_number_that_was_scaled() {
    let created = accepted(review(redis(json!({})), None, Policies::NONE));
    let scaled = edited(&created, json!({"spec": {"replicas": 6}}));
    let stored = accepted(review(redis(json!({"paused": true})), Some(&scaled), Policies::NONE));
    let refreshed = accepted(review(refreshing(&stored), Some(&stored), &giving(json!({"replicas": 4}))));
    assert_eq!(refreshed["spec"]["replicas"], 6);
}

#[test]
fn a_patch_replaces_a_defaulted_budget_or_auth_whole() {
    let policies =
        giving(json!({"pdb": {"maxUnavailable": 2}, "auth": {"secretName": "a", "key": "k"}, "config": {"hz": 20}}));
    let stored = accepted(review(redis(json!({})), None, &policies));
    let applied = json!({"kubectl.kubernetes.io/last-applied-configuration": redis(json!({"auth": {"secretName": "b"}})).to_string()});
    for (patch, field, expected) in [
        (json!({"spec": {"pdb": {"minAvailable": 1}}}), "pdb", json!({"minAvailable": 1})),
        (json!({"spec": {"auth": {"enabled": false}}}), "auth", json!({"enabled": false})),
        (json!({"spec": {"auth": {"secretName": "b"}}}), "auth", json!({"secretName": "b", "key": "k"})),
        (
            json!({"spec": {"auth": {"secretName": "b"}}, "metadata": {"annotations": applied}}),
            "auth",
            json!({"secretName": "b"}),
        ),
        (json!({"spec": {"config": {"HZ": 30}}}), "config", json!({"HZ": 30})),
    ] {
        let updated = accepted(review(edited(&stored, patch), Some(&stored), &policies));
        assert_eq!(updated["spec"][field], expected);
        assert!(!sources(&updated).keys().any(|listed| listed.starts_with(&format!("spec.{field}"))));
    }
}

#[test]
fn an_export_keeps_its_defaults_when_it_moves_and_a_new_one_gets_todays() {
    let server = |names: &[&str]| {
        let exports: Vec<Value> =
            names.iter().map(|name| json!({"name": name, "persistentVolumeClaim": {"claimName": name}})).collect();
        object("NFSServer", "files", json!({"exports": exports}))
    };
    let stored = accepted(review(server(&["gone", "old"]), None, Policies::NONE));
    let today = policies(json!({"team": {"defaults": {"nfsExport": {"server": {"squash": "all"}}}}}));
    let updated = accepted(review(server(&["old", "new"]), Some(&stored), &today));
    let squashes = |object: &Value| [0, 1].map(|index| object["spec"]["exports"][index]["server"]["squash"].clone());
    assert_eq!(squashes(&updated), ["root", "all"]);
    assert!(!sources(&updated).keys().any(|field| field.contains("gone")));
    assert_eq!(squashes(&accepted(review(refreshing(&updated), Some(&updated), &today))), ["all", "all"]);
}

#[test]
fn an_instance_past_a_new_limit_may_stay_or_improve_and_not_get_worse() {
    let spec = |memory: &str| json!({"replicas": 2, "resources": {"limits": {"memory": memory}}});
    let stored = accepted(review(redis(spec("8Gi")), None, Policies::NONE));
    let strict =
        policies(json!({"strict": {"limits": {"maxMemory": "1Gi", "minReplicas": 4, "allowedImages": ["valkey/"]}}}));
    let update = |spec: Value| review(redis(spec), Some(&stored), &strict).findings;
    assert_eq!(update(spec("4Gi")).faults, []);
    assert_refused(&update(spec("9Gi")), "spec.resources.limits.memory", "the policy strict allows at most 1Gi");
    assert_refused(&update(json!({"replicas": 2})), "spec.resources.limits.memory", "asks for a memory limit");
    assert_refused(&update(edited(&spec("8Gi"), json!({"image": "redis:8.9"}))), "spec.image", "does not allow");
    assert_eq!(judge_scale(&stored, 3, &strict).faults, []);
    assert_refused(&judge_scale(&stored, 1, &strict), "spec.replicas", "at least 4");
}

#[test]
fn the_faulty_parts_of_a_policy_that_slipped_through_block_nothing() {
    let policies = policies(json!({
        "defaults": {"defaults": {"redis": {"sentinel": {"quorum": 9}}}, "limits": {"minReplicas": 2, "maxMemory": "lots"}},
        "selector": {"namespaceSelector": {"matchExpressions": [{"key": "a", "operator": "NotIn"}]}, "limits": {"minReplicas": 9}},
    }));
    accepted(review(redis(json!({})), None, &policies));
    assert_refused(
        &review(redis(json!({"replicas": 1})), None, &policies).findings,
        "spec.replicas",
        "the policy defaults",
    );
}
