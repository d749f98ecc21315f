//! What a RedisopPolicy refuses, reports and fills in.

use anyhow::{Result, ensure};
use redisop_api::defaults::{REFRESH_ANNOTATION, sources};
use redisop_tests::space::{self, Space};
use redisop_tests::{eventually, operator};
use serde_json::{Value, json};

use crate::harness::ControlPlane;

#[test]
fn a_policy_reports_what_breaks_it_and_changes_nothing() -> Result<()> {
    let plane = ControlPlane::start()?;
    Space::run("limits", |space| {
        let small = space.create("small", json!({"paused": true, "replicas": 2}))?;
        space.create("fine", json!({"paused": true}))?;
        let before = small.stored_spec()?;
        let selector = json!({"matchLabels": {"tier": "production"}});
        space.enact("strict", json!({"namespaceSelector": selector, "defaults": {"redis": {"replicas": 5}}, "limits": {"minReplicas": 3}}))?;
        let name = format!("{}-strict", space.name);
        let violations = |expected: Value| {
            eventually("the status lists them", || {
                let status = space::get(&format!("{}/{name}", space.collection("RedisopPolicy")))?["status"].take();
                let listed = status["violations"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .map(|each| json!([each["name"], each["field"]]));
                ensure!(
                    status["conditions"][0]["status"] == "True" && listed.collect::<Value>() == expected,
                    "{status:#}"
                );
                Ok(())
            })
        };
        violations(json!([]))?;
        space.dry_run(&space::redis("lone", json!({"replicas": 1})))?.ok()?;

        space.kubectl(&["label", "namespace", &space.name, "tier=production"])?.ok()?;
        violations(json!([["small", "spec.replicas"]]))?;
        for webhook in operator::webhooks()? {
            let review = redisop_tests::webhook::review(&space.name, &space::redis("lone", json!({"replicas": 1})));
            eventually("the webhook knows the label", || {
                ensure!(operator::connect(webhook)?.ask("/validate", &review)?.1.contains(&name));
                Ok(())
            })?;
        }
        let denial = format!("spec.replicas: the policy {name} asks for at least 3");
        space.apply(&space::redis("lone", json!({"replicas": 1})))?.expect(1, &[&denial])?;
        for (resource, replicas) in
            [("redis/fine", "--replicas=2"), ("redis/fine", "--replicas=0"), ("redis/small", "--replicas=1")]
        {
            space.kubectl(&["scale", resource, replicas])?.expect(1, &[&denial])?;
        }
        assert_eq!(small.stored_spec()?, before);
        space.kubectl(&["get", "redisoppolicy", &name])?.expect(0, &["VIOLATING"])?;

        small.patch(json!({"haproxy": {"enabled": true}}))?;
        assert_eq!(small.stored_spec()?.replicas, Some(2));
        space.kubectl(&["scale", "redis/small", "--replicas=3"])?.ok()?;
        violations(json!([]))?;

        let writes = || {
            let is_of_status =
                |write: &&Value| write["objectRef"]["name"] == name && write["objectRef"]["subresource"] == "status";
            anyhow::Ok(plane.kubernetes.operator_writes()?.iter().filter(is_of_status).count())
        };
        std::thread::sleep(std::time::Duration::from_secs(1));
        let settled = writes()?;
        space.kubectl(&["label", "redis/small", "team=shop"])?.ok()?;
        std::thread::sleep(std::time::Duration::from_secs(2));
        assert!(settled > 0 && writes()? == settled);
        Ok(())
    })
}

#[test]
fn defaults_are_refreshed_only_on_request() -> Result<()> {
    let _plane = ControlPlane::start()?;
    Space::run("refresh", |space| {
        let first = json!({"replicas": 4, "config": {"hz": 20}, "storage": {"size": "2Gi"}});
        space.enact("team", json!({"defaults": {"redis": first}}))?;
        for name in ["plain", "scaled", "unlabelled"] {
            space.create(name, json!({"paused": true}))?;
        }
        space.kubectl(&["scale", "redis/scaled", "--replicas=6"])?.ok()?;
        // Written after the fact, with the very value of the default.
        space.create("pinned", json!({"paused": true}))?;
        space.create("pinned", json!({"paused": true, "replicas": 4}))?;
        let exports = json!([{"name": "a", "persistentVolumeClaim": {"claimName": "a"}}]);
        space.apply(&space::resource("NFSServer", "files", json!({"exports": exports})))?.ok()?;
        let mut pinned = space::resource("NFSServer", "pinned", json!({"exports": exports}));
        for squash in [json!({}), json!({"squash": "root"})] {
            pinned["spec"]["exports"][0]["server"] = squash;
            space.kubectl_with(&["apply", "--server-side", "-f", "-"], &pinned.to_string())?.ok()?;
        }
        let label = format!("batch={}", space.name);
        space.kubectl(&["label", "redis/plain", "redis/scaled", "redis/pinned", "nfsserver/files", &label])?.ok()?;

        let today =
            json!({"redis": {"replicas": 5, "storage": {"size": "1Gi"}}, "nfsExport": {"server": {"squash": "all"}}});
        space.enact("team", json!({"defaults": today}))?;
        let stored = |name: &str| space.get("redisop.dev/v1alpha1", &format!("redises/{name}"));
        let replicas = || {
            ["plain", "scaled", "pinned", "unlabelled"]
                .into_iter()
                .map(|name| Ok(stored(name)?["spec"]["replicas"].take()))
                .collect::<Result<Value>>()
        };
        let refresh = |flags: &[&str]| space.kubectl(&[&["redisop", "defaults", "refresh"], flags].concat());
        let source = format!("policy/{}-team", space.name);

        let change = format!("spec.replicas: 4 -> 5 ({source})");
        refresh(&["--dry-run"])?.expect(0, &["plain: would be refreshed", &change, "spec.config.hz: 20 -> unset"])?;
        assert_eq!(replicas()?, json!([4, 6, 4, 4]));
        let passed_over = "spec.storage.size: not refreshed, since a volume cannot shrink";
        refresh(&["-A", "-l", &label])?
            .expect(0, &["plain: refreshed", &change, passed_over, r#"squash: "root" -> "all""#])?;
        assert_eq!(replicas()?, json!([5, 6, 4, 4]));
        let plain = stored("plain")?;
        assert_eq!((&plain["spec"]["config"], &plain["spec"]["storage"]["size"]), (&Value::Null, &json!("2Gi")));
        assert_eq!(sources(&plain)["spec.replicas"], source);
        assert!(!plain["metadata"]["annotations"].to_string().contains(REFRESH_ANNOTATION));

        refresh(&["plain"])?.expect(0, &["up to date"])?;
        refresh(&["nfsserver/files"])?.expect(0, &["up to date"])?;
        refresh(&["nfsserver/pinned"])?.expect(0, &["up to date"])?;
        refresh(&["missing"])?.expect(2, &["there is no missing"])?;
        space.enact("cap", json!({"limits": {"allowedImages": ["redis:8.*"]}}))?;
        space.enact("team", json!({"defaults": {"redis": {"image": "valkey/valkey:9.1"}}}))?;
        refresh(&["plain"])?.expect(1, &["not refreshed", "-cap does not allow", "-team gave this value"])
    })
}
