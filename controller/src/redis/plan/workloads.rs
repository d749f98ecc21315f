//! Adjusts a workload's manifest where the spec cannot be applied in full yet.

use redisop_protocol::names::{Component, LAYOUT_ANNOTATION};
use redisop_rollout::engine::Tenure;
use redisop_topology::pod_set::PodView;

use super::staleness::unsaved;
use super::{full, pvc_template};
use crate::objects::{MANIFEST_ANNOTATION, Object, ObjectKey};
use crate::pods::annotate;
use crate::redis::manifests::{INPUTS_ANNOTATION, RENDERING_ANNOTATION};
use crate::redis::observation::Observation;

/// The annotation on a proxy's pod template with the uid of the operation that last restarted its pods.
const RESTARTED_BY: &str = "redisop.dev/restarted-by";

/// Returns the manifest to apply now. It may hold back the replicas, a proxy's template or the PVC template.
pub fn for_now(seen: &Observation, key: &ObjectKey, wanted: &Object) -> Object {
    let (mut manifest, stored) = (wanted.clone(), seen.stored.get(key).map(|stored| &**stored));
    let shard = wanted.shard();
    match Component::ALL.into_iter().find(|each| *key == ObjectKey::workload(&seen.name, *each, shard)) {
        Some(Component::Haproxy | Component::Gateway) => {
            if let Some(stored) = stored {
                keep_proxy_template(&mut manifest, stored, seen.pod_refusals.contains_key(key));
            }
        }
        Some(component) if full::holds_at_zero(seen, component) => hold_replicas(&mut manifest, 0),
        Some(Component::Redis)
            if let Some(running) = stored.and_then(Object::replicas)
                && Some(running) > wanted.replicas()
                && must_stay_large(seen, shard) =>
        {
            hold_replicas(&mut manifest, running);
        }
        _ => {}
    }
    if let Some(stored) = stored {
        pvc_template::hold(&mut manifest, stored);
    }
    manifest
}

/// Overrides a StatefulSet's replicas. The manifest's digest changes too, so that restoring them later is not reported
/// as undoing someone's edit.
fn hold_replicas(manifest: &mut Object, replicas: i32) {
    let Object::StatefulSet(set) = manifest else { return };
    set.spec.get_or_insert_default().replicas = Some(replicas);
    let digest = set.metadata.annotations.get_or_insert_default().entry(MANIFEST_ANNOTATION.into()).or_default();
    *digest += &format!("-{replicas}");
}

/// Returns a proxy's Deployment with its template annotated to start a rolling update, in which each pod's replacement
/// starts before the pod stops.
pub fn rolled_proxies(seen: &Observation, component: Component, operation_uid: &str) -> Option<(ObjectKey, Object)> {
    let key = ObjectKey::workload(&seen.name, component, None);
    let mut manifest = seen.wanted.get(&key)?.clone()?;
    annotate(manifest.template_mut()?, RESTARTED_BY, operation_uid.into());
    Some((key, manifest))
}

/// Keeps the stored template if only the operator's setup, such as the agent's image, has changed. A Deployment rolls
/// on any change to its template, so such a change waits for one that needs a rollout. If admission refuses the pods of
/// the stored template, the new one may pass, and so does not wait.
fn keep_proxy_template(manifest: &mut Object, stored: &Object, is_refused: bool) {
    let is_same = |key: &str| stored.template_annotation(key) == manifest.template_annotation(key);
    let is_only_setup = is_same(INPUTS_ANNOTATION) && is_same(LAYOUT_ANNOTATION) && !is_same(RENDERING_ANNOTATION);
    let Some((wanted, before)) = manifest.template_mut().zip(stored.template()) else { return };
    if is_only_setup && !is_refused {
        wanted.clone_from(before);
    } else if let Some(operation_uid) = stored.template_annotation(RESTARTED_BY) {
        annotate(wanted, RESTARTED_BY, operation_uid.clone());
    }
}

/// Returns true if a scale-in must wait, because it would remove the master or the last running copies of the data.
fn must_stay_large(seen: &Observation, shard: Option<u32>) -> bool {
    let pod_set = seen.pod_set.group(shard);
    if seen.instance.data.count == 0 {
        return unsaved(seen).is_some();
    }
    let is_leaving = |pod: &PodView| seen.pods().tenure(pod) == Tenure::Leaving;
    let has_copy = |pod: &PodView| pod.data().map_or(pod.ready, |data| data.synced);
    let master_stays = pod_set.master().is_some_and(|master| !is_leaving(master) && !master.is_stopping());
    let standby_keeps_a_copy =
        seen.is_standby() && pod_set.of(Component::Redis).any(|pod| !is_leaving(pod) && pod_set.is_in_sync(pod));
    !master_stays && !standby_keeps_a_copy && pod_set.of(Component::Redis).any(|pod| is_leaving(pod) && has_copy(pod))
}
