//! A pod that runs a Redis or Valkey server: its process, its volume, its settings and its report.
//!
//! This is what a `Redis` and a `RedisCluster` have in common. [`crate::data`] and [`crate::cluster`] add the rest.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use nix::sys::signal::Signal;
use redisop_client::server::{Server, ServerError};
use redisop_failover::io::{Host, Reading};
use redisop_protocol::cluster::view::NodeReport;
use redisop_protocol::info::Info;
use redisop_protocol::peer_reports::PeerReports;
use redisop_protocol::process::Process;
use redisop_protocol::report::{DataReport, Detail, DiskReport, Position, SettingsReport};
use redisop_protocol::request::Refusal;
use redisop_protocol::requests::Member;
use redisop_protocol::settings::Settings;
use redisop_protocol::transfer::Transfer;
use tracing::warn;

use crate::access_sync::AccessSync;
use crate::acl::ServerRole;
use crate::local::LocalServer;
use crate::network::PodNetwork;
use crate::pod::Pod;
use crate::process::Supervisor;
use crate::publisher::Publisher;
use crate::storage::directory::DataDirectory;
use crate::storage::tuning::Tuner;
use crate::tls_switch::TlsSwitch;
use crate::transfer::Transfers;

/// How often the agent reads a server on which no change is expected.
pub const TICK: Duration = Duration::from_millis(500);
/// The shorter tick while the server starts, loads or syncs, while its role is in doubt, or while the pod stops.
pub const QUICK_TICK: Duration = Duration::from_millis(50);

/// The pod's server, with its volume, settings and report. `K` has what only a `Redis` or only a `RedisCluster` needs.
pub struct ServerHost<K> {
    pub pod: Pod,
    pub network: PodNetwork,
    pub directory: DataDirectory,
    pub disk: DiskReport,
    pub child: Supervisor,
    pub server: LocalServer,
    pub tuner: Tuner,
    pub access_sync: AccessSync,
    pub tls_switch: TlsSwitch,
    pub transfers: Transfers,
    pub publisher: Publisher,
    pub kind: K,
}

impl<K> ServerHost<K> {
    /// Returns a host whose server has not been started. Its report is empty until the first [`Self::publish_report`].
    pub fn new(pod: Pod, role: ServerRole, directory: DataDirectory, network: PodNetwork, kind: K) -> Self {
        Self {
            disk: directory.report(),
            child: Supervisor::default(),
            server: LocalServer::new(redisop_protocol::names::REDIS_PORT, &pod),
            tuner: Tuner::new(&directory),
            access_sync: AccessSync::new(role),
            tls_switch: TlsSwitch::default(),
            transfers: Transfers::default(),
            publisher: Publisher::new(&pod, Detail::Redis(DataReport::new(Process::Starting, None))),
            pod,
            network,
            directory,
            kind,
        }
    }

    /// Publishes this report, after adding the state of the volume, the backups and the settings.
    pub fn publish_report(&self, report: DataReport, is_ready: bool, is_stopping: bool) {
        let mut access = self.access_sync.report(&self.pod, self.child.is_running());
        access.rejected.extend(self.tls_switch.rejection.clone());
        let mut settings = SettingsReport { access: Some(access), ..self.tuner.report() };
        settings.needs_restart.extend(self.tls_switch.has_switched.then(|| "tls".to_owned()));
        let report = DataReport { disk: self.disk.clone(), transfer: self.transfers.report(), ..report };
        self.publisher.publish(Detail::Redis(report), settings, is_ready, is_stopping);
    }

    /// Forgets what the last server was given. The next one starts with TLS if the instance has it by now.
    pub fn note_start(&mut self, role: ServerRole) {
        if let Err(error) = self.pod.prepare_start() {
            warn!("cannot switch to TLS: {error:#}");
        }
        self.tls_switch = TlsSwitch::default();
        self.access_sync.note_start(&self.pod, role);
    }

    /// Switches the running server to TLS, if the instance has been given that. Returns true if it has just switched.
    pub async fn switch_to_tls(&mut self) -> bool {
        if !self.pod.awaits_tls() {
            return false;
        }
        let peers = self.network.peers.borrow().clone();
        if let Err(error) = self.tls_switch.advance(&mut self.pod, &mut self.server, &peers).await {
            warn!("cannot switch to TLS: {error:#}");
        }
        self.access_sync.note_tls(&self.pod);
        self.tls_switch.has_switched
    }

    /// Tries changed settings on a scratch server, and kills a server that hangs at its start with outdated settings.
    pub async fn vet_settings(&mut self, is_ready: bool) {
        self.tuner.vet(&self.pod).await;
        if self.server.hangs_at_start() && self.tuner.has_started_with_others(&self.pod) {
            self.kill_server();
        }
        if is_ready {
            self.directory.note_serving();
        }
    }

    /// Gives the running server the settings that have been vetted.
    pub async fn apply_settings(&mut self, info: &Info) {
        if let Err(error) = self.tuner.tune(&self.pod, &mut self.server, info, &self.directory).await {
            warn!("cannot change the settings: {error:#}");
        }
    }

    /// Reads the volume again. Returns true if a stopped server would now start from other files: a backup was fetched,
    /// or damaged data was found or set aside.
    pub fn have_files_changed(&mut self) -> bool {
        let before = std::mem::replace(&mut self.disk, self.directory.report());
        let has_changed = self.disk.fetched != before.fetched || self.disk.damaged_file != before.damaged_file;
        has_changed && !self.child.is_running()
    }

    /// Starts the work on a backup that the controller has asked for.
    pub fn start_transfer(&mut self, request: Transfer) -> Result<(), Refusal> {
        let may_fetch = !self.child.is_running() && self.directory.is_empty(self.pod.settings.persists);
        self.transfers.start(request, &self.pod, may_fetch)
    }

    async fn query_state(&mut self) -> Result<(Info, Option<NodeReport>), ServerError> {
        let server = self.server.connection().await?;
        if self.pod.settings.instance.kind.is_redis() {
            return Ok((server.info().await?, None));
        }
        server.cluster_state().await.map(|(info, node)| (info, Some(node)))
    }
}

impl<K> Host for ServerHost<K> {
    type Connection = Server;
    type Network = PodNetwork;

    fn network(&self) -> &PodNetwork {
        &self.network
    }

    fn member(&self) -> Member {
        self.pod.member()
    }

    fn settings(&self) -> &Settings {
        &self.pod.settings
    }

    fn take_peers(&mut self) -> Arc<PeerReports> {
        Arc::new(self.network.peers.borrow_and_update().clone())
    }

    async fn server(&mut self) -> Result<&mut Server> {
        Ok(self.server.connection().await?)
    }

    fn set_server_timeout(&mut self, time_limit: Duration) {
        self.server.set_timeout(time_limit);
    }

    async fn read_server(&mut self, before: &Process<Info>) -> Reading {
        let (info, node) = match self.query_state().await {
            Ok((info, node)) => (Ok(info), node),
            Err(error) => (Err(error), None),
        };
        let is_busy = info.as_ref().is_err_and(|error| error.is_busy() || self.child.is_computing());
        Reading { server: self.server.process(info, before), node, is_busy }
    }

    async fn sync_access(&mut self) {
        self.access_sync.reconcile(&self.pod, &mut self.server).await;
    }

    fn is_running(&self) -> bool {
        self.child.is_running()
    }

    fn has_exited(&mut self) -> bool {
        self.child.has_exited()
    }

    fn is_computing(&self) -> bool {
        self.child.is_computing()
    }

    fn hangs_at_start(&self) -> bool {
        self.server.hangs_at_start()
    }

    fn start_blocker(&self) -> Option<&str> {
        self.child.start_blocker()
    }

    fn kill_server(&mut self) {
        self.child.signal(Signal::SIGKILL);
    }

    async fn stop_server(&mut self, last_reading: Option<&Info>) -> bool {
        if let Some(info) = last_reading {
            self.tuner.abandon_switch(&mut self.server, info, &self.directory).await;
        }
        let is_clean = self.child.stop().await;
        self.server.disconnect();
        is_clean
    }

    fn damaged_file(&self) -> Option<String> {
        self.directory.damage.damaged_file().map(|file| file.display().to_string())
    }

    fn record(&mut self, position: Position, replication_id: &str) {
        self.directory.record(position, replication_id);
    }

    async fn flush_record(&mut self) -> Result<()> {
        self.directory.flush().await
    }

    fn keep_diverged_copy(&mut self, epoch: u64) -> Result<()> {
        self.directory.keep_diverged(epoch)
    }
}
