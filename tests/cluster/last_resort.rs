//! What a person decides: how many replicas a write needs, and who leads when the best copy is out of reach.

use anyhow::{Result, ensure};
use redis::Commands;
use redisop_tests::eventually;
use redisop_tests::instance::ask;
use redisop_tests::nodes::{self, Victim};
use redisop_tests::space::Space;
use serde_json::json;

use crate::crashes::{expect_filled, fill};

#[test]
fn min_replicas_to_write_refuses_writes_without_them() -> Result<()> {
    Space::run("min-replicas", |space| {
        let instance = space.start("cache", json!({"replicas": 2, "minReplicasToWrite": 1}))?;
        let replica = instance.pod_view(&instance.others(&instance.wait_ready()?)?[0])?;
        let mut client = instance.client("master")?;
        ask::<()>(&mut client, "SET with replica")?;
        let _frozen = nodes::freeze(&replica)?;
        instance.wait_reasons(&["refuses writes: too few replicas are in sync", "lower spec.minReplicasToWrite"])?;
        eventually("writes are refused", || {
            ensure!(
                ask::<()>(&mut client, "SET without replica").is_err_and(|error| error.code() == Some("NOREPLICAS"))
            );
            Ok(())
        })?;
        instance.patch(json!({"minReplicasToWrite": 0}))?;
        eventually("writes are taken", || Ok(ask::<()>(&mut client, "SET without replica")?))
    })
}

#[test]
fn a_forced_failover_says_what_is_at_stake_and_the_old_master_keeps_a_copy() -> Result<()> {
    Space::run("force", |space| {
        let instance = space.start("cache", json!({"replicas": 2, "storage": {"size": "1Gi"}}))?;
        fill(&instance)?;
        let (master, epoch) = (instance.pod_view(&instance.wait_ready()?)?, instance.epoch()?);
        let replica = instance.others(&master.name)?.remove(0);
        instance.signal(&replica, "STOP", Victim::Container)?;
        eventually("the master writes alone", || Ok(instance.admin(&master.name)?.set::<_, _, ()>("only-here", 1)?))?;
        let frozen = nodes::freeze(&master)?;
        instance.signal(&replica, "KILL", Victim::Container)?;
        instance.wait_problem("NoMaster", &format!("until {} says what data it holds", master.name))?;
        instance.wait_reasons(&[&format!("{replica} waits to start"), "--force --to POD"])?;

        let stake = format!("whatever only {} holds", master.name);
        instance.failover(&["--force", "--to", &replica])?.expect(1, &[&stake, "spec.acceptDataLoss"])?;
        instance.patch(json!({"acceptDataLoss": true}))?;
        instance.failover(&["--force", "--to", &replica])?.expect(0, &[&stake])?;
        eventually("it takes writes", || Ok(instance.admin(&replica)?.set::<_, _, ()>("later", 1)?))?;

        drop(frozen);
        assert_eq!(instance.wait_ready_after(epoch)?, replica);
        expect_filled(&instance)?;
        assert!(!instance.admin(&master.name)?.exists::<_, bool>("only-here")?);
        let copy = format!("/data/redisop-diverged/epoch-{epoch}");
        let read = format!(
            "cp -r {copy} /data/look; redis-server --dir /data/look --appendonly yes --port 7000 >/dev/null &
             until redis-cli -p 7000 SCARD precious | grep -qx 1000; do sleep 0.1; done 2>/dev/null
             redis-cli -p 7000 GET only-here; redis-cli -p 7000 SHUTDOWN NOSAVE"
        );
        assert_eq!(space.kubectl(&["exec", &master.name, "--", "timeout", "60", "sh", "-c", &read])?.ok()?.trim(), "1");
        Ok(())
    })
}
