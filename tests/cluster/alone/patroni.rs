//! Patroni with PostgreSQL, under write load, while nodes retire and the controller is killed.

use anyhow::{Result, ensure};
use redisop_tests::guest::{Guest, TARGET, steps};
use redisop_tests::nodes::uncordon_afterwards;
use redisop_tests::patroni::{self, HOLD, PASSWORD, Release};
use redisop_tests::{eventually, operator};
use serde_json::json;

use crate::guests::patroni::{moves_the_leader_once, restart_and_fail_over};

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
    patroni::run("patroni-work", release, "OnDelete", |guest| {
        restart_and_fail_over(guest, release, operator::kill_controller)?;
        let pods = guest.uids()?;
        let _nodes = uncordon_afterwards(guest.space);
        moves_the_leader_once(guest, |leader| {
            let node = guest.node_of(leader)?;
            guest.plugin("doctor", &["--node", &node])?.expect(1, &[&format!("{leader} leads there")])?;
            guest.kubectl(&["cordon", &node])
        })?;
        assert_eq!(guest.uids()?, pods, "a replica on a node that stays needs no move");
        Ok(())
    })
}

fn obstacles_are_waited_out(release: Release) -> Result<()> {
    patroni::run("patroni-obstacles", release, "RollingUpdate", |guest| {
        a_restart_waits_for_a_new_replica(guest)?;
        guest.kubectl(&["scale", TARGET, "--replicas=2"])?;
        guest.wait_status("two pods are left", &[], |summary| summary["pods"][2].is_null())?;
        moves_the_leader_once(guest, |leader| a_refused_switchover_is_tried_again(guest, leader))?;

        let nodes = uncordon_afterwards(guest.space);
        moves_the_leader_once(guest, |leader| {
            // The leader's last, so that it has no replica on a node that stays.
            let replica = if leader == "db-0" { "db-1" } else { "db-0" };
            [replica, leader].iter().try_for_each(|pod| guest.kubectl(&["cordon", &guest.node_of(pod)?]))?;
            guest.wait_event("Replacing", replica)
        })?;
        drop(nodes);

        eventually("db-0 leads", || guest.plugin("failover", &["--to", "db-0"])?.ok())?;
        guest.kubectl(&["scale", TARGET, "--replicas=1"])?;
        guest.wait_status("one pod is left", &[], |summary| summary["pods"][1].is_null())?;
        let (node, _nodes) = (guest.node_of("db-0")?, uncordon_afterwards(guest.space));
        guest.under_load(|| {
            guest.kubectl(&["cordon", &node])?;
            guest.wait_event("Downtime", "db-0 is the only pod")?;
            guest.wait_status("it has moved", &[], |summary| summary["pods"][0]["node"] != *node).map(drop)
        })
    })
}

fn a_restart_waits_for_a_new_replica(guest: &Guest<'_>) -> Result<()> {
    // The highest pod is scaled away next, so it must not lead.
    if guest.wait_leader()? == "db-2" {
        guest.plugin("failover", &[])?.ok()?;
    }
    let (other, pods) = (if guest.wait_leader()? == "db-0" { "db-1" } else { "db-0" }, guest.uids()?);
    let login = format!("Authorization: Basic $(printf %s 'admin:{PASSWORD}' | base64)");
    let ask =
        format!("wget -qO- --header \"{login}\" --post-data '{{\"force\": true}}' http://127.0.0.1:8008/reinitialize");
    guest.shell("db-2", &format!("touch {HOLD}; {ask}"))?;
    eventually("it is being initialised", || {
        ensure!(guest.member("db-2")?["state"] == "creating replica");
        Ok(())
    })?;
    guest.plugin("restart", &["--pod", other, "--timeout=5s"])?.expect(1, &["Gave up waiting"])?;
    guest.wait_operation("Running", "waiting: db-2 is being initialised")?;
    assert_eq!(guest.uids()?, pods);
    guest.shell("db-2", &format!("rm {HOLD}"))?;
    assert_eq!(steps(&guest.wait_operation("Succeeded", "restarted 1 pod")?), [format!("replacing {other}")]);
    Ok(())
}

fn a_refused_switchover_is_tried_again(guest: &Guest<'_>, leader: &str) -> Result<()> {
    let pods = guest.uids()?;
    guest.secret("api", json!({"username": "admin", "password": "wrong"}))?;
    guest.plugin("failover", &[])?.expect(1, &["Failed", "it answers 401"])?;
    guest.kubectl(&["annotate", "pod", leader, "redisop.dev/recreate=true"])?;
    guest.wait_event("Waiting", "it answers 401")?;
    guest.plugin("status", &[])?.expect(0, &[&format!("{leader} leads"), &format!("{leader} is marked")])?;
    assert_eq!(guest.uids()?, pods);
    guest.secret("api", json!({"username": "admin", "password": PASSWORD}))?;
    guest.wait_event("Replacing", leader)
}
