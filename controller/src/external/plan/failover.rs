//! Runs a failover of an external StatefulSet. The outcome is read from the pods, since the reply to the request can be
//! lost, or name the wrong new primary.

use std::time::Duration;

use redisop_api::operation::{OperationStatus, Phase, RedisopOperation, Stage};
use redisop_rollout::external::health::Holds;
use redisop_rollout::operation::{with_end, with_phase, with_step};
use redisop_rollout::queue::Turn;

use super::Situation;
use crate::plan::Disruption;

/// The failover fails if no other pod is the primary this long after its start.
const OUTCOME_WITHIN: Duration = Duration::from_secs(60);

/// Returns the operation with its next status, and the handover to request if one is due.
pub fn advance(situation: &Situation<'_>, operation: &RedisopOperation) -> Turn<Disruption> {
    let wish = operation.spec.failover.as_ref().and_then(|failover| failover.to.as_deref());
    if let Some(status) = operation.status.as_ref().filter(|status| status.phase == Phase::Running) {
        return Turn::Update(conclude(situation, operation, status, wish));
    }
    let Situation { external, health, now, .. } = *situation;
    let stay = |phase: Phase, message: String| Turn::Update(with_phase(operation, phase, message, now));
    let obstacle = health.holding(Holds::Everything).map(|problem| problem.message.as_str());
    let leader = match (health.leader(), obstacle) {
        _ if external.settings.database.handover.is_none() => {
            return stay(Phase::Failed, format!("{} has no primary", external.settings.database.name));
        }
        (Some(leader), None) => leader,
        (_, cause) => return stay(Phase::Pending, format!("waiting: {}", cause.unwrap_or("no pod answers"))),
    };
    if wish == Some(leader) {
        return stay(Phase::Succeeded, format!("{leader} is the primary already"));
    }
    match choose(situation, leader, wish).and_then(|to| Ok((to, situation.switchover(leader, to)?))) {
        Err(refusal) => stay(Phase::Failed, refusal),
        Ok((to, action)) => {
            let mut operation =
                with_step(operation, Stage::HandOver, format!("handing over from {leader} to {to}"), now);
            operation.status.get_or_insert_default().from = Some(leader.to_owned());
            Turn::Act(action.for_operation(operation))
        }
    }
}

fn choose<'a>(situation: &Situation<'a>, leader: &str, wish: Option<&'a str>) -> Result<&'a str, String> {
    let Situation { external, health, .. } = *situation;
    let best = || health.successors().into_iter().min_by_key(|pod| situation.is_retiring(pod));
    let to = wish.or_else(best).ok_or_else(|| health.why_no_successor())?;
    match health.members.get(to).map(|standing| &standing.unfit) {
        None if external.pod(to).is_none() => Err(format!("{to} is no pod of this set")),
        None => Err(format!("{to} cannot be asked")),
        Some(Some(cause)) => Err(format!("{to} {cause}")),
        Some(None) if situation.is_retiring(to) && !situation.is_retiring(leader) => {
            Err(format!("{to} is on a retiring node, and would hand over again at once"))
        }
        Some(None) => Ok(to),
    }
}

fn conclude(
    situation: &Situation<'_>,
    operation: &RedisopOperation,
    status: &OperationStatus,
    wish: Option<&str>,
) -> RedisopOperation {
    let (from, now) = (status.from.as_deref().unwrap_or_default(), situation.now);
    let end = |phase: Phase, message: String| with_end(operation, phase, message, now);
    if let Some(leader) = situation.health.leader().filter(|leader| *leader != from) {
        let mut ended = match wish.filter(|wish| *wish != leader) {
            Some(wish) => end(Phase::Failed, format!("{leader} took over from {from}, in place of {wish}")),
            None => end(Phase::Succeeded, format!("{leader} took over from {from}")),
        };
        ended.status.get_or_insert_default().to = Some(leader.to_owned());
        return ended;
    }
    if status.started_at.as_ref().is_some_and(|started| now < started.0 + OUTCOME_WITHIN) {
        return operation.clone();
    }
    let failure = status.current.as_ref().and_then(|current| current.failure.clone());
    end(Phase::Failed, failure.unwrap_or_else(|| format!("no other pod has taken over from {from}")))
}
