//! Decides what to change for an NFS server. No I/O.

use jiff::Timestamp;
use redisop_api::nfs::NfsServerStatus;
use redisop_api::operation::{Phase, RedisopOperation};
use redisop_api::problem::{Problem, Reason};
use redisop_protocol::internal_passwords::InternalUser;
use redisop_rollout::engine::{self, Driver, Member, RolloutStep};
use redisop_rollout::operation::{with_phase, with_pods};
use redisop_rollout::queue::{self, Turn};
use redisop_rollout::wait::Wait;
use serde_json::json;

use super::observation::{Claim, Observation, ServerPod};
use super::{diagnosis, manifests};
use crate::objects::{self, Kind, Object};
use crate::plan::{Action, Effect, Plan, PodId, Write};
use crate::pods::{self, INPUTS_ANNOTATION, KUBECTL_RESTART_ANNOTATION, TOUCH_ANNOTATION};
use crate::rewrites::is_as_wanted;

/// The changes to an NFS server, and what to record once they are made.
#[derive(Default)]
#[cfg_attr(test, derive(Debug, PartialEq))]
pub struct Decisions {
    pub changes: Plan,
    pub records: Records,
}

/// The problems for the status, and the operations whose status changes.
#[derive(Debug, Default, PartialEq)]
pub struct Records {
    pub problems: Vec<Problem>,
    pub operations: Vec<RedisopOperation>,
}

/// Plans the changes to the server's objects, the replacement of its pod, and the next status of a restart.
pub fn decide(seen: &Observation, now: Timestamp) -> Decisions {
    let (mut changes, mut problems) = (Plan::default(), refusals(seen));
    let may_change = problems.is_empty();
    let applies = if may_change { applies(seen) } else { vec![] };
    let is_changing = !applies.is_empty();
    if may_change {
        changes.write_each(creations(seen).chain(applies));
    }
    let restart = queue::in_order(&seen.operations).into_iter().next();
    let must_go = seen.pod.as_ref().is_some_and(|pod| is_outdated(seen, pod) || is_asked_to_go(pod, restart));
    if let Some(pod) = seen.pod.as_ref().filter(|_| may_change && !seen.server.is_stopped) {
        let is_template_stored = !is_changing && is_template_in_force(seen);
        if let RolloutStep::Replace(name) = engine::next_step(&OnePod { seen, pod, must_go, is_template_stored }) {
            changes.disruption = Some(Action::Delete(vec![PodId { name, uid: pod.uid.clone() }]).unrequested());
        } else if diagnosis::lags_in_settings(seen) {
            // A changed annotation makes the kubelet refresh the mounted settings.
            let touch =
                pods::touch(pod.annotations.get(TOUCH_ANNOTATION), &manifests::settings(seen).revision, true, now);
            let metadata = touch.map(|touch| json!({"annotations": {TOUCH_ANNOTATION: touch}}));
            changes.write_each(metadata.map(|metadata| Write::PatchPod { pod: seen.name.nfs_pod(), metadata }));
        }
    }
    problems.extend(diagnosis::problems(seen, must_go, is_changing));
    let (operations, _) =
        queue::advance::<()>(&seen.operations, now, |first| Turn::Update(advance(seen, first, &problems, now)));
    Decisions { changes, records: Records { problems, operations } }
}

impl Records {
    /// Returns the new status, and the plan that stores it and then the operations.
    pub fn plan(self, seen: &Observation, failures: Vec<Problem>, now: Timestamp) -> (NfsServerStatus, Plan) {
        let (before, mut plan) = (seen.resource.status.clone().unwrap_or_default(), Plan::default());
        let status = diagnosis::status(seen, [self.problems, failures].concat(), now);
        if status != before {
            plan.effects.push(Effect::Status(json!(status)));
            plan.publish(diagnosis::notices(&before, &status));
        }
        plan.store_operations(self.operations);
        plan.write_each(queue::surplus(&seen.finished, None).into_iter().map(Write::DeleteOperation));
        (status, plan)
    }
}

/// Returns the problems that block every change: an invalid spec, or a name that someone else's object has.
fn refusals(seen: &Observation) -> Vec<Problem> {
    let invalid = seen.faults.iter().map(|fault| {
        Problem::new(Reason::InvalidSpec, fault.to_string(), "Correct the spec. Until then no object is changed")
    });
    let secret = seen.secret.iter().map(|secret| (format!("Secret {}", manifests::secret_name(&seen.name)), secret));
    let objects = seen.stored.iter().map(|(key, object)| (key.to_string(), object.metadata())).chain(secret);
    let foreign = objects.filter(|(_, object)| !objects::is_ours(&seen.name, &seen.resource.metadata, object));
    let taken = foreign.map(|(what, _)| {
        let message = format!("the {what} exists and is not this server's");
        Problem::new(Reason::NameTaken, message, "Delete it, or give the NFSServer another name")
    });
    invalid.chain(taken).collect()
}

/// Returns the writes that create the server's Secret and its recovery PVC, where those are missing.
fn creations(seen: &Observation) -> impl Iterator<Item = Write> + use<> {
    let keys = vec![InternalUser::Operator.key().to_owned()];
    let secret =
        seen.secret.is_none().then(|| Write::GenerateSecret { secret: Box::new(manifests::secret(seen)), keys });
    let lacks_pvc = seen.server.recovery_claim.is_none() && !seen.claims.contains_key(&seen.recovery_claim());
    secret.into_iter().chain(lacks_pvc.then(|| Write::CreatePvc(Box::new(manifests::recovery_claim(seen)))))
}

fn applies(seen: &Observation) -> Vec<Write> {
    let mut applies = vec![];
    for key in manifests::object_keys(&seen.name) {
        let (mut manifest, stored) = (manifests::manifest(seen, &key), seen.stored.get(&key));
        let is_held = key.kind == Kind::StatefulSet && !can_start(seen) && !seen.server.is_stopped;
        let is_done = stored.is_some_and(|stored| {
            stored.metadata().deletion_timestamp.is_some() || is_as_wanted(&manifest, stored, seen.rewrites.get(&key))
        });
        if key.kind == Kind::Service && stored.is_none() {
            // Ask for the previous ClusterIP, since the address in a PersistentVolume cannot be changed.
            let recorded = seen.resource.status.as_ref().and_then(|status| status.address.as_ref());
            manifest.set_cluster_ip(seen.address_in_use.as_ref().or(recorded).cloned());
        }
        if !is_held && !is_done {
            applies.push(Write::Apply(key, manifest));
        }
    }
    applies
}

fn can_start(seen: &Observation) -> bool {
    seen.secret.is_some()
        && seen.can_mount(&seen.recovery_claim())
        && seen.server.exports.iter().any(|export| seen.can_mount(&export.claim))
}

fn stored_set(seen: &Observation) -> Option<&Object> {
    seen.stored.get(&manifests::object_key(Kind::StatefulSet, &seen.name)).map(|set| &**set)
}

/// Returns true if the StatefulSet controller has seen the stored template, and so would make the next pod from it.
fn is_template_in_force(seen: &Observation) -> bool {
    stored_set(seen).is_some_and(Object::has_caught_up)
}

fn is_outdated(seen: &Observation, pod: &ServerPod) -> bool {
    let Some(set) = stored_set(seen) else { return false };
    let differs = |key: &str| set.template_annotation(key) != pod.annotations.get(key);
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

    fn gate(&self) -> Result<(), Wait> {
        match self.seen.claims.iter().find(|(_, state)| **state == Claim::BeingDeleted) {
            Some((pvc, _)) => Err(Wait::DeletedPvc { pvc: pvc.clone(), pod: self.seen.name.nfs_pod() }),
            None if can_start(self.seen) && self.is_template_stored => Ok(()),
            None => Err(Wait::CannotStart),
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
        _ if let Some(refusal) = restart.misses_nfs_pod(&pod) => to(Phase::Failed, refusal),
        _ if seen.server.is_stopped => to(Phase::Failed, "the server is stopped; set spec.replicas to 1".into()),
        (Phase::Pending, Some(current)) => with_pods(operation, vec![current.uid.clone()], now),
        (phase, _) if let Some(problem) = problems.first() => to(phase, problem.message.clone()),
        (phase, _) if seen.serving().is_none_or(|serving| serving.in_grace) => {
            to(phase, "earlier clients may reclaim their locks".into())
        }
        _ => to(Phase::Succeeded, format!("restarted {pod}")),
    }
}
