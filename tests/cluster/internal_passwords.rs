//! A rotation of the internal passwords, under load.

use anyhow::{Result, ensure};
use redis::RedisConnectionInfo;
use redisop_protocol::internal_passwords::InternalUser;
use redisop_tests::cluster::load::ClusterLoad;
use redisop_tests::instance::{ALL, Instance, ask, connect};
use redisop_tests::load::{Load, Way};
use redisop_tests::space::Space;
use redisop_tests::{Database, Sharded, eventually, on_each_server};
use serde_json::json;

fn passwords(instance: &Instance<'_>) -> Result<Vec<String>> {
    InternalUser::ALL.into_iter().map(|user| instance.internal_password(user)).collect()
}

/// Rotates them, and then closes each internal connection, so that all have to log in with the new ones.
fn rotate(instance: &Instance<'_>) -> Result<()> {
    let (space, old, pods) = (instance.space, passwords(instance)?, instance.uids(ALL)?);
    space.kubectl(&["delete", "secret", &instance.full_name().internal_secret(), "--wait=false"])?.ok()?;
    instance.wait_event("InternalPasswordsRotated")?;
    let new = passwords(instance)?;
    ensure!(new.iter().all(|password| !old.contains(password)));

    for pod in [instance.pod_names("redis")?, instance.pod_names("sentinel")?].concat() {
        let (mut admin, port) = (instance.admin(&pod)?, if pod.contains("sentinel") { 26379 } else { 6379 });
        let users: Vec<String> = ask(&mut admin, "ACL USERS")?;
        for user in users.iter().filter(|user| user.starts_with("redisop-")) {
            eventually(&format!("{pod} refuses the old password of {user}"), || {
                for password in &old {
                    let login = RedisConnectionInfo::default().set_username(user).set_password(password);
                    ensure!(connect((instance.ip(&pod)?, port).into(), &login).is_err());
                }
                Ok(())
            })?;
            ask::<()>(&mut admin, &format!("CLIENT KILL USER {user}"))?;
        }
    }
    assert_eq!(instance.uids(ALL)?, pods);
    let logs = space.kubectl(&["logs", "-l", "redisop.dev/kind", "--tail=-1"])?.ok()?;
    ensure!(old.iter().chain(&new).all(|password| !logs.contains(password)), "a password is in a log");
    Ok(())
}

/// A step of a journey. It needs Sentinels and HAProxy.
pub fn they_rotate_without_a_restart_or_a_failover(instance: &Instance<'_>) -> Result<()> {
    let (load, epoch) = (Load::start(instance, &Way::ALL)?, instance.epoch()?);
    rotate(instance)?;
    instance.wait_whole()?;
    assert_eq!(instance.epoch()?, epoch);
    instance.failover(&[])?.ok()?;
    load.expect_none_lost(instance)
}

on_each_server!(a_cluster_rotates_them_and_reshards, "a journey covers the rotation of a Redis");
fn a_cluster_rotates_them_and_reshards(image: &str) -> Result<()> {
    Space::run("internal", |space| {
        let cluster = space.start_cluster("shop", json!({"image": image, "shards": 2}))?;
        let load = ClusterLoad::start(&cluster)?;
        rotate(&cluster)?;
        cluster.patch(json!({"shards": 3}))?;
        cluster.wait_sound()?;
        cluster.failover(&["--shard=0"])?.ok()?;
        load.expect_none_lost(&cluster)
    })
}
