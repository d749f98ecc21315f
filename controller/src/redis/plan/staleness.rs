//! Checks how far the workloads and their pods have caught up with the spec.

use redisop_api::redis::RECREATE_ANNOTATION;
use redisop_protocol::names::{Component, LAYOUT_ANNOTATION};
use redisop_protocol::report::Detail;
use redisop_protocol::server_config::is_append_only;
use redisop_rollout::wait::Wait;
use redisop_topology::pod_set::PodView;

use super::{pvc_template, volumes};
use crate::objects::{Kind, ObjectKey};
use crate::redis::manifests::{INPUTS_ANNOTATION, KUBECTL_RESTART_ANNOTATION};
use crate::redis::observation::Observation;

/// Returns true if Kubernetes' own controllers have caught up with the StatefulSets and Deployments that we applied.
pub fn are_workloads_current(seen: &Observation) -> bool {
    are_current(seen, Kind::StatefulSet) && are_current(seen, Kind::Deployment)
}

/// Returns true if Kubernetes has observed every workload of this kind, and has updated all pods of a Deployment.
pub fn are_current(seen: &Observation, kind: Kind) -> bool {
    let mut workloads = seen.stored.iter().filter(|(key, _)| key.kind == kind);
    workloads.all(|(_, workload)| workload.has_caught_up() && workload.metadata().deletion_timestamp.is_none())
}

/// Returns true if the pod runs a server that has not applied the current settings or certificates.
pub fn lags_in_settings(seen: &Observation, pod: &PodView) -> bool {
    pod.report().is_some_and(|report| {
        let is_running = match &report.detail {
            Detail::Redis(data) => !data.server.is_waiting(),
            Detail::Sentinel(_) | Detail::Haproxy(_) | Detail::Gateway(_) | Detail::Nfs(_) => report.ready,
        };
        let is_reloading =
            report.access().is_some_and(|access| access.has_old_certificates && access.rejected.is_empty());
        is_running && !pod.is_stopping() && (lacks_revision(seen, pod) || is_reloading)
    })
}

/// Returns true if the pod reports a revision of the settings or of the access Secret that is not the current one.
pub fn lacks_revision(seen: &Observation, pod: &PodView) -> bool {
    pod.settings().is_some_and(|taken| {
        taken.revision != seen.settings_revision
            || taken.access.as_ref().is_some_and(|access| access.revision != seen.access.revision)
    })
}

/// Returns true if the pod's agent has read the current access Secret, and so knows the spec's object stores and
/// migration source.
pub fn has_current_access(seen: &Observation, pod: &PodView) -> bool {
    let read = pod.report().and_then(|report| report.access()).map(|access| &access.read);
    !seen.access.is_changing && read == Some(&seen.access.revision)
}

/// Returns the reason to wait if [`lags_in_settings`] is true for the pod.
pub fn settings_lag(seen: &Observation, pod: &PodView) -> Option<Wait> {
    lags_in_settings(seen, pod).then(|| Wait::SettingsLag(pod.name.clone()))
}

/// Returns why a durable instance might still lose data if its servers stopped now.
pub fn unsaved(seen: &Observation) -> Option<Wait> {
    let relies_on_snapshots = !is_append_only(&seen.instance.config);
    seen.pod_set.of(Component::Redis).filter(|_| !seen.instance.accepts_data_loss).find_map(|pod| {
        let rejects_save = pod.settings()?.rejected.iter().any(|each| each.is_of("save"));
        let may_not_save = || (relies_on_snapshots && rejects_save).then(|| Wait::MayNotSave(pod.name.clone()));
        volumes::lost_with(seen, pod).or_else(|| settings_lag(seen, pod)).or_else(may_not_save)
    })
}

/// Returns true if the pod must be replaced to match the spec. Proxies never are: their Deployment replaces them.
pub fn is_outdated(seen: &Observation, pod: &PodView) -> bool {
    let differs = |annotation: &&str| {
        template_annotation(seen, pod, annotation)
            .is_some_and(|wanted| pod.annotations.get(*annotation) != Some(wanted))
    };
    let needs_restart =
        pod.settings().is_some_and(|taken| taken.revision == seen.settings_revision && !taken.needs_restart.is_empty());
    // Replacing a lone pod means downtime, so it keeps its agent until it restarts for another reason.
    let is_too_old = seen.instance.data.count > 1 && differs(&LAYOUT_ANNOTATION);
    let has_other_inputs = [INPUTS_ANNOTATION, KUBECTL_RESTART_ANNOTATION].iter().any(differs);
    needs_restart || is_too_old || has_other_inputs || pvc_template::is_next(seen, pod)
}

/// Returns true if someone has set the recreate annotation on the pod.
pub fn asks_to_be_recreated(seen: &Observation, pod: &PodView) -> bool {
    // Ignore an annotation that comes from the template, since the pod's replacement would have it too.
    template_annotation(seen, pod, RECREATE_ANNOTATION).is_none()
        && pod.annotations.get(RECREATE_ANNOTATION).is_some_and(|value| value.trim().eq_ignore_ascii_case("true"))
}

fn template_annotation<'a>(seen: &'a Observation, pod: &PodView, annotation: &str) -> Option<&'a String> {
    let set = seen.stored.get(&ObjectKey::new(Kind::StatefulSet, seen.name.group(pod.component, pod.shard)));
    set?.template_annotation(annotation)
}
