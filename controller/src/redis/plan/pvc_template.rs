//! Changes the PVC template of a StatefulSet. Kubernetes refuses an edit of it, so the StatefulSet is deleted without its
//! pods, and created again.
//!
//! A StatefulSet with that template goes through its pods by ordinal, and gives up at the first that lacks its PVC. So
//! running pods get their PVCs in that order, and the template is left out while a later pod must be created or removed.

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Volume};
use redisop_api::quantity::Quantity;
use redisop_protocol::names::Component;
use redisop_topology::pod_set::PodView;

use super::volumes;
use crate::objects::{Object, ObjectKey};
use crate::pods::volumes::on_disk;
use crate::redis::manifests::{DATA_VOLUME, user_metadata};
use crate::redis::observation::Observation;

/// Returns the manifest, without its PVC template if the StatefulSet would otherwise be stuck.
pub fn without_stall(seen: &Observation, wanted: &Object) -> Object {
    let mut manifest = wanted.clone();
    if wanted.pvc_template().is_some()
        && would_stall(seen, wanted.shard())
        && let Object::StatefulSet(set) = &mut manifest
        && let Some(spec) = &mut set.spec
    {
        spec.volume_claim_templates = None;
        let volumes = spec.template.spec.get_or_insert_default().volumes.get_or_insert_default();
        volumes.push(Volume { name: DATA_VOLUME.into(), ..on_disk() });
    }
    manifest
}

fn would_stall(seen: &Observation, shard: Option<u32>) -> bool {
    let ordinal = |pod: &PodView| seen.name.ordinal(Component::Redis, &pod.name);
    let Some(first) = first_unlike_spec(seen, shard).and_then(ordinal) else { return false };
    let present = Vec::from_iter(data_pods(seen, shard).filter_map(ordinal));
    let count = seen.instance.data.count;
    (first..count).any(|each| !present.contains(&each)) || present.iter().any(|each| *each >= count)
}

fn data_pods(seen: &Observation, shard: Option<u32>) -> impl Iterator<Item = &PodView> {
    seen.pod_set.of(Component::Redis).filter(move |pod| pod.shard == shard)
}

fn first_unlike_spec(seen: &Observation, shard: Option<u32>) -> Option<&PodView> {
    data_pods(seen, shard).find(|pod| seen.pods_with_other_storage.contains(&pod.name))
}

/// Returns true if the pod is the next to be replaced so that it has a PVC, or has none, as the spec says.
pub fn is_next(seen: &Observation, pod: &PodView) -> bool {
    let set = seen.stored.get(&ObjectKey::workload(&seen.name, pod.component, pod.shard));
    set.is_some_and(|set| set.pvc_template().is_some() == seen.instance.storage.is_some())
        && first_unlike_spec(seen, pod.shard).is_some_and(|first| first.uid == pod.uid)
}

/// Gives the manifest the stored PVC template, so that its other changes can be applied.
pub fn hold(manifest: &mut Object, stored: &Object) {
    let has_other_volume = manifest.pvc_template().is_some() != stored.pvc_template().is_some();
    if let (Object::StatefulSet(set), Object::StatefulSet(stored)) = (manifest, stored)
        && let Some((spec, stored)) = set.spec.as_mut().zip(stored.spec.as_ref())
    {
        spec.volume_claim_templates.clone_from(&stored.volume_claim_templates);
        if has_other_volume {
            spec.template.clone_from(&stored.template);
        }
    }
}

/// Returns true if the stored StatefulSet must be recreated now, to get the manifest's PVC template.
pub fn needs_recreation(seen: &Observation, manifest: &Object, stored: &Object) -> bool {
    let differs = match (stored.pvc_template(), manifest.pvc_template()) {
        (Some(before), Some(after)) => {
            let has_other_metadata =
                user_metadata::recorded_in(&before.metadata) != user_metadata::recorded_in(&after.metadata);
            // Until a PVC has been granted a larger size, the user can take it back.
            let may_have_size = size(before) >= size(after) || volumes::is_granted(seen);
            may_have_size && (size(before) < size(after) || class(before) != class(after) || has_other_metadata)
        }
        (before, after) => before.is_some() != after.is_some(),
    };
    // A new StatefulSet would not wait with a scale-in.
    differs && stored.replicas() == manifest.replicas()
}

fn size(pvc: &PersistentVolumeClaim) -> Option<Quantity> {
    pvc.spec.as_ref()?.resources.as_ref()?.requests.as_ref()?.get("storage")?.0.parse().ok()
}

fn class(pvc: &PersistentVolumeClaim) -> Option<&String> {
    pvc.spec.as_ref()?.storage_class_name.as_ref()
}
