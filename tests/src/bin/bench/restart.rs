//! The pause and the loss of a rolling restart and of a drain, ours beside Kubernetes' own with two stop hooks.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use redis::Connection;
use redisop_api::redis::DOWN_AFTER;
use redisop_tests::load::{Audit, Load, Way};
use redisop_tests::space::Space;
use redisop_tests::{Cleanup, Database};
use serde_json::json;

use crate::ordinal::{self, Ordinal};
use crate::spread::Spread;
use crate::waiting;

const RUNS: usize = 5;
const PODS: usize = 8;
const TARGET_RATIO: f64 = 20.0;
const MOST_WAITING: Duration = Duration::from_secs(1);
/// Long enough for a Sentinel that has just started to know the others.
const REST: Duration = Duration::from_secs(4);

struct System<'a> {
    space: &'a Space,
    selector: &'a str,
    load: &'a dyn Fn() -> Result<Load>,
    restart: &'a mut dyn FnMut() -> Result<()>,
    /// Waits until all is well, and returns the master's node and a connection to the master.
    settle: &'a dyn Fn() -> Result<(String, Connection)>,
}

#[derive(Default)]
struct Series {
    audits: Vec<Audit>,
    times: Vec<Duration>,
}

impl Series {
    fn lost(&self) -> usize {
        self.audits.iter().map(|audit| audit.lost).sum()
    }

    fn pauses(&self) -> Spread {
        Spread::of(self.audits.iter().map(|audit| audit.total_pause()))
    }

    fn row(&self, work: &str, method: &str) -> String {
        let all: usize = self.audits.iter().map(|audit| audit.acknowledged).sum();
        let (pause, length) = (self.pauses().in_milliseconds(), Spread::of(self.times.clone()).in_seconds());
        format!("| {work} | {method} | {} of {all} | {pause} | {length} |", self.lost())
    }
}

impl System<'_> {
    /// The restarts, and the drains.
    fn measure(&mut self) -> Result<[Series; 2]> {
        let mut series: [Series; 2] = Default::default();
        for is_drain in [false, true].into_iter().flat_map(|is_drain| [is_drain; RUNS]) {
            (self.settle)()?;
            std::thread::sleep(REST);
            let ((node, _), load) = ((self.settle)()?, (self.load)()?);
            let started = Instant::now();
            let _cordon = Cleanup(|| self.space.kubectl(&["uncordon", &node])?.ok().map(drop));
            if is_drain {
                self.space
                    .kubectl(&["drain", &node, "--delete-emptydir-data", "--pod-selector", self.selector])?
                    .ok()?;
            } else {
                (self.restart)()?;
            }
            let (_, mut master) = (self.settle)()?;
            let series = &mut series[usize::from(is_drain)];
            series.times.push(started.elapsed());
            series.audits.extend(load.audit(&mut master)?);
        }
        Ok(series)
    }
}

fn ours(waits: &mut Vec<Duration>) -> Result<[Series; 2]> {
    let mut series = Default::default();
    Space::run("bench", |space| {
        let instance = space.start("bench", json!({"haproxy": {"enabled": true}}))?;
        let restart = &mut || {
            waits.push(waiting::during(space, PODS, || instance.restart(&[])?.ok().map(drop))? / PODS as u32);
            Ok(())
        };
        let settle = &|| {
            let master = instance.wait_ready()?;
            Ok((instance.node_of(&master)?, instance.admin(&master)?))
        };
        let load = &|| Load::dense(&instance, &[Way::Haproxy]);
        series = System { space, selector: "redisop.dev/name=bench", load, restart, settle }.measure()?;
        Ok(())
    })?;
    Ok(series)
}

fn baseline(hook: &str) -> Result<[Series; 2]> {
    let mut series = Default::default();
    Space::run("bench", |space| {
        let plain = Ordinal::start(space, hook, DOWN_AFTER)?;
        let (load, restart, settle) =
            (&|| Load::without_login(plain.proxy), &mut || plain.restart(), &|| plain.settle());
        series = System { space, selector: ordinal::SELECTOR, load, restart, settle }.measure()?;
        Ok(())
    })?;
    Ok(series)
}

pub fn run() -> Result<()> {
    let mut waits = vec![];
    let all = [
        ("redisop", ours(&mut waits)?),
        ("By ordinal; `SENTINEL FAILOVER`", baseline("failover")?),
        ("By ordinal; `CLIENT PAUSE WRITE`, `SENTINEL FAILOVER`", baseline("pause")?),
    ];
    println!("Total pause of each run in ms, and its length in s: the median (and range) of {RUNS} runs\n");
    println!("| Work | Method | Writes lost | Pause | Length |\n|---|---|---|---|---|");
    let (mut verdicts, mut is_met) = (vec![], true);
    for (index, work) in ["Rolling restart", "Drain"].into_iter().enumerate() {
        all.iter().for_each(|(method, series)| println!("{}", series[index].row(work, method)));
        let [ours, _, lossless] = all.each_ref().map(|(_, series)| &series[index]);
        let ratio = lossless.pauses().ratio_to(&ours.pauses());
        verdicts.push(format!("{work}: our pause is {ratio:.0} times shorter than the lossless baseline's"));
        is_met &= ratio >= TARGET_RATIO && ours.lost() == 0;
    }
    let waiting = Spread::of(waits);
    println!("\n{}\nOur own waiting for each pod, in s: {}\n", verdicts.join("\n"), waiting.in_seconds());
    ensure!(is_met, "the target is none lost, and a pause {TARGET_RATIO} times shorter");
    ensure!(waiting.median <= MOST_WAITING, "the target is {MOST_WAITING:?} of our own waiting for each pod");
    Ok(())
}
