//! Merges two masters of one shard, each with slots of its own, by importing the other's slots.
//!
//! That comes of an atomic move whose target was replaced before its replica had heard of the new slots. When the old
//! target returns, it has the only copy of their keys, and would delete them if the other master just claimed the slots.

use anyhow::ensure;
use redisop_failover::cluster::roster::{Peer, Roster};
use redisop_protocol::cluster::slots::Slots;
use tracing::info;

use super::atomic::Way;
use super::{End, TIMEOUT, with_keys};
use crate::cluster::Agent;

impl Agent {
    /// Starts to import those of `slots` that another master of this shard serves. Returns false if there are none,
    /// or if this server has keys of theirs, as after a move by key.
    pub(in crate::cluster) async fn start_merge(&mut self, slots: &Slots) -> anyhow::Result<bool> {
        let (peers, own_id) = (self.peers.borrow().clone(), self.state.node.view.id.clone());
        let shard = self.place.shard;
        let serves_some = |peer: &Peer<'_>| *peer.id() != own_id && !(&peer.slots() & slots).is_empty();
        let owner = Roster::new(peers.reports()).of_shard(shard).find(serves_some);
        let way = self.state.server.running().and_then(|info| Way::of(&info.version));
        let Some((owner, way)) = owner.zip(way) else { return Ok(false) };
        let slots = &owner.slots() & slots;
        if !with_keys(self.server.connection().await?, &slots).await?.is_empty() {
            return Ok(false);
        }

        ensure!(self.mover.task.is_none(), "it is moving other slots");
        let source = End { id: owner.id().clone(), server: self.connect_to(owner.id(), owner.ip, TIMEOUT).await? };
        let target = End { server: self.connect_to(&own_id, self.server.address.ip(), TIMEOUT).await?, id: own_id };
        let mut transfer = self.transfer_between(source, target, self.pod.ip);
        info!(%slots, from = owner.name(), "importing slots from the shard's other master");
        (self.state.node.moving_to, self.state.node.moves_by_key) = (Some(shard), false);
        self.mover.task = Some(tokio::spawn(async move { transfer.move_atomically(way, &slots, shard).await }));
        Ok(true)
    }
}
