//! Decides what to change for an NFS server. No I/O.

use jiff::Timestamp;
use redisop_api::operation::{Phase, RedisopOperation};
use redisop_api::problem::{Problem, Reason};
use redisop_rollout::engine::{self, Driver, Member, RolloutStep};
use serde_json::{Value, json};

use super::observe::{Claim, Observation, ServerPod};
use super::{diagnosis, manifests};
use crate::objects::{self, Kind, ObjectKey};
use crate::operation::{self, with_phase};
use crate::pods::{self, INPUTS_ANNOTATION, KUBECTL_RESTART_ANNOTATION, TOUCH_ANNOTATION};

/// What one reconcile does to an NFS server.
#[derive(Debug, Default, PartialEq)]
pub struct Plan {
    pub creates_secret: bool,
    pub creates_recovery_claim: bool,
    pub apply: Vec<(ObjectKey, Value)>,
    /// A new value for the pod's [`TOUCH_ANNOTATION`], which makes the kubelet refresh the mounted settings.
    pub touch: Option<String>,
    /// The uid of the pod to delete.
    pub replace: Option<String>,
    pub operation: Option<RedisopOperation>,
    pub prune: Vec<String>,
    pub problems: Vec<Problem>,
}

/// Plans the changes to the server's objects, the replacement of its pod, and the next status of a restart.
pub fn plan(seen: &Observation, now: Timestamp) -> Plan {
    let mut plan =
        Plan { prune: operation::surplus(&seen.finished, None), problems: refusals(seen), ..Plan::default() };
    let may_change = plan.problems.is_empty();
    if may_change {
        change_objects(seen, &mut plan);
    }
    let restart = operation::in_queue_order(seen.operations.iter()).into_iter().next();
    let must_go = seen.pod.as_ref().is_some_and(|pod| is_outdated(seen, pod) || is_asked_to_go(pod, restart));
    if let Some(pod) = seen.pod.as_ref().filter(|_| may_change && !seen.server.is_stopped) {
        let is_template_stored = plan.apply.is_empty() && is_template_in_force(seen);
        if let RolloutStep::Replace(_) = engine::next_step(&OnePod { seen, pod, must_go, is_template_stored }) {
            plan.replace = Some(pod.uid.clone());
        } else if diagnosis::lags_in_settings(seen) {
            plan.touch =
                pods::touch(pod.annotations.get(TOUCH_ANNOTATION), &manifests::settings(seen).revision, true, now);
        }
    }
    let is_changing = may_change && !plan.apply.is_empty();
    plan.problems.extend(diagnosis::problems(seen, must_go, is_changing));
    plan.operation = restart.map(|each| advance(seen, each, &plan.problems, now)).filter(|next| Some(next) != restart);
    plan
}

/// Returns the problems that block every change: an invalid spec, or a name that someone else's object has.
fn refusals(seen: &Observation) -> Vec<Problem> {
    let invalid = seen.faults.iter().map(|fault| {
        Problem::new(Reason::InvalidSpec, fault.to_string(), "Correct the spec. Until then no object is changed")
    });
    let secret = seen.secret.iter().map(|secret| (format!("Secret {}", manifests::secret_name(&seen.name)), secret));
    let objects = seen.stored.iter().map(|(slot, object)| (slot.to_string(), &object.metadata)).chain(secret);
    let foreign = objects.filter(|(_, object)| !objects::is_ours(&seen.name, &seen.resource.metadata, object));
    let taken = foreign.map(|(what, _)| {
        let message = format!("the {what} exists and is not this server's");
        Problem::new(Reason::NameTaken, message, "Delete it, or give the NFSServer another name")
    });
    invalid.chain(taken).collect()
}

fn change_objects(seen: &Observation, plan: &mut Plan) {
    let recovery = seen.recovery_claim();
    plan.creates_secret = seen.secret.is_none();
    plan.creates_recovery_claim = seen.server.recovery_claim.is_none() && !seen.claims.contains_key(&recovery);
    for slot in manifests::slots(&seen.name) {
        let (mut manifest, stored) = (manifests::manifest(seen, &slot), seen.stored.get(&slot));
        let is_held = slot.kind == Kind::StatefulSet && !can_start(seen) && !seen.server.is_stopped;
        let is_done = stored.is_some_and(|stored| {
            stored.metadata.deletion_timestamp.is_some()
                || objects::is_as_wanted(&manifest, stored, seen.rewrites.get(&slot))
        });
        if slot.kind == Kind::Service && stored.is_none() {
            // Ask for the previous ClusterIP, since the address in a PersistentVolume cannot be changed.
            let recorded = seen.resource.status.as_ref().and_then(|status| status.address.as_ref());
            if let Some(address) = seen.address_in_use.as_ref().or(recorded) {
                manifest["spec"]["clusterIP"] = json!(address);
            }
        }
        if !is_held && !is_done {
            plan.apply.push((slot, manifest));
        }
    }
}

fn can_start(seen: &Observation) -> bool {
    seen.secret.is_some()
        && seen.can_mount(&seen.recovery_claim())
        && seen.server.exports.iter().any(|export| seen.can_mount(&export.claim))
}

fn stored_set(seen: &Observation) -> Option<&kube::api::DynamicObject> {
    seen.stored.get(&manifests::slot(Kind::StatefulSet, &seen.name)).map(|set| &**set)
}

/// Returns true if the StatefulSet controller has seen the stored template, and so would make the next pod from it.
fn is_template_in_force(seen: &Observation) -> bool {
    stored_set(seen).is_some_and(|set| set.data["status"]["observedGeneration"].as_i64() == set.metadata.generation)
}

fn is_outdated(seen: &Observation, pod: &ServerPod) -> bool {
    let Some(set) = stored_set(seen) else { return false };
    let wanted = &set.data["spec"]["template"]["metadata"]["annotations"];
    let differs = |key: &str| wanted[key].as_str() != pod.annotations.get(key).map(String::as_str);
    differs(INPUTS_ANNOTATION) || differs(KUBECTL_RESTART_ANNOTATION)
}

/// Returns true if the stored restart operation lists the pod. Only the stored status counts, so that a crash of the
/// controller cannot restart a pod twice.
fn is_asked_to_go(pod: &ServerPod, restart: Option<&RedisopOperation>) -> bool {
    let status = restart.filter(|each| !each.spec.is_cancelled()).and_then(|each| each.status.as_ref());
    status.is_some_and(|status| status.pod_uids.contains(&pod.uid))
}

/// Presents the server's single pod to the rollout engine.
struct OnePod<'a> {
    seen: &'a Observation,
    pod: &'a ServerPod,
    must_go: bool,
    is_template_stored: bool,
}

impl Driver for OnePod<'_> {
    fn members(&self) -> Vec<Member> {
        let (must_go, is_stopping) = (self.must_go, self.pod.is_terminating);
        vec![Member { name: self.seen.name.nfs_pod(), must_go, is_stopping, ..Member::default() }]
    }

    fn gate(&self) -> Result<(), String> {
        match () {
            () if self.seen.claims.values().any(|claim| *claim == Claim::BeingDeleted) => {
                Err("a PVC is being deleted".into())
            }
            () if !can_start(self.seen) || !self.is_template_stored => Err("a new pod could not start".into()),
            () => Ok(()),
        }
    }

    fn can_repair(&self, _: &Member) -> bool {
        false
    }

    fn has_successor(&self) -> bool {
        false
    }
}

fn advance(seen: &Observation, operation: &RedisopOperation, problems: &[Problem], now: Timestamp) -> RedisopOperation {
    let (pod, to) = (seen.name.nfs_pod(), |phase: Phase, message: String| with_phase(operation, phase, message, now));
    let Some(restart) = &operation.spec.restart else {
        return to(Phase::Failed, "an NFSServer can only restart".into());
    };
    match (operation.phase(), &seen.pod) {
        _ if operation.spec.is_cancelled() => to(Phase::Cancelled, "it was cancelled".into()),
        _ if let Some(refusal) = restart.misses_nfs_pod(&pod) => to(Phase::Failed, refusal),
        _ if seen.server.is_stopped => to(Phase::Failed, "the server is stopped; set spec.replicas to 1".into()),
        (Phase::Pending, Some(current)) => {
            let mut running = to(Phase::Running, format!("replacing {pod}"));
            running.status.get_or_insert_default().pod_uids = vec![current.uid.clone()];
            running
        }
        (phase, _) if let Some(problem) = problems.first() => to(phase, problem.message.clone()),
        (phase, _) if seen.serving().is_none_or(|serving| serving.in_grace) => {
            to(phase, "earlier clients may reclaim their locks".into())
        }
        _ => to(Phase::Succeeded, format!("restarted {pod}")),
    }
}
