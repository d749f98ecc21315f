//! The loop of a Sentinel's agent, as `agent/src/sentinel.rs` runs it.

use redisop_failover::sentinel::{SentinelState, SentinelStep, start};
use redisop_failover::voters::voter_id;
use redisop_protocol::process::Process;
use redisop_protocol::report::{Detail, SentinelReport};

use crate::sentinel::Sentinel;
use crate::world::World;

#[derive(Default)]
pub struct SentinelAgent {
    state: SentinelState,
    /// It outlives the container, but not the pod.
    pub stored_epoch: u64,
}

impl SentinelAgent {
    pub fn new(stored_epoch: u64) -> Self {
        Self { state: SentinelState::default(), stored_epoch }
    }
}

impl World {
    pub fn run_sentinel_agent(&mut self, pod: usize) {
        let (me, view, now) = (self.pods[pod].member(), self.view(pod), self.now);
        let (agent, peers) = (&mut self.sentinel_agents[pod], &self.pods[pod].peers);
        let server = match self.sentinels[pod].as_mut().zip(view) {
            Some((sentinel, view)) => {
                agent.stored_epoch = agent.stored_epoch.max(sentinel.current_epoch);
                if let Some(step) = agent.state.step(&me, &self.settings, &view, peers, now) {
                    match &step {
                        SentinelStep::Adopt { master, .. } => sentinel.hear(*master, master.epoch, now),
                        SentinelStep::Forget { .. } => sentinel.replicas.clear(),
                        SentinelStep::Meet { peer, .. } => drop(sentinel.peers.insert(peer.id.clone(), peer.ip)),
                        SentinelStep::Tune(_) => {}
                        SentinelStep::Stop => self.sentinels[pod] = None,
                    }
                    self.note_of(pod, format!("{step:?}"));
                }
                Process::Running(view)
            }
            None => {
                if let Some(start) = start(&me, &self.settings, peers, agent.stored_epoch) {
                    self.note_of(pod, format!("watches {:?}", start.master));
                    self.sentinels[pod] = Some(Sentinel::new(voter_id(&self.settings, &me.pod), start, now));
                }
                Process::Waiting { reason: "there is no master to watch".into() }
            }
        };
        let (is_ready, current_epoch) = (server.running().is_some(), self.sentinel_agents[pod].stored_epoch);
        let expired_lease = self.pods[pod].lease_timer.advance(now).withheld_from();
        self.publish(
            pod,
            Detail::Sentinel(SentinelReport { server, current_epoch, is_out_of_connections: false, expired_lease }),
            is_ready,
            false,
        );
    }
}
