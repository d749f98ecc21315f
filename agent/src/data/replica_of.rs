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
                && let Err(error) = self.log_in_to(&Upstream::Own(self.pod.ip)).await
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
        } else if let Some(own) = state.server.running().filter(|own| !own.loading) {
            let address = upstream.address();
            // `INFO` is not read for the master's port, so that is known only from the last `REPLICAOF`.
            let is_pointed = self.kind.following.pointed_at == Some(address) && own.points_at(address.ip());
            self.log_in_to(&upstream).await?;
            if !is_pointed {
                info!(%address, "following the source's master");
                self.server.run(&["REPLICAOF", &address.ip().to_string(), &address.port().to_string()]).await?;
                self.kind.following.pointed_at = Some(address);
            }
        }
        Ok(())
    }

    /// Gives the server the login for this master, unless it has that already.
    pub(super) async fn log_in_to(&mut self, upstream: &Upstream) -> anyhow::Result<()> {
        let login = if let Upstream::Source(_, login) = upstream { Some(login) } else { None };
        let (following, wanted) = (&mut self.kind.following, login.map(|_| upstream.clone()));
        if following.applied != wanted || following.is_login_outdated {
            for [name, value] in config::link_settings(login, &self.pod)? {
                self.server.run(&["CONFIG", "SET", &name, &value]).await?;
            }
            (following.applied, following.is_login_outdated) = (wanted, false);
        }
        Ok(())
    }
}
