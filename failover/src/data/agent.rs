//! The loop of a data pod's agent. It does one thing at a time, so a handover never races with the pod's other steps.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use redisop_protocol::names::REDIS_PORT;
use redisop_protocol::peer_reports::PeerReports;
use redisop_protocol::report::Position;
use redisop_protocol::request::Refusal;
use redisop_protocol::requests::Announcement;
use redisop_protocol::site::TUNNEL;
use tracing::{info, warn};

use super::DataState;
use super::host::DataHost;
use super::steps::DataStep;
use crate::ballot::Ballot;
use crate::handover::ShutdownStep;
use crate::io::Network;
use crate::local_server;

/// How often a master looks after its fence while it waits for others.
pub(super) const RECONCILE_INTERVAL: Duration = Duration::from_millis(100);

/// Runs the protocols of one data pod of a `Redis`.
///
/// The caller runs [`Self::turn`] whenever a report has changed or a tick has passed, and passes on requests and
/// signals between turns.
pub struct DataAgent<H> {
    pub state: DataState,
    pub host: H,
    pub(super) ballot: Ballot,
}

impl<H: DataHost> DataAgent<H> {
    /// Returns the agent of a pod whose server has not been started.
    pub fn new(host: H) -> Self {
        Self { state: DataState::new(host.member().ip, host.stored_position()), host, ballot: Ballot::default() }
    }

    /// Does all that is due. Returns false once the pod may stop, and [`Self::shut_down`] is next.
    pub async fn turn(&mut self) -> bool {
        self.reconcile().await;
        self.replace_lost_master().await;
        if !self.state.is_stopping() {
            return true;
        }
        let step = self.state.shutdown_step(&self.host.network().peers(), self.now());
        if step == Some(ShutdownStep::HandOver) {
            self.hand_over_to_stop().await;
        }
        step != Some(ShutdownStep::Exit)
    }

    /// Notes that the server has exited, or that the files of a stopped one have changed.
    pub fn note_exit(&mut self) {
        self.state.note_exit(self.host.stored_position());
        self.host.publish(&self.state);
    }

    /// Notes another pod's handover. Before this returns, a replica that is not the target gets a worse priority.
    pub async fn accept_announcement(&mut self, handover: Announcement) -> Result<(), Refusal> {
        let outcome = self.state.expect(handover, self.now());
        self.reconcile().await;
        outcome
    }

    /// Reads the server and the peer reports, and takes the steps that are due. Returns the reports that it used.
    pub async fn reconcile(&mut self) -> Arc<PeerReports> {
        let (peers, me) = (self.observe().await, self.state.me);
        // Without another master, this server may be needed as one.
        if self.state.listener.is_due_to_open(self.now()) || peers.master().is_none_or(|master| master.ip == me) {
            self.open_listener().await;
        }
        self.host.follow_source(&mut self.state, &peers).await;
        for step in self.state.steps(&peers, self.now()) {
            let outcome = self.take(&step).await.inspect_err(|error| warn!(?step, "a step failed: {error:#}"));
            self.state.note_outcome(&step, outcome.is_ok());
        }
        self.host.publish(&self.state);
        peers
    }

    /// Refuses writes, lets the server wait for its replicas and save, and records exactly how far the data reaches.
    pub async fn shut_down(&mut self) {
        let is_paused = local_server::pause_to_stop(&mut self.host, self.state.is_master()).await;
        self.observe().await;
        let exact = is_paused || !self.state.is_master();
        self.state.master_epoch = None;
        self.host.publish(&self.state);

        let is_saved = self.host.stop_server(self.state.server.running()).await && self.host.settings().persists;
        if is_saved && let Some((position, replication_id)) = self.state.live_position() {
            self.host.record(Position { exact, ..position }, replication_id);
        }
        let _ = self.host.flush_record().await;
    }

    pub(super) fn now(&self) -> Instant {
        self.host.network().now()
    }

    /// Reads the server and the peer reports, updates the state, and publishes the pod's report.
    pub(super) async fn observe(&mut self) -> Arc<PeerReports> {
        let peers = self.host.take_peers();
        if self.host.is_running() {
            let reading = local_server::read(&mut self.host, self.state.server.clone(), |host| {
                self.state.load.note_no_answer(host.is_computing(), host.network().now());
                host.publish(&self.state);
            })
            .await;
            self.state.load.note(&reading, self.now());
            self.state.server = reading.server;
            if self.state.server.running().is_some() {
                self.host.sync_access().await;
            }
        }
        self.state.masters_lease = self.host.masters_lease();
        self.state.update(&peers, self.host.settings(), self.now());
        self.host.publish(&self.state);
        if let Some((position, replication_id)) = self.state.to_record().filter(|_| self.host.settings().persists) {
            self.host.record(position, replication_id);
        }
        peers
    }

    pub(super) async fn open_listener(&mut self) {
        if self.state.listener.is_closed()
            && self.state.server.running().is_some()
            && let Err(error) = self.state.listener.open(&mut self.host).await
        {
            warn!(%error, "cannot accept connections again yet");
        }
    }

    pub(super) async fn start_server(&mut self, master: Option<IpAddr>) {
        self.state.note_start(self.host.start_server(master).await);
    }

    pub(super) async fn follow(&mut self, master: IpAddr) -> Result<()> {
        info!(%master, "replicating from another master");
        self.host.prepare_link(master).await?;
        let port = if master == TUNNEL.ip() { TUNNEL.port() } else { REDIS_PORT };
        self.host.run(&["REPLICAOF", &master.to_string(), &port.to_string()]).await
    }

    async fn take(&mut self, step: &DataStep) -> Result<()> {
        match step {
            DataStep::KeepFenced(reason) => self.state.server = local_server::waiting(&self.host, reason),
            DataStep::StartFollowing(master) => self.start_server(Some(*master)).await,
            DataStep::Follow(master) => self.follow(*master).await?,
            DataStep::SetPriority(priority) => {
                self.host.run(&["CONFIG", "SET", "replica-priority", &priority.to_string()]).await?;
            }
            DataStep::SetFence(replicas) => {
                info!(replicas, "setting min-replicas-to-write, so that a master that is cut off refuses writes");
                self.host.run(&["CONFIG", "SET", "min-replicas-to-write", &replicas.to_string()]).await?;
            }
            DataStep::AbortFailover => self.host.run(&["FAILOVER", "ABORT"]).await?,
            DataStep::CloseClients => {
                for user in self.host.client_users() {
                    self.host.run(&["CLIENT", "KILL", "USER", &user]).await?;
                }
            }
            DataStep::KeepCopy(step) => local_server::keep_copy(&mut self.host, *step).await?,
            DataStep::KillServer => local_server::kill_busy(&mut self.host),
        }
        Ok(())
    }
}
