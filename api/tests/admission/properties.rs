use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::{Config, RngSeed};
use redisop_api::defaults::{self, Path};
use redisop_api::policy::Policies;
use serde_json::{Map, Value, json};

use crate::{object, policies, redis, review};

/// Specs are merged from some of these, valid or not. None asks for normalising.
fn redis_spec() -> impl Strategy<Value = Value> {
    let parts = vec![
        json!({"replicas": 1}),
        json!({"replicas": 5}),
        json!({"replicas": "5"}),
        json!({"image": "valkey/valkey:9.1"}),
        json!({"paused": false}),
        json!({"auth": {"enabled": false}}),
        json!({"auth": {"secretName": "own"}}),
        json!({"pdb": {"maxUnavailable": 2}}),
        json!({"pdb": {"minAvailable": "50%"}}),
        json!({"config": {"hz": 20, "search.a~b": ["x", "y"]}}),
        json!({"config": {"HZ": 30}}),
        json!({"storage": {"size": "1Gi"}}),
        json!({"resources": {"limits": {"memory": "1Gi", "example.com/gpu": 1}}}),
        json!({"podTemplate": {"metadata": {"labels": {"example.com/a": "1"}}, "spec": {"tolerations": [{"key": "a"}]}}}),
        json!({"podTemplate": {"spec": {"tolerations": [{"key": "b"}, {"key": "c"}]}}}),
        json!({"sentinel": {"replicas": 5, "masterName": "main"}}),
        json!({"sentinel": {"downAfter": 3, "auth": {"enabled": false}}}),
        json!({"sentinel": 3}),
        json!({"haproxy": {"enabled": true, "timeouts": {"client": "1m"}}}),
        json!({"haproxy": {"timeouts": {"tunnel": "1h"}}}),
    ];
    subsequence(parts, 0..6).prop_shuffle().prop_map(|parts| {
        let mut spec = json!({});
        parts.iter().for_each(|part| json_patch::merge(&mut spec, part));
        spec
    })
}

fn access() -> impl Strategy<Value = Value> {
    let modes = select(vec![None, Some("rw"), Some(" Read_Only"), Some("None"), Some("bad")]);
    let squashes = select(vec![None, Some("no_root_squash"), Some("ALL")]);
    (modes, squashes).prop_map(|(mode, squash)| json!({"accessMode": mode, "squash": squash}))
}

fn nfs_server() -> impl Strategy<Value = Value> {
    (subsequence(vec!["a", "b", "c"], 0..=3).prop_shuffle(), [access(), access(), access()]).prop_map(
        |(names, servers)| {
            let export =
                |(name, server)| json!({"name": name, "persistentVolumeClaim": {"claimName": name}, "server": server});
            object(
                "NFSServer",
                "files",
                json!({"exports": names.into_iter().zip(servers).map(export).collect::<Vec<_>>()}),
            )
        },
    )
}

fn some_policies() -> impl Strategy<Value = Value> {
    let policy = (0..3, redis_spec(), access()).prop_map(|(priority, redis, server)| {
        json!({"priority": priority, "defaults": {"redis": redis, "nfsExport": {"server": server}}})
    });
    prop::collection::btree_map("[a-c]", policy, 0..3).prop_map(|all| all.into_iter().collect::<Map<_, _>>().into())
}

/// Two objects of one kind: what was applied first, and what is applied now.
fn two_manifests() -> impl Strategy<Value = (Value, Value)> {
    prop_oneof![(redis_spec().prop_map(redis), redis_spec().prop_map(redis)), (nfs_server(), nfs_server())]
}

fn keeps(given: &Value, result: &Value, key: &str) -> bool {
    match given {
        Value::Null => true,
        Value::Object(fields) if !["pdb", "auth"].contains(&key) => {
            fields.iter().all(|(key, given)| keeps(given, &result[key], key))
        }
        Value::Array(items) if key == "exports" => {
            items.iter().enumerate().all(|(index, given)| keeps(given, &result[index], ""))
        }
        Value::String(text) if ["accessMode", "squash"].contains(&key) => {
            let normal = [("rw", "ReadWrite"), (" Read_Only", "ReadOnly"), ("no_root_squash", "none"), ("ALL", "all")];
            *result == normal.iter().find(|(spelt, _)| spelt == text).map_or(&**text, |(_, normal)| normal)
        }
        _ => given == result,
    }
}

fn any_json() -> impl Strategy<Value = Value> {
    let keys = select(vec![
        "spec",
        "metadata",
        "annotations",
        "name",
        "config",
        "auth",
        "pdb",
        "enabled",
        "haproxy",
        "timeouts",
        "client",
        "sentinel",
        "replicas",
        "podTemplate",
        "containers",
        "exports",
        "server",
        "allowedClients",
        "clients",
        "defaults",
        "redis",
        "limits",
        "require",
        "status",
        defaults::ANNOTATION,
        defaults::REFRESH_ANNOTATION,
        "",
        "[",
    ]);
    let listed =
        r#"{"spec.auth": "a", "spec.exports[a].server": "b", "spec.[": "c", "spec.config.": "d", "kind": "e"}"#;
    let leaves =
        select(vec![json!(null), json!(0), json!(-1), json!(1.5), json!(false), json!(""), json!("a"), json!(listed)]);
    leaves.prop_recursive(6, 80, 8, move |inner| {
        let fields = prop::collection::btree_map(keys.clone(), inner.clone(), 0..8).prop_map(|fields| json!(fields));
        prop_oneof![4 => fields, 1 => prop::collection::vec(inner, 0..3).prop_map(Value::from)]
    })
}

proptest! {
    #![proptest_config(Config { cases: 1000, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Config::default() })]

    #[test]
    fn defaulting_is_idempotent((first, second) in two_manifests(), earlier in some_policies(), today in some_policies()) {
        let (earlier, today) = (policies(earlier), policies(today));
        let stored = review(first.clone(), None, &earlier).object;
        prop_assert_eq!(&review(stored.clone(), None, &earlier).object, &stored);
        // Applied again, even under other policies.
        prop_assert_eq!(&review(first, Some(&stored), &today).object, &stored);
        let updated = review(second, Some(&stored), &today).object;
        prop_assert_eq!(&review(updated.clone(), Some(&stored), &today).object, &updated);
        prop_assert_eq!(&review(updated.clone(), Some(&updated), &earlier).object, &updated);
    }

    #[test]
    fn what_the_user_set_stays_and_is_not_listed((first, second) in two_manifests(), specs in some_policies()) {
        let policies = policies(specs);
        let stored = review(first.clone(), None, &policies).object;
        prop_assert!(keeps(&first, &stored, ""), "{stored}");
        for field in defaults::sources(&stored).keys().map(|field| Path::parse(field)) {
            prop_assert!(field.get(&first).is_none_or(Value::is_null) && field.get(&stored).is_some(), "{field:?}");
        }
        let mut applied = second.clone();
        applied["metadata"]["annotations"] = json!({"kubectl.kubernetes.io/last-applied-configuration": second.to_string()});
        let updated = review(applied, Some(&stored), &policies).object;
        prop_assert!(keeps(&second, &updated, ""), "{updated}");
    }

    #[test]
    fn the_patch_turns_the_input_into_the_defaulted_object((first, second) in two_manifests(), specs in some_policies()) {
        let policies = policies(specs);
        let stored = review(first.clone(), None, &policies).object;
        for (mut input, stored) in [(first, None), (second, Some(&stored))] {
            let verdict = review(input.clone(), stored, &policies);
            let patch: json_patch::Patch = serde_json::from_slice(&verdict.patch_from(&input).unwrap()).unwrap();
            json_patch::patch(&mut input, &patch).unwrap();
            prop_assert_eq!(input, verdict.object);
        }
    }

    #[test]
    fn any_input_gets_a_verdict_whose_lines_are_plain(parts in [any_json(), any_json(), any_json(), any_json()]) {
        let [spec, metadata, stored_spec, listed] = parts;
        for kind in redisop_api::Kind::ALL {
            let object = json!({"kind": kind.as_str(), "metadata": metadata, "spec": spec});
            let stored = json!({"metadata": {"annotations": {defaults::ANNOTATION: listed}}, "spec": stored_spec, "status": metadata});
            let context = redisop_api::admission::Context { stored: Some(&stored), policies: Policies::NONE };
            let findings = redisop_api::admission::review_document(kind, object, context).findings;
            let mut lines = findings.faults.iter().map(ToString::to_string).chain(findings.warnings);
            prop_assert!(lines.all(|line| !line.contains(char::is_control)));
        }
    }
}
