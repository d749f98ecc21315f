//! The agent of an HAProxy pod. HAProxy has one server and no health check, so it cannot have two write targets:
//! the agent moves that server as the reports tell it to.

mod config;
mod runtime;
mod workers;

use std::net::IpAddr;
use std::time::{Duration, Instant};

use anyhow::Context;
use redisop_client::agent::AgentClient;
use redisop_failover::SERVICE_LAG;
use redisop_failover::proxy::{ProxyState, may_hold_clients, readers};
use redisop_protocol::report::{Detail, ProxyReport, Rejection, SettingsReport};
use tokio::sync::watch;
use tokio::time::sleep;
use tracing::{info, warn};

use self::workers::{Reload, Workers};
use crate::http::{self, Endpoints};
use crate::peer_watcher::{self, Polling};
use crate::pod::Pod;
use crate::process::StopSignals;
use crate::publisher::Publisher;

const TICK: Duration = Duration::from_millis(500);
const QUICK_TICK: Duration = Duration::from_millis(50);
/// The time for short connections to finish. Pooled ones never would, and a draining HAProxy cannot be rerouted.
const DRAIN: Duration = Duration::from_secs(2);

/// Runs HAProxy until the pod has been told to stop and has drained.
pub async fn run(mut pod: Pod) -> anyhow::Result<()> {
    let mut tuning = pod.settings.haproxy.clone().context("HAProxy is switched off for this instance")?;
    let mut stop = StopSignals::listen()?;
    let publisher = Publisher::new(&pod, Detail::Haproxy(ProxyReport::default()));
    http::serve(pod.ip, &publisher, Endpoints::report_of(&pod)).await?;
    let polling = watch::Sender::new(Polling::every(tuning.check_interval));
    let mut peers = peer_watcher::start(&pod, &AgentClient::default(), polling.subscribe());

    let (mut workers, mut state) = (Workers::default(), ProxyState::default());
    let mut settings = SettingsReport::default();
    let (mut in_effect, mut has_routed): (Option<Option<IpAddr>>, bool) = (None, false);
    let mut stopping_since: Option<Instant> = None;
    while stopping_since.is_none_or(|since| since.elapsed() < SERVICE_LAG) {
        if !workers.current.is_running() {
            // If HAProxy has never run, take the latest settings: the earlier ones may be what keeps it from starting.
            tuning = pod.settings.haproxy.clone().filter(|_| settings.revision.is_empty()).unwrap_or(tuning);
            workers.start(&tuning, pod.ip).await;
        }
        if let Some(route) = in_effect.filter(|_| settings.revision != pod.settings.revision) {
            let revision = pod.settings.revision.clone();
            let wanted = pod.settings.haproxy.clone().unwrap_or_else(|| tuning.clone());
            let outcome = if wanted == tuning {
                Reload::Done
            } else {
                workers.reload(&wanted, pod.ip, route, peers.changed()).await
            };
            match outcome {
                Reload::Done => (tuning, settings) = (wanted, SettingsReport { revision, ..SettingsReport::default() }),
                Reload::Rejected => {
                    let reason = "HAProxy does not start with these values; its log says why".into();
                    let rejected = vec![Rejection { field: "spec.haproxy".into(), reason }];
                    settings = SettingsReport { revision, rejected, ..SettingsReport::default() };
                }
                Reload::PutOff => {}
            }
            polling.send_replace(Polling::every(tuning.check_interval));
        }
        let route = state.route(&peers.borrow_and_update());
        if workers.current.is_running() && in_effect != Some(route) {
            let outcome = if in_effect.flatten().is_some_and(|earlier| may_hold_clients(&peers.borrow(), earlier)) {
                workers.steer_afresh(&tuning, pod.ip, route).await
            } else {
                workers.steer(route).await
            };
            match &outcome {
                Ok(()) => info!(
                    master = route.map_or("none".to_owned(), |ip| ip.to_string()),
                    "changed where HAProxy sends clients"
                ),
                // HAProxy's runtime socket takes a moment to appear.
                Err(_) if in_effect.is_none() => {}
                Err(error) => warn!(?route, "cannot steer HAProxy: {error:#}"),
            }
            in_effect = outcome.is_ok().then_some(route);
        }
        let target = in_effect.flatten();
        let readers = readers(&peers.borrow(), target);
        if tuning.read_port.is_some()
            && in_effect.is_some()
            && let Err(error) = workers.steer_readers(&readers).await
        {
            warn!(?readers, "cannot steer the read port: {error:#}");
        }
        // The pod stays ready during a failover, or every HAProxy would leave the Service just when clients reconnect.
        has_routed = in_effect.is_some() && (has_routed || target.is_some() || peers.borrow().is_standby());
        let report = ProxyReport { route: target, epoch: state.epoch() };
        let access = Some(pod.proxy_access_report());
        publisher.publish(
            Detail::Haproxy(report),
            SettingsReport { access, ..settings.clone() },
            has_routed,
            stopping_since.is_some(),
        );

        tokio::select! {
            biased;
            () = stop.received() => stopping_since = stopping_since.or(Some(Instant::now())),
            _ = workers.current.exited() => in_effect = None,
            _ = peers.changed() => {}
            () = sleep(if in_effect.is_some() { TICK } else { QUICK_TICK }) => {}
        }
        workers.reap();
        pod.reload_if_due();
    }
    workers.drain(DRAIN).await;
    Ok(())
}
