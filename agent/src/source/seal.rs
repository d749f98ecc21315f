//! Has a source refuse writes for good, and sends the clients of its Sentinels to us. `docs/moving-in.md` explains it.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};

use anyhow::{Context, Result, ensure};
use redis::cmd;
use redisop_topology::info::Info;
use redisop_topology::report::FENCE_SHUT;
use redisop_topology::server::Server;

use super::{Entry, Master, Source, named_by, resolve};

/// A server with these takes no write as a master or as a replica, and no Sentinel promotes it.
fn sealed() -> [(&'static str, String); 4] {
    [
        ("slave-priority", "0".into()),
        ("slave-read-only", "yes".into()),
        ("min-slaves-max-lag", "10".into()),
        ("min-slaves-to-write", FENCE_SHUT.to_string()),
    ]
}

/// A server or a Sentinel, with the values that it had.
struct Held {
    address: SocketAddr,
    server: Server,
    before: Vec<(&'static str, String)>,
}

pub struct Seal {
    pub master_address: SocketAddr,
    name: String,
    sentinels: Vec<Held>,
    /// The master is the last.
    servers: Vec<Held>,
    pub notes: Vec<String>,
}

impl Seal {
    /// Logs in to everything and changes nothing, so that what can fail does so while writes go on.
    pub async fn prepare(source: &Source, ours: &BTreeSet<IpAddr>) -> Result<Self> {
        let Master { address, server, replicas, .. } = source.master().await?;
        let mut seal = Self::of_sentinels(source).await?;
        seal.master_address = address;
        for (host, port) in replicas {
            let address = resolve(&host, port).await?[0];
            if !ours.contains(&address.ip()) {
                let server = source.server(address).await.context("a replica of the source cannot be sealed")?;
                seal.servers.push(Held::of_server(address, server).await?);
            }
        }
        seal.servers.push(Held::of_server(address, server).await?);
        Ok(seal)
    }

    pub async fn of_sentinels(source: &Source) -> Result<Self> {
        let (found, failures) = source.sentinels().await?;
        let (name, mut sentinels) = (source.login.master_name.clone().unwrap_or_default(), vec![]);
        if let Some(failure) = failures.first() {
            ensure!(found.len() > failures.len(), "too few of its Sentinels answer: {failure:#}");
        }
        for (address, mut server) in found {
            let before = vec![("quorum", entry(&mut server, &name).await?.remove("quorum").unwrap_or_default())];
            sentinels.push(Held { address, server, before });
        }
        let notes =
            failures.iter().map(|failure| format!("one Sentinel still names the old master: {failure:#}")).collect();
        Ok(Self { master_address: (IpAddr::from([0; 4]), 0).into(), name, sentinels, servers: vec![], notes })
    }

    /// Returns the master's state after the last write that it has acknowledged.
    pub async fn close(&mut self) -> Result<Info> {
        let quorum = FENCE_SHUT.to_string();
        for Held { address, server, .. } in &mut self.sentinels {
            let frozen = server.run(&["SENTINEL", "SET", &self.name, "quorum", &quorum]).await;
            frozen.with_context(|| format!("the Sentinel at {address} cannot be kept from failing over"))?;
        }
        for Held { address, server, .. } in &mut self.sentinels {
            let is_calm = entry(server, &self.name).await?.get("flags").is_some_and(|flags| flags == "master");
            let agrees = named_by(server, &self.name).await? == self.master_address;
            ensure!(is_calm && agrees, "the Sentinel at {address} doubts the master, or is replacing it");
        }
        let mut last = Info::default();
        for Held { address, server, .. } in &mut self.servers {
            for (name, value) in sealed() {
                server
                    .run(&["CONFIG", "SET", name, &value])
                    .await
                    .with_context(|| format!("{address} refuses {name}"))?;
            }
            last = server.replication().await?;
            ensure!(last.is_master() == (*address == self.master_address), "{address} has just changed its role");
        }
        // Before 6.0, a transaction that was begun earlier would still be carried out.
        let master = &mut self.servers.last_mut().context("there is no master")?.server;
        master.run(&["CLIENT", "KILL", "TYPE", "normal"]).await?;
        let end = master.replication().await?;
        ensure!(end.is_master() && end.replication_id == last.replication_id, "the master has just changed");
        Ok(end)
    }

    /// Takes [`Self::close`] back, the master first. Returns what could not be.
    pub async fn reopen(&mut self, source: &Source) -> Vec<String> {
        let mut left = vec![];
        for (is_sentinel, held) in
            self.servers.iter().rev().map(|held| (false, held)).chain(self.sentinels.iter().map(|held| (true, held)))
        {
            let undo = async {
                // The connection may be what has failed.
                let mut server = if is_sentinel {
                    source.sentinel(held.address).await?
                } else {
                    source.server(held.address).await?
                };
                let head = if is_sentinel { &["SENTINEL", "SET", &self.name][..] } else { &["CONFIG", "SET"] };
                for (name, value) in held.before.iter().rev() {
                    server.run(&[head, &[name, value]].concat()).await?;
                }
                anyhow::Ok(())
            };
            left.extend(undo.await.err().map(|error| format!("{} was not opened again: {error:#}", held.address)));
        }
        left
    }

    /// The Sentinels announce `master` as they would after a failover, and can carry out none from then on.
    pub async fn redirect(&mut self, master: SocketAddr, password: Option<&[u8]>) {
        let count = self.sentinels.len();
        for Held { address, server, .. } in &mut self.sentinels {
            if let Err(error) = redirect(server, &self.name, master, password).await {
                self.notes.push(format!("the Sentinel at {address} still names the old master: {error:#}"));
            }
        }
        if count > 0 {
            self.notes.insert(0, format!("its {count} Sentinels send their clients to {master}"));
        }
    }

    /// Has the seal outlast a restart, and the clients look for the master anew.
    pub async fn finish(&mut self) {
        let mut unsaved = vec![];
        for Held { address, server, .. } in self.servers.iter_mut().rev() {
            for kind in ["normal", "pubsub"] {
                let _ = server.run(&["CLIENT", "KILL", "TYPE", kind]).await;
            }
            unsaved.extend(server.run(&["CONFIG", "REWRITE"]).await.err().map(|_| address.to_string()));
        }
        let replicas = self.servers.len().saturating_sub(1);
        self.notes.insert(0, format!("{} and its {replicas} replicas refuse writes", self.master_address));
        if !unsaved.is_empty() {
            let unsaved = unsaved.join(", ");
            self.notes.push(format!(
                "{unsaved} cannot save that setting, and would take writes after a restart; remove them"
            ));
        }
    }
}

impl Held {
    async fn of_server(address: SocketAddr, mut server: Server) -> Result<Self> {
        let mut before = vec![];
        for (name, _) in sealed() {
            let value = server.config(&[name]).await.ok().and_then(|values| values.into_values().next());
            before.push((
                name,
                value.with_context(|| format!("{address} does not allow CONFIG, so it cannot be sealed"))?,
            ));
        }
        Ok(Self { address, server, before })
    }
}

async fn entry(sentinel: &mut Server, name: &str) -> Result<Entry> {
    Ok(sentinel.query(cmd("SENTINEL").arg("MASTER").arg(name)).await?)
}

async fn redirect(sentinel: &mut Server, name: &str, master: SocketAddr, password: Option<&[u8]>) -> Result<()> {
    if named_by(sentinel, name).await? == master {
        return Ok(());
    }
    let epoch =
        entry(sentinel, name).await?.get("config-epoch").and_then(|epoch| epoch.parse::<u64>().ok()).unwrap_or(0) + 1;
    sentinel.run(&["SENTINEL", "SET", name, "quorum", &FENCE_SHUT.to_string()]).await?;
    // Before 6.0 there are no users.
    let _ = sentinel.run(&["SENTINEL", "SET", name, "auth-user", ""]).await;
    sentinel
        .query::<()>(cmd("SENTINEL").arg("SET").arg(name).arg("auth-pass").arg(password.unwrap_or_default()))
        .await?;
    // The message by which Sentinels tell each other of a new master, from a peer that the reset removes again.
    let (ip, port, id) = (master.ip(), master.port(), "0".repeat(40));
    sentinel
        .run(&["PUBLISH", "__sentinel__:hello", &format!("{ip},0,{id},{epoch},{name},{ip},{port},{epoch}")])
        .await?;
    sentinel.run(&["SENTINEL", "RESET", name]).await?;
    ensure!(named_by(sentinel, name).await? == master, "it has not taken the new address");
    Ok(())
}
