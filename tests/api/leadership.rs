//! Two controllers, of which one acts.

use anyhow::{Context, Result, ensure};
use k8s_openapi::jiff::Timestamp;
use nix::sys::signal::Signal;
use redisop_tests::instance::Instance;
use redisop_tests::space::Space;
use redisop_tests::{eventually, operator};
use serde_json::json;

use crate::harness::ControlPlane;
use crate::harness::programs::Controller;

fn wait_standing_by(controller: &Controller) -> Result<()> {
    eventually(&format!("{} stands by", controller.pod), || {
        controller.get("/readyz")?;
        ensure!(controller.get("/metrics")?.contains("\nredisop_leader 0"));
        Ok(())
    })
}

fn wait_leading(controller: &Controller) -> Result<()> {
    eventually(&format!("{} holds the Lease", controller.pod), || {
        ensure!(operator::lease()?["spec"]["holderIdentity"] == controller.pod);
        Ok(())
    })
}

/// Changes a setting, and waits until a controller has brought the objects and the status up to date.
fn change_and_wait(instance: &Instance<'_>, hz: u32) -> Result<()> {
    instance.patch(json!({"config": {"hz": hz}}))?;
    eventually("the objects follow the spec", || {
        let settings = instance.space.get("v1", "configmaps/cache-redisop")?["data"]["settings.json"].take();
        ensure!(settings.as_str().is_some_and(|text| text.contains(&format!(r#""hz":["{hz}"]"#))), "{settings}");
        instance.space.get("v1", "services/cache-master")
    })?;
    instance.wait_for("the status follows the spec", |_| true).map(drop)
}

#[test]
fn the_lease_is_handed_over_and_a_deposed_leader_stops_acting() -> Result<()> {
    let plane = ControlPlane::start()?;
    Space::run("lease", |space| {
        let instance = space.create("cache", json!({"replicas": 1}))?;
        change_and_wait(&instance, 15)?;
        let time = |field: &str| {
            anyhow::Ok(operator::lease()?["spec"][field].as_str().context("no time")?.parse::<Timestamp>()?)
        };
        let (first, second) = (&plane.controller, Controller::start(1)?);
        wait_standing_by(&second)?;
        let renewed = time("renewTime")?;
        first.process.signal(Signal::SIGTERM)?;
        wait_leading(&second)?;
        assert!(time("acquireTime")?.duration_since(renewed).as_secs() < 15, "the Lease was left to expire");
        // Once it has acted, its watches are open.
        change_and_wait(&instance, 16)?;
        let third = Controller::start(2)?;
        wait_standing_by(&third)?;

        second.process.signal(Signal::SIGSTOP)?;
        wait_leading(&third)?;
        let writes = || {
            let all = plane.kubernetes.operator_writes()?;
            let pods = all.iter().map(|write| &write["user"]["extra"]["authentication.kubernetes.io/pod-name"][0]);
            anyhow::Ok(pods.filter(|pod| **pod == second.pod).count())
        };
        let before = writes()?;
        assert!(before > 0, "the audit log does not name the pods");
        // These changes wait in its sockets.
        space.kubectl(&["delete", "service", "cache-master"])?.ok()?;
        change_and_wait(&instance, 20)?;
        second.process.signal(Signal::SIGCONT)?;
        eventually("it gives up", || {
            ensure!(second.process.log()?.contains("lost the Lease"));
            Ok(())
        })?;
        change_and_wait(&instance, 30)?;
        assert_eq!(writes()?, before);

        wait_leading(&third)?;
        wait_standing_by(&second)
    })
}
