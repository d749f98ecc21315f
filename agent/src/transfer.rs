//! Runs the controller's work on backups. The work has its own thread, so that no checksum or disk delays a failover.

mod backup;
mod connector;
pub mod pipe;
mod restore;
mod snapshot;
mod store;

use std::time::Duration;

use anyhow::{Context, Result};
use redisop_client::credential::Credential;
use redisop_protocol::access::Outside;
use redisop_protocol::backup::Content;
use redisop_protocol::request::Refusal;
use redisop_protocol::settings::Settings;
use redisop_protocol::transfer::{Transfer, TransferReport, Work};
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};
use tracing::{info, warn};

use self::store::Bucket;
use crate::pod::Pod;

const LONGEST_CAUSE: usize = 400;
/// How long stopped work gets to clean up, such as to abort an upload when the pod stops.
const TIDY_WITHIN: Duration = Duration::from_secs(2);

/// Runs one transfer at a time, and keeps its report.
#[derive(Default)]
pub struct Transfers {
    report: watch::Sender<TransferReport>,
    /// The thread that does the work.
    thread: Option<std::thread::JoinHandle<()>>,
    /// Dropping this cancels the work.
    cancel_on_drop: Option<DropGuard>,
    has_fetched: bool,
}

/// One transfer, with a copy of what it needs from its pod.
struct Job {
    id: String,
    pod: String,
    settings: Settings,
    outside: Outside,
    token: Credential,
    report: watch::Sender<TransferReport>,
    cancellation: CancellationToken,
}

impl Transfers {
    /// Returns the progress of the last transfer. Its id is empty before the first.
    pub fn report(&self) -> Option<Box<TransferReport>> {
        Some(self.report.borrow().clone().into())
    }

    /// Starts a transfer, and stops the previous one. `may_fetch` says that no server runs, and that the directory
    /// holds none of the instance's own data.
    pub fn start(&mut self, Transfer { id, work }: Transfer, pod: &Pod, may_fetch: bool) -> Result<(), Refusal> {
        if self.report.borrow().id == id {
            return Ok(());
        }
        if matches!(work, Work::Fetch { .. }) && !may_fetch {
            return Err(Refusal::new("it holds data, and nothing is restored over data"));
        }
        self.has_fetched = matches!(work, Work::Fetch { .. });
        let cancellation = CancellationToken::new();
        let job = Job {
            id: id.clone(),
            pod: pod.name.clone(),
            settings: pod.settings.clone(),
            outside: pod.access.outside.clone(),
            token: pod.token(),
            report: self.report.clone(),
            cancellation: cancellation.clone(),
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Refusal::new)?;
        self.cancel_on_drop = Some(cancellation.drop_guard());
        let earlier = self.thread.take();
        self.report.send_replace(TransferReport { id, ..TransferReport::default() });
        let thread = std::thread::Builder::new().spawn(move || {
            // Wait for the previous transfer, so that two never write the same file.
            let _ = earlier.map(std::thread::JoinHandle::join);
            runtime.block_on(Box::pin(job.run(work)));
        });
        self.thread = Some(thread.map_err(Refusal::new)?);
        Ok(())
    }

    /// Stops a restore before a server starts. No other transfer touches the data directory.
    pub async fn end_fetching(&mut self) -> Result<()> {
        anyhow::ensure!(!self.has_fetched || self.stop().await, "a restore is ending");
        Ok(())
    }

    /// Stops the work, and returns true if it has ended in time. Call it before stopping the server, which waits for
    /// whoever reads its snapshot.
    pub async fn stop(&mut self) -> bool {
        let started = std::time::Instant::now();
        self.cancel_on_drop = None;
        let Some(thread) = &self.thread else { return true };
        while !thread.is_finished() && started.elapsed() < TIDY_WITHIN {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        thread.is_finished()
    }
}

impl Job {
    async fn run(self, work: Work) {
        info!(transfer = self.id, "starting");
        let backups = || Bucket::open(self.outside.backups.as_ref().context("the pod knows of no store")?);
        let nothing = |()| Content::default();
        let outcome: Result<Content> = async {
            match work {
                Work::Upload { backup, file } => backup::upload(&self, &backups()?, &backup, &file).await,
                Work::Commit { index, keep } => backup::commit(&self, &backups()?, &index, keep).await.map(nothing),
                Work::Discard { backup } => backup::discard(&backups()?, &backup).await.map(nothing),
                Work::Fetch { backup, shards, origin } => {
                    self.until_cancelled(restore::fetch(&self, backup, shards, origin)).await.map(nothing)
                }
            }
        }
        .await;
        let outcome = outcome.map_err(|error| self.cause(&error));
        match &outcome {
            Ok(content) => info!(transfer = self.id, bytes = content.bytes, "done"),
            Err(cause) => warn!(transfer = self.id, cause, "failed"),
        }
        self.note(|report| report.outcome = Some(outcome));
    }

    async fn until_cancelled<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            () = self.cancellation.cancelled() => anyhow::bail!("it was stopped"),
            outcome = work => outcome,
        }
    }

    fn note(&self, change: impl FnOnce(&mut TransferReport)) {
        self.report.send_modify(|report| {
            if report.id == self.id {
                change(report);
            }
        });
    }

    /// Returns the error as text for a status: short, and without the keys, which a store's answer may quote.
    fn cause(&self, error: &anyhow::Error) -> String {
        let stores = [&self.outside.backups, &self.outside.restore].into_iter().flatten();
        let keys =
            stores.flat_map(|store| store.key.iter().flat_map(|(id, key)| [id, key]).chain(&store.session_token));
        let text = keys.fold(format!("{error:#}"), |text, key| text.replace(key, "***"));
        text.chars().map(|c| if c.is_control() { ' ' } else { c }).take(LONGEST_CAUSE).collect()
    }
}
