//! A Valkey node that drops a replica's messages as stale. Messages that overtake each other cause that when pods join.

use std::fs;

use anyhow::Result;
use redisop_tests::instance::ask;
use redisop_tests::rig::{Rig, Stop};
use redisop_tests::{Database, Sharded, VALKEY_9};
use serde_json::json;

use super::KEYS;

const OBSERVER: &str = "shop-shard-1-1";

#[test]
fn a_node_learns_the_role_of_a_replica_that_had_the_highest_epoch() -> Result<()> {
    let cluster = Rig::new()?.start_cluster("shop", json!({"image": VALKEY_9, "storage": {"size": "1Gi"}}))?;
    cluster.fill(KEYS)?;
    let master = cluster.master(0)?.name;
    let replica = if master == "shop-shard-0-0" { "shop-shard-0-1" } else { "shop-shard-0-0" };
    let replica_id: String = ask(&mut cluster.admin(replica)?, "CLUSTER MYID")?;

    let file = cluster.pod(OBSERVER)?.volume()?.join("nodes.conf");
    cluster.stop_pods(&[OBSERVER], Stop::Gracefully)?;
    let as_master = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
        [id, address, ..] if id == replica_id => format!("{id} {address} master - 0 0 100 connected\n"),
        _ => format!("{line}\n"),
    };
    fs::write(&file, fs::read_to_string(&file)?.lines().map(as_master).collect::<String>())?;
    cluster.start_pod(OBSERVER, None)?;

    cluster.wait_sound()?;
    assert_eq!((cluster.master(0)?.name, cluster.missing(KEYS)?), (master, 0));
    Ok(())
}
