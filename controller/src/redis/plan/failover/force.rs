//! A failover operation that a person has forced while no master takes writes.

use jiff::Timestamp;
use redisop_api::operation::{OperationStatus, Phase, RedisopOperation};
use redisop_rollout::operation::with_phase;
use redisop_topology::election::Elected;
use redisop_topology::force;
use redisop_topology::pod_set::PodSet;

use super::Next;
use crate::events::Notice;
use crate::plan::{Action, Disruption, Promotion};
use crate::redis::observation::Observation;

/// Returns true if the operation is a forced failover. Unlike a handover, that has no previous master in its status.
pub fn is_forcing(status: &OperationStatus) -> bool {
    status.from.is_none() && status.to.is_some()
}

pub(super) fn start(seen: &Observation, pod: &str) -> Next {
    force::elect(&seen.instance, &seen.pod_set, &seen.history, pod)
        .map_or_else(|refusal| Next::Stay(Phase::Failed, refusal), Next::Force)
}

/// Returns the disruption that forces the election. The operation's message says which data is given up.
pub fn disruption(seen: &Observation, operation: &RedisopOperation, elected: Elected, now: Timestamp) -> Disruption {
    let pod = &elected.member.pod;
    let message = match &force::at_stake(&seen.name, &seen.instance, &seen.pod_set, &seen.history, pod)[..] {
        [] => format!("{pod} is made master by force; no pod holds more"),
        stakes => format!("{pod} is made master by force, which gives up {}", stakes.join("; and ")),
    };
    let notice = Notice::warning("Forced", &message).about(pod);
    let mut operation = with_phase(operation, Phase::Running, message, now);
    let status = operation.status.get_or_insert_default();
    (status.to, status.from_epoch) = (Some(pod.clone()), elected.request.last_epoch().try_into().ok());
    Action::Promote(Promotion { elected, notice }).for_operation(operation)
}

pub(super) fn resume(seen: &Observation, group: &PodSet, status: &OperationStatus, is_overdue: bool) -> Next {
    let (pod, message) = (status.to.as_deref().unwrap_or_default(), status.message.clone().unwrap_or_default());
    let from_epoch = status.from_epoch.map_or(0, i64::unsigned_abs);
    let own = seen.pod_set.named(pod).and_then(|pod| pod.data()).filter(|data| data.master_epoch > Some(from_epoch));
    match own {
        Some(data) if data.serves_as_master() => Next::Stay(Phase::Succeeded, message),
        // The new master is loading its data.
        Some(_) => Next::Stay(Phase::Running, message),
        None if !force::is_needed(group, &seen.history) => {
            Next::Stay(Phase::Failed, "another master came first".into())
        }
        None if is_overdue => Next::Stay(Phase::Failed, format!("{pod} did not take the role")),
        None => start(seen, pod),
    }
}
