//! The controller is killed in mid-work, or runs with other settings.

use std::time::Duration;

use anyhow::{Result, ensure};
use redisop_api::redis::{READY, ROLLOUT_PENDING};
use redisop_tests::external::{ExternalSet, TARGET};
use redisop_tests::instance::ALL;
use redisop_tests::load::{Load, Way};
use redisop_tests::on_each_server;
use redisop_tests::shell::run_line;
use redisop_tests::space::Space;
use redisop_tests::{Cleanup, eventually, operator};
use serde_json::json;

use crate::externals::cockroach;
use crate::restart::{request, wait_for};
use crate::rollouts::{self, wait_for_all};
use crate::{cluster, tls};

#[test]
#[ignore = "it needs the lab to itself"]
fn an_upgrade_loses_nothing_and_moves_the_master_once_though_it_is_killed() -> Result<()> {
    let _controllers = Cleanup(operator::wait_for_controllers);
    rollouts::upgrade(operator::kill_controller)
}

on_each_server!(resharding_loses_nothing_though_it_is_killed, "it needs the lab to itself");
fn resharding_loses_nothing_though_it_is_killed(image: &str) -> Result<()> {
    let _controllers = Cleanup(operator::wait_for_controllers);
    cluster::resharding::reshard(image, operator::kill_controller)
}

on_each_server!(rotations_go_on_though_it_is_killed, "it needs the lab to itself");
fn rotations_go_on_though_it_is_killed(image: &str) -> Result<()> {
    let _controllers = Cleanup(operator::wait_for_controllers);
    tls::rotate(image, operator::kill_controller)
}

#[test]
#[ignore = "it needs the lab to itself"]
fn an_upgrade_of_the_operator_restarts_no_pod() -> Result<()> {
    Space::run("no-restart", |space| {
        let one = json!({"enabled": true, "replicas": 1});
        let instance = space.start("cache", json!({"replicas": 2, "haproxy": one, "gateway": one}))?;
        let (before, gateway) = (instance.uids(ALL)?, instance.uids(&["gateway"])?);
        let _old_agent = operator::configure(&["REDISOP_AGENT_IMAGE=redisop:next"])?;
        eventually("new pods would get the new agent", || {
            let set = space.get("apps/v1", "statefulsets/cache-sentinel")?;
            ensure!(set["spec"]["template"]["spec"]["initContainers"][0]["image"] == "redisop:next");
            Ok(())
        })?;
        // Past the head start of a new controller, in which nothing would roll anyway.
        std::thread::sleep(Duration::from_secs(5));
        instance.wait_for("nothing is pending", |status| status.is(READY) && !status.is(ROLLOUT_PENDING))?;
        assert_eq!(instance.uids(ALL)?, before);

        instance.restart(&[])?.ok()?;
        wait_for_all(&instance, "/spec/initContainers/0/image", json!("redisop:next"))?;
        assert_eq!(instance.uids(&["gateway"])?, gateway);
        instance.restart(&["--component=gateway"])?.ok()?;
        // A restart does not wait for the old pod to drain.
        eventually("only a gateway with the new image is left", || {
            let pods = instance.pods("gateway")?;
            ensure!(pods.len() == 1 && pods[0]["spec"]["containers"][0]["image"] == "redisop:next");
            Ok(())
        })
    })
}

#[test]
#[ignore = "it needs the lab to itself"]
fn no_more_instances_roll_at_once_than_the_setting_allows() -> Result<()> {
    Space::run("cap", |space| {
        let spec = json!({"replicas": 1, "storage": {"size": "1Gi"}});
        let [first, second] = [space.create("first", spec.clone())?, space.start("second", spec)?];
        first.wait_ready()?;
        let _cap = operator::configure(&["REDISOP_MAX_CONCURRENT_ROLLOUTS=1"])?;
        first.patch(json!({"podTemplate": {"spec": {"nodeSelector": {"no": "such-node"}}}}))?;
        first.wait_rollout("Rolling", "until first-redis-0 says")?;
        let before = second.uids(ALL)?;
        second.patch(json!({"resources": {"requests": {"cpu": "10m"}}}))?;
        second.wait_rollout("Waiting", "other instances are rolling")?;

        operator::kill_controller()?;
        operator::wait_for_controllers()?;
        std::thread::sleep(Duration::from_secs(6));
        assert_eq!(second.uids(ALL)?, before, "a turn outlasts the controller");
        first.patch(json!({"podTemplate": null}))?;
        second.wait_replaced(&before)?;
        first.wait_ready().map(drop)
    })
}

#[test]
#[ignore = "it needs the lab to itself"]
fn each_kind_of_restart_runs_once_though_the_controller_is_killed_at_every_step() -> Result<()> {
    Space::run("killed", |space| {
        let instance = space.start("cache", json!({"storage": {"size": "1Gi"}, "haproxy": {"enabled": true}}))?;
        let load = Load::start(&instance, &[Way::Haproxy, Way::Sentinel])?;
        let _controller = Cleanup(operator::wait_for_controllers);
        for (flags, kills, steps) in [(["--component", "redis"], 3, 4), (["--mode=FullCluster", "--yes"], 2, 4)] {
            operator::wait_for_controllers()?;
            let (epoch, operation) = (instance.epoch()?, request(&instance, &flags)?);
            for done in 0..kills {
                wait_for(space, &operation, "the next step has begun", |status| {
                    let ended = status["steps"].as_array().map_or(0, Vec::len);
                    (status["current"].is_object() && ended >= done) || status["phase"] == "Succeeded"
                })?;
                operator::kill_controller()?;
            }
            let status = wait_for(space, &operation, "it has succeeded", |status| status["phase"] == "Succeeded")?;
            assert_eq!(
                (status["steps"].as_array().map(Vec::len), instance.epoch()?),
                (Some(steps), epoch + 1),
                "{status:#}"
            );
            load.wait_for_writes()?;
        }
        load.expect_none_lost(&instance)
    })
}

#[test]
#[ignore = "it needs the lab to itself"]
fn no_stateful_set_is_touched_while_the_drivers_are_switched_off() -> Result<()> {
    const CONTROLLER: &str = "--as=system:serviceaccount:redisop-system:redisop-controller";
    let components = tempfile::tempdir()?;
    let components = components.path().display();
    run_line(&format!("tests/lab/components {components}"))?.ok()?;
    let _role = Cleanup(|| run_line(&format!("kubectl apply --server-side -k {components}"))?.ok().map(drop));
    let _switch = operator::configure(&["REDISOP_STATEFULSETS-"])?;
    run_line("kubectl delete -f deploy/statefulsets/role.yaml")?.ok()?;
    Space::run("switched-off", |space| {
        cockroach::issue(&ExternalSet { space })?;
        ExternalSet::run(space, &cockroach::stateful_set(), |external| {
            external.wait_status("it is well, and not served", &["SwitchedOff"], |_| true)?;
            external.plugin("restart", &[])?.expect(1, &["the controller does not serve StatefulSets"])?;
            for request in [&["delete", "pod", "db-0"][..], &["annotate", TARGET, "a=b"]] {
                let output = external.space.kubectl(&[request, &[CONTROLLER, "--dry-run=server"]].concat())?;
                output.expect(1, &["this is not redisop's own"])?;
            }
            Ok(())
        })
    })
}
