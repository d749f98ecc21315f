//! One turn of the agent of a Sentinel pod: it starts the Sentinel, and sends the commands of each correction.
#![expect(async_fn_in_trait, reason = "each caller knows the concrete type, and so whether its futures are Send")]

use std::time::Instant;

use anyhow::Result;
use redisop_protocol::names::{REDIS_PORT, SENTINEL_PORT};
use redisop_protocol::peer_reports::{Master, PeerReports};
use redisop_protocol::report::SentinelReport;
use redisop_protocol::requests::Member;
use redisop_protocol::sentinel::{KnownPeer, SentinelTuning};
use redisop_protocol::settings::Settings;
use tracing::{info, warn};

use super::{SentinelState, SentinelStep, Start, start};

/// The pod in which a Sentinel's agent runs.
pub trait SentinelHost {
    /// Returns the current time.
    fn now(&self) -> Instant;

    /// Returns the name and the address of this pod.
    fn member(&self) -> Member;

    /// Returns the instance's settings, as the pod last read them.
    fn settings(&self) -> &Settings;

    /// Returns true if the Sentinel's process exists.
    fn is_running(&self) -> bool;

    /// Starts the Sentinel with this state.
    async fn start_sentinel(&mut self, start: Start);

    /// Stops the Sentinel.
    async fn stop_sentinel(&mut self);

    /// Reads the Sentinel if it runs, and publishes the pod's report.
    async fn observe(&mut self);

    /// Returns the report of the last [`Self::observe`].
    fn report(&self) -> &SentinelReport;

    /// Prepares a restart that loads new certificates, if one is due. Returns true once the Sentinel may stop for it.
    fn prepare_reload(&mut self, peers: &PeerReports) -> bool;

    /// Runs a command on the Sentinel. A call that fails may still have been executed.
    async fn run(&mut self, command: &[&str]) -> Result<()>;
}

/// Starts the Sentinel if it can, and makes the most urgent correction that it needs.
pub async fn reconcile(host: &mut impl SentinelHost, state: &mut SentinelState, peers: &PeerReports) {
    let me = host.member();
    if !host.is_running()
        && let Some(start) = start(&me, host.settings(), peers, host.report().current_epoch)
    {
        host.start_sentinel(start).await;
    }
    host.observe().await;
    let must_reload = host.prepare_reload(peers);
    let Some(view) = host.report().server.running() else { return };
    let correction = state.step(&me, host.settings(), view, peers, host.now());
    if let Some(step) = correction.or(must_reload.then_some(SentinelStep::Stop)) {
        info!(?step, "updating the Sentinel");
        if let Err(error) = take(host, &step).await {
            warn!(%error, "the step failed");
        }
        host.observe().await;
    }
}

/// Returns the options of `SENTINEL SET`, which are also lines of the Sentinel's config file.
pub fn options(tuning: &SentinelTuning) -> [(&'static str, String); 4] {
    [
        ("quorum", tuning.quorum.to_string()),
        ("down-after-milliseconds", tuning.down_after.as_millis().to_string()),
        ("failover-timeout", tuning.failover_timeout.as_millis().to_string()),
        ("parallel-syncs", tuning.parallel_syncs.to_string()),
    ]
}

async fn take(host: &mut impl SentinelHost, step: &SentinelStep) -> Result<()> {
    let name = host.settings().sentinel.master_name.clone();
    match step {
        SentinelStep::Adopt { master, heard_from: Some(peer) } | SentinelStep::Meet { master, peer } => {
            hello(host, peer, SENTINEL_PORT, *master).await?;
        }
        SentinelStep::Adopt { master, heard_from: None } => {
            // A lone Sentinel has to hear of the master from a made-up peer. The reset removes that peer, or it would
            // count as a voter.
            let made_up = KnownPeer { ip: host.member().ip, id: "0".repeat(40), reachable: false };
            hello(host, &made_up, 0, *master).await?;
            host.run(&["SENTINEL", "RESET", &name]).await?;
        }
        SentinelStep::Forget { master, peers_to_keep } => {
            host.run(&["SENTINEL", "RESET", &name]).await?;
            for peer in peers_to_keep {
                hello(host, peer, SENTINEL_PORT, *master).await?;
            }
        }
        SentinelStep::Tune(tuning) => {
            for (option, value) in options(tuning) {
                host.run(&["SENTINEL", "SET", &name, option, &value]).await?;
            }
        }
        SentinelStep::Stop => host.stop_sentinel().await,
    }
    Ok(())
}

/// Sends the Sentinel the hello message by which its peers announce a new master. Unlike a change of its config, that
/// makes it publish `+switch-master` to its clients.
async fn hello(host: &mut impl SentinelHost, from: &KnownPeer, port: u16, Master { ip, epoch }: Master) -> Result<()> {
    let name = &host.settings().sentinel.master_name;
    let hello = format!("{},{port},{},{epoch},{name},{ip},{REDIS_PORT},{epoch}", from.ip, from.id);
    host.run(&["PUBLISH", "__sentinel__:hello", &hello]).await
}
