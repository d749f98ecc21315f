//! From an observation to what should be done: any number of safe changes, and at most one risky action.

mod driver;
mod failover;
mod objects;
mod restart;
pub mod status;

use std::net::IpAddr;

use jiff::Timestamp;
use redisop_api::names::Component;
use redisop_api::operation::{Phase, RedisopOperation};
use redisop_api::redis::Problem;
use redisop_topology::diagnosis::diagnose;
use redisop_topology::election::{self, Elected};
use redisop_topology::requests::HandOver;
use redisop_topology::survey::{PodView, Survey};

pub use self::objects::ObjectChanges;
use self::restart::Circumstances;
use super::observe::Observation;

#[derive(Debug, Default, PartialEq)]
pub struct Plan {
    /// Pods and their new role labels. In this order, the master Service never has two pods that take writes.
    pub roles: Vec<(String, Option<&'static str>)>,
    pub objects: ObjectChanges,
    pub action: Option<Action>,
    /// Operations whose status changes. They are written last, so that one that has ended has had its effect.
    pub operations: Vec<RedisopOperation>,
    pub problems: Vec<Problem>,
}

#[derive(Debug, PartialEq)]
pub enum Action {
    Elect(Elected),
    /// The operation is stored as running before the master is asked.
    HandOver {
        operation: Box<RedisopOperation>,
        master: IpAddr,
        request: HandOver,
    },
    /// The operation is stored before the pod is deleted.
    Replace {
        operation: Box<RedisopOperation>,
        pod: String,
        uid: String,
    },
}

pub fn plan(seen: &Observation, now: Timestamp) -> Plan {
    let (objects, mut problems) = objects::plan(seen);
    problems.extend(diagnose(&seen.name, &seen.instance, &seen.survey, &seen.history));
    let (mut operations, handover) = failover::plan(seen, &problems, now);
    let is_running =
        |operation: &RedisopOperation| operation.spec.failover.is_some() && operation.phase() == Phase::Running;
    let is_failing_over = handover.is_some() || seen.operations.iter().any(is_running);
    let is_applying = objects != ObjectChanges::default();
    let (restarts, step) =
        restart::plan(seen, &Circumstances { problems: &problems, is_applying, is_failing_over, now });
    operations.extend(restarts);
    let election = || {
        let needs_master = seen.instance.data.count > 0 && seen.survey.presumed_master().is_none();
        needs_master
            .then(|| election::elect(&seen.name, &seen.instance, &seen.survey, &seen.history).ok())?
            .map(Action::Elect)
    };
    Plan { roles: roles(&seen.survey), objects, action: handover.or_else(election).or(step), operations, problems }
}

fn roles(survey: &Survey) -> Vec<(String, Option<&'static str>)> {
    let master = survey.presumed_master().map(|pod| &pod.name);
    let role = |pod: &PodView| match (pod.data(), pod.role_label.as_deref()) {
        _ if master == Some(&pod.name) => Some("master"),
        (Some(data), _) if data.info().is_some_and(|info| !info.is_master()) => Some("replica"),
        // Readiness takes a pod out of its Service. That we cannot ask it is no reason to, until another leads.
        (None, Some("replica")) => Some("replica"),
        (None, Some("master")) if master.is_none() => Some("master"),
        (Some(data), Some("master")) if master.is_none() && data.leads.is_some() => Some("master"),
        _ => None,
    };
    let changes = survey.of(Component::Redis).filter(|pod| role(pod) != pod.role_label.as_deref());
    let mut changes: Vec<_> = changes.map(|pod| (pod.name.clone(), role(pod))).collect();
    // A replica is harmless there and goes last: kube-proxy acts on a first change at once, and on the next a second later.
    changes.sort_by_key(|(_, role)| [None, Some("master"), Some("replica")].iter().position(|each| each == role));
    changes
}

#[cfg(test)]
mod tests;
