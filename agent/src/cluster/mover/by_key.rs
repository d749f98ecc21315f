//! Moving slots with `MIGRATE`, a batch of them at a time.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{anyhow, ensure};
use redis::{RedisResult, cmd};
use redisop_client::server::{Server, ServerError};
use redisop_protocol::cluster::slots::Slots;
use redisop_protocol::info::Info;
use redisop_protocol::internal_passwords::InternalUser;

use super::{TIMEOUT, Transfer, set_slots};
use crate::modules::LIST_INDEXES;

/// A crash leaves at most this many open.
const SLOTS_AT_ONCE: usize = 32;
const KEYS_FROM_A_SLOT: usize = 128;
/// Both servers stand still during a round trip. A larger key goes alone.
const KEYS_IN_A_TRIP: usize = 512;
const BYTES_IN_A_TRIP: u64 = 1 << 20;
/// The source stands still for this long if the target loses power, so it is as short as the size allows.
const LEAST_TIMEOUT: Duration = Duration::from_secs(2);
const SLOWEST_BYTES_PER_MS: u64 = 5_000;

#[derive(Debug, PartialEq)]
struct Key {
    slot: u16,
    name: Vec<u8>,
    bytes: u64,
}

impl Transfer {
    pub(super) async fn move_by_key(&mut self, mut slots: Slots) -> anyhow::Result<()> {
        let (needed, present) =
            (search_indexes(&mut self.source.server).await?, search_indexes(&mut self.target.server).await?);
        ensure!(
            needed.is_subset(&present),
            "the target lacks a search index, and only an atomic move would bring it; create the index there, or upgrade to Redis 8.4"
        );
        while !slots.is_empty() && !self.should_end() {
            let batch = slots.take_highest(SLOTS_AT_ONCE);
            self.open(&batch).await?;
            self.finish(&batch).await?;
        }
        Ok(())
    }

    /// The target first, so that no client is sent to one that would send it back.
    pub(super) async fn open(&mut self, slots: &Slots) -> anyhow::Result<()> {
        self.target.server.pipeline::<()>(&set_slots(slots, &["IMPORTING", self.source.id.as_str()])).await?;
        Ok(self.source.server.pipeline(&set_slots(slots, &["MIGRATING", self.target.id.as_str()])).await?)
    }

    pub(super) async fn finish(&mut self, slots: &Slots) -> anyhow::Result<()> {
        self.wait_for_copy(TIMEOUT).await?;
        let mut left = slots.clone();
        while !left.is_empty() {
            let keys = self.list(&left).await?;
            for trip in trips(&keys) {
                self.send(trip).await?;
            }
            left = keys.iter().map(|key| key.slot).collect();
        }
        // The target first, so that the slots have an owner whoever dies.
        let close = set_slots(slots, &["NODE", self.target.id.as_str()]);
        self.target.server.pipeline::<()>(&close).await?;
        Ok(self.source.server.pipeline(&close).await?)
    }

    async fn list(&mut self, slots: &Slots) -> anyhow::Result<Vec<Key>> {
        let mut commands = redis::pipe();
        for slot in slots.iter() {
            commands.cmd("CLUSTER").arg("GETKEYSINSLOT").arg(slot).arg(KEYS_FROM_A_SLOT);
        }
        let names: Vec<Vec<Vec<u8>>> = self.source.server.pipeline(&commands).await?;
        let in_slot =
            |(slot, names): (u16, Vec<Vec<u8>>)| names.into_iter().map(move |name| Key { slot, name, bytes: 0 });
        let mut keys: Vec<Key> = slots.iter().zip(names).flat_map(in_slot).collect();
        for keys in keys.chunks_mut(KEYS_IN_A_TRIP) {
            commands.clear();
            for key in &*keys {
                commands.cmd("MEMORY").arg("USAGE").arg(&key.name);
            }
            // A key that has been deleted meanwhile gets a redirection.
            let sizes: Vec<RedisResult<u64>> = self.source.server.pipeline(commands.ignore_errors()).await?;
            keys.iter_mut().zip(sizes).for_each(|(key, bytes)| key.bytes = bytes.unwrap_or(0));
        }
        Ok(keys)
    }

    async fn send(&mut self, keys: &[Key]) -> anyhow::Result<()> {
        let bytes: u64 = keys.iter().map(|key| key.bytes).sum();
        let timeout = LEAST_TIMEOUT + Duration::from_millis(bytes / SLOWEST_BYTES_PER_MS);
        let mut migrate = cmd("MIGRATE");
        migrate.arg(self.target_address.ip().to_string()).arg(self.target_address.port()).arg("").arg(0);
        // While the source has a key, its copy is the one that clients use.
        migrate.arg(timeout.as_millis() as u64).arg(self.may_replace.then_some("REPLACE"));
        migrate.arg("AUTH2").arg(InternalUser::Operator.name()).arg(self.token.expose()).arg("KEYS");
        let mut commands = redis::pipe();
        for slot in keys.chunk_by(|a, b| a.slot == b.slot) {
            commands.add_command(migrate.clone()).arg(slot.iter().map(|key| &key.name[..]).collect::<Vec<_>>());
        }
        let time_limit = TIMEOUT + 2 * timeout;
        self.source.server.set_timeout(time_limit);
        // The server's words could name a key, and they end up in the status.
        self.source.server.pipeline::<()>(&commands).await.map_err(|error| anyhow!(cause(&error.to_string())))?;
        self.source.server.set_timeout(TIMEOUT);
        self.wait_for_copy(time_limit).await
    }

    /// The source has deleted what it sent, so no more than one trip may rest on the target alone.
    async fn wait_for_copy(&mut self, time_limit: Duration) -> anyhow::Result<()> {
        let Some(copy) = &mut self.copy else { return Ok(()) };
        let (sent, started) = (self.target.server.replication().await?.offset, Instant::now());
        let has_all = |replica: &Info| replica.is_linked() && replica.offset >= sent;
        copy.set_timeout(time_limit);
        while !has_all(&copy.replication().await?) {
            ensure!(started.elapsed() < time_limit, "the target's replica lags");
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        Ok(())
    }
}

async fn search_indexes(server: &mut Server) -> Result<BTreeSet<String>, ServerError> {
    if server.has_command(LIST_INDEXES).await? { server.query(&cmd(LIST_INDEXES)).await } else { Ok(BTreeSet::new()) }
}

fn cause(error: &str) -> &'static str {
    match error {
        _ if error.contains("OOM") => "the target is out of memory; raise config.maxmemory, which takes no restart",
        _ if error.contains("BUSYKEY") => "the target has an earlier copy of a key",
        _ if error.contains("IOERR") => "the target is silent, or a key is above its proto-max-bulk-len",
        _ if error.contains("payload version") => "the target is an older server, and cannot read the keys",
        _ => "a server refused MIGRATE, or has stopped",
    }
}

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
