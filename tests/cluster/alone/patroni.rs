//! Patroni with PostgreSQL, under write load, while nodes retire and the controller is killed.

use anyhow::{Result, ensure};
use redisop_tests::external::{ExternalSet, TARGET, steps};
use redisop_tests::nodes::uncordon_afterwards;
use redisop_tests::patroni::{self, HOLD, PASSWORD, Release};
use redisop_tests::{eventually, operator};
use serde_json::json;

use crate::externals::patroni::{moves_the_leader_once, restart_and_fail_over};

#[test]
#[ignore = "it needs the lab to itself"]
fn planned_work_loses_no_row_on_patroni_4() -> Result<()> {
    planned_work_loses_no_row(Release::Four)
}

#[test]
#[ignore = "it needs the lab to itself"]
fn planned_work_loses_no_row_on_debians_patroni() -> Result<()> {
    planned_work_loses_no_row(Release::Debian)
}

#[test]
#[ignore = "it needs the lab to itself"]
fn obstacles_are_waited_out_on_debians_patroni() -> Result<()> {
    obstacles_are_waited_out(Release::Debian)
}

#[test]
#[ignore = "it needs the lab to itself"]
fn obstacles_are_waited_out_on_patroni_4() -> Result<()> {
    obstacles_are_waited_out(Release::Four)
}

fn planned_work_loses_no_row(release: Release) -> Result<()> {
    patroni::run("patroni-work", release, "OnDelete", |external| {
        restart_and_fail_over(external, release, operator::kill_controller)?;
        let pods = external.uids()?;
        let _nodes = uncordon_afterwards(external.space);
        moves_the_leader_once(external, |leader| {
            let node = external.node_of(leader)?;
            external.plugin("doctor", &["--node", &node])?.expect(1, &[&format!("the primary {leader} runs there")])?;
            external.kubectl(&["cordon", &node])
        })?;
        assert_eq!(external.uids()?, pods, "a replica on a node that stays needs no move");
        Ok(())
    })
}

fn obstacles_are_waited_out(release: Release) -> Result<()> {
    patroni::run("patroni-obstacles", release, "RollingUpdate", |external| {
        a_restart_waits_for_a_new_replica(external)?;
        external.kubectl(&["scale", TARGET, "--replicas=2"])?;
        external.wait_status("two pods are left", &[], |summary| summary["pods"][2].is_null())?;
        moves_the_leader_once(external, |leader| a_refused_switchover_is_tried_again(external, leader))?;

        let nodes = uncordon_afterwards(external.space);
        moves_the_leader_once(external, |leader| {
            // The leader's last, so that it has no replica on a node that stays.
            let replica = if leader == "db-0" { "db-1" } else { "db-0" };
            [replica, leader].iter().try_for_each(|pod| external.kubectl(&["cordon", &external.node_of(pod)?]))?;
            external.wait_event("Replacing", replica)
        })?;
        drop(nodes);

        eventually("db-0 leads", || external.plugin("failover", &["--to", "db-0"])?.ok())?;
        external.kubectl(&["scale", TARGET, "--replicas=1"])?;
        external.wait_status("one pod is left", &[], |summary| summary["pods"][1].is_null())?;
        let (node, _nodes) = (external.node_of("db-0")?, uncordon_afterwards(external.space));
        external.under_load(|| {
            external.kubectl(&["cordon", &node])?;
            external.wait_event("Downtime", "db-0 is the only pod")?;
            external.wait_status("it has moved", &[], |summary| summary["pods"][0]["node"] != *node).map(drop)
        })
    })
}

fn a_restart_waits_for_a_new_replica(external: &ExternalSet<'_>) -> Result<()> {
    // The highest pod is scaled away next, so it must not lead.
    if external.wait_leader()? == "db-2" {
        external.plugin("failover", &[])?.ok()?;
    }
    let (other, pods) = (if external.wait_leader()? == "db-0" { "db-1" } else { "db-0" }, external.uids()?);
    let login = format!("Authorization: Basic $(printf %s 'admin:{PASSWORD}' | base64)");
    let ask =
        format!("wget -qO- --header \"{login}\" --post-data '{{\"force\": true}}' http://127.0.0.1:8008/reinitialize");
    external.shell("db-2", &format!("touch {HOLD}; {ask}"))?;
    eventually("it is being initialised", || {
        ensure!(external.member("db-2")?["state"] == "creating replica");
        Ok(())
    })?;
    external.plugin("restart", &["--pod", other, "--timeout=5s"])?.expect(1, &["Gave up waiting"])?;
    external.wait_operation("Running", "waiting: db-2 is being initialised")?;
    assert_eq!(external.uids()?, pods);
    external.shell("db-2", &format!("rm {HOLD}"))?;
    assert_eq!(steps(&external.wait_operation("Succeeded", "restarted 1 pod")?), [format!("replacing {other}")]);
    Ok(())
}

fn a_refused_switchover_is_tried_again(external: &ExternalSet<'_>, leader: &str) -> Result<()> {
    let pods = external.uids()?;
    external.secret("api", json!({"username": "admin", "password": "wrong"}))?;
    external.plugin("failover", &[])?.expect(1, &["Failed", "it answers 401"])?;
    external.kubectl(&["annotate", "pod", leader, "redisop.dev/recreate=true"])?;
    external.wait_event("Waiting", "it answers 401")?;
    external
        .plugin("status", &[])?
        .expect(0, &[&format!("{leader} is the primary"), &format!("{leader} is marked")])?;
    assert_eq!(external.uids()?, pods);
    external.secret("api", json!({"username": "admin", "password": PASSWORD}))?;
    external.wait_event("Replacing", leader)
}
