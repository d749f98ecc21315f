//! A data pod as the replica of a source. Its priority stays 0, so the source's Sentinels never promote it.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::ensure;
use redisop_failover::data::ReplicationSource;
use redisop_protocol::info::Info;
use redisop_protocol::peer_reports::PeerReports;
use redisop_protocol::transfer::SourceReport;
use redisop_protocol::version::cannot_read;
use tokio::sync::watch;
use tracing::{info, warn};

use super::Agent;
use super::config::{self, Upstream};
use crate::program::Program;
use crate::source::Source;

const LOOK_INTERVAL: Duration = Duration::from_secs(1);
const HAS_OWN_DATA: &str =
    "its claim holds the data of an earlier instance; delete the claim and the pod to discard that";
const NO_LINK: &str = "the source does not let it sync; the pod's log says why";

/// The source's master and its state, or why there is none to follow.
type Sighting = Option<Result<(SocketAddr, Info), String>>;

#[derive(Default)]
pub struct Following {
    pub report: Option<SourceReport>,
    /// It looks for the master in the background, until this is dropped.
    watch: Option<(Source, watch::Receiver<Sighting>)>,
    /// The source that the server is set to follow.
    applied: Option<Upstream>,
    /// When a cutover was last taken back, and why.
    pub undone: Option<(Instant, String)>,
}

impl Following {
    pub fn is_in_sync(&self) -> bool {
        self.report.as_ref().is_some_and(|report| report.lag_bytes.is_some())
    }

    pub fn note_start(&mut self, upstream: Option<&Upstream>) {
        self.applied = upstream.filter(|upstream| matches!(upstream, Upstream::Source(..))).cloned();
    }

    fn sighting(&mut self, source: &Source) -> Sighting {
        if self.watch.as_ref().is_none_or(|(watched, _)| watched.login != source.login) {
            let (sightings, latest) = watch::channel(None);
            tokio::spawn(keep_looking(source.clone(), sightings));
            self.watch = Some((source.clone(), latest));
        }
        self.watch.as_ref()?.1.borrow().clone()
    }
}

async fn keep_looking(source: Source, sightings: watch::Sender<Sighting>) {
    let own = Program::find().await.map(|program| program.version).unwrap_or_default();
    let look = async || {
        let master = source.master(None).await?;
        let theirs = &master.info.version;
        ensure!(!cannot_read(&own, theirs), "it is {theirs}, too new for {own}; use a later image");
        Ok((master.address, master.info))
    };
    while sightings.send(Some(look().await.map_err(|error| format!("{error:#}")))).is_ok() {
        tokio::time::sleep(LOOK_INTERVAL).await;
    }
}

impl Agent {
    pub(super) fn source(&self) -> Option<Source> {
        Some(Source { login: self.pod.access.outside.source.clone()?, trust: self.server.token().trust().cloned() })
    }

    pub(super) async fn follow_source(&mut self, peers: &PeerReports) {
        let replication_source = self.state.replication_source(peers);
        let Some(source) = self.source().filter(|_| replication_source != ReplicationSource::Instance) else {
            (self.following.report, self.following.watch) = (None, None);
            if self.state.is_master()
                && let Err(error) = self.leave_source().await
            {
                warn!("cannot take back the source's login: {error:#}");
            }
            return;
        };
        let mut report = SourceReport::default();
        match self.following.sighting(&source) {
            _ if replication_source == ReplicationSource::OwnData => report.trouble = Some(HAS_OWN_DATA.to_owned()),
            None => {}
            Some(Err(trouble)) => report.trouble = Some(trouble),
            Some(Ok((address, theirs))) => {
                let outcome = self.point_at(Upstream::Source(address, source.login)).await;
                let own = self.state.server.running().filter(|own| own.points_at(address.ip()) && !own.loading);
                report = SourceReport {
                    master: Some(address),
                    lag_bytes: own.filter(|own| own.is_linked()).map(|own| theirs.offset.saturating_sub(own.offset)),
                    trouble: outcome
                        .err()
                        .map(|error| format!("{error:#}"))
                        .or_else(|| own.filter(|own| own.long_unlinked && !own.syncing).map(|_| NO_LINK.to_owned())),
                };
                self.state.note_following_source();
            }
        }
        self.following.report = Some(report);
    }

    async fn point_at(&mut self, upstream: Upstream) -> anyhow::Result<()> {
        if !self.child.is_running() && !self.state.is_stopping() {
            ensure!(
                self.start(Some(upstream)).await,
                "{}",
                self.child.start_blocker().unwrap_or("the server did not start")
            );
        } else if let Upstream::Source(address, login) = &upstream
            && let Some(own) = self.state.server.running().filter(|own| !own.loading)
            && (self.following.applied.as_ref() != Some(&upstream) || !own.points_at(address.ip()))
        {
            info!(%address, "following the source's master");
            for [name, value] in config::link_settings(Some(login), &self.pod)? {
                self.server.run(&["CONFIG", "SET", &name, &value]).await?;
            }
            self.server.run(&["REPLICAOF", &address.ip().to_string(), &address.port().to_string()]).await?;
            self.following.applied = Some(upstream);
        }
        Ok(())
    }

    /// Has the server log in to the instance's own pods again.
    pub(super) async fn leave_source(&mut self) -> anyhow::Result<()> {
        if self.following.applied.is_some() {
            for [name, value] in config::link_settings(None, &self.pod)? {
                self.server.run(&["CONFIG", "SET", &name, &value]).await?;
            }
            self.following.applied = None;
        }
        Ok(())
    }
}
