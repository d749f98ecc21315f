//! Random faults, planned work and resharding on a real cluster under load.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use redis::Commands;
use redisop_topology::pod_set::PodView;
use serde_json::json;

use super::block::Block;
use super::timeline::{Mark, Timeline};
use super::{Options, Totals};
use crate::busy::write_slowly;
use crate::cluster::load::ClusterLoad;
use crate::instance::Instance;
use crate::nodes::{self, Outage, Victim, node_of};
use crate::{Database, Sharded, operator};

const KEYS: usize = 5000;

#[derive(Clone, Copy, Debug)]
enum Event {
    HandOver,
    Delete,
    KillController,
    Kill(Victim),
    Freeze(Duration),
    Block(Block),
    SlowScript(Duration),
    LoseNode(Outage, Duration),
}

impl Event {
    fn draw(rng: &mut Rng) -> Self {
        let time = Duration::from_millis(rng.u64(500..8000));
        match rng.u8(..13) {
            0 => Self::HandOver,
            1 | 2 => Self::Delete,
            3 => Self::KillController,
            4 => Self::Kill(Victim::Server),
            5 => Self::Kill(Victim::Container),
            6 => Self::Freeze(time),
            7 => Self::LoseNode(Outage::Power, time),
            8 => Self::LoseNode(Outage::Network, time),
            9 => Self::SlowScript(time),
            _ => Self::Block(Block::draw(rng, time)),
        }
    }

    fn is_planned(self) -> bool {
        matches!(self, Self::HandOver | Self::Delete | Self::KillController)
    }

    fn inflict(self, cluster: &Instance<'_>, pod: &PodView) -> Result<()> {
        match self {
            Self::HandOver => cluster.failover(&["--shard", &pod.shard.unwrap_or(0).to_string()])?.ok().map(drop),
            Self::Delete => cluster.space.delete_pods(&[&pod.name]),
            Self::KillController => operator::kill_controller().and_then(|()| operator::wait_for_controllers()),
            Self::Kill(victim) => nodes::signal(pod, "KILL", victim),
            Self::Freeze(time) => nodes::freeze(pod).map(|_frozen| sleep(time)),
            Self::Block(block) => block.inflict(pod),
            Self::SlowScript(time) => {
                let mut server = cluster.admin(&pod.name)?;
                let mut keys = (0..1000).map(|number| format!("slow:{number}"));
                let own = keys.find(|key| server.exists::<_, bool>(key).is_ok()).context("it serves no slot")?;
                Ok(write_slowly(&mut server, &own, time)?)
            }
            Self::LoseNode(outage, time) => nodes::lose(node_of(pod)?, outage).map(|_lost| sleep(time)),
        }
    }
}

pub fn play(cluster: &Instance<'_>, options: &Options, timeline: &Timeline) -> Result<Totals> {
    let (mut rng, started, mut totals, mut shards) =
        (Rng::with_seed(options.seed), Instant::now(), Totals::default(), 3);
    cluster.fill(KEYS)?;
    while started.elapsed() < options.time {
        let (event, reshards, delay) =
            (Event::draw(&mut rng), rng.u8(..3) == 0, Duration::from_millis(rng.u64(..8000)));
        // One of the three shards that always stay.
        let group = cluster.wait_sound()?.group(Some(rng.u32(..3))).into_owned();
        let wants_master = rng.u8(..4) > 0 || matches!(event, Event::SlowScript(_));
        let pod = group.pods.iter().find(|pod| group.is_master(pod) == wants_master).context("there is no such pod")?;
        if let Event::LoseNode(..) = event {
            nodes::clear_of_operator(node_of(pod)?)?;
        }
        let (load, what) = (ClusterLoad::start(cluster)?, format!("{event:?} {}", pod.name));
        if reshards {
            shards = 7 - shards;
            cluster.patch(json!({"shards": shards}))?;
            timeline.add(
                "resharding",
                Mark::Planned,
                Instant::now()..Instant::now() + delay,
                &format!("to {shards} shards"),
            );
            sleep(delay);
        }
        let (start, outcome) = (Instant::now(), event.inflict(cluster, pod));
        timeline.add(
            "event",
            if event.is_planned() { Mark::Planned } else { Mark::Fault },
            start..Instant::now(),
            &what,
        );
        let what =
            format!("{what}{}", if reshards { format!(", on the way to {shards} shards") } else { String::new() });
        let tally = outcome.and_then(|()| load.expect_confirmed_kept(cluster, &what)).context(what.clone())?;
        ensure!(tally.lost == 0 || !event.is_planned(), "{what}: planned work lost {} writes", tally.lost);
        ensure!(cluster.missing(KEYS)? == 0, "{what}: earlier keys are gone");

        for (writer, audit) in tally.confirming.iter().enumerate() {
            for pause in &audit.pauses {
                timeline.add(&format!("writer {writer}"), Mark::Pause, pause.clone(), "no write is acknowledged");
            }
            totals.confirmed += audit.writes.iter().filter(|write| write.is_confirmed).count();
            totals.overlap = totals.overlap.max(redisop_simulation::promises::overlap(&audit.writes));
        }
        (totals.rounds, totals.writes, totals.lost) =
            (totals.rounds + 1, totals.writes + tally.acknowledged, totals.lost + tally.lost);
    }
    Ok(totals)
}
