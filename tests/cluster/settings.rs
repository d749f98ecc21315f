use std::collections::HashMap;

use anyhow::{Result, ensure};
use redis::RedisConnectionInfo;
use redisop_tests::instance::{ALL, Instance, ask, connect, info};
use redisop_tests::nodes::Victim;
use redisop_tests::on_each_server;
use redisop_tests::sample::{expect_filled, fill};
use redisop_tests::space::Space;
use redisop_tests::{Database, REDIS_8, eventually};
use serde_json::json;

on_each_server!(the_spec_reaches_the_servers);
fn the_spec_reaches_the_servers(image: &str) -> Result<()> {
    Space::run("settings", |space| {
        const TITLE: &str = "{title} \"quoted\" \\ # é";
        let any_uid =
            json!({"spec": {"securityContext": {"runAsUser": 1000620000, "runAsGroup": 0, "fsGroup": 1000620000}}});
        let spec = json!({
            "image": image,
            "replicas": 2,
            "resources": {"limits": {"memory": "400Mi"}},
            "storage": {"size": "1Gi"},
            "podTemplate": any_uid,
            "config": {"Lazyfree-Lazy-Expire": true, "hz": 15, "save": ["60 5", "30 100"], "proc-title-template": TITLE},
            "sentinel": {"masterName": "mymaster", "quorum": 3, "downAfter": 4, "auth": {"enabled": false}, "podTemplate": any_uid},
        });
        let instance = space.start("cache", spec)?;
        let config: HashMap<String, String> = ask(&mut instance.admin("cache-redis-1")?, "CONFIG GET *")?;
        for (name, value) in [
            ("lazyfree-lazy-expire", "yes"),
            ("hz", "15"),
            ("save", "60 5 30 100"),
            ("proc-title-template", TITLE),
            ("maxmemory", "314572800"),
            ("appendonly", "yes"),
        ] {
            assert_eq!(config[name], value);
        }

        let tuning = || -> Result<[String; 4]> {
            let mut anonymous =
                connect((instance.ip("cache-sentinel-2")?, 26379).into(), &RedisConnectionInfo::default())?;
            let master: HashMap<String, String> = ask(&mut anonymous, "SENTINEL MASTER mymaster")?;
            Ok(["quorum", "down-after-milliseconds", "failover-timeout", "parallel-syncs"]
                .map(|name| master[name].clone()))
        };
        assert_eq!(tuning()?, ["3", "4000", "3000", "2"]);
        instance.patch(json!({"sentinel": {"quorum": null, "failoverTimeout": "1m", "parallelSyncs": 1}}))?;
        eventually("the Sentinels are tuned", || {
            ensure!(tuning()? == ["2", "4000", "60000", "1"]);
            Ok(())
        })
    })
}

#[test]
fn what_keeps_a_server_from_starting_is_reported() -> Result<()> {
    Space::run("broken", |space| {
        let image = space.create("image", json!({"replicas": 1, "image": "haproxy:3.2"}))?;
        let secret = space.create("secret", json!({"replicas": 1, "auth": {"secretName": "absent"}}))?;
        let template = space
            .create("template", json!({"replicas": 1, "podTemplate": {"spec": {"nodeSelector": {"a": "b c"}}}}))?;
        image.wait_problem("ServerWaiting", "neither redis-server nor valkey-server")?;
        secret.wait_problem("SecretUnusable", "absent does not exist")?;
        template.wait_problem("RequestFailed", "nodeSelector")?;

        image.patch(json!({"image": REDIS_8}))?;
        image.wait_ready().map(drop)
    })
}

on_each_server!(settings_change_live_where_they_can_and_a_rejected_one_breaks_no_pod);
fn settings_change_live_where_they_can_and_a_rejected_one_breaks_no_pod(image: &str) -> Result<()> {
    Space::run("live", |space| {
        let config = json!({"hz": 20, "client-output-buffer-limit": ["pubsub 1mb 1mb 5"]});
        let instance = space.start("cache", json!({"image": image, "replicas": 2, "config": config}))?;
        let expect = |name: &str, phrase: &str| -> Result<()> {
            for pod in instance.pod_names("redis")? {
                let value = instance.setting(&pod, name)?;
                ensure!(value.ends_with(phrase), "{name} is {value:?} on {pod}");
            }
            Ok(())
        };
        fill(&instance)?;
        let before = instance.uids(ALL)?;
        let config = json!({"hz": null, "client-output-buffer-limit": null, "maxmemory-samples": 7});
        instance.patch(json!({"config": config}))?;
        instance.wait_ready()?;
        expect("hz", "10")?;
        expect("client-output-buffer-limit", "pubsub 33554432 8388608 60")?;
        expect("maxmemory-samples", "7")?;

        // Admission lets these through: it checks no ranges, and a module might know the unknown name.
        let config = json!({"maxmemory-samples": 0, "databases": 0, "no-such": 1, "hz": 30});
        instance.patch(json!({"config": config}))?;
        for field in ["maxmemory-samples", "databases", "no-such"] {
            instance.wait_problem("SettingRejected", &format!("spec.config.{field} is rejected: "))?;
        }
        instance.wait_event("SettingRejected")?;
        eventually("the valid one is in effect", || expect("hz", "30"))?;
        expect("maxmemory-samples", "7")?;
        assert_eq!(instance.uids(ALL)?, before);
        instance.restart(&["--pod", "cache-redis-1"])?.ok()?;
        expect("hz", "30")?;
        instance.signal("cache-redis-0", "KILL", Victim::Server)?;
        eventually("it is back with the last value that worked", || {
            ensure!(info(&mut instance.admin("cache-redis-0")?, "role")? == "slave");
            Ok(())
        })?;
        assert_eq!(instance.setting("cache-redis-0", "maxmemory-samples")?, "7");

        let (data_pods, sentinels) = (instance.uids(&["redis"])?, instance.uids(&["sentinel"])?);
        instance.patch(json!({"config": {"maxmemory-samples": null, "databases": 32, "no-such": null}}))?;
        instance.wait_replaced(&data_pods)?;
        expect("databases", "32")?;
        assert_eq!(instance.uids(&["sentinel"])?, sentinels);
        expect_filled(&instance)
    })
}

/// Needs storage and HAProxy. The rig shows what each of these settings does.
pub fn persistence_and_haproxy_settings_restart_no_pod(instance: &Instance<'_>) -> Result<()> {
    let before = instance.uids(ALL)?;
    let timeouts = json!({"client": "2s"});
    instance
        .patch(json!({"config": {"appendonly": false}, "minReplicasToWrite": 1, "haproxy": {"timeouts": timeouts}}))?;
    let master = instance.wait_ready()?;
    assert_eq!(info(&mut instance.admin(&master)?, "aof_enabled")?, "0");
    assert_eq!(instance.setting(&master, "min-replicas-to-write")?, "1");
    let error = instance.client("haproxy")?.recv_response().expect_err("nothing was asked");
    assert!(error.is_connection_dropped(), "a new connection has the new timeout: {error}");
    instance.patch(json!({"config": {"appendonly": true}}))?;
    assert_eq!(info(&mut instance.admin(&instance.wait_ready()?)?, "aof_enabled")?, "1");
    assert_eq!(instance.uids(ALL)?, before);
    Ok(())
}

/// The API tier has the rules of a refresh.
pub fn a_refreshed_default_reaches_the_servers(instance: &Instance<'_>) -> Result<()> {
    let space = instance.space;
    space.enact("team", json!({"defaults": {"redis": {"config": {"hz": 20}}}}))?;
    space.kubectl(&["redisop", "defaults", "refresh", "cache"])?.expect(0, &["cache: refreshed", "spec.config.hz"])?;
    assert_eq!(instance.setting(&instance.wait_ready()?, "hz")?, "20");
    Ok(())
}
