//! What a seed stands for, and how each fault is brought about and ended.

use std::fmt;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use fastrand::Rng;
use redisop_protocol::names::Component;
use redisop_topology::pod_set::PodView;

use super::block::Block;
use super::timeline::{Mark, Timeline};
use crate::busy::write_slowly;
use crate::instance::Instance;
use crate::nodes::{self, Outage, Victim, node_of};
use crate::trial::Round;
use crate::{Database, operator};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Whom {
    Master,
    Replica(usize),
    Sentinel(usize),
    Haproxy(usize),
}

#[derive(Clone, Copy, Debug)]
enum Event {
    HandOver,
    Delete(Whom),
    Kill(Whom, Victim),
    Freeze(Whom, Duration),
    Block(Whom, Block),
    SlowScript(Duration),
    LoseNode(Whom, Outage, Duration),
    KillController,
}

/// The events of one round, each with its delay. They overlap.
pub struct Episode(Vec<(Duration, Event)>);

impl Episode {
    pub fn draw(rng: &mut Rng) -> Self {
        let whom = Whom::draw(rng);
        let first = match rng.u8(..14) {
            0 | 1 => Event::HandOver,
            2 => Event::Delete(whom),
            3 | 4 => Event::LoseNode(whom, if rng.bool() { Outage::Power } else { Outage::Network }, lasting(rng)),
            5 => Event::SlowScript(lasting(rng)),
            _ => Event::on_pod(whom, rng),
        };
        // A handover starts about a tenth of a second after it is asked for.
        let delay = Duration::from_millis(rng.u64(..if matches!(first, Event::HandOver) { 200 } else { 3000 }));
        let second = match (rng.u8(..8), Whom::draw(rng)) {
            (0, _) => Some(Event::KillController),
            (1..=4, other) if first.whom() != Some(other) => Some(Event::on_pod(other, rng)),
            _ => None,
        };
        Self([(Duration::ZERO, first)].into_iter().chain(second.map(|second| (delay, second))).collect())
    }

    pub fn is_planned(&self) -> bool {
        self.0.iter().all(|(_, event)| event.is_planned() || matches!(event, Event::KillController))
    }

    pub fn inflict(&self, round: &Round<'_, Instance<'_>>, timeline: &Timeline) -> Result<()> {
        let mut lost_node = None;
        if let (_, Event::LoseNode(whom, ..)) = self.0[0] {
            lost_node = whom.pod(round)?.node;
            lost_node.iter().try_for_each(|node| nodes::clear_of_operator(node))?;
        }
        let play = |lane: &str, (delay, event): (Duration, Event)| {
            sleep(delay);
            // Its processes may be gone with the node.
            if let Event::Kill(whom, _) | Event::Freeze(whom, _) | Event::Block(whom, _) = event
                && whom.pod(round)?.node == lost_node
            {
                return Ok(());
            }
            let (start, outcome) = (Instant::now(), event.inflict(round));
            let mark = if event.is_planned() { Mark::Planned } else { Mark::Fault };
            timeline.add(lane, mark, start..Instant::now(), &event.to_string());
            outcome
        };
        thread::scope(|scope| {
            let second = self.0.get(1).map(|second| scope.spawn(|| play("second event", *second)));
            play("first event", self.0[0])?;
            second.map_or(Ok(()), |second| second.join().map_err(|_| anyhow!("the second event panicked"))?)
        })
    }
}

fn lasting(rng: &mut Rng) -> Duration {
    Duration::from_millis(rng.u64(500..8000))
}

impl Whom {
    fn draw(rng: &mut Rng) -> Self {
        match rng.u8(..10) {
            0..=4 => Self::Master,
            5 | 6 => Self::Replica(rng.usize(..2)),
            7 | 8 => Self::Sentinel(rng.usize(..3)),
            _ => Self::Haproxy(rng.usize(..3)),
        }
    }

    fn pod(self, round: &Round<'_, Instance<'_>>) -> Result<PodView> {
        let (component, index) = match self {
            Self::Master => return Ok(round.master.clone()),
            Self::Replica(index) => (Component::Redis, index),
            Self::Sentinel(index) => (Component::Sentinel, index),
            Self::Haproxy(index) => (Component::Haproxy, index),
        };
        round.others(component).into_iter().nth(index).context("there is no such pod")
    }
}

impl Event {
    fn on_pod(whom: Whom, rng: &mut Rng) -> Self {
        let time = lasting(rng);
        match rng.u8(..6) {
            0 => Self::Kill(whom, Victim::Server),
            1 => Self::Kill(whom, Victim::Container),
            2 => Self::Freeze(whom, time),
            _ => Self::Block(whom, Block::draw(rng, time)),
        }
    }

    /// Returns the pod that the event needs to itself.
    fn whom(self) -> Option<Whom> {
        match self {
            Self::HandOver | Self::KillController => None,
            Self::SlowScript(_) => Some(Whom::Master),
            Self::Delete(whom)
            | Self::Kill(whom, _)
            | Self::Freeze(whom, _)
            | Self::Block(whom, _)
            | Self::LoseNode(whom, ..) => Some(whom),
        }
    }

    fn is_planned(self) -> bool {
        matches!(self, Self::HandOver | Self::Delete(_))
    }

    fn inflict(self, round: &Round<'_, Instance<'_>>) -> Result<()> {
        match self {
            // Another fault may make it fail.
            Self::HandOver => round.instance.failover(&["--timeout=10s"]).map(drop),
            Self::Delete(whom) => round.instance.space.delete_pods(&[&whom.pod(round)?.name]),
            Self::Kill(whom, victim) => nodes::signal(&whom.pod(round)?, "KILL", victim),
            Self::Freeze(whom, time) => nodes::freeze(&whom.pod(round)?).map(|_frozen| sleep(time)),
            Self::Block(whom, block) => block.inflict(&whom.pod(round)?),
            Self::SlowScript(time) => Ok(write_slowly(&mut round.instance.admin(&round.master.name)?, "slow", time)?),
            Self::LoseNode(whom, outage, time) => {
                nodes::lose(node_of(&whom.pod(round)?)?, outage).map(|_lost| sleep(time))
            }
            Self::KillController => operator::kill_controller().and_then(|()| operator::wait_for_controllers()),
        }
    }
}

impl fmt::Display for Whom {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Master => "master",
            Self::Replica(_) => "replica",
            Self::Sentinel(_) => "Sentinel",
            Self::Haproxy(_) => "HAProxy",
        })
    }
}

impl fmt::Display for Event {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::HandOver => write!(out, "hand over"),
            Self::Delete(whom) => write!(out, "delete {whom}"),
            Self::Kill(whom, Victim::Server) => write!(out, "kill {whom}"),
            Self::Kill(whom, Victim::Container) => write!(out, "kill {whom} and agent"),
            Self::Freeze(whom, _) => write!(out, "freeze {whom}"),
            Self::Block(whom, block) => write!(out, "block {whom} ({:?}, {:?})", block.traffic, block.verdict),
            Self::SlowScript(_) => write!(out, "slow script"),
            Self::LoseNode(whom, Outage::Power, _) => write!(out, "kill {whom}'s node"),
            Self::LoseNode(whom, Outage::Network, _) => write!(out, "cut {whom}'s node"),
            Self::KillController => write!(out, "kill controller"),
        }
    }
}

impl fmt::Display for Episode {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}", self.0[0].1)?;
        self.0[1..].iter().try_for_each(|(delay, event)| write!(out, ", and after {delay:?} {event}"))
    }
}
