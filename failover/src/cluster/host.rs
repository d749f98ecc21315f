//! The I/O that a cluster's pod needs, besides that of [`crate::io`].
#![expect(async_fn_in_trait, reason = "each caller knows the concrete type, and so whether its futures are Send")]

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use anyhow::Result;
use redisop_protocol::cluster::slots::Slots;
use redisop_protocol::cluster::view::{NodeId, View};
use redisop_protocol::info::Info;
use redisop_protocol::process::Process;
use redisop_protocol::version::AtomicMigration;

use super::{Files, NodeState, Start};
use crate::io::{Connection, Host};

/// A pod of a `RedisCluster`.
pub trait NodeHost: Host<Connection: NodeConnection> {
    /// Sends this pod's keys to another node.
    type Transport: KeyTransport<Self::Connection>;

    /// Publishes the report for this state.
    fn publish(&self, state: &NodeState);

    /// Starts the server as the node with this id.
    async fn start_server(&mut self, id: &NodeId, start: &Start) -> Process<Info>;

    /// Returns what the volume holds.
    fn stored_files(&self) -> Result<Files>;

    /// Removes the node's id from the volume, so that the next server joins as a new node.
    fn forget_identity(&mut self);

    /// Has the agent poll the pods at these addresses too.
    fn add_peers(&mut self, addresses: Vec<IpAddr>);

    /// Opens another connection to the pod's own server.
    async fn connect_locally(&self, time_limit: Duration) -> Result<Self::Connection>;

    /// Returns the transport for keys to the node at this address.
    fn transport_to(&self, target: IpAddr) -> Self::Transport;
}

/// One key of a slot that moves.
#[derive(Debug, PartialEq)]
pub struct Key {
    pub slot: u16,
    pub name: Vec<u8>,
    /// The key's size in memory.
    pub bytes: u64,
}

/// A connection to a server in cluster mode.
pub trait NodeConnection: Connection {
    /// Returns the reply to `CLUSTER MYID`.
    async fn node_id(&mut self) -> Result<String>;

    /// Returns the reply to `CLUSTER NODES`.
    async fn cluster_view(&mut self) -> Result<View>;

    /// Closes the connections of clients that wait in a blocking command such as `BLPOP`.
    async fn disconnect_blocked_clients(&mut self) -> Result<()>;

    /// Runs `CLUSTER SETSLOT` with these arguments for each of the slots.
    async fn set_slots(&mut self, slots: &Slots, state: &[&str]) -> Result<()>;

    /// Returns those of the slots in which the server has keys.
    async fn slots_with_keys(&mut self, slots: &Slots) -> Result<Slots>;

    /// Returns some keys of each of the slots that has any, in the order of the slots.
    async fn list_keys(&mut self, slots: &Slots) -> Result<Vec<Key>>;

    /// Returns the names of the search module's indexes.
    async fn search_indexes(&mut self) -> Result<BTreeSet<String>>;

    /// Loads this server's functions into another.
    async fn copy_functions_to(&mut self, target: &mut Self) -> Result<()>;
}

/// A connection to a node that has proved its id.
pub struct ProvenNode<C> {
    pub id: NodeId,
    pub server: C,
}

/// The part of a slot move that needs credentials. It is used beside the agent's loop.
pub trait KeyTransport<C> {
    /// Returns true if this pod has been told to stop.
    fn is_stopping(&self) -> bool;

    /// Has the source send these keys with `MIGRATE`, and delete them.
    async fn migrate(&self, source: &mut C, keys: &[Key], time_limit: Duration, may_replace: bool) -> Result<()>;

    /// Moves the slots with the server's own migration, and cancels that once `should_end` returns true.
    async fn migrate_atomically(
        &self,
        migration: AtomicMigration,
        source: &mut C,
        target: &mut ProvenNode<C>,
        slots: &Slots,
        should_end: impl Fn() -> bool,
    ) -> Result<()>;
}
