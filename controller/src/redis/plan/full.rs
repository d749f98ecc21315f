//! The stop phase of a full restart. While pods that the operation recorded remain, their StatefulSet is held at zero
//! replicas.
//!
//! The Sentinels stop first, so that no failover races the stop. The master then saves every write that it has
//! acknowledged, and the election after the start picks its data.

use redisop_api::operation::{Phase, RedisopOperation, Restart};
use redisop_api::redis::full_stop_refusal;
use redisop_protocol::names::Component;
use redisop_rollout::wait::Wait;
use redisop_topology::pod_set::PodView;

use super::Circumstances;
use super::driver::{is_known_to_serve_nothing, refused_successor, too_little_memory};
use super::staleness::unsaved;
use crate::permits::Permit;
use crate::redis::observation::Observation;

/// Returns true if the operation is a full restart that is running.
pub fn is_running(operation: &RedisopOperation) -> bool {
    operation.spec.restart.as_ref().is_some_and(Restart::is_full) && operation.phase() == Phase::Running
}

/// Returns the instance's running full restart, if there is one.
pub fn running(seen: &Observation) -> Option<&RedisopOperation> {
    seen.operations.iter().find(|operation| is_running(operation))
}

/// Returns the component that a running full restart is stopping now. The Sentinels stay stopped while the data pods
/// stop.
pub fn stopping(seen: &Observation) -> Option<Component> {
    let noted = &running(seen).filter(|operation| !operation.spec.is_cancelled())?.status.as_ref()?.pod_uids;
    let left = |component: Component| seen.pod_set.of(component).filter(|pod| noted.contains(&pod.uid));
    // A Sentinel on a dead node never finishes terminating, but cannot vote for a failover either.
    let may_vote = |pod: &PodView| !pod.terminating || pod.report().is_some_and(|report| report.ready);
    left(Component::Redis).next()?;
    Some(if left(Component::Sentinel).any(may_vote) { Component::Sentinel } else { Component::Redis })
}

/// Returns true if a full restart needs the component's StatefulSet at zero replicas now.
pub fn holds_at_zero(seen: &Observation, component: Component) -> bool {
    // The user can withdraw consent to data loss while the Sentinels stop.
    full_stop_refusal(&seen.instance).is_none()
        && stopping(seen).is_some_and(|stopping| stopping == component || component == Component::Sentinel)
}

/// Returns why a full restart cannot begin yet. The instance need not be healthy: a fault may be why it was requested.
pub(super) fn obstacle(seen: &Observation, circumstances: &Circumstances<'_>) -> Option<Wait> {
    let is_out_of_sight = |pod: &&PodView| pod.answer.is_err() && !is_known_to_serve_nothing(pod);
    // An election needs every data pod, so stopping the others would end the service for as long as one is missing.
    let unseen = seen.pod_set.of(Component::Redis).find(is_out_of_sight);
    let is_scaling_in = seen.pod_set.of(Component::Redis).count() > seen.instance.total(Component::Redis) as usize;
    (circumstances.object_problems.first().cloned().map(Wait::Problem))
        .or_else(|| circumstances.is_failing_over.then_some(Wait::Failover))
        .or_else(|| (!circumstances.is_settled).then_some(Wait::Applying))
        .or_else(|| is_scaling_in.then_some(Wait::ScaleIn))
        .or_else(|| unseen.map(|pod| Wait::Unreachable(pod.name.clone())))
        .or_else(|| unsaved(seen))
        .or_else(|| seen.pod_set.of(Component::Redis).find_map(|pod| too_little_memory(seen, pod)))
        .or_else(|| seen.pod_set.pods.iter().find_map(|pod| refused_successor(seen, pod)))
        .or_else(|| (seen.permit == Permit::Taken).then_some(Wait::NoPermit))
}
