//! The agent of a data pod. One loop does everything in turn, so a handover never races its own pod's upkeep.

mod ballot;
pub mod config;
mod cutover;
mod damage;
pub mod directory;
mod diverged;
pub mod fetched;
mod following;
pub mod handover;
mod listener;
mod persistence;
mod promotion;
mod reserve;
pub mod salvage;
mod trial;
pub mod tuning;

use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use redisop_client::agent::AgentClient;
use redisop_failover::ballot::Ballot;
use redisop_failover::data::{DataState, DataStep, ShutdownStep};
use redisop_failover::diverged_copy::CopyStep;
use redisop_failover::lease::{self, LeaseState};
use redisop_protocol::names::REDIS_PORT;
use redisop_protocol::peer_reports::PeerReports;
use redisop_protocol::process::Process;
use redisop_protocol::report::{DataReport, Detail, DiskReport, Position, SettingsReport};
use redisop_protocol::request::Refusal;
use redisop_protocol::requests::{Announcement, HandOver, Promote};
use redisop_protocol::settings::DATA_DIR;
use redisop_protocol::transfer::{CutOver, Transfer};
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;
use tracing::{info, warn};

use self::config::Upstream;
use self::directory::DataDirectory;
use self::following::Following;
use self::listener::Listener;
use self::reserve::SentinelConnections;
use self::tuning::Tuner;
use crate::access_sync::AccessSync;
use crate::acl::Host;
use crate::http::{self, Call, Endpoints};
use crate::local::{LocalServer, SLOW_ANSWER, is_busy_reply};
use crate::peer_watcher::{self, Polling};
use crate::pod::Pod;
use crate::process::{StopSignals, Supervisor};
use crate::publisher::Publisher;
use crate::transfer::Transfers;

const TICK: Duration = Duration::from_millis(500);
/// While the server starts, loads or syncs, its place is in doubt, or the pod stops.
const QUICK_TICK: Duration = Duration::from_millis(50);

enum Command {
    HandOver(Call<HandOver>),
    Announce(Call<Announcement>),
    Promote(Call<Promote>),
    Transfer(Call<Transfer>),
    CutOver(Call<CutOver>),
}

struct Agent {
    pod: Pod,
    state: DataState,
    directory: DataDirectory,
    disk: DiskReport,
    child: Supervisor,
    server: LocalServer,
    peers: watch::Receiver<PeerReports>,
    polling: watch::Sender<Polling>,
    masters_lease: watch::Receiver<LeaseState>,
    client: AgentClient,
    ballot: Ballot,
    sentinels: SentinelConnections,
    tuner: Tuner,
    access_sync: AccessSync,
    transfers: Transfers,
    following: Following,
    listener: Listener,
    publisher: Publisher,
}

pub async fn run(pod: Pod) -> anyhow::Result<()> {
    let directory = DataDirectory::open(DATA_DIR.into()).await?;
    let mut stop = StopSignals::listen()?;
    let token = pod.token();
    let state = DataState::new(pod.ip, directory.position(pod.settings.persists));
    let publisher = Publisher::new(&pod, Detail::Redis(state.report()));

    let (queue, mut commands) = mpsc::channel(8);
    let requests = http::route(&token, &queue, Command::HandOver)
        .merge(http::route(&token, &queue, Command::Announce))
        .merge(http::route(&token, &queue, Command::Promote))
        .merge(http::route(&token, &queue, Command::Transfer))
        .merge(http::route(&token, &queue, Command::CutOver));
    let server = LocalServer::new(REDIS_PORT, &pod);
    let (renewals, masters_lease) = crate::lease::start_timer();
    http::serve(pod.ip, &publisher, Endpoints { renewals: Some(renewals), ..Endpoints::of(&pod, &server, requests) })
        .await?;

    let client = AgentClient::default();
    let polling = watch::Sender::new(Polling::every(lease::poll_interval(&pod.settings, false)));
    let peers = peer_watcher::start(&pod, &client, polling.subscribe());
    let sentinels = SentinelConnections::start(server.token().clone(), peers.clone());
    let (child, access_sync) = (Supervisor::default(), AccessSync::new(Host::Server));
    let (ballot, tuner, disk) = (Ballot::default(), Tuner::new(&directory), directory.report());
    let (transfers, following, listener) = Default::default();
    let mut agent = Agent {
        pod,
        state,
        directory,
        disk,
        child,
        server,
        peers,
        polling,
        masters_lease,
        client,
        ballot,
        sentinels,
        tuner,
        access_sync,
        transfers,
        following,
        listener,
        publisher,
    };
    loop {
        agent.reconcile().await;
        agent.replace_lost_master().await;
        agent.tune().await;
        let leaving = agent.state.shutdown_step(&agent.peers.borrow(), Instant::now());
        match leaving {
            Some(ShutdownStep::Exit) => break,
            Some(ShutdownStep::HandOver) => agent.hand_over_to_stop().await,
            Some(ShutdownStep::Wait) | None => {}
        }
        let is_at_rest = agent.state.is_at_rest() || agent.following.is_in_sync();
        let tick = if is_at_rest && leaving.is_none() && !agent.listener.is_closed() {
            TICK.min(agent.polling.borrow().interval)
        } else {
            QUICK_TICK
        };
        tokio::select! {
            biased;
            _ = agent.child.exited() => agent.note_exit(),
            () = stop.received() => agent.state.begin_stopping(Instant::now()),
            Some(command) = commands.recv() => agent.handle(command).await,
            _ = agent.peers.changed() => {}
            Ok(()) = agent.masters_lease.changed() => {}
            () = tokio::time::sleep(tick) => {}
        }
        if agent.pod.reload_if_due() {
            agent.look_at_disk();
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
        self.state.masters_lease = *self.masters_lease.borrow_and_update();
        self.state.update(&peers, &self.pod.settings, Instant::now());
        self.publish();
        if let Some((position, replication_id)) = self.state.to_record().filter(|_| self.pod.settings.persists) {
            self.directory.record(position, replication_id);
        }
        peers
    }

    async fn read_server(&mut self) {
        let info = match timeout(SLOW_ANSWER, async { self.server.connection().await?.info().await }).await {
            Ok(info) => info,
            Err(_) => {
                self.state.load.note_no_answer(self.child.is_computing(), Instant::now());
                self.publish();
                async { self.server.connection().await?.info().await }.await
            }
        };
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
        let settings = &self.pod.settings;
        self.polling.send_replace(Polling {
            interval: lease::poll_interval(settings, self.state.master_epoch.is_some()),
            renewal: self.state.renewed_epoch().map(|epoch| lease::renewal(settings, epoch)),
        });
        let access = self.access_sync.report(&self.pod, self.child.is_running());
        let settings = SettingsReport { access, ..self.tuner.report() };
        let detail = Detail::Redis(DataReport {
            disk: self.disk.clone(),
            transfer: self.transfers.report(),
            source: self.following.report.clone().map(Box::new),
            refuses_connections: self.listener.is_closed(),
            ..self.state.report()
        });
        self.publisher.publish(
            detail,
            settings,
            self.state.is_ready() || self.following.is_in_sync(),
            self.state.is_stopping(),
        );
    }

    async fn reconcile(&mut self) -> PeerReports {
        let peers = self.observe().await;
        // Without another master, this server may be needed as one.
        if self.listener.is_due_to_open() || peers.master().is_none_or(|master| master.ip == self.pod.ip) {
            self.open_listener().await;
        }
        self.follow_source(&peers).await;
        for step in self.state.steps(&peers, Instant::now()) {
            let outcome = self.take(&step).await.inspect_err(|error| warn!(?step, "a step failed: {error:#}"));
            self.state.note_outcome(&step, outcome.is_ok());
        }
        self.publish();
        peers
    }

    async fn open_listener(&mut self) {
        if self.listener.is_closed()
            && self.state.server.running().is_some()
            && let Err(error) = self.listener.open(&mut self.server).await
        {
            warn!(%error, "cannot accept connections again yet");
        }
    }

    async fn tune(&mut self) {
        self.tuner.vet(&self.pod).await;
        if self.server.hangs_at_start() && self.tuner.has_started_with_others(&self.pod) {
            self.child.signal(Signal::SIGKILL);
        }
        if self.state.is_ready() {
            self.directory.note_serving();
        }
        // A stopping server is left with the kind of file that it has.
        if let Some(info) = self.state.server.running().filter(|_| !self.state.is_stopping()) {
            if let Err(error) = self.tuner.tune(&self.pod, &mut self.server, info, &self.directory).await {
                warn!("cannot change the settings: {error:#}");
            }
            self.publish();
        }
    }

    async fn take(&mut self, step: &DataStep) -> anyhow::Result<()> {
        match step {
            DataStep::KeepFenced(reason) => {
                self.state.server =
                    Process::Waiting { reason: self.child.start_blocker().unwrap_or(reason).to_owned() };
            }
            DataStep::StartFollowing(master) => drop(self.start(Some(Upstream::Own(*master))).await),
            DataStep::Follow(master) => {
                info!(%master, "following another master");
                self.leave_source().await?;
                self.server.run(&["REPLICAOF", &master.to_string(), &REDIS_PORT.to_string()]).await?;
            }
            DataStep::SetPriority(priority) => {
                self.server.run(&["CONFIG", "SET", "replica-priority", &priority.to_string()]).await?;
            }
            DataStep::SetFence(height) => {
                info!(height, "setting the fence");
                self.server.run(&["CONFIG", "SET", "min-replicas-to-write", &height.to_string()]).await?;
            }
            DataStep::AbortFailover => self.server.run(&["FAILOVER", "ABORT"]).await?,
            DataStep::CloseClients => {
                for user in self.access_sync.clients() {
                    self.server.run(&["CLIENT", "KILL", "USER", user]).await?;
                }
            }
            DataStep::KeepCopy(CopyStep::TakeSnapshot) => self.server.run(&["BGSAVE"]).await?,
            DataStep::KeepCopy(CopyStep::KeepFiles(epoch)) => self.directory.keep_diverged(*epoch)?,
            DataStep::KillServer => {
                warn!("killing the busy server, since another pod is the master or can become it");
                self.child.signal(Signal::SIGKILL);
            }
        }
        Ok(())
    }

    async fn start(&mut self, master: Option<Upstream>) -> bool {
        self.access_sync.note_start(&self.pod, Host::Server);
        self.following.note_start(master.as_ref());
        let prepare = async {
            self.transfers.end_fetching().await?;
            if master.is_some() {
                self.directory.set_aside_if_damaged()?;
            }
            let settings = self.tuner.for_start(&self.pod, &self.directory).await;
            let command = config::prepare(&self.pod, &settings, &self.directory, master.as_ref()).await;
            if master.is_some() && self.directory.position(self.pod.settings.persists).is_none() {
                self.state.note_empty();
            }
            command
        };
        self.state.server = self.child.start(prepare).await;
        self.child.is_running()
    }

    fn look_at_disk(&mut self) {
        let before = std::mem::replace(&mut self.disk, self.directory.report());
        if self.disk.damaged_file.is_some() {
            self.directory.undo_election();
        }
        // A backup has arrived, or damaged data was found or set aside.
        let has_changed = self.disk.fetched != before.fetched || self.disk.damaged_file != before.damaged_file;
        if has_changed && !self.child.is_running() {
            self.state.note_exit(self.directory.position(self.pod.settings.persists));
        }
    }

    fn note_exit(&mut self) {
        self.server.disconnect();
        self.listener = Listener::default();
        self.state.note_exit(self.directory.position(self.pod.settings.persists));
        self.publish();
    }

    async fn handle(&mut self, command: Command) {
        // A caller that has given up may have acted on that.
        match command {
            Command::HandOver(Call { request, reply }) if !reply.is_closed() => {
                let _ = reply.send(self.hand_over_on_request(&request).await);
            }
            Command::Announce(Call { request, reply }) if !reply.is_closed() => {
                let outcome = self.state.expect(request, Instant::now());
                self.reconcile().await;
                let _ = reply.send(outcome);
            }
            Command::Promote(Call { request, reply }) if !reply.is_closed() => {
                let _ = reply.send(self.promote(&request).await);
            }
            Command::CutOver(Call { request, reply }) if !reply.is_closed() => {
                let _ = reply
                    .send(Box::pin(self.cut_over(&request)).await.map_err(|error| Refusal::new(format!("{error:#}"))));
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

    /// Refuses writes, lets the server wait for its replicas and save, and records exactly how far the data reaches.
    async fn shut_down(&mut self) {
        if self.server.hangs_at_start() {
            self.child.signal(Signal::SIGKILL);
        }
        // Paused writes are never acknowledged: the pause outlasts the process.
        let is_paused =
            self.state.is_master() && self.server.run(&["CLIENT", "PAUSE", "3600000", "WRITE"]).await.is_ok();
        self.observe().await;
        let is_exact = is_paused || !self.state.is_master();
        let last = self.state.live_position().map(|(position, id)| (position, id.to_owned()));
        self.state.master_epoch = None;
        self.publish();
        if let Some(info) = self.state.server.running() {
            self.tuner.abandon_switch(&mut self.server, info, &self.directory).await;
        }
        let is_clean = self.child.stop().await;
        if let Some((position, replication_id)) = last.filter(|_| is_clean && self.pod.settings.persists) {
            self.directory.record(Position { exact: is_exact, ..position }, &replication_id);
        }
        let _ = self.directory.flush().await;
    }
}
