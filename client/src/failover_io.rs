//! Implements the connection traits of `redisop-failover` for a real [`Server`].

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use anyhow::Result;
use redis::{Pipeline, RedisResult, cmd};
use redisop_failover::cluster::host::{Key, NodeConnection};
use redisop_failover::data::host::{self, SentinelConnection};
use redisop_failover::io::Connection;
use redisop_protocol::cluster::slots::Slots;
use redisop_protocol::cluster::view::View;
use redisop_protocol::info::Info;
use redisop_protocol::sentinel::{SentinelView, Vote};

use crate::server::{AckPrompt, LIST_INDEXES, Server};

const KEYS_FROM_A_SLOT: usize = 128;
/// The server serves no client while it measures a batch of keys.
const KEYS_MEASURED_AT_ONCE: usize = 512;

impl Connection for Server {
    async fn run(&mut self, command: &[&str]) -> Result<()> {
        Ok(Server::run(self, command).await?)
    }

    async fn run_all(&mut self, commands: &[Vec<&str>]) -> Result<()> {
        let mut pipeline = redis::pipe();
        for command in commands {
            pipeline.add_command(redis::Cmd::new()).arg(command);
        }
        Ok(self.pipeline(&pipeline).await?)
    }

    async fn replication(&mut self) -> Result<Info> {
        Ok(Server::replication(self).await?)
    }

    fn set_timeout(&mut self, time_limit: Duration) {
        Server::set_timeout(self, time_limit);
    }
}

impl SentinelConnection for Server {
    async fn view(&mut self, master_name: &str) -> Result<SentinelView> {
        Ok(self.sentinel_view(master_name).await?)
    }

    async fn ask_for_vote(&mut self, master: IpAddr, epoch: u64, candidate: &str) -> Result<Vote> {
        Ok(Server::ask_for_vote(self, master, epoch, candidate).await?)
    }
}

impl host::AckPrompt for AckPrompt {
    async fn prompt(&mut self) -> Result<()> {
        Ok(self.send(cmd("REPLCONF").arg("GETACK").arg("*")).await?)
    }
}

impl NodeConnection for Server {
    async fn node_id(&mut self) -> Result<String> {
        Ok(self.query(cmd("CLUSTER").arg("MYID")).await?)
    }

    async fn cluster_view(&mut self) -> Result<View> {
        Ok(View::parse(&self.query::<String>(cmd("CLUSTER").arg("NODES")).await?)?)
    }

    async fn disconnect_blocked_clients(&mut self) -> Result<()> {
        let clients: String = self.query(cmd("CLIENT").arg(&["LIST", "TYPE", "normal"])).await?;
        let kills =
            Vec::from_iter(clients.lines().filter_map(id_if_blocked).map(|id| vec!["CLIENT", "KILL", "ID", id]));
        if kills.is_empty() { Ok(()) } else { self.run_all(&kills).await }
    }

    async fn set_slots(&mut self, slots: &Slots, state: &[&str]) -> Result<()> {
        Ok(self.pipeline(&for_each_slot("SETSLOT", slots, state)).await?)
    }

    async fn slots_with_keys(&mut self, slots: &Slots) -> Result<Slots> {
        let counts: Vec<u64> = self.pipeline(&for_each_slot("COUNTKEYSINSLOT", slots, &[])).await?;
        Ok(slots.iter().zip(counts).filter(|(_, keys)| *keys > 0).map(|(slot, _)| slot).collect())
    }

    async fn list_keys(&mut self, slots: &Slots) -> Result<Vec<Key>> {
        let listing = for_each_slot("GETKEYSINSLOT", slots, &[&KEYS_FROM_A_SLOT.to_string()]);
        let names: Vec<Vec<Vec<u8>>> = self.pipeline(&listing).await?;
        let in_slot =
            |(slot, names): (u16, Vec<Vec<u8>>)| names.into_iter().map(move |name| Key { slot, name, bytes: 0 });
        let mut keys: Vec<Key> = slots.iter().zip(names).flat_map(in_slot).collect();
        for keys in keys.chunks_mut(KEYS_MEASURED_AT_ONCE) {
            let mut commands = redis::pipe();
            for key in &*keys {
                commands.cmd("MEMORY").arg("USAGE").arg(&key.name);
            }
            // A key that has been deleted meanwhile gets a redirection.
            let sizes: Vec<RedisResult<u64>> = self.pipeline(commands.ignore_errors()).await?;
            keys.iter_mut().zip(sizes).for_each(|(key, bytes)| key.bytes = bytes.unwrap_or(0));
        }
        Ok(keys)
    }

    async fn search_indexes(&mut self) -> Result<BTreeSet<String>> {
        if !self.has_command(LIST_INDEXES).await? {
            return Ok(BTreeSet::new());
        }
        Ok(self.query(&cmd(LIST_INDEXES)).await?)
    }

    async fn copy_functions_to(&mut self, target: &mut Self) -> Result<()> {
        let libraries: Vec<u8> = self.query(cmd("FUNCTION").arg("DUMP")).await?;
        Ok(target.query(cmd("FUNCTION").arg("RESTORE").arg(libraries).arg("REPLACE")).await?)
    }
}

fn for_each_slot(subcommand: &str, slots: &Slots, arguments: &[&str]) -> Pipeline {
    let mut commands = redis::pipe();
    for slot in slots.iter() {
        commands.cmd("CLUSTER").arg(subcommand).arg(slot).arg(arguments);
    }
    commands
}

/// Returns the client's id from a line of `CLIENT LIST`, if the client waits in a blocking command. A write that only
/// waits for a pause to end has the flag `b` too, and is left alone.
fn id_if_blocked(client: &str) -> Option<&str> {
    const BLOCKING: [&str; 10] =
        ["blmove", "blmpop", "blpop", "brpop", "brpoplpush", "bzmpop", "bzpopmax", "bzpopmin", "xread", "xreadgroup"];
    let field = |name: &str| client.split(' ').find_map(|field| field.strip_prefix(name));
    field("id=")
        .filter(|_| field("flags=").is_some_and(|flags| flags.contains('b')))
        .filter(|_| field("cmd=").is_some_and(|command| BLOCKING.contains(&command)))
}
