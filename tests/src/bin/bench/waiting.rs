//! How long a rollout itself waits: the time in which every pod is there and ready, and none is stopping.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use redisop_tests::space::Space;

const LINE: &str = r#"jsonpath={.type} {.object.metadata.uid} {.object.status.conditions[?(@.type=="Ready")].status}{.object.metadata.deletionTimestamp}{"\n"}"#;

/// Runs a rollout of so many pods, and returns the time that it has waited between its start and its end.
pub fn during(space: &Space, pods: usize, rollout: impl FnOnce() -> Result<()>) -> Result<Duration> {
    let mut watch = Command::new("kubectl")
        .args(["get", "pods", "-n", &space.name, "--watch", "--output-watch-events", "-o", LINE])
        .stdout(Stdio::piped())
        .spawn()?;
    let mut lines = BufReader::new(watch.stdout.take().context("kubectl has no output")?).lines().map_while(Result::ok);
    let mut is_ready: BTreeMap<String, bool> = BTreeMap::new();
    let mut is_calm = move |line: &str| {
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["DELETED", uid, _] => is_ready.remove(uid),
            [_, uid, state] => is_ready.insert(uid.to_owned(), state == "True"),
            _ => None,
        };
        is_ready.len() >= pods && is_ready.values().all(|ready| *ready)
    };
    lines.by_ref().find(|line| is_calm(line));
    let started = Instant::now();
    let reader = std::thread::spawn(move || lines.map(|line| (Instant::now(), is_calm(&line))).collect::<Vec<_>>());
    let outcome = rollout();
    let ended = Instant::now();
    watch.kill()?;
    watch.wait()?;
    let changes = reader.join().ok().context("the watch has failed")?;
    let changes = changes.into_iter().filter(|(at, _)| *at < ended);
    let timeline: Vec<(Instant, bool)> = [(started, true)].into_iter().chain(changes).chain([(ended, false)]).collect();
    outcome.map(|()| timeline.windows(2).filter(|pair| pair[0].1).map(|pair| pair[1].0 - pair[0].0).sum())
}
