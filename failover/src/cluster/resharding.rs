//! Prepares a [`SlotMove`]: a new one, the rest of an interrupted one, or the merge of two masters of one shard.

use anyhow::{Context, Result, ensure};
use redisop_protocol::cluster::slots::Slots;
use tracing::{info, warn};

use super::agent::NodeAgent;
use super::host::{NodeConnection, NodeHost, ProvenNode};
use super::roster::{Peer, Roster};
use super::slot_move::{COMMAND_TIMEOUT, Method, PEER_TIMEOUT, SlotMove};
use crate::io::{Connection, Network};

/// After this many failures in a row, slots move key by key. Not every module can take part in an atomic move.
const ATOMIC_TRIES: u32 = 3;

impl<H: NodeHost> NodeAgent<H> {
    /// Notes the outcome of the move that the caller has run.
    pub fn note_move_ended(&mut self, outcome: Result<()>) {
        let failure = outcome.err().map(|error| format!("{error:#}")).inspect(|error| warn!("a move failed: {error}"));
        self.moves.failures = if failure.is_some() { self.moves.failures + 1 } else { 0 };
        self.state.node.moving_to = None;
        self.state.node.move_failure = failure;
    }

    /// Starts to move these slots to the master of shard `to`.
    pub(super) async fn start_move(&mut self, slots: Slots, to: u32) -> Result<()> {
        let peers = self.host.network().peers();
        let roster = Roster::new(peers.reports());
        let target = self.check_move(&slots, to, &roster)?;
        ensure!(!self.state.is_stopping() && !target.report.stopping, "a pod is stopping");
        let own_version = self.state.server.running().map(|info| &info.version);
        let is_alike = target.data.info().map(|info| &info.version) == own_version;
        let migration = self.state.migration().filter(|_| is_alike && self.moves.failures < ATOMIC_TRIES);
        self.begin_move(slots, migration.map_or(Method::ByKey, Method::Atomic), target, &roster).await
    }

    /// Finishes the move of slots that are open.
    pub(super) async fn resume_move(&mut self, slots: Slots, to: u32) -> Result<()> {
        let peers = self.host.network().peers();
        let roster = Roster::new(peers.reports());
        let target = self.check_move(&slots, to, &roster)?;
        self.begin_move(slots, Method::Resume, target, &roster).await
    }

    /// Finishes the move of those of our slots in which the master of shard `to` has keys.
    pub(super) async fn recover_move(&mut self, to: u32) -> Result<()> {
        let (peers, own) = (self.host.network().peers(), self.state.node.view.own_slots());
        if own.is_empty() {
            return Ok(());
        }
        let target = Roster::new(peers.reports()).master_of(to).with_context(|| format!("shard {to} has no master"))?;
        let split = self.connect_to(target.id(), target.ip, PEER_TIMEOUT).await?.server.slots_with_keys(&own).await?;
        if split.is_empty() { Ok(()) } else { self.resume_move(split, to).await }
    }

    /// Starts to import those of `slots` that another master of this shard serves. Returns false if there are none, or
    /// if this server already has keys in them, as after a move by key.
    ///
    /// A shard has two masters after an atomic move whose target was replaced before its replica had heard of the new
    /// slots. When the old target returns, it has the only copy of their keys, and would delete them if this master
    /// just claimed the slots.
    pub(super) async fn start_merge(&mut self, slots: &Slots) -> Result<bool> {
        let (peers, own_id, shard) =
            (self.host.network().peers(), self.state.node.view.id.clone(), self.state.place.shard);
        let serves_some = |peer: &Peer<'_>| *peer.id() != own_id && !(&peer.slots() & slots).is_empty();
        let owner = Roster::new(peers.reports()).of_shard(shard).find(serves_some);
        let Some((owner, migration)) = owner.zip(self.state.migration()) else { return Ok(false) };
        let slots = &owner.slots() & slots;
        if !self.host.server().await?.slots_with_keys(&slots).await?.is_empty() {
            return Ok(false);
        }
        ensure!(!self.moves.is_moving(), "it is moving other slots");

        let (own_ip, mut target) = (self.host.member().ip, self.connect_to_self().await?);
        let found = self.host.network().within(PEER_TIMEOUT, target.server.node_id()).await;
        ensure!(found.context("its own server does not answer")?? == own_id.as_str(), "its server is another node");
        let merge = SlotMove {
            slots,
            method: Method::Atomic(migration),
            source: self.connect_to(owner.id(), owner.ip, COMMAND_TIMEOUT).await?,
            target,
            target_ip: own_ip,
            other_shard: None,
            target_replica: None,
            copies_functions: false,
            transport: self.host.transport_to(own_ip),
            network: self.host.network().clone(),
        };
        info!(slots = %merge.slots, from = owner.name(), "importing slots from the shard's other master");
        self.start_runner(merge, shard);
        Ok(true)
    }

    /// Returns the master of shard `to`, if this node can move the slots there now.
    fn check_move<'a>(&self, slots: &Slots, to: u32, roster: &Roster<'a>) -> Result<Peer<'a>> {
        ensure!(!self.moves.is_moving(), "it is moving other slots");
        let are_own = self.state.master_epoch().is_some() && (slots - &self.state.node.view.own_slots()).is_empty();
        ensure!(are_own, "it does not serve those slots");
        roster.master_of(to).with_context(|| format!("shard {to} has no master"))
    }

    async fn begin_move(&mut self, slots: Slots, method: Method, target: Peer<'_>, roster: &Roster<'_>) -> Result<()> {
        let prepared = self.prepare_move(slots, method, target, roster).await;
        let prepared = prepared.inspect_err(|error| self.state.node.move_failure = Some(format!("{error:#}")))?;
        info!(slots = %prepared.slots, to = target.place.shard, ?method, "moving slots");
        self.start_runner(prepared, target.place.shard);
        Ok(())
    }

    fn start_runner(&mut self, prepared: SlotMove<H>, to: u32) {
        self.state.node.moving_to = Some(to);
        self.state.node.moves_by_key = !matches!(prepared.method, Method::Atomic(_));
        self.moves.begin(prepared);
    }

    async fn prepare_move(
        &mut self,
        slots: Slots,
        method: Method,
        target: Peer<'_>,
        roster: &Roster<'_>,
    ) -> Result<SlotMove<H>> {
        let network = self.host.network().clone();
        let mut prepared = SlotMove::<H> {
            slots: slots.clone(),
            method,
            source: self.connect_to_self().await?,
            target: self.connect_to(target.id(), target.ip, COMMAND_TIMEOUT).await?,
            target_ip: target.ip,
            other_shard: Some(target.place.shard),
            target_replica: None,
            copies_functions: target.slots().is_empty(),
            transport: self.host.transport_to(target.ip),
            network: network.clone(),
        };
        let reading = network.within(PEER_TIMEOUT, prepared.target.server.replication()).await;
        ensure!(target.describes(&reading.context("the target is busy")??), "{} has just restarted", target.name());
        if let Some(replica) = roster.successor(target.id()).filter(|_| !matches!(method, Method::Atomic(_))) {
            prepared.target_replica = Some(self.connect_to(replica.id(), replica.ip, COMMAND_TIMEOUT).await?.server);
        }
        if method == Method::Resume {
            network
                .within(PEER_TIMEOUT, prepared.open(&slots))
                .await
                .context("a server is slow to open the slots")??;
            // The fence protected the slots while they had no marks. Now that they have, it would only block the move.
            self.host.run(&["CONFIG", "SET", "min-replicas-to-write", "0"]).await?;
        }
        Ok(prepared)
    }

    async fn connect_to_self(&self) -> Result<ProvenNode<H::Connection>> {
        let server = self.host.network().within(PEER_TIMEOUT, self.host.connect_locally(COMMAND_TIMEOUT)).await;
        Ok(ProvenNode {
            id: self.state.node.view.id.clone(),
            server: server.context("its own server does not answer")??,
        })
    }
}
