//! Patroni with PostgreSQL, under write load.

use anyhow::{Context, Result, ensure};
use redisop_tests::eventually;
use redisop_tests::guest::{Guest, steps};
use redisop_tests::patroni::{self, Release};

use crate::{Disturbance, UNDISTURBED};

#[test]
fn a_restart_and_a_failover_lose_no_row() -> Result<()> {
    patroni::run("patroni", Release::Four, "OnDelete", |guest| restart_and_fail_over(guest, Release::Four, UNDISTURBED))
}

/// Under load. The work is given the leader, and must move it just once.
pub fn moves_the_leader_once(guest: &Guest<'_>, work: impl FnOnce(&str) -> Result<()>) -> Result<()> {
    let (leader, timeline) = (guest.wait_leader()?, guest.timeline()?);
    guest.under_load(|| {
        work(&leader)?;
        guest.wait_status("another pod leads", &[], |summary| summary["leader"] != *leader).map(drop)
    })?;
    ensure!(guest.timeline()? == timeline + 1, "the leader has moved more than once");
    Ok(())
}

pub fn restart_and_fail_over(guest: &Guest<'_>, release: Release, disturb: Disturbance) -> Result<()> {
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
        disturb()?;
        let status = guest.wait_operation("Succeeded", "restarted 3 pods")?;
        assert_eq!(steps(&status)[2..], last_steps);
        assert!(guest.uids()?.is_disjoint(&before));
        Ok(())
    })?;
    moves_the_leader_once(guest, |leader| {
        guest.plugin("failover", &[])?.expect(0, &[&format!("took over from {leader}")])
    })
}
