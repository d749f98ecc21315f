//! Runs restart operations, one at a time and each once.
//!
//! An operation notes the uids of its pods before it touches any, and is done when none of them is left. A crash of the
//! controller can therefore neither skip a pod nor restart one twice.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use redisop_api::operation::{CurrentStep, Phase, RedisopOperation, Restart, Stage};
use redisop_api::redis::full_stop_refusal;
use redisop_protocol::history::Cause;
use redisop_protocol::names::Component;
use redisop_protocol::requests::{HandOver, Member};
use redisop_rollout::engine::{self, RolloutStep};
use redisop_rollout::operation::{counted, with_end, with_phase, with_pods, with_step};
use redisop_rollout::queue::{self, Turn};
use redisop_rollout::wait::Wait;
use redisop_topology::pod_set::PodView;

use super::driver::{RedisDriver, exhausted_pdb, last_copy, refused_successor, replacement};
use super::staleness::{asks_to_be_recreated, is_outdated};
use super::{Circumstances, full, workloads};
use crate::plan::{Action, Disruption};
use crate::redis::observation::Observation;

/// The pause between handover attempts. Even a handover that is rolled back pauses the clients, so attempts are spaced
/// out and limited in number.
const HANDOVER_BACKOFF: Duration = Duration::from_secs(5);
const MOST_HANDOVERS: usize = 5;

pub(super) fn plan(
    seen: &Observation,
    circumstances: &Circumstances<'_>,
) -> (Vec<RedisopOperation>, Option<Disruption>) {
    let restarts = seen.operations.iter().filter(|operation| operation.spec.restart.is_some());
    queue::advance(restarts, circumstances.now, |operation| {
        let stay =
            |phase: Phase, message: &str| Turn::Update(with_phase(operation, phase, message.into(), circumstances.now));
        let restart = &operation.spec.restart.clone().unwrap_or_default();
        match operation.phase() {
            phase if seen.instance.paused && !full::is_running(operation) => {
                stay(phase, &format!("waiting: {}", Wait::Paused))
            }
            Phase::Pending => Turn::Update(start(seen, operation, restart, circumstances)),
            _ if seen.instance.data.count == 0 => stay(Phase::Failed, "the instance has been stopped"),
            _ => advance(seen, operation, restart, circumstances),
        }
    })
}

fn start(
    seen: &Observation,
    operation: &RedisopOperation,
    restart: &Restart,
    circumstances: &Circumstances<'_>,
) -> RedisopOperation {
    let now = circumstances.now;
    let pods: Vec<&PodView> = seen.pod_set.pods.iter().filter(|pod| restart.covers(&pod.name, pod.component)).collect();
    if pods.is_empty() {
        let names: Vec<&str> = seen.pod_set.pods.iter().map(|pod| pod.name.as_str()).collect();
        return with_phase(
            operation,
            Phase::Failed,
            format!("no pod matches; the pods are [{}]", names.join(", ")),
            now,
        );
    }
    let refusal = if restart.is_full() {
        full_stop_refusal(&seen.instance)
    } else {
        pods.iter().find_map(|pod| last_copy(seen, pod))
    };
    if let Some(message) = refusal {
        return with_phase(operation, Phase::Failed, message, now);
    }
    if let Some(obstacle) = full::obstacle(seen, circumstances).filter(|_| restart.is_full()) {
        return with_phase(operation, Phase::Pending, format!("waiting: {obstacle}"), now);
    }
    with_pods(operation, pods.iter().map(|pod| pod.uid.clone()).collect(), now)
}

fn advance(
    seen: &Observation,
    operation: &RedisopOperation,
    restart: &Restart,
    circumstances: &Circumstances<'_>,
) -> Turn<Disruption> {
    let now = circumstances.now;
    let status = operation.status.clone().unwrap_or_default();
    let stay = |phase: Phase, message: String| Turn::Update(with_phase(operation, phase, message, now));
    let stage = status.current.as_ref().map(CurrentStep::stage);
    // The data pods can stop while no controller runs. The operation's steps should still include their stop.
    let has_missed_a_step = stage == Some(Stage::StopSentinels);
    if let Some(component) = full::stopping(seen).or(has_missed_a_step.then_some(Component::Redis)) {
        let stage = if component == Component::Sentinel { Stage::StopSentinels } else { Stage::StopDataPods };
        return match full_stop_refusal(&seen.instance) {
            Some(refusal) => stay(Phase::Failed, refusal),
            None => Turn::Update(with_step(operation, stage, format!("stopping every {component} pod"), now)),
        };
    }
    if stage == Some(Stage::StopDataPods) {
        return Turn::Update(with_step(operation, Stage::StartAll, "starting them all".into(), now));
    }
    if circumstances.is_failing_over {
        return stay(Phase::Running, format!("waiting: {}", Wait::Failover));
    }
    // A pod that this restart created is replaced again if the spec has changed since, as when a bad image is reverted.
    let must_go = |pod: &&PodView| {
        let is_in_reach =
            restart.covers(&pod.name, pod.component) || (seen.pods().is_broken(pod) && last_copy(seen, pod).is_none());
        status.pod_uids.contains(&pod.uid)
            || (is_in_reach && (is_outdated(seen, pod) || asks_to_be_recreated(seen, pod)))
    };
    let going = seen.pod_set.pods.iter().filter(must_go).map(|pod| &*pod.uid).collect();
    match engine::next_step(&RedisDriver { seen, circumstances, going }) {
        RolloutStep::Wait(reason) => stay(Phase::Running, format!("waiting: {reason}")),
        RolloutStep::Done => {
            let message = format!("restarted {}", counted(status.pod_uids.len()));
            Turn::Update(with_end(operation, Phase::Succeeded, message, now))
        }
        RolloutStep::Replace(name) => match seen.pod_set.named(&name) {
            Some(pod) => replace(seen, operation, restart, pod, now),
            None => Turn::Update(operation.clone()),
        },
        RolloutStep::HandOver { from, among } => {
            let description = format!("handing over from {from}");
            let current = status
                .current
                .as_ref()
                .filter(|_| stage == Some(Stage::HandOver) && status.from.as_ref() == Some(&from));
            let attempts = current.map_or(&[][..], |current| &current.attempts);
            let is_backing_off = attempts.last().is_some_and(|last| now < last.0 + HANDOVER_BACKOFF);
            match seen.pod_set.group_of(&from).peer_reports().master() {
                _ if is_backing_off => Turn::Update(operation.clone()),
                _ if attempts.len() >= MOST_HANDOVERS => {
                    let failure = current.and_then(|current| current.failure.as_deref()).unwrap_or("the master stayed");
                    stay(Phase::Failed, format!("after {MOST_HANDOVERS} tries: {failure}"))
                }
                None => stay(Phase::Running, format!("waiting: {from} cannot be asked to hand over")),
                Some(master) => {
                    let mut operation = with_step(operation, Stage::HandOver, description, now);
                    let status = operation.status.get_or_insert_default();
                    status.from = Some(from.clone());
                    status.current.iter_mut().for_each(|current| current.attempts.push(MicroTime(now)));
                    let request = HandOver { epoch: master.epoch, to: None, among, cause: Cause::Restart };
                    Turn::Act(
                        Action::HandOver { master: Member { pod: from, ip: master.ip }, request }
                            .for_operation(operation),
                    )
                }
            }
        }
    }
}

fn replace(
    seen: &Observation,
    operation: &RedisopOperation,
    restart: &Restart,
    pod: &PodView,
    now: Timestamp,
) -> Turn<Disruption> {
    let is_noted = operation.status.as_ref().is_some_and(|status| status.pod_uids.contains(&pod.uid));
    let is_one_of_the_proxies = pod.component.is_proxy() && restart.pod.is_none() && is_noted;
    let uid = operation.metadata.uid.as_deref().unwrap_or_default();
    if let Some((key, manifest)) = workloads::rolled_proxies(seen, pod.component, uid).filter(|_| is_one_of_the_proxies)
    {
        let operation = with_step(operation, Stage::ReplacePods, format!("replacing the {} pods", pod.component), now);
        return Turn::Act(Action::RollDeployment(key, manifest).for_operation(operation));
    }
    match (last_copy(seen, pod), refused_successor(seen, pod).or_else(|| exhausted_pdb(seen, pod))) {
        // The pod has become the last copy since the restart began, as after a scale-in.
        (Some(refusal), _) => Turn::Update(with_phase(operation, Phase::Failed, refusal, now)),
        (None, Some(reason)) => Turn::Update(with_phase(operation, Phase::Running, format!("waiting: {reason}"), now)),
        (None, None) => {
            let operation = with_step(operation, Stage::ReplacePods, format!("replacing {}", pod.name), now);
            Turn::Act(replacement(seen, pod).for_operation(operation))
        }
    }
}

#[cfg(test)]
mod tests;
