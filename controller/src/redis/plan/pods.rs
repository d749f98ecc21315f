//! The labels, annotations and readiness of running pods.

use std::time::Duration;

use jiff::Timestamp;
use redisop_protocol::names::Component;
use redisop_protocol::report::{DataReport, Unreachable};
use redisop_topology::arrival;
use redisop_topology::pod_set::{PodSet, PodView};
use serde_json::Value;

use super::staleness::{lacks_revision, lags_in_settings};
use crate::objects::ObjectKey;
use crate::plan::PodId;
use crate::pods::{self, TOUCH_ANNOTATION};
use crate::redis::manifests::{MEMORY_LIMIT_ANNOTATION, user_metadata};
use crate::redis::observation::Observation;

/// A silent pod is marked not ready only for this long. A running kubelet makes it ready again, and we do not fight it.
const WITHDRAW_WITHIN: Duration = Duration::from_secs(8);

/// Returns the role labels to change, in an order that never puts two writable pods in the master Service.
pub fn roles(pod_set: &PodSet) -> Vec<(String, Option<&'static str>)> {
    let master = pod_set.presumed_master().map(|pod| &pod.name);
    let is_replica = |pod: &PodView| pod.data().and_then(DataReport::info).is_some_and(|info| !info.is_master());
    let role = |pod: &PodView| match (pod.data(), pod.role_label.as_deref()) {
        _ if master == Some(&pod.name) => Some("master"),
        // A migration's first pod refuses writes until the cutover, and must be in the master Service by then.
        (Some(data), _) if master.is_none() && data.source.is_some() && arrival::is_first(pod) => Some("master"),
        (Some(data), _) if is_replica(pod) => Some("replica").filter(|_| !data.refuses_connections),
        // An unreachable pod keeps its label unless another pod replaces it as master. Readiness decides about its
        // Service.
        (None, Some("replica")) => Some("replica"),
        (None, Some("master")) if master.is_none() => Some("master"),
        (Some(data), Some("master")) if master.is_none() && data.master_epoch.is_some() => Some("master"),
        _ => None,
    };
    let mut changing: Vec<&PodView> =
        pod_set.of(Component::Redis).filter(|pod| role(pod) != pod.role_label.as_deref()).collect();
    // A replica in the master Service is harmless, so it goes last: kube-proxy acts on a first change at once, and on
    // the next a second later.
    changing.sort_by_key(|pod| match role(pod) {
        Some("master") => 1,
        None if !is_replica(pod) => 0,
        _ => 2,
    });
    changing.into_iter().map(|pod| (pod.name.clone(), role(pod))).collect()
}

/// Returns each silent proxy or Sentinel pod to mark as not ready. On a dead node, Kubernetes
/// would keep them ready for most of a minute.
pub fn withdrawals(seen: &Observation) -> Vec<PodId> {
    let is_silent = |pod: &&PodView| {
        let silent_for = pod.ip.and_then(|ip| seen.silent_for.get(&ip));
        pod.answer.is_err() && silent_for.is_some_and(|time| *time < WITHDRAW_WITHIN)
    };
    // If no pod of the component answers, the fault may be on the controller's side.
    let has_stand_in = |pod: &&PodView| {
        seen.pod_set.of(pod.component).any(|other| other.ready && !other.is_stopping() && other.answer.is_ok())
    };
    let serving =
        seen.pod_set.pods.iter().filter(|pod| pod.component != Component::Redis && pod.ready && !pod.terminating);
    serving
        .filter(is_silent)
        .filter(has_stand_in)
        .map(|pod| PodId { name: pod.name.clone(), uid: pod.uid.clone() })
        .collect()
}

/// Returns a merge patch of the metadata for each pod that needs one.
pub fn patches(seen: &Observation, now: Timestamp) -> Vec<(String, Value)> {
    let patch = |pod: &PodView| {
        let mut patch = from_template(seen, pod).unwrap_or_default();
        if let Some(touch) = touch(seen, pod, now) {
            patch["annotations"][TOUCH_ANNOTATION] = touch.into();
        }
        let limit = pod.memory.limit.map(|bytes| bytes.to_string());
        if pod.component == Component::Redis && pod.annotations.get(MEMORY_LIMIT_ANNOTATION) != limit.as_ref() {
            patch["annotations"][MEMORY_LIMIT_ANNOTATION] = limit.into();
        }
        (!patch.is_null()).then(|| (pod.name.clone(), patch))
    };
    let may_change = !seen.instance.paused && seen.faults.is_empty();
    seen.pod_set.pods.iter().filter(|pod| may_change && !pod.terminating).filter_map(patch).collect()
}

fn touch(seen: &Observation, pod: &PodView, now: Timestamp) -> Option<String> {
    // A pod that has missed a rotation of the internal passwords signs its report with the old key.
    let is_behind = lacks_revision(seen, pod) || matches!(pod.answer, Err(Unreachable::Unsigned));
    let revision = is_behind.then(|| [&*seen.settings_revision, &seen.access.revision].concat())?;
    let is_awaited = lags_in_settings(seen, pod) || seen.instance.arrival.phase.is_some();
    pods::touch(pod.annotations.get(TOUCH_ANNOTATION), &revision, is_awaited, now)
}

/// Returns the patch that gives a running pod the labels and annotations of the current `podTemplate`.
fn from_template(seen: &Observation, pod: &PodView) -> Option<Value> {
    let workload = seen.wanted.get(&ObjectKey::workload(&seen.name, pod.component, pod.shard))?.as_ref()?;
    user_metadata::patch(pod.annotations.get(user_metadata::ANNOTATION), workload.template()?.metadata.as_ref()?)
}
