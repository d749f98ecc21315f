use std::collections::HashMap;

use anyhow::{Result, ensure};
use redis::RedisConnectionInfo;
use redisop_tests::instance::{ALL, ask, connect, info};
use redisop_tests::load::{Load, Way};
use redisop_tests::nodes::Victim;
use redisop_tests::space::Space;
use redisop_tests::{REDIS_8, eventually};
use serde_json::json;

use crate::crashes::{expect_filled, fill};
use crate::on_each_server;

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
        let config = json!({"hz": null, "client-output-buffer-limit": null, "maxmemory-policy": "allkeys-lru"});
        instance.patch(json!({"config": config}))?;
        instance.wait_ready()?;
        expect("hz", "10")?;
        expect("client-output-buffer-limit", "pubsub 33554432 8388608 60")?;
        expect("maxmemory-policy", "allkeys-lru")?;

        instance.patch(json!({"config": {"maxmemory-policy": "best", "databases": "many", "no-such": 1, "hz": 30}}))?;
        for field in ["maxmemory-policy", "databases", "no-such"] {
            instance.wait_problem("SettingRejected", &format!("spec.config.{field} is rejected: "))?;
        }
        instance.wait_event("SettingRejected")?;
        eventually("the valid one is in effect", || expect("hz", "30"))?;
        expect("maxmemory-policy", "allkeys-lru")?;
        assert_eq!(instance.uids(ALL)?, before);
        instance.restart(&["--pod", "cache-redis-1"])?.ok()?;
        expect("hz", "30")?;
        instance.signal("cache-redis-0", "KILL", Victim::Server)?;
        eventually("it is back with the last value that worked", || {
            ensure!(info(&mut instance.admin("cache-redis-0")?, "role")? == "slave");
            Ok(())
        })?;
        assert_eq!(instance.setting("cache-redis-0", "maxmemory-policy")?, "allkeys-lru");

        let (data_pods, sentinels) = (instance.uids(&["redis"])?, instance.uids(&["sentinel"])?);
        instance.patch(json!({"config": {"maxmemory-policy": null, "databases": 32, "no-such": null}}))?;
        instance.wait_replaced(&data_pods)?;
        expect("databases", "32")?;
        assert_eq!(instance.uids(&["sentinel"])?, sentinels);
        expect_filled(&instance)
    })
}

on_each_server!(snapshots_and_the_append_only_file_are_converted_before_they_count);
fn snapshots_and_the_append_only_file_are_converted_before_they_count(image: &str) -> Result<()> {
    Space::run("convert", |space| {
        let instance = space.start("cache", json!({"image": image, "replicas": 1, "storage": {"size": "1Gi"}}))?;
        let (before, mut written) = (instance.uids(ALL)?, 0);
        let mut write = || -> Result<usize> {
            written += 1;
            ask::<()>(&mut instance.admin("cache-redis-0")?, &format!("SET {written} x"))?;
            Ok(written)
        };
        let keys = || -> Result<usize> { Ok(ask(&mut instance.admin(&instance.wait_ready()?)?, "DBSIZE")?) };
        let (snapshots, appending) =
            (json!({"appendonly": false, "save": null}), json!({"appendonly": true, "save": ""}));
        for (config, is_appending) in [(&snapshots, "0"), (&appending, "1"), (&snapshots, "0")] {
            let (written, epoch) = (write()?, instance.epoch()?);
            instance.patch(json!({"config": config}))?;
            instance.wait_ready()?;
            assert_eq!(info(&mut instance.admin("cache-redis-0")?, "aof_enabled")?, is_appending);
            // Without a chance to save, so only what the conversion wrote is there.
            instance.signal("cache-redis-0", "KILL", Victim::Server)?;
            instance.wait_ready_after(epoch)?;
            assert_eq!(keys()?, written, "{config}");
        }
        assert_eq!(instance.uids(ALL)?, before);

        // While no server runs to convert.
        for config in [appending, snapshots] {
            let written = write()?;
            instance.patch(json!({"replicas": 0}))?;
            instance.wait_for("it is stopped", |status| status.replicas == Some(0))?;
            instance.patch(json!({"replicas": 1, "config": config}))?;
            assert_eq!(keys()?, written, "{config}");
        }
        Ok(())
    })
}

#[test]
fn haproxy_reloads_without_dropping_a_connection() -> Result<()> {
    Space::run("reload", |space| {
        let haproxy = json!({"enabled": true, "replicas": 1, "timeouts": {"client": "10m", "server": "10m"}});
        let instance = space.start("cache", json!({"replicas": 2, "haproxy": haproxy}))?;
        let (before, mut standing) = (instance.uids(ALL)?, instance.client("haproxy")?);
        let (address, login) = (instance.service("haproxy")?, instance.client_login()?);
        let load = Load::start(&instance, &[Way::Haproxy])?;
        let id: u64 = ask(&mut standing, "CLIENT ID")?;
        std::thread::scope(|scope| {
            let change = scope.spawn(|| {
                instance.patch(json!({"haproxy": {"timeouts": {"client": "2s"}}}))?;
                instance.wait_ready()
            });
            while !change.is_finished() {
                ask::<()>(&mut connect(address, &login)?, "PING")?;
                ask::<()>(&mut standing, "PING")?;
                std::thread::sleep(std::time::Duration::from_millis(2));
            }
            change.join().expect("the change does not panic")
        })?;
        let error = instance.client("haproxy")?.recv_response().expect_err("nothing was asked");
        assert!(error.is_connection_dropped(), "a new connection has the new timeout: {error}");
        assert_eq!((ask::<u64>(&mut standing, "CLIENT ID")?, instance.uids(ALL)?), (id, before));

        // The earlier process cannot be steered, and must not keep its clients on a master that has been deposed.
        instance.signal("cache-redis-0", "STOP", Victim::Container)?;
        standing.set_read_timeout(Some(std::time::Duration::from_secs(60)))?;
        let closed = standing.recv_response();
        instance.signal("cache-redis-0", "CONT", Victim::Container)?;
        assert!(closed.as_ref().is_err_and(redis::RedisError::is_connection_dropped), "{closed:?}");
        load.wait_for_writes()
    })
}
