//! Taking a source's place. This pod leads only once it has every write that the source will ever have acknowledged.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use redisop_api::names::REDIS_PORT;
use redisop_conduct::data::Allegiance;
use redisop_topology::info::Info;
use redisop_topology::requests::Lead;
use tracing::info;

use super::Agent;
use crate::pod;
use crate::source::seal::Seal;
use crate::source::{self, Source};

/// Before the source is closed, and again after, when its clients wait.
const CATCH_UP: Duration = Duration::from_secs(2);
/// Each try that is taken back has cost the clients a pause.
const BETWEEN_TRIES: Duration = Duration::from_secs(60);

impl Agent {
    pub(super) async fn cut_over(&mut self) -> Result<Vec<String>> {
        let source = self.source().context("it knows of no source")?;
        let service = source::resolve(&self.pod.settings.instance.master_service(), REDIS_PORT).await?[0];
        let (picture, password) = (self.keep_up().await, pod::client_password()?);
        if self.state.leads.is_some() {
            return Ok(finish_earlier_try(&source, service, password.as_deref()).await);
        }
        ensure!(self.state.allegiance(&picture) == Allegiance::Source, "the instance has had a master of its own");
        if let Some((_, cause)) = self.following.undone.as_ref().filter(|(at, _)| at.elapsed() < BETWEEN_TRIES) {
            bail!("{cause}");
        }
        let ours = picture.data_pods().map(|(ip, ..)| ip).chain([self.pod.ip]).collect();
        let mut seal = Seal::prepare(&source, &ours).await?;
        self.catch_up(&source.master().await?.info).await?;

        info!(source = %seal.master_address, "closing the source");
        if let Err(error) = async { self.catch_up(&seal.close().await?).await }.await {
            let cause = [vec![format!("{error:#}")], seal.reopen(&source).await].concat().join("; ");
            self.following.undone = Some((Instant::now(), cause.clone()));
            bail!(cause);
        }
        // If this fails, the server may lead all the same. The source stays closed, and the next try goes on from here.
        self.lead(&Lead { position: None, above_epoch: 0, needs_votes: false, replaces: None, forced: false }).await?;
        seal.redirect(service, password.as_deref()).await;
        seal.finish().await;
        info!("has taken the source's place");
        Ok(seal.notes)
    }

    async fn catch_up(&mut self, source: &Info) -> Result<()> {
        let started = Instant::now();
        loop {
            let own = self.server.connection().await?.info().await?;
            let is_same_history = own.replication_id == source.replication_id && !own.loading && !own.syncing;
            ensure!(is_same_history, "it is not in sync with the source");
            if own.offset >= source.offset {
                return Ok(());
            }
            ensure!(started.elapsed() < CATCH_UP, "it lags too far behind the source");
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }
}

/// The source was closed by a try whose answer got lost.
async fn finish_earlier_try(source: &Source, service: SocketAddr, password: Option<&[u8]>) -> Vec<String> {
    let mut notes = vec!["the source refuses writes, but may take them again after a restart; remove it".to_owned()];
    match Seal::of_sentinels(source).await {
        Ok(mut seal) => {
            seal.redirect(service, password).await;
            notes.extend(seal.notes);
        }
        Err(error) => notes.push(format!("its Sentinels may still name the old master: {error:#}")),
    }
    notes
}
