//! The agent of a gateway pod. It runs the gateway in its own process, and steers it as the reports tell it to.

use std::pin::pin;
use std::time::{Duration, Instant};

use anyhow::Context;
use redisop_client::agent::{AgentClient, PollNote};
use redisop_failover::SERVICE_LAG;
use redisop_failover::gateway::GatewayState;
use redisop_gateway::{Config, Gateway};
use redisop_protocol::gateway::{GatewayTuning, Hold, POLL_INTERVAL, Presence, Route};
use redisop_protocol::names::REDIS_PORT;
use redisop_protocol::report::{Detail, GatewayReport, ProxyReport, SettingsReport};
use tokio::sync::watch;
use tokio::time::sleep;
use tracing::info;

use crate::background;
use crate::http::{self, Endpoints};
use crate::network::all_addresses;
use crate::peer_watcher::{self, Polling};
use crate::pod::Pod;
use crate::process::StopSignals;
use crate::publisher::Publisher;

const TICK: Duration = Duration::from_millis(500);
/// The open files that are kept for the agent's polls and probes.
const OWN_FILES: u64 = 100;

/// Runs the gateway until the pod has been told to stop and has drained.
pub async fn run(mut pod: Pod) -> anyhow::Result<()> {
    let most_connections = most_connections()?;
    let within_limit = |wanted: GatewayTuning| GatewayTuning {
        max_connections: wanted.max_connections.min(most_connections),
        ..wanted
    };
    let wanted = pod.settings.gateway.context("the gateway is switched off for this instance")?;
    let tuning = watch::Sender::new(within_limit(wanted));
    let mut stop = StopSignals::listen()?;
    let gateway = start(&pod, tuning.subscribe())?;
    gateway.set_users(&pod.access.users);
    let publisher = Publisher::new(&pod, Detail::Gateway(GatewayReport::default()));
    http::serve(pod.ip, &publisher, Endpoints::report_of(&pod)).await?;
    let (client, note) = (AgentClient::default(), Some(PollNote::Presence(Presence { ip: pod.ip, reached: None })));
    let polling = watch::Sender::new(Polling { interval: POLL_INTERVAL, note });
    let mut peers = peer_watcher::start(&pod, &client, polling.subscribe());

    let (stopping, mut is_stopping) = watch::channel(false);
    let mut drained = pin!(async {
        stop.received().await;
        stopping.send_replace(true);
        sleep(SERVICE_LAG).await;
        gateway.drain().await;
    });
    let (mut state, mut route, mut rate) = (GatewayState::default(), Route::default(), Rate::new());
    let (mut reached, mut has_routed) = (gateway.reached(), false);
    loop {
        let before = std::mem::replace(
            &mut route,
            state.route(&peers.borrow_and_update(), pod.settings.min_replicas_to_write, Instant::now()),
        );
        gateway.steer(route);
        let master = route.master.map(|master| master.ip);
        if route.master != before.master {
            info!(master = master.map_or("none".to_owned(), |ip| ip.to_string()), "changed where requests are sent");
        }
        // The pod stays ready during a failover, since holding the requests then is its purpose.
        has_routed |= master.is_some() || peers.borrow().is_standby();
        let report = GatewayReport {
            proxy: ProxyReport { route: master, epoch: state.epoch() },
            connections: gateway.connections() as u64,
            requests_per_second: rate.of(gateway.requests()),
        };
        publisher.publish(Detail::Gateway(report), applied_settings(&pod), has_routed, *is_stopping.borrow());

        tokio::select! {
            biased;
            () = &mut drained => return Ok(()),
            Ok(()) = reached.changed() => acknowledge(&pod, &client, route, *reached.borrow_and_update()),
            _ = peers.changed() => {}
            _ = is_stopping.changed() => {}
            () = sleep(TICK) => {}
        }
        if pod.reload_if_due() {
            gateway.set_users(&pod.access.users);
            tuning.send_modify(|tuning| *tuning = pod.settings.gateway.map_or(*tuning, within_limit));
        }
    }
}

/// Returns how many clients the limit on open files allows, at two files each.
fn most_connections() -> anyhow::Result<u32> {
    Ok((background::raise_file_limit()?.saturating_sub(OWN_FILES) / 2).try_into().unwrap_or(u32::MAX))
}

fn start(pod: &Pod, tuning: watch::Receiver<GatewayTuning>) -> anyhow::Result<Gateway> {
    let any = all_addresses()?;
    let config = Config { server_port: REDIS_PORT, credential: pod.token(), tls: pod.served.subscribe(), tuning };
    Gateway::start((any, REDIS_PORT).into(), config).with_context(|| format!("cannot listen on port {REDIS_PORT}"))
}

/// Tells the master at once that the hold has been carried out. The long poll that is under way could not.
fn acknowledge(pod: &Pod, client: &AgentClient, route: Route, reached: Option<Hold>) {
    let Some(master) = route.master.filter(|_| reached == route.hold) else { return };
    let (client, verifier) = (client.clone(), pod.verifier.borrow().clone());
    let note = PollNote::Presence(Presence { ip: pod.ip, reached });
    tokio::spawn(async move { client.report_with_note(master.ip, &verifier, note).await });
}

/// The gateway applies its settings and its access as soon as it has read them.
fn applied_settings(pod: &Pod) -> SettingsReport {
    let access = Some(pod.proxy_access_report());
    SettingsReport { revision: pod.settings.revision.clone(), access, ..SettingsReport::default() }
}

/// Turns a counter into a rate, over about a second.
struct Rate {
    since: Instant,
    count: u64,
    per_second: u64,
}

impl Rate {
    fn new() -> Self {
        Self { since: Instant::now(), count: 0, per_second: 0 }
    }

    fn of(&mut self, count: u64) -> u64 {
        let seconds = self.since.elapsed().as_secs_f64();
        if seconds >= 1.0 {
            *self = Self { since: Instant::now(), count, per_second: ((count - self.count) as f64 / seconds) as u64 };
        }
        self.per_second
    }
}
