use std::net::TcpListener;
use std::time::Duration;

use crate::{Disturbance, UNDISTURBED};
use anyhow::{Result, ensure};
use redisop_api::redis::{READY, ROLLOUT_PENDING};
use redisop_tests::instance::{ALL, Instance, ask, info};
use redisop_tests::load::{Load, Way};
use redisop_tests::sample::{expect_filled, fill};
use redisop_tests::space::Space;
use redisop_tests::{Database, REDIS_7, REDIS_8, eventually};
use serde_json::{Value, json};

#[test]
fn an_upgrade_loses_nothing_and_moves_the_master_once() -> Result<()> {
    upgrade(UNDISTURBED)
}

pub fn upgrade(disturb: Disturbance) -> Result<()> {
    Space::run("upgrade", |space| {
        let instance = space.start("cache", json!({"image": REDIS_7, "haproxy": {"enabled": true}}))?;
        let (before, epoch) = (instance.uids(&["redis", "sentinel"])?, instance.epoch()?);
        let load = Load::start(&instance, &[Way::Haproxy, Way::Sentinel])?;
        instance.patch(json!({"image": REDIS_8}))?;
        for gone in [1, 3, 5] {
            eventually("the next pod goes", || {
                ensure!(before.difference(&instance.uids(ALL)?).count() >= gone);
                Ok(())
            })?;
            disturb()?;
        }
        instance.wait_replaced(&before)?;
        assert_eq!(instance.epoch()?, epoch + 1);
        for pod in [instance.pod_names("redis")?, instance.pod_names("sentinel")?].concat() {
            assert!(info(&mut instance.admin(&pod)?, "redis_version")?.starts_with("8."), "{pod}");
        }
        load.expect_none_lost(&instance)
    })
}

#[test]
#[ignore = "it takes over a minute, and a shorter scenario covers its main path"]
fn a_resource_change_loses_nothing_and_maxmemory_follows_each_pods_own_limit() -> Result<()> {
    Space::run("resources", |space| {
        let limit = |memory: &str| json!({"limits": {"memory": memory}});
        let instance = space.start("cache", json!({"resources": limit("400Mi"), "haproxy": {"enabled": true}}))?;
        let (before, others) = (instance.uids(&["redis"])?, instance.uids(&["sentinel", "haproxy"])?);
        let (epoch, load) = (instance.epoch()?, Load::start(&instance, &Way::ALL)?);
        instance.patch(json!({"resources": limit("800Mi"), "config": {"hz": 20}}))?;
        instance.wait_rollout("Rolling", "")?;
        assert!(space.kubectl(&["redisop", "status"])?.stdout.contains("Rollout (rolling): "));
        assert_eq!(
            [instance.setting("cache-redis-0", "hz")?, instance.setting("cache-redis-0", "maxmemory")?],
            ["20", "314572800"]
        );

        let master = instance.wait_replaced(&before)?;
        assert_eq!(instance.setting(&master, "maxmemory")?, "629145600");
        assert_eq!((instance.epoch()?, instance.uids(&["sentinel", "haproxy"])?), (epoch + 1, others));
        load.expect_none_lost(&instance)
    })
}

#[test]
fn a_limit_range_sets_maxmemory_and_a_deleted_pvc_holds_the_rollout() -> Result<()> {
    Space::run("limit-range", |space| {
        let limits = json!([{"type": "Container", "default": {"memory": "400Mi"}}]);
        space.apply(&json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "team"}, "spec": {"limits": limits}}))?.ok()?;
        let instance = space.start("cache", json!({"replicas": 1, "storage": {"size": "1Gi"}}))?;
        eventually("maxmemory follows the limit", || {
            ensure!(instance.setting("cache-redis-0", "maxmemory")? == "314572800");
            Ok(())
        })?;

        let before = instance.uids(ALL)?;
        space.kubectl(&["delete", "pvc", "data-cache-redis-0", "--wait=false"])?.ok()?;
        instance.wait_problem("ClaimDeleted", "data-cache-redis-0")?;
        space.kubectl(&["redisop", "doctor"])?.expect(1, &["the PVC data-cache-redis-0 has been deleted"])?;
        instance.patch(json!({"resources": {"requests": {"cpu": "1m"}}}))?;
        instance.wait_rollout("Held", "the PVC data-cache-redis-0 has been deleted")?;
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "cache-redis-0"}});
        let path = format!("/api/v1/namespaces/{}/pods/cache-redis-0/eviction?dryRun=All", space.name);
        eventually("an eviction is refused", || {
            let output = space.kubectl_with(&["create", "--raw", &path, "-f", "-"], &eviction.to_string())?;
            output.expect(1, &["disruption budget"])
        })?;
        assert_eq!(instance.uids(ALL)?, before);
        Ok(())
    })
}

#[test]
#[ignore = "a repeat of a unit test on a real server"]
fn a_pod_stays_while_its_data_would_not_fit_in_a_lowered_limit() -> Result<()> {
    const SIZE: u64 = 80 << 20;
    Space::run("lower-limit", |space| {
        let instance = space.start("cache", json!({"replicas": 1, "storage": {"size": "1Gi"}}))?;
        ask::<()>(&mut instance.admin("cache-redis-0")?, &format!("SETRANGE large {} x", SIZE - 1))?;
        eventually("the agent reports the data's size", || {
            let pod_set = instance.pod_set()?;
            ensure!(pod_set.master().and_then(|pod| pod.data()?.info()).is_some_and(|info| info.used_memory > SIZE));
            Ok(())
        })?;

        let (before, epoch) = (instance.uids(ALL)?, instance.epoch()?);
        instance.patch(memory_limit("64Mi"))?;
        instance.wait_rollout("Held", "the data would not fit in the new spec.resources.limits.memory")?;
        assert_eq!(instance.uids(ALL)?, before);

        instance.patch(memory_limit("400Mi"))?;
        instance.wait_ready_after(epoch)?;
        assert_eq!(ask::<u64>(&mut instance.admin("cache-redis-0")?, "STRLEN large")?, SIZE);
        Ok(())
    })
}

#[test]
fn a_pod_stays_while_a_quota_or_a_webhook_would_refuse_its_successor() -> Result<()> {
    Space::run("quota", |space| {
        let mut spec = memory_limit("200Mi");
        (spec["replicas"], spec["storage"]) = (json!(1), json!({"size": "1Gi"}));
        let instance = space.start("cache", spec)?;
        space.kubectl(&["create", "quota", "team", "--hard=pods=1,limits.memory=300Mi"])?.ok()?;
        eventually("the quota counts the pod", || {
            ensure!(space.get("v1", "resourcequotas/team")?["status"]["used"]["pods"] == "1");
            Ok(())
        })?;

        let (before, epoch) = (instance.uids(ALL)?, instance.epoch()?);
        instance.patch(memory_limit("400Mi"))?;
        instance.wait_rollout("Held", "exceeded quota: team")?;
        assert_eq!(instance.uids(ALL)?, before);

        let silent_webhook = TcpListener::bind("127.0.0.1:0")?;
        space.apply(&webhook_for_pods(space, &silent_webhook)?)?.ok()?;
        instance.wait_rollout("Held", "check the admission webhooks for pods")?;
        // This limit fits only in place of the running pod.
        instance.patch(memory_limit("300Mi"))?;
        drop(silent_webhook);
        instance.wait_rollout("Held", "failed calling webhook \"pods.example.com\"")?;
        assert_eq!(instance.uids(ALL)?, before);

        space.kubectl(&["delete", "validatingwebhookconfiguration", &space.name])?.ok()?;
        instance.wait_ready_after(epoch)?;
        assert_eq!(instance.pod("cache-redis-0")?["spec"]["containers"][0]["resources"]["limits"]["memory"], "300Mi");
        Ok(())
    })
}

/// Returns a spec, or a patch of one, with this memory limit.
fn memory_limit(memory: &str) -> Value {
    json!({"resources": {"limits": {"memory": memory}}})
}

/// Returns the configuration of another team's webhook, which must admit each new pod in the namespace.
fn webhook_for_pods(space: &Space, server: &TcpListener) -> Result<Value> {
    let webhook = json!({
        "name": "pods.example.com",
        "clientConfig": {"url": format!("https://{}", server.local_addr()?)},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": space.name}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "timeoutSeconds": 30,
    });
    // The configuration goes with the namespace, also if the test fails.
    let uid = &redisop_tests::space::get(&format!("/api/v1/namespaces/{}", space.name))?["metadata"]["uid"];
    let owner = json!({"apiVersion": "v1", "kind": "Namespace", "name": space.name, "uid": uid});
    Ok(json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": space.name, "ownerReferences": [owner]},
        "webhooks": [webhook],
    }))
}

#[test]
fn a_bad_image_stops_at_one_replica_and_is_rolled_back() -> Result<()> {
    Space::run("bad-image", |space| {
        let instance = space.start("cache", json!({"replicas": 2, "sentinel": {"image": REDIS_8}}))?;
        fill(&instance)?;
        let (before, epoch) = (instance.uids(ALL)?, instance.epoch()?);
        instance.patch(json!({"image": "redisop:next"}))?;
        instance.wait_rollout("Rolling", "cache-redis-1 waits to start: the image has neither")?;
        instance.patch(json!({"image": REDIS_8}))?;
        instance.wait_ready()?;
        assert_eq!((instance.uids(ALL)?.difference(&before).count(), instance.epoch()?), (1, epoch));
        expect_filled(&instance)
    })
}

#[test]
#[ignore = "it takes over a minute, and a shorter scenario covers its main path"]
fn an_upgrade_is_rolled_back_though_a_replica_has_written_the_newer_format() -> Result<()> {
    Space::run("rollback", |space| {
        let spec = json!({"image": REDIS_7, "replicas": 2, "storage": {"size": "1Gi"}, "sentinel": {"image": REDIS_7}});
        let instance = space.start("cache", spec)?;
        fill(&instance)?;
        let never_ready = json!({"spec": {"readinessGates": [{"conditionType": "redisop.test/never"}]}});
        instance.patch(json!({"image": REDIS_8, "podTemplate": never_ready}))?;
        eventually("the replica has written its files anew", || {
            let mut replica = instance.admin("cache-redis-1")?;
            ensure!(
                info(&mut replica, "redis_version")?.starts_with("8.")
                    && info(&mut replica, "master_link_status")? == "up"
            );
            if info(&mut replica, "aof_rewrites")? == "0" {
                ask::<()>(&mut replica, "BGREWRITEAOF")?;
            }
            ensure!(
                info(&mut replica, "aof_rewrite_in_progress")? == "0" && info(&mut replica, "aof_rewrites")? != "0"
            );
            Ok(())
        })?;
        instance.patch(json!({"image": REDIS_7, "podTemplate": null}))?;
        assert_eq!(instance.wait_ready()?, "cache-redis-0");
        assert!(info(&mut instance.admin("cache-redis-1")?, "redis_version")?.starts_with("7."));
        expect_filled(&instance)
    })
}

#[test]
#[ignore = "it takes over a minute, and a shorter scenario covers its main path"]
fn a_sync_and_a_load_that_outlast_the_probes_are_waited_for() -> Result<()> {
    Space::run("slow", |space| {
        // A failing liveness probe would kill within 3 s.
        let probes = json!({"name": "redis", "livenessProbe": {"periodSeconds": 1, "failureThreshold": 3}});
        let spec = json!({"replicas": 2, "podTemplate": {"spec": {"containers": [probes]}}, "config": {"rdbcompression": false}});
        let instance = space.start("cache", spec)?;
        let mut master = instance.admin("cache-redis-0")?;
        for key in 0..100 {
            ask::<()>(&mut master, &format!("SETRANGE {key} 100000 x"))?;
        }
        let (before, epoch) = (instance.uids(&["redis"])?, instance.epoch()?);
        // 12 s to send, and then 12 s to load, answering after each key.
        let slow = json!({"rdb-key-save-delay": 120_000, "key-load-delay": 120_000, "repl-diskless-load": "disabled", "loading-process-events-interval-bytes": 1024});
        instance.patch(json!({"config": slow, "resources": {"requests": {"cpu": "10m"}}}))?;

        for phrase in ["cache-redis-1 is not in sync", "cache-redis-1 is loading its data"] {
            instance.wait_rollout("Rolling", phrase)?;
            std::thread::sleep(Duration::from_secs(5));
            let pod = instance.pod("cache-redis-1")?;
            let container = &pod["status"]["containerStatuses"][0];
            assert_eq!((&container["ready"], &container["restartCount"]), (&json!(false), &json!(0)), "{phrase}");
            assert_eq!((instance.uids(&["redis"])?.intersection(&before).count(), instance.epoch()?), (1, epoch));
        }
        instance.patch(json!({"config": {"rdb-key-save-delay": null, "key-load-delay": null}}))?;
        assert_eq!(instance.wait_replaced(&before)?, "cache-redis-1");
        assert_eq!(instance.pod("cache-redis-1")?["status"]["containerStatuses"][0]["restartCount"], 0);
        assert_eq!(ask::<usize>(&mut instance.admin("cache-redis-0")?, "DBSIZE")?, 100);
        Ok(())
    })
}

fn values(instance: &Instance<'_>, pointer: &str) -> Result<Vec<Value>> {
    let pods = ALL.iter().map(|component| instance.pods(component)).collect::<Result<Vec<_>>>()?.concat();
    Ok(pods.iter().map(|pod| pod.pointer(pointer).cloned().unwrap_or_default()).collect())
}

pub fn wait_for_all(instance: &Instance<'_>, pointer: &str, expected: Value) -> Result<()> {
    eventually(&format!("{pointer} is {expected} in every pod"), || {
        let found = values(instance, pointer)?;
        ensure!(found.iter().all(|value| *value == expected), "{found:?}");
        Ok(())
    })
}

#[test]
fn metadata_restarts_no_pod() -> Result<()> {
    Space::run("no-restart", |space| {
        let instance = space.start("cache", json!({"replicas": 2, "haproxy": {"enabled": true, "replicas": 1}}))?;
        let before = instance.uids(ALL)?;
        space.kubectl(&["label", "redis", "cache", "team=shop"])?.ok()?;
        space.kubectl(&["annotate", "redis", "cache", "owner=shop"])?.ok()?;
        let set_metadata = |metadata: Value| {
            let part = json!({"podTemplate": {"metadata": metadata}});
            instance.patch(json!({"podTemplate": part["podTemplate"], "sentinel": part, "haproxy": part}))
        };
        set_metadata(json!({"labels": {"team": "shop"}, "annotations": {"scrape": "yes"}}))?;
        wait_for_all(&instance, "/metadata/labels/team", json!("shop"))?;
        wait_for_all(&instance, "/metadata/annotations/scrape", json!("yes"))?;
        set_metadata(json!({"labels": {"team": "till"}, "annotations": null}))?;
        wait_for_all(&instance, "/metadata/labels/team", json!("till"))?;
        wait_for_all(&instance, "/metadata/annotations/scrape", Value::Null)?;

        instance.wait_for("nothing is pending", |status| status.is(READY) && !status.is(ROLLOUT_PENDING))?;
        assert_eq!(instance.uids(ALL)?, before);
        Ok(())
    })
}
