//! Turns an observation into a [`Plan`], without I/O.
//!
//! A plan has any number of changes to objects, labels and statuses, and at most one [`Action`]. That limit does not
//! cover a cluster's repair orders and promotions, a migration's cutover, or scaling a StatefulSet down, which the same
//! plan can also hold.

mod arrival;
mod backup;
mod driver;
mod failover;
mod force;
mod full;
mod objects;
mod pods;
mod requests;
mod restart;
mod retirement;
mod rollout;
pub mod sharding;
mod staleness;
pub mod status;
pub mod volumes;
mod workloads;

use std::net::IpAddr;

use jiff::Timestamp;
use kube::ResourceExt;
use redisop_api::operation::{Phase, RedisopOperation};
use redisop_api::problem::{Problem, Reason};
use redisop_protocol::requests::HandOver;
use redisop_topology::diagnosis::diagnose;
use redisop_topology::election::{self, Elected};
use redisop_topology::pod_set::PodView;
use serde_json::Value;

pub use self::objects::ObjectChanges;
pub use self::rollout::next_to_go;
use self::rollout::{Precedence, Progress, Rollout};
use self::sharding::Sharding;
use super::observe::Observation;
use crate::objects::{Kind, ObjectKey};
use crate::operation;
use crate::permits::{Permit, PermitUse};
pub use crate::requests::Requests;

/// What one reconcile does to a `Redis` or `RedisCluster`.
#[derive(Debug, Default, PartialEq)]
pub struct Plan {
    /// Pods and their new role labels, to be set in this order.
    pub roles: Vec<(String, Option<&'static str>)>,
    /// Pods to take out of their Services, by name and uid.
    pub withdrawals: Vec<(String, String)>,
    pub objects: ObjectChanges,
    /// Pods and merge patches of their metadata.
    pub pod_patches: Vec<(String, Value)>,
    pub pvcs_to_grow: Vec<String>,
    pub requests: Requests,
    pub action: Option<Action>,
    /// The operations whose status changes. They are written after the action and the resource's status, so that a
    /// finished operation has had its effect.
    pub operations: Vec<RedisopOperation>,
    pub problems: Vec<Problem>,
    pub rollout: Rollout,
    pub permit: PermitUse,
    /// Empty unless the instance is a cluster.
    pub sharding: Sharding,
    pub backups: Vec<backup::BackupStep>,
    pub backup_record: backup::Record,
    pub arrival: arrival::Arrival,
}

/// A step that changes the master or replaces pods. Its operation is stored before the step is taken. For a rollout,
/// which has no operation, the record of the handover or move is stored in the status first.
#[derive(Debug, PartialEq)]
pub enum Action {
    Elect(Elected),
    Force { operation: Box<RedisopOperation>, elected: Elected },
    HandOver { operation: Option<Box<RedisopOperation>>, master: IpAddr, request: HandOver },
    Replace { operation: Option<Box<RedisopOperation>>, pod: String, uid: String, is_eviction: bool },
    RollProxies { operation: Box<RedisopOperation>, slot: ObjectKey, manifest: Value },
}

impl Action {
    fn replace(seen: &Observation, pod: &PodView, operation: Option<RedisopOperation>) -> Self {
        let (operation, is_eviction) = (operation.map(Box::new), driver::is_evicted(seen, pod));
        Self::Replace { operation, pod: pod.name.clone(), uid: pod.uid.clone(), is_eviction }
    }
}

/// The inputs to the restart and rollout planners, besides the observation.
struct Circumstances<'a> {
    object_problems: &'a [Problem],
    /// The problems of both the objects and the pods.
    problems: &'a [Problem],
    /// True if the StatefulSets are as wanted. A pod that is replaced earlier could get the old template.
    is_settled: bool,
    /// True if a failover is starting or running. It goes ahead of the next step.
    is_failing_over: bool,
    now: Timestamp,
}

/// Runs all planners. The action is, by priority: a requested failover, an election, a step of a restart or rollout, or
/// a handover that spreads a cluster's masters.
pub fn plan(seen: &Observation, now: Timestamp) -> Plan {
    let (objects, object_problems) = objects::plan(seen);
    let problems = [&object_problems[..], &diagnose(&seen.name, &seen.instance, &seen.pod_set, &seen.history)].concat();
    let (mut operations, handover) = failover::plan(seen, &problems, now);
    let is_running =
        |operation: &RedisopOperation| operation.spec.failover.is_some() && operation.phase() == Phase::Running;
    let circumstances = Circumstances {
        object_problems: &object_problems,
        problems: &problems,
        is_settled: objects.are_done_for_pods()
            && seen.faults.is_empty()
            && !seen.access.holds_pods
            && staleness::are_current(seen, Kind::StatefulSet),
        is_failing_over: handover.is_some() || seen.operations.iter().any(is_running),
        now,
    };
    let (restarts, restart_step) = restart::plan(seen, &circumstances);
    let mut requests = requests::plan(seen);
    let restart =
        operation::in_queue_order(seen.operations.iter().filter(|each| each.spec.restart.is_some())).first().copied();
    let precedence = match restart.map(|restart| (restart.phase(), restart.name_any())) {
        _ if circumstances.is_failing_over => Precedence::Acting("a failover goes first".into()),
        Some((Phase::Running, name)) => Precedence::Acting(format!("the restart {name} is running")),
        Some((_, name)) => Precedence::Queued(format!("the restart {name} goes first")),
        None if requests.is_open() => Precedence::Queued("a requested restart goes first".into()),
        None => Precedence::None,
    };
    let mut rollout = rollout::plan(seen, &circumstances, precedence);
    let step = restart_step.or(rollout.action.take());
    let permit = permit_use(seen, step.is_some() || full::stopping(seen).is_some(), &restarts, &rollout.progress);
    operations.extend(restarts);

    let (pvcs_to_grow, growing) = volumes::plan(seen);
    let is_free = circumstances.is_settled
        && object_problems.is_empty()
        && problems.iter().all(|problem| !problem.reason.blocks_rollout())
        && seen.operations.is_empty()
        && !matches!(rollout.progress, Progress::Due(_))
        && !seen.instance.paused;
    let unmonitored = seen.lacks_pod_monitors.then(no_pod_monitors);
    let mut sharding = sharding::plan(seen, is_free, now);
    let (mut arrival, mut backup_record) = (arrival::plan(seen), backup::record(seen, &requests::subject(seen), now));
    requests.create.extend(backup_record.due.take());
    Plan {
        roles: seen.pod_set.groups().flat_map(|group| pods::roles(&group)).collect(),
        withdrawals: pods::withdrawals(seen),
        pod_patches: pods::patches(seen, now),
        action: handover.or_else(|| election(seen, step.is_some())).or(step).or(sharding.spreading.take()),
        problems: seen
            .access
            .problems
            .iter()
            .cloned()
            .chain(arrival.problem.take())
            .chain(objects::refused_pods(seen))
            .chain(volumes::deleted_pvcs(seen))
            .chain(problems)
            .chain(unmonitored)
            .chain(growing)
            .chain(requests.problem.take())
            .collect(),
        objects,
        pvcs_to_grow,
        requests,
        operations,
        rollout,
        permit,
        sharding,
        backups: backup::plan(seen, now),
        backup_record,
        arrival,
    }
}

/// Returns the problem of an instance that asks for a PodMonitor in a cluster without that CRD.
pub fn no_pod_monitors() -> Problem {
    let next_step = "Install the Prometheus operator, or remove spec.monitoring.podMonitor";
    Problem::new(Reason::NoPodMonitors, "the cluster has no kind PodMonitor", next_step)
}

fn election(seen: &Observation, has_step: bool) -> Option<Action> {
    let may_elect =
        seen.name.kind.is_redis() && election::is_due(&seen.instance, &seen.pod_set) && full::stopping(seen).is_none();
    let elected =
        may_elect.then(|| election::elect(&seen.name, &seen.instance, &seen.pod_set, &seen.history).ok())??;
    // Let the step go before electing an outdated pod: the new spec may fix what keeps its server from starting.
    let is_outdated = seen.pod_set.named(&elected.member.pod).is_some_and(|pod| staleness::is_outdated(seen, pod));
    (!(has_step && is_outdated)).then_some(Action::Elect(elected))
}

fn permit_use(seen: &Observation, is_acting: bool, restarts: &[RedisopOperation], progress: &Progress) -> PermitUse {
    // A full restart takes the permit when it starts, although it has no action.
    match progress {
        _ if (is_acting || restarts.iter().any(full::is_running)) && seen.permit != Permit::Taken => PermitUse::Take,
        Progress::Idle | Progress::Held(_) => PermitUse::Release,
        Progress::Settling(_) | Progress::Due(_) => PermitUse::Keep,
    }
}

#[cfg(test)]
mod last_copy_tests;
#[cfg(test)]
mod simulation;
#[cfg(test)]
pub mod tests;
