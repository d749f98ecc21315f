//! Kubernetes events.

use k8s_openapi::api::core::v1::ObjectReference;
use kube::runtime::events::{Event, EventType, Recorder};

const LONGEST_NOTE: usize = 1000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    pub is_warning: bool,
    pub reason: String,
    pub note: String,
    /// The pod that it is about.
    pub pod: Option<String>,
}

pub async fn publish(
    recorder: &Recorder,
    about: &ObjectReference,
    Notice { is_warning, reason, mut note, pod }: Notice,
) {
    note.truncate(note.floor_char_boundary(LONGEST_NOTE));
    // The recorder merges events that differ only in their note, so the pod also keeps them apart.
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
