//! Keys in slots that their server does not own, as a replica has that takes over in the middle of a move.

use anyhow::{Result, ensure};
use redisop_tests::instance::{ask, connect};
use redisop_tests::rig::Rig;
use redisop_tests::{Database, REDIS_7, Sharded, eventually};
use serde_json::json;

const KEYS: usize = 100;

#[test]
fn they_hold_up_a_scale_in_until_the_command_in_the_status_is_run() -> Result<()> {
    let cluster = Rig::new()?.start_cluster("shop", json!({"image": REDIS_7, "shards": 2}))?;
    cluster.fill(KEYS)?;
    let (owner, holder) = (cluster.master(0)?.name, cluster.master(1)?.name);
    // The key `b` is in this slot, which belongs to shard 0.
    let (slot, id) = (3300, ask::<String>(&mut cluster.admin(&owner)?, "CLUSTER MYID")?);
    let mut plant = redis::pipe();
    plant.cmd("CLUSTER").arg("SETSLOT").arg(slot).arg("IMPORTING").arg(id).cmd("ASKING").set("b", "stale");
    plant.cmd("CLUSTER").arg("SETSLOT").arg(slot).arg("STABLE").exec(&mut cluster.admin(&holder)?)?;

    cluster.patch(json!({"shards": 1}))?;
    cluster.wait_reasons(&[&format!("{holder} holds keys, and no slot")])?;
    let mut client = connect((cluster.ip(&holder)?, 6379).into(), &cluster.client_login()?)?;
    assert_eq!(ask::<u32>(&mut client, "DBSIZE")?, 1);
    // The master refuses writes for a moment after its last move.
    eventually("the keys are deleted", || Ok(ask::<()>(&mut client, "FLUSHALL")?))?;
    eventually("the shard is removed", || {
        ensure!(cluster.pod_names("redis")?.len() == 2);
        Ok(())
    })?;
    assert_eq!(cluster.missing(KEYS)?, 0);
    Ok(())
}
