//! Runs a restart of an external StatefulSet. The operation records the pods' uids before it touches any pod, so none
//! is skipped or replaced twice.

use redisop_api::operation::{Phase, RedisopOperation, Restart, Stage};
use redisop_rollout::external::pod::ExternalPod;
use redisop_rollout::operation::{counted, with_end, with_phase, with_pods, with_step};
use redisop_rollout::queue::Turn;

use super::{Memory, Next, Situation, id, names};
use crate::plan::{Action, Disruption, PodId};

/// Returns the operation with its next status, and the action to take if one is due.
pub fn advance(
    situation: &Situation<'_>,
    operation: &RedisopOperation,
    restart: &Restart,
    memory: &Memory,
) -> Turn<Disruption> {
    let Situation { external, now, .. } = *situation;
    let status = operation.status.clone().unwrap_or_default();
    let left: Vec<&ExternalPod> = external.pods.iter().filter(|pod| status.pod_uids.contains(&pod.uid)).collect();
    // This is checked after the start too, since the StatefulSet can be scaled in meanwhile.
    if let Some(refusal) = external.refusal(restart).filter(|_| status.phase == Phase::Pending || !left.is_empty()) {
        return Turn::Update(with_phase(operation, Phase::Failed, refusal, now));
    }
    if status.phase == Phase::Pending {
        return Turn::Update(start(situation, operation, restart));
    }
    let running: Vec<PodId> = left.iter().filter(|pod| !pod.is_stopping).map(|pod| id(pod)).collect();
    // A full restart is for pods that no longer trust each other or us, so it cannot wait until they are healthy.
    let next = if restart.is_full() && !running.is_empty() {
        Next::Act(Action::Delete(running))
    } else {
        situation.next(left.iter().map(|pod| pod.name.as_str()).collect(), memory)
    };
    match next {
        Next::Wait(cause) => Turn::Update(with_phase(operation, Phase::Running, format!("waiting: {cause}"), now)),
        Next::Done => {
            let message = format!("restarted {}", counted(status.pod_uids.len()));
            Turn::Update(with_end(operation, Phase::Succeeded, message, now))
        }
        Next::Act(action) => {
            let (stage, description) = match &action {
                Action::SwitchOver { primary, .. } => (Stage::HandOver, format!("handing over from {}", primary.pod)),
                _ if restart.is_full() => (Stage::ReplacePods, "replacing every pod".to_owned()),
                action => (Stage::ReplacePods, format!("replacing {}", names(action.removed_pods()))),
            };
            Turn::Act(action.for_operation(with_step(operation, stage, description, now)))
        }
    }
}

fn start(situation: &Situation<'_>, operation: &RedisopOperation, restart: &Restart) -> RedisopOperation {
    let Situation { external, now, .. } = *situation;
    if let Some(change) = &external.change {
        return with_phase(operation, Phase::Pending, format!("waiting: {change}"), now);
    }
    with_pods(operation, external.covered_by(restart).iter().map(|pod| pod.uid.clone()).collect(), now)
}
