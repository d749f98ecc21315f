//! Who can join the cluster bus of a cluster without `spec.tls`.

use anyhow::{Result, ensure};
use redisop_protocol::access::BusStage;
use redisop_protocol::names::TargetKind;
use redisop_tests::cluster::load::ClusterLoad;
use redisop_tests::instance::ask;
use redisop_tests::rig::{Rig, RigInstance};
use redisop_tests::{Database, REDIS_7, Sharded, eventually, on_each_server};
use serde_json::json;

/// Has a node of the stranger introduce itself, and fails if the cluster has got to know it when it gives up.
fn expect_turned_away(cluster: &RigInstance, stranger: &RigInstance) -> Result<()> {
    let (ours, theirs) = (&cluster.pod_names("redis")?[0], &stranger.pod_names("redis")?[0]);
    let (mut node, mut intruder) = (cluster.admin(ours)?, stranger.admin(theirs)?);
    ask::<()>(&mut intruder, &format!("CLUSTER MEET {} 6379", cluster.ip(ours)?))?;
    let seen_by_intruder = eventually("the handshake has ended", || {
        let nodes: String = ask(&mut intruder, "CLUSTER NODES")?;
        ensure!(!nodes.contains("handshake"));
        Ok(nodes)
    })?;
    ensure!(!seen_by_intruder.contains(&format!(" {}:", cluster.ip(ours)?)), "{seen_by_intruder}");
    let nodes: String = ask(&mut node, "CLUSTER NODES")?;
    ensure!(!nodes.contains(&format!(" {}:", stranger.ip(theirs)?)), "{nodes}");
    Ok(())
}

on_each_server!(a_running_cluster_switches_to_its_ca_and_then_turns_strangers_away);
fn a_running_cluster_switches_to_its_ca_and_then_turns_strangers_away(image: &str) -> Result<()> {
    let rig = Rig::new()?;
    let lone = json!({"image": image, "shards": 1, "replicasPerShard": 0, "nodeTimeout": "2s"});
    let stranger = rig.start_with_plain_bus("stranger", lone.clone())?;
    let cluster = rig.start_with_plain_bus("shop", json!({"image": image}))?;
    cluster.fill(1000)?;

    let load = ClusterLoad::start(&cluster)?;
    cluster.set_bus_stage(BusStage::Switching)?;
    if image != REDIS_7 {
        cluster.set_bus_stage(BusStage::Done)?;
    }
    cluster.wait_sound()?;
    cluster.hand_over(None)?;
    cluster.wait_sound()?;
    load.expect_none_lost(&cluster)?;
    assert_eq!(cluster.missing(1000)?, 0);

    expect_turned_away(&cluster, &stranger)?;
    let with_another_ca = rig.create(TargetKind::RedisCluster, "other", lone)?;
    with_another_ca.wait_converged()?;
    expect_turned_away(&cluster, &with_another_ca)
}
