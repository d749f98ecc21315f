//! The clock and the connections of [`redisop_failover::io`], on tokio and real sockets.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use redisop_client::credential::Credential;
use redisop_client::server::Server;
use redisop_failover::io::Network;
use redisop_protocol::names::REDIS_PORT;
use redisop_protocol::peer_reports::PeerReports;
use tokio::sync::watch;

/// Returns the address that stands for all addresses of the pod's family, to listen on.
pub fn any_address(pod_ip: IpAddr) -> IpAddr {
    if pod_ip.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() }
}

/// Returns the address on which a proxy listens for clients. A dual-stack Service sends them in either family.
pub fn all_addresses() -> Result<IpAddr> {
    Ok(redisop_telemetry::http::listen(0)?.local_addr()?.ip())
}

/// This pod's access to the instance's servers and to the peer reports.
#[derive(Clone)]
pub struct PodNetwork {
    pub token: Credential,
    pub peers: watch::Receiver<PeerReports>,
}

impl Network for PodNetwork {
    type Connection = Server;

    fn now(&self) -> Instant {
        Instant::now()
    }

    async fn sleep(&self, time: Duration) {
        tokio::time::sleep(time).await;
    }

    async fn connect(&self, ip: IpAddr, time_limit: Duration) -> Result<Server> {
        Ok(Server::connect(SocketAddr::new(ip, REDIS_PORT), &self.token, time_limit).await?)
    }

    fn peers(&self) -> Arc<PeerReports> {
        Arc::new(self.peers.borrow().clone())
    }

    async fn wait_for_peers(&self, condition: impl Fn(&PeerReports) -> bool) {
        // The watcher runs for as long as the agent does.
        let _ = self.peers.clone().wait_for(condition).await;
    }
}
