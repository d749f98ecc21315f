use redisop_api::admission::judge_scale;
use redisop_api::defaults;
use redisop_api::findings::Findings;
use redisop_api::policy::Policies;
use redisop_api::redis::Instance;
use serde_json::{Value, json};

use crate::{accepted, assert_refused, create, redis, update};

fn resolved(spec: Value) -> Instance {
    let spec = serde_json::from_value(accepted(create(spec))["spec"].take()).expect("an accepted spec decodes");
    Instance::resolve(&spec, &mut Findings::default())
}

#[test]
fn an_empty_or_absent_spec_gets_the_documented_defaults() {
    for spec in [json!({}), Value::Null, json!({"haproxy": null, "auth": {}})] {
        let verdict = create(spec);
        assert_eq!(verdict.findings, Findings::default());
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
        });
        assert_eq!(verdict.object["spec"], expected);
    }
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
    let updated = accepted(review_redis(redis(json!({"paused": true})), Some(&stored)));
    assert_eq!(updated["spec"]["image"], stored["spec"]["image"]);
    assert_eq!(updated["spec"]["replicas"], 3);
    assert!(!defaults::sources(&updated).contains_key("spec.paused"));
    assert_eq!(accepted(review_redis(updated.clone(), Some(&updated))), updated);
}

#[test]
fn each_fault_names_its_field_and_reason() {
    let template = |spec: Value| json!({"podTemplate": {"spec": spec}});
    for (spec, field, reason) in [
        (json!({"replicas": -1}), "spec.replicas", "use 0 to 32"),
        (json!({"replicas": "three"}), "spec.replicas", "invalid type"),
        (json!({"image": "redis 8"}), "spec.image", "has spaces"),
        (json!({"sentinel": {"quorum": 4}}), "spec.sentinel.quorum", "use 1 to 3"),
        (json!({"sentinel": {"quorum": 0}}), "spec.sentinel.quorum", "use 1 to 3"),
        (json!({"sentinel": {"replicas": 0}}), "spec.sentinel.replicas", "need Sentinels"),
        (json!({"sentinel": {"masterName": "a,b"}}), "spec.sentinel.masterName", "use letters"),
        (json!({"sentinel": {"downAfter": "soon"}}), "spec.sentinel.downAfter", "not a duration"),
        (json!({"sentinel": {"pdb": {"maxUnavailable": "34%"}}}), "spec.sentinel.pdb.maxUnavailable", "rounded up"),
        (json!({"sentinel": {"pdb": {"maxUnavailable": 1, "minAvailable": 2}}}), "spec.sentinel.pdb", "both set"),
        (json!({"pdb": {"minAvailable": "most"}}), "spec.pdb.minAvailable", "neither a number"),
        (json!({"haproxy": {"timeouts": {"client": "30d"}}}), "spec.haproxy.timeouts.client", "out of range"),
        (json!({"storage": {"size": "10GB"}}), "spec.storage.size", "not a quantity"),
        (json!({"storage": {"size": 10}}), "spec.storage.size", "with its unit"),
        (json!({"auth": {"key": "pw"}}), "spec.auth.key", "no secretName"),
        (json!({"auth": {"secretName": "other/pw"}}), "spec.auth.secretName", "same namespace"),
        (json!({"config": {"RequirePass": "x"}}), "spec.config.RequirePass", "use spec.auth"),
        (json!({"config": {"tls-port": 1}}), "spec.config.tls-port", "owns this setting"),
        (json!({"config": {"hz": "10\nport 1"}}), "spec.config.hz", "line break"),
        (json!({"config": {"hz 10\nport": 1}}), "spec.config.hz 10\\nport", "not the name"),
        (json!({"config": {"hz": {"a": 1}}}), "spec.config.hz", "not a scalar"),
        (
            json!({"resources": {"requests": {"cpu": 1.5}, "limits": {"cpu": "500m"}}}),
            "spec.resources.requests.cpu",
            "above the limit",
        ),
        (template(json!({"nodeSelecter": {"a": "b"}})), "spec.podTemplate.spec.nodeSelecter", "no such field"),
        (
            template(json!({"containers": [{"name": "valkey"}]})),
            "spec.podTemplate.spec.containers[0].name",
            "name it redis",
        ),
        (
            template(json!({"containers": [{"name": "redis", "command": ["sh"]}]})),
            "spec.podTemplate.spec.containers[0].command",
            "the agent must run",
        ),
    ] {
        assert_refused(&create(spec), field, reason);
    }
}

#[test]
fn all_faults_are_reported_at_once() {
    let mut object = redis(json!({"replicas": 99, "sentinel": {"quorum": 9}}));
    object["metadata"]["name"] = json!("a".repeat(44));
    let fields: Vec<_> = review_redis(object, None).findings.faults.into_iter().map(|fault| fault.field).collect();
    assert_eq!(fields, ["metadata.name", "spec.replicas", "spec.sentinel.quorum"]);
}

#[test]
fn edits_that_would_strand_data_or_clients_are_refused() {
    let stored = accepted(create(json!({"storage": {"size": "1Gi"}})));
    let update = |spec: Value| review_redis(redis(spec), Some(&stored));
    accepted(update(json!({"storage": {"size": "1024Mi"}})));
    assert_refused(&update(json!({})), "spec.storage.size", "added or removed");
    assert_refused(&update(json!({"storage": {"size": "512Mi"}})), "spec.storage.size", "cannot be");
    let storage = json!({"size": "1Gi"});
    assert_refused(
        &update(json!({"storage": storage, "config": {"appendonly": false}})),
        "spec.config.appendonly",
        "stored data",
    );
    assert_refused(
        &update(json!({"storage": storage, "sentinel": {"masterName": "b"}})),
        "spec.sentinel.masterName",
        "keep that",
    );
}

#[test]
fn an_object_that_slipped_through_can_be_edited_but_not_made_worse() {
    let stored = redis(json!({"sentinel": {"quorum": 9}}));
    accepted(review_redis(redis(json!({"sentinel": {"quorum": 9}, "paused": true})), Some(&stored)));
    let worse = review_redis(redis(json!({"sentinel": {"quorum": 9}, "replicas": -1})), Some(&stored));
    assert_refused(&worse, "spec.replicas", "out of range");
}

#[test]
fn what_follows_from_other_fields_is_worked_out() {
    assert_eq!(resolved(json!({"replicas": 1})).sentinels.pods.count, 0);
    assert_eq!(resolved(json!({"sentinel": {"replicas": 5}})).sentinels.tuning.quorum, 3);
    let limited = json!({"limits": {"memory": "1Gi"}});
    assert_eq!(resolved(json!({"resources": limited})).config["maxmemory"], ["805306368"]);
    assert_eq!(resolved(json!({"resources": limited, "config": {"MaxMemory": "1mb"}})).config["maxmemory"], ["1mb"]);
    let stored = resolved(json!({"storage": {"size": "1Gi"}})).config;
    assert_eq!((&*stored["appendonly"][0], &*stored["save"][0]), ("yes", "900 1 300 10"));
    assert!(!resolved(json!({})).persists());
}
