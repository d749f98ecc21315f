//! The agent of a data pod. One loop does everything in turn, so a handover never races its own pod's upkeep.

mod ballot;
pub mod config;
mod cutover;
mod damage;
mod diverged;
pub mod fetched;
pub mod folder;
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
use redisop_api::names::REDIS_PORT;
use redisop_conduct::ballot::Ballot;
use redisop_conduct::data::{Leaving, State, Step};
use redisop_conduct::lease::{self, LeaseState};
use redisop_conduct::rescue::RescueStep;
use redisop_topology::client::AgentClient;
use redisop_topology::picture::Picture;
use redisop_topology::report::{DataReport, Detail, DiskReport, Position, Process, SettingsReport};
use redisop_topology::requests::{Announcement, HandOver, Lead, Refusal};
use redisop_topology::settings::DATA_DIR;
use redisop_topology::transfer::{CutOver, Transfer};
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;
use tracing::{info, warn};

use self::config::Upstream;
use self::folder::DataFolder;
use self::following::Following;
use self::listener::Listener;
use self::reserve::SentinelConnections;
use self::tuning::Tuner;
use crate::acl::Host;
use crate::admitter::Admitter;
use crate::http::{self, Call, Offer};
use crate::local::{LocalServer, SLOW_ANSWER, is_busy_reply};
use crate::lookout::{self, Polling};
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
    Lead(Call<Lead>),
    Transfer(Call<Transfer>),
    CutOver(Call<CutOver>),
}

struct Agent {
    pod: Pod,
    state: State,
    folder: DataFolder,
    disk: DiskReport,
    child: Supervisor,
    server: LocalServer,
    picture: watch::Receiver<Picture>,
    polling: watch::Sender<Polling>,
    masters_lease: watch::Receiver<LeaseState>,
    client: AgentClient,
    ballot: Ballot,
    sentinels: SentinelConnections,
    tuner: Tuner,
    admitter: Admitter,
    transfers: Transfers,
    following: Following,
    listener: Listener,
    publisher: Publisher,
}

pub async fn run(pod: Pod) -> anyhow::Result<()> {
    let folder = DataFolder::open(DATA_DIR.into()).await?;
    let mut stop = StopSignals::listen()?;
    let token = pod.token();
    let state = State::new(pod.ip, folder.position(pod.settings.persists));
    let publisher = Publisher::new(&pod, Detail::Redis(state.report()));

    let (queue, mut commands) = mpsc::channel(8);
    let requests = http::route(&token, &queue, Command::HandOver)
        .merge(http::route(&token, &queue, Command::Announce))
        .merge(http::route(&token, &queue, Command::Lead))
        .merge(http::route(&token, &queue, Command::Transfer))
        .merge(http::route(&token, &queue, Command::CutOver));
    let server = LocalServer::new(REDIS_PORT, &pod);
    let (renewals, masters_lease) = crate::lease::start_timer();
    http::serve(pod.ip, &publisher, Offer { renewals: Some(renewals), ..Offer::of(&pod, &server, requests) }).await?;

    let client = AgentClient::default();
    let polling = watch::Sender::new(Polling::every(lease::poll_interval(&pod.settings, false)));
    let picture = lookout::start(&pod, &client, polling.subscribe());
    let sentinels = SentinelConnections::start(server.token().clone(), picture.clone());
    let (child, admitter) = (Supervisor::default(), Admitter::new(Host::Server));
    let (ballot, tuner, disk) = (Ballot::default(), Tuner::new(&folder), folder.report());
    let (transfers, following, listener) = Default::default();
    let mut agent = Agent {
        pod,
        state,
        folder,
        disk,
        child,
        server,
        picture,
        polling,
        masters_lease,
        client,
        ballot,
        sentinels,
        tuner,
        admitter,
        transfers,
        following,
        listener,
        publisher,
    };
    loop {
        agent.keep_up().await;
        agent.fill_vacancy().await;
        agent.tune().await;
        let leaving = agent.state.leaving(&agent.picture.borrow(), Instant::now());
        match leaving {
            Some(Leaving::Exit) => break,
            Some(Leaving::HandOver) => agent.hand_over_to_stop().await,
            Some(Leaving::Wait) | None => {}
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
            Some(command) = commands.recv() => agent.obey(command).await,
            _ = agent.picture.changed() => {}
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
    async fn observe(&mut self) -> Picture {
        let picture = self.picture.borrow_and_update().clone();
        if self.child.is_running() {
            self.read_server().await;
        }
        self.state.masters_lease = *self.masters_lease.borrow_and_update();
        self.state.absorb(&picture, &self.pod.settings, Instant::now());
        self.publish();
        if let Some((position, replication_id)) = self.state.to_record().filter(|_| self.pod.settings.persists) {
            self.folder.record(position, replication_id);
        }
        picture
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
                self.admitter.keep_up(&self.pod, &mut self.server).await;
            }
            None if self.state.server == Process::Starting => {}
            None => self.state.load.note_no_answer(says_busy || self.child.is_computing(), Instant::now()),
        }
    }

    fn publish(&self) {
        let settings = &self.pod.settings;
        self.polling.send_replace(Polling {
            interval: lease::poll_interval(settings, self.state.leads.is_some()),
            renewal: self.state.renewed_epoch().map(|epoch| lease::renewal(settings, epoch)),
        });
        let access = self.admitter.report(&self.pod, self.child.is_running());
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

    async fn keep_up(&mut self) -> Picture {
        let picture = self.observe().await;
        // Without another master, this server may be needed as one.
        if self.listener.is_due_to_open() || picture.master().is_none_or(|master| master.ip == self.pod.ip) {
            self.open_listener().await;
        }
        self.follow_source(&picture).await;
        for step in self.state.steps(&picture, Instant::now()) {
            let outcome = self.take(&step).await.inspect_err(|error| warn!(?step, "a step failed: {error:#}"));
            self.state.note_outcome(&step, outcome.is_ok());
        }
        self.publish();
        picture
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
            self.folder.note_serving();
        }
        // A stopping server is left with the kind of file that it has.
        if let Some(info) = self.state.server.running().filter(|_| !self.state.is_stopping()) {
            if let Err(error) = self.tuner.tune(&self.pod, &mut self.server, info, &self.folder).await {
                warn!("cannot change the settings: {error:#}");
            }
            self.publish();
        }
    }

    async fn take(&mut self, step: &Step) -> anyhow::Result<()> {
        match step {
            Step::KeepFenced(reason) => {
                self.state.server = Process::Waiting { reason: self.child.holdup().unwrap_or(reason).to_owned() };
            }
            Step::StartFollowing(master) => drop(self.start(Some(Upstream::Own(*master))).await),
            Step::Follow(master) => {
                info!(%master, "following another master");
                self.leave_source().await?;
                self.server.run(&["REPLICAOF", &master.to_string(), &REDIS_PORT.to_string()]).await?;
            }
            Step::SetPriority(priority) => {
                self.server.run(&["CONFIG", "SET", "replica-priority", &priority.to_string()]).await?;
            }
            Step::SetFence(height) => {
                info!(height, "setting the fence");
                self.server.run(&["CONFIG", "SET", "min-replicas-to-write", &height.to_string()]).await?;
            }
            Step::AbortFailover => self.server.run(&["FAILOVER", "ABORT"]).await?,
            Step::CloseClients => {
                for user in self.admitter.clients() {
                    self.server.run(&["CLIENT", "KILL", "USER", user]).await?;
                }
            }
            Step::Rescue(RescueStep::TakeSnapshot) => self.server.run(&["BGSAVE"]).await?,
            Step::Rescue(RescueStep::KeepFiles(epoch)) => self.folder.keep_diverged(*epoch)?,
            Step::KillServer => {
                warn!("killing the busy server, since another pod is the master or can become it");
                self.child.signal(Signal::SIGKILL);
            }
        }
        Ok(())
    }

    async fn start(&mut self, master: Option<Upstream>) -> bool {
        self.admitter.note_start(&self.pod, Host::Server);
        self.following.note_start(master.as_ref());
        let prepare = async {
            self.transfers.end_fetching().await?;
            if master.is_some() {
                self.folder.set_aside_if_damaged()?;
            }
            let settings = self.tuner.for_start(&self.pod, &self.folder).await;
            let command = config::prepare(&self.pod, &settings, &self.folder, master.as_ref()).await;
            if master.is_some() && self.folder.position(self.pod.settings.persists).is_none() {
                self.state.note_empty();
            }
            command
        };
        self.state.server = self.child.start(prepare).await;
        self.child.is_running()
    }

    fn look_at_disk(&mut self) {
        let before = std::mem::replace(&mut self.disk, self.folder.report());
        if self.disk.damaged_file.is_some() {
            self.folder.undo_election();
        }
        // A backup has arrived, or damaged data was found or set aside.
        let has_changed = self.disk.fetched != before.fetched || self.disk.damaged_file != before.damaged_file;
        if has_changed && !self.child.is_running() {
            self.state.note_exit(self.folder.position(self.pod.settings.persists));
        }
    }

    fn note_exit(&mut self) {
        self.server.disconnect();
        self.listener = Listener::default();
        self.state.note_exit(self.folder.position(self.pod.settings.persists));
        self.publish();
    }

    async fn obey(&mut self, command: Command) {
        // A caller that has given up may have acted on that.
        match command {
            Command::HandOver(Call { request, reply }) if !reply.is_closed() => {
                let _ = reply.send(self.hand_over_on_request(&request).await);
            }
            Command::Announce(Call { request, reply }) if !reply.is_closed() => {
                let outcome = self.state.expect(request, Instant::now());
                self.keep_up().await;
                let _ = reply.send(outcome);
            }
            Command::Lead(Call { request, reply }) if !reply.is_closed() => {
                let _ = reply.send(self.lead(&request).await);
            }
            Command::CutOver(Call { request, reply }) if !reply.is_closed() => {
                let _ = reply
                    .send(Box::pin(self.cut_over(&request)).await.map_err(|error| Refusal::new(format!("{error:#}"))));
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
        self.state.leads = None;
        self.publish();
        if let Some(info) = self.state.server.running() {
            self.tuner.abandon_switch(&mut self.server, info, &self.folder).await;
        }
        let is_clean = self.child.stop().await;
        if let Some((position, replication_id)) = last.filter(|_| is_clean && self.pod.settings.persists) {
            self.folder.record(Position { exact: is_exact, ..position }, &replication_id);
        }
        let _ = self.folder.flush().await;
    }
}
