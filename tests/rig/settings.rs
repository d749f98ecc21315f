//! Settings that the agents put into effect on a running server.

use anyhow::{Context, Result, ensure};
use redisop_tests::instance::{ask, connect, info, wait_aof_written};
use redisop_tests::nodes::Victim;
use redisop_tests::rig::{Rig, Stop};
use redisop_tests::{Database, VALKEY_9, eventually, on_each_server};
use serde_json::json;

on_each_server!(snapshots_and_the_append_only_file_are_converted_before_they_count);
fn snapshots_and_the_append_only_file_are_converted_before_they_count(image: &str) -> Result<()> {
    const POD: &str = "cache-redis-0";
    let instance = Rig::new()?.start("cache", json!({"image": image, "replicas": 1, "storage": {"size": "1Gi"}}))?;
    let mut written = 0;
    let mut write = || -> Result<usize> {
        written += 1;
        ask::<()>(&mut instance.admin(POD)?, &format!("SET {written} x"))?;
        Ok(written)
    };
    let keys = || -> Result<usize> { Ok(ask(&mut instance.admin(&instance.wait_master()?)?, "DBSIZE")?) };
    let (snapshots, appending) = (json!({"appendonly": false, "save": null}), json!({"appendonly": true, "save": ""}));
    for (config, is_appending) in [(&snapshots, "0"), (&appending, "1"), (&snapshots, "0")] {
        let (written, epoch) = (write()?, instance.epoch()?);
        instance.patch(json!({"config": config}))?;
        instance.wait_converged()?;
        assert_eq!(info(&mut instance.admin(POD)?, "aof_enabled")?, is_appending);
        assert!(instance.pod_set()?.pods[0].settings().is_some_and(|settings| settings.needs_restart.is_empty()));
        wait_aof_written(&mut instance.admin(POD)?)?;
        // Without a chance to save, so only what the conversion wrote is there.
        instance.pod(POD)?.kill(Victim::Server)?;
        instance.wait_master_after(epoch)?;
        assert_eq!(keys()?, written, "{config}");
    }

    // While no server runs to convert.
    for config in [appending, snapshots] {
        let written = write()?;
        instance.stop_pods(&[POD], Stop::Gracefully)?;
        instance.patch(json!({"config": config}))?;
        assert_eq!(keys()?, written, "{config}");
    }
    Ok(())
}

#[test]
fn min_replicas_to_write_refuses_writes_without_them() -> Result<()> {
    // The status counts a replica until the master drops its link, which takes a minute by default.
    let spec = json!({"replicas": 2, "minReplicasToWrite": 1, "config": {"repl-timeout": 5}});
    let instance = Rig::new()?.start("cache", spec)?;
    let master = instance.wait_master()?;
    let replica = instance.pod(&instance.others(&master)?[0])?;
    let mut client = connect((instance.ip(&master)?, 6379).into(), &instance.client_login()?)?;
    ask::<()>(&mut client, "SET with replica")?;
    let _frozen = replica.freeze(Victim::Container)?;
    instance.wait_reasons(&["refuses writes: too few replicas are in sync", "lower spec.minReplicasToWrite"])?;
    eventually("writes are refused", || {
        ensure!(ask::<()>(&mut client, "SET without replica").is_err_and(|error| error.code() == Some("NOREPLICAS")));
        Ok(())
    })?;
    instance.patch(json!({"minReplicasToWrite": 0}))?;
    eventually("writes are taken", || Ok(ask::<()>(&mut client, "SET without replica")?))
}

#[test]
#[ignore = "it waits for half a minute of the agent's deadlines"]
fn taking_back_an_edit_heals_a_server_that_hangs_at_its_start() -> Result<()> {
    const POD: &str = "cache-redis-0";
    let instance = Rig::new()?.start("cache", json!({"replicas": 1, "storage": {"size": "1Gi"}}))?;
    ask::<()>(&mut instance.admin(POD)?, "SET kept 1")?;
    // Opening a pipe waits for a writer.
    instance.pod(POD)?.exec("mkfifo -m 777 /data/module.so")?;
    instance.stop_pods(&[POD], Stop::Gracefully)?;
    instance.patch(json!({"config": {"loadmodule": "/data/module.so"}}))?;
    instance.wait_reasons(&[&format!("the server of {POD} does not answer")])?;

    instance.patch(json!({"config": {"loadmodule": null}}))?;
    assert_eq!(ask::<u8>(&mut instance.admin(&instance.wait_master()?)?, "GET kept")?, 1);
    Ok(())
}

#[test]
fn replicas_of_valkey_sync_over_two_channels() -> Result<()> {
    let config = json!({"dual-channel-replication-enabled": "yes"});
    let instance = Rig::new()?.start("cache", json!({"image": VALKEY_9, "replicas": 2, "config": config}))?;
    let master = instance.wait_master()?;
    let log = instance.pod(&instance.others(&master)?.remove(0))?.log()?;
    assert!(log.contains("Dual channel"), "{log}");
    assert_eq!(info(&mut instance.admin(&master)?, "connected_slaves")?, "1");
    Ok(())
}

on_each_server!(a_mistyped_setting_is_called_unknown);
fn a_mistyped_setting_is_called_unknown(image: &str) -> Result<()> {
    let instance = Rig::new()?.start("cache", json!({"image": image, "replicas": 1}))?;
    instance.patch(json!({"config": {"maxmemroy": "10mb"}}))?;
    let reason = eventually("the agent rejects it", || {
        let pod_set = instance.pod_set()?;
        let rejection = pod_set.pods[0].settings().and_then(|settings| settings.rejected.first());
        Ok(rejection.filter(|rejection| rejection.is_of("maxmemroy")).context("it has not")?.reason.clone())
    })?;
    assert!(reason.contains("knows no such setting"), "{reason}");
    Ok(())
}
