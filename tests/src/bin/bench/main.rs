//! `make bench`: every published figure, beside its baselines. An argument picks one part.

mod admission;
mod backup;
mod checking;
mod cluster;
mod handover;
mod ordinal;
mod plain_cluster;
mod recovery;
mod restart;
mod scale;
mod spread;
mod steadiness;
mod waiting;

use anyhow::{Result, ensure};

type Part = fn() -> Result<()>;

fn main() -> Result<()> {
    let only = std::env::args().nth(1);
    let parts: [(&str, Part); 8] = [
        ("restart", restart::run),
        ("handover", handover::run),
        ("recovery", recovery::run),
        ("cluster", cluster::run),
        ("backup", backup::run),
        ("admission", admission::run),
        ("scale", scale::run),
        // It comes last, since it starves the lab too.
        ("steadiness", steadiness::run),
    ];
    let chosen: Vec<_> = parts.into_iter().filter(|(name, _)| only.as_ref().is_none_or(|only| only == name)).collect();
    ensure!(
        !chosen.is_empty(),
        "the parts are admission, backup, cluster, handover, recovery, restart, scale and steadiness"
    );
    // A missed target does not keep the other figures from being measured.
    let outcomes: Vec<Result<()>> =
        chosen.iter().map(|(_, run)| run().inspect_err(|error| println!("FAILED: {error:#}\n"))).collect();
    outcomes.into_iter().collect()
}
