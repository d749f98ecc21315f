//! Whether a starved CPU and a slow network bring a failover, with the default `downAfter`. It runs on the rig.

use std::process::Command;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use redisop_tests::Database;
use redisop_tests::load::{Load, Way};
use redisop_tests::rig::Rig;
use serde_json::json;

const TIME: Duration = Duration::from_secs(20 * 60);
const DELAY: Duration = Duration::from_millis(50);
const JITTER: Duration = Duration::from_millis(20);
const BUSY_LOOPS_PER_CORE: usize = 16;
/// The exit code of `timeout`.
const TIMED_OUT: i32 = 124;

pub fn run() -> Result<()> {
    crate::on_the_rig("steadiness", measure)
}

fn measure() -> Result<()> {
    let instance = Rig::new()?.start("bench", json!({"haproxy": {"enabled": true, "replicas": 1}}))?;
    let pods = instance.pod_names("redis")?.iter().map(|name| instance.pod(name)).collect::<Result<Vec<_>>>()?;
    let _delays = pods.iter().map(|pod| pod.delay(DELAY, JITTER)).collect::<Result<Vec<_>>>()?;
    let (load, epoch) = (Load::dense(&instance, &[Way::Haproxy])?, instance.epoch()?);
    let busy_loops = BUSY_LOOPS_PER_CORE * thread::available_parallelism()?.get();
    starve(busy_loops)?;
    let audit = load.audit(&mut instance.admin(&instance.wait_master()?)?)?.pop().context("there is no writer")?;
    let failovers = instance.epoch()? - epoch;
    println!("| Minutes | Busy loops | Failovers | Writes lost | Longest pause, ms |\n|---|---|---|---|---|");
    let (minutes, pause) = (TIME.as_secs() / 60, audit.longest_pause.as_millis());
    println!("| {minutes} | {busy_loops} | {failovers} | {} of {} | {pause} |", audit.lost, audit.acknowledged);
    ensure!(failovers == 0, "there were {failovers} failovers");
    Ok(())
}

/// Competes with the pods for every core. Each loop has a session of its own, as the kernel may share time by session.
fn starve(loops: usize) -> Result<()> {
    let mut command = Command::new("setsid");
    command.args(["timeout", &TIME.as_secs().to_string(), "sh", "-c", "while :; do :; done"]);
    let children = (0..loops).map(|_| command.spawn()).collect::<Result<Vec<_>, _>>()?;
    for mut child in children {
        let status = child.wait()?;
        ensure!(status.code() == Some(TIMED_OUT), "a busy loop has ended early: {status}");
    }
    Ok(())
}
