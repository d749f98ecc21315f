//! The agent of an HAProxy pod. HAProxy has one server and no health check, so it cannot have two write targets:
//! the agent moves that server as the reports tell it to.

mod config;
mod runtime;
mod state;

use std::net::IpAddr;
use std::time::{Duration, Instant};

use anyhow::Context;
use axum::Router;
use nix::sys::signal::Signal;
use redisop_topology::client::AgentClient;
use redisop_topology::report::{Detail, ProxyReport};
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use self::state::State;
use crate::pod::Pod;
use crate::process::{StopSignals, Supervisor};
use crate::publisher::Publisher;
use crate::{http, lookout};

const TICK: Duration = Duration::from_millis(500);
const QUICK_TICK: Duration = Duration::from_millis(50);
/// A stopping pod gets new clients until every node has taken it out of the Service.
const SERVICE_LAG: Duration = Duration::from_secs(3);
/// For short connections to finish. Pooled ones never would, and a draining HAProxy cannot be steered.
const DRAIN: Duration = Duration::from_secs(2);

pub async fn run(pod: Pod) -> anyhow::Result<()> {
    let tuning = pod.settings.haproxy.clone().context("HAProxy is switched off for this instance")?;
    let mut stop = StopSignals::listen()?;
    let publisher = Publisher::new(&pod, Detail::Haproxy(ProxyReport::default()));
    http::serve(pod.ip, &publisher, Router::new()).await?;
    let mut picture = lookout::start(&pod.settings.instance, &AgentClient::default(), tuning.check_interval);

    let (mut child, mut state) = (Supervisor::default(), State::default());
    let (mut in_effect, mut has_routed): (Option<Option<IpAddr>>, bool) = (None, false);
    let mut stopping_since: Option<Instant> = None;
    while stopping_since.is_none_or(|since| since.elapsed() < SERVICE_LAG) {
        if !child.is_running() {
            child.start::<()>(async { config::prepare(&tuning, pod.ip) }).await;
        }
        let route = state.route(&picture.borrow_and_update());
        if child.is_running() && in_effect != Some(route) {
            let outcome = runtime::steer(route).await;
            match &outcome {
                Ok(()) => info!(?route, "steered"),
                // Its socket takes a moment to appear.
                Err(_) if in_effect.is_none() => {}
                Err(error) => warn!(?route, "cannot steer HAProxy: {error:#}"),
            }
            in_effect = outcome.is_ok().then_some(route);
        }
        let target = in_effect.flatten();
        // Readiness outlasts a failover, or every HAProxy would leave the Service just when clients reconnect.
        has_routed = in_effect.is_some() && (has_routed || target.is_some());
        let report = ProxyReport { route: target, epoch: state.epoch() };
        publisher.publish(Detail::Haproxy(report), has_routed, stopping_since.is_some());

        tokio::select! {
            biased;
            () = stop.received() => stopping_since = stopping_since.or(Some(Instant::now())),
            _ = child.exited() => in_effect = None,
            _ = picture.changed() => {}
            () = sleep(if in_effect.is_some() { TICK } else { QUICK_TICK }) => {}
        }
    }
    child.signal(Signal::SIGUSR1);
    let _ = timeout(DRAIN, child.exited()).await;
    child.stop().await;
    Ok(())
}
