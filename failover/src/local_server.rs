//! What the agents of a `Redis` and a `RedisCluster` both do with their own server.

use std::time::Duration;

use anyhow::Result;
use redisop_protocol::info::Info;
use redisop_protocol::process::Process;
use tracing::warn;

use crate::diverged_copy::CopyStep;
use crate::io::{Host, Network, Reading};

/// A server that takes longer to answer may be busy, and the Sentinels must learn of that before their timer runs out.
const SLOW_ANSWER: Duration = Duration::from_millis(300);

/// Reads the server. If it is slow to answer, `on_slow` is called before the second try.
pub async fn read<H: Host>(host: &mut H, before: Process<Info>, on_slow: impl FnOnce(&H)) -> Reading {
    let network = host.network().clone();
    match network.within(SLOW_ANSWER, host.read_server(&before)).await {
        Some(reading) => reading,
        None => {
            on_slow(host);
            host.read_server(&before).await
        }
    }
}

/// Takes one step towards a copy of what a deposed master holds.
pub async fn keep_copy(host: &mut impl Host, step: CopyStep) -> Result<()> {
    match step {
        CopyStep::TakeSnapshot => host.run(&["BGSAVE"]).await,
        CopyStep::KeepFiles(epoch) => host.keep_diverged_copy(epoch),
    }
}

/// Kills a server that is in an endless loop, or could acknowledge a write that its successor will not have.
pub fn kill_busy(host: &mut impl Host) {
    warn!("killing the busy server, since another pod is the master or can become it");
    host.kill_server();
}

/// Prepares the server for its stop. Returns true if it is a master whose writes are now paused.
///
/// The pause outlasts the process, so those writes are never acknowledged.
pub async fn pause_to_stop(host: &mut impl Host, is_master: bool) -> bool {
    if host.hangs_at_start() {
        host.kill_server();
    }
    is_master && host.run(&["CLIENT", "PAUSE", "3600000", "WRITE"]).await.is_ok()
}

/// Returns the state of a server that is not started, for this reason or because of a recent failure.
pub fn waiting(host: &impl Host, reason: &str) -> Process<Info> {
    Process::Waiting { reason: host.start_blocker().unwrap_or(reason).to_owned() }
}
