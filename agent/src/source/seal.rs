//! Has a source refuse writes for good, and sends the clients of its Sentinels to us. `docs/moving-in.md` explains it.
//!
//! What may have to be taken back is kept in the source itself, so that any later try can do that.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};

use anyhow::{Context, Result, ensure};
use redis::cmd;
use redisop_topology::info::Info;
use redisop_topology::server::Server;

use super::{Entry, Master, Source, named_by, resolve};

/// Added to a server's `min-replicas-to-write` and to a Sentinel's quorum, it puts either out of reach.
const OUT_OF_REACH: u32 = 1000;
const FENCE: &str = "min-slaves-to-write";
/// It ends by itself if the agent dies.
const PAUSE_MILLISECONDS: &str = "5000";

/// A server with its fence, or a Sentinel with its quorum, as they are while the source is open.
struct Held {
    address: SocketAddr,
    server: Server,
    usual: u32,
}

pub struct Seal {
    name: String,
    /// Our master Service.
    successor: SocketAddr,
    sentinels: Vec<Held>,
    replicas: Vec<Held>,
    master: Held,
    pub notes: Vec<String>,
}

impl Seal {
    /// Logs in to everything and changes nothing, so that what can fail does so while writes go on.
    pub async fn prepare(source: &Source, ours: &BTreeSet<IpAddr>, successor: SocketAddr) -> Result<Self> {
        let Master { address, server, replicas: listed, .. } = source.master(Some(successor.ip())).await?;
        let (name, mut replicas) = (source.login.master_name.clone().unwrap_or_default(), vec![]);
        let (sentinels, notes) = sentinels(source, &name).await?;
        for (host, port) in listed {
            let address = resolve(&host, port).await?[0];
            if !ours.contains(&address.ip()) {
                let server = source.server(address).await.context("a replica of the source cannot be closed")?;
                replicas.push(Held::of_server(address, server).await?);
            }
        }
        Ok(Self { name, successor, sentinels, replicas, master: Held::of_server(address, server).await?, notes })
    }

    pub async fn master_state(&mut self) -> Result<Info> {
        Ok(self.master.server.replication().await?)
    }

    /// Stops the writes, and returns the master's state then.
    pub async fn close(&mut self) -> Result<Info> {
        for sentinel in &mut self.sentinels {
            let held = sentinel.set_quorum(&self.name, OUT_OF_REACH).await;
            held.with_context(|| format!("the Sentinel at {} cannot be kept from failing over", sentinel.address))?;
        }
        for Held { address, server, .. } in &mut self.sentinels {
            let is_calm =
                entry(server, &self.name).await?.get("flags").is_some_and(|flags| !flags.contains("failover"));
            let agrees = named_by(server, &self.name).await? == self.master.address;
            ensure!(is_calm && agrees, "the Sentinel at {address} names another master, or is replacing it");
        }
        for replica in &mut self.replicas {
            replica.set_fence(OUT_OF_REACH).await?;
            ensure!(!replica.server.replication().await?.is_master(), "{} has just been promoted", replica.address);
        }
        self.master.set_fence(OUT_OF_REACH).await?;
        // Before 6.2.7, scripts get past the fence. Before 6.2 there is no such pause, and `demote` finds them out.
        let _ = self.master.server.run(&["CLIENT", "PAUSE", PAUSE_MILLISECONDS, "WRITE"]).await;
        self.master_state().await
    }

    /// Makes the master a replica, which ends its link to ours. Returns its state after the last write of any kind.
    pub async fn demote(&mut self) -> Result<Info> {
        // Our servers never let it sync, so it keeps its data.
        let (ip, port) = (self.successor.ip().to_string(), self.successor.port().to_string());
        self.master.server.run(&["CONFIG", "SET", "slave-read-only", "yes"]).await?;
        self.master.server.run(&["SLAVEOF", &ip, &port]).await.context("the master cannot be made a replica")?;
        self.master_state().await
    }

    /// Takes back what this or an earlier try has done. The Sentinels come last, and only if the servers are open.
    pub async fn open(&mut self) -> Result<()> {
        if self.master_state().await?.points_at(self.successor.ip()) {
            self.master.server.run(&["SLAVEOF", "NO", "ONE"]).await?;
        }
        self.master.set_fence(0).await?;
        let _ = self.master.server.run(&["CLIENT", "UNPAUSE"]).await;
        for replica in &mut self.replicas {
            replica.set_fence(0).await?;
        }
        for sentinel in &mut self.sentinels {
            sentinel.set_quorum(&self.name, 0).await?;
        }
        Ok(())
    }

    /// Sends the clients on, and has the seal outlast a restart. `password` is ours, where the source has another.
    pub async fn finish(mut self, password: Option<&[u8]>) -> Vec<String> {
        let (count, mut unsaved) = (self.sentinels.len(), vec![]);
        for Held { address, server, .. } in &mut self.sentinels {
            if let Err(error) = redirect(server, &self.name, self.successor, password).await {
                self.notes.push(format!("the Sentinel at {address} still names the old master: {error:#}"));
            }
        }
        let mut notes = vec![format!("{} and its {} replicas refuse writes", self.master.address, self.replicas.len())];
        notes.extend((count > 0).then(|| format!("its {count} Sentinels send their clients to {}", self.successor)));
        for Held { address, server, .. } in [&mut self.master].into_iter().chain(&mut self.replicas) {
            for words in [
                "CLIENT KILL TYPE normal",
                "CLIENT KILL TYPE pubsub",
                "CLIENT UNPAUSE",
                "CONFIG SET slave-priority 0",
                "CONFIG SET slave-read-only yes",
            ] {
                let _ = server.run(&words.split_whitespace().collect::<Vec<_>>()).await;
            }
            unsaved.extend(server.run(&["CONFIG", "REWRITE"]).await.err().map(|_| address.to_string()));
        }
        if !unsaved.is_empty() {
            notes.push(format!(
                "{} cannot save that, and would take writes after a restart; remove them",
                unsaved.join(", ")
            ));
        }
        [notes, self.notes].concat()
    }
}

/// Whether the Sentinels that answer have all been redirected.
pub async fn is_redirected(source: &Source, successor: SocketAddr) -> Result<bool> {
    let Some(name) = &source.login.master_name else { return Ok(false) };
    for (_, mut sentinel) in source.sentinels().await?.0 {
        if named_by(&mut sentinel, name).await? != successor {
            return Ok(false);
        }
    }
    Ok(true)
}

async fn sentinels(source: &Source, name: &str) -> Result<(Vec<Held>, Vec<String>)> {
    let ((found, failures), mut sentinels) = (source.sentinels().await?, vec![]);
    if let Some(failure) = failures.first() {
        ensure!(found.len() > failures.len(), "too few of its Sentinels answer: {failure:#}");
    }
    for (address, mut server) in found {
        let quorum: u32 = entry(&mut server, name).await?.get("quorum").context("a Sentinel has no quorum")?.parse()?;
        sentinels.push(Held { address, server, usual: quorum % OUT_OF_REACH });
    }
    Ok((
        sentinels,
        failures.iter().map(|failure| format!("one Sentinel still names the old master: {failure:#}")).collect(),
    ))
}

impl Held {
    async fn of_server(address: SocketAddr, mut server: Server) -> Result<Self> {
        let fence = server.config(&[FENCE]).await.ok().and_then(|values| values.values().next()?.parse::<u32>().ok());
        let fence = fence.with_context(|| format!("{address} does not allow CONFIG, so it cannot be closed"))?;
        Ok(Self { address, server, usual: fence % OUT_OF_REACH })
    }

    async fn set_fence(&mut self, raise: u32) -> Result<()> {
        // A lag of 0 switches the fence off.
        if raise > 0 && self.server.config(&["min-slaves-max-lag"]).await?.values().any(|lag| lag == "0") {
            self.server.run(&["CONFIG", "SET", "min-slaves-max-lag", "10"]).await?;
        }
        let set = self.server.run(&["CONFIG", "SET", FENCE, &(self.usual + raise).to_string()]).await;
        set.with_context(|| format!("{} does not take {FENCE}", self.address))
    }

    async fn set_quorum(&mut self, name: &str, raise: u32) -> Result<()> {
        Ok(self.server.run(&["SENTINEL", "SET", name, "quorum", &(self.usual + raise).to_string()]).await?)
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
    // Only where it must be, since Sentinels before 6.2.8 log it.
    if let Some(password) = password {
        // Before 6.0 there are no users.
        let _ = sentinel.run(&["SENTINEL", "SET", name, "auth-user", ""]).await;
        sentinel.query::<()>(cmd("SENTINEL").arg("SET").arg(name).arg("auth-pass").arg(password)).await?;
    }
    // The message by which Sentinels tell each other of a new master, from a peer that the reset removes again.
    let (ip, port, id) = (master.ip(), master.port(), "0".repeat(40));
    sentinel
        .run(&["PUBLISH", "__sentinel__:hello", &format!("{ip},0,{id},{epoch},{name},{ip},{port},{epoch}")])
        .await?;
    sentinel.run(&["SENTINEL", "RESET", name]).await?;
    ensure!(named_by(sentinel, name).await? == master, "it has not taken the new address");
    Ok(())
}
