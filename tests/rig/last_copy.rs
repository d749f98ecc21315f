//! A master that is deleted while it alone has the latest writes.

use anyhow::{Context, Result};
use redis::Commands;
use redisop_tests::rig::{Rig, RigInstance, Stop};
use redisop_tests::{Database, Sharded, eventually};
use serde_json::json;

/// They are all in slot 3300, of a cluster's first shard.
fn key(number: usize) -> String {
    format!("{{b}}:{number}")
}

/// Writes more than the replica's link carries until the master is gone, and deletes the master.
fn delete_master_ahead_of_its_replica(instance: &RigInstance, master: &str, replica: &str) -> Result<usize> {
    const KEYS: usize = 200;
    let slow = instance.pod(replica)?;
    let _slow = slow.slow_link(128 << 10)?;
    let mut server = instance.admin(master)?;
    for number in 0..KEYS {
        eventually("the write is taken", || Ok(server.set::<_, _, ()>(key(number), vec![b'x'; 100_000])?))?;
    }
    instance.wait_reasons(&[&format!("{replica} is several seconds of writes behind {master}")])?;
    instance.stop_pods(&[master], Stop::Gracefully)?;
    // Long enough for the replica to take over, if it were allowed to.
    std::thread::sleep(std::time::Duration::from_secs(6));
    instance.start_pod(master, None).map(|()| KEYS)
}

#[test]
fn a_stale_replica_waits_for_the_deleted_masters_volume() -> Result<()> {
    let instance = Rig::new()?.start("cache", json!({"replicas": 2, "storage": {"size": "1Gi"}}))?;
    let master = instance.wait_master()?;
    let written = delete_master_ahead_of_its_replica(&instance, &master, &instance.others(&master)?[0])?;
    let kept: usize = instance.admin(&instance.wait_master()?)?.exists(Vec::from_iter((0..written).map(key)))?;
    assert_eq!(kept, written);
    Ok(())
}

#[test]
#[ignore = "a repeat on the other kind"]
fn a_stale_replica_waits_for_the_deleted_masters_volume_in_a_cluster() -> Result<()> {
    let cluster = Rig::new()?.start_cluster("shop", json!({"nodeTimeout": "3s", "storage": {"size": "1Gi"}}))?;
    let (pod_set, master) = (cluster.wait_sound()?, cluster.master(0)?.name);
    let replica = pod_set.pods.iter().find(|pod| pod.shard == Some(0) && pod.name != master).context("no replica")?;
    let written = delete_master_ahead_of_its_replica(&cluster, &master, &replica.name)?;
    cluster.wait_sound()?;
    let kept: usize = cluster.admin(&cluster.master(0)?.name)?.exists(Vec::from_iter((0..written).map(key)))?;
    assert_eq!(kept, written);
    Ok(())
}
