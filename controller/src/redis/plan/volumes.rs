//! Grows and labels the PVCs, and detects volumes that would be lost with their pods.

use redisop_api::pdb::{Amount, Pdb};
use redisop_api::problem::{Problem, Reason};
use redisop_api::quantity::Quantity;
use redisop_api::redis::Instance;
use redisop_rollout::wait::Wait;
use redisop_topology::pod_set::PodView;
use serde_json::Value;

use crate::redis::manifests::{pvc_metadata, user_metadata};
use crate::redis::observation::{Observation, Pvc};

fn size(seen: &Observation) -> Option<Quantity> {
    Some(seen.instance.storage.as_ref().filter(|_| seen.faults.is_empty())?.size)
}

/// Returns the bound PVCs. Kubernetes lets only those grow.
fn bound(seen: &Observation) -> impl Iterator<Item = &Pvc> {
    seen.pvcs.iter().filter(|pvc| pvc.capacity.is_some())
}

/// Returns the names of the PVCs to grow, and a problem for each PVC that is still growing or has the wrong class.
pub fn plan(seen: &Observation) -> (Vec<String>, Vec<Problem>) {
    let Some(size) = size(seen).filter(|_| !seen.instance.paused) else { return Default::default() };
    let is_awaited = |pvc: &&Pvc| pvc.is_wanted && pvc.requested >= size && pvc.capacity < Some(size);
    let problem = |pvc: &Pvc| {
        let (name, namespace) = (&pvc.name, &seen.name.namespace);
        let next_step =
            format!("If it lasts: kubectl -n {namespace} describe pvc {name}. Some volumes grow only in a restart");
        Problem::new(Reason::VolumeGrowing, format!("the PVC {name} is growing"), next_step)
    };
    let small = bound(seen).filter(|pvc| pvc.requested < size);
    let problems =
        bound(seen).filter(is_awaited).map(problem).chain(seen.pvcs.iter().filter_map(|pvc| misclassed(seen, pvc)));
    (small.map(|pvc| pvc.name.clone()).collect(), problems.collect())
}

/// Returns the problem of a PVC that was made before the spec's class was corrected. It never had any data.
fn misclassed(seen: &Observation, pvc: &Pvc) -> Option<Problem> {
    let (wanted, class) = (seen.instance.storage.as_ref()?.class.as_ref()?, pvc.class.as_ref()?);
    let (name, namespace, pod) = (&pvc.name, &seen.name.namespace, pvc.name.strip_prefix("data-")?);
    let message = format!("the PVC {name} is not bound, and has the class {class} in place of {wanted}");
    let next_step = format!("Have it made again: kubectl -n {namespace} delete pvc/{name} pod/{pod}");
    (pvc.capacity.is_none() && class != wanted).then(|| Problem::new(Reason::ClaimUnbound, message, next_step))
}

/// Returns a merge patch of the metadata for each PVC that lacks the labels or annotations of the spec.
pub fn patches(seen: &Observation) -> Vec<(String, Value)> {
    let may_change = !seen.instance.paused && seen.faults.is_empty();
    let Some(storage) = seen.instance.storage.as_ref().filter(|_| may_change) else { return vec![] };
    let template = pvc_metadata(&seen.name, storage);
    let patch = |pvc: &Pvc| Some((pvc.name.clone(), user_metadata::patch(pvc.user_metadata.as_ref(), &template)?));
    seen.pvcs.iter().filter_map(patch).collect()
}

/// Returns the reason to keep the pod if its volume would be lost with it, though the spec has storage.
pub fn lost_with(seen: &Observation, pod: &PodView) -> Option<Wait> {
    let lacks_pvc = seen.instance.storage.is_some() && seen.pods_with_other_storage.contains(&pod.name);
    if lacks_pvc { Some(Wait::NoPvc(pod.name.clone())) } else { deleted_pvc(seen, pod) }
}

/// Returns true if the spec has storage, and a pod runs without its PVC.
pub fn is_adding_storage(seen: &Observation) -> bool {
    seen.instance.storage.is_some() && !seen.pods_with_other_storage.is_empty()
}

fn deleted_pvc(seen: &Observation, pod: &PodView) -> Option<Wait> {
    let pvc = seen.pvcs.iter().find(|pvc| pvc.is_deleted && pvc.name.strip_prefix("data-") == Some(&pod.name))?;
    Some(Wait::DeletedPvc { pvc: pvc.name.clone(), pod: pod.name.clone() })
}

/// Returns the limit for the data pods' PDB. It forbids evicting a lone pod whose volume would be lost with it.
pub fn data_pdb(instance: &Instance, pvcs: &[Pvc]) -> Option<Pdb> {
    let is_at_stake = instance.data.count == 1
        && !instance.accepts_data_loss
        && pvcs.iter().any(|pvc| pvc.is_wanted && pvc.is_deleted);
    instance.data.pdb.map(|pdb| if is_at_stake { Pdb::MaxUnavailable(Amount::Pods(0)) } else { pdb })
}

/// Returns a problem for each running pod whose PVC has been deleted.
pub fn deleted_pvcs(seen: &Observation) -> impl Iterator<Item = Problem> {
    seen.pod_set.pods.iter().filter(|pod| !pod.terminating).filter_map(|pod| {
        let next_step = match seen.instance.data.count {
            1 => format!(
                "Do not delete the pod yet. Raise {} first, so that another pod has the data",
                seen.instance.replicas_field()
            ),
            _ => format!(
                "Give it a new PVC: kubectl redisop restart {} -n {} --pod {}",
                seen.name.name, seen.name.namespace, pod.name
            ),
        };
        Some(Problem::new(Reason::ClaimDeleted, deleted_pvc(seen, pod)?.to_string(), next_step))
    })
}

/// Returns true if Kubernetes has accepted the spec's storage size for a PVC, or no PVC is bound. Until then, the user
/// can lower the size again.
pub fn is_granted(seen: &Observation) -> bool {
    size(seen).is_none_or(|size| !is_any_bound(seen) || bound(seen).any(|pvc| pvc.requested >= size))
}

/// Returns true if any PVC is bound. Until then, the user can take back storage that was added to a running instance.
pub fn is_any_bound(seen: &Observation) -> bool {
    bound(seen).next().is_some()
}
