//! Keeps a running server's settings as the spec has them, and tells which need a restart or are rejected.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use redisop_client::server::ServerError;
use redisop_protocol::info::Info;
use redisop_protocol::report::{Rejection, SettingsReport};
use redisop_protocol::server_config::{ServerConfig, is_append_only, takes_snapshots};
use tokio::task::JoinHandle;
use tracing::{info, warn};

use super::directory::DataDirectory;
use super::persistence::{PersistenceStep, Switch};
use super::trial::{self, Vetted};
use crate::local::LocalServer;
use crate::pod::Pod;

const APPEND_ONLY: &str = "appendonly";
/// These two are set together: changing only one could evict keys that the new pair would keep.
const EVICTION: [&str; 2] = ["maxmemory", "maxmemory-policy"];
const AFTER_FAILED_TRIAL: Duration = Duration::from_secs(5);

/// Tries the spec's settings on a scratch server, and applies those that pass to the real one.
#[derive(Default)]
pub struct Tuner {
    /// The running trial, with its settings. It runs in the background, so that it delays no handover.
    trial: Option<(ServerConfig, JoinHandle<anyhow::Result<Vetted>>)>,
    vetted: Option<(ServerConfig, Vetted)>,
    failed_at: Option<Instant>,
    /// The settings that the server has now, or had last.
    running: ServerConfig,
    wanted_at_start: ServerConfig,
    /// The wanted settings that have been applied last, as far as they could be.
    handled: Option<ServerConfig>,
    switch: Switch,
    report: SettingsReport,
}

enum Change {
    Made,
    NeedsRestart,
    Rejected(String),
}

impl Tuner {
    /// Returns a tuner that knows the settings with which the last server ran.
    pub fn new(directory: &DataDirectory) -> Self {
        Self { running: directory.last_settings(), ..Self::default() }
    }

    /// Returns how far the server has applied the settings.
    pub fn report(&self) -> SettingsReport {
        self.report.clone()
    }

    /// Starts a trial of the pod's settings if they have had none, and collects one that has ended.
    pub async fn vet(&mut self, pod: &Pod) {
        if self.trial.as_ref().is_some_and(|(_, task)| task.is_finished()) {
            self.collect().await;
        }
        let wanted = pod.server_config();
        let is_resting = self.failed_at.is_some_and(|at| at.elapsed() < AFTER_FAILED_TRIAL);
        if self.trial.is_none() && self.vetted_for(&wanted).is_none() && !is_resting {
            let task = tokio::spawn(trial::vet(
                wanted.clone(),
                vec![self.running.clone(), pod.implied_config()],
                !pod.settings.instance.kind.is_redis(),
            ));
            self.trial = Some((wanted, task));
        }
    }

    async fn collect(&mut self) {
        let Some((tried, task)) = self.trial.take() else { return };
        match task.await.map_err(anyhow::Error::from).flatten() {
            Ok(vetted) => self.vetted = Some((tried, vetted)),
            Err(error) => {
                warn!("cannot try the settings: {error:#}");
                self.failed_at = Some(Instant::now());
            }
        }
    }

    fn vetted_for(&self, wanted: &ServerConfig) -> Option<&Vetted> {
        self.vetted.as_ref().filter(|(tried, _)| tried == wanted).map(|(_, vetted)| vetted)
    }

    /// Returns true if the server was started with other settings than those that are wanted now.
    pub fn has_started_with_others(&self, pod: &Pod) -> bool {
        self.wanted_at_start != pod.server_config()
    }

    /// Returns the settings for a server that is about to start, after waiting for their trial.
    pub async fn for_start(&mut self, pod: &Pod, directory: &DataDirectory) -> ServerConfig {
        self.collect().await;
        self.vet(pod).await;
        self.collect().await;
        let wanted = pod.server_config();
        // Where no trial can be run, the server's own start is the trial.
        self.running = self.vetted_for(&wanted).map_or(wanted.clone(), |vetted| vetted.accepted.clone());
        if pod.settings.persists && directory.has_aof() {
            // The append-only file holds the data, and would otherwise be ignored. Any switch is made after it is
            // loaded.
            self.running.insert(APPEND_ONLY.into(), vec!["yes".into()]);
        }
        (self.handled, self.switch, self.report) = Default::default();
        self.wanted_at_start = wanted;
        self.running.clone()
    }

    /// Applies the vetted settings to the running server. A switch of persistence takes several calls.
    pub async fn tune(
        &mut self,
        pod: &Pod,
        server: &mut LocalServer,
        info: &Info,
        directory: &DataDirectory,
    ) -> anyhow::Result<()> {
        let wanted = pod.server_config();
        if self.handled.as_ref() == Some(&wanted) {
            self.report.revision.clone_from(&pod.settings.revision);
            return Ok(());
        }
        let Some((_, vetted)) = self.vetted.as_ref().filter(|(tried, _)| *tried == wanted) else { return Ok(()) };
        self.handled = None;
        let may_not_save = vetted.rejected.iter().any(|rejection| rejection.is_of("save"));
        let wants_aof = is_append_only(&wanted) || (may_not_save && directory.has_aof());
        let step = self.switch.step(wants_aof, directory.has_aof(), info, Instant::now());
        let mut report = SettingsReport { rejected: vetted.rejected.clone(), ..SettingsReport::default() };

        if EVICTION.iter().all(|name| self.running.get(*name) != vetted.accepted.get(*name))
            && let [Some(limit), Some(policy)] = EVICTION.map(|name| vetted.values.get(name))
        {
            server.run(&["CONFIG", "SET", EVICTION[0], limit, EVICTION[1], policy]).await?;
        }
        let names: BTreeSet<String> = self.running.keys().chain(vetted.accepted.keys()).cloned().collect();
        for name in names.into_iter().filter(|name| name != APPEND_ONLY) {
            let lines = vetted.accepted.get(&name);
            let protects_the_switch = name == "save" && wants_aof && step != PersistenceStep::Done;
            if self.running.get(&name) == lines || protects_the_switch {
                continue;
            }
            match (change(server, &name, vetted.values.get(&name)).await?, lines) {
                (Change::Made, Some(lines)) => drop(self.running.insert(name, lines.clone())),
                (Change::Made, None) => drop(self.running.remove(&name)),
                (Change::NeedsRestart, _) => report.needs_restart.push(name),
                (Change::Rejected(reason), _) => report.rejected.push(Rejection::of_setting(&name, &reason)),
            }
        }

        match step {
            PersistenceStep::Wait => return Ok(()),
            PersistenceStep::TakeSnapshot => return Ok(server.run(&["BGSAVE"]).await?),
            PersistenceStep::StartAppending => return Ok(server.run(&["CONFIG", "SET", APPEND_ONLY, "yes"]).await?),
            PersistenceStep::StopAppending => {
                // Remove the file first, so that one which has stopped growing is never loaded as the data.
                directory.drop_aof()?;
                server.run(&["CONFIG", "SET", APPEND_ONLY, "no"]).await?;
                // A rewrite may have ended in between.
                return directory.drop_aof();
            }
            PersistenceStep::Done => {}
        }
        self.running.insert(APPEND_ONLY.into(), vec![if wants_aof { "yes" } else { "no" }.into()]);
        self.report = SettingsReport { revision: pod.settings.revision.clone(), ..report };
        self.handled = Some(wanted);
        directory.keep_settings(&self.running)
    }

    /// Abandons an unfinished switch to the append-only file before a stop. A server refuses to stop while it writes
    /// its first one, and would not get to save its snapshot.
    pub async fn abandon_switch(&self, server: &mut LocalServer, info: &Info, directory: &DataDirectory) {
        if info.appending && !directory.has_aof() && takes_snapshots(&self.running) {
            let outcome = async {
                server.run(&["CONFIG", "SET", APPEND_ONLY, "no"]).await?;
                directory.drop_aof()
            };
            if let Err(error) = outcome.await {
                warn!("cannot give up the append-only file: {error:#}");
            }
        }
    }
}

async fn change(server: &mut LocalServer, name: &str, value: Option<&String>) -> Result<Change, ServerError> {
    // `CONFIG GET` does not know the setting, as is the case with `loadmodule`.
    let Some(value) = value else { return Ok(Change::NeedsRestart) };
    match server.connection().await?.config(&[name]).await?.get(name) {
        // The setting belongs to a module that is not loaded yet.
        None => return Ok(Change::NeedsRestart),
        Some(current) if current == value => return Ok(Change::Made),
        Some(_) => info!(name, "changing a setting"),
    }
    match server.run(&["CONFIG", "SET", name, value]).await {
        Ok(()) => Ok(Change::Made),
        Err(error) => match error.refusal() {
            Some(reason) if reason.contains("immutable") || reason.contains("protected") => Ok(Change::NeedsRestart),
            Some(reason) => Ok(Change::Rejected(reason.to_owned())),
            None => Err(error),
        },
    }
}
