//! The pause of a switchover between two labs, beside that of a handover within one, for the same application.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use redisop_tests::shell;
use redisop_tests::sites::{DELAY, NAME, Pair, Site};
use redisop_tests::writer::Manner;
use serde_json::json;

use crate::spread::Spread;

const RUNS: usize = 9;
const TARGET: Duration = Duration::from_secs(1);

/// Returns the longest pauses, and prints them with the loss. `change` is given the primary and the standby.
fn measure(pair: &Pair, label: &str, change: impl Fn(&Site, &Site) -> Result<()>) -> Result<Spread> {
    let (mut pauses, mut acknowledged, mut lost) = (vec![], 0, 0);
    for _ in 0..RUNS {
        let (primary, standby) = pair.wait_in_step()?;
        let load = pair.start_application("haproxy", Manner::Dense)?;
        change(primary, standby)?;
        for audit in load.audit(&mut pair.wait_in_step()?.0.client("master")?)? {
            pauses.push(audit.longest_pause);
            (acknowledged, lost) = (acknowledged + audit.acknowledged, lost + audit.lost);
        }
    }
    let pauses = Spread::of(pauses);
    println!("| {label} | {lost} of {acknowledged} | {} |", pauses.in_milliseconds());
    ensure!(lost == 0, "{label} has lost writes");
    Ok(pauses)
}

pub fn run() -> Result<()> {
    let program = std::env::current_exe()?;
    let spec = json!({"replicas": 2, "haproxy": {"enabled": true, "replicas": 1}});
    Pair::run(program.parent().context("the program is in no directory")?, &spec, |pair| {
        println!("Longest pause in ms, with {DELAY:?} of delay each way: the median (and range) of {RUNS} runs\n");
        println!("| Method | Writes lost | Pause |\n|---|---|---|");
        let run = |command: &mut Command| shell::run(command, "")?.ok().map(drop);
        let pauses = measure(pair, "`switchover`", |from, to| run(&mut from.switchover_to(to)))?;
        measure(pair, "`failover` within the primary", |site, _| {
            site.kubectl(&["redisop", "failover", NAME])?.ok().map(drop)
        })?;
        println!();
        ensure!(pauses.median <= TARGET, "a switchover pauses for more than {TARGET:?}");
        Ok(())
    })
}
