//! Runs a restart of an external StatefulSet. The operation records the pods' uids before it touches any pod, so none
//! is skipped or replaced twice.

use redisop_api::operation::{Phase, RedisopOperation, Restart, Stage};
use redisop_rollout::external::pod::ExternalPod;

use super::{Action, Memory, Next, Situation};
use crate::operation::{counted, with_end, with_phase, with_step};

/// Returns the operation with its next status, and the action to take if one is due.
pub fn advance(
    situation: &Situation<'_>,
    operation: &RedisopOperation,
    restart: &Restart,
    memory: &Memory,
) -> (RedisopOperation, Option<Action>) {
    let Situation { external, now, .. } = *situation;
    let status = operation.status.clone().unwrap_or_default();
    let left: Vec<&ExternalPod> = external.pods.iter().filter(|pod| status.pod_uids.contains(&pod.uid)).collect();
    // This is checked after the start too, since the StatefulSet can be scaled in meanwhile.
    if let Some(refusal) = external.refusal(restart).filter(|_| status.phase == Phase::Pending || !left.is_empty()) {
        return (with_phase(operation, Phase::Failed, refusal, now), None);
    }
    if status.phase == Phase::Pending {
        return (start(situation, operation, restart), None);
    }
    let running: Vec<String> = left.iter().filter(|pod| !pod.is_stopping).map(|pod| pod.name.clone()).collect();
    // A full restart is for pods that no longer trust each other or us, so it cannot wait until they are healthy.
    let next = if restart.is_full() && !running.is_empty() {
        Next::Act(Action::Delete(running))
    } else {
        situation.next(left.iter().map(|pod| pod.name.as_str()).collect(), memory)
    };
    match next {
        Next::Wait(cause) => (with_phase(operation, Phase::Running, format!("waiting: {cause}"), now), None),
        Next::Done => {
            let message = format!("restarted {}", counted(status.pod_uids.len()));
            (with_end(operation, Phase::Succeeded, message, now), None)
        }
        Next::Act(action) => {
            let (stage, description) = match &action {
                Action::HandOver { from, .. } => (Stage::HandOver, format!("handing over from {from}")),
                _ if restart.is_full() => (Stage::ReplacePods, "replacing every pod".to_owned()),
                action => (Stage::ReplacePods, format!("replacing {}", action.removes().join(", "))),
            };
            (with_step(operation, stage, description, now), Some(action))
        }
    }
}

fn start(situation: &Situation<'_>, operation: &RedisopOperation, restart: &Restart) -> RedisopOperation {
    let Situation { external, now, .. } = *situation;
    if let Some(change) = &external.change {
        return with_phase(operation, Phase::Pending, format!("waiting: {change}"), now);
    }
    let pods = external.covered_by(restart);
    let mut operation = with_phase(operation, Phase::Running, format!("restarting {}", counted(pods.len())), now);
    operation.status.get_or_insert_default().pod_uids = pods.iter().map(|pod| pod.uid.clone()).collect();
    operation
}
