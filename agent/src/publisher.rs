//! The agent's current report.

use std::time::{Duration, Instant};

use redisop_protocol::history::MasterChange;
use redisop_protocol::names::InstanceName;
use redisop_protocol::process::Process;
use redisop_protocol::report::{Detail, Report, SettingsReport};
use tokio::sync::watch;

use crate::pod::Pod;

/// After this long without an answer from the server, the liveness probe fails. A server that loads or syncs still
/// answers.
const LONGEST_SILENCE: Duration = Duration::from_secs(300);

/// The current report, and what the probes need besides.
#[derive(Clone)]
pub struct Published {
    pub report: Report,
    changed: Instant,
    /// Fails the readiness probe while the server still works.
    is_leaving_service: bool,
}

impl Published {
    /// Returns the answer to the readiness probe.
    pub fn is_ready(&self) -> bool {
        self.report.ready && !self.is_leaving_service
    }

    /// Returns the answer to the liveness probe.
    pub fn is_alive(&self) -> bool {
        let is_silent = match &self.report.detail {
            Detail::Redis(data) => data.server == Process::Silent,
            Detail::Sentinel(sentinel) => sentinel.server == Process::Silent,
            Detail::Nfs(nfs) => nfs.server == Process::Silent,
            Detail::Haproxy(_) | Detail::Gateway(_) => false,
        };
        !is_silent || self.changed.elapsed() < LONGEST_SILENCE
    }
}

/// Passes the agent's report on to the HTTP server and to other subscribers.
#[derive(Clone)]
pub struct Publisher(watch::Sender<Published>);

impl Publisher {
    /// Returns a publisher whose first report has this detail, and is not ready.
    pub fn new(pod: &Pod, detail: Detail) -> Self {
        Self::named(pod.settings.instance.clone(), pod.name.clone(), detail)
    }

    /// As [`Self::new`], for an agent that has no [`Pod`].
    pub fn named(instance: InstanceName, pod: String, detail: Detail) -> Self {
        let report = Report {
            instance,
            pod,
            revision: 0,
            ready: false,
            stopping: false,
            history: vec![],
            settings: Some(SettingsReport::default()),
            detail,
        };
        Self(watch::Sender::new(Published { report, changed: Instant::now(), is_leaving_service: false }))
    }

    /// Returns a receiver of the current report.
    pub fn subscribe(&self) -> watch::Receiver<Published> {
        self.0.subscribe()
    }

    /// Takes the pod out of its Service, or lets it back in. The report stays as it is.
    pub fn set_leaving_service(&self, is_leaving: bool) {
        self.0.send_if_modified(|published| {
            published.is_leaving_service = is_leaving;
            false
        });
    }

    /// Replaces the report's history.
    pub fn publish_history(&self, history: &[MasterChange]) {
        self.0.send_if_modified(|Published { report, .. }| {
            let has_changed = report.history != history;
            if has_changed {
                report.history = history.to_vec();
                report.revision += 1;
            }
            has_changed
        });
    }

    /// Replaces the report. Subscribers are woken only if more has changed than figures such as offsets.
    pub fn publish(&self, detail: Detail, settings: SettingsReport, ready: bool, stopping: bool) {
        self.0.send_if_modified(|published| {
            let before = published.report.without_figures();
            (published.report.detail, published.report.ready, published.report.stopping) = (detail, ready, stopping);
            published.report.settings = Some(settings);
            let has_changed = published.report.without_figures() != before;
            if has_changed {
                published.report.revision += 1;
                published.changed = Instant::now();
            }
            has_changed
        });
    }
}
