//! What a person decides: which pod becomes the master when the best copy is out of reach.

use anyhow::Result;
use redis::Commands;
use redisop_tests::nodes::{self, Victim};
use redisop_tests::sample::{expect_filled, fill};
use redisop_tests::space::Space;
use redisop_tests::{Database, eventually};
use serde_json::json;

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
