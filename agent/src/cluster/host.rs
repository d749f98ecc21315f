//! The real I/O of a cluster's pod.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use anyhow::Result;
use redisop_client::server::Server;
use redisop_failover::cluster::host::NodeHost;
use redisop_failover::cluster::{Files, NodeState, Start};
use redisop_protocol::cluster::view::{NodeId, Place};
use redisop_protocol::info::Info;
use redisop_protocol::internal_passwords::InternalUser;
use redisop_protocol::memory::MAXMEMORY_CLIENTS;
use redisop_protocol::process::Process;
use redisop_protocol::report::Position;

use super::config;
use super::hostname::Hostname;
use super::time_series::TimeSeriesTopology;
use super::transport::Transport;
use crate::acl::{self, ServerRole};
use crate::bus;
use crate::host::ServerHost;
use crate::pod::Pod;
use crate::storage::{files, identity};

/// The host of a cluster's pod.
pub type ClusterHost = ServerHost<Node>;

/// The host's state that only a cluster's pod has. It is reset for each new server.
pub struct Node {
    place: Place,
    is_client_limit_lifted: bool,
    pub time_series: TimeSeriesTopology,
    pub hostname: Hostname,
}

impl Node {
    /// Returns the state of a server that has just been started.
    pub fn new(place: Place, pod: &Pod) -> Self {
        Self {
            place,
            hostname: Hostname::at_start(pod),
            is_client_limit_lifted: false,
            time_series: TimeSeriesTopology::default(),
        }
    }
}

impl ClusterHost {
    /// Switches `maxmemory-clients` off while slots are imported. `MIGRATE` sends a key as one command of an ordinary
    /// client, so a key above the limit could never move.
    pub async fn lift_client_limit(&mut self, is_importing: bool) -> Result<()> {
        if is_importing != std::mem::replace(&mut self.kind.is_client_limit_lifted, is_importing)
            && let Some(limit) = self.pod.server_config().get(MAXMEMORY_CLIENTS).and_then(|lines| lines.last())
        {
            self.server.run(&["CONFIG", "SET", MAXMEMORY_CLIENTS, if is_importing { "0" } else { limit }]).await?;
        }
        Ok(())
    }
}

impl NodeHost for ClusterHost {
    type Transport = Transport;

    fn publish(&self, state: &NodeState) {
        self.publish_report(state.report(), state.is_ready(), state.is_stopping());
    }

    async fn start_server(&mut self, id: &NodeId, start: &Start) -> Process<Info> {
        self.note_start(ServerRole::ClusterNode);
        self.kind = Node::new(self.kind.place, &self.pod);
        let prepare = async {
            self.transfers.end_fetching().await?;
            let settings = self.tuner.for_start(&self.pod, &self.directory).await;
            let was_replica = identity::write(&self.directory, id, start)?;
            if self.pod.settings.persists {
                // Clear the record of a clean stop, since the files are about to change.
                self.directory.record(Position::default(), "");
                let _ = self.directory.flush().await;
            }
            let shard = self.kind.place.shard;
            config::prepare(&self.pod, shard, &settings, &self.directory, start.switches, was_replica).await
        };
        self.child.start(prepare).await
    }

    fn stored_files(&self) -> Result<Files> {
        identity::read(&self.directory, self.kind.place, self.pod.settings.persists)
    }

    fn forget_identity(&mut self) {
        let _ = std::fs::remove_file(self.directory.file(files::NODES_FILE));
    }

    fn add_peers(&mut self, addresses: Vec<IpAddr>) {
        self.pod.peer_hints.set(addresses);
    }

    async fn connect_locally(&self, time_limit: Duration) -> Result<Server> {
        Ok(Server::connect(self.server.address, &self.network.token, time_limit).await?)
    }

    fn transport_to(&self, target: IpAddr) -> Transport {
        Transport {
            target: SocketAddr::new(target, bus::migration_port(&self.pod)),
            token: self.network.token.clone(),
            slot_sender: acl::slot_sender(self.kind.place.shard, self.pod.password(InternalUser::Replication)),
            own_report: self.publisher.subscribe(),
        }
    }
}
