//! A firewall in one pod, as a fault for both kinds.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use redisop_protocol::names::{AGENT_PORT, REDIS_PORT};
use redisop_topology::pod_set::PodView;

use crate::firewall::{Traffic, Verdict};
use crate::nodes;

const TRAFFIC: [Traffic<'static>; 6] = [
    Traffic::All,
    Traffic::Incoming,
    Traffic::Outgoing,
    Traffic::SentPackets,
    Traffic::Port(AGENT_PORT),
    Traffic::Port(REDIS_PORT),
];
const VERDICTS: [Verdict; 3] = [Verdict::Drop, Verdict::Reset, Verdict::Icmp];

#[derive(Clone, Copy, Debug)]
pub struct Block {
    pub traffic: Traffic<'static>,
    pub verdict: Verdict,
    time: Duration,
}

impl Block {
    pub fn draw(rng: &mut Rng, time: Duration) -> Self {
        Self { traffic: TRAFFIC[rng.usize(..TRAFFIC.len())], verdict: VERDICTS[rng.usize(..VERDICTS.len())], time }
    }

    pub fn inflict(self, pod: &PodView) -> Result<()> {
        nodes::block(pod, self.traffic, self.verdict).map(|_blocked| sleep(self.time))
    }
}
