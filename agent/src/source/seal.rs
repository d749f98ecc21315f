//! Makes a migration's source refuse writes for good, or undoes that. `docs/moving-in.md` explains it.
//!
//! All that is needed to undo it is stored in the source itself, so that any later try can do so.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use redisop_client::server::{Server, ServerError};
use redisop_protocol::info::Info;

use super::{Master, Source, entry, members, named_by, redirect, resolve};

/// Added to a server's `min-replicas-to-write` and to a Sentinel's quorum, so that neither can be met.
const OUT_OF_REACH: u32 = 1000;
const FENCE: &str = "min-slaves-to-write";
const LAG: &str = "min-slaves-max-lag";
/// Replicas that have lost their link try again each second.
const RECONNECT: Duration = Duration::from_millis(1500);
/// The pause expires by itself if the agent dies.
const PAUSE_MILLISECONDS: &str = "5000";

/// A connection to a server or a Sentinel of the source. `usual` is its fence or its quorum while the source is open.
struct Held {
    address: SocketAddr,
    server: Server,
    usual: u32,
}

/// The connections to all of a source's servers and Sentinels, for the steps of one cutover.
pub struct Seal {
    name: String,
    /// Our master Service.
    successor: SocketAddr,
    sentinels: Vec<Held>,
    replicas: Vec<Held>,
    master: Held,
    notes: Vec<String>,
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

    /// Returns the master's `INFO replication`.
    pub async fn master_state(&mut self) -> Result<Info> {
        Ok(self.master.server.replication().await?)
    }

    /// Stops the Sentinels' failovers and then the writes. Returns the master's state after that.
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
        // Before 6.2.7, scripts get past the fence. Before 6.2 there is no write pause, and `demote` detects their
        // writes.
        let _ = self.master.server.run(&["CLIENT", "PAUSE", PAUSE_MILLISECONDS, "WRITE"]).await;
        self.master_state().await
    }

    /// Makes the master a replica. Returns its state after the last write of any kind.
    pub async fn demote(&mut self) -> Result<Info> {
        // Our servers never let the old master sync, so it keeps its data.
        let (ip, port) = (self.successor.ip().to_string(), self.successor.port().to_string());
        self.master.server.run(&["CONFIG", "SET", "slave-read-only", "yes"]).await?;
        self.master.server.run(&["SLAVEOF", &ip, &port]).await.context("the master cannot be made a replica")?;
        self.master_state().await
    }

    /// Sends the clients on to our master, makes the seal outlast a restart, and returns notes for the status.
    /// `password` is our clients' password, if the source has a different one.
    pub async fn finish(mut self, password: Option<&[u8]>) -> Vec<String> {
        let sentinels = self.sentinels.into_iter().map(|held| (held.address, held.server)).collect();
        let mut notes = vec![format!("{} and its {} replicas refuse writes", self.master.address, self.replicas.len())];
        notes.extend(redirect::all(sentinels, &self.name, self.successor, password).await);
        let mut unsaved = vec![];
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

/// Undoes whatever any try has done to the source. An unreachable server does not keep the others closed.
pub async fn reopen(source: &Source, ours: &BTreeSet<IpAddr>, successor: SocketAddr) -> Result<()> {
    let name = source.login.master_name.clone().unwrap_or_default();
    let (master, sentinels) = (reopen_master(source, successor).await, sentinels(source, &name).await);
    let (has_master, mut outcomes, mut replicas) = (master.is_ok(), vec![], BTreeSet::new());
    outcomes.push(master.map(|listed| replicas.extend(listed)));
    let mut sentinels = sentinels.map_or_else(
        |error| {
            outcomes.push(Err(error));
            vec![]
        },
        |(found, _)| found,
    );
    if let Some(sentinel) = sentinels.first_mut() {
        replicas.extend(members(&mut sentinel.server, "SLAVES", &name).await.unwrap_or_default());
    }
    for address in replicas.into_iter().filter(|address| !ours.contains(&address.ip())) {
        // A replica that we cannot log in to was never closed, or is gone.
        if let Ok(server) = source.server(address).await {
            outcomes.push(lower_fence(address, server).await);
        }
    }
    for sentinel in &mut sentinels {
        outcomes.push(
            async {
                // A Sentinel that has seen the master as a replica would replace it just as it takes writes again.
                let is_doubted = entry(&mut sentinel.server, &name)
                    .await?
                    .get("flags")
                    .is_some_and(|flags| flags.contains("s_down"));
                ensure!(!(has_master && is_doubted), "the Sentinel at {} doubts the master", sentinel.address);
                sentinel.set_quorum(&name, 0).await
            }
            .await,
        );
    }
    outcomes.into_iter().collect()
}

/// Lets the source's master take writes again, and returns the addresses of its replicas.
async fn reopen_master(source: &Source, successor: SocketAddr) -> Result<Vec<SocketAddr>> {
    let Master { address, mut server, info, .. } = source.master(Some(successor.ip())).await?;
    if !info.is_master() {
        server.run(&["SLAVEOF", "NO", "ONE"]).await?;
    }
    let _ = server.run(&["CLIENT", "UNPAUSE"]).await;
    lower_fence(address, server).await?;
    if !info.is_master() {
        tokio::time::sleep(RECONNECT).await;
    }
    let mut replicas = vec![];
    for (host, port) in source.master(None).await?.replicas {
        replicas.extend(resolve(&host, port).await.ok().map(|found| found[0]));
    }
    Ok(replicas)
}

async fn lower_fence(address: SocketAddr, mut server: Server) -> Result<()> {
    match server.config(&[FENCE]).await {
        // The server does not allow `CONFIG`, and so was never closed.
        Err(ServerError::Redis(error)) if error.code().is_some() => Ok(()),
        _ => Held::of_server(address, server).await?.set_fence(0).await,
    }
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
        let lags = ["0".to_owned(), OUT_OF_REACH.to_string()];
        let (from, to) = if raise > 0 { (&lags[0], &lags[1]) } else { (&lags[1], &lags[0]) };
        if self.server.config(&[LAG]).await?.values().any(|lag| lag == from) {
            self.server.run(&["CONFIG", "SET", LAG, to]).await?;
        }
        let set = self.server.run(&["CONFIG", "SET", FENCE, &(self.usual + raise).to_string()]).await;
        set.with_context(|| format!("{} does not take {FENCE}", self.address))
    }

    async fn set_quorum(&mut self, name: &str, raise: u32) -> Result<()> {
        Ok(self.server.run(&["SENTINEL", "SET", name, "quorum", &(self.usual + raise).to_string()]).await?)
    }
}
