//! A connection held open to each Sentinel, so that one which has used up its `maxclients` can still be asked to vote.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use redisop_client::credential::Credential;
use redisop_client::server::{Server, ServerError};
use redisop_protocol::names::SENTINEL_PORT;
use redisop_protocol::peer_reports::PeerReports;
use tokio::sync::{Mutex, watch};

const CALL_TIMEOUT: Duration = Duration::from_millis(500);
const REFILL_INTERVAL: Duration = Duration::from_secs(1);

/// Connections to the Sentinels, with one in reserve for each. Clones share the reserve.
#[derive(Clone)]
pub struct SentinelConnections {
    token: Credential,
    reserve: Arc<Mutex<HashMap<IpAddr, Server>>>,
}

impl SentinelConnections {
    /// Starts a task that keeps the reserve filled.
    pub fn start(token: Credential, peers: watch::Receiver<PeerReports>) -> Self {
        let connections = Self { token, reserve: Arc::default() };
        tokio::spawn(connections.clone().keep_filled(peers));
        connections
    }

    /// Returns a new connection, or the one in reserve if the Sentinel refuses a new one.
    pub async fn connect(&self, ip: IpAddr) -> Result<Server, ServerError> {
        match self.dial(ip).await {
            Err(error) if !matches!(error, ServerError::Silent(_)) => {
                self.reserve.lock().await.remove(&ip).ok_or(error)
            }
            outcome => outcome,
        }
    }

    /// Puts a connection in reserve. If it were closed, a client would take its place at once.
    pub async fn keep(&self, ip: IpAddr, connection: Server) {
        self.reserve.lock().await.insert(ip, connection);
    }

    async fn dial(&self, ip: IpAddr) -> Result<Server, ServerError> {
        Server::connect(SocketAddr::new(ip, SENTINEL_PORT), &self.token, CALL_TIMEOUT).await
    }

    async fn keep_filled(self, peers: watch::Receiver<PeerReports>) {
        loop {
            let sentinels: Vec<IpAddr> = peers.borrow().sentinel_pods().map(|(ip, ..)| ip).collect();
            self.reserve.lock().await.retain(|ip, connection| sentinels.contains(ip) && connection.is_open());
            for ip in sentinels {
                let is_missing = !self.reserve.lock().await.contains_key(&ip);
                if is_missing && let Ok(connection) = self.dial(ip).await {
                    self.keep(ip, connection).await;
                }
            }
            tokio::time::sleep(REFILL_INTERVAL).await;
        }
    }
}
