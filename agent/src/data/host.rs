//! The real I/O of a `Redis`'s data pod.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use anyhow::Result;
use redisop_client::agent::{AgentClient, PollNote};
use redisop_client::server::{AckPrompt, Server};
use redisop_failover::data::host::{DataHost, Started};
use redisop_failover::data::{DataState, Gateways};
use redisop_failover::lease::{self, LeaseState};
use redisop_protocol::names::REDIS_PORT;
use redisop_protocol::peer_reports::PeerReports;
use redisop_protocol::report::{DataReport, Position};
use redisop_protocol::requests::{Announcement, Promote};
use redisop_protocol::site::TUNNEL;
use tokio::sync::watch;
use tracing::warn;

use super::config::{self, Upstream};
use super::following::Following;
use super::reserve::SentinelConnections;
use crate::acl::ServerRole;
use crate::host::ServerHost;
use crate::peer_watcher::Polling;

/// The host of a `Redis`'s data pod.
pub type ReplicationHost = ServerHost<Replication>;

/// The host's state that only the data pod of a `Redis` has.
pub struct Replication {
    pub polling: watch::Sender<Polling>,
    pub masters_lease: watch::Receiver<LeaseState>,
    pub gateways: watch::Sender<Gateways>,
    pub client: AgentClient,
    pub sentinels: SentinelConnections,
    pub following: Following,
}

impl ReplicationHost {
    /// Starts the server as a replica of this master, or else as the master.
    pub async fn start_with(&mut self, master: Option<Upstream>) -> Started {
        self.note_start(ServerRole::Server);
        self.kind.following.note_start(master.as_ref());
        let mut is_empty_replica = false;
        let prepare = async {
            self.transfers.end_fetching().await?;
            if master.is_some() {
                self.directory.set_aside_if_damaged()?;
            }
            let settings = self.tuner.for_start(&self.pod, &self.directory).await;
            let command = config::prepare(&self.pod, &settings, &self.directory, master.as_ref()).await;
            is_empty_replica = master.is_some() && self.directory.position(self.pod.settings.persists).is_none();
            command
        };
        Started { server: self.child.start(prepare).await, is_empty_replica }
    }
}

impl DataHost for ReplicationHost {
    type Sentinel = Server;
    type AckPrompt = AckPrompt;

    fn publish(&self, state: &DataState) {
        let (settings, following) = (&self.pod.settings, &self.kind.following);
        self.kind.polling.send_replace(Polling {
            interval: lease::poll_interval(settings, state.master_epoch.is_some()),
            note: state.renewed_epoch().map(|epoch| PollNote::Renewal(lease::renewal(settings, epoch))),
        });
        let report = DataReport { source: following.report.clone().map(Box::new), ..state.report() };
        self.publish_report(report, state.is_ready() || following.is_in_sync(), state.is_stopping());
    }

    fn masters_lease(&mut self) -> LeaseState {
        *self.kind.masters_lease.borrow_and_update()
    }

    fn client_users(&self) -> Vec<String> {
        self.access_sync.clients().map(str::to_owned).collect()
    }

    fn gateways(&self) -> Gateways {
        self.kind.gateways.borrow().clone()
    }

    async fn wait_for_gateways(&self, condition: impl Fn(&Gateways) -> bool) {
        let _ = self.kind.gateways.subscribe().wait_for(condition).await;
    }

    async fn start_server(&mut self, master: Option<IpAddr>) -> Started {
        self.start_with(master.map(|master| Upstream::at(master, &self.pod))).await
    }

    fn stored_position(&self) -> Option<Position> {
        self.directory.position(self.pod.settings.persists)
    }

    async fn record_election(&mut self, epoch: u64) -> Result<()> {
        self.directory.record_election(epoch).await
    }

    fn undo_election(&mut self) {
        self.directory.undo_election();
    }

    async fn follow_source(&mut self, state: &mut DataState, peers: &PeerReports) {
        self.keep_following(state, peers).await;
        // The key of the link can change while the server follows the other site.
        if state.server.running().is_some_and(|info| info.points_at(TUNNEL.ip()))
            && let Err(error) = self.prepare_link(TUNNEL.ip()).await
        {
            warn!("cannot change the login for the other site: {error:#}");
        }
    }

    async fn prepare_link(&mut self, master: IpAddr) -> Result<()> {
        self.log_in_to(&Upstream::at(master, &self.pod)).await
    }

    async fn announce(&self, ip: IpAddr, handover: &Announcement) -> Result<()> {
        Ok(self.kind.client.call(ip, &self.network.token, handover).await?)
    }

    async fn request_promotion(&self, ip: IpAddr, request: &Promote) -> Result<u64> {
        Ok(self.kind.client.call(ip, &self.network.token, request).await?)
    }

    async fn connect_sentinel(&self, ip: IpAddr) -> Result<Server> {
        Ok(self.kind.sentinels.connect(ip).await?)
    }

    async fn keep_sentinel(&self, ip: IpAddr, connection: Server) {
        self.kind.sentinels.keep(ip, connection).await;
    }

    async fn connect_ack_prompt(&self, ip: IpAddr, time_limit: Duration) -> Result<AckPrompt> {
        Ok(AckPrompt::connect(SocketAddr::new(ip, REDIS_PORT), &self.network.token, time_limit).await?)
    }
}
