use std::time::Duration;

use anyhow::{Result, ensure};
use redis::Commands;
use redisop_tests::instance::{Instance, ask, connect, info};
use redisop_tests::load::{Load, Way};
use redisop_tests::nodes::Victim;
use redisop_tests::space::Space;
use redisop_tests::{REDIS_7, REDIS_8, VALKEY_9, eventually};
use serde_json::json;

use crate::on_each_server;

fn full_syncs(instance: &Instance<'_>) -> Result<Vec<String>> {
    instance.pod_names("redis")?.iter().map(|pod| info(&mut instance.admin(pod)?, "sync_full")).collect()
}

/// The handover relies on internal interfaces of the servers, so `make test` runs this one on all of them.
fn twenty_failovers_and_a_deletion_lose_nothing(image: &str) -> Result<()> {
    Space::run("handover", |space| {
        let instance = space.start("cache", json!({"image": image, "haproxy": {"enabled": true}}))?;
        let mut events = instance.client("sentinel")?;
        let mut events = events.as_pubsub();
        events.subscribe("+switch-master")?;
        let (mut master, syncs) = (instance.wait_ready()?, full_syncs(&instance)?);
        let load = Load::start(&instance, &Way::ALL)?;

        for round in 0..20 {
            let wanted = instance.others(&master)?.remove(round / 2 % 2);
            let flags: &[&str] = if round % 2 == 0 { &["--to", &wanted] } else { &[] };
            instance.failover(flags)?.expect(0, &["saw the Sentinels follow", &format!("took over from {master}")])?;
            let next = instance.wait_ready()?;
            ensure!(
                next != master && (flags.is_empty() || next == wanted),
                "{next} leads after {master}, with {flags:?}"
            );
            assert_eq!(info(&mut instance.admin(&next)?, "role")?, "master");
            let announced: String = events.get_message()?.get_payload()?;
            assert_eq!(announced, format!("redismaster {} 6379 {} 6379", instance.ip(&master)?, instance.ip(&next)?));
            master = next;
            load.wait_for_writes()?;
        }
        assert_eq!(full_syncs(&instance)?, syncs, "a handover needs no full sync");

        let epoch = instance.epoch()?;
        let log = std::thread::scope(|scope| {
            let follower = scope.spawn(|| space.kubectl(&["logs", "-f", "--tail=-1", &master]));
            std::thread::sleep(Duration::from_secs(1));
            space.delete_pods(&[&master])?;
            follower.join().expect("kubectl is only waited for")?.ok()
        })?;
        let last_handover = log.lines().rfind(|line| line.contains("handed over")).unwrap_or_default();
        assert_ne!(instance.wait_ready_after(epoch)?, master);
        ensure!(last_handover.contains(&format!("epoch={}", instance.epoch()?)), "the Sentinels had to step in: {log}");
        load.expect_none_lost(&instance)
    })
}

#[test]
fn nothing_is_lost_on_redis_7() -> Result<()> {
    twenty_failovers_and_a_deletion_lose_nothing(REDIS_7)
}

#[test]
fn nothing_is_lost_on_redis_8() -> Result<()> {
    twenty_failovers_and_a_deletion_lose_nothing(REDIS_8)
}

#[test]
fn nothing_is_lost_on_valkey_9() -> Result<()> {
    twenty_failovers_and_a_deletion_lose_nothing(VALKEY_9)
}

on_each_server!(an_unfit_target_is_refused_and_the_master_serves_on);
fn an_unfit_target_is_refused_and_the_master_serves_on(image: &str) -> Result<()> {
    Space::run("unfit", |space| {
        let instance = space.start("cache", json!({"image": image, "haproxy": {"enabled": true}}))?;
        let (master, epoch) = (instance.wait_ready()?, instance.epoch()?);
        let target = instance.others(&master)?.remove(0);
        let load = Load::start(&instance, &Way::ALL)?;
        let mut untouched = instance.client("haproxy")?;
        let mut expect = |to: &str, code: i32, phrases: &[&str]| -> Result<()> {
            instance.failover(&["--to", to])?.expect(code, phrases)?;
            untouched.set::<_, _, ()>("still", "served")?;
            assert_eq!(instance.epoch()?, epoch);
            Ok(())
        };

        expect(&master, 0, &["already leads"])?;
        expect("cache-redis-7", 1, &["\"cache-redis-7\" is not a data pod", "cache-redis-2"])?;
        expect("cache-sentinel-0", 1, &["is not a data pod"])?;

        let mut replica = instance.admin(&target)?;
        ask::<()>(&mut replica, "CLIENT PAUSE 120000 WRITE")?;
        expect(&target, 1, &[&format!("{target} lags"), "bytes behind"])?;
        ask::<()>(&mut replica, "CLIENT UNPAUSE")?;

        for (victim, reason) in [(Victim::Server, "the server of"), (Victim::Container, "cannot be reached")] {
            instance.signal(&target, "STOP", victim)?;
            let refused = expect(&target, 1, &[&target, reason, "does not answer"]);
            instance.signal(&target, "CONT", victim)?;
            refused?;
        }
        assert_eq!(instance.wait_ready()?, master);
        load.expect_none_lost(&instance)
    })
}

on_each_server!(a_target_that_fails_during_the_pause_is_rolled_back);
fn a_target_that_fails_during_the_pause_is_rolled_back(image: &str) -> Result<()> {
    Space::run("rollback", |space| {
        let instance = space.start("cache", json!({"image": image, "haproxy": {"enabled": true}}))?;
        let master = instance.wait_ready()?;
        let target = instance.others(&master)?.remove(0);
        let load = Load::start(&instance, &[Way::Haproxy, Way::Sentinel])?;

        // It passes every check, and then turns the old master away.
        ask::<()>(&mut instance.admin(&target)?, "ACL SETUSER redisop-replication -psync")?;
        instance.failover(&["--to", &target])?.expect(1, &[&format!("{target} did not take over")])?;
        load.wait_for_writes()?;
        assert_eq!(instance.wait_ready()?, master);

        ask::<()>(&mut instance.admin(&target)?, "ACL SETUSER redisop-replication +psync")?;
        instance.failover(&["--to", &target])?.ok()?;
        load.expect_none_lost(&instance)
    })
}

#[test]
fn a_handover_needs_a_majority_of_the_sentinels_and_no_more() -> Result<()> {
    Space::run("votes", |space| {
        let instance = space.start("cache", json!({"haproxy": {"enabled": true}}))?;
        let load = Load::start(&instance, &[Way::Haproxy])?;
        instance.signal("cache-sentinel-0", "STOP", Victim::Container)?;
        instance.failover(&[])?.expect(0, &["took over"])?;
        instance.signal("cache-sentinel-1", "STOP", Victim::Container)?;
        instance.failover(&[])?.expect(1, &["1 Sentinels answer, and 2 must agree"])?;
        load.wait_for_writes()?;
        for sentinel in ["cache-sentinel-0", "cache-sentinel-1"] {
            instance.signal(sentinel, "CONT", Victim::Container)?;
        }
        load.expect_none_lost(&instance)
    })
}

#[test]
fn the_demoted_master_closes_its_clients_and_a_lone_sentinel_follows() -> Result<()> {
    Space::run("demoted", |space| {
        let instance = space.start("cache", json!({"replicas": 2, "sentinel": {"replicas": 1}}))?;
        let master = instance.wait_ready()?;
        let mut subscriber = connect((instance.ip(&master)?, 6379).into(), &instance.client_login()?)?;
        let mut subscriber = subscriber.as_pubsub();
        subscriber.subscribe("news")?;
        instance.failover(&[])?.ok()?;
        let error = subscriber.get_message().expect_err("nobody publishes");
        assert!(error.is_connection_dropped(), "{error}");

        instance.failover(&["--to", &master])?.ok()?;
        eventually("the Sentinel is alone again", || {
            ensure!(info(&mut instance.admin("cache-sentinel-0")?, "master0")?.ends_with("slaves=1,sentinels=1"));
            Ok(())
        })
    })
}
