//! Points the server at the master of `spec.replicaOf`, and back at the instance's own pods.

use anyhow::ensure;
use redisop_failover::data::{DataState, ReplicationSource};
use redisop_protocol::peer_reports::PeerReports;
use redisop_protocol::transfer::SourceReport;
use tracing::{info, warn};

use super::config::{self, Upstream};
use super::host::ReplicationHost;
use crate::source::Source;

const HAS_OWN_DATA: &str = "its PVC holds the data of an earlier instance; delete the PVC and the pod to discard that";

const NO_LINK: &str = "the source does not let it sync; the pod's log says why";

impl ReplicationHost {
    pub(super) fn source(&self) -> Option<Source> {
        Some(Source { login: self.pod.access.outside.source.clone()?, trust: self.server.token().trust().cloned() })
    }

    pub(super) async fn keep_following(&mut self, state: &mut DataState, peers: &PeerReports) {
        let replication_source = state.replication_source(peers);
        let Some(source) = self.source().filter(|_| replication_source != ReplicationSource::Instance) else {
            (self.kind.following.report, self.kind.following.watch) = (None, None);
            if state.is_master()
                && let Err(error) = self.restore_own_login().await
            {
                warn!("cannot take back the source's login: {error:#}");
            }
            return;
        };
        let mut report = SourceReport::default();
        match self.kind.following.sighting(&source) {
            _ if replication_source == ReplicationSource::OwnData => report.trouble = Some(HAS_OWN_DATA.to_owned()),
            None => {}
            Some(Err(trouble)) => report.trouble = Some(trouble),
            Some(Ok((address, theirs))) => {
                let outcome = self.point_at(state, Upstream::Source(address, source.login)).await;
                let own = state.server.running().filter(|own| own.points_at(address.ip()) && !own.loading);
                report = SourceReport {
                    master: Some(address),
                    lag_bytes: own.filter(|own| own.is_linked()).map(|own| theirs.offset.saturating_sub(own.offset)),
                    trouble: outcome
                        .err()
                        .map(|error| format!("{error:#}"))
                        .or_else(|| own.filter(|own| own.long_unlinked && !own.syncing).map(|_| NO_LINK.to_owned())),
                };
                state.note_following_source();
            }
        }
        self.kind.following.report = Some(report);
    }

    async fn point_at(&mut self, state: &mut DataState, upstream: Upstream) -> anyhow::Result<()> {
        if !self.child.is_running() && !state.is_stopping() {
            state.note_start(self.start_with(Some(upstream)).await);
            ensure!(self.child.is_running(), "{}", self.child.start_blocker().unwrap_or("the server did not start"));
        } else if let Upstream::Source(address, login) = &upstream
            && let Some(own) = state.server.running().filter(|own| !own.loading)
            && (self.kind.following.applied.as_ref() != Some(&upstream) || !own.points_at(address.ip()))
        {
            info!(%address, "following the source's master");
            for [name, value] in config::link_settings(Some(login), &self.pod)? {
                self.server.run(&["CONFIG", "SET", &name, &value]).await?;
            }
            self.server.run(&["REPLICAOF", &address.ip().to_string(), &address.port().to_string()]).await?;
            self.kind.following.applied = Some(upstream);
        }
        Ok(())
    }

    /// Has the server log in to the instance's own pods again.
    pub(super) async fn restore_own_login(&mut self) -> anyhow::Result<()> {
        if self.kind.following.applied.is_some() {
            for [name, value] in config::link_settings(None, &self.pod)? {
                self.server.run(&["CONFIG", "SET", &name, &value]).await?;
            }
            self.kind.following.applied = None;
        }
        Ok(())
    }
}
