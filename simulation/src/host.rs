//! The pod of [`redisop_failover::io`], on a model: its server's process and its volume.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use redisop_failover::io::{Connection, Host, Network, Reading};
use redisop_protocol::cluster::view::NodeReport;
use redisop_protocol::info::Info;
use redisop_protocol::peer_reports::PeerReports;
use redisop_protocol::process::Process;
use redisop_protocol::report::Position;
use redisop_protocol::requests::Member;
use redisop_protocol::settings::Settings;

use crate::io::{Link, Model, PodNetwork};

/// The time after a server's exit in which the next one is not started.
const BACKOFF: Duration = Duration::from_millis(250);
/// How long a stopping master waits for its replicas.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(3);

/// A model whose pods have a server and a volume.
pub trait DataModel: Model {
    /// Returns the part of a reading that only a cluster's node has.
    fn node_report(&self, pod: Self::Pod) -> Option<NodeReport>;

    /// Returns true if the pod's server has sent all its writes to its replicas.
    fn are_replicas_current(&self, pod: Self::Pod) -> bool;

    /// Ends the pod's server, which saves its data if it ends cleanly.
    fn end_server(&mut self, pod: Self::Pod, is_clean: bool);

    /// Writes the record on the pod's volume.
    fn record(&mut self, pod: Self::Pod, position: Position);
}

/// One pod, as its agent sees it.
pub struct PodHost<M: Model> {
    pub network: PodNetwork<M>,
    member: Member,
    settings: Settings,
    /// The agent has started a server, and not seen it exit.
    has_child: bool,
    may_start_at: Instant,
    server: Option<Link<M>>,
}

impl<M: DataModel> PodHost<M> {
    /// Returns a pod whose server has not been started.
    pub fn new(network: PodNetwork<M>, member: Member, settings: Settings) -> Self {
        Self { may_start_at: network.now(), network, member, settings, has_child: false, server: None }
    }

    /// Starts the server with this function, unless the last one has only just ended.
    pub fn spawn(&mut self, start: impl FnOnce(&mut M, M::Pod)) -> Process<Info> {
        if let Some(reason) = self.start_blocker() {
            return Process::Waiting { reason: reason.into() };
        }
        start(&mut self.network.model(), self.network.pod);
        self.has_child = true;
        Process::Starting
    }

    /// Returns true once for each exit of the server.
    pub fn take_exit(&mut self) -> bool {
        let has_exited = self.has_child && self.network.model().process(self.network.pod).is_none();
        if has_exited {
            self.has_child = false;
            self.may_start_at = self.network.now() + BACKOFF;
        }
        has_exited
    }
}

impl<M: DataModel> Host for PodHost<M> {
    type Connection = Link<M>;
    type Network = PodNetwork<M>;

    fn network(&self) -> &PodNetwork<M> {
        &self.network
    }

    fn member(&self) -> Member {
        self.member.clone()
    }

    fn settings(&self) -> &Settings {
        &self.settings
    }

    fn take_peers(&mut self) -> Arc<PeerReports> {
        self.network.peers()
    }

    async fn server(&mut self) -> Result<&mut Link<M>> {
        self.network.local_server(&mut self.server)
    }

    fn set_server_timeout(&mut self, time_limit: Duration) {
        self.server.iter_mut().for_each(|server| server.set_timeout(time_limit));
    }

    async fn read_server(&mut self, _: &Process<Info>) -> Reading {
        let answer =
            async { self.server().await?.ask(|model, pod| Ok((model.info(pod)?, model.node_report(pod)))).await };
        match answer.await {
            Ok((info, node)) => Reading { server: Process::Running(info), node, is_busy: false },
            Err(_) => Reading { server: Process::Silent, node: None, is_busy: false },
        }
    }

    /// The model has no users.
    async fn sync_access(&mut self) {}

    fn is_running(&self) -> bool {
        self.has_child
    }

    fn has_exited(&mut self) -> bool {
        self.network.model().process(self.network.pod).is_none()
    }

    /// The model has no slow commands.
    fn is_computing(&self) -> bool {
        false
    }

    /// The model's servers answer from their start.
    fn hangs_at_start(&self) -> bool {
        false
    }

    fn start_blocker(&self) -> Option<&str> {
        (self.network.now() < self.may_start_at).then_some("the server has just ended")
    }

    fn kill_server(&mut self) {
        self.network.model().end_server(self.network.pod, false);
    }

    async fn stop_server(&mut self, _: Option<&Info>) -> bool {
        let (network, pod) = (&self.network, self.network.pod);
        let pause = ["CLIENT", "PAUSE", "3600000", "WRITE"];
        if network.model().execute(pod, &pause).is_ok() {
            network.within(SHUTDOWN_TIMEOUT, network.until(|model| model.are_replicas_current(pod))).await;
        }
        let is_clean = network.model().process(pod).is_some();
        network.model().end_server(pod, true);
        self.take_exit();
        is_clean
    }

    /// The model's files are never damaged.
    fn damaged_file(&self) -> Option<String> {
        None
    }

    fn record(&mut self, position: Position, _: &str) {
        self.network.model().record(self.network.pod, position);
    }

    async fn flush_record(&mut self) -> Result<()> {
        self.network.call(async { Ok(()) }).await
    }

    /// No promise that the simulation checks depends on that copy.
    fn keep_diverged_copy(&mut self, _: u64) -> Result<()> {
        Ok(())
    }
}
