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
use redisop_api::names::{Component, REDIS_PORT};
use redisop_api::redis::MAXMEMORY_CLIENTS;
use redisop_conduct::cluster::{Leaving, Start, State, Step};
use redisop_conduct::rescue::RescueStep;
use redisop_topology::client::AgentClient;
use redisop_topology::cluster::orders::Order;
use redisop_topology::cluster::view::{NodeId, Place};
use redisop_topology::picture::Picture;
use redisop_topology::report::{
    DataReport, Detail, DiskReport, FENCE_SHUT, HandoverEnd, Position, Process, SettingsReport,
};
use redisop_topology::requests::{HandOver, Lead, Refusal};
use redisop_topology::server::Server;
use redisop_topology::settings::DATA_DIR;
use redisop_topology::transfer::Transfer;
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;
use tracing::{info, warn};

use self::mover::Mover;
use self::opening::{Change, Opening};
use self::time_series::TimeSeriesTopology;
use crate::acl::Host;
use crate::admitter::Admitter;
use crate::data::folder::DataFolder;
use crate::data::tuning::Tuner;
use crate::http::{self, Call, Offer};
use crate::local::{LocalServer, SLOW_ANSWER, is_busy_reply};
use crate::lookout::Polling;
use crate::pod::Pod;
use crate::process::{StopSignals, Supervisor};
use crate::publisher::Publisher;
use crate::transfer::Transfers;
use crate::{acl, lookout};

const TICK: Duration = Duration::from_millis(500);
const QUICK_TICK: Duration = Duration::from_millis(50);
const PEER_PATIENCE: Duration = Duration::from_millis(500);
/// Each pod is asked at least this often, and in a large cluster less often, since each answer lists every node.
const LEAST_POLL: Duration = Duration::from_secs(2);
const POLL_FOR_EACH_POD: Duration = Duration::from_millis(150);

enum Command {
    HandOver(Call<HandOver>),
    Lead(Call<Lead>),
    Transfer(Call<Transfer>),
    Order(Call<Order>),
}

struct Agent {
    pod: Pod,
    place: Place,
    state: State,
    folder: DataFolder,
    disk: DiskReport,
    child: Supervisor,
    server: LocalServer,
    picture: watch::Receiver<Picture>,
    mover: Mover,
    opening: Opening,
    last_handover: Option<HandoverEnd>,
    /// `maxmemory-clients` is off while slots are imported.
    is_client_limit_lifted: bool,
    time_series: TimeSeriesTopology,
    tuner: Tuner,
    admitter: Admitter,
    transfers: Transfers,
    publisher: Publisher,
}

pub async fn run(pod: Pod) -> anyhow::Result<()> {
    let name = pod.settings.instance.clone();
    let (shard, ordinal) = name.place(&pod.name).context("the pod's name is not that of a shard's pod")?;
    let (place, folder) = (Place { shard, ordinal }, DataFolder::open(DATA_DIR.into()).await?);
    let mut stop = StopSignals::listen()?;
    let token = pod.token();
    let files = identity::read(&folder, place, pod.settings.persists)?;
    pod.peer_hints.set(files.view.nodes.values().filter_map(|node| node.ip).collect());
    let state = State::new(place, files, Instant::now());
    let publisher = Publisher::new(&pod, Detail::Redis(state.report()));

    let (queue, mut commands) = mpsc::channel(8);
    let requests = http::route(&token, &queue, Command::HandOver)
        .merge(http::route(&token, &queue, Command::Lead))
        .merge(http::route(&token, &queue, Command::Transfer))
        .merge(http::route(&token, &queue, Command::Order));
    let server = LocalServer::new(REDIS_PORT, &pod);
    http::serve(pod.ip, &publisher, Offer::of(&pod, &server, requests)).await?;
    let poll = watch::Sender::new(Polling::every(LEAST_POLL));
    let services = vec![name.of(Component::Redis)];
    let picture = lookout::start_with(&pod, services, &AgentClient::default(), poll.subscribe());

    let (child, admitter) = (Supervisor::default(), Admitter::new(Host::ClusterNode));
    let (tuner, disk, mover, last_handover) = (Tuner::new(&folder), folder.report(), Mover::default(), None);
    let mut agent = Agent {
        pod,
        place,
        state,
        folder,
        disk,
        child,
        server,
        picture,
        mover,
        opening: Opening::Done,
        last_handover,
        is_client_limit_lifted: false,
        time_series: TimeSeriesTopology::default(),
        tuner,
        admitter,
        transfers: Transfers::default(),
        publisher,
    };
    loop {
        let picture = agent.keep_up().await;
        agent.tune().await;
        match agent.state.leaving(&picture, Instant::now()) {
            Some(Leaving::Exit) => break,
            Some(Leaving::HandOver) => agent.hand_over_to_stop().await,
            Some(Leaving::Wait) | None => {}
        }
        if agent.pod.reload_if_due() {
            agent.look_at_disk(&picture)?;
            poll.send_replace(Polling::every(LEAST_POLL.max(POLL_FOR_EACH_POD * picture.reports().count() as u32)));
        }
        // A master that is cut off has a quarter of the timeout to notice, and to close its fence.
        let tick = TICK.min(config::node_timeout(&agent.pod) / 8);
        tokio::select! {
            biased;
            _ = agent.child.exited() => agent.note_exit()?,
            () = stop.received() => agent.state.begin_stopping(Instant::now()),
            Some(command) = commands.recv() => agent.obey(command).await,
            outcome = agent.mover.ended() => {
                (agent.state.node.moving_to, agent.state.node.move_failure) = (None, outcome.err());
            }
            _ = agent.picture.changed() => {}
            () = tokio::time::sleep(if agent.state.is_at_rest(&picture) { tick } else { QUICK_TICK }) => {}
        }
    }
    drop(commands);
    agent.transfers.stop().await;
    agent.shut_down().await;
    Ok(())
}

impl Agent {
    /// Reads the server and the picture, and tells everyone what follows.
    async fn observe(&mut self) -> Picture {
        let picture = self.picture.borrow_and_update().clone();
        if self.child.is_running() {
            self.read_server().await;
        }
        self.state.absorb(&picture, &self.pod.settings, Instant::now());
        self.publish();
        picture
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
                self.admitter.keep_up(&self.pod, &mut self.server).await;
            }
            None if self.state.server == Process::Starting => {}
            None => self.state.load.note_no_answer(says_busy || self.child.is_computing(), Instant::now()),
        }
    }

    fn publish(&self) {
        let access = self.admitter.report(&self.pod, self.child.is_running());
        let settings = SettingsReport { access, ..self.tuner.report() };
        let report = DataReport {
            disk: self.disk.clone(),
            transfer: self.transfers.report(),
            last_handover: self.last_handover,
            ..self.state.report()
        };
        self.publisher.publish(Detail::Redis(report), settings, self.state.is_ready(), self.state.is_stopping());
    }

    async fn keep_up(&mut self) -> Picture {
        let picture = self.observe().await;
        if let Err(error) = self.open().await {
            warn!("cannot change the node timeout: {error:#}");
        }
        for step in self.state.steps(&picture, Instant::now()) {
            let outcome = self.take(&step).await.inspect_err(|error| warn!(?step, "a step failed: {error:#}"));
            self.state.note_outcome(&step, outcome.is_ok(), Instant::now());
        }
        self.publish();
        picture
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
            self.folder.note_serving();
        }
        if let Some(info) = self.state.server.running().filter(|_| !self.state.is_stopping()) {
            let tune = async {
                self.time_series.refresh(&self.state.node.view, &mut self.server).await?;
                config::keep_node_timeout(&self.pod, &self.tuner.report(), &mut self.server).await?;
                self.tuner.tune(&self.pod, &mut self.server, info, &self.folder).await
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

    async fn take(&mut self, step: &Step) -> anyhow::Result<()> {
        match step {
            Step::KeepFenced(reason) => {
                self.state.server = Process::Waiting { reason: self.child.holdup().unwrap_or(reason).to_owned() };
            }
            Step::Start(_) if self.pod.settings.awaits_backup => {
                self.state.server = Process::Waiting { reason: "it waits for its backup".to_owned() };
            }
            Step::Start(_) if self.folder.damage.damaged_file().is_some() => {
                self.state.server = Process::Waiting { reason: "one of its files is damaged".to_owned() };
            }
            Step::Start(start) => self.start(start).await,
            Step::KillServer => {
                warn!("killing the busy server, since another pod is the master or can become it");
                self.child.signal(Signal::SIGKILL);
            }
            Step::Set(switches) => {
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
            Step::Meet(id, ip) => {
                // The bus trusts any meeting, so the address must first prove whose it is.
                drop(self.connect_to(id, *ip, PEER_PATIENCE).await?);
                self.server.run(&["CLUSTER", "MEET", &ip.to_string(), &REDIS_PORT.to_string()]).await?;
            }
            Step::Probe(id, ip) => drop(self.connect_to(id, *ip, PEER_PATIENCE).await?),
            Step::RequestTakeover(id, ip) => {
                warn!(replica = %ip, "no client or replica can connect to the server; telling the replica to take over");
                let mut replica = self.connect_to(id, *ip, PEER_PATIENCE).await?;
                // The command may arrive even if its reply does not.
                self.state.note_unconfirmed_takeover(Instant::now());
                replica.run(&["CLUSTER", "FAILOVER", "TAKEOVER"]).await?;
            }
            Step::Follow(master) => {
                info!(%master, "following the shard's master");
                self.server.run(&["CLUSTER", "REPLICATE", master.as_str()]).await?;
            }
            Step::Restart => {
                info!("another pod has the shard's slots; restarting as its replica");
                self.child.stop().await;
                self.note_exit()?;
            }
            Step::Promote => {
                info!("the master has exited; asking for the masters' votes");
                self.server.run(&["CLUSTER", "FAILOVER", "FORCE"]).await?;
            }
            Step::RaiseEpoch => {
                info!("the target of a move was replaced; raising the epoch above any claim that it has left");
                self.server.run(&["CLUSTER", "BUMPEPOCH"]).await?;
            }
            Step::Resume { slots, to } => self.start_move(slots.clone(), *to, true).await?,
            Step::Recover { to } => self.recover_move(*to).await?,
            Step::Rescue(RescueStep::TakeSnapshot) => self.server.run(&["BGSAVE"]).await?,
            Step::Rescue(RescueStep::KeepFiles(epoch)) => self.folder.keep_diverged(*epoch)?,
            Step::Close(slots) => {
                self.server.connection().await?.pipeline::<()>(&mover::set_slots(slots, &["STABLE"])).await?
            }
        }
        Ok(())
    }

    /// To a node, which has proved its id under the internal credential.
    async fn connect_to(&self, id: &NodeId, ip: IpAddr, patience: Duration) -> anyhow::Result<Server> {
        let connect = async {
            let mut server = Server::connect(SocketAddr::new(ip, REDIS_PORT), self.server.token(), patience).await?;
            let found: String = server.query(cmd("CLUSTER").arg("MYID")).await?;
            ensure!(found == id.as_str(), "another node answers at {ip}");
            Ok(server)
        };
        timeout(PEER_PATIENCE, connect).await.with_context(|| format!("{ip} does not answer"))?
    }

    async fn start(&mut self, start: &Start) {
        self.admitter.note_start(&self.pod, Host::ClusterNode);
        let prepare = async {
            self.transfers.end_fetching().await?;
            let settings = self.tuner.for_start(&self.pod, &self.folder).await;
            let was_replica = identity::write(&self.folder, &self.state.node.view.id, start)?;
            if self.pod.settings.persists {
                // Takes back the mark of a clean stop.
                self.folder.record(Position::default(), "");
                let _ = self.folder.flush().await;
            }
            config::prepare(&self.pod, self.place.shard, &settings, &self.folder, start.switches, was_replica).await
        };
        self.state.server = self.child.start(prepare).await;
    }

    fn look_at_disk(&mut self, picture: &Picture) -> anyhow::Result<()> {
        if self.disk.damaged_file.is_some() && !self.child.is_running() && self.state.has_other_master(picture) {
            self.folder.set_aside_if_damaged()?;
            // Without data, it joins as a new node.
            let _ = std::fs::remove_file(self.folder.file(identity::NODES_FILE));
        }
        let before = std::mem::replace(&mut self.disk, self.folder.report());
        // A backup has arrived, and with it the node's identity. Or damaged data was found or set aside.
        let has_changed = self.disk.fetched != before.fetched || self.disk.damaged_file != before.damaged_file;
        if has_changed && !self.child.is_running() { self.note_exit() } else { Ok(()) }
    }

    fn note_exit(&mut self) -> anyhow::Result<()> {
        self.server.disconnect();
        self.mover.abort();
        self.time_series = TimeSeriesTopology::default();
        (self.opening, self.is_client_limit_lifted) = (Opening::Done, false);
        self.state.note_exit(identity::read(&self.folder, self.place, self.pod.settings.persists)?, Instant::now());
        self.publish();
        Ok(())
    }

    async fn obey(&mut self, command: Command) {
        let refuse = |error: anyhow::Error| Refusal::new(format!("{error:#}"));
        // A caller that has given up may have acted on that.
        match command {
            Command::HandOver(Call { request, reply }) if !reply.is_closed() => {
                let _ = reply.send(self.hand_over_on_request(&request).await);
            }
            Command::Lead(Call { request, reply }) if !reply.is_closed() => {
                let _ = reply.send(self.lead(&request).await.map_err(refuse));
            }
            Command::Order(Call { request, reply }) if !reply.is_closed() => {
                let outcome = self.carry_out(request).await.map_err(refuse);
                // So that the controller's next look shows what became of it.
                self.keep_up().await;
                let _ = reply.send(outcome);
            }
            Command::Transfer(Call { request, reply }) => {
                let may_fetch = !self.child.is_running() && self.folder.is_vacant(self.pod.settings.persists);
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
        let is_paused =
            self.state.leads().is_some() && self.server.run(&["CLIENT", "PAUSE", "3600000", "WRITE"]).await.is_ok();
        self.observe().await;
        if let Some(info) = self.state.server.running() {
            self.tuner.abandon_switch(&mut self.server, info, &self.folder).await;
        }
        let end = Position {
            epoch: 0,
            offset: self.state.server.running().map_or(0, |info| info.offset),
            as_master: true,
            exact: true,
        };
        if self.child.stop().await && is_paused && self.pod.settings.persists {
            self.folder.record(end, "");
        }
        if self.state.holds_nothing() {
            // Its shard may be on the way out, and the others bar a node that they have forgotten for a minute.
            let _ = std::fs::remove_file(self.folder.file(identity::NODES_FILE));
        }
        let _ = self.folder.flush().await;
    }
}
