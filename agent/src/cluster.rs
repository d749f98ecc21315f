//! The agent of a cluster's pod. One loop does everything in turn, but for the move of slots, which runs beside it.

pub mod bus;
mod config;
mod handover;
pub mod identity;
mod mover;
mod opening;
mod orders;
mod time_series;

use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use nix::sys::signal::Signal;
use redis::cmd;
use redisop_client::agent::AgentClient;
use redisop_client::server::Server;
use redisop_failover::cluster::{NodeState, NodeStep, ShutdownStep, Start};
use redisop_failover::diverged_copy::CopyStep;
use redisop_protocol::cluster::orders::Order;
use redisop_protocol::cluster::view::{NodeId, Place};
use redisop_protocol::memory::MAXMEMORY_CLIENTS;
use redisop_protocol::names::{Component, REDIS_PORT};
use redisop_protocol::peer_reports::PeerReports;
use redisop_protocol::process::Process;
use redisop_protocol::report::{DataReport, Detail, DiskReport, FENCE_SHUT, HandoverEnd, Position, SettingsReport};
use redisop_protocol::request::Refusal;
use redisop_protocol::requests::{HandOver, Promote};
use redisop_protocol::settings::DATA_DIR;
use redisop_protocol::transfer::Transfer;
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;
use tracing::{info, warn};

use self::mover::Mover;
use self::opening::{Change, Opening};
use self::time_series::TimeSeriesTopology;
use crate::access_sync::AccessSync;
use crate::acl::{self, Host};
use crate::data::directory::DataDirectory;
use crate::data::tuning::Tuner;
use crate::http::{self, Call, Endpoints};
use crate::local::{LocalServer, SLOW_ANSWER, is_busy_reply};
use crate::peer_watcher::{self, Polling};
use crate::pod::Pod;
use crate::process::{StopSignals, Supervisor};
use crate::publisher::Publisher;
use crate::transfer::Transfers;

const TICK: Duration = Duration::from_millis(500);
const QUICK_TICK: Duration = Duration::from_millis(50);
const PEER_TIMEOUT: Duration = Duration::from_millis(500);
/// Each pod is asked at least this often, and in a large cluster less often, since each answer lists every node.
const LEAST_POLL: Duration = Duration::from_secs(2);
const POLL_FOR_EACH_POD: Duration = Duration::from_millis(150);

enum Command {
    HandOver(Call<HandOver>),
    Promote(Call<Promote>),
    Transfer(Call<Transfer>),
    Order(Call<Order>),
}

struct Agent {
    pod: Pod,
    place: Place,
    state: NodeState,
    directory: DataDirectory,
    disk: DiskReport,
    child: Supervisor,
    server: LocalServer,
    peers: watch::Receiver<PeerReports>,
    mover: Mover,
    opening: Opening,
    last_handover: Option<HandoverEnd>,
    /// `maxmemory-clients` is off while slots are imported.
    is_client_limit_lifted: bool,
    time_series: TimeSeriesTopology,
    tuner: Tuner,
    access_sync: AccessSync,
    transfers: Transfers,
    publisher: Publisher,
}

pub async fn run(pod: Pod) -> anyhow::Result<()> {
    let name = pod.settings.instance.clone();
    let (shard, ordinal) = name.place(&pod.name).context("the pod's name is not that of a shard's pod")?;
    let (place, directory) = (Place { shard, ordinal }, DataDirectory::open(DATA_DIR.into()).await?);
    let mut stop = StopSignals::listen()?;
    let token = pod.token();
    let files = identity::read(&directory, place, pod.settings.persists)?;
    pod.peer_hints.set(files.view.nodes.values().filter_map(|node| node.ip).collect());
    let state = NodeState::new(place, files, Instant::now());
    let publisher = Publisher::new(&pod, Detail::Redis(state.report()));

    let (queue, mut commands) = mpsc::channel(8);
    let requests = http::route(&token, &queue, Command::HandOver)
        .merge(http::route(&token, &queue, Command::Promote))
        .merge(http::route(&token, &queue, Command::Transfer))
        .merge(http::route(&token, &queue, Command::Order));
    let server = LocalServer::new(REDIS_PORT, &pod);
    http::serve(pod.ip, &publisher, Endpoints::of(&pod, &server, requests)).await?;
    let poll = watch::Sender::new(Polling::every(LEAST_POLL));
    let services = vec![name.of(Component::Redis)];
    let peers = peer_watcher::start_with(&pod, services, &AgentClient::default(), poll.subscribe());

    let (child, access_sync) = (Supervisor::default(), AccessSync::new(Host::ClusterNode));
    let (tuner, disk, mover, last_handover) = (Tuner::new(&directory), directory.report(), Mover::default(), None);
    let mut agent = Agent {
        pod,
        place,
        state,
        directory,
        disk,
        child,
        server,
        peers,
        mover,
        opening: Opening::Done,
        last_handover,
        is_client_limit_lifted: false,
        time_series: TimeSeriesTopology::default(),
        tuner,
        access_sync,
        transfers: Transfers::default(),
        publisher,
    };
    loop {
        let peers = agent.reconcile().await;
        agent.tune().await;
        match agent.state.shutdown_step(&peers, Instant::now()) {
            Some(ShutdownStep::Exit) => break,
            Some(ShutdownStep::HandOver) => agent.hand_over_to_stop().await,
            Some(ShutdownStep::Wait) | None => {}
        }
        if agent.pod.reload_if_due() {
            agent.look_at_disk(&peers)?;
            poll.send_replace(Polling::every(LEAST_POLL.max(POLL_FOR_EACH_POD * peers.reports().count() as u32)));
        }
        // A master that is cut off has a quarter of the timeout to notice, and to close its fence.
        let tick = TICK.min(config::node_timeout(&agent.pod) / 8);
        tokio::select! {
            biased;
            _ = agent.child.exited() => agent.note_exit()?,
            () = stop.received() => agent.state.begin_stopping(Instant::now()),
            Some(command) = commands.recv() => agent.handle(command).await,
            outcome = agent.mover.ended() => {
                (agent.state.node.moving_to, agent.state.node.move_failure) = (None, outcome.err());
            }
            _ = agent.peers.changed() => {}
            () = tokio::time::sleep(if agent.state.is_at_rest(&peers) { tick } else { QUICK_TICK }) => {}
        }
    }
    drop(commands);
    agent.transfers.stop().await;
    agent.shut_down().await;
    Ok(())
}

impl Agent {
    /// Reads the server and the picture, and tells everyone what follows.
    async fn observe(&mut self) -> PeerReports {
        let peers = self.peers.borrow_and_update().clone();
        if self.child.is_running() {
            self.read_server().await;
        }
        self.state.update(&peers, &self.pod.settings, Instant::now());
        self.publish();
        peers
    }

    async fn read_server(&mut self) {
        let reading = match timeout(SLOW_ANSWER, async { self.server.connection().await?.cluster_state().await }).await
        {
            Ok(reading) => reading,
            Err(_) => {
                self.state.load.note_no_answer(self.child.is_computing(), Instant::now());
                self.publish();
                async { self.server.connection().await?.cluster_state().await }.await
            }
        };
        let info = reading.map(|(info, node)| {
            self.state.note_reading(node);
            info
        });
        let says_busy = is_busy_reply(&info);
        self.state.server = self.server.process(info, &self.state.server);
        match self.state.server.running() {
            Some(info) => {
                self.state.load.note_reading(info, Instant::now());
                self.access_sync.reconcile(&self.pod, &mut self.server).await;
            }
            None if self.state.server == Process::Starting => {}
            None => self.state.load.note_no_answer(says_busy || self.child.is_computing(), Instant::now()),
        }
    }

    fn publish(&self) {
        let access = self.access_sync.report(&self.pod, self.child.is_running());
        let settings = SettingsReport { access, ..self.tuner.report() };
        let report = DataReport {
            disk: self.disk.clone(),
            transfer: self.transfers.report(),
            last_handover: self.last_handover,
            ..self.state.report()
        };
        self.publisher.publish(Detail::Redis(report), settings, self.state.is_ready(), self.state.is_stopping());
    }

    async fn reconcile(&mut self) -> PeerReports {
        let peers = self.observe().await;
        if let Err(error) = self.open().await {
            warn!("cannot change the node timeout: {error:#}");
        }
        for step in self.state.steps(&peers, Instant::now()) {
            let outcome = self.take(&step).await.inspect_err(|error| warn!(?step, "a step failed: {error:#}"));
            self.state.note_outcome(&step, outcome.is_ok(), Instant::now());
        }
        self.publish();
        peers
    }

    async fn open(&mut self) -> anyhow::Result<()> {
        match self.opening.advance(self.state.node.is_serving, Instant::now()) {
            Some(Change::Lower) => config::set_node_timeout(&mut self.server, opening::LEAST_DELAY).await?,
            Some(Change::Restore) => {
                config::set_node_timeout(&mut self.server, config::node_timeout(&self.pod)).await?;
                self.opening = Opening::Done;
            }
            None => {}
        }
        Ok(())
    }

    async fn tune(&mut self) {
        self.tuner.vet(&self.pod).await;
        if self.server.hangs_at_start() && self.tuner.has_started_with_others(&self.pod) {
            self.child.signal(Signal::SIGKILL);
        }
        if let Err(error) = self.lift_client_limit_for_imports().await {
            warn!("cannot change {MAXMEMORY_CLIENTS}: {error:#}");
        }
        if self.state.is_ready() {
            self.directory.note_serving();
        }
        if let Some(info) = self.state.server.running().filter(|_| !self.state.is_stopping()) {
            let tune = async {
                self.time_series.refresh(&self.state.node.view, &mut self.server).await?;
                config::keep_node_timeout(&self.pod, &self.tuner.report(), &mut self.server).await?;
                self.tuner.tune(&self.pod, &mut self.server, info, &self.directory).await
            };
            if let Err(error) = tune.await {
                warn!("cannot change the settings: {error:#}");
            }
            self.publish();
        }
    }

    /// `MIGRATE` sends a key as one command of an ordinary client, so a key above the limit could never move.
    async fn lift_client_limit_for_imports(&mut self) -> anyhow::Result<()> {
        let is_importing = !self.state.node.view.importing.is_empty();
        if is_importing != self.is_client_limit_lifted && self.state.server.running().is_some() {
            self.is_client_limit_lifted = is_importing;
            if let Some(limit) = self.pod.server_config().get(MAXMEMORY_CLIENTS).and_then(|lines| lines.last()) {
                self.server.run(&["CONFIG", "SET", MAXMEMORY_CLIENTS, if is_importing { "0" } else { limit }]).await?;
            }
        }
        Ok(())
    }

    async fn take(&mut self, step: &NodeStep) -> anyhow::Result<()> {
        match step {
            NodeStep::KeepFenced(reason) => {
                self.state.server =
                    Process::Waiting { reason: self.child.start_blocker().unwrap_or(reason).to_owned() };
            }
            NodeStep::Start(_) if self.pod.settings.awaits_backup => {
                self.state.server = Process::Waiting { reason: "it waits for its backup".to_owned() };
            }
            NodeStep::Start(_) if self.directory.damage.damaged_file().is_some() => {
                self.state.server = Process::Waiting { reason: "one of its files is damaged".to_owned() };
            }
            NodeStep::Start(start) => self.start(start).await,
            NodeStep::KillServer => {
                warn!("killing the busy server, since another pod is the master or can become it");
                self.child.signal(Signal::SIGKILL);
            }
            NodeStep::Set(switches) => {
                let mut commands = redis::pipe();
                if switches.is_fenced && self.state.server.running().is_some_and(mover::may_be_importing) {
                    commands.cmd("CLUSTER").arg("MIGRATION").arg("CANCEL").arg("ALL");
                }
                commands.cmd("ACL").arg("SETUSER").arg(acl::shard_user(self.place.shard));
                commands.arg(if switches.feeds_replicas { "on" } else { "off" });
                commands.cmd("CONFIG").arg("SET").arg("min-replicas-to-write");
                commands.arg(if switches.is_fenced { FENCE_SHUT } else { 0 }).arg("cluster-replica-no-failover");
                commands.arg(if switches.may_fail_over { "no" } else { "yes" });
                commands.arg("masteruser").arg(config::master_user(self.place.shard, *switches));
                self.server.connection().await?.pipeline::<()>(&commands).await?;
            }
            NodeStep::Meet(id, ip) => {
                // The bus trusts any meeting, so the address must first prove whose it is.
                drop(self.connect_to(id, *ip, PEER_TIMEOUT).await?);
                self.server.run(&["CLUSTER", "MEET", &ip.to_string(), &REDIS_PORT.to_string()]).await?;
            }
            NodeStep::Probe(id, ip) => drop(self.connect_to(id, *ip, PEER_TIMEOUT).await?),
            NodeStep::RequestTakeover(id, ip) => {
                warn!(replica = %ip, "no client or replica can connect to the server; telling the replica to take over");
                let mut replica = self.connect_to(id, *ip, PEER_TIMEOUT).await?;
                // The command may arrive even if its reply does not.
                self.state.note_unconfirmed_takeover(Instant::now());
                replica.run(&["CLUSTER", "FAILOVER", "TAKEOVER"]).await?;
            }
            NodeStep::Follow(master) => {
                info!(%master, "following the shard's master");
                self.server.run(&["CLUSTER", "REPLICATE", master.as_str()]).await?;
            }
            NodeStep::Restart => {
                info!("another pod has the shard's slots; restarting as its replica");
                self.child.stop().await;
                self.note_exit()?;
            }
            NodeStep::Promote => {
                info!("the master has exited; asking for the masters' votes");
                self.server.run(&["CLUSTER", "FAILOVER", "FORCE"]).await?;
            }
            NodeStep::RaiseEpoch => {
                info!("the target of a move was replaced; raising the epoch above any claim that it has left");
                self.server.run(&["CLUSTER", "BUMPEPOCH"]).await?;
            }
            NodeStep::Resume { slots, to } => self.start_move(slots.clone(), *to, true).await?,
            NodeStep::Recover { to } => self.recover_move(*to).await?,
            NodeStep::KeepCopy(CopyStep::TakeSnapshot) => self.server.run(&["BGSAVE"]).await?,
            NodeStep::KeepCopy(CopyStep::KeepFiles(epoch)) => self.directory.keep_diverged(*epoch)?,
            NodeStep::Close(slots) => {
                self.server.connection().await?.pipeline::<()>(&mover::set_slots(slots, &["STABLE"])).await?
            }
        }
        Ok(())
    }

    /// To a node, which has proved its id under the internal credential.
    async fn connect_to(&self, id: &NodeId, ip: IpAddr, time_limit: Duration) -> anyhow::Result<Server> {
        let connect = async {
            let mut server = Server::connect(SocketAddr::new(ip, REDIS_PORT), self.server.token(), time_limit).await?;
            let found: String = server.query(cmd("CLUSTER").arg("MYID")).await?;
            ensure!(found == id.as_str(), "another node answers at {ip}");
            Ok(server)
        };
        timeout(PEER_TIMEOUT, connect).await.with_context(|| format!("{ip} does not answer"))?
    }

    async fn start(&mut self, start: &Start) {
        self.access_sync.note_start(&self.pod, Host::ClusterNode);
        let prepare = async {
            self.transfers.end_fetching().await?;
            let settings = self.tuner.for_start(&self.pod, &self.directory).await;
            let was_replica = identity::write(&self.directory, &self.state.node.view.id, start)?;
            if self.pod.settings.persists {
                // Takes back the mark of a clean stop.
                self.directory.record(Position::default(), "");
                let _ = self.directory.flush().await;
            }
            config::prepare(&self.pod, self.place.shard, &settings, &self.directory, start.switches, was_replica).await
        };
        self.state.server = self.child.start(prepare).await;
    }

    fn look_at_disk(&mut self, peers: &PeerReports) -> anyhow::Result<()> {
        if self.disk.damaged_file.is_some() && !self.child.is_running() && self.state.has_other_master(peers) {
            self.directory.set_aside_if_damaged()?;
            // Without data, it joins as a new node.
            let _ = std::fs::remove_file(self.directory.file(identity::NODES_FILE));
        }
        let before = std::mem::replace(&mut self.disk, self.directory.report());
        // A backup has arrived, and with it the node's identity. Or damaged data was found or set aside.
        let has_changed = self.disk.fetched != before.fetched || self.disk.damaged_file != before.damaged_file;
        if has_changed && !self.child.is_running() { self.note_exit() } else { Ok(()) }
    }

    fn note_exit(&mut self) -> anyhow::Result<()> {
        self.server.disconnect();
        self.mover.abort();
        self.time_series = TimeSeriesTopology::default();
        (self.opening, self.is_client_limit_lifted) = (Opening::Done, false);
        self.state.note_exit(identity::read(&self.directory, self.place, self.pod.settings.persists)?, Instant::now());
        self.publish();
        Ok(())
    }

    async fn handle(&mut self, command: Command) {
        let refuse = |error: anyhow::Error| Refusal::new(format!("{error:#}"));
        // A caller that has given up may have acted on that.
        match command {
            Command::HandOver(Call { request, reply }) if !reply.is_closed() => {
                let _ = reply.send(self.hand_over_on_request(&request).await);
            }
            Command::Promote(Call { request, reply }) if !reply.is_closed() => {
                let _ = reply.send(self.promote(&request).await.map_err(refuse));
            }
            Command::Order(Call { request, reply }) if !reply.is_closed() => {
                let outcome = self.carry_out(request).await.map_err(refuse);
                // So that the controller's next look shows what became of it.
                self.reconcile().await;
                let _ = reply.send(outcome);
            }
            Command::Transfer(Call { request, reply }) => {
                let may_fetch = !self.child.is_running() && self.directory.is_empty(self.pod.settings.persists);
                let outcome = self.transfers.start(request, &self.pod, may_fetch);
                self.publish();
                let _ = reply.send(outcome);
            }
            _ => {}
        }
    }

    /// Refuses writes, lets the server wait for its replicas and save, and records how far the data reaches.
    async fn shut_down(&mut self) {
        self.mover.abort();
        if self.server.hangs_at_start() {
            self.child.signal(Signal::SIGKILL);
        }
        // Paused writes are never acknowledged: the pause outlasts the process.
        let is_paused = self.state.master_epoch().is_some()
            && self.server.run(&["CLIENT", "PAUSE", "3600000", "WRITE"]).await.is_ok();
        self.observe().await;
        if let Some(info) = self.state.server.running() {
            self.tuner.abandon_switch(&mut self.server, info, &self.directory).await;
        }
        let end = Position {
            epoch: 0,
            offset: self.state.server.running().map_or(0, |info| info.offset),
            as_master: true,
            exact: true,
        };
        if self.child.stop().await && is_paused && self.pod.settings.persists {
            self.directory.record(end, "");
        }
        if self.state.holds_nothing() {
            // Its shard may be on the way out, and the others bar a node that they have forgotten for a minute.
            let _ = std::fs::remove_file(self.directory.file(identity::NODES_FILE));
        }
        let _ = self.directory.flush().await;
    }
}
