//! The I/O that the data pod of a `Redis` needs, besides that of [`crate::io`].
#![expect(async_fn_in_trait, reason = "each caller knows the concrete type, and so whether its futures are Send")]

use std::net::IpAddr;
use std::time::Duration;

use anyhow::Result;
use redisop_protocol::info::Info;
use redisop_protocol::peer_reports::PeerReports;
use redisop_protocol::process::Process;
use redisop_protocol::report::Position;
use redisop_protocol::requests::{Announcement, Promote};
use redisop_protocol::sentinel::{SentinelView, Vote};

use super::{DataState, Gateways};
use crate::io::Host;
use crate::lease::LeaseState;

/// A data pod of a `Redis`.
pub trait DataHost: Host {
    /// A connection to a Sentinel.
    type Sentinel: SentinelConnection;
    /// A connection on which a replica is prompted to acknowledge.
    type AckPrompt: AckPrompt;

    /// Publishes the report for this state, and renews the lease while the pod is the master.
    fn publish(&self, state: &DataState);

    /// Returns the lease of the master that polls this pod.
    fn masters_lease(&mut self) -> LeaseState;

    /// Returns the users as whom applications log in.
    fn client_users(&self) -> Vec<String>;

    /// Returns the gateways that poll this pod.
    fn gateways(&self) -> Gateways;

    /// Waits until the gateways meet the condition.
    async fn wait_for_gateways(&self, condition: impl Fn(&Gateways) -> bool);

    /// Starts the server as a replica of this master, or else as the master.
    async fn start_server(&mut self, master: Option<IpAddr>) -> Started;

    /// Returns how far the data on the volume reaches, if there is any.
    fn stored_position(&self) -> Option<Position>;

    /// Records on the volume that this pod is the master in this epoch, and waits for the write.
    async fn record_election(&mut self, epoch: u64) -> Result<()>;

    /// Takes back the record of an election in which the server has taken no write.
    fn undo_election(&mut self);

    /// Keeps the server replicating from `spec.replicaOf`, during a migration.
    async fn follow_source(&mut self, state: &mut DataState, peers: &PeerReports);

    /// Gives the server the login for this master, which is one of the instance's own pods or else the tunnel.
    async fn prepare_link(&mut self, master: IpAddr) -> Result<()>;

    /// Tells another data pod's agent that a handover is about to start.
    async fn announce(&self, ip: IpAddr, handover: &Announcement) -> Result<()>;

    /// Asks another data pod's agent to become the master, and returns the new epoch.
    async fn request_promotion(&self, ip: IpAddr, request: &Promote) -> Result<u64>;

    /// Connects to the Sentinel at this address.
    async fn connect_sentinel(&self, ip: IpAddr) -> Result<Self::Sentinel>;

    /// Keeps a connection open, in case its Sentinel later has no room for another.
    async fn keep_sentinel(&self, ip: IpAddr, connection: Self::Sentinel);

    /// Connects to the replica at this address, to prompt its acknowledgements.
    async fn connect_ack_prompt(&self, ip: IpAddr, time_limit: Duration) -> Result<Self::AckPrompt>;
}

/// The outcome of an attempt to start the server.
pub struct Started {
    pub server: Process<Info>,
    /// The server is a replica, and has no data until its first sync.
    pub is_empty_replica: bool,
}

/// A connection to one Sentinel.
pub trait SentinelConnection {
    /// Returns what the Sentinel believes about the master of this name.
    async fn view(&mut self, master_name: &str) -> Result<SentinelView>;

    /// Asks for a vote, the way Sentinels ask each other. Epoch 0 casts none, and only reads the last one.
    async fn ask_for_vote(&mut self, master: IpAddr, epoch: u64, candidate: &str) -> Result<Vote>;
}

/// Makes a replica acknowledge its offset now, rather than within the second.
pub trait AckPrompt {
    /// Sends the prompt, which has no reply.
    async fn prompt(&mut self) -> Result<()>;
}
