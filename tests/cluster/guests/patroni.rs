//! Patroni with PostgreSQL, under write load.

use anyhow::{Context, Result, ensure};
use redisop_tests::guest::{Guest, TARGET, steps};
use redisop_tests::nodes::uncordon_afterwards;
use redisop_tests::patroni::{self, HOLD, PASSWORD, Release};
use redisop_tests::{eventually, operator};
use serde_json::json;

#[test]
fn planned_work_loses_no_row_on_patroni_4() -> Result<()> {
    planned_work_loses_no_row(Release::Four)
}

#[test]
#[ignore = "a repeat on another server"]
fn planned_work_loses_no_row_on_debians_patroni() -> Result<()> {
    planned_work_loses_no_row(Release::Debian)
}

#[test]
fn obstacles_are_waited_out_on_debians_patroni() -> Result<()> {
    obstacles_are_waited_out(Release::Debian)
}

#[test]
#[ignore = "a repeat on another server"]
fn obstacles_are_waited_out_on_patroni_4() -> Result<()> {
    obstacles_are_waited_out(Release::Four)
}

/// Under load. The work is given the leader, and must move it just once.
fn moves_the_leader_once(guest: &Guest<'_>, work: impl FnOnce(&str) -> Result<()>) -> Result<()> {
    let (leader, timeline) = (guest.wait_leader()?, guest.timeline()?);
    guest.under_load(|| {
        work(&leader)?;
        guest.wait_status("another pod leads", &[], |summary| summary["leader"] != *leader).map(drop)
    })?;
    ensure!(guest.timeline()? == timeline + 1, "the leader has moved more than once");
    Ok(())
}

fn planned_work_loses_no_row(release: Release) -> Result<()> {
    patroni::run("patroni-work", release, "OnDelete", |guest| {
        let version = guest.member(&guest.wait_leader()?)?["patroni"]["version"].to_string();
        assert!(release == Release::Debian || version.starts_with("\"4."), "{version}");
        guest.plugin("status", &[])?.expect(0, &["db: Healthy, patroni, db-", "leader", "streaming"])?;
        guest.plugin("restart", &["--mode=FullCluster", "--yes"])?.expect(1, &["patroni has no full restart"])?;

        moves_the_leader_once(guest, |leader| {
            let (before, last_steps) =
                (guest.uids()?, [format!("handing over from {leader}"), format!("replacing {leader}")]);
            guest.plugin("restart", &["--dry-run"])?.expect(0, &[&format!("3. hand over from {leader}")])?;
            guest.plugin("restart", &["--no-wait"])?.ok()?;
            eventually("a pod has gone", || (guest.uids()? != before).then_some(()).context("none has"))?;
            operator::kill_controller()?;
            let status = guest.wait_operation("Succeeded", "restarted 3 pods")?;
            assert_eq!(steps(&status)[2..], last_steps);
            assert!(guest.uids()?.is_disjoint(&before));
            Ok(())
        })?;
        let pods = guest.uids()?;
        moves_the_leader_once(guest, |leader| {
            guest.plugin("failover", &[])?.expect(0, &[&format!("took over from {leader}")])
        })?;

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
