//! `make bench`: every published figure, beside its baselines. An argument picks one part.

mod admission;
mod backup;
mod checking;
mod cluster;
mod gateway;
mod handover;
mod ordinal;
mod plain_cluster;
mod recovery;
mod restart;
mod scale;
mod spread;
mod steadiness;
mod switchover;
mod waiting;

use std::process::Command;

use anyhow::{Result, ensure};
use redisop_tests::sandbox;

type Part = fn() -> Result<()>;

fn main() -> Result<()> {
    let only = std::env::args().nth(1);
    let parts: [(&str, Part); 10] = [
        // It comes first, since it shares the cores with the lab, which takes minutes to clean up after `scale`.
        ("gateway", gateway::run),
        ("restart", restart::run),
        ("handover", handover::run),
        ("switchover", switchover::run),
        ("recovery", recovery::run),
        ("cluster", cluster::run),
        ("backup", backup::run),
        ("admission", admission::run),
        ("scale", scale::run),
        // It comes last, since it starves the lab too.
        ("steadiness", steadiness::run),
    ];
    let chosen: Vec<_> = parts.into_iter().filter(|(name, _)| only.as_ref().is_none_or(|only| only == name)).collect();
    ensure!(!chosen.is_empty(), "the parts are {}", parts.map(|(name, _)| name).join(", "));
    // A missed target does not keep the other figures from being measured.
    let outcomes: Vec<Result<()>> =
        chosen.iter().map(|(_, run)| run().inspect_err(|error| println!("FAILED: {error:#}\n"))).collect();
    outcomes.into_iter().collect()
}

/// Runs a part that needs the rig, by starting this program again in a sandbox.
fn on_the_rig(part: &str, measure: impl FnOnce() -> Result<()>) -> Result<()> {
    if sandbox::require().is_ok() {
        return measure();
    }
    let mut again = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/lab/run-test"));
    again.arg("sandbox").arg(std::env::current_exe()?).arg(part);
    // `run-test` names the directory for the logs after these.
    again.env("NEXTEST_BINARY_ID", "bench").env("NEXTEST_TEST_NAME", part);
    ensure!(again.status()?.success(), "the part {part} has missed a target");
    Ok(())
}
