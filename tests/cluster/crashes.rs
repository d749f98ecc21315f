//! What the controller and the Services do after crashes. The rig has the faults themselves, in more forms.

use anyhow::Result;
use redis::Commands;
use redisop_tests::Database;
use redisop_tests::instance::{Instance, ask};
use redisop_tests::load::{Load, Way};
use redisop_tests::nodes::{self, Victim};
use redisop_tests::sample::{expect_filled, fill};
use redisop_tests::space::Space;
use redisop_tests::trial::Trial;
use serde_json::json;

#[test]
fn without_storage_a_total_loss_starts_afresh_and_says_so() -> Result<()> {
    Space::run("afresh", |space| {
        let instance = space.start("cache", json!({"replicas": 1, "haproxy": {"enabled": true, "replicas": 1}}))?;
        assert_eq!(instance.pods("sentinel")?.len(), 0);
        let epoch = instance.epoch()?;
        instance.client("haproxy")?.set::<_, _, ()>("before", 1)?;
        space.delete_pods(&["cache-redis-0"])?;
        instance.wait_ready_after(epoch)?;
        instance.wait_event("StartedEmpty")?;
        assert_eq!(ask::<usize>(&mut instance.client("haproxy")?, "DBSIZE")?, 0);
        Ok(())
    })
}

/// Needs HAProxy.
pub fn the_master_service_follows_a_kill_and_a_freeze(instance: &Instance<'_>) -> Result<()> {
    let mut trial = Trial::new(instance).with_master_service();
    trial.round("the master's container is killed", |round| {
        nodes::signal(&round.master, "KILL", Victim::Container)?;
        round.wait_successor().map(drop)
    })?;
    trial.round("the master is frozen and thawed", |round| {
        let _frozen = nodes::freeze(&round.master)?;
        let successor = Some(round.wait_successor()?.name);
        instance.wait_for("the status names the successor", |status| status.master() == successor.as_ref())?;
        round.load.wait_for_writes()
    })?;
    Ok(())
}

/// Needs storage and HAProxy, and no election since the first.
pub fn deleting_every_pod_loses_nothing(instance: &Instance<'_>) -> Result<()> {
    let (load, epoch) = (Load::start(instance, &[Way::Haproxy, Way::MasterService])?, instance.epoch()?);
    instance.space.delete_pods(&["-l", "redisop.dev/name=cache"])?;
    instance.wait_event_saying("Elected", "holds the newest data")?;
    instance.wait_ready_after(epoch)?;
    load.expect_none_lost(instance)
}

/// Needs storage.
pub fn a_crash_of_all_is_explained_until_the_master_is_back(instance: &Instance<'_>) -> Result<()> {
    fill(instance)?;
    let (master, epoch) = (instance.wait_ready()?, instance.epoch()?);
    instance.pod_names("redis")?.iter().try_for_each(|pod| instance.signal(pod, "STOP", Victim::Container))?;
    instance.others(&master)?.iter().try_for_each(|pod| instance.signal(pod, "KILL", Victim::Container))?;
    instance.wait_problem("NoMaster", &format!("until {master} says what data it holds"))?;
    instance.signal(&master, "KILL", Victim::Container)?;
    assert_eq!(instance.wait_ready_after(epoch)?, master);
    instance.wait_event("ElectedAfterCrash")?;
    expect_filled(instance)
}
