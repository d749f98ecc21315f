use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use redisop_tests::sample::{expect_filled, fill};
use redisop_tests::space::Space;
use redisop_tests::{Database, eventually};
use serde_json::json;

fn names(space: &Space, kinds: &str) -> Result<BTreeSet<String>> {
    Ok(space
        .kubectl(&["get", kinds, "-o", "name"])?
        .ok()?
        .lines()
        .filter_map(|line| line.split('/').nth(1))
        .map(str::to_owned)
        .collect())
}

fn wait_for_names(space: &Space, kinds: &str, expected: &[&str]) -> Result<()> {
    eventually(&format!("the {kinds} are {expected:?}"), || {
        let found = names(space, kinds)?;
        ensure!(found.iter().eq(expected), "{found:?}");
        Ok(())
    })
}

#[test]
fn drift_is_repaired_and_what_is_switched_off_is_removed() -> Result<()> {
    Space::run("drift", |space| {
        let instance = space.start("cache", json!({"haproxy": {"enabled": true}}))?;
        for (component, count) in [("redis", 3), ("sentinel", 3), ("haproxy", 2)] {
            let nodes: Result<BTreeSet<String>> =
                instance.pod_names(component)?.iter().map(|pod| instance.node_of(pod)).collect();
            assert_eq!(nodes?.len(), count, "{component} pods spread over the nodes");
        }
        space.kubectl(&["get", "redisop"])?.expect(0, &["MASTER", "Healthy", "cache-redis-0"])?;

        let shapes = || -> Result<_> {
            let pdb = space.get("policy/v1", "poddisruptionbudgets/cache-sentinel")?["spec"].take();
            let selectors: Result<Vec<_>> = ["master", "replicas"]
                .iter()
                .map(|name| Ok(space.get("v1", &format!("services/cache-{name}"))?["spec"]["selector"].take()))
                .collect();
            let replicas = space.get("apps/v1", "deployments/cache-haproxy")?["spec"]["replicas"].take();
            Ok((pdb, selectors?, replicas, instance.pod("cache-redis-0")?["metadata"]["labels"].take()))
        };
        let before = shapes()?;
        instance.patch(json!({"paused": true}))?;
        instance.wait_ready()?;
        for command in [
            &["delete", "service", "cache-master"][..],
            &["patch", "service", "cache-replicas", "-p", r#"{"spec": {"selector": {"extra": "label"}}}"#],
            &[
                "patch",
                "pdb",
                "cache-sentinel",
                "--type=merge",
                "-p",
                r#"{"spec": {"maxUnavailable": null, "minAvailable": 0}}"#,
            ],
            &["scale", "deployment", "cache-haproxy", "--replicas=1"],
            &["label", "pod", "cache-redis-0", "redisop.dev/role-"],
        ] {
            space.kubectl(command)?.ok()?;
        }
        instance.failover(&[])?.ok()?;
        instance.failover(&["--to", "cache-redis-0"])?.ok()?;
        assert!(
            !names(space, "services")?.contains("cache-master"),
            "a paused instance fails over, and is not repaired"
        );
        instance.patch(json!({"paused": false}))?;
        eventually("the drift is repaired", || {
            let now = shapes()?;
            ensure!(now == before, "{now:#?}");
            Ok(())
        })?;

        instance.patch(json!({"haproxy": {"enabled": false}, "pdb": {"enabled": false}}))?;
        wait_for_names(space, "pdb,deployments", &["cache-sentinel"])?;
        wait_for_names(
            space,
            "services",
            &["cache-master", "cache-redis", "cache-replicas", "cache-sentinel", "cache-sentinel-peers"],
        )?;
        instance.wait_ready().map(drop)
    })
}

#[test]
fn objects_of_others_are_never_taken_over() -> Result<()> {
    Space::run("foreign", |space| {
        space.kubectl(&["create", "service", "clusterip", "cache-master", "--tcp=80"])?.ok()?;
        space.kubectl(&["create", "pdb", "cache-haproxy", "--selector=app=other", "--min-available=1"])?.ok()?;
        space.kubectl(&["create", "secret", "generic", "cache-auth", "--from-literal=password=theirs"])?.ok()?;
        let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
        space.apply(&json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data-cache-redis-0"}, "spec": claim}))?.ok()?;
        let theirs = space.get("v1", "services/cache-master")?;

        let instance = space.create("cache", json!({"replicas": 1, "storage": {"size": "1Gi"}}))?;
        for object in ["Service cache-master", "Secret cache-auth", "PersistentVolumeClaim data-cache-redis-0"] {
            instance.wait_problem("NameTaken", object)?;
        }
        instance.wait_event("NameTaken")?;
        assert_eq!((space.get("v1", "services/cache-master")?, instance.pods("redis")?), (theirs, vec![]));

        space.kubectl(&["delete", "service/cache-master", "pvc/data-cache-redis-0"])?.ok()?;
        space.kubectl(&["label", "secret", "cache-auth", "redisop.dev/kind=Redis", "redisop.dev/name=cache"])?.ok()?;
        instance.wait_ready()?;
        assert_eq!(space.secret("cache-auth", "password")?, "theirs");
        assert!(names(space, "pdb")?.contains("cache-haproxy"));
        instance.client("master").map(drop)
    })
}

#[test]
fn claims_and_the_password_outlive_the_resource() -> Result<()> {
    Space::run("outlive", |space| {
        let instance = space
            .start("cache", json!({"replicas": 2, "storage": {"size": "1Gi"}, "config": {"appendonly": false}}))?;
        fill(&instance)?;
        let password = space.secret("cache-auth", "password")?;
        space.kubectl(&["delete", "redis", "cache"])?.ok()?;
        let kept = ["cache-auth", "cache-internal", "data-cache-redis-0", "data-cache-redis-1", "kube-root-ca.crt"];
        wait_for_names(space, "all,pdb,configmaps,secrets,pvc", &kept)?;

        // Now with an append-only file, which a server would start from even though there is none yet.
        let instance = space.start("cache", json!({"replicas": 2, "storage": {"size": "1Gi"}}))?;
        assert_eq!(space.secret("cache-auth", "password")?, password);
        expect_filled(&instance)?;

        space.kubectl(&["delete", "secret", "cache-auth"])?.ok()?;
        instance.patch(json!({"pdb": {"maxUnavailable": 1}}))?;
        instance.wait_problem("SecretUnusable", "cache-auth is gone")?;
        assert!(!names(space, "secrets")?.contains("cache-auth"));
        Ok(())
    })
}
