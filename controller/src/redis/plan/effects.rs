//! Puts the planners' decisions in the order that makes them safe.
//!
//! A reconcile carries out two plans. The first makes the changes and ends with the disruption. The second records how
//! that went, and holds what must wait until the record is stored.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use redisop_api::problem::{Problem, Reason};
use redisop_api::redis::{ARRIVED_ANNOTATION, ArrivalPhase, ArrivalStatus};
use redisop_api::target::InstanceStatus;
use serde_json::json;

use super::{Decisions, ObjectChanges, sharding, status};
use crate::execute::Report;
use crate::objects::ObjectKey;
use crate::plan::{Action, Effect, Outcome, Plan, Write};
use crate::redis::access::AccessPlan;
use crate::redis::manifests::secrets::{self, Lifetime};
use crate::redis::observation::Observation;

/// Builds the two plans of one reconcile.
pub struct Effects<'a> {
    seen: &'a Observation,
    decisions: Decisions,
    /// The status that is stored once the plans so far have been carried out.
    pub status: InstanceStatus,
}

impl<'a> Effects<'a> {
    /// Starts from the status that was observed.
    pub fn new(seen: &'a Observation, decisions: Decisions) -> Self {
        Self { seen, decisions, status: seen.status.clone() }
    }

    /// Returns the first plan. What brings a master back into service goes first, since clients are waiting for it.
    pub fn changes(&mut self, access: AccessPlan, now: Timestamp) -> Plan {
        let (seen, decisions, mut plan) = (self.seen, &self.decisions, Plan::default());
        sharding::add_repair(&mut plan, seen, &decisions.sharding.repair);
        // Going on after a failure could leave two pods in the master's Service.
        plan.write_in_order(decisions.roles.iter().cloned().map(|(pod, role)| Write::SetRole { pod, role }));
        plan.write_each(decisions.withdrawals.iter().cloned().map(Write::MarkPodUnready));
        let secrets = access.writes.into_iter().map(|secret| Write::Secret(Box::new(secret)));
        plan.write_in_order(secrets.chain(access.notices.into_iter().map(Write::Event)));
        add_objects(&mut plan, seen, &decisions.objects);
        plan.write_each(decisions.pod_patches.iter().cloned().map(|(pod, metadata)| Write::PatchPod { pod, metadata }));
        if let Some(storage) = &seen.instance.storage {
            let grow = |name: &String| Write::GrowPvc { name: name.clone(), size: storage.size_as_written.clone() };
            plan.write_each(decisions.pvcs_to_grow.iter().map(grow));
        }
        plan.write_each(
            decisions.pvc_patches.iter().cloned().map(|(name, metadata)| Write::PatchPvc { name, metadata }),
        );
        decisions.requests.add_to(&mut plan, &seen.metadata);

        // A rollout and a cutover have no operation, so the status must record their step before it is taken.
        let is_recorded = decisions.rollout.handover == seen.status.handover
            && decisions.rollout.moved == seen.status.moved
            && decisions.arrival.status == seen.status.arrival;
        plan.disruption = self.decisions.disruption.take();
        if plan.disruption.is_some() && !is_recorded {
            let failed = seen.status.problems.iter().filter(|problem| problem.reason == Reason::RequestFailed);
            self.add_status(&mut plan, &Vec::from_iter(failed.cloned()), now);
        }
        plan
    }

    /// Returns the second plan, given the report on the first.
    pub fn records(&mut self, report: &Report, now: Timestamp) -> Plan {
        if let Some((action, outcome)) = &report.disruption {
            self.note_outcome(action, outcome);
        }
        let mut plan = Plan::default();
        self.add_status(&mut plan, &report.failures, now);
        let Decisions { operations, uploads, arrival, .. } = &self.decisions;
        plan.store_operations(operations.iter().cloned());
        plan.effects.push(Effect::Transfer([&uploads[..], &arrival.orders].concat()));
        let uid = &self.seen.metadata.uid;
        let marks = arrival.mark_done.iter().map(|mark| json!({"annotations": {ARRIVED_ANNOTATION: mark}, "uid": uid}));
        plan.write_each(marks.map(Write::PatchResource));
        plan
    }

    fn note_outcome(&mut self, action: &Action, outcome: &Outcome) {
        let (phase, notes) = match (action, outcome) {
            (Action::CutOver { request, .. }, Outcome::CutOver(notes)) if request.is_withdrawn => {
                (ArrivalPhase::Following, notes.clone())
            }
            (Action::CutOver { .. }, Outcome::CutOver(notes)) => (ArrivalPhase::CutOver, notes.clone()),
            (Action::CutOver { .. }, Outcome::Failed { message, .. }) => {
                (ArrivalPhase::CuttingOver, vec![message.clone()])
            }
            // The rollout has counted a new attempt, so this handover is its own.
            (Action::HandOver { .. }, Outcome::Failed { message, .. })
                if self.decisions.rollout.handover != self.seen.status.handover =>
            {
                self.decisions.rollout.handover.iter_mut().for_each(|tries| tries.failure = Some(message.clone()));
                return;
            }
            _ => return,
        };
        self.decisions.arrival.status = Some(ArrivalStatus { phase, notes });
    }

    /// Adds the write of the status and the events that mark its change, unless nothing has changed.
    fn add_status(&mut self, plan: &mut Plan, failures: &[Problem], now: Timestamp) {
        let mut next = status::next(self.seen, &self.decisions, failures, now);
        next.updated_at.clone_from(&self.status.updated_at);
        if next != self.status {
            next.updated_at = Some(Time(now));
            plan.effects.push(Effect::Status(json!(next)));
            plan.publish(status::notices(&self.status, &next));
            self.status = next;
        }
    }
}

fn add_objects(plan: &mut Plan, seen: &Observation, changes: &ObjectChanges) {
    let generate = changes.generate.iter().map(|needed| Write::GenerateSecret {
        secret: Box::new(secrets::empty(&seen.name, &needed.name, Lifetime::OfData, seen.uid())),
        keys: needed.keys.clone(),
    });
    let apply = changes.apply.iter().cloned().map(|(key, manifest)| Write::Apply(key, manifest));
    let delete = |(key, uid): &(ObjectKey, String), keeps_pods: bool| Write::Delete {
        key: key.clone(),
        uid: uid.clone(),
        keeps_pods,
    };
    let writes = generate
        .chain(apply)
        .chain(changes.delete.iter().map(|object| delete(object, false)))
        .chain(changes.orphan.iter().map(|object| delete(object, true)));
    if changes.generate.is_empty() {
        plan.write_each(writes);
    } else {
        // No pod may be created before its Secrets.
        plan.write_in_order(writes);
    }
}
