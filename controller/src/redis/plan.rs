//! Decides what to do to a `Redis` or `RedisCluster`, without I/O. [`decide`] asks one planner for each concern, and
//! [`effects`] puts their answers in a safe order.

mod arrival;
mod backup;
mod driver;
pub mod effects;
mod failover;
mod full;
mod objects;
mod pods;
mod pvc_template;
mod requests;
mod restart;
mod retirement;
mod rollout;
pub mod sharding;
mod staleness;
pub mod status;
pub mod volumes;
mod workloads;

use jiff::Timestamp;
use kube::ResourceExt;
use redisop_api::operation::{Phase, RedisopOperation};
use redisop_api::problem::Problem;
use redisop_protocol::requests::Member;
use redisop_protocol::transfer::Transfer;
use redisop_rollout::queue;
use redisop_rollout::wait::Wait;
use redisop_topology::diagnosis::diagnose;
use redisop_topology::election::{self, Elected};
use serde_json::Value;

pub use self::objects::ObjectChanges;
pub use self::rollout::next_to_go;
use self::rollout::{Precedence, Progress, Rollout};
use self::sharding::Sharding;
use super::external::Addresses;
use super::observation::Observation;
use crate::events::Notice;
use crate::objects::Kind;
use crate::permits::{Permit, PermitUse};
use crate::plan::{Action, Disruption, PodId, Promotion, no_pod_monitors};
use crate::requests::Requests;

/// The answers of all planners.
#[derive(Debug, Default, PartialEq)]
pub struct Decisions {
    /// Pods and their new role labels, to be set in this order.
    pub roles: Vec<(String, Option<&'static str>)>,
    /// Pods to take out of their Services.
    pub withdrawals: Vec<PodId>,
    pub objects: ObjectChanges,
    /// Pods and merge patches of their metadata.
    pub pod_patches: Vec<(String, Value)>,
    pub pvcs_to_grow: Vec<String>,
    /// PVCs and merge patches of their metadata.
    pub pvc_patches: Vec<(String, Value)>,
    pub requests: Requests,
    pub disruption: Option<Disruption>,
    /// The operations whose status changes. They are written after the disruption and the resource's status, so that a
    /// finished operation has had its effect.
    pub operations: Vec<RedisopOperation>,
    pub problems: Vec<Problem>,
    pub rollout: Rollout,
    pub permit: PermitUse,
    /// Empty unless the instance is a cluster.
    pub sharding: Sharding,
    /// The orders of a backup, to be sent once its operation is stored.
    pub uploads: Vec<(Member, Transfer)>,
    pub backup_record: backup::Record,
    pub arrival: arrival::Arrival,
}

impl Decisions {
    /// Drops every request to an agent. Without a token they could only fail, and would use up an operation's attempts.
    pub fn drop_agent_requests(&mut self) {
        self.disruption.take_if(|disruption| disruption.action.needs_agent());
        self.sharding.repair = Default::default();
        self.uploads.clear();
        self.arrival.orders.clear();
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

/// Runs all planners. The disruption is, by priority: a requested failover, an election, a migration's cutover, a
/// step of a restart or rollout, or a handover that spreads a cluster's masters.
pub fn decide(seen: &Observation, now: Timestamp) -> Decisions {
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
    let restart = queue::in_order(seen.operations.iter().filter(|each| each.spec.restart.is_some())).first().copied();
    let precedence = match restart.map(|restart| (restart.phase(), restart.name_any())) {
        _ if circumstances.is_failing_over => Precedence::Acting(Wait::Failover),
        Some((Phase::Running, name)) => Precedence::Acting(Wait::RunningRestart(name)),
        Some((_, name)) => Precedence::Queued(Wait::QueuedRestart(name)),
        None if requests.is_open() => Precedence::Queued(Wait::RequestedRestart),
        None => Precedence::None,
    };
    let mut rollout = rollout::plan(seen, &circumstances, precedence);
    let step = restart_step.or(rollout.disruption.take());
    let permit = permit_use(seen, step.is_some() || full::stopping(seen).is_some(), &restarts, &rollout.progress);
    operations.extend(restarts);

    let (pvcs_to_grow, growing) = volumes::plan(seen);
    // Slots must not move to a shard that outside clients cannot reach yet.
    let unreachable = Addresses::of(seen).problem(seen);
    let is_free = circumstances.is_settled
        && unreachable.is_none()
        && object_problems.is_empty()
        && problems.iter().all(|problem| !problem.reason.blocks_rollout())
        && seen.operations.is_empty()
        && !matches!(rollout.progress, Progress::Due(_))
        && !seen.instance.paused;
    let unmonitored = seen.lacks_pod_monitors.then(no_pod_monitors);
    let mut sharding = sharding::plan(seen, is_free, now);
    let change_of_master = handover.or_else(|| election(seen, step.is_some()));
    let mut arrival = arrival::plan(seen, change_of_master.is_none() && step.is_none());
    let cutover = arrival.cutover.take().map(Action::unrequested);
    let (backups, uploads) = backup::plan(seen, now);
    operations.extend(backups);
    let mut backup_record = backup::record(seen, &requests::subject(seen), now);
    requests.create.extend(backup_record.due.take());
    Decisions {
        roles: seen.pod_set.groups().flat_map(|group| pods::roles(&group)).collect(),
        withdrawals: pods::withdrawals(seen),
        pod_patches: pods::patches(seen, now),
        disruption: change_of_master.or(cutover).or(step).or(sharding.spreading.take().map(Action::unrequested)),
        problems: seen
            .access
            .problems
            .iter()
            .cloned()
            .chain(arrival.problem.take())
            .chain(objects::refused_pods(seen))
            .chain(volumes::deleted_pvcs(seen))
            .chain(problems)
            .chain(unreachable)
            .chain(unmonitored)
            .chain(growing)
            .chain(requests.problem.take())
            .collect(),
        objects,
        pvcs_to_grow,
        pvc_patches: volumes::patches(seen),
        requests,
        operations,
        rollout,
        permit,
        sharding,
        uploads,
        backup_record,
        arrival,
    }
}

fn election(seen: &Observation, has_step: bool) -> Option<Disruption> {
    let may_elect =
        seen.name.kind.is_redis() && election::is_due(&seen.instance, &seen.pod_set) && full::stopping(seen).is_none();
    let elected =
        may_elect.then(|| election::elect(&seen.name, &seen.instance, &seen.pod_set, &seen.history).ok())??;
    // Let the step go before electing an outdated pod: the new spec may fix what keeps its server from starting.
    let is_outdated = seen.pod_set.named(&elected.member.pod).is_some_and(|pod| staleness::is_outdated(seen, pod));
    let notice = election_notice(seen, &elected).about(&elected.member.pod);
    (!(has_step && is_outdated)).then_some(Action::Promote(Promotion { elected, notice }).unrequested())
}

fn election_notice(seen: &Observation, Elected { member, request }: &Elected) -> Notice {
    let pod = &member.pod;
    match request.position {
        Some(position) if position.exact => Notice::normal("Elected", format!("{pod} holds the newest data")),
        Some(_) => Notice::warning(
            "ElectedAfterCrash",
            format!("{pod} holds the newest data, but its last writes may be lost"),
        ),
        None if seen.history.recorded_epoch == 0 => Notice::normal("Elected", format!("{pod} is the first master")),
        None => Notice::warning("StartedEmpty", format!("no pod holds any data, so {pod} starts afresh")),
    }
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
mod in_place_tests;
#[cfg(test)]
mod last_copy_tests;
#[cfg(test)]
mod simulation;
#[cfg(test)]
pub mod tests;
