//! Keeps clients away from a master while it hands over, and for a moment afterwards.
//!
//! Client libraries recover from a closed connection. Many do not recover from the `READONLY` and `UNBLOCKED` with
//! which a demoted master would answer them. Replicas and Sentinels keep the connections that they have.

use std::time::{Duration, Instant};

use anyhow::Result;
use redisop_protocol::gateway::MARKER_CHANNEL;

use crate::io::{Connection, Host, Network};

/// How long a demoted master refuses connections. kube-proxy may take a second to drop it from the master Service, and
/// after two the Sentinels would mark it as down.
const REFUSE_FOR: Duration = Duration::from_millis(1500);
/// The `bind` that keeps only the address open at which the agent connects.
const LOOPBACK_ONLY: &str = "127.0.0.1";
/// The server's default for `bind`.
const ALL_ADDRESSES: &str = "* -::*";
/// The pause expires after this long, in case the agent fails to end it.
const PAUSE_MILLISECONDS: &str = "1000";

/// The state of the server's listening sockets.
#[derive(Default)]
pub struct Listener {
    /// Set before the server is told to close the sockets, since a command that times out may still be executed.
    closed_at: Option<Instant>,
}

impl Listener {
    /// Returns true if the server may be refusing connections from outside its pod.
    pub fn is_closed(&self) -> bool {
        self.closed_at.is_some()
    }

    /// Returns true once the master Service has had the time to drop this pod.
    pub fn is_due_to_open(&self, now: Instant) -> bool {
        self.closed_at.is_some_and(|at| now - at > REFUSE_FOR)
    }

    /// Refuses new connections, and closes those of these users. If there is a `marker` for the gateways, it is the last
    /// message that subscribers get.
    pub async fn close(&mut self, host: &mut impl Host, users: &[String], marker: Option<&str>) -> Result<()> {
        let network = host.network().clone();
        self.closed_at = Some(network.now());
        let server = host.server().await?;
        // `CLIENT KILL` drops unsent replies, such as a job that was just popped. With writes paused one round trip
        // earlier, each write that was applied has been answered.
        let mut stop = vec![vec!["CONFIG", "SET", "bind", LOOPBACK_ONLY]];
        stop.extend(marker.map(|marker| vec!["SPUBLISH", MARKER_CHANNEL, marker]));
        stop.push(vec!["CLIENT", "PAUSE", PAUSE_MILLISECONDS, "WRITE"]);
        server.run_all(&stop).await?;
        self.closed_at = Some(network.now());

        let mut disconnect = Vec::from_iter(users.iter().map(|user| vec!["CLIENT", "KILL", "USER", user]));
        disconnect.push(vec!["CLIENT", "UNPAUSE"]);
        server.run_all(&disconnect).await
    }

    /// Accepts connections again.
    pub async fn open(&mut self, host: &mut impl Host) -> Result<()> {
        host.run(&["CONFIG", "SET", "bind", ALL_ADDRESSES]).await?;
        self.closed_at = None;
        Ok(())
    }
}
