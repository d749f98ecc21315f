//! Slots move under load.

use anyhow::{Context, Result, ensure};
use redis::Commands;
use redisop_protocol::internal_passwords::InternalUser;
use redisop_tests::cluster::load::ClusterLoad;
use redisop_tests::cluster::masters;
use redisop_tests::instance::{Instance, ask};
use redisop_tests::nodes::{self, Victim};
use redisop_tests::space::Space;
use redisop_tests::{Database, REDIS_7, REDIS_8, Sharded, eventually};
use redisop_topology::cluster::balance::Holdings;
use redisop_topology::cluster::layout::Layout;
use serde_json::json;

use super::KEYS;
use crate::{Disturbance, UNDISTURBED};

fn holdings(cluster: &Instance<'_>) -> Result<Holdings> {
    Ok(Layout::new(&cluster.target()?.instance, &cluster.wait_sound()?).holdings())
}

fn moved(before: &Holdings, after: &Holdings) -> usize {
    before.iter().map(|(shard, slots)| (slots - &after.get(shard).cloned().unwrap_or_default()).len()).sum()
}

#[test]
fn three_six_four_shards_lose_nothing() -> Result<()> {
    reshard(REDIS_8, UNDISTURBED)
}

pub fn reshard(image: &str, disturb: Disturbance) -> Result<()> {
    Space::run("cluster-reshard", |space| {
        let cluster = space.start_cluster("shop", json!({"image": image, "config": {"slowlog-log-slower-than": 0}}))?;
        cluster.fill(KEYS)?;
        // Both are in slots that move.
        let mut client = cluster.connect()?;
        client.setrange::<_, _, ()>("large:{a}", 30 << 20, "end")?;
        client.rpush::<_, _, ()>("long:{a}", Vec::from_iter(0..200_000))?;
        for pod in masters(&cluster.pod_set()?) {
            let library = "#!lua name=shop\nredis.register_function('seven', function() return 7 end)";
            redis::cmd("FUNCTION").arg("LOAD").arg(library).exec(&mut cluster.admin(&pod.name)?)?;
        }
        let (three, load) = (holdings(&cluster)?, ClusterLoad::start(&cluster)?);

        cluster.begin_move(KEYS, || cluster.patch(json!({"shards": 6})))?;
        disturb()?;
        let six = holdings(&cluster)?;
        assert_eq!((six.len(), moved(&three, &six)), (6, 8191));
        cluster.wait_event("Resharding")?;

        cluster.failover(&["--shard", "5"])?.ok()?;
        cluster.patch(json!({"shards": 4}))?;
        let four = holdings(&cluster)?;
        assert_eq!((four.len(), moved(&six, &four)), (4, six[&4].len() + six[&5].len()));
        assert_eq!(space.list("apps/v1", "statefulsets")?.len(), 4);
        load.expect_none_lost(&cluster)?;
        let mut client = cluster.connect()?;
        assert_eq!(
            (cluster.missing(KEYS)?, client.strlen("large:{a}")?, client.llen("long:{a}")?),
            (0, (30 << 20) + 3, 200_000)
        );

        let secret = space.secret("shop-internal", InternalUser::Operator.key())?;
        for pod in masters(&cluster.pod_set()?) {
            let log = format!("{:?}", ask::<redis::Value>(&mut cluster.admin(&pod.name)?, "SLOWLOG GET -1")?);
            assert!(!log.contains(&secret));
            assert_eq!(ask::<u32>(&mut cluster.admin(&pod.name)?, "FCALL seven 0")?, 7);
        }
        Ok(())
    })
}

#[test]
#[ignore = "a repeat of a rig scenario with the real controller"]
fn a_move_resumes_after_either_end_is_killed() -> Result<()> {
    const MANY: usize = 40_000;
    Space::run("cluster-resume", |space| {
        let cluster = space.start_cluster("shop", json!({}))?;
        cluster.fill(MANY)?;
        let reshard = |shards: u32| cluster.begin_move(MANY, || cluster.patch(json!({"shards": shards})));
        let load = ClusterLoad::start(&cluster)?;
        nodes::signal(&cluster.master(reshard(4)?.source)?, "KILL", Victim::Server)?;
        cluster.wait_sound()?;
        nodes::signal(&cluster.master(reshard(3)?.target)?, "KILL", Victim::Container)?;
        load.expect_confirmed_kept(&cluster, "both ends of a move are killed")?;
        // One round trip of keys may have left the source, and not reached the target's replica.
        let missing = cluster.missing(MANY)?;
        println!("{missing} of {MANY} earlier keys lost");
        ensure!(missing <= 512);
        Ok(())
    })
}

/// Only servers without a migration of their own have open slots.
#[test]
fn a_slot_that_is_left_open_is_closed_with_its_keys() -> Result<()> {
    Space::run("cluster-open", |space| {
        let spec = json!({"image": REDIS_7, "shards": 2, "replicasPerShard": 0, "config": {"maxmemory": "40mb"}});
        let cluster = space.start_cluster("shop", spec)?;
        cluster.fill(KEYS)?;
        let source: String = ask(&mut cluster.admin("shop-shard-0-0")?, "CLUSTER MYID")?;
        let mut target = cluster.admin("shop-shard-1-0")?;
        let slot: u16 = ask(&mut target, "CLUSTER KEYSLOT key:0")?;
        ask::<()>(&mut target, &format!("CLUSTER SETSLOT {slot} IMPORTING {source}"))?;
        eventually("the slot has changed hands", || {
            ensure!(ask::<u32>(&mut target, "GET key:0")? == 0);
            Ok(())
        })?;
        cluster.wait_sound()?;
        assert_eq!(cluster.missing(KEYS)?, 0);

        for key in ["a", "b"] {
            cluster.connect()?.setrange::<_, _, ()>(key, 19 << 20, "end")?;
        }
        eventually("the status knows the size", || {
            space
                .kubectl(&["annotate", "--overwrite", "rediscluster", "shop", &format!("look={}", fastrand::u32(..))])?
                .ok()?;
            (cluster.target()?.status.sharding().and_then(|sharding| sharding.fewest_shards) == Some(2))
                .then_some(())
                .context("it does not")
        })?;
        let refusal = format!("{:#}", cluster.patch(json!({"shards": 1})).expect_err("the data does not fit"));
        assert!(refusal.contains("spec.shards: the data would not fit"), "{refusal}");
        cluster.patch(json!({"shards": 1, "config": {"maxmemory": "200mb"}})).expect_err("the limit is not raised yet");
        cluster.patch(json!({"config": {"maxmemory": "200mb"}}))?;
        eventually("the data fits", || cluster.patch(json!({"shards": 1})))?;
        assert_eq!((cluster.wait_sound()?.pods.len(), cluster.missing(KEYS)?), (1, 0));
        Ok(())
    })
}
