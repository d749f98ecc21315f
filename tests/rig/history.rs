//! What the pods record about each change of master, with no controller.

use anyhow::{Context, Result, ensure};
use redisop_protocol::history::{Cause, MasterChange};
use redisop_protocol::names::{AGENT_PATH, Component};
use redisop_tests::nodes::Victim;
use redisop_tests::rig::{Rig, RigInstance, Stop, Traffic, Verdict};
use redisop_tests::{Database, Sharded, eventually};
use redisop_topology::history;
use serde_json::json;

/// Waits until there are this many changes, and returns the last.
fn wait_change(instance: &RigInstance, count: usize) -> Result<MasterChange> {
    eventually(&format!("the history has {count} changes"), || {
        let mut changes = history::updated(&[], &instance.pod_set()?);
        ensure!(changes.len() == count, "{changes:#?}");
        changes.pop().context("it is empty")
    })
}

fn expect(change: &MasterChange, [from, to]: [&str; 2], cause: Cause, is_planned: bool) {
    let found = (change.from.as_deref(), &*change.to, change.cause, change.planned, change.writes_may_be_lost);
    assert_eq!(found, (Some(from), to, cause, is_planned, !is_planned));
    assert!(change.pause_milliseconds.is_some(), "{change:?}");
}

#[test]
fn each_change_has_its_cause_and_outlives_the_pods_that_saw_it() -> Result<()> {
    let instance = Rig::new()?.start("cache", json!({"storage": {"size": "1Gi"}}))?;
    assert_eq!(history::updated(&[], &instance.pod_set()?), []);
    let _stopped = instance.stop_controller();
    let causes = [Cause::Failover, Cause::ServerExited, Cause::PodDeleted, Cause::PodUnreachable];
    for (cause, count) in causes.into_iter().zip(1..) {
        let (master, epoch) = (instance.pod(&instance.wait_master()?)?, instance.epoch()?);
        match cause {
            Cause::Failover => drop(instance.hand_over(None)?),
            Cause::ServerExited => master.kill(Victim::Server)?,
            Cause::PodDeleted => instance.delete_pods(&[&master.name], Stop::Gracefully)?,
            _ => {
                let before = instance.pod_set()?;
                // While it still reaches the Sentinels, the master takes a write that no replica gets.
                let sentinels = Vec::from_iter(before.of(Component::Sentinel).filter_map(|pod| pod.ip));
                let _alone = master.block(Traffic::AllExcept(&sentinels), Verdict::Drop)?;
                let client = format!("{AGENT_PATH} client --pod-name {} --pod-ip {}", master.name, master.host.ip);
                eventually("it takes the write", || master.exec(&format!("{client} -- SET lost precious")))?;
                let _cut = master.block(Traffic::All, Verdict::Drop)?;
                instance.wait_successor(&before.pods, &instance.pod_view(&master.name)?)?;
                wait_change(&instance, count)?;
            }
        }
        let successor = instance.wait_master_after(epoch)?;
        let is_planned = [Cause::Failover, Cause::PodDeleted].contains(&cause);
        expect(&wait_change(&instance, count)?, [&master.name, &successor], cause, is_planned);
    }
    let last = eventually("the history points at the copy", || {
        Some(wait_change(&instance, causes.len())?).filter(|last| last.diverged_copy.is_some()).context("it does not")
    })?;
    let (pod, copy) = last.from.zip(last.diverged_copy).context("there is no copy")?;
    instance.pod(&pod)?.exec(&format!("grep -r precious {copy}"))?;

    instance.delete_pods(&instance.pod_names("sentinel")?, Stop::Gracefully)?;
    let master = instance.wait_master()?;
    instance.delete_pods(&instance.others(&master)?, Stop::Gracefully)?;
    instance.wait_master()?;
    instance.delete_pods(&[&master], Stop::Gracefully)?;
    wait_change(&instance, causes.len() + 1)?;
    let kept = history::updated(&[], &instance.pod_set()?);
    assert_eq!(Vec::from_iter(kept.iter().map(|change| change.cause)), [&causes[..], &[Cause::PodDeleted]].concat());
    Ok(())
}

#[test]
fn a_lone_pods_return_says_whether_it_had_saved_every_write() -> Result<()> {
    let instance = Rig::new()?.start("cache", json!({"replicas": 1, "storage": {"size": "1Gi"}}))?;
    instance.delete_pods(&["cache-redis-0"], Stop::Gracefully)?;
    let change = wait_change(&instance, 1)?;
    assert_eq!((change.cause, change.writes_may_be_lost), (Cause::FullStop, false));
    instance.pod("cache-redis-0")?.kill(Victim::Server)?;
    expect(&wait_change(&instance, 2)?, ["cache-redis-0"; 2], Cause::ServerExited, false);
    Ok(())
}

#[test]
fn a_cluster_records_each_shards_changes() -> Result<()> {
    let cluster = Rig::new()?.start_cluster("shop", json!({"storage": {"size": "1Gi"}}))?;
    let _stopped = cluster.stop_controller();
    for (shard, cause, count) in [(1, Cause::PodDeleted, 1), (2, Cause::ServerExited, 2)] {
        let master = cluster.master(shard)?.name;
        match cause {
            Cause::PodDeleted => cluster.delete_pods(&[&master], Stop::Gracefully)?,
            _ => cluster.pod(&master)?.kill(Victim::Server)?,
        }
        let change = wait_change(&cluster, count)?;
        cluster.wait_sound()?;
        assert_eq!(change.shard, Some(shard));
        expect(&change, [&master, &cluster.master(shard)?.name], cause, cause == Cause::PodDeleted);
    }
    Ok(())
}

#[test]
fn a_shard_without_a_replica_records_its_masters_crash() -> Result<()> {
    let cluster = Rig::new()?.start_cluster("shop", json!({"replicasPerShard": 0, "storage": {"size": "1Gi"}}))?;
    cluster.pod("shop-shard-1-0")?.kill(Victim::Server)?;
    expect(&wait_change(&cluster, 1)?, ["shop-shard-1-0"; 2], Cause::ServerExited, false);
    Ok(())
}
