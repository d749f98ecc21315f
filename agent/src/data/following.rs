//! A data pod as the replica of a source. Its priority stays 0, so the source's Sentinels never promote it.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::ensure;
use redisop_protocol::info::Info;
use redisop_protocol::transfer::SourceReport;
use redisop_protocol::version::cannot_read;
use tokio::sync::watch;

use super::config::Upstream;
use crate::program::Program;
use crate::source::Source;

const LOOK_INTERVAL: Duration = Duration::from_secs(1);
/// The source's master and its state, or why there is none to follow.
pub type Sighting = Option<Result<(SocketAddr, Info), String>>;

/// A data pod's state as the replica of a migration's source. `applied` is also for the other site.
#[derive(Default)]
pub struct Following {
    pub report: Option<SourceReport>,
    /// The source that a background task watches, and the task's results. Dropping the receiver ends the task.
    pub watch: Option<(Source, watch::Receiver<Sighting>)>,
    /// The address of the source that the server was last pointed at.
    pub pointed_at: Option<SocketAddr>,
    /// The source whose login the server has.
    pub applied: Option<Upstream>,
    /// The server's settings for that source have been overwritten.
    pub is_login_outdated: bool,
    /// When a cutover was last rolled back, and why.
    pub undone: Option<(Instant, String)>,
}

impl Following {
    /// Returns true if the server has synced from the source, and its link is up.
    pub fn is_in_sync(&self) -> bool {
        self.report.as_ref().is_some_and(|report| report.lag_bytes.is_some())
    }

    /// Notes which source, if any, a new server is started with.
    pub fn note_start(&mut self, upstream: Option<&Upstream>) {
        self.applied = upstream.filter(|upstream| matches!(upstream, Upstream::Source(..))).cloned();
        self.pointed_at = upstream.map(Upstream::address);
    }

    /// Returns the latest result of looking for the source's master, and starts the search if needed.
    pub fn sighting(&mut self, source: &Source) -> Sighting {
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
