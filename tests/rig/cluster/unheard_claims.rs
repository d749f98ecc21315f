//! Atomic moves in which some nodes do not hear that the target has taken the slots.

use anyhow::{Context, Result, ensure};
use redis::Commands;
use redisop_protocol::cluster::view::{Node, View};
use redisop_protocol::names::{CLUSTER_BUS_PORT, REDIS_PORT};
use redisop_tests::instance::ask;
use redisop_tests::nodes::Victim;
use redisop_tests::rig::{Fault, Pod, Rig, RigInstance, Traffic, Verdict};
use redisop_tests::{Database, REDIS_8, Sharded, VALKEY_9, eventually};
use serde_json::json;

use super::KEYS;

// The first move of a scale-in takes the highest slots to the first shard.
const SOURCE: &str = "shop-shard-3-0";
const TARGET: &str = "shop-shard-0-1";
const SUCCESSOR: &str = "shop-shard-0-0";
const KEY_IN_MOVE: &str = "{x}";
const KEY_OF_TARGET: &str = "{b}";
const SLOTS_PER_SHARD: usize = 4096;

/// Returns what the pod's server says of itself.
fn node(cluster: &RigInstance, pod: &str) -> Result<Node> {
    let nodes: String = ask(&mut cluster.admin(pod)?, "CLUSTER NODES")?;
    View::parse(&nodes)?.me().cloned().context("it does not list itself")
}

fn off_the_bus(pod: &Pod) -> Result<[Fault<'_>; 2]> {
    let block = |traffic: Traffic<'_>| pod.block(traffic, Verdict::Reset);
    Ok([block(Traffic::Port(CLUSTER_BUS_PORT))?, block(Traffic::ToPort(CLUSTER_BUS_PORT))?])
}

fn start() -> Result<RigInstance> {
    // With a short timeout, the target's fence would close and end the move.
    let spec = json!({"shards": 4, "nodeTimeout": "30s", "storage": {"size": "1Gi"}});
    let cluster = Rig::new()?.start_cluster("shop", spec)?;
    // Where two masters have one epoch, the lower node id wins. The target is to have the higher one.
    ask::<()>(&mut cluster.admin(TARGET)?, "CLUSTER FAILOVER")?;
    eventually("the target is its shard's master", || (cluster.master(0)?.name == TARGET).then_some(()).context("no"))?;
    cluster.wait_sound()?;
    cluster.fill(KEYS).map(|()| cluster)
}

/// Starts a slow move, and keeps its target off the cluster bus until `meanwhile` has returned. Its replica is cut off
/// from the data too, as a target that hangs while it saves its claim tells nobody that the import is complete.
fn with_target_off_the_bus<T>(cluster: &RigInstance, meanwhile: impl FnOnce() -> Result<T>) -> Result<T> {
    let ends = cluster.begin_move(KEYS, || cluster.patch(json!({"shards": 3})))?;
    ensure!((ends.source, ends.target) == (3, 0));
    let target = cluster.pod(TARGET)?;
    let _bus = off_the_bus(&target)?;
    let replica = cluster.pod(SUCCESSOR)?;
    let _replication = replica.block(Traffic::ToPort(REDIS_PORT), Verdict::Reset)?;
    meanwhile()
}

fn wait_claim(cluster: &RigInstance) -> Result<()> {
    eventually("the target has taken the slots", || {
        ensure!(node(cluster, TARGET)?.slots.len() > SLOTS_PER_SHARD);
        Ok(())
    })
}

fn expect_all_keys(cluster: &RigInstance) -> Result<()> {
    cluster.wait_sound()?;
    assert_eq!(cluster.missing(KEYS)?, 0);
    Ok(())
}

fn no_key_is_lost_to_a_target_whose_fence_closes(image: &str) -> Result<()> {
    // A replica would replace the target, and so hide what that has dropped.
    let spec = json!({"image": image, "shards": 4, "replicasPerShard": 0, "nodeTimeout": "2s"});
    let cluster = Rig::new()?.start_cluster("shop", spec)?;
    cluster.fill(KEYS)?;
    let ends = cluster.begin_move(KEYS, || cluster.patch(json!({"shards": 3})))?;
    let target = cluster.pod(&cluster.master(ends.target)?.name)?;
    let blocked = off_the_bus(&target)?;
    eventually("the move has ended", || {
        let source = cluster.master(ends.source)?;
        ensure!(source.data().and_then(|data| data.cluster.as_ref()).is_some_and(|node| node.moving_to.is_none()));
        Ok(())
    })?;
    drop(blocked);
    expect_all_keys(&cluster)
}

#[test]
fn no_key_is_lost_to_a_fenced_target_on_redis_8() -> Result<()> {
    no_key_is_lost_to_a_target_whose_fence_closes(REDIS_8)
}

#[test]
#[ignore = "a repeat on another server"]
fn no_key_is_lost_to_a_fenced_target_on_valkey_9() -> Result<()> {
    no_key_is_lost_to_a_target_whose_fence_closes(VALKEY_9)
}

#[test]
fn the_source_keeps_its_keys_when_the_target_restarts() -> Result<()> {
    let cluster = start()?;
    with_target_off_the_bus(&cluster, || {
        wait_claim(&cluster)?;
        cluster.pod(TARGET)?.kill(Victim::Container)
    })?;
    expect_all_keys(&cluster)
}

#[test]
#[ignore = "it waits for the source's pause of 10 s to end"]
fn later_writes_stay_when_the_target_thaws() -> Result<()> {
    let cluster = start()?;
    let target = cluster.pod(TARGET)?;
    let frozen = with_target_off_the_bus(&cluster, || {
        wait_claim(&cluster)?;
        target.freeze(Victim::Container)
    })?;
    cluster.patch(json!({"nodeTimeout": "2s"}))?;
    for key in [KEY_OF_TARGET, KEY_IN_MOVE] {
        eventually("a write is taken", || Ok(cluster.connect()?.set::<_, _, ()>(key, 1)?))?;
    }
    drop(frozen);

    expect_all_keys(&cluster)?;
    let mut client = cluster.connect()?;
    assert_eq!((client.exists(KEY_OF_TARGET)?, client.exists(KEY_IN_MOVE)?), (true, true));
    Ok(())
}

#[test]
#[ignore = "it waits for the controller's tries to run out"]
fn a_shard_with_two_masters_is_merged() -> Result<()> {
    let cluster = start()?;
    cluster.begin_move(KEYS, || cluster.patch(json!({"shards": 3})))?;
    let successor = cluster.pod(SUCCESSOR)?;
    let cut_off = (off_the_bus(&successor)?, successor.block(Traffic::ToPort(REDIS_PORT), Verdict::Reset)?);
    eventually("the source has given up the slots", || {
        ensure!(node(&cluster, SOURCE)?.slots.len() < SLOTS_PER_SHARD);
        Ok(())
    })?;
    ask::<()>(&mut cluster.admin(SUCCESSOR)?, "CLUSTER FAILOVER TAKEOVER")?;
    drop(cut_off);
    expect_all_keys(&cluster)
}
