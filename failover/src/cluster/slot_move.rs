//! One move of slots between two nodes. It runs beside the agent's loop, so that a large key delays no report.

use std::net::IpAddr;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures::future::{Either, select};
use redisop_protocol::cluster::slots::Slots;
use redisop_protocol::info::Info;
use redisop_protocol::peer_reports::PeerReports;
use redisop_protocol::version::AtomicMigration;

use super::host::{Key, KeyTransport, NodeConnection, NodeHost, ProvenNode};
use super::roster::Roster;
use crate::io::{Connection, Network};

/// How long another node may take to accept a connection, or to answer a command that the agent's loop waits for.
pub(super) const PEER_TIMEOUT: Duration = Duration::from_millis(500);
/// The timeout for a command of a move that carries no keys. No replica at either end fails over until the move ends.
pub(super) const COMMAND_TIMEOUT: Duration = Duration::from_secs(10);
/// A crash leaves at most this many slots open.
const SLOTS_AT_ONCE: usize = 32;
/// Both servers block during one `MIGRATE`, so its keys and bytes are limited. A larger key is sent alone.
const KEYS_IN_A_TRIP: usize = 512;
const BYTES_IN_A_TRIP: u64 = 1 << 20;
/// The source blocks for the whole timeout if the target loses power, so the timeout is as short as the size allows.
const LEAST_MIGRATE_TIMEOUT: Duration = Duration::from_secs(2);
const SLOWEST_BYTES_PER_MS: u64 = 5_000;

/// How the slots get to the target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Method {
    /// No slot is ever open: the slots change owner with all their keys, or not at all.
    Atomic(AtomicMigration),
    /// With `MIGRATE`, a batch of slots at a time.
    ByKey,
    /// As `ByKey`, for slots that an interrupted move has left open. It runs to the end, even if a pod waits to stop.
    Resume,
}

/// A move that has been prepared, with its connections.
pub struct SlotMove<H: NodeHost> {
    pub(super) slots: Slots,
    pub(super) method: Method,
    pub(super) source: ProvenNode<H::Connection>,
    pub(super) target: ProvenNode<H::Connection>,
    pub(super) target_ip: IpAddr,
    /// The target's shard, unless the move merges two masters of one shard.
    pub(super) other_shard: Option<u32>,
    /// The replica that would take the target's place.
    pub(super) target_replica: Option<H::Connection>,
    /// True if the target needs the source's functions. They belong to no slot, and a new shard has none.
    pub(super) copies_functions: bool,
    pub(super) transport: H::Transport,
    pub(super) network: H::Network,
}

impl<H: NodeHost> SlotMove<H> {
    /// Moves the slots, and ends early if the target is replaced.
    pub(super) async fn run(mut self) -> Result<()> {
        let Some(shard) = self.other_shard else { return self.move_slots().await };
        let (network, target) = (self.network.clone(), self.target.id.clone());
        // Watch the reports too, since a call to a target that has lost power takes long to time out.
        let is_gone = |peers: &PeerReports| {
            Roster::new(peers.reports()).master_of(shard).is_none_or(|master| *master.id() != target)
        };
        match select(pin!(self.move_slots()), pin!(network.wait_for_peers(is_gone))).await {
            Either::Left((outcome, _)) => outcome,
            Either::Right(_) => bail!("the master of shard {shard} is gone"),
        }
    }

    async fn move_slots(&mut self) -> Result<()> {
        if self.copies_functions {
            self.source.server.copy_functions_to(&mut self.target.server).await.context("cannot copy the functions")?;
        }
        let slots = self.slots.clone();
        match self.method {
            Method::Atomic(migration) => {
                let should_end = || is_either_stopping::<H>(&self.transport, &self.network, self.target_ip);
                let source = &mut self.source.server;
                self.transport.migrate_atomically(migration, source, &mut self.target, &slots, should_end).await
            }
            Method::ByKey => self.move_by_key(slots).await,
            Method::Resume => self.finish(&slots).await,
        }
    }

    async fn move_by_key(&mut self, mut slots: Slots) -> Result<()> {
        let needed = self.source.server.search_indexes().await?;
        ensure!(
            needed.is_subset(&self.target.server.search_indexes().await?),
            "the target lacks a search index, and only an atomic move would bring it; create the index there, or upgrade to Redis 8.4"
        );
        while !slots.is_empty() && !is_either_stopping::<H>(&self.transport, &self.network, self.target_ip) {
            let batch = slots.take_highest(SLOTS_AT_ONCE);
            self.open(&batch).await?;
            self.finish(&batch).await?;
        }
        Ok(())
    }

    /// Marks the slots as moving. The target is marked first, or it would redirect clients back to the source.
    pub(super) async fn open(&mut self, slots: &Slots) -> Result<()> {
        self.target.server.set_slots(slots, &["IMPORTING", self.source.id.as_str()]).await?;
        self.source.server.set_slots(slots, &["MIGRATING", self.target.id.as_str()]).await
    }

    /// Sends the keys of open slots, and gives the slots to the target.
    async fn finish(&mut self, slots: &Slots) -> Result<()> {
        self.wait_for_replica(COMMAND_TIMEOUT).await?;
        let mut left = slots.clone();
        while !left.is_empty() {
            let keys = self.source.server.list_keys(&left).await?;
            for trip in trips(&keys) {
                self.send(trip).await?;
            }
            left = keys.iter().map(|key| key.slot).collect();
        }
        // Tell the target first, so that the slots have an owner whichever server dies.
        let new_owner = ["NODE", self.target.id.as_str()];
        self.target.server.set_slots(slots, &new_owner).await?;
        self.source.server.set_slots(slots, &new_owner).await
    }

    async fn send(&mut self, keys: &[Key]) -> Result<()> {
        let bytes: u64 = keys.iter().map(|key| key.bytes).sum();
        let migrate_timeout = LEAST_MIGRATE_TIMEOUT + Duration::from_millis(bytes / SLOWEST_BYTES_PER_MS);
        let time_limit = COMMAND_TIMEOUT + 2 * migrate_timeout;
        // While the source has a key, clients use its copy, so a resumed move may overwrite the target's. Other moves
        // must not: a source that was frozen and replaced could undo later writes.
        let may_replace = self.method == Method::Resume;
        self.source.server.set_timeout(time_limit);
        self.transport.migrate(&mut self.source.server, keys, migrate_timeout, may_replace).await?;
        self.source.server.set_timeout(COMMAND_TIMEOUT);
        self.wait_for_replica(time_limit).await
    }

    /// Waits until the target's replica has caught up. The source has deleted what it sent, so the target must never
    /// have the only copy of more than one batch.
    async fn wait_for_replica(&mut self, time_limit: Duration) -> Result<()> {
        let Some(replica) = &mut self.target_replica else { return Ok(()) };
        let (sent, started) = (self.target.server.replication().await?.offset, self.network.now());
        let has_all = |replica: &Info| replica.is_linked() && replica.offset >= sent;
        replica.set_timeout(time_limit);
        while !has_all(&replica.replication().await?) {
            ensure!(self.network.now() - started < time_limit, "the target's replica lags");
            self.network.sleep(Duration::from_millis(1)).await;
        }
        Ok(())
    }
}

fn is_either_stopping<H: NodeHost>(transport: &H::Transport, network: &H::Network, target: IpAddr) -> bool {
    transport.is_stopping() || network.peers().report(target).is_none_or(|report| report.stopping)
}

/// Splits the keys into batches for one `MIGRATE` each.
fn trips(mut keys: &[Key]) -> impl Iterator<Item = &[Key]> {
    std::iter::from_fn(move || {
        let mut bytes = 0;
        let fits = |key: &&Key| {
            bytes += key.bytes;
            bytes <= BYTES_IN_A_TRIP
        };
        keys.split_off(..keys.iter().take(KEYS_IN_A_TRIP).take_while(fits).count().max(1))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_key_goes_alone_and_small_ones_in_bounded_trips() {
        let sizes = [vec![50; 600], vec![5 << 20], vec![400 << 10; 3]].concat();
        let keys: Vec<Key> = sizes.into_iter().map(|bytes| Key { slot: 1, name: vec![], bytes }).collect();
        assert_eq!(trips(&keys).map(<[Key]>::len).collect::<Vec<_>>(), [512, 88, 1, 2, 1]);
    }
}
