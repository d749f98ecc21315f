//! Runs failover operations, one at a time and each once.
//!
//! An operation notes the master's epoch before it starts, and the master hands over in that epoch only. After
//! a crash of the controller, a higher epoch therefore means "done", and the same epoch means "ask again".

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use redisop_api::duration;
use redisop_api::names::Component;
use redisop_api::operation::{Failover, OperationStatus, Phase, RedisopOperation};
use redisop_api::redis::{Problem, reason};
use redisop_topology::diagnosis::is_aftermath;
use redisop_topology::election::Elected;
use redisop_topology::requests::{HandOver, Member};
use redisop_topology::rollout::Tenure;
use redisop_topology::survey::PodView;

use super::{Action, force, full, retirement};
use crate::redis::observe::Observation;
use crate::redis::operation::{in_turn, with_phase};

/// How long after its start a finished handover waits for every pod to follow, before it counts as done anyway.
const SETTLE_WITHIN: Duration = Duration::from_secs(6);
const END_WITHIN: Duration = Duration::from_secs(60);

pub(super) enum Next {
    Stay(Phase, String),
    Ask(HandOver),
    Force(Elected),
}

pub fn plan(seen: &Observation, problems: &[Problem], now: Timestamp) -> (Vec<RedisopOperation>, Option<Action>) {
    let queue = in_turn(seen.operations.iter().filter(|operation| operation.spec.failover.is_some()));
    let (mut updates, mut action) = (vec![], None);
    for (place, operation) in queue.iter().enumerate() {
        let next = match (operation.phase(), &operation.status) {
            (Phase::Running, Some(status)) if force::is_forcing(status) => {
                force::resume(seen, status, age(status.started_at.as_ref(), now) > END_WITHIN)
            }
            (Phase::Running, Some(status)) => resume(seen, operation, status, problems, now),
            _ if operation.spec.is_cancelled() => {
                Next::Stay(Phase::Cancelled, "it was cancelled before it started".into())
            }
            _ => start(seen, operation, (place > 0).then(|| queue[0]), problems, now),
        };
        match next {
            Next::Stay(phase, message) => updates.push(with_phase(operation, phase, message, now)),
            Next::Ask(request) => action = action.or_else(|| hand_over(seen, operation, request, now)),
            Next::Force(elected) => action = action.or_else(|| Some(force::action(seen, operation, elected, now))),
        }
    }
    updates.retain(|update| !seen.operations.contains(update));
    (updates, action)
}

fn hand_over(seen: &Observation, operation: &RedisopOperation, request: HandOver, now: Timestamp) -> Option<Action> {
    let master = seen.survey.master()?;
    let mut operation = with_phase(operation, Phase::Running, format!("{} is handing over", master.name), now);
    let status = operation.status.as_mut()?;
    (status.from, status.from_epoch) = (Some(master.name.clone()), request.epoch.try_into().ok());
    Some(Action::HandOver { operation: Some(Box::new(operation)), master: master.ip?, request })
}

fn start(
    seen: &Observation,
    operation: &RedisopOperation,
    behind: Option<&RedisopOperation>,
    problems: &[Problem],
    now: Timestamp,
) -> Next {
    let start_within = match operation.spec.start_within() {
        Ok(limit) => limit,
        Err(error) => return Next::Stay(Phase::Failed, format!("spec.startWithin: {error}")),
    };
    let forced_to = operation.spec.failover.as_ref().and_then(Failover::forced_to);
    let forced_to = forced_to.filter(|_| redisop_topology::force::is_needed(&seen.survey, &seen.history));
    let to = match target(seen, operation) {
        _ if forced_to.is_some() => None,
        Ok(to) => to,
        Err(message) => return Next::Stay(Phase::Failed, message),
    };
    // The creation time is cut down to a whole second.
    if age(operation.metadata.creation_timestamp.as_ref(), now) > start_within.saturating_add(Duration::from_secs(1)) {
        let waited = operation
            .status
            .as_ref()
            .and_then(|status| status.message.as_deref())
            .unwrap_or("no controller took it up");
        return Next::Stay(
            Phase::Failed,
            format!("it did not start within {}: {waited}", duration::format(start_within)),
        );
    }
    if let Some(other) = behind {
        return Next::Stay(
            Phase::Pending,
            format!("waiting for {}", other.metadata.name.as_deref().unwrap_or_default()),
        );
    }
    if full::stopping(seen).is_some() {
        return Next::Stay(Phase::Pending, "waiting: a full restart is stopping the pods".into());
    }
    if let Some(pod) = forced_to {
        return force::start(seen, pod);
    }
    let master = seen.survey.picture().master();
    let has_token = seen.secrets.get(&seen.name.internal_secret()).is_some_and(|secret| secret.is_labelled);
    match master {
        Some(master) if to.as_ref().is_some_and(|to| to.ip == master.ip) => {
            Next::Stay(Phase::Succeeded, format!("{} already leads", seen.survey.name_of(master.ip)))
        }
        Some(master) if has_token => Next::Ask(request(seen, master.epoch, to)),
        _ => {
            let is_cause = |problem: &&Problem| master.is_some() == reason::CONTROLLERS_OWN.contains(&&*problem.reason);
            let cause = problems.iter().find(is_cause).map_or("there is no master", |problem| &problem.message);
            Next::Stay(Phase::Pending, format!("waiting: {cause}"))
        }
    }
}

fn resume(
    seen: &Observation,
    operation: &RedisopOperation,
    status: &OperationStatus,
    problems: &[Problem],
    now: Timestamp,
) -> Next {
    let running_for = age(status.started_at.as_ref(), now);
    let (from, from_epoch) =
        (status.from.as_deref().unwrap_or_default(), status.from_epoch.map_or(0, i64::unsigned_abs));
    let master = seen.survey.picture().master().map(|master| (seen.survey.name_of(master.ip), master.epoch));
    let keep_waiting = || Next::Stay(Phase::Running, status.message.clone().unwrap_or_default());
    match master {
        Some((leader, epoch)) if epoch > from_epoch => {
            let to = status.to.as_ref().unwrap_or(&leader);
            // Without the master's word, the change may have been a crash, which can lose writes.
            let ending = seen.survey.named(from).and_then(|pod| pod.data()?.last_handover);
            let is_confirmed = status.to.is_some() || ending.is_some_and(|end| end.completed && end.epoch == epoch);
            if !is_confirmed {
                Next::Stay(Phase::Failed, format!("{leader} leads now, but {from} has not confirmed a handover"))
            } else if to == from || wanted(operation).is_some_and(|wanted| wanted != to) {
                Next::Stay(Phase::Failed, format!("another change of master came first, and {leader} leads"))
            } else if running_for < SETTLE_WITHIN && problems.iter().any(is_aftermath) {
                keep_waiting()
            } else {
                Next::Stay(Phase::Succeeded, format!("{to} took over from {from}"))
            }
        }
        _ if running_for > END_WITHIN => {
            Next::Stay(Phase::Failed, format!("no new master appeared within {}", duration::format(END_WITHIN)))
        }
        Some((leader, epoch)) if leader == from && status.to.is_none() => match target(seen, operation) {
            Ok(to) => Next::Ask(request(seen, epoch, to)),
            Err(message) => Next::Stay(Phase::Failed, message),
        },
        _ => keep_waiting(),
    }
}

fn wanted(operation: &RedisopOperation) -> Option<&String> {
    operation.spec.failover.as_ref()?.to.as_ref()
}

fn target(seen: &Observation, operation: &RedisopOperation) -> Result<Option<Member>, String> {
    let Some(wanted) = wanted(operation) else {
        let has_replicas = seen.survey.of(Component::Redis).count() > 1;
        return if has_replicas && lasting_places(seen).is_empty() {
            Err(would_return("every replica"))
        } else {
            Ok(None)
        };
    };
    let Some(pod) = seen.survey.of(Component::Redis).find(|pod| pod.name == *wanted) else {
        let pods: Vec<&str> = seen.survey.of(Component::Redis).map(|pod| pod.name.as_str()).collect();
        return Err(format!("{wanted:?} is not a data pod of {}; its pods are [{}]", seen.name.name, pods.join(", ")));
    };
    match pod.ip {
        _ if seen.survey.master() != Some(pod) && !lasting_places(seen).contains(wanted) => Err(would_return(wanted)),
        Some(ip) if !pod.terminating => Ok(Some(Member { pod: pod.name.clone(), ip })),
        _ => Err(format!("{wanted} is not running")),
    }
}

/// The replicas from which the role would not be moved on at once.
fn lasting_places(seen: &Observation) -> Vec<String> {
    let tenure = |pod: &PodView| if seen.instance.paused { Tenure::Staying } else { retirement::tenure(seen, pod) };
    let master = seen.survey.master();
    let replicas = seen.survey.of(Component::Redis).filter(|pod| Some(*pod) != master);
    let best = seen.survey.of(Component::Redis).filter(|pod| seen.survey.is_in_sync(pod)).map(tenure).min();
    replicas.filter(|pod| best.is_none_or(|best| tenure(pod) <= best)).map(|pod| pod.name.clone()).collect()
}

fn would_return(who: &str) -> String {
    format!("{who} is on a retiring node or is being scaled away, and would hand over again at once")
}

fn request(seen: &Observation, epoch: u64, to: Option<Member>) -> HandOver {
    HandOver { epoch, to, among: lasting_places(seen) }
}

fn age(since: Option<&Time>, now: Timestamp) -> Duration {
    since.and_then(|since| now.duration_since(since.0).try_into().ok()).unwrap_or_default()
}
