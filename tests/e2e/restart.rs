use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use redisop_api::redis::ROLLOUT_PENDING;
use redisop_tests::instance::{Instance, ask};
use redisop_tests::load::{Load, Way};
use redisop_tests::shell::Output;
use redisop_tests::space::Space;
use redisop_tests::{Afterwards, REDIS_7, REDIS_8, eventually, operator};
use serde_json::{Value, json};

use crate::crashes::{expect_filled, fill};
use crate::on_each_server;

fn restart(instance: &Instance<'_>, flags: &[&str]) -> Result<Output> {
    instance.space.kubectl(&[&["redisop", "restart", &instance.name, "--timeout=4m"], flags].concat())
}

/// Returns the operation's name.
fn request(instance: &Instance<'_>, flags: &[&str]) -> Result<String> {
    let operation: Value =
        serde_json::from_str(&restart(instance, &[flags, &["--no-wait", "-o", "json"]].concat())?.ok()?)?;
    Ok(operation["metadata"]["name"].as_str().unwrap_or_default().to_owned())
}

fn wait_for(space: &Space, operation: &str, what: &str, check: impl Fn(&Value) -> bool) -> Result<Value> {
    eventually(what, || {
        let status = space.get("redisop.dev/v1alpha1", &format!("redisopoperations/{operation}"))?["status"].take();
        ensure!(check(&status), "{status:#}");
        Ok(status)
    })
}

fn uids(space: &Space) -> Result<BTreeSet<String>> {
    // A pod that has ended stays listed for a moment.
    let pods = space.list("v1", "pods")?.into_iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null());
    Ok(pods.map(|pod| pod["metadata"]["uid"].to_string()).collect())
}

fn deletions(space: &Space) -> Result<usize> {
    let prefix = format!("{0} delete /api/v1/namespaces/{0}/pods/", space.name);
    let writes = redisop_tests::nodes::lab(&["writes"])?.ok()?;
    Ok(writes.lines().filter(|line| line.starts_with(&prefix)).count())
}

on_each_server!(a_rolling_restart_replaces_every_pod_moves_the_master_once_and_loses_nothing);
fn a_rolling_restart_replaces_every_pod_moves_the_master_once_and_loses_nothing(image: &str) -> Result<()> {
    Space::shared("rolling", |space| {
        let instance = space.start("cache", json!({"image": image, "haproxy": {"enabled": true}}))?;
        let (before, epoch) = (uids(space)?, instance.epoch()?);
        let load = Load::start(&instance, &[Way::Haproxy, Way::MasterService, Way::Sentinel])?;
        instance.patch(json!({"config": {"hz": 20}, "resources": {"requests": {"cpu": "10m"}}}))?;
        restart(&instance, &[])?.expect(0, &["replacing cache-sentinel-2", "handing over from", "restarted 8 pods"])?;

        let master = instance.wait_ready()?;
        assert!(uids(space)?.is_disjoint(&before));
        assert_eq!(instance.epoch()?, epoch + 1);
        assert_eq!(ask::<Vec<String>>(&mut instance.admin(&master)?, "CONFIG GET hz")?, ["hz", "20"]);
        instance.wait_for("no pod is outdated", |status| !status.is(ROLLOUT_PENDING))?;
        load.expect_none_lost(&instance)
    })
}

#[test]
fn an_upgrade_loses_nothing_and_runs_once_though_the_controller_is_killed_three_times() -> Result<()> {
    Space::exclusive("upgrade", |space| {
        let instance = space.start("cache", json!({"image": REDIS_7, "haproxy": {"enabled": true}}))?;
        let (epoch, load) = (instance.epoch()?, Load::start(&instance, &[Way::Haproxy, Way::Sentinel])?);
        instance.patch(json!({"image": REDIS_8}))?;
        let operation = request(&instance, &["--component", "redis"])?;
        let _controller = Afterwards(|| operator::wait_for_pods("controller", 1));
        for done in 0..3 {
            let has_begun = |status: &Value| {
                status["current"].is_object() && status["steps"].as_array().map_or(0, Vec::len) >= done
            };
            wait_for(space, &operation, "the next step has begun", |status| {
                has_begun(status) || status["phase"] == "Succeeded"
            })?;
            operator::kubectl(&["delete", "pod", "-l", "app.kubernetes.io/component=controller", "--grace-period=1"])?
                .ok()?;
        }
        let status = wait_for(space, &operation, "it has succeeded", |status| status["phase"] == "Succeeded")?;
        assert_eq!((status["steps"].as_array().map(Vec::len), instance.epoch()?), (Some(4), epoch + 1), "{status:#}");
        instance.wait_for("Redis 8 leads", |status| {
            status.led_version.as_deref().is_some_and(|led| led.starts_with("Redis 8"))
        })?;
        load.expect_none_lost(&instance)
    })
}

#[test]
fn a_bad_image_stops_at_one_replica_and_can_be_rolled_back_or_cancelled() -> Result<()> {
    Space::shared("bad-image", |space| {
        let instance = space.start("cache", json!({"sentinel": {"image": REDIS_8}}))?;
        fill(&instance)?;
        let (before, master) = (uids(space)?, instance.wait_ready()?);
        instance.patch(json!({"image": "no-such-image:1"}))?;
        let stuck = request(&instance, &["--component", "redis"])?;
        wait_for(space, &stuck, "it says why it waits", |status| status["message"].to_string().contains("Pull"))?;
        assert_eq!(uids(space)?.difference(&before).count(), 1);
        assert_eq!(instance.resource()?.status.and_then(|status| status.master), Some(master));

        let queued = request(&instance, &[])?;
        wait_for(space, &queued, "it queues", |status| status["message"] == format!("waiting for {stuck}"))?;
        let edit = |spec: Value| {
            space.kubectl(&["patch", "rop", &queued, "--type=merge", "-p", &json!({"spec": spec}).to_string()])
        };
        edit(json!({"restart": {"component": "redis"}}))?.expect(1, &["spec: ", "cannot be changed"])?;
        edit(json!({"cancel": true}))?.ok()?;
        wait_for(space, &queued, "it is cancelled", |status| status["phase"] == "Cancelled")?;
        edit(json!({"cancel": false}))?.expect(1, &["spec: ", "cannot be changed"])?;

        instance.patch(json!({"image": REDIS_8}))?;
        wait_for(space, &stuck, "it has succeeded", |status| status["phase"] == "Succeeded")?;
        assert_eq!(uids(space)?.intersection(&before).count(), 3, "only the Sentinels stay");
        expect_filled(&instance)
    })
}

#[test]
fn a_lone_pod_restarts_only_with_its_data_on_a_claim() -> Result<()> {
    Space::shared("lone", |space| {
        let in_memory = space.create("memory", json!({"replicas": 1}))?;
        let on_a_claim = space.start("claim", json!({"replicas": 1, "storage": {"size": "1Gi"}}))?;
        in_memory.wait_ready()?;
        restart(&in_memory, &[])?.expect(1, &["memory-redis-0 holds the only copy"])?;
        restart(&on_a_claim, &["--pod", "memory-redis-0"])?.expect(1, &["no pod matches", "claim-redis-0"])?;
        assert_eq!(deletions(space)?, 0);

        let load = Load::start(&on_a_claim, &[Way::MasterService])?;
        restart(&on_a_claim, &["--pod", "claim-redis-0", "--mode", "rolling"])?.expect(0, &["restarted 1 pod"])?;
        load.expect_none_lost(&on_a_claim)
    })
}
