//! Two controllers, of which one acts.

use anyhow::{Context, Result, ensure};
use k8s_openapi::jiff::Timestamp;
use redisop_tests::nodes::lab;
use redisop_tests::space::Space;
use redisop_tests::{Afterwards, eventually, operator};
use serde_json::{Value, json};

fn name(pod: &Value) -> &str {
    pod["metadata"]["name"].as_str().unwrap_or_default()
}

fn wait_successor(leader: &Value) -> Result<Value> {
    eventually("another controller leads", || {
        let next = operator::leader()?;
        ensure!(name(&next) != name(leader));
        Ok(next)
    })
}

#[test]
fn the_lease_is_handed_over_and_a_deposed_leader_stops_acting() -> Result<()> {
    Space::run("lease", |space| {
        let instance = space.start("cache", json!({"replicas": 1}))?;
        let _controllers = Afterwards(operator::wait_for_controllers);
        let time = |field: &str| {
            anyhow::Ok(operator::lease()?["spec"][field].as_str().context("no time")?.parse::<Timestamp>()?)
        };
        let (first, renewed) = (operator::leader()?, time("renewTime")?);
        operator::kubectl(&["delete", "pod", name(&first), "--wait=false"])?.ok()?;
        let second = wait_successor(&first)?;
        assert!(time("acquireTime")?.duration_since(renewed).as_secs() < 15, "the Lease was left to expire");
        operator::wait_for_controllers()?;

        let process = operator::Process::of(&second)?;
        let thaw = Afterwards(|| process.signal("CONT"));
        process.signal("STOP")?;
        wait_successor(&second)?;
        let writes = || {
            let all = lab(&["writes"])?.ok()?;
            anyhow::Ok(all.lines().filter(|line| line.ends_with(name(&second))).count())
        };
        let before = writes()?;
        assert!(before > 0, "the audit log does not name the pods");
        // These changes wait in its sockets.
        space.kubectl(&["delete", "service", "cache-master"])?.ok()?;
        instance.patch(json!({"config": {"hz": 20}}))?;
        instance.wait_ready()?;
        drop(thaw);
        eventually("it gives up", || operator::kubectl(&["logs", name(&second)])?.expect(0, &["lost the Lease"]))?;
        instance.patch(json!({"config": {"hz": 30}}))?;
        instance.wait_ready()?;
        instance.client("master")?;
        assert_eq!(writes()?, before);

        // It stands by again.
        operator::wait_for_controllers()?;
        assert!(process.metrics()?.contains("\nredisop_leader 0"));
        Ok(())
    })
}
