//! Servers that are alive, but busy with a script or out of connections.

use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use redis::Commands;
use redisop_protocol::names::{REDIS_PORT, SENTINEL_PORT};
use redisop_tests::busy::write_slowly;
use redisop_tests::cluster::epochs;
use redisop_tests::instance::{ask, connect, info};
use redisop_tests::load::{Load, Way};
use redisop_tests::nodes::Victim;
use redisop_tests::rig::Rig;
use redisop_tests::{Cleanup, Database, REDIS_7, Sharded, eventually, on_each_server};
use serde_json::json;

on_each_server!(a_slow_script_causes_no_failover);
fn a_slow_script_causes_no_failover(image: &str) -> Result<()> {
    let instance = Rig::new()?.start("cache", json!({"image": image}))?;
    let (master, epoch) = (instance.wait_master()?, instance.epoch()?);
    let mut client = connect((instance.ip(&master)?, REDIS_PORT).into(), &instance.client_login()?)?;
    // Longer than `busy-reply-threshold` too, after which the server answers with errors.
    let script = thread::spawn(move || write_slowly(&mut client, "slow", Duration::from_secs(6)));
    instance.wait_reasons(&[&format!("the server of {master} is busy with a slow command or script")])?;
    script.join().ok().context("the client has panicked")??;
    assert_eq!((instance.wait_master()?, instance.epoch()?), (master.clone(), epoch));
    assert_eq!(instance.admin(&master)?.get::<_, String>("slow")?, "written");
    Ok(())
}

#[test]
#[ignore = "it keeps a core busy for a minute"]
fn a_replica_in_an_endless_loop_is_restarted() -> Result<()> {
    let cluster = Rig::new()?.start_cluster("shop", json!({}))?;
    let before = cluster.wait_sound()?;
    let replica = &before.pods.iter().find(|pod| !before.is_master(pod)).context("there is no replica")?.name;
    let mut server = cluster.admin(replica)?;
    let first_run = info(&mut server, "run_id")?;
    server.send_packed_command(&redis::cmd("EVAL").arg("while true do end").arg(0).get_packed_command())?;
    eventually("another server runs in the pod", || {
        ensure!(info(&mut cluster.admin(replica)?, "run_id")? != first_run);
        Ok(())
    })?;
    assert_eq!(epochs(&cluster.wait_sound()?), epochs(&before));
    Ok(())
}

#[test]
#[ignore = "it keeps a core busy for seconds"]
fn a_slow_script_causes_no_failover_in_a_cluster() -> Result<()> {
    let cluster = Rig::new()?.start_cluster("shop", json!({"nodeTimeout": "2s"}))?;
    let before = epochs(&cluster.wait_sound()?);
    // This key is in slot 3300, of the first shard.
    write_slowly(&mut cluster.admin(&cluster.master(0)?.name)?, "b", Duration::from_secs(6))?;
    assert_eq!(epochs(&cluster.wait_sound()?), before);
    assert_eq!(cluster.connect()?.get::<_, String>("b")?, "written");
    Ok(())
}

#[test]
#[ignore = "it keeps a core busy for seconds"]
fn a_master_without_a_free_connection_says_so_and_stays() -> Result<()> {
    let instance = Rig::new()?.start("cache", json!({"config": {"maxclients": 40}}))?;
    let (master, epoch) = (instance.wait_master()?, instance.epoch()?);
    let (address, login) = ((instance.ip(&master)?, REDIS_PORT).into(), instance.client_login()?);
    let mut client = connect(address, &login)?;
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        let _end = Cleanup(|| {
            is_over.store(true, Ordering::Relaxed);
            Ok(())
        });
        // It takes each connection that comes free.
        scope.spawn(|| {
            let mut held = vec![];
            while !is_over.load(Ordering::Relaxed) {
                held.extend(connect(address, &login).ok());
                thread::sleep(Duration::from_millis(2));
            }
        });
        instance.wait_reasons(&[&format!("{master} refuses connections"), "config.maxclients"])?;
        write_slowly(&mut client, "slow", Duration::from_secs(3))?;
        // Longer than a failover would take.
        thread::sleep(Duration::from_secs(4));
        assert!(instance.pod_set()?.master().is_some_and(|pod| pod.name == master), "the agent has lost its way in");
        anyhow::Ok(ask::<()>(&mut client, "SET after 1")?)
    })?;
    assert_eq!((instance.wait_master()?, instance.epoch()?), (master, epoch));
    Ok(())
}

#[test]
fn sentinels_without_a_free_connection_say_so_and_still_vote() -> Result<()> {
    const OPEN_FILES: u32 = 128;
    let instance = Rig::new()?.start("cache", json!({}))?;
    let sentinels = instance.pod_names("sentinel")?;
    for name in &sentinels {
        instance.pod(name)?.limit_open_files(OPEN_FILES)?;
        instance.pod(name)?.kill(Victim::Server)?;
        eventually("the Sentinel has the lower limit", || {
            let most: u32 = info(&mut instance.admin(name)?, "maxclients")?.parse()?;
            ensure!(most < OPEN_FILES, "it is {most}");
            Ok(())
        })?;
        instance.wait_whole()?;
    }
    for name in &sentinels {
        eventually("each data pod's agent has a connection", || {
            let clients: String = ask(&mut instance.admin(name)?, "CLIENT LIST")?;
            for pod in instance.pod_names("redis")? {
                ensure!(clients.contains(&format!(" addr={}:", instance.ip(&pod)?)), "{clients}");
            }
            Ok(())
        })?;
    }
    let (before, mut held) = (instance.wait_whole()?, vec![]);
    for name in &sentinels {
        for _ in 0..OPEN_FILES {
            held.push(TcpStream::connect((instance.ip(name)?, SENTINEL_PORT))?);
        }
        instance.wait_reasons(&[&format!("{name} refuses connections")])?;
    }
    let master = before.master().context("there is no master")?;
    instance.hand_over(None)?;
    instance.wait_successor(&before.pods, master).map(drop)
}

#[test]
#[ignore = "it keeps a core busy for seconds"]
fn a_handover_amid_slow_scripts_stays_with_its_target() -> Result<()> {
    let instance =
        Rig::new()?.start("cache", json!({"image": REDIS_7, "haproxy": {"enabled": true, "replicas": 1}}))?;
    let target = instance.others(&instance.wait_master()?)?.remove(0);
    let (load, epoch) = (Load::start(&instance, &[Way::Haproxy])?, instance.epoch()?);
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        let _end = Cleanup(|| {
            is_over.store(true, Ordering::Relaxed);
            Ok(())
        });
        scope.spawn(|| {
            while let Some(mut client) = instance.client("haproxy").ok().filter(|_| !is_over.load(Ordering::Relaxed)) {
                while write_slowly(&mut client, "slow", Duration::from_millis(800)).is_ok() {
                    if is_over.load(Ordering::Relaxed) {
                        return;
                    }
                }
            }
        });
        thread::sleep(Duration::from_secs(1));
        // A master that is too busy to begin refuses, and changes nothing.
        eventually("the master hands over", || instance.hand_over(Some(&target)))?;
        thread::sleep(Duration::from_secs(4));
        anyhow::Ok(())
    })?;
    assert_eq!((instance.wait_master()?, instance.epoch()?), (target, epoch + 1));
    load.expect_none_lost(&instance)
}
