//! The loop of a cluster pod's agent. It does one thing at a time, except that a move of slots runs beside it.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use redisop_protocol::cluster::view::{NodeId, Place};
use redisop_protocol::internal_passwords::shard_user;
use redisop_protocol::names::REDIS_PORT;
use redisop_protocol::peer_reports::PeerReports;
use redisop_protocol::process::Process;
use redisop_protocol::report::{FENCE_SHUT, Position};
use redisop_protocol::version::AtomicMigration;
use tracing::{info, warn};

use super::first_slots::{Change, FirstSlots, LEAST_DELAY};
use super::host::{NodeConnection, NodeHost, ProvenNode};
use super::moves::{MoveRunner, Moves};
use super::slot_move::PEER_TIMEOUT;
use super::{NodeState, NodeStep, Switches};
use crate::handover::ShutdownStep;
use crate::io::{Connection, Network};
use crate::local_server;

/// Runs the protocols of one pod of a `RedisCluster`.
///
/// The caller runs [`Self::turn`] whenever a report has changed or a tick has passed, and passes on requests and
/// signals between turns. It also waits for [`Moves::ended`].
pub struct NodeAgent<H: NodeHost> {
    pub state: NodeState,
    pub host: H,
    pub moves: Moves<H>,
    pub(super) first_slots: FirstSlots,
}

impl<H: NodeHost> NodeAgent<H> {
    /// Returns the agent of a pod whose server has not been started, and the runner of its slot moves.
    pub fn new(place: Place, host: H) -> Result<(Self, MoveRunner<H>)> {
        let state = NodeState::new(place, host.stored_files()?, host.network().now());
        let (moves, runner) = Moves::new();
        Ok((Self { state, host, moves, first_slots: FirstSlots::Done }, runner))
    }

    /// Does all that is due. Returns false once the pod may stop, and [`Self::shut_down`] is next.
    pub async fn turn(&mut self) -> bool {
        let peers = self.reconcile().await;
        let step = self.state.shutdown_step(&peers, self.now());
        if step == Some(ShutdownStep::HandOver) {
            self.hand_over_to_stop().await;
        }
        step != Some(ShutdownStep::Exit)
    }

    /// Notes that the server has exited, or that the files of a stopped one have changed.
    pub fn note_exit(&mut self) -> Result<()> {
        self.moves.abort();
        self.first_slots = FirstSlots::Done;
        self.state.note_exit(self.host.stored_files()?, self.now());
        self.host.publish(&self.state);
        Ok(())
    }

    /// Refuses writes, lets the server wait for its replicas and save, and records how far the data reaches.
    pub async fn shut_down(&mut self) {
        self.moves.abort();
        let is_paused = local_server::pause_to_stop(&mut self.host, self.state.master_epoch().is_some()).await;
        self.observe().await;
        let last_reading = self.state.server.running();
        if self.host.stop_server(last_reading).await && is_paused && self.host.settings().persists {
            let offset = last_reading.map_or(0, |info| info.offset);
            self.host.record(Position { epoch: 0, offset, as_master: true, exact: true }, "");
        }
        if self.state.holds_nothing() {
            // The shard may be being removed, and the others ban a forgotten node's id for a minute.
            self.host.forget_identity();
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
            if let Some(node) = reading.node {
                self.state.note_reading(node);
                self.host.sync_access().await;
            }
        }
        self.state.update(&peers, self.host.settings(), self.now());
        self.host.publish(&self.state);
        peers
    }

    /// Calls [`Self::observe`], and takes the steps that are due. Returns the peer reports that it used.
    pub(super) async fn reconcile(&mut self) -> Arc<PeerReports> {
        let peers = self.observe().await;
        if let Err(error) = self.serve_first_slots_soon().await {
            warn!("cannot change the node timeout: {error:#}");
        }
        for step in self.state.steps(&peers, self.now()) {
            let outcome = self.take(&step).await.inspect_err(|error| warn!(?step, "a step failed: {error:#}"));
            self.state.note_outcome(&step, outcome.is_ok(), self.now());
        }
        self.host.publish(&self.state);
        peers
    }

    async fn serve_first_slots_soon(&mut self) -> Result<()> {
        let Some(change) = self.first_slots.advance(self.state.node.is_serving, self.host.network().now()) else {
            return Ok(());
        };
        let timeout = match change {
            Change::Lower => LEAST_DELAY,
            Change::Restore => self.host.settings().node_timeout.unwrap_or_default(),
        };
        self.host.run(&["CONFIG", "SET", "cluster-node-timeout", &timeout.as_millis().to_string()]).await?;
        if change == Change::Restore {
            self.first_slots = FirstSlots::Done;
        }
        Ok(())
    }

    pub(super) async fn take(&mut self, step: &NodeStep) -> Result<()> {
        match step {
            NodeStep::KeepFenced(reason) => self.state.server = local_server::waiting(&self.host, reason),
            NodeStep::Start(_) if self.host.settings().awaits_backup => {
                self.state.server = Process::Waiting { reason: "it waits for its backup".to_owned() };
            }
            NodeStep::Start(_) if self.host.damaged_file().is_some() => {
                self.state.server = Process::Waiting { reason: "one of its files is damaged".to_owned() };
            }
            NodeStep::Start(start) => self.state.server = self.host.start_server(&self.state.node.view.id, start).await,
            NodeStep::KillServer => local_server::kill_busy(&mut self.host),
            NodeStep::Set(switches) => self.set_switches(*switches).await?,
            NodeStep::Meet(id, ip) => {
                // `CLUSTER MEET` trusts whoever answers, so the server at the address must first prove its id.
                self.connect_to(id, *ip, PEER_TIMEOUT).await?;
                self.host.run(&["CLUSTER", "MEET", &ip.to_string(), &REDIS_PORT.to_string()]).await?;
            }
            NodeStep::Probe(id, ip) => drop(self.connect_to(id, *ip, PEER_TIMEOUT).await?),
            NodeStep::RequestTakeover(id, ip) => {
                warn!(replica = %ip, "no client or replica can connect to the server; telling the replica to take over");
                let mut replica = self.connect_to(id, *ip, PEER_TIMEOUT).await?;
                // The command may arrive even if its reply does not.
                self.state.note_unconfirmed_takeover(self.now());
                replica.server.run(&["CLUSTER", "FAILOVER", "TAKEOVER"]).await?;
            }
            NodeStep::Follow(master) => {
                info!(%master, "replicating from the shard's master");
                self.host.run(&["CLUSTER", "REPLICATE", master.as_str()]).await?;
            }
            NodeStep::Restart => {
                info!("another pod has the shard's slots; restarting as its replica");
                self.host.stop_server(None).await;
                self.note_exit()?;
            }
            NodeStep::Promote => {
                info!("the master has exited; asking for the masters' votes");
                self.host.run(&["CLUSTER", "FAILOVER", "FORCE"]).await?;
            }
            NodeStep::RaiseEpoch(reason) => {
                info!("{reason}; raising the epoch");
                self.host.run(&["CLUSTER", "BUMPEPOCH"]).await?;
            }
            NodeStep::Resume { slots, to } => self.resume_move(slots.clone(), *to).await?,
            NodeStep::Recover { to } => self.recover_move(*to).await?,
            NodeStep::KeepCopy(step) => local_server::keep_copy(&mut self.host, *step).await?,
            NodeStep::Close(slots) => self.host.server().await?.set_slots(slots, &["STABLE"]).await?,
        }
        Ok(())
    }

    async fn set_switches(&mut self, switches: Switches) -> Result<()> {
        let shard = self.state.place.shard;
        let (replicas_user, master_user) = (shard_user(shard), switches.master_user(shard));
        let fence = if switches.is_fenced { FENCE_SHUT } else { 0 }.to_string();
        let no_failover = if switches.may_fail_over { "no" } else { "yes" };
        let mut commands = vec![];
        // Behind a closed fence, Redis would refuse each imported key with `NOREPLICAS`, and still take the slots.
        if switches.is_fenced && self.state.is_master() && self.state.migration() == Some(AtomicMigration::TargetPulls)
        {
            commands.push(vec!["CLUSTER", "MIGRATION", "CANCEL", "ALL"]);
        }
        commands.push(vec!["ACL", "SETUSER", &replicas_user, if switches.feeds_replicas { "on" } else { "off" }]);
        let settings = [
            ["min-replicas-to-write", &fence],
            ["cluster-replica-no-failover", no_failover],
            ["masteruser", &master_user],
        ];
        commands.push([&["CONFIG", "SET"], settings.as_flattened()].concat());
        self.host.server().await?.run_all(&commands).await
    }

    /// Connects to a node, and checks that it has this id. `time_limit` is for the later calls.
    pub(super) async fn connect_to(
        &self,
        id: &NodeId,
        ip: IpAddr,
        time_limit: Duration,
    ) -> Result<ProvenNode<H::Connection>> {
        let network = self.host.network();
        let connect = async {
            let mut server = network.connect(ip, time_limit).await?;
            ensure!(server.node_id().await? == id.as_str(), "another node answers at {ip}");
            Ok(ProvenNode { id: id.clone(), server })
        };
        network.within(PEER_TIMEOUT, connect).await.with_context(|| format!("{ip} does not answer"))?
    }
}
