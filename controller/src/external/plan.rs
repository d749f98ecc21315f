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
use redisop_api::operation::Phase;
use redisop_api::problem::Reason;
use redisop_protocol::requests::Member;
use redisop_rollout::engine::{self, RolloutStep};
use redisop_rollout::external::driver::ExternalDriver;
use redisop_rollout::external::health::Health;
use redisop_rollout::external::pod::ExternalPod;
use redisop_rollout::external::set::ExternalSet;
use redisop_rollout::nodes::Nodes;
use redisop_rollout::operation::with_phase;
use redisop_rollout::queue;

pub use self::memory::Memory;
use super::observe::Observation;
use crate::events::Notice;
use crate::execute::Report;
use crate::plan::{Action, Disruption, Plan, PodId};
use crate::requests::Subject;

/// What to do to an external StatefulSet.
#[derive(Default)]
pub struct Decisions {
    pub changes: Plan,
    /// The event that says why nothing is done. An external StatefulSet has no status of ours to say it in.
    pub notice: Option<Notice>,
    pub is_busy: bool,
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

/// Decides what to do next, and updates `memory`. No I/O.
pub fn decide(seen: &Observation, memory: &mut Memory, now: Timestamp) -> Decisions {
    let Observation { name, metadata, operations, finished, .. } = seen;
    let (requests, mut decisions) = (Subject { name, metadata, operations, finished }.requests(), Decisions::default());
    requests.add_to(&mut decisions.changes, metadata);
    memory.observe(seen.health.as_ref(), now);
    match (&seen.external, &seen.health) {
        (Err(faults), _) => {
            let failed = operations.iter().map(|each| with_phase(each, Phase::Failed, faults.clone(), now));
            decisions.changes.store_operations(failed);
            decisions.notice = Some(Notice::warning(Reason::InvalidSpec, faults));
        }
        (Ok(external), Some(health)) => {
            let situation = Situation { external, health, nodes: &seen.nodes, now };
            let (updates, disruption) = queue::advance(operations, now, |operation| {
                decisions.is_busy = true;
                match &operation.spec.restart {
                    Some(restart) => restart::advance(&situation, operation, restart, memory),
                    None => failover::advance(&situation, operation),
                }
            });
            decisions.changes.store_operations(updates);
            decisions.changes.disruption = disruption;
            if !decisions.is_busy && !requests.is_open() {
                run_unasked(&situation, memory, &mut decisions);
            }
        }
        (Ok(_), None) => {}
    }
    if let Some(Disruption { action: Action::SwitchOver { primary, .. }, .. }) = &decisions.changes.disruption {
        memory.note_handover(&primary.pod, now);
    }
    let misspelt = requests.problem.map(|problem| Notice::warning(problem.reason, problem.message));
    decisions.notice = decisions.notice.or(misspelt);
    decisions
}

/// Notes in `memory` how the disruption has ended. Returns the plan that publishes that, a failed write or else `notice`, unless it
/// would repeat the last event.
pub fn record(
    seen: &Observation,
    report: &Report,
    mut notice: Option<Notice>,
    memory: &mut Memory,
    now: Timestamp,
) -> Plan {
    match &report.disruption {
        Some((Action::SwitchOver { primary, .. }, outcome)) => {
            memory.note_handover_end(outcome.failure().cloned(), now);
            let news = match outcome.failure() {
                Some(failure) => Notice::warning("HandoverFailed", failure),
                None => Notice::normal("HandedOver", format!("{} has handed over", primary.pod)),
            };
            notice = Some(news.about(&primary.pod));
        }
        Some((action, outcome)) => {
            if outcome.failure().is_none() {
                memory.note_removal();
            }
            let pods = names(action.removed_pods());
            let news = match outcome.failure() {
                Some(failure) => Notice::warning("ReplacementFailed", failure),
                None if seen.external.as_ref().is_ok_and(|external| external.replicas == 1) => Notice::warning(
                    "Downtime",
                    format!("{pods} is the only pod, so clients wait until it has been replaced"),
                ),
                None => Notice::normal("Replacing", format!("replacing {pods}")),
            };
            notice = Some(Notice { pod: action.removed_pods().first().map(|pod| pod.name.clone()), ..news });
        }
        None => {
            notice = report.failures.first().map(|failure| Notice::warning(failure.reason, &failure.message)).or(notice)
        }
    }
    let mut plan = Plan::default();
    plan.publish(notice.clone().filter(|_| notice != memory.notice));
    memory.notice = notice;
    plan
}

fn run_unasked(situation: &Situation<'_>, memory: &mut Memory, decisions: &mut Decisions) {
    let Situation { external, health, .. } = situation;
    let (moving, obstacle) = retirement::moves(situation, memory);
    let marked = external.pods.iter().filter(|pod| pod.asks_to_be_recreated);
    let mut going: BTreeSet<&str> = marked.chain(moving.iter().copied()).map(|pod| pod.name.as_str()).collect();
    let last_copy = external.data_at_stake().filter(|_| external.replicas == 1 && !going.is_empty());
    if let Some(cause) = last_copy.clone().or(obstacle) {
        decisions.notice = Some(Notice::warning("RolloutHeld", cause));
    }
    going.retain(|_| last_copy.is_none());
    let has_work = !going.is_empty() || health.leader().is_some_and(|leader| situation.is_retiring(leader));
    match situation.next(going, memory) {
        Next::Act(action) => {
            if let Some(pod) = moving.iter().find(|pod| action.removed_pods().contains(&id(pod))) {
                memory.moved = Some(retirement::note_move(situation, pod));
            }
            (decisions.changes.disruption, decisions.is_busy) = (Some(action.unrequested()), true);
        }
        Next::Wait(cause) if has_work => {
            decisions.notice.get_or_insert(Notice::normal("Waiting", cause));
            decisions.is_busy = true;
        }
        Next::Wait(_) | Next::Done => {}
    }
}

fn id(pod: &ExternalPod) -> PodId {
    PodId { name: pod.name.clone(), uid: pod.uid.clone() }
}

fn names(pods: &[PodId]) -> String {
    Vec::from_iter(pods.iter().map(|pod| pod.name.as_str())).join(", ")
}

impl Situation<'_> {
    fn is_retiring(&self, pod: &str) -> bool {
        self.external.pod(pod).is_some_and(|pod| self.nodes.retiring(pod.node.as_ref()).is_some())
    }

    /// Returns the request that makes the primary `from` hand over to the replica `to`.
    fn switchover(&self, from: &str, to: &str) -> Result<Action, String> {
        let database = self.external.settings.database;
        let handover = database.handover.as_ref().ok_or_else(|| format!("{} has no primary", database.name))?;
        let ip = self.external.pod(from).and_then(|pod| pod.ip).ok_or_else(|| format!("{from} has no address"))?;
        let primary = Member { pod: from.to_owned(), ip };
        Ok(Action::SwitchOver { primary, to: to.to_owned(), path: handover.path, body: (handover.body)(from, to) })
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
            RolloutStep::Replace(name) => match external.pod(&name).map(id) {
                Some(pod) if external.replicas == 1 || is_broken(&name) => Next::Act(Action::Delete(vec![pod])),
                Some(pod) => Next::Act(Action::Evict(pod)),
                None => Next::Wait(format!("{name} is missing")),
            },
            RolloutStep::HandOver { .. } if let Some(cause) = memory.backoff(now) => Next::Wait(cause),
            RolloutStep::HandOver { from, among } => {
                match health.successors().into_iter().find(|pod| among.iter().any(|each| each == pod)) {
                    Some(to) => self.switchover(&from, to).map_or_else(Next::Wait, Next::Act),
                    None => Next::Wait(health.why_no_successor()),
                }
            }
        }
    }
}
