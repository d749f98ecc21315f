//! Adjusts a workload's manifest where the spec cannot be applied in full yet.

use redisop_api::quantity::Quantity;
use redisop_protocol::names::{Component, LAYOUT_ANNOTATION, SHARD_LABEL};
use redisop_rollout::engine::Tenure;
use redisop_topology::pod_set::PodView;
use serde_json::Value;

use super::staleness::unsaved;
use super::{full, volumes};
use crate::objects::{MANIFEST_ANNOTATION, ObjectKey};
use crate::redis::manifests::{INPUTS_ANNOTATION, RENDERING_ANNOTATION};
use crate::redis::observation::Observation;

/// The annotation on HAProxy's pod template with the uid of the operation that last restarted its pods.
const RESTARTED_BY: &str = "redisop.dev/restarted-by";
const CLAIM_SIZE: &str = "/spec/volumeClaimTemplates/0/spec/resources/requests/storage";

/// Returns the manifest to apply now. It may hold back the replicas, HAProxy's template or the PVC template's size.
pub fn for_now(seen: &Observation, key: &ObjectKey, manifest: &Value) -> Value {
    let mut manifest = manifest.clone();
    let stored = seen.stored.get(key).map_or(&Value::Null, |stored| &stored.data);
    let shard =
        manifest["spec"]["template"]["metadata"]["labels"][SHARD_LABEL].as_str().and_then(|text| text.parse().ok());
    let component = Component::ALL.into_iter().find(|each| *key == ObjectKey::workload(&seen.name, *each, shard));
    match component {
        Some(Component::Haproxy) => {
            let is_refused = seen.pod_refusals.contains_key(key);
            keep_proxy_template(&mut manifest["spec"]["template"], &stored["spec"]["template"], is_refused);
        }
        Some(component) if full::holds_at_zero(seen, component) => hold_replicas(&mut manifest, 0.into()),
        Some(Component::Redis)
            if stored["spec"]["replicas"].as_u64() > manifest["spec"]["replicas"].as_u64()
                && must_stay_large(seen, shard) =>
        {
            hold_replicas(&mut manifest, stored["spec"]["replicas"].clone());
        }
        _ => {}
    }
    // Kubernetes refuses a change to a StatefulSet's PVC template.
    if let Some((wanted, size)) = manifest.pointer_mut(CLAIM_SIZE).zip(stored.pointer(CLAIM_SIZE)) {
        wanted.clone_from(size);
    }
    manifest
}

/// Overrides the replicas. The manifest's digest changes too, so that restoring them later is not reported as undoing
/// someone's edit.
fn hold_replicas(manifest: &mut Value, replicas: Value) {
    let digest = &mut manifest["metadata"]["annotations"][MANIFEST_ANNOTATION];
    *digest = format!("{}-{replicas}", digest.as_str().unwrap_or_default()).into();
    manifest["spec"]["replicas"] = replicas;
}

/// Returns true if the StatefulSet must be recreated, leaving its pods running, so that new PVCs get the grown size.
pub fn has_outgrown(seen: &Observation, manifest: &Value, stored: &Value) -> bool {
    let size = |set: &Value| set.pointer(CLAIM_SIZE)?.as_str()?.parse::<Quantity>().ok();
    size(stored).is_some_and(|before| Some(before) < size(manifest))
        && stored["spec"]["replicas"] == manifest["spec"]["replicas"]
        && volumes::is_granted(seen)
}

/// Returns HAProxy's Deployment with its template annotated to start a rolling update, in which each pod's replacement
/// starts before the pod stops.
pub fn rolled_proxies(seen: &Observation, operation_uid: &str) -> Option<(ObjectKey, Value)> {
    let key = ObjectKey::workload(&seen.name, Component::Haproxy, None);
    let mut manifest = seen.wanted.get(&key)?.clone()?;
    manifest["spec"]["template"]["metadata"]["annotations"][RESTARTED_BY] = operation_uid.into();
    Some((key, manifest))
}

/// Keeps the stored template if only the operator's setup, such as the agent's image, has changed. A Deployment rolls
/// on any change to its template, so such a change waits for one that needs a rollout. If admission refuses the pods of
/// the stored template, the new one may pass, and so does not wait.
fn keep_proxy_template(wanted: &mut Value, stored: &Value, is_refused: bool) {
    let (before, after) = (&stored["metadata"]["annotations"], &wanted["metadata"]["annotations"]);
    if !is_refused
        && before[INPUTS_ANNOTATION] == after[INPUTS_ANNOTATION]
        && before[LAYOUT_ANNOTATION] == after[LAYOUT_ANNOTATION]
        && before[RENDERING_ANNOTATION] != after[RENDERING_ANNOTATION]
    {
        wanted.clone_from(stored);
    } else if before[RESTARTED_BY].is_string() {
        wanted["metadata"]["annotations"][RESTARTED_BY] = before[RESTARTED_BY].clone();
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
    !master_stays && pod_set.of(Component::Redis).any(|pod| is_leaving(pod) && has_copy(pod))
}
