//! Runs failover operations, one at a time and each once.
//!
//! An operation notes the master's epoch before it starts, and the master hands over in that epoch only. After
//! a crash of the controller, a higher epoch therefore means "done", and the same epoch means "ask again".

mod force;
mod switchover;

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use redisop_api::duration;
use redisop_api::operation::{Failover, OperationStatus, Phase, RedisopOperation};
use redisop_api::problem::Problem;
use redisop_protocol::history::Cause;
use redisop_protocol::names::Component;
use redisop_protocol::requests::{HandOver, Member};
use redisop_rollout::engine::Tenure;
use redisop_rollout::operation::with_phase;
use redisop_rollout::queue::{self, Turn};
use redisop_rollout::wait::Wait;
use redisop_topology::election::Elected;
use redisop_topology::pod_set::{PodSet, PodView};

use super::full;
use crate::plan::{Action, Disruption};
use crate::redis::observation::Observation;

/// How long after its start a completed handover waits for all pods to follow the new master. Then it succeeds anyway.
const SETTLE_WITHIN: Duration = Duration::from_secs(6);
const END_WITHIN: Duration = Duration::from_secs(60);

enum Next {
    Stay(Phase, String),
    Ask(HandOver),
    Force(Elected),
}

/// Returns the failover operations whose status changes, and the handover or forced election to carry out.
pub fn plan(seen: &Observation, problems: &[Problem], now: Timestamp) -> (Vec<RedisopOperation>, Option<Disruption>) {
    let failovers = seen.operations.iter().filter(|operation| operation.spec.failover.is_some());
    queue::advance(failovers, now, |operation| take_turn(seen, operation, problems, now))
}

fn take_turn(
    seen: &Observation,
    operation: &RedisopOperation,
    problems: &[Problem],
    now: Timestamp,
) -> Turn<Disruption> {
    if switchover::is_asked(operation) {
        return switchover::take_turn(seen, operation, now);
    }
    let group = match shard(seen, operation) {
        Ok(shard) => &seen.pod_set.group(shard),
        Err(message) => return Turn::Update(with_phase(operation, Phase::Failed, message, now)),
    };
    let next = match operation.status.as_ref().filter(|status| status.phase == Phase::Running) {
        Some(status) if force::is_forcing(status) => {
            force::resume(seen, group, status, age(status.started_at.as_ref(), now) > END_WITHIN)
        }
        Some(status) => resume(seen, group, operation, status, problems, now),
        None => start(seen, group, operation, problems),
    };
    match next {
        Next::Stay(phase, message) => Turn::Update(with_phase(operation, phase, message, now)),
        Next::Ask(request) => {
            hand_over(group, operation, request, now).map_or(Turn::Update(operation.clone()), Turn::Act)
        }
        Next::Force(elected) => Turn::Act(force::disruption(seen, operation, elected, now)),
    }
}

/// Returns the shard that the failover is about, or `None` if the instance is not a cluster.
fn shard(seen: &Observation, operation: &RedisopOperation) -> Result<Option<u32>, String> {
    let Some(failover) = operation.spec.failover.as_ref().filter(|_| !seen.name.kind.is_redis()) else {
        return Ok(None);
    };
    let of_pod = failover.to.as_ref().and_then(|pod| seen.name.place(pod)).map(|(shard, _)| shard);
    let shards: Vec<u32> = seen.status.shards().iter().map(|each| each.shard).collect();
    match (failover.shard.map(i32::unsigned_abs).or(of_pod), &failover.to) {
        (Some(shard), _) if shards.contains(&shard) => Ok(Some(shard)),
        (Some(shard), _) => Err(format!("{} has no shard {shard}; its shards are {shards:?}", seen.name.name)),
        (None, to) => Err(format!("{:?} is not a pod of {}", to.as_deref().unwrap_or_default(), seen.name.name)),
    }
}

fn hand_over(group: &PodSet, operation: &RedisopOperation, request: HandOver, now: Timestamp) -> Option<Disruption> {
    let master = group.master()?;
    let mut operation = with_phase(operation, Phase::Running, format!("{} is handing over", master.name), now);
    let status = operation.status.as_mut()?;
    (status.from, status.from_epoch) = (Some(master.name.clone()), request.epoch.try_into().ok());
    let master = Member { pod: master.name.clone(), ip: master.ip? };
    Some(Action::HandOver { master, request }.for_operation(operation))
}

fn start(seen: &Observation, group: &PodSet, operation: &RedisopOperation, problems: &[Problem]) -> Next {
    let forced_to = operation.spec.failover.as_ref().and_then(Failover::forced_to);
    let forced_to = forced_to.filter(|_| redisop_topology::force::is_needed(group, &seen.history));
    let to = match target(seen, group, operation) {
        _ if forced_to.is_some() => None,
        Ok(to) => to,
        Err(message) => return Next::Stay(Phase::Failed, message),
    };
    if full::stopping(seen).is_some() {
        return Next::Stay(Phase::Pending, format!("waiting: {}", Wait::FullRestart));
    }
    if seen.is_moving_slots() && forced_to.is_none() {
        return Next::Stay(Phase::Pending, format!("waiting: {}", Wait::MovingSlots));
    }
    if let Some(pod) = forced_to {
        return force::start(seen, pod);
    }
    if seen.is_standby() {
        return Next::Stay(
            Phase::Failed,
            "this site is the standby, and has no master; use switchover or promote".into(),
        );
    }
    let master = group.peer_reports().master();
    let has_token = seen.secrets.get(&seen.name.internal_secret()).is_some_and(|secret| secret.is_labelled);
    match master {
        Some(master) if to.as_ref().is_some_and(|to| to.ip == master.ip) => {
            Next::Stay(Phase::Succeeded, format!("{} is the master already", group.name_of(master.ip)))
        }
        Some(master) if has_token => Next::Ask(request(seen, group, master.epoch, to)),
        _ => {
            let is_cause = |problem: &&Problem| master.is_some() == problem.reason.is_known_only_to_controller();
            let cause = problems.iter().find(is_cause).map_or("there is no master", |problem| &problem.message);
            Next::Stay(Phase::Pending, format!("waiting: {cause}"))
        }
    }
}

fn resume(
    seen: &Observation,
    group: &PodSet,
    operation: &RedisopOperation,
    status: &OperationStatus,
    problems: &[Problem],
    now: Timestamp,
) -> Next {
    let running_for = age(status.started_at.as_ref(), now);
    let (from, from_epoch) =
        (status.from.as_deref().unwrap_or_default(), status.from_epoch.map_or(0, i64::unsigned_abs));
    let master = group.peer_reports().master().map(|master| (group.name_of(master.ip), master.epoch));
    let keep_waiting = || Next::Stay(Phase::Running, status.message.clone().unwrap_or_default());
    match master {
        // In a cluster, an epoch also rises under the same master.
        Some((current, epoch))
            if epoch > from_epoch && (seen.name.kind.is_redis() || current != from || status.to.is_some()) =>
        {
            let to = status.to.as_ref().unwrap_or(&current);
            // Unless the old master confirms the handover, the change may have been a crash, which can lose writes.
            let ending = group.named(from).and_then(|pod| pod.data()?.last_handover);
            let is_confirmed = status.to.is_some() || ending.is_some_and(|end| end.completed && end.epoch == epoch);
            if !is_confirmed {
                Next::Stay(
                    Phase::Failed,
                    format!("{current} is the master now, but {from} has not confirmed a handover"),
                )
            } else if to == from || wanted(operation).is_some_and(|wanted| wanted != to) {
                Next::Stay(Phase::Failed, format!("another change of master came first, and {current} is the master"))
            } else if running_for < SETTLE_WITHIN && problems.iter().any(|problem| problem.reason.follows_failover()) {
                keep_waiting()
            } else {
                Next::Stay(Phase::Succeeded, format!("{to} took over from {from}"))
            }
        }
        _ if running_for > END_WITHIN => {
            Next::Stay(Phase::Failed, format!("no new master appeared within {}", duration::format(END_WITHIN)))
        }
        Some((current, epoch)) if current == from && status.to.is_none() => match target(seen, group, operation) {
            Ok(to) => Next::Ask(request(seen, group, epoch, to)),
            Err(message) => Next::Stay(Phase::Failed, message),
        },
        _ => keep_waiting(),
    }
}

fn wanted(operation: &RedisopOperation) -> Option<&String> {
    operation.spec.failover.as_ref()?.to.as_ref()
}

fn target(seen: &Observation, group: &PodSet, operation: &RedisopOperation) -> Result<Option<Member>, String> {
    let Some(wanted) = wanted(operation) else {
        let has_replicas = group.of(Component::Redis).count() > 1;
        return if has_replicas && lasting_places(seen, group).is_empty() {
            Err(would_return("every replica"))
        } else {
            Ok(None)
        };
    };
    let Some(pod) = group.of(Component::Redis).find(|pod| pod.name == *wanted) else {
        let pods: Vec<&str> = group.of(Component::Redis).map(|pod| pod.name.as_str()).collect();
        let owner = group
            .pods
            .first()
            .and_then(|pod| pod.shard)
            .map_or(seen.name.name.clone(), |shard| format!("shard {shard}"));
        return Err(format!("{wanted:?} is not a data pod of {owner}; its pods are [{}]", pods.join(", ")));
    };
    match pod.ip {
        _ if group.master() != Some(pod) && !lasting_places(seen, group).contains(wanted) => Err(would_return(wanted)),
        Some(ip) if !pod.terminating => Ok(Some(Member { pod: pod.name.clone(), ip })),
        _ => Err(format!("{wanted} is not running")),
    }
}

/// Returns the replicas that could stay master. One on a retiring node, or being scaled in, would hand over again at
/// once if a better pod is in sync.
fn lasting_places(seen: &Observation, group: &PodSet) -> Vec<String> {
    let tenure = |pod: &PodView| if seen.instance.paused { Tenure::Staying } else { seen.pods().tenure(pod) };
    let master = group.master();
    let replicas = group.of(Component::Redis).filter(|pod| Some(*pod) != master);
    let best = group.of(Component::Redis).filter(|pod| group.is_in_sync(pod)).map(tenure).min();
    replicas.filter(|pod| best.is_none_or(|best| tenure(pod) <= best)).map(|pod| pod.name.clone()).collect()
}

fn would_return(who: &str) -> String {
    format!("{who} is on a retiring node or is being removed by a scale-in, and would hand over again at once")
}

fn request(seen: &Observation, group: &PodSet, epoch: u64, to: Option<Member>) -> HandOver {
    HandOver { epoch, to, among: lasting_places(seen, group), cause: Cause::Failover }
}

fn age(since: Option<&Time>, now: Timestamp) -> Duration {
    since.and_then(|since| now.duration_since(since.0).try_into().ok()).unwrap_or_default()
}
