//! Redis Cluster, with a real cluster client, and `redis-cli --cluster check` as the judge in each `wait_sound`.

mod bus;
mod ignored_replica;
mod modules;
mod stray_keys;
mod unheard_claims;

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sched::{CloneFlags, setns};
use redis::Commands;
use redisop_protocol::names::{AGENT_PORT, REDIS_PORT};
use redisop_tests::cluster::epochs;
use redisop_tests::cluster::load::ClusterLoad;
use redisop_tests::instance::{ask, connect};
use redisop_tests::nodes::Victim;
use redisop_tests::rig::{Rig, Stop, Traffic, Verdict};
use redisop_tests::{Database, REDIS_7, Sharded, VALKEY_9, eventually, on_each_server};
use serde_json::json;

const KEYS: usize = 5000;

on_each_server!(new_and_shuffled_addresses_cost_no_key_and_no_failover);
fn new_and_shuffled_addresses_cost_no_key_and_no_failover(image: &str) -> Result<()> {
    let cluster = Rig::new()?.start_cluster("shop", json!({"image": image, "storage": {"size": "1Gi"}}))?;
    cluster.fill(KEYS)?;
    let pods = cluster.pod_names("redis")?;
    for is_shuffled in [false, true] {
        let before = cluster.wait_sound()?;
        // Each shard gets the addresses of the next one.
        let mut addresses: Vec<Option<IpAddr>> = before.pods.iter().map(|pod| pod.ip.filter(|_| is_shuffled)).collect();
        addresses.rotate_left(2);

        let stopped = cluster.stop_controller();
        cluster.stop_pods(&pods, Stop::Gracefully)?;
        pods.iter().zip(addresses).try_for_each(|(pod, address)| cluster.start_pod(pod, address))?;
        drop(stopped);

        let after = cluster.wait_sound()?;
        assert_eq!((cluster.missing(KEYS)?, epochs(&after)), (0, epochs(&before)));
        for (now, then) in after.pods.iter().zip(&before.pods) {
            assert_ne!(now.ip, then.ip);
            assert_eq!(before.pods.iter().any(|pod| pod.ip == now.ip), is_shuffled);
        }
    }
    Ok(())
}

on_each_server!(every_slot_is_served_without_any_one_node, "it keeps a core busy for a minute");
fn every_slot_is_served_without_any_one_node(image: &str) -> Result<()> {
    let cluster = Rig::new()?.start_cluster("shop", json!({"image": image, "nodeTimeout": "2s"}))?;
    cluster.fill(KEYS)?;
    let load = ClusterLoad::start(&cluster)?;
    for shard in 0..3 {
        // With masters spread, a node has one of them, and a replica of another shard.
        let pod_set = cluster.wait_sound()?;
        let replica = pod_set.pods.iter().filter(|pod| pod.shard == Some((shard + 1) % 3) && !pod_set.is_master(pod));
        let node: Vec<String> = replica.chain([&cluster.master(shard)?]).map(|pod| pod.name.clone()).collect();
        let _power = cluster.cut_power(&node)?;
        load.wait_for_writes()?;
    }
    load.expect_confirmed_kept(&cluster, &format!("each node is killed in turn on {image}"))?;
    assert_eq!(cluster.missing(KEYS)?, 0);
    Ok(())
}

on_each_server!(a_move_resumes_after_either_end_is_killed);
fn a_move_resumes_after_either_end_is_killed(image: &str) -> Result<()> {
    const MANY: usize = 40_000;
    let cluster = Rig::new()?.start_cluster("shop", json!({"image": image}))?;
    cluster.fill(MANY)?;
    let load = ClusterLoad::start(&cluster)?;
    let growing = cluster.begin_move(MANY, || cluster.patch(json!({"shards": 4})))?;
    cluster.pod(&cluster.master(growing.source)?.name)?.kill(Victim::Server)?;
    cluster.wait_sound()?;
    let shrinking = cluster.begin_move(MANY, || cluster.patch(json!({"shards": 3})))?;
    cluster.pod(&cluster.master(shrinking.target)?.name)?.kill(Victim::Container)?;
    load.expect_confirmed_kept(&cluster, &format!("both ends of a move are killed on {image}"))?;
    // One round trip of keys may have left the source, and not reached the target's replica.
    let missing = cluster.missing(MANY)?;
    ensure!(missing <= 512, "{missing} of {MANY} earlier keys are lost");
    Ok(())
}

#[test]
fn valkey_moves_slots_atomically() -> Result<()> {
    let cluster = Rig::new()?.start_cluster("shop", json!({"image": VALKEY_9, "shards": 2, "replicasPerShard": 0}))?;
    cluster.fill(KEYS)?;
    cluster.patch(json!({"shards": 3}))?;
    cluster.wait_sound()?;
    let commands: String = ask(&mut cluster.admin(&cluster.master(0)?.name)?, "INFO commandstats")?;
    assert!(commands.contains("migrateslots:") && !commands.contains("cmdstat_migrate:"), "{commands}");
    assert_eq!(cluster.missing(KEYS)?, 0);
    Ok(())
}

/// Newer servers move slots atomically.
#[test]
fn a_move_by_key_resumes_after_both_ends_are_killed_at_once() -> Result<()> {
    const MANY: usize = 100_000;
    // The slot of `{x}`, which the fourth shard gives to a fifth. Three of five masters can replace the other two.
    const COUNT: &str = "CLUSTER COUNTKEYSINSLOT 16287";
    let cluster = Rig::new()?.start_cluster("shop", json!({"image": REDIS_7, "shards": 4, "nodeTimeout": "2s"}))?;
    let source = cluster.master(3)?.name;
    let script = format!("for n = 1, {MANY} do redis.call('SET', '{{x}}' .. n, n) end");
    redis::cmd("EVAL").arg(script).arg(0).exec(&mut cluster.admin(&source)?)?;
    cluster.patch(json!({"shards": 5}))?;
    let target = eventually("a part of the slot has moved", || {
        let target = cluster.master(4)?.name;
        ensure!(ask::<usize>(&mut cluster.admin(&target)?, COUNT)? > 2000);
        Ok(target)
    })?;
    // The controller would order the same move again, which hides that the keys were out of reach meanwhile.
    let _stopped = cluster.stop_controller();
    cluster.pod(&source)?.kill(Victim::Server)?;
    cluster.pod(&target)?.kill(Victim::Server)?;

    eventually("the keys can be read", || {
        let left: usize = ask(&mut cluster.admin(&cluster.master(3)?.name)?, COUNT)?;
        ensure!(left == 0, "{left} keys are still at the source");
        let mut reads = redis::cluster::cluster_pipe();
        (1..=MANY).for_each(|number| _ = reads.exists(format!("{{x}}{number}")));
        let found: Vec<bool> = reads.query(&mut cluster.connect()?)?;
        let missing = found.iter().filter(|is_found| !**is_found).count();
        // One round trip of keys may have left the source, and not reached the target's replica.
        ensure!(missing <= 512, "{missing} of {MANY} keys are lost");
        Ok(())
    })
}

on_each_server!(a_deposed_master_keeps_a_copy_of_what_only_it_held);
fn a_deposed_master_keeps_a_copy_of_what_only_it_held(image: &str) -> Result<()> {
    let cluster = Rig::new()?.start_cluster("shop", json!({"image": image, "nodeTimeout": "2s"}))?;
    let before = cluster.wait_sound()?;
    let master = cluster.pod(&cluster.master(0)?.name)?;
    let replica =
        before.pods.iter().find(|pod| pod.shard == Some(0) && !before.is_master(pod)).context("it has none")?;
    let replica = cluster.pod(&replica.name)?;

    let unreplicated = replica.block(Traffic::Outgoing, Verdict::Reset)?;
    // The slot of `{b}` is 3300, of the first shard.
    cluster.admin(&master.name)?.set::<_, _, ()>("{b}only-here", 1)?;
    let frozen = master.freeze(Victim::Container)?;
    drop(unreplicated);
    eventually("the replica leads", || Ok(cluster.admin(&replica.name)?.set::<_, _, ()>("{b}later", 1)?))?;
    drop(frozen);

    cluster.wait_sound()?;
    assert!(!cluster.connect()?.exists::<_, bool>("{b}only-here")?);
    let read = "cp -r /data/redisop-diverged/epoch-* /data/look; redis-server --dir /data/look --port 7000 >/dev/null &
                until redis-cli -p 7000 PING | grep -qx PONG; do sleep 0.1; done 2>/dev/null
                redis-cli -p 7000 KEYS '*'; redis-cli -p 7000 SHUTDOWN NOSAVE";
    assert_eq!(master.exec(read)?.trim(), "{b}only-here");
    Ok(())
}

on_each_server!(a_master_that_is_cut_off_is_fenced_before_its_server_notices);
fn a_master_that_is_cut_off_is_fenced_before_its_server_notices(image: &str) -> Result<()> {
    let cluster = Rig::new()?.start_cluster("shop", json!({"image": image}))?;
    cluster.wait_sound()?;
    let master = cluster.pod(&cluster.master(0)?.name)?;
    let (address, login) = ((master.host.ip, REDIS_PORT).into(), cluster.client_login()?);
    let cut = master.block(Traffic::All, Verdict::Icmp)?;
    let namespace = master.host.namespace()?;
    let beside_the_master = std::thread::spawn(move || {
        setns(namespace, CloneFlags::CLONE_NEWNET)?;
        let mut client = connect(address, &login)?;
        // This key is in slot 3300, of the first shard.
        eventually("a write is refused", || ask::<()>(&mut client, "SET b 1").err().context("none is"))
    });
    let refusal = beside_the_master.join().ok().context("the client has panicked")??;
    // The server's own CLUSTERDOWN comes no sooner than `nodeTimeout`, and would go first.
    assert_eq!(refusal.code(), Some("NOREPLICAS"));
    drop(cut);
    cluster.wait_sound().map(drop)
}

on_each_server!(a_shard_takes_writes_while_one_direction_or_port_of_its_master_is_blocked);
fn a_shard_takes_writes_while_one_direction_or_port_of_its_master_is_blocked(image: &str) -> Result<()> {
    const NODE_TIMEOUT: Duration = Duration::from_secs(2);
    let cluster = Rig::new()?.start_cluster("shop", json!({"image": image, "nodeTimeout": "2s"}))?;
    let mut writes = 0;
    for (traffic, verdict, is_replaced) in [
        (Traffic::Outgoing, Verdict::Drop, false),
        (Traffic::Port(AGENT_PORT), Verdict::Icmp, false),
        (Traffic::Incoming, Verdict::Drop, true),
        (Traffic::Port(REDIS_PORT), Verdict::Reset, true),
    ] {
        let master = cluster.pod(&cluster.master(0)?.name)?;
        let blocked = master.block(traffic, verdict)?;
        if !is_replaced {
            // Longer than the fence takes to close.
            std::thread::sleep(NODE_TIMEOUT);
        }
        // This key is in slot 3300, of the first shard.
        let count = eventually(&format!("a write is taken in spite of {traffic:?}"), || {
            Ok(cluster.connect()?.incr::<_, _, u32>("b", 1)?)
        })?;
        assert!(count > writes, "a write was lost after {traffic:?}");
        writes = count;
        drop(blocked);
        cluster.wait_sound()?;
        assert_eq!(cluster.master(0)?.name != master.name, is_replaced, "after {traffic:?}");
    }
    Ok(())
}

#[test]
fn a_master_stays_while_only_its_replica_cannot_connect() -> Result<()> {
    let cluster = Rig::new()?.start_cluster("shop", json!({"nodeTimeout": "2s"}))?;
    let before = cluster.wait_sound()?;
    let replica =
        before.pods.iter().find(|pod| pod.shard == Some(0) && !before.is_master(pod)).context("it has none")?;
    let replica = cluster.pod(&replica.name)?;
    let blocked = replica.block(Traffic::Outgoing, Verdict::Reset)?;
    // Longer than a master that nobody reaches takes to give way.
    std::thread::sleep(Duration::from_secs(7));
    drop(blocked);
    assert_eq!(epochs(&cluster.wait_sound()?), epochs(&before));
    Ok(())
}
