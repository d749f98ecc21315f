//! Damaged files: a replica syncs anew, and a last copy waits for a person.

use std::fs;

use anyhow::{Context, Result, ensure};
use redis::Connection;
use redisop_tests::instance::{ask, info, wait_aof_written};
use redisop_tests::nodes::Victim;
use redisop_tests::rig::{Damage, Pod, Rig, RigInstance, Stop};
use redisop_tests::{Database, Sharded, eventually, on_each_server};
use serde_json::json;

const KEYS: usize = 2000;
const LONE: &str = "cache-redis-0";

fn fill(server: &mut Connection) -> Result<()> {
    let mut writes = redis::pipe();
    for number in 0..KEYS {
        writes.set(format!("key:{number}"), number);
    }
    writes.exec(server)?;
    wait_aof_written(server)
}

fn keys(instance: &RigInstance, pod: &str) -> Result<usize> {
    Ok(ask(&mut instance.admin(pod)?, "DBSIZE")?)
}

/// Has the server write all its data to a new base file.
fn rewrite(server: &mut Connection) -> Result<()> {
    let is_idle = |server: &mut Connection| {
        ensure!(info(server, "aof_rewrite_in_progress")? == "0" && info(server, "aof_rewrite_scheduled")? == "0");
        Ok(())
    };
    eventually("no rewrite is running", || is_idle(server))?;
    ask::<()>(server, "BGREWRITEAOF")?;
    eventually("the rewrite has ended", || is_idle(server))
}

/// Kills the container, and damages a file that it would start from.
fn crash_with_damage(pod: &Pod, file: &str, damage: Damage) -> Result<()> {
    let _frozen = pod.freeze(Victim::Container)?;
    let file = if file.starts_with('.') { pod.aof(file)? } else { file.to_owned() };
    pod.damage_file(&file, damage)?;
    let agent = pod.agent_pid()?;
    pod.kill(Victim::Container)?;
    eventually("the container has restarted", || (pod.agent_pid()? != agent).then_some(()).context("it has not"))
}

on_each_server!(a_replica_with_a_damaged_file_syncs_anew);
fn a_replica_with_a_damaged_file_syncs_anew(image: &str) -> Result<()> {
    let instance = Rig::new()?.start("cache", json!({"image": image, "replicas": 2, "storage": {"size": "1Gi"}}))?;
    let master = instance.wait_master()?;
    let replica = instance.pod(&instance.others(&master)?[0])?;
    for (file, damage) in [
        (".incr.aof", Damage::BadBlock),
        (".base.rdb", Damage::BadBlock),
        (".manifest", Damage::Truncate(9)),
        ("redisop.json", Damage::Empty),
    ] {
        rewrite(&mut instance.admin(&replica.name)?)?;
        let mut server = instance.admin(&master)?;
        fill(&mut server)?;
        ask::<()>(&mut server, "WAIT 1 0")?;
        crash_with_damage(&replica, file, damage)?;
        assert_eq!(instance.wait_master().context(file)?, master);
        assert_eq!(keys(&instance, &replica.name)?, KEYS, "{file}");
    }
    Ok(())
}

/// Runs the command that the status gives for a damaged file of the lone pod.
fn follow_the_advice(instance: &RigInstance, file: &str) -> Result<()> {
    let (pod, message) = (instance.pod(LONE)?, format!("{LONE} cannot start: /data/{file} is damaged"));
    let damaged = fs::read(pod.volume()?.join(file))?;
    let advice = instance.wait_problem(&message)?.next_step;
    assert!(fs::read(pod.volume()?.join(file))? == damaged, "the last copy was changed");
    let (_, command) =
        advice.split_once(&format!("kubectl -n rig exec {LONE} -c redis -- ")).context(advice.clone())?;
    pod.exec(command)?;
    instance.wait_converged()
}

on_each_server!(a_last_copy_is_left_alone_and_the_status_gives_a_command_that_works);
fn a_last_copy_is_left_alone_and_the_status_gives_a_command_that_works(image: &str) -> Result<()> {
    let instance = Rig::new()?.start("cache", json!({"image": image, "replicas": 1, "storage": {"size": "1Gi"}}))?;
    let pod = instance.pod(LONE)?;
    fill(&mut instance.admin(LONE)?)?;
    // The record only ranks this copy against others, and there are none.
    crash_with_damage(&pod, "redisop.json", Damage::Empty)?;
    assert_eq!(keys(&instance, &instance.wait_master()?)?, KEYS);

    crash_with_damage(&pod, ".incr.aof", Damage::BadBlock)?;
    follow_the_advice(&instance, &pod.aof(".incr.aof")?)?;
    assert!((KEYS * 2 / 5..KEYS * 3 / 5).contains(&keys(&instance, LONE)?));

    rewrite(&mut instance.admin(LONE)?)?;
    crash_with_damage(&pod, ".base.rdb", Damage::BadBlock)?;
    follow_the_advice(&instance, &pod.aof(".base.rdb")?)?;
    assert_eq!(keys(&instance, LONE)?, 0);
    assert_eq!(fs::read_dir(pod.volume()?.join("redisop-damaged"))?.count(), 2);
    Ok(())
}

#[test]
fn after_a_full_stop_an_intact_copy_is_elected_in_place_of_a_damaged_one() -> Result<()> {
    let instance = Rig::new()?.start("cache", json!({"replicas": 2, "storage": {"size": "1Gi"}}))?;
    let (master, pods) = (instance.pod(&instance.wait_master()?)?, instance.pod_names("redis")?);
    let mut server = instance.admin(&master.name)?;
    fill(&mut server)?;
    ask::<()>(&mut server, "WAIT 1 0")?;
    instance.stop_pods(&instance.pod_names("sentinel")?, Stop::Gracefully)?;
    instance.stop_pods(&pods, Stop::Gracefully)?;
    master.damage_file(&master.aof(".incr.aof")?, Damage::BadBlock)?;
    instance.patch(json!({}))?;
    assert_ne!(instance.wait_master()?, master.name);
    assert_eq!(keys(&instance, &master.name)?, KEYS);
    Ok(())
}

#[test]
fn a_clusters_pod_with_a_damaged_file_syncs_anew() -> Result<()> {
    let cluster = Rig::new()?.start_cluster("shop", json!({"storage": {"size": "1Gi"}}))?;
    for (file, damage, is_master) in [(".incr.aof", Damage::BadBlock, true), ("nodes.conf", Damage::Empty, false)] {
        let pod_set = cluster.wait_sound()?;
        let victim = pod_set.pods.iter().find(|pod| pod.shard == Some(0) && pod_set.is_master(pod) == is_master);
        let mut server = cluster.admin(&cluster.master(0)?.name)?;
        cluster.fill(KEYS)?;
        ask::<()>(&mut server, "SET b written")?;
        ask::<()>(&mut server, "WAIT 1 0")?;
        crash_with_damage(&*cluster.pod(&victim.context("there is no such pod")?.name)?, file, damage)?;
        cluster.wait_sound().context(file)?;
        assert_eq!(cluster.missing(KEYS)?, 0, "{file}");
    }
    Ok(())
}
