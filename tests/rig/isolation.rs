//! Instances stay apart, and clients stay out of replication.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use redis::Commands;
use redisop_protocol::internal_passwords::InternalUser;
use redisop_tests::instance::{ask, connect, info};
use redisop_tests::isolation::expect_apart;
use redisop_tests::rig::Rig;
use redisop_tests::{Database, eventually, on_each_server};
use serde_json::json;

#[test]
fn two_instances_with_one_password_stay_apart() -> Result<()> {
    let (rig, spec) = (Rig::new()?, json!({"replicas": 2, "haproxy": {"enabled": true, "replicas": 1}}));
    let (a, b) = (rig.start("one", spec.clone())?, rig.start("other", spec)?);
    for instance in [&a, &b] {
        instance.client("haproxy")?.set::<_, _, ()>(instance.full_name().name, 1)?;
        instance.hand_over(None)?;
    }
    let (master, foreign) = (a.wait_master()?, b.ip(&b.wait_master()?)?);
    let replica = a.others(&master)?.remove(0);

    // What a reused address brings about: a replica of the one dials the master of the other.
    let mut stray = a.admin(&replica)?;
    ask::<()>(&mut stray, &format!("REPLICAOF {foreign} 6379"))?;
    eventually("its login is turned away", || {
        let log: Vec<HashMap<String, redis::Value>> = ask(&mut b.admin(&b.wait_master()?)?, "ACL LOG")?;
        ensure!(log.iter().any(|entry| format!("{:?}", entry["username"]).contains("redisop-replication")));
        Ok(())
    })?;
    eventually("it is brought back", || {
        let mut stray = a.admin(&replica)?;
        ensure!(
            info(&mut stray, "master_host")? == a.ip(&master)?.to_string()
                && info(&mut stray, "master_link_status")? == "up"
        );
        Ok(())
    })?;
    for user in InternalUser::ALL {
        let error = connect((foreign, 6379).into(), &a.internal_login(user)?).err().expect("the login must fail");
        assert_eq!(error.kind(), redis::ErrorKind::AuthenticationFailed);
    }
    [&a, &b].into_iter().try_for_each(|instance| expect_apart(instance, &["haproxy"]))
}

on_each_server!(clients_cannot_reach_replication_or_the_sentinels_channel);
fn clients_cannot_reach_replication_or_the_sentinels_channel(image: &str) -> Result<()> {
    // Without a password, these are also the rights of another instance's Sentinel at a reused address.
    let instance = Rig::new()?.start("cache", json!({"image": image, "replicas": 2, "auth": {"enabled": false}}))?;
    let master = (instance.ip(&instance.wait_master()?)?, 6379).into();
    let (mut server, mut sentinel) = (connect(master, &instance.client_login()?)?, instance.client("sentinel")?);
    let is_denied = |outcome: redis::RedisResult<()>| outcome.is_err_and(|error| error.code() == Some("NOPERM"));
    for command in [
        "REPLICAOF NO ONE",
        "FAILOVER",
        "PSYNC ? -1",
        "CONFIG GET masterauth",
        "ACL LIST",
        "PUBLISH __sentinel__:hello x",
        "SUBSCRIBE __sentinel__:hello",
    ] {
        assert!(is_denied(ask(&mut server, command)), "{command}");
    }
    let script =
        redis::cmd("EVAL").arg("return redis.call('publish', '__sentinel__:hello', 'x')").arg(0).exec(&mut server);
    assert!(script.is_err_and(|error| error.to_string().contains("channel")));
    for command in
        ["SENTINEL FAILOVER redismaster", "SENTINEL SET redismaster quorum 1", "PUBLISH __sentinel__:hello x"]
    {
        assert!(is_denied(ask(&mut sentinel, command)), "{command}");
    }

    for command in ["ROLE", "CLIENT LIST", "SLOWLOG LEN"] {
        ask::<()>(&mut server, command)?;
    }
    ask::<()>(&mut sentinel, "SENTINEL CKQUORUM redismaster")?;
    let mut as_sentinel = connect(master, &instance.internal_login(InternalUser::Sentinel)?)?;
    assert!(!is_denied(ask(&mut as_sentinel, "FAILOVER ABORT")));
    let mut listener = connect(master, &instance.client_login()?)?;
    let mut listener = listener.as_pubsub();
    listener.psubscribe("*ews")?;
    listener.subscribe(&["__keyevent@0__:expired", "_", "__sentinel"])?;
    for channel in ["news", "__keyevent@0__:expired", "_", "__sentinel"] {
        server.publish::<_, _, ()>(channel, "hello")?;
        assert_eq!(listener.get_message()?.get_channel_name(), channel);
    }
    Ok(())
}
