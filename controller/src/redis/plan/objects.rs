//! Which objects to create, repair and remove.

use redisop_api::problem::{Problem, Reason};
use redisop_protocol::names::Component;

use super::{full, pvc_template, workloads};
use crate::objects::{self, Kind, Object, ObjectKey};
use crate::redis::manifests::pod_services;
use crate::redis::manifests::secrets::{self, NeededSecret};
use crate::redis::observation::Observation;
use crate::rewrites::is_as_wanted;

/// The Secrets to generate, and the objects to apply or delete.
#[derive(Debug, Default, PartialEq)]
pub struct ObjectChanges {
    pub generate: Vec<NeededSecret>,
    pub apply: Vec<(ObjectKey, Object)>,
    /// The objects to delete, each with the uid that it must still have.
    pub delete: Vec<(ObjectKey, String)>,
    /// Like `delete`, but the objects' pods keep running.
    pub orphan: Vec<(ObjectKey, String)>,
}

impl ObjectChanges {
    /// Returns true if nothing is left to change that the pods depend on. They do not depend on a PodMonitor, whose CRD
    /// may be gone.
    pub fn are_done_for_pods(&self) -> bool {
        let Self { generate, apply, delete, orphan } = self;
        generate.is_empty()
            && delete.is_empty()
            && orphan.is_empty()
            && apply.iter().all(|(key, _)| key.kind == Kind::PodMonitor)
    }
}

/// Returns a problem for each workload that cannot create a pod.
pub fn refused_pods(seen: &Observation) -> impl Iterator<Item = Problem> {
    seen.pod_refusals.iter().map(|(key, refusal)| {
        let next_step =
            "Change resources or podTemplate in the spec so that the pod is admitted, or change what refuses it";
        Problem::new(Reason::PodRefused, format!("the {key} cannot create a pod: {refusal}"), next_step)
    })
}

/// Compares the wanted objects with the stored ones. Returns the changes, and the problems that block any of them.
pub fn plan(seen: &Observation) -> (ObjectChanges, Vec<Problem>) {
    if !seen.faults.is_empty() {
        let problem = |fault: String| {
            Problem::new(Reason::InvalidSpec, fault, "Correct the spec. Until then no object is changed")
        };
        return (ObjectChanges::default(), seen.faults.iter().map(ToString::to_string).map(problem).collect());
    }
    let mut changes = ObjectChanges::default();
    let mut problems: Vec<Problem> =
        seen.foreign_pvcs.iter().map(|pvc| secrets::unlabelled(&seen.name, "PersistentVolumeClaim", pvc)).collect();
    for secret in secrets::needed(&seen.name, &seen.instance) {
        match secret_problem(seen, &secret) {
            Some(problem) => problems.push(problem),
            None if !seen.secrets.contains_key(&secret.name) => changes.generate.push(secret),
            None => {}
        }
    }

    // Pods would start with someone else's data, password or settings.
    let mut hold_pods = !problems.is_empty() || seen.access.holds_pods;
    // A master that a scale-in removes needs the Sentinels for its handover.
    let wanted_pods = seen.instance.data.count as usize;
    let hold_sentinels =
        wanted_pods > 0 && seen.pod_set.of(Component::Redis).count() > wanted_pods && full::stopping(seen).is_none();
    let is_ours = |object: &Object| objects::is_ours(&seen.name, &seen.metadata, object.metadata());
    for (key, manifest) in &seen.wanted {
        let stored = seen.stored.get(key);
        let would_expose = stored.is_none() && seen.access.may_be_open && pod_services::is_external(&seen.name, key);
        let is_held = (key.kind.runs_pods() && hold_pods)
            || would_expose
            || (hold_sentinels
                && [seen.name.of(Component::Sentinel), seen.name.sentinel_peers_service()].contains(&key.name));
        match (manifest, stored) {
            (Some(_), Some(stored)) if !is_ours(stored) => {
                hold_pods |= key.kind == Kind::ConfigMap;
                let message = format!("the {key} exists and is not this instance's");
                problems.push(Problem::new(
                    Reason::NameTaken,
                    message,
                    format!("Delete it, or give the {} another name", seen.name.kind),
                ));
            }
            _ if is_held => {}
            (_, Some(stored)) if stored.metadata().deletion_timestamp.is_some() => {}
            (Some(manifest), stored) => {
                let manifest = &pvc_template::without_stall(seen, manifest);
                let for_now = workloads::for_now(seen, key, manifest);
                match stored.filter(|stored| is_as_wanted(&for_now, stored, seen.rewrites.get(key))) {
                    None => changes.apply.push((key.clone(), for_now)),
                    Some(stored) if pvc_template::needs_recreation(seen, manifest, stored) => {
                        changes.orphan.push((key.clone(), stored.metadata().uid.clone().unwrap_or_default()));
                    }
                    Some(_) => {}
                }
            }
            (None, Some(stored)) if is_ours(stored) => {
                changes.delete.push((key.clone(), stored.metadata().uid.clone().unwrap_or_default()));
            }
            _ => {}
        }
    }
    if seen.instance.paused {
        // A full restart that has begun must be able to start the pods again.
        changes.apply.retain(|(key, _)| key.kind == Kind::StatefulSet && full::running(seen).is_some());
        changes = ObjectChanges { apply: changes.apply, ..ObjectChanges::default() };
    }
    (changes, problems)
}

fn secret_problem(seen: &Observation, needed: &NeededSecret) -> Option<Problem> {
    let name = &needed.name;
    let unusable = |message: String, next_step: String| Some(Problem::new(Reason::SecretUnusable, message, next_step));
    match seen.secrets.get(name) {
        None if !needed.is_generated => {
            unusable(format!("the Secret {name} does not exist"), format!("Create it, or correct {}", needed.field))
        }
        None if seen.secrets_in_use.contains(name) => unusable(
            format!("the Secret {name} is gone, and running pods still use its values"),
            "Restore it with its labels. It is generated anew only once no pod is running".into(),
        ),
        None => None,
        Some(secret) if needed.is_generated && !secret.is_labelled => {
            Some(secrets::unlabelled(&seen.name, "Secret", name))
        }
        Some(secret) => {
            let key = needed.keys.iter().find(|key| !secret.filled_keys.contains(*key))?;
            unusable(
                format!("the Secret {name} has no value for the key {key}"),
                format!("Add the value, or correct {}", needed.field),
            )
        }
    }
}
