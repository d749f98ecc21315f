//! Plans the next step for an external StatefulSet. Failovers come first, then restarts, then pods that have the
//! recreate annotation or must leave their node.

mod failover;
mod memory;
mod restart;
mod retirement;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use jiff::Timestamp;
use kube::ResourceExt;
use redisop_api::operation::{Phase, RedisopOperation};
use redisop_api::problem::Reason;
use redisop_rollout::engine::{self, RolloutStep};
use redisop_rollout::external::driver::ExternalDriver;
use redisop_rollout::external::health::Health;
use redisop_rollout::external::pod::ExternalPod;
use redisop_rollout::external::set::ExternalSet;

pub use self::memory::Memory;
use super::observe::Observation;
use crate::events::Notice;
use crate::nodes::{Nodes, Retiring};
use crate::operation::{in_queue_order, with_phase};
use crate::requests::{Requests, Subject};

/// What one reconcile does to an external StatefulSet.
#[derive(Debug, Default)]
pub struct Plan {
    pub requests: Requests,
    /// Status updates of the operations that are queued, or that end without running.
    pub updates: Vec<RedisopOperation>,
    /// The operation at the head of the queue. It is stored before the action is taken.
    pub operation: Option<RedisopOperation>,
    pub action: Option<Action>,
    pub notice: Option<Notice>,
    pub is_busy: bool,
}

/// A step that disrupts the pods of an external StatefulSet.
#[derive(Debug, PartialEq, Eq)]
pub enum Action {
    /// Evicts the pod, if the StatefulSet's own PDBs allow it.
    Evict(String),
    /// Deletes the pods. Used where a PDB would always refuse (a lone pod, a full restart) or does not count the pod.
    Delete(Vec<String>),
    HandOver {
        from: String,
        to: String,
    },
}

enum Next {
    Act(Action),
    Wait(String),
    Done,
}

/// An external StatefulSet together with the health that its pods have reported.
struct Situation<'a> {
    external: &'a ExternalSet,
    health: &'a Health,
    nodes: &'a Nodes,
    now: Timestamp,
}

/// Returns true if an operation is open or a pod may have to be replaced. Only then are the pods queried.
pub fn may_have_work(seen: &Observation) -> bool {
    let Ok(external) = &seen.external else { return false };
    let may_go = |pod: &ExternalPod| match seen.nodes.retiring(pod.node.as_ref()) {
        Some(Retiring::Unlabelled) => true,
        Some(Retiring::Draining) if external.settings.database.handover.is_some() => true,
        _ => pod.asks_to_be_recreated,
    };
    !seen.operations.is_empty() || external.pods.iter().any(may_go)
}

/// Decides what to do next, and updates `memory`. No I/O.
pub fn plan(seen: &Observation, memory: &mut Memory, now: Timestamp) -> Plan {
    let Observation { name, metadata, operations, finished, .. } = seen;
    let mut plan = Plan { requests: Subject { name, metadata, operations, finished }.requests(), ..Plan::default() };
    memory.observe(seen.health.as_ref(), now);
    match (&seen.external, &seen.health) {
        (Err(faults), _) => {
            plan.updates = operations.iter().map(|each| with_phase(each, Phase::Failed, faults.clone(), now)).collect();
            plan.notice = Some(notice(true, Reason::InvalidSpec, faults.clone()));
        }
        (Ok(external), Some(health)) => {
            let situation = Situation { external, health, nodes: &seen.nodes, now };
            run_operations(&situation, operations, memory, &mut plan);
            if plan.operation.is_none() && !plan.requests.is_open() {
                run_unasked(&situation, memory, &mut plan);
            }
        }
        (Ok(_), None) => {}
    }
    let misspelt = plan.requests.problem.take().map(|problem| notice(true, problem.reason, problem.message));
    plan.notice = plan.notice.or(misspelt);
    plan.updates.retain(|update| !operations.contains(update));
    plan
}

fn run_operations(situation: &Situation<'_>, operations: &[RedisopOperation], memory: &Memory, plan: &mut Plan) {
    let mut queue = in_queue_order(operations.iter());
    queue.sort_by_key(|operation| operation.spec.failover.is_none());
    for operation in queue {
        let stay = |phase: Phase, message: String| with_phase(operation, phase, message, situation.now);
        let is_under_way = operation.spec.failover.is_some() && operation.phase() == Phase::Running;
        if operation.spec.is_cancelled() && !is_under_way {
            plan.updates.push(stay(Phase::Cancelled, "it was cancelled; the other pods stay as they are".into()));
        } else if let Some(first) = &plan.operation {
            plan.updates.push(stay(operation.phase(), format!("waiting for {}", first.name_any())));
        } else {
            let (next, action) = match &operation.spec.restart {
                Some(restart) => restart::advance(situation, operation, restart, memory),
                None => failover::advance(situation, operation),
            };
            (plan.operation, plan.action, plan.is_busy) = (Some(next), action, true);
        }
    }
}

fn run_unasked(situation: &Situation<'_>, memory: &mut Memory, plan: &mut Plan) {
    let Situation { external, health, .. } = situation;
    let (moving, obstacle) = retirement::moves(situation, memory);
    let marked = external.pods.iter().filter(|pod| pod.asks_to_be_recreated);
    let mut going: BTreeSet<&str> = marked.chain(moving.iter().copied()).map(|pod| pod.name.as_str()).collect();
    let last_copy = external.data_at_stake().filter(|_| external.replicas == 1 && !going.is_empty());
    if let Some(cause) = last_copy.clone().or(obstacle) {
        plan.notice = Some(notice(true, "RolloutHeld", cause));
    }
    going.retain(|_| last_copy.is_none());
    let has_work = !going.is_empty() || health.leader().is_some_and(|leader| situation.is_retiring(leader));
    match situation.next(going, memory) {
        Next::Act(action) => {
            if let Some(pod) = moving.iter().find(|pod| action.removes().contains(&pod.name)) {
                memory.moved = Some(retirement::note_move(situation, pod));
            }
            (plan.action, plan.is_busy) = (Some(action), true);
        }
        Next::Wait(cause) if has_work => {
            plan.notice.get_or_insert(notice(false, "Waiting", cause));
            plan.is_busy = true;
        }
        Next::Wait(_) | Next::Done => {}
    }
}

/// Returns an event that is about no particular pod.
pub fn notice(is_warning: bool, reason: impl ToString, note: String) -> Notice {
    Notice { is_warning, reason: reason.to_string(), note, pod: None }
}

impl Action {
    /// Returns the names of the pods that the action evicts or deletes.
    pub fn removes(&self) -> &[String] {
        match self {
            Self::Evict(pod) => std::slice::from_ref(pod),
            Self::Delete(pods) => pods,
            Self::HandOver { .. } => &[],
        }
    }
}

impl Situation<'_> {
    fn is_retiring(&self, pod: &str) -> bool {
        self.external.pod(pod).is_some_and(|pod| self.nodes.retiring(pod.node.as_ref()).is_some())
    }

    /// Returns the rollout engine's next step, given that the pods in `going` must be replaced.
    fn next(&self, going: BTreeSet<&str>, memory: &Memory) -> Next {
        let Self { external, health, now, .. } = *self;
        let retiring = external.pods.iter().map(|pod| pod.name.as_str()).filter(|pod| self.is_retiring(pod)).collect();
        let has_settled = memory.has_been_healthy_for(external.settings.settling_time, now);
        let is_broken = |pod: &String| health.members.get(pod).is_some_and(|standing| standing.is_broken);
        match engine::next_step(&ExternalDriver { external, health, going, retiring, has_settled }) {
            RolloutStep::Done => Next::Done,
            RolloutStep::Wait(cause) => Next::Wait(cause.to_string()),
            RolloutStep::Replace(pod) if external.replicas == 1 || is_broken(&pod) => {
                Next::Act(Action::Delete(vec![pod]))
            }
            RolloutStep::Replace(pod) => Next::Act(Action::Evict(pod)),
            RolloutStep::HandOver { .. } if let Some(cause) = memory.rest(now) => Next::Wait(cause),
            RolloutStep::HandOver { from, among } => {
                match health.successors().into_iter().find(|pod| among.iter().any(|each| each == pod)) {
                    Some(to) => Next::Act(Action::HandOver { from, to: to.to_owned() }),
                    None => Next::Wait(health.why_no_successor()),
                }
            }
        }
    }
}
