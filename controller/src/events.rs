//! Kubernetes events.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::ObjectReference;
use kube::Client;
use kube::runtime::events::{self, Event, EventType};

use crate::MANAGER;

const LONGEST_NOTE: usize = 1000;
/// How long after its last occurrence kube would count a repeated event in the same series.
const SERIES_TIMEOUT: Duration = Duration::from_secs(6 * 60);

/// Records events, with a separate kube recorder for each note (the event's message). A single recorder would count an
/// event as a repeat of an earlier one with the same reason, and show the earlier note.
#[derive(Clone)]
pub struct Recorder {
    client: Client,
    by_note: Arc<Mutex<HashMap<String, (events::Recorder, Instant)>>>,
}

impl Recorder {
    /// Creates a recorder that reports as the controller.
    pub fn new(client: Client) -> Self {
        Self { client, by_note: Arc::default() }
    }

    fn for_note(&self, note: &str) -> events::Recorder {
        let mut by_note = self.by_note.lock().unwrap_or_else(PoisonError::into_inner);
        by_note.retain(|_, (_, used_at)| used_at.elapsed() < SERIES_TIMEOUT);
        let known = by_note.remove(note).map(|(recorder, _)| recorder);
        let recorder = known.unwrap_or_else(|| events::Recorder::new(self.client.clone(), MANAGER.into()));
        by_note.insert(note.to_owned(), (recorder.clone(), Instant::now()));
        recorder
    }
}

/// A Kubernetes event that is yet to be published.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    pub is_warning: bool,
    pub reason: String,
    pub note: String,
    /// The pod that the event is about, if any.
    pub pod: Option<String>,
}

impl Notice {
    /// Returns an event of type `Normal`.
    pub fn normal(reason: impl ToString, note: impl Into<String>) -> Self {
        Self { is_warning: false, reason: reason.to_string(), note: note.into(), pod: None }
    }

    /// Returns an event of type `Warning`.
    pub fn warning(reason: impl ToString, note: impl Into<String>) -> Self {
        Self { is_warning: true, ..Self::normal(reason, note) }
    }

    /// Names the pod that the event is about.
    pub fn about(self, pod: &str) -> Self {
        Self { pod: Some(pod.to_owned()), ..self }
    }
}

/// Publishes the notice as an event on `about`, truncating a long note. A failure is only logged.
pub async fn publish(
    recorder: &Recorder,
    about: &ObjectReference,
    Notice { is_warning, reason, mut note, pod }: Notice,
) {
    note.truncate(note.floor_char_boundary(LONGEST_NOTE));
    let recorder = recorder.for_note(&note);
    let secondary = pod.map(|pod| ObjectReference {
        api_version: Some("v1".into()),
        kind: Some("Pod".into()),
        namespace: about.namespace.clone(),
        name: Some(pod),
        ..Default::default()
    });
    let type_ = if is_warning { EventType::Warning } else { EventType::Normal };
    let event = Event { type_, reason, note: Some(note), action: "Reconcile".into(), secondary };
    if let Err(error) = recorder.publish(&event, about).await {
        tracing::warn!(%error, "cannot record an event");
    }
}
