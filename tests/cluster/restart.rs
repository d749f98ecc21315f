use anyhow::{Result, ensure};
use redisop_tests::instance::{ALL, Instance, ask};
use redisop_tests::load::{Load, Way};
use redisop_tests::sample::{expect_filled, fill};
use redisop_tests::space::Space;
use redisop_tests::{Database, REDIS_8, eventually};
use serde_json::{Value, json};

/// Returns the operation's name.
pub fn request(instance: &Instance<'_>, flags: &[&str]) -> Result<String> {
    let operation: Value =
        serde_json::from_str(&instance.restart(&[flags, &["--no-wait", "-o", "json"]].concat())?.ok()?)?;
    Ok(operation["metadata"]["name"].as_str().unwrap_or_default().to_owned())
}

pub fn wait_for(space: &Space, operation: &str, what: &str, check: impl Fn(&Value) -> bool) -> Result<Value> {
    eventually(what, || {
        let status = space.get("redisop.dev/v1alpha1", &format!("redisopoperations/{operation}"))?["status"].take();
        ensure!(check(&status), "{status:#}");
        Ok(status)
    })
}

fn count_operations(space: &Space) -> Result<usize> {
    Ok(space.list("redisop.dev/v1alpha1", "redisopoperations")?.len())
}

/// Needs the built-in counts of pods, and HAProxy.
pub fn a_rolling_restart_replaces_every_pod_moves_the_master_once_and_loses_nothing(
    instance: &Instance<'_>,
) -> Result<()> {
    let space = instance.space;
    instance.failover(&["--to", "cache-redis-0"])?.ok()?;
    instance.wait_ready()?;
    let (before, epoch) = (instance.uids(ALL)?, instance.epoch()?);
    let operations = count_operations(space)?;
    let plan = [
        "1. replace cache-redis-1",
        "3. hand over from cache-redis-0 to cache-redis-1 or cache-redis-2",
        "4. replace cache-redis-0",
        "8. replace the haproxy pods",
    ];
    instance.restart(&["--dry-run"])?.expect(0, &plan)?;
    assert_eq!(count_operations(space)?, operations);

    let load = Load::start(instance, &Way::ALL)?;
    instance.restart(&[])?.expect(0, &["replacing cache-sentinel-2", "handing over from", "restarted 8 pods"])?;
    assert!(instance.uids(ALL)?.is_disjoint(&before));
    assert_eq!(instance.epoch()?, epoch + 1);
    load.expect_none_lost(instance)
}

/// Needs storage and HAProxy, and no earlier operation. It ends with `cache-redis-2` as the master.
pub fn a_full_restart_stops_every_pod_before_it_starts_one_and_loses_nothing(instance: &Instance<'_>) -> Result<()> {
    let space = instance.space;
    instance.failover(&["--to", "cache-redis-2"])?.ok()?;
    let (before, data_pods) = (instance.uids(ALL)?, instance.uids(&["redis"])?);
    let asked =
        |answer: &str| space.kubectl_with(&["redisop", "restart", "cache", "--mode=fullcluster", "--no-wait"], answer);
    for answer in ["", "n\n"] {
        asked(answer)?.expect(1, &["Go ahead?", "add --yes"])?;
    }
    assert_eq!(count_operations(space)?, 1);

    let load = Load::start(instance, &Way::ALL)?;
    asked("Y\n")?.ok()?;
    eventually("every data pod is new", || {
        let pods = instance.pods("redis")?;
        let old = pods.iter().filter(|pod| data_pods.contains(&pod["metadata"]["uid"].to_string()));
        let running = old.clone().filter(|pod| pod["status"]["phase"] == "Running").count();
        assert!(running == 0 || old.count() == pods.len(), "old and new pods run side by side");
        ensure!(running == 0);
        Ok(())
    })?;
    assert_eq!(instance.wait_replaced(&before)?, "cache-redis-2");
    space.kubectl(&["wait", "rop", "--all", "--for=condition=Ready", "--timeout=2m"])?.ok()?;
    load.expect_none_lost(instance)
}

#[test]
#[ignore = "it takes over a minute, and a shorter scenario covers its main path"]
fn restarts_queue_behind_one_that_waits_and_can_be_cancelled() -> Result<()> {
    Space::run("queue", |space| {
        let instance = space.start("cache", json!({"sentinel": {"image": REDIS_8}}))?;
        fill(&instance)?;
        let before = instance.uids(ALL)?;
        instance.patch(json!({"image": "no-such-image:1"}))?;
        instance.wait_rollout("Rolling", "Pull")?;
        let stuck = request(&instance, &["--component", "redis"])?;
        wait_for(space, &stuck, "it says why it waits", |status| status["message"].to_string().contains("Pull"))?;
        assert_eq!(instance.uids(ALL)?.difference(&before).count(), 1, "a bad image stops at one replica");

        let queued = request(&instance, &[])?;
        wait_for(space, &queued, "it queues", |status| status["message"] == format!("waiting for {stuck}"))?;
        instance.failover(&[])?.expect(0, &["cache-redis-2 took over"])?;
        let edit = |spec: Value| {
            space.kubectl(&["patch", "rop", &queued, "--type=merge", "-p", &json!({"spec": spec}).to_string()])
        };
        edit(json!({"restart": {"component": "redis"}}))?.expect(1, &["spec: ", "cannot be changed"])?;
        edit(json!({"cancel": true}))?.ok()?;
        wait_for(space, &queued, "it is cancelled", |status| status["phase"] == "Cancelled")?;
        edit(json!({"cancel": false}))?.expect(1, &["spec: ", "cannot be changed"])?;

        instance.patch(json!({"image": REDIS_8}))?;
        wait_for(space, &stuck, "it has succeeded", |status| status["phase"] == "Succeeded")?;
        assert_eq!(instance.uids(ALL)?.intersection(&before).count(), 3, "only the Sentinels stay");
        expect_filled(&instance)
    })
}

#[test]
fn the_last_copy_is_dropped_only_with_consent() -> Result<()> {
    Space::run("lone", |space| {
        let in_memory = space.create("memory", json!({"replicas": 1}))?;
        let on_a_claim = space.start("claim", json!({"replicas": 1, "storage": {"size": "1Gi"}}))?;
        fill(&in_memory)?;
        in_memory.restart(&[])?.expect(1, &["holds the only copy"])?;
        in_memory.restart(&["--dry-run"])?.expect(1, &["would be refused", "holds the only copy"])?;
        in_memory.restart(&["--mode=FullCluster", "--yes"])?.expect(1, &["without storage", "spec.acceptDataLoss"])?;
        let edit = in_memory.patch(json!({"resources": {"requests": {"cpu": "10m"}}})).expect_err("it would restart");
        assert!(edit.to_string().contains("spec.resources: this needs a restart"), "{edit}");
        in_memory.patch(json!({"config": {"databases": 8}}))?;
        in_memory.wait_rollout("Held", "memory-redis-0 must be replaced, but the one data pod holds the only copy")?;
        on_a_claim.restart(&["--pod", "memory-redis-0"])?.expect(1, &["no pod matches", "claim-redis-0"])?;
        expect_filled(&in_memory)?;

        let before = in_memory.uids(ALL)?;
        in_memory.patch(json!({"acceptDataLoss": true}))?;
        let master = in_memory.wait_replaced(&before)?;
        assert_eq!(ask::<usize>(&mut in_memory.admin(&master)?, "DBSIZE")?, 0);

        let load = Load::start(&on_a_claim, &[Way::MasterService])?;
        on_a_claim.restart(&["--pod", "claim-redis-0", "--mode", "rolling"])?.expect(0, &["restarted 1 pod"])?;
        load.expect_none_lost(&on_a_claim)
    })
}
