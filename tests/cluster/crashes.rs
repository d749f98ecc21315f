use anyhow::{Result, ensure};
use redis::Commands;
use redisop_tests::eventually;
use redisop_tests::instance::{Instance, ask};
use redisop_tests::load::{Load, Way};
use redisop_tests::nodes::Victim;
use redisop_tests::space::Space;
use serde_json::json;

use crate::on_each_server;

/// Writes 1000 values, and waits until every replica has them.
pub fn fill(instance: &Instance<'_>) -> Result<()> {
    let master = instance.wait_ready()?;
    let (mut connection, replicas) = (instance.admin(&master)?, instance.others(&master)?.len());
    connection.sadd::<_, _, ()>("precious", (0..1000).collect::<Vec<u32>>())?;
    assert_eq!(ask::<usize>(&mut connection, &format!("WAIT {replicas} 9000"))?, replicas);
    Ok(())
}

pub fn expect_filled(instance: &Instance<'_>) -> Result<()> {
    for pod in instance.pod_names("redis")? {
        assert_eq!(instance.admin(&pod)?.scard::<_, usize>("precious")?, 1000, "on {pod}");
    }
    Ok(())
}

on_each_server!(a_master_that_returns_empty_wipes_nothing);
fn a_master_that_returns_empty_wipes_nothing(image: &str) -> Result<()> {
    Space::run("empty", |space| {
        // Longer than any test waits, so that only the agent can have a replica promoted.
        let instance = space.start("cache", json!({"image": image, "sentinel": {"downAfter": "5m"}}))?;
        fill(&instance)?;
        for victim in [Victim::Server, Victim::Container] {
            let (master, epoch) = (instance.wait_ready()?, instance.epoch()?);
            instance.signal(&master, "KILL", victim)?;
            assert_ne!(instance.wait_ready_after(epoch)?, master, "{victim:?}");
            expect_filled(&instance)?;
        }
        Ok(())
    })
}

on_each_server!(with_storage_deleting_every_pod_loses_nothing);
fn with_storage_deleting_every_pod_loses_nothing(image: &str) -> Result<()> {
    Space::run("all-pods", |space| {
        let spec = json!({"image": image, "storage": {"size": "1Gi"}, "haproxy": {"enabled": true}});
        let instance = space.start("cache", spec)?;
        let load = Load::start(&instance, &[Way::Haproxy, Way::MasterService])?;
        for selector in ["redisop.dev/name=cache", "app.kubernetes.io/component=redis"] {
            instance.failover(&["--to", "cache-redis-2"])?.ok()?;
            load.wait_for_writes()?;
            let epoch = instance.epoch()?;
            space.delete_pods(&["-l", selector])?;
            instance.wait_event("Elected")?;
            instance.wait_ready_after(epoch)?;
            load.wait_for_writes()?;
        }
        load.expect_none_lost(&instance)
    })
}

#[test]
fn after_a_crash_of_all_the_newest_copy_leads_and_not_the_first_pod() -> Result<()> {
    Space::run("newest", |space| {
        let instance = space.start("cache", json!({"storage": {"size": "1Gi"}}))?;
        instance.failover(&["--to", "cache-redis-2"])?.ok()?;
        instance.wait_ready()?;
        let (epoch, stale) = (instance.epoch()?, ["cache-redis-0", "cache-redis-1"]);
        for pod in stale {
            instance.signal(pod, "STOP", Victim::Container)?;
        }
        eventually("the master writes alone", || {
            Ok(instance.admin("cache-redis-2")?.sadd::<_, _, ()>("precious", (0..1000).collect::<Vec<u32>>())?)
        })?;
        for pod in stale {
            // Before they could read what is waiting in their sockets, and without a master to return to.
            instance.signal("cache-redis-2", "STOP", Victim::Container)?;
            instance.signal(pod, "KILL", Victim::Container)?;
        }
        instance.wait_problem("NoMaster", "until cache-redis-2 says what data it holds")?;
        instance.signal("cache-redis-2", "KILL", Victim::Container)?;

        assert_eq!(instance.wait_ready_after(epoch)?, "cache-redis-2");
        instance.wait_event("ElectedAfterCrash")?;
        expect_filled(&instance)
    })
}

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

#[test]
fn replaced_sentinels_keep_their_ids_and_can_fail_over() -> Result<()> {
    Space::run("sentinels", |space| {
        let instance = space.start("cache", json!({}))?;
        fill(&instance)?;
        let ids = || -> Result<Vec<String>> {
            (0..3)
                .map(|ordinal| Ok(ask(&mut instance.admin(&format!("cache-sentinel-{ordinal}"))?, "SENTINEL MYID")?))
                .collect()
        };
        let (before, master, epoch) = (ids()?, instance.wait_ready()?, instance.epoch()?);
        space.delete_pods(&["-l", "app.kubernetes.io/component=sentinel"])?;
        eventually("the Sentinels are back", || {
            ensure!(ids()? == before);
            space.kubectl(&["redisop", "status"])?.ok()
        })?;
        assert_eq!((instance.wait_ready()?, instance.epoch()?), (master.clone(), epoch));

        instance.signal(&master, "STOP", Victim::Container)?;
        instance.wait_for("another pod leads", |status| status.master.as_ref().is_some_and(|now| *now != master))?;
        instance.signal(&master, "CONT", Victim::Container)?;
        assert_ne!(instance.wait_ready_after(epoch)?, master);
        expect_filled(&instance)
    })
}
