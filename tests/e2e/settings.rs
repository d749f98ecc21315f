use std::collections::HashMap;

use anyhow::{Result, ensure};
use redis::RedisConnectionInfo;
use redisop_tests::eventually;
use redisop_tests::instance::{ask, connect};
use redisop_tests::space::Space;
use serde_json::json;

use crate::on_each_server;

on_each_server!(the_spec_reaches_the_servers);
fn the_spec_reaches_the_servers(image: &str) -> Result<()> {
    Space::shared("settings", |space| {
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
    Space::shared("broken", |space| {
        let setting = space.create("setting", json!({"replicas": 1, "config": {"hz": "fast"}}))?;
        let image = space.create("image", json!({"replicas": 1, "image": "haproxy:3.2"}))?;
        let secret = space.create("secret", json!({"replicas": 1, "auth": {"secretName": "absent"}}))?;
        let template = space
            .create("template", json!({"replicas": 1, "podTemplate": {"spec": {"nodeSelector": {"a": "b c"}}}}))?;
        setting.wait_problem("ServerWaiting", "the server ended with exit status: 1")?;
        image.wait_problem("ServerWaiting", "neither redis-server nor valkey-server")?;
        secret.wait_problem("SecretUnusable", "absent does not exist")?;
        template.wait_problem("RequestFailed", "nodeSelector")?;

        setting.patch(json!({"config": {"hz": 10}}))?;
        setting.wait_ready().map(drop)
    })
}
