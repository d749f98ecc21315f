//! Runs the real [`reconcile`] in a Sentinel pod of the model.

use std::time::Instant;

use anyhow::{Context, Result};
use redisop_failover::io::{Connection, Network};
use redisop_failover::sentinel::agent::{SentinelHost, reconcile};
use redisop_failover::sentinel::{SentinelState, Start};
use redisop_failover::voters::voter_id;
use redisop_protocol::peer_reports::PeerReports;
use redisop_protocol::process::Process;
use redisop_protocol::report::{Detail, SentinelReport};
use redisop_protocol::requests::Member;
use redisop_protocol::settings::Settings;

use crate::io::{Link, PodNetwork};
use crate::sentinel::Sentinel;
use crate::world::World;

struct SentinelPod {
    network: PodNetwork<World>,
    settings: Settings,
    report: SentinelReport,
    sentinel: Option<Link<World>>,
}

/// Runs the agent until its pod is killed.
pub async fn run(network: PodNetwork<World>) {
    let settings = network.model().settings.clone();
    let current_epoch = network.model().sentinel_epochs[network.pod];
    let report = SentinelReport { server: waiting(), current_epoch, is_out_of_connections: false, expired_lease: None };
    let mut pod = SentinelPod { network: network.clone(), settings, report, sentinel: None };
    let mut state = SentinelState::default();
    loop {
        reconcile(&mut pod, &mut state, &network.peers()).await;
        network.next_tick().await;
    }
}

fn waiting<T>() -> Process<T> {
    Process::Waiting { reason: "there is no master to watch".into() }
}

impl SentinelHost for SentinelPod {
    fn now(&self) -> Instant {
        self.network.now()
    }

    fn member(&self) -> Member {
        self.network.model().pods[self.network.pod].member()
    }

    fn settings(&self) -> &Settings {
        &self.settings
    }

    fn is_running(&self) -> bool {
        self.network.model().sentinels[self.network.pod].is_some()
    }

    async fn start_sentinel(&mut self, start: Start) {
        let id = voter_id(&self.settings, &self.member().pod);
        let (mut world, pod) = (self.network.model(), self.network.pod);
        world.note_of(pod, format!("watches {:?}", start.master));
        world.sentinels[pod] = Some(Sentinel::new(id, start, world.now));
    }

    async fn stop_sentinel(&mut self) {
        let (mut world, pod) = (self.network.model(), self.network.pod);
        world.note_of(pod, "stops its Sentinel".into());
        world.kill_server(pod);
    }

    async fn observe(&mut self) {
        self.report.server = match self.network.local_server(&mut self.sentinel) {
            Ok(link) => {
                let view = link.ask(|world, pod| world.view(pod).context("it is no Sentinel")).await;
                view.map_or(Process::Silent, Process::Running)
            }
            Err(_) => waiting(),
        };
        let (mut world, pod) = (self.network.model(), self.network.pod);
        let now = world.now;
        world.save_sentinel_epoch(pod);
        self.report.current_epoch = world.sentinel_epochs[pod];
        self.report.expired_lease = world.pods[pod].lease_timer.advance(now).withheld_from();
        world.publish(pod, Detail::Sentinel(self.report.clone()), self.report.server.running().is_some(), false);
    }

    fn report(&self) -> &SentinelReport {
        &self.report
    }

    /// The model has no certificates.
    fn prepare_reload(&mut self, _: &PeerReports) -> bool {
        false
    }

    async fn run(&mut self, command: &[&str]) -> Result<()> {
        self.network.local_server(&mut self.sentinel)?.run(command).await
    }
}
