use redisop_api::admission::judge_scale;
use redisop_api::defaults;
use redisop_api::findings::Findings;
use redisop_api::policy::Policies;
use redisop_api::redis::Instance;
use redisop_api::target::Target;
use serde_json::{Value, json};

use crate::{accepted, assert_refused, create, object, redis, review, update};

fn resolved(spec: Value) -> Instance {
    let spec = serde_json::from_value(accepted(create(spec))["spec"].take()).expect("an accepted spec decodes");
    Instance::resolve(&spec, &mut Findings::default())
}

#[test]
fn an_empty_or_absent_spec_gets_the_documented_defaults() {
    for spec in [json!({}), Value::Null, json!({"haproxy": null, "auth": {}})] {
        let verdict = create(spec);
        assert_eq!(verdict.findings.faults, []);
        let expected = json!({
            "replicas": 3, "image": "redis:8.8", "auth": {"enabled": true}, "paused": false,
            "sentinel": {
                "masterName": "redismaster", "downAfter": "2s", "failoverTimeout": "3s", "parallelSyncs": 2,
                "auth": {"enabled": true},
            },
            "haproxy": {
                "enabled": false, "replicas": 2, "image": "haproxy:3.2", "checkInterval": "1s", "maxConnections": 1024,
                "timeouts": {"connect": "5s", "client": "30s", "server": "30s"},
            },
            "gateway": {"enabled": false, "replicas": 2, "holdTimeout": "10s", "maxConnections": 20000},
        });
        assert_eq!(verdict.object["spec"], expected);
    }
}

#[test]
fn only_a_timeout_that_someone_chose_closes_an_idle_connection() {
    let idle_seconds = |timeouts: Value| {
        let stored = accepted(create(json!({"haproxy": {"enabled": true, "timeouts": timeouts}})));
        let target = Target::of_redis(serde_json::from_value(stored).unwrap(), &mut Findings::default());
        target.instance.haproxy.unwrap().tuning.tunnel_timeout.map(|timeout| timeout.as_secs())
    };
    assert_eq!(idle_seconds(json!({})), None);
    assert_eq!(idle_seconds(json!({"client": 0, "server": 0})), None);
    assert_eq!(idle_seconds(json!({"client": "30s"})), Some(30));
    assert_eq!(idle_seconds(json!({"server": "10m"})), Some(600));
    assert_eq!(idle_seconds(json!({"client": "1m", "server": "10m"})), Some(60));
    assert_eq!(idle_seconds(json!({"client": "1m", "tunnel": "1h"})), Some(3600));
    assert_eq!(idle_seconds(json!({"client": "1m", "tunnel": 0})), None);
}

#[test]
fn a_timeout_of_zero_is_replaced_and_any_other_is_kept() {
    for zero in [json!(0), json!("0"), json!("0s"), json!("0ms")] {
        let object = accepted(create(json!({"haproxy": {"timeouts": {"client": zero, "server": 90}}})));
        assert_eq!(object["spec"]["haproxy"]["timeouts"], json!({"connect": "5s", "client": "30s", "server": 90}));
        let listed = defaults::sources(&object);
        assert!(listed.contains_key("spec.haproxy.timeouts.client"));
        assert!(!listed.contains_key("spec.haproxy.timeouts.server"));
    }
}

#[test]
fn an_update_keeps_stored_defaults_and_forgets_what_the_user_removed() {
    let mut stored = accepted(create(json!({"replicas": 5})));
    stored["spec"]["image"] = json!("redis:default-of-an-earlier-release");
    let updated = accepted(update(&stored, json!({"paused": true})));
    assert_eq!(updated["spec"]["image"], stored["spec"]["image"]);
    assert_eq!(updated["spec"]["replicas"], 3);
    assert!(!defaults::sources(&updated).contains_key("spec.paused"));
    assert_eq!(accepted(review(updated.clone(), Some(&updated), Policies::NONE)), updated);
}

#[test]
fn an_object_that_slipped_through_can_be_edited_but_not_made_worse() {
    let stored = redis(json!({"sentinel": {"quorum": 9}}));
    accepted(update(&stored, json!({"sentinel": {"quorum": 9}, "paused": true})));
    accepted(update(&stored, json!({"sentinel": {"quorum": 9, "replicas": 5}})));
    let worse = update(&stored, json!({"sentinel": {"quorum": 9}, "replicas": -1}));
    assert_refused(&worse.findings, "spec.replicas", "out of range");
    assert_refused(
        &update(&stored, json!({"sentinel": {"quorum": 10}})).findings,
        "spec.sentinel.quorum",
        "out of range",
    );
}

#[test]
fn a_faulty_export_may_move_up_but_not_get_a_twin() {
    let server = |exports: &[(&str, &str)]| {
        let export = |(name, squash): &(&str, &str)| json!({"name": name, "persistentVolumeClaim": {"claimName": name}, "server": {"squash": squash}});
        object("NFSServer", "files", json!({"exports": exports.iter().map(export).collect::<Vec<_>>()}))
    };
    let stored = server(&[("a", "all"), ("b", "bad")]);
    accepted(review(server(&[("b", "bad")]), Some(&stored), Policies::NONE));
    let twins = review(server(&[("b", "bad"), ("c", "bad")]), Some(&stored), Policies::NONE);
    assert_refused(&twins.findings, "spec.exports[1].server.squash", "not valid");
}

#[test]
fn an_image_may_go_back_as_far_as_what_has_led() {
    let mut stored = accepted(create(json!({"image": "redis:8.8"})));
    stored["status"] = json!({"ledVersion": "Redis 7.4.2"});
    accepted(update(&stored, json!({"image": "redis:7.4"})));
    assert_refused(
        &update(&stored, json!({"image": "redis:7.2"})).findings,
        "spec.image",
        "Redis 7.4 has been the master",
    );
    let unknown = update(&stored, json!({"image": "redis:latest"}));
    assert!(
        unknown.findings.warnings.iter().any(|warning| warning.contains("make sure that it is Redis 7.4 or later"))
    );
    accepted(unknown);
}

#[test]
fn a_change_that_slipped_through_can_be_undone() {
    let mut stored = accepted(create(json!({"sentinel": {"masterName": "slipped"}})));
    stored["status"] = json!({"accepted": {"image": "redis:8.8", "masterName": "main"}});
    accepted(update(&stored, json!({"sentinel": {"masterName": "main"}})));
    accepted(update(&stored, json!({"sentinel": {"masterName": "slipped"}, "paused": true})));
}

#[test]
fn scaling_obeys_the_rules_of_an_edit() {
    let stored = accepted(create(json!({"pdb": {"minAvailable": 2}})));
    assert_eq!(judge_scale(&stored, 5, Policies::NONE).faults, []);
    assert_refused(&judge_scale(&stored, 33, Policies::NONE), "spec.replicas", "use 0 to 32");
    assert_refused(&judge_scale(&stored, 1, Policies::NONE), "spec.pdb.minAvailable", "more than the 1 pods");
}

#[test]
fn a_spec_past_a_limit_is_refused_and_the_faults_are_bounded() {
    let nested = (0..40).fold(json!(1), |inner, _| json!([inner]));
    for (value, reason) in
        [(nested, "32 levels"), (json!(vec![1; 10_000]), "10000 values"), (json!("a".repeat(1 << 18)), "256 KiB")]
    {
        assert_refused(&create(json!({"config": {"save": value}})).findings, "spec", reason);
    }
    let config: Value = (0..1000).map(|index| (format!("tls-{index}"), json!(1))).collect();
    assert_eq!(create(json!({"config": config})).findings.faults.len(), 100);
}

#[test]
fn what_follows_from_other_fields_is_worked_out() {
    assert_eq!(resolved(json!({"replicas": 1})).sentinels.pods.count, 0);
    assert_eq!(resolved(json!({"sentinel": {"replicas": 5}})).sentinels.tuning.quorum, 3);
    let limited = json!({"limits": {"memory": "1Gi"}});
    assert_eq!(resolved(json!({"resources": limited})).data.memory_limit(), Some(1 << 30));
    assert_eq!(resolved(json!({"resources": limited, "config": {"MaxMemory": "1mb"}})).config["maxmemory"], ["1mb"]);
    let stored = resolved(json!({"storage": {"size": "1Gi"}})).config;
    assert_eq!((&*stored["appendonly"][0], &*stored["save"][0]), ("yes", "900 1 300 10"));
    assert!(!resolved(json!({})).persists());
}

#[test]
fn a_restart_annotation_is_read_in_any_case_and_held_against_the_storage() {
    let asked = |spec: Value, mode: &str| {
        let stored = accepted(create(spec));
        let mut edited = stored.clone();
        edited["metadata"]["annotations"]["redisop.dev/restart"] = mode.into();
        review(edited, Some(&stored), Policies::NONE)
    };
    const FIELD: &str = "metadata.annotations.redisop.dev/restart";
    accepted(asked(json!({}), " rolling"));
    accepted(asked(json!({"storage": {"size": "1Gi"}}), "FULLCLUSTER"));
    accepted(asked(json!({"acceptDataLoss": true}), "FullCluster"));
    assert_refused(&asked(json!({}), "true").findings, FIELD, "use Rolling or FullCluster");
    assert_refused(&asked(json!({}), "fullcluster").findings, FIELD, "set spec.acceptDataLoss");
    assert_refused(&asked(json!({"replicas": 1}), "Rolling").findings, FIELD, "the only copy");
}

#[test]
fn a_lone_pod_without_storage_takes_no_edit_that_replaces_it() {
    let mut stored = accepted(create(json!({"replicas": 1, "resources": {"limits": {"memory": "1Gi"}}})));
    let edit = |stored: &Value, patch: Value| {
        let mut spec = stored["spec"].clone();
        json_patch::merge(&mut spec, &patch);
        update(stored, spec)
    };
    accepted(edit(&stored, json!({"image": "redis:8.9"})));
    stored["status"] = json!({"ledVersion": "Redis 8.8.0"});
    for (field, value) in [
        ("image", json!("redis:8.9")),
        ("resources", json!({"limits": {"memory": "2Gi"}})),
        ("podTemplate", json!({"spec": {"priorityClassName": "high"}})),
        ("auth", json!({"secretName": "mine"})),
        ("restartedAt", json!("now")),
    ] {
        assert_refused(&edit(&stored, json!({field: value})).findings, &format!("spec.{field}"), "the only copy");
        accepted(edit(&stored, json!({field: value, "acceptDataLoss": true})));
        accepted(edit(&stored, json!({field: value, "replicas": 2})));
    }
    let labels = json!({"metadata": {"labels": {"team": "shop"}}});
    accepted(edit(&stored, json!({"podTemplate": labels, "resources": {"limits": {"memory": "1024Mi"}}})));
}
