//! Patroni with PostgreSQL, under write load.

use anyhow::{Context, Result, ensure};
use redisop_tests::eventually;
use redisop_tests::external::{ExternalSet, steps};
use redisop_tests::patroni::{self, Release};

use crate::{Disturbance, UNDISTURBED};

#[test]
fn a_restart_and_a_failover_lose_no_row() -> Result<()> {
    patroni::run("patroni", Release::Four, "OnDelete", |external| {
        restart_and_fail_over(external, Release::Four, UNDISTURBED)
    })
}

/// Under load. The work is given the leader, and must move it just once.
pub fn moves_the_leader_once(external: &ExternalSet<'_>, work: impl FnOnce(&str) -> Result<()>) -> Result<()> {
    let (leader, timeline) = (external.wait_leader()?, external.timeline()?);
    external.under_load(|| {
        work(&leader)?;
        external.wait_status("another pod leads", &[], |summary| summary["leader"] != *leader).map(drop)
    })?;
    ensure!(external.timeline()? == timeline + 1, "the leader has moved more than once");
    Ok(())
}

pub fn restart_and_fail_over(external: &ExternalSet<'_>, release: Release, disturb: Disturbance) -> Result<()> {
    let version = external.member(&external.wait_leader()?)?["patroni"]["version"].to_string();
    assert!(release == Release::Debian || version.starts_with("\"4."), "{version}");
    external.plugin("status", &[])?.expect(0, &["db: Healthy, patroni, db-", "leader", "streaming"])?;
    external.plugin("restart", &["--mode=FullCluster", "--yes"])?.expect(1, &["patroni has no full restart"])?;

    moves_the_leader_once(external, |leader| {
        let (before, last_steps) =
            (external.uids()?, [format!("handing over from {leader}"), format!("replacing {leader}")]);
        external.plugin("restart", &["--dry-run"])?.expect(0, &[&format!("3. hand over from {leader}")])?;
        external.plugin("restart", &["--no-wait"])?.ok()?;
        eventually("a pod has gone", || (external.uids()? != before).then_some(()).context("none has"))?;
        disturb()?;
        let status = external.wait_operation("Succeeded", "restarted 3 pods")?;
        assert_eq!(steps(&status)[2..], last_steps);
        assert!(external.uids()?.is_disjoint(&before));
        Ok(())
    })?;
    moves_the_leader_once(external, |leader| {
        external.plugin("failover", &[])?.expect(0, &[&format!("took over from {leader}")])
    })
}
