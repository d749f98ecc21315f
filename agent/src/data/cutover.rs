//! The cutover of a migration. This pod becomes the master only once it has every write that the source will ever
//! acknowledge.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use redisop_failover::data::ReplicationSource;
use redisop_protocol::info::Info;
use redisop_protocol::names::REDIS_PORT;
use redisop_protocol::requests::Promote;
use redisop_protocol::transfer::CutOver;
use tracing::info;

use super::Agent;
use crate::pod;
use crate::source::seal::{self, Seal};
use crate::source::{self, redirect};

/// How long this pod may take to catch up: once before the source is closed, and again after, while its clients wait.
const CATCH_UP: Duration = Duration::from_secs(2);
/// The wait after a cutover was rolled back, since each such try pauses the source's clients.
const BETWEEN_TRIES: Duration = Duration::from_secs(60);

/// Closes the source, and makes this pod the master. Returns notes for the status.
pub async fn cut_over(agent: &mut Agent, request: &CutOver) -> Result<Vec<String>> {
    let source = agent.host.source().context("it knows of no source")?;
    let service = source::resolve(&agent.host.pod.settings.instance.master_service(), REDIS_PORT).await?[0];
    let peers = agent.reconcile().await;
    let ours = peers.data_pods().map(|(ip, ..)| ip).chain([agent.host.pod.ip]).collect();
    let (own, theirs) =
        (pod::client_password()?.unwrap_or_default(), source.login.password.clone().unwrap_or_default());
    let password = (source.login.username.is_some() || own.trim_ascii_end() != theirs.as_bytes()).then_some(&*own);

    // This pod is the master already, so the reply to an earlier try got lost.
    if agent.state.master_epoch.is_some() {
        if let Some(notes) = redirect::resume(&source, service, password).await? {
            return Ok(notes);
        }
        let mut seal = Seal::prepare(&source, &ours, service).await?;
        let is_closed = seal.master_state().await?.points_at(service.ip());
        ensure!(is_closed, "it has a master of its own, and the source still takes writes; remove spec.replicaOf");
        return Ok(seal.finish(password).await);
    }
    ensure!(
        agent.state.replication_source(&peers) == ReplicationSource::Source,
        "the instance has had a master of its own"
    );
    if request.is_withdrawn {
        return seal::reopen(&source, &ours, service).await.map(|()| vec![]);
    }
    let closed = async {
        let mut seal = Seal::prepare(&source, &ours, service).await?;
        close(agent, &mut seal).await.map(|()| seal)
    };
    let seal = match closed.await {
        Ok(seal) => seal,
        Err(error) => {
            let left = seal::reopen(&source, &ours, service).await.err();
            bail!(
                "{error:#}{}",
                left.map(|left| format!("; the source may be closed still: {left:#}")).unwrap_or_default()
            );
        }
    };
    // If this fails, the source stays closed, and the next try goes on from here.
    agent
        .promote(&Promote { position: None, above_epoch: 0, needs_votes: false, replaces: None, forced: false })
        .await?;
    info!("has taken the source's place");
    Ok(seal.finish(password).await)
}

async fn close(agent: &mut Agent, seal: &mut Seal) -> Result<()> {
    if let Some((_, cause)) = agent.host.kind.following.undone.as_ref().filter(|(at, _)| at.elapsed() < BETWEEN_TRIES) {
        bail!("{cause}");
    }
    catch_up(agent, &seal.master_state().await?).await?;
    info!("closing the source");
    let outcome = async {
        catch_up(agent, &seal.close().await?).await?;
        catch_up(agent, &seal.demote().await?).await
    };
    outcome.await.inspect_err(|error| agent.host.kind.following.undone = Some((Instant::now(), format!("{error:#}"))))
}

async fn catch_up(agent: &mut Agent, source: &Info) -> Result<()> {
    let started = Instant::now();
    loop {
        let own = agent.host.server.connection().await?.info().await?;
        let is_same_history = own.replication_id == source.replication_id && !own.loading && !own.syncing;
        ensure!(is_same_history, "it is not in sync with the source");
        if own.offset >= source.offset {
            return Ok(());
        }
        ensure!(started.elapsed() < CATCH_UP, "it lags too far behind the source");
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}
