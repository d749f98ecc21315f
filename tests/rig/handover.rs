//! Planned changes of master.

use anyhow::{Result, ensure};
use redis::Commands;
use redisop_tests::instance::{ask, connect, info};
use redisop_tests::load::{Load, Way};
use redisop_tests::nodes::Victim;
use redisop_tests::rig::{Rig, RigInstance, Stop};
use redisop_tests::{Database, REDIS_7, REDIS_8, VALKEY_9, eventually, on_each_server};
use serde_json::json;

const WAYS: [Way; 2] = [Way::Haproxy, Way::Sentinel];

fn full_syncs(instance: &RigInstance) -> Result<Vec<String>> {
    instance.pod_names("redis")?.iter().map(|pod| info(&mut instance.admin(pod)?, "sync_full")).collect()
}

fn expect_refusal(instance: &RigInstance, to: Option<&str>, phrases: &[&str]) -> Result<()> {
    let outcome = instance.hand_over(to).map_err(|refusal| refusal.to_string());
    let says_all = |reason: &String| phrases.iter().all(|phrase| reason.contains(phrase));
    ensure!(outcome.as_ref().is_err_and(says_all), "expected a refusal with {phrases:?}: {outcome:?}");
    Ok(())
}

/// The handover relies on internal interfaces of the servers, so `make test` runs this one on all of them.
fn twenty_failovers_and_a_deletion_lose_nothing(image: &str) -> Result<()> {
    let instance = Rig::new()?.start("cache", json!({"image": image, "haproxy": {"enabled": true}}))?;
    let mut events = instance.client("sentinel")?;
    let mut events = events.as_pubsub();
    events.subscribe("+switch-master")?;
    let (mut master, syncs) = (instance.wait_master()?, full_syncs(&instance)?);
    let load = Load::dense(&instance, &WAYS)?;

    for round in 0..20 {
        let wanted = (round % 2 == 0).then_some(instance.others(&master)?.remove(round / 2 % 2));
        let done = instance.hand_over(wanted.as_deref())?;
        ensure!(
            done.steps.iter().any(|step| step.description == "waited until the Sentinels reported the new master"),
            "{done:?}"
        );
        let next = instance.wait_master()?;
        ensure!(next == done.to && next != master, "{next} is the master after {master}: {done:?}");
        ensure!(wanted.as_ref().is_none_or(|wanted| *wanted == next), "{next} is the master, and not {wanted:?}");
        assert_eq!(info(&mut instance.admin(&next)?, "role")?, "master");
        let announced: String = events.get_message()?.get_payload()?;
        assert_eq!(announced, format!("redismaster {} 6379 {} 6379", instance.ip(&master)?, instance.ip(&next)?));
        master = next;
        load.wait_for_writes()?;
    }
    assert_eq!(full_syncs(&instance)?, syncs, "a handover needs no full sync");

    let (epoch, deleted) = (instance.epoch()?, instance.pod(&master)?);
    instance.delete_pods(&[&master], Stop::Gracefully)?;
    assert_ne!(instance.wait_master_after(epoch)?, master);
    let log = deleted.log()?;
    let last_handover = log.lines().rfind(|line| line.contains("handed over")).unwrap_or_default();
    ensure!(last_handover.contains(&format!("epoch={}", instance.epoch()?)), "the Sentinels had to step in");
    load.expect_none_lost(&instance)
}

#[test]
#[ignore = "a repeat on another server"]
fn nothing_is_lost_on_redis_7() -> Result<()> {
    twenty_failovers_and_a_deletion_lose_nothing(REDIS_7)
}

#[test]
fn nothing_is_lost_on_redis_8() -> Result<()> {
    twenty_failovers_and_a_deletion_lose_nothing(REDIS_8)
}

#[test]
#[ignore = "a repeat on another server"]
fn nothing_is_lost_on_valkey_9() -> Result<()> {
    twenty_failovers_and_a_deletion_lose_nothing(VALKEY_9)
}

on_each_server!(an_unfit_target_is_refused_and_the_master_serves_on);
fn an_unfit_target_is_refused_and_the_master_serves_on(image: &str) -> Result<()> {
    let instance = Rig::new()?.start("cache", json!({"image": image, "haproxy": {"enabled": true}}))?;
    let (master, epoch) = (instance.wait_master()?, instance.epoch()?);
    let target = instance.pod(&instance.others(&master)?[0])?;
    let load = Load::dense(&instance, &WAYS)?;
    let mut untouched = instance.client("haproxy")?;
    let mut expect = |phrases: &[&str]| -> Result<()> {
        expect_refusal(&instance, Some(&target.name), phrases)?;
        untouched.set::<_, _, ()>("still", "served")?;
        assert_eq!(instance.epoch()?, epoch);
        Ok(())
    };

    let mut replica = instance.admin(&target.name)?;
    ask::<()>(&mut replica, "CLIENT PAUSE 120000 WRITE")?;
    expect(&[&format!("{} lags", target.name), "bytes behind"])?;
    ask::<()>(&mut replica, "CLIENT UNPAUSE")?;

    for (victim, reason) in [(Victim::Server, "the server of"), (Victim::Container, "cannot be reached")] {
        let _frozen = target.freeze(victim)?;
        expect(&[&target.name, reason, "does not answer"])?;
    }
    assert_eq!(instance.wait_master()?, master);
    load.expect_none_lost(&instance)
}

on_each_server!(a_target_that_fails_during_the_pause_is_rolled_back);
fn a_target_that_fails_during_the_pause_is_rolled_back(image: &str) -> Result<()> {
    let instance = Rig::new()?.start("cache", json!({"image": image, "haproxy": {"enabled": true}}))?;
    let master = instance.wait_master()?;
    let target = instance.others(&master)?.remove(0);
    let load = Load::dense(&instance, &WAYS)?;

    // It passes every check, and then turns the old master away.
    ask::<()>(&mut instance.admin(&target)?, "ACL SETUSER redisop-replication -psync")?;
    expect_refusal(&instance, Some(&target), &[&format!("{target} did not take over")])?;
    load.wait_for_writes()?;
    assert_eq!(instance.wait_master()?, master);

    ask::<()>(&mut instance.admin(&target)?, "ACL SETUSER redisop-replication +psync")?;
    instance.hand_over(Some(&target))?;
    load.expect_none_lost(&instance)
}

#[test]
fn a_handover_needs_a_majority_of_the_sentinels_and_no_more() -> Result<()> {
    let instance = Rig::new()?.start("cache", json!({"haproxy": {"enabled": true}}))?;
    let load = Load::dense(&instance, &[Way::Haproxy])?;
    let (first, second) = (instance.pod("cache-sentinel-0")?, instance.pod("cache-sentinel-1")?);
    let first_frozen = first.freeze(Victim::Container)?;
    instance.hand_over(None)?;
    let second_frozen = second.freeze(Victim::Container)?;
    expect_refusal(&instance, None, &["1 Sentinels answer, and 2 must agree"])?;
    load.wait_for_writes()?;
    drop((first_frozen, second_frozen));
    load.expect_none_lost(&instance)
}

#[test]
fn the_demoted_master_closes_its_clients_and_a_lone_sentinel_follows() -> Result<()> {
    let instance = Rig::new()?.start("cache", json!({"replicas": 2, "sentinel": {"replicas": 1}}))?;
    let master = instance.wait_master()?;
    let mut subscriber = connect((instance.ip(&master)?, 6379).into(), &instance.client_login()?)?;
    let mut subscriber = subscriber.as_pubsub();
    subscriber.subscribe("news")?;
    instance.hand_over(None)?;
    let error = subscriber.get_message().expect_err("nobody publishes");
    assert!(error.is_connection_dropped(), "{error}");

    instance.wait_converged()?;
    instance.hand_over(Some(&master))?;
    eventually("the Sentinel is alone again", || {
        ensure!(info(&mut instance.admin("cache-sentinel-0")?, "master0")?.ends_with("slaves=1,sentinels=1"));
        Ok(())
    })
}
