//! Random faults and planned work on a real instance under load, judged by the promises after each round.

mod block;
mod cluster;
mod faults;
mod roles;
mod timeline;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use fastrand::Rng;
use redisop_protocol::names::TargetKind;
use redisop_simulation::promises;
use serde_json::json;

use self::faults::Episode;
use self::timeline::{Mark, Timeline};
use crate::cluster::evenly_placed;
use crate::instance::Instance;
use crate::load::Way;
use crate::space::Space;
use crate::trial::Trial;
use crate::{Cleanup, Database, nodes};

pub struct Options {
    pub kind: TargetKind,
    /// It decides on the faults and their times. What the cluster makes of them differs from run to run.
    pub seed: u64,
    /// No round starts after this.
    pub time: Duration,
    /// Where the SVG goes, also when a promise is broken.
    pub timeline: PathBuf,
}

#[derive(Default)]
struct Totals {
    rounds: usize,
    writes: usize,
    confirmed: usize,
    lost: usize,
    overlap: Duration,
}

pub fn run(options: &Options) -> Result<()> {
    Space::run("chaos", |space| {
        let mut spec =
            if options.kind.is_redis() { nodes::one_of_each_on_every_node("cache") } else { evenly_placed("cache") };
        spec["storage"] = json!({"size": "1Gi"});
        if options.kind.is_redis() {
            let instance = space.start("cache", spec)?;
            return record(&instance, options, |timeline| play(&instance, options, timeline));
        }
        let cluster = space.start_cluster("cache", spec)?;
        record(&cluster, options, |timeline| cluster::play(&cluster, options, timeline))
    })
}

fn record(instance: &Instance<'_>, options: &Options, play: impl FnOnce(&Timeline) -> Result<Totals>) -> Result<()> {
    let (timeline, is_over) = (Timeline::starting_now(), AtomicBool::new(false));
    let outcome = thread::scope(|scope| {
        let _end = Cleanup(|| {
            is_over.store(true, Ordering::Relaxed);
            Ok(())
        });
        for pod in instance.pod_names("redis")? {
            let (timeline, is_over) = (&timeline, &is_over);
            scope.spawn(move || roles::record(instance, &pod, timeline, is_over));
        }
        play(&timeline)
    });
    let verdict = match &outcome {
        Ok(Totals { rounds, writes, confirmed, lost, overlap }) => format!(
            "{rounds} rounds broke no promise. Of {writes} acknowledged writes {lost} were lost, and none of the \
                 {confirmed} that were confirmed. The longest overlap of two masters was {} ms",
            overlap.as_millis()
        ),
        Err(error) => format!("broken at: {error}"),
    };
    let title = format!("Seed {}: {verdict}", options.seed);
    std::fs::write(&options.timeline, timeline.svg(&title))
        .with_context(|| format!("cannot write {}", options.timeline.display()))?;
    println!("{title}.\nThe timeline is in {}", options.timeline.display());
    outcome.map(drop)
}

fn play(instance: &Instance<'_>, options: &Options, timeline: &Timeline) -> Result<Totals> {
    let (mut rng, started) = (Rng::with_seed(options.seed), Instant::now());
    let (mut trial, mut totals) = (Trial::new(instance).with_master_service(), Totals::default());
    while started.elapsed() < options.time {
        let episode = Episode::draw(&mut rng);
        let outcome = trial.round(&episode.to_string(), |round| episode.inflict(round, timeline))?;
        for audit in outcome.audits.iter().filter(|audit| !matches!(audit.way, Way::Direct(_))) {
            for pause in &audit.pauses {
                timeline.add(audit.way.label(), Mark::Pause, pause.clone(), "no write is acknowledged");
            }
        }
        if episode.is_planned() {
            promises::planned_work_loses_nothing(&outcome.writes).context(episode.to_string())?;
        }
        totals.rounds += 1;
        totals.writes += outcome.writes.len();
        totals.confirmed += outcome.writes.iter().filter(|write| write.is_confirmed).count();
        totals.lost += promises::lost(&outcome.writes);
        totals.overlap = totals.overlap.max(outcome.overlap());
    }
    Ok(totals)
}
