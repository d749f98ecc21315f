//! Who becomes the master after crashes and deletions.

use anyhow::{Context, Result};
use redis::Commands;
use redisop_tests::instance::{ask, wait_aof_written};
use redisop_tests::load::{Load, Way};
use redisop_tests::nodes::Victim;
use redisop_tests::rig::{Rig, Stop};
use redisop_tests::sample::{expect_filled, fill};
use redisop_tests::{Database, eventually, on_each_server};
use serde_json::json;

on_each_server!(a_master_that_returns_empty_wipes_nothing);
fn a_master_that_returns_empty_wipes_nothing(image: &str) -> Result<()> {
    // Longer than any test waits, so that only the agent can have a replica promoted.
    let instance = Rig::new()?.start("cache", json!({"image": image, "sentinel": {"downAfter": "5m"}}))?;
    fill(&instance)?;
    for victim in [Victim::Server, Victim::Container] {
        let (master, epoch) = (instance.wait_master()?, instance.epoch()?);
        instance.pod(&master)?.kill(victim)?;
        assert_ne!(instance.wait_master_after(epoch)?, master, "{victim:?}");
        expect_filled(&instance)?;
    }
    Ok(())
}

on_each_server!(with_storage_deleting_every_pod_loses_nothing);
fn with_storage_deleting_every_pod_loses_nothing(image: &str) -> Result<()> {
    let spec = json!({"image": image, "storage": {"size": "1Gi"}, "haproxy": {"enabled": true}});
    let instance = Rig::new()?.start("cache", spec)?;
    let load = Load::start(&instance, &[Way::Haproxy])?;
    let every_pod = instance.pods().iter().map(|pod| pod.name.clone()).collect();
    for pods in [every_pod, instance.pod_names("redis")?] {
        if instance.wait_master()? != "cache-redis-2" {
            instance.hand_over(Some("cache-redis-2"))?;
        }
        load.wait_for_writes()?;
        let (epoch, elections) = (instance.epoch()?, instance.elections_held());
        instance.delete_pods(&pods, Stop::Gracefully)?;
        assert!(instance.wait_election(elections)?.request.position.is_some_and(|position| position.exact));
        instance.wait_master_after(epoch)?;
        load.wait_for_writes()?;
    }
    load.expect_none_lost(&instance)
}

#[test]
fn after_a_crash_of_all_the_newest_copy_leads_and_not_the_first_pod() -> Result<()> {
    let instance = Rig::new()?.start("cache", json!({"storage": {"size": "1Gi"}}))?;
    instance.hand_over(Some("cache-redis-2"))?;
    let newest = instance.pod(&instance.wait_master()?)?;
    let (epoch, elections) = (instance.epoch()?, instance.elections_held());
    let stale = [instance.pod("cache-redis-0")?, instance.pod("cache-redis-1")?];
    let _stale_frozen = [stale[0].freeze(Victim::Container)?, stale[1].freeze(Victim::Container)?];
    eventually("the master writes alone", || {
        Ok(instance.admin(&newest.name)?.sadd::<_, _, ()>("precious", (0..1000).collect::<Vec<u32>>())?)
    })?;
    wait_aof_written(&mut instance.admin(&newest.name)?)?;
    // They die before they could read what is waiting in their sockets, and without a master to return to.
    let _newest_frozen = newest.freeze(Victim::Container)?;
    stale.iter().try_for_each(|pod| pod.kill(Victim::Container))?;
    instance.wait_reasons(&["until cache-redis-2 says what data it holds"])?;
    newest.kill(Victim::Container)?;

    assert_eq!(instance.wait_master_after(epoch)?, "cache-redis-2");
    assert!(instance.wait_election(elections)?.request.position.is_some_and(|position| !position.exact));
    expect_filled(&instance)
}

#[test]
fn replaced_sentinels_keep_their_ids_and_can_fail_over() -> Result<()> {
    let instance = Rig::new()?.start("cache", json!({}))?;
    fill(&instance)?;
    let sentinels = instance.pod_names("sentinel")?;
    let ids = || -> Result<Vec<String>> {
        sentinels.iter().map(|pod| Ok(ask(&mut instance.admin(pod)?, "SENTINEL MYID")?)).collect()
    };
    let (before, master, epoch) = (ids()?, instance.wait_master()?, instance.epoch()?);
    instance.delete_pods(&sentinels, Stop::Gracefully)?;
    assert_eq!((instance.wait_master()?, instance.epoch()?, ids()?), (master.clone(), epoch, before));

    let (pods, pod) = (instance.pod_views()?, instance.pod(&master)?);
    let frozen = pod.freeze(Victim::Container)?;
    instance.wait_successor(&pods, &instance.pod_view(&master)?)?;
    drop(frozen);
    assert_ne!(instance.wait_master_after(epoch)?, master);
    expect_filled(&instance)
}

/// The API tier shows that these Sentinels' PodDisruptionBudgets let just so many stay.
#[test]
fn the_sentinels_that_a_pdb_leaves_can_fail_over() -> Result<()> {
    let rig = Rig::new()?;
    for (count, quorum, staying) in [(3, 2, 2), (5, 2, 3), (5, 4, 4), (4, 2, 3)] {
        let spec = json!({"replicas": 2, "sentinel": {"replicas": count, "quorum": quorum}});
        let instance = rig.start(&format!("of-{count}-quorum-{quorum}"), spec)?;
        let (master, epoch) = (instance.pod(&instance.wait_master()?)?, instance.epoch()?);
        // With the controller stopped and the agent frozen, the master can be replaced only with the Sentinels' votes.
        let _stopped = instance.stop_controller();
        instance.stop_pods(&instance.pod_names("sentinel")?[staying..], Stop::Gracefully)?;
        let _frozen = master.freeze(Victim::Container)?;
        let successor = instance.wait_successor(&instance.pod_views()?, &instance.pod_view(&master.name)?);
        assert!(successor.context(instance.full_name().name)?.data().and_then(|data| data.master_epoch) > Some(epoch));
        instance.stop_pods(&instance.pods().iter().map(|pod| &pod.name).collect::<Vec<_>>(), Stop::ByForce)?;
    }
    Ok(())
}
