//! The agent of a Sentinel pod.

mod config;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use futures::StreamExt;
use redisop_client::agent::AgentClient;
use redisop_client::credential::Credential;
use redisop_client::server;
use redisop_failover::SERVICE_LAG;
use redisop_failover::sentinel::agent::{SentinelHost, reconcile};
use redisop_failover::sentinel::{SentinelState, Start, is_turn_to_reload, tuning};
use redisop_protocol::names::SENTINEL_PORT;
use redisop_protocol::peer_reports::PeerReports;
use redisop_protocol::process::Process;
use redisop_protocol::report::{Detail, Report, SentinelReport, SettingsReport};
use redisop_protocol::requests::Member;
use redisop_protocol::settings::Settings;
use tokio::sync::{Notify, watch};
use tokio::time::sleep;

use crate::access_sync::AccessSync;
use crate::acl::ServerRole;
use crate::http::{self, Endpoints};
use crate::lease;
use crate::local::LocalServer;
use crate::peer_watcher::{self, Polling};
use crate::pod::Pod;
use crate::process::{StopSignals, Supervisor};
use crate::publisher::Publisher;
use crate::translation::{Audience, Translation};

const TICK: Duration = Duration::from_millis(500);
const QUICK_TICK: Duration = Duration::from_millis(50);
/// How often the Sentinel asks for `INFO`. At the default of 10 s, a new replica would go unnoticed for that long, and
/// could not be promoted.
const INFO_PERIOD: &str = "1000";
/// How often the Sentinel pings. `downAfter` counts from the first unanswered ping. Five of these periods must outlast
/// [`INFO_PERIOD`]: a Sentinel promotes no replica whose last `INFO` is older.
const PING_PERIOD: &str = "400";
/// The kubelet marks a pod as not ready after three failed probes, one each second.
const PROBE_LAG: Duration = Duration::from_secs(3);

struct Agent {
    pod: Pod,
    report: SentinelReport,
    child: Supervisor,
    server: LocalServer,
    access_sync: AccessSync,
    publisher: Publisher,
    /// When the pod began to leave its Service, to restart the Sentinel with new certificates.
    leaving_since: Option<Instant>,
}

/// Runs the Sentinel until the pod has been told to stop and has left its Service.
pub async fn run(pod: Pod) -> anyhow::Result<()> {
    let mut stop = StopSignals::listen()?;
    let server = LocalServer::new(SENTINEL_PORT, &pod);
    let report = SentinelReport {
        server: waiting(None),
        current_epoch: config::stored_epoch(),
        is_out_of_connections: false,
        expired_lease: None,
    };
    let publisher = Publisher::new(&pod, Detail::Sentinel(report.clone()));
    let (renewals, mut masters_lease) = lease::start_timer();
    let endpoints = Endpoints { renewals: Some(renewals), ..Endpoints::of(&pod, &server, Router::new()) };
    http::serve(pod.ip, &publisher, endpoints).await?;
    let mut peers =
        peer_watcher::start(&pod, &AgentClient::default(), watch::channel(Polling::every(Duration::from_secs(1))).1);
    crate::history::start(pod.ip, publisher.clone(), peers.clone());
    let event = Arc::new(Notify::new());
    tokio::spawn(relay_events(server.address, server.token().clone(), event.clone()));

    let (mut state, access_sync) =
        (SentinelState::default(), AccessSync::new(ServerRole::Sentinel { speaks_of_primaries: false }));
    let child = Supervisor::default();
    let mut agent = Agent { pod, report, child, server, access_sync, publisher, leaving_since: None };
    let mut translations = [Audience::InternalSentinel, Audience::ExternalSentinel].map(Translation::new);
    let mut stopping_since: Option<Instant> = None;
    while stopping_since.is_none_or(|since| since.elapsed() < SERVICE_LAG && agent.is_of_use(&peers.borrow())) {
        let now = peers.borrow_and_update().clone();
        agent.pod.reload_if_due();
        agent.report.expired_lease = masters_lease.borrow_and_update().withheld_from();
        translations.iter_mut().for_each(|translation| translation.update(&agent.pod, &now));
        state.awaits_tls = agent.pod.awaits_tls();
        reconcile(&mut agent, &mut state, &now).await;
        let tick = if agent.report.server == Process::Starting { QUICK_TICK } else { TICK };
        tokio::select! {
            biased;
            () = stop.received() => stopping_since = stopping_since.or(Some(Instant::now())),
            _ = agent.child.exited() => {
                agent.server.disconnect();
                agent.report.server = waiting(agent.child.start_blocker());
            }
            Ok(()) = masters_lease.changed() => {}
            () = event.notified() => {}
            _ = peers.changed() => {}
            () = sleep(tick) => {}
        }
    }
    agent.report.server = waiting(Some("the pod is stopping"));
    agent.publisher.publish(Detail::Sentinel(agent.report.clone()), SettingsReport::default(), false, true);
    agent.child.stop().await;
    Ok(())
}

fn waiting<T>(reason: Option<&str>) -> Process<T> {
    Process::Waiting { reason: reason.unwrap_or("there is no master to watch").to_owned() }
}

/// Wakes the loop at each event of the Sentinel, so that a change of master is passed on at once.
async fn relay_events(address: SocketAddr, token: Credential, event: Arc<Notify>) {
    loop {
        if let Ok(events) = server::subscribe(address, &token, redisop_failover::io::LOCAL_TIMEOUT).await {
            events.into_on_message().for_each(async |_| event.notify_one()).await;
        }
        sleep(Duration::from_millis(200)).await;
    }
}

impl Agent {
    /// Returns true if the Sentinel can point a client to a server. While all data pods stop, it could only start a
    /// failover.
    fn is_of_use(&self, peers: &PeerReports) -> bool {
        self.child.is_running() && peers.data_pods().any(|(_, report, _)| !report.stopping)
    }
}

impl SentinelHost for Agent {
    fn now(&self) -> Instant {
        Instant::now()
    }

    fn member(&self) -> Member {
        self.pod.member()
    }

    fn settings(&self) -> &Settings {
        &self.pod.settings
    }

    fn is_running(&self) -> bool {
        self.child.is_running()
    }

    async fn start_sentinel(&mut self, start: Start) {
        self.report.server = self.child.start(config::prepare(&mut self.pod, &start, &mut self.access_sync)).await;
    }

    async fn stop_sentinel(&mut self) {
        self.child.stop().await;
        self.server.disconnect();
        self.report.server = waiting(None);
    }

    fn report(&self) -> &SentinelReport {
        &self.report
    }

    /// Takes the pod out of its Service when its turn has come, and returns true once that gets no new clients.
    fn prepare_reload(&mut self, peers: &PeerReports) -> bool {
        let waited = self.access_sync.old_certificates_for(&self.pod);
        let pod = &self.pod;
        // A Sentinel with TLS would take a server without it for dead.
        let has_switched = |report: &Report| report.access().is_none_or(|access| !access.has_old_certificates);
        let waited =
            waited.filter(|_| !pod.awaits_tls() || peers.data_pods().all(|(_, report, _)| has_switched(report)));
        let has_turn = waited.zip(self.report.server.running()).is_some_and(|(waited, view)| {
            is_turn_to_reload(&pod.member(), &pod.settings, &pod.access.revision, view, peers, waited)
        });
        // Without another Sentinel in the Service, leaving it would only make the gap longer.
        if pod.settings.sentinels == 1 {
            return has_turn;
        }
        self.leaving_since = has_turn.then(|| self.leaving_since.unwrap_or_else(Instant::now));
        self.publisher.set_leaving_service(has_turn);
        self.leaving_since.is_some_and(|since| since.elapsed() > PROBE_LAG + SERVICE_LAG)
    }

    async fn observe(&mut self) {
        if self.child.is_running() {
            let view = async {
                let server = self.server.connection().await?;
                if self.report.server == Process::Starting {
                    server.run(&["SENTINEL", "DEBUG", "INFO-PERIOD", INFO_PERIOD, "PING-PERIOD", PING_PERIOD]).await?;
                }
                self.report.is_out_of_connections = server.is_at_maxclients().await?;
                server.sentinel_view(&self.pod.settings.sentinel.master_name).await
            }
            .await;
            self.report.server = self.server.process(view, &self.report.server);
            self.report.current_epoch = self.report.current_epoch.max(config::stored_epoch());
            if self.report.server.running().is_some() {
                self.access_sync.reconcile(&self.pod, &mut self.server).await;
            }
        }
        let view = self.report.server.running();
        let is_tuned = view.is_some_and(|view| {
            [false, true].into_iter().any(|is_suspended| view.tuning == tuning(&self.pod.settings, is_suspended))
        });
        let revision = if is_tuned { self.pod.settings.revision.clone() } else { String::new() };
        let access = Some(self.access_sync.report(&self.pod, self.child.is_running()));
        let settings = SettingsReport { revision, access, ..SettingsReport::default() };
        self.publisher.publish(Detail::Sentinel(self.report.clone()), settings, view.is_some(), false);
    }

    async fn run(&mut self, command: &[&str]) -> anyhow::Result<()> {
        Ok(self.server.run(command).await?)
    }
}
