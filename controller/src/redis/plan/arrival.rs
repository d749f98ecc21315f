//! Plans how a new instance gets its data: by a restore from a backup, or by a migration from a running source.

mod restore;

use redisop_api::problem::{Problem, Reason};
use redisop_api::redis::ArrivalPhase::{self, CuttingOver, Fetching, Following, Loading, Restored};
use redisop_api::redis::ArrivalStatus;
use redisop_protocol::names::Component;
use redisop_protocol::requests::Member;
use redisop_protocol::transfer::{CutOver, Transfer};
use redisop_topology::arrival::{is_first, lag};
use redisop_topology::pod_set::PodView;

use super::staleness::has_current_access;
use crate::plan::Action;
use crate::redis::observation::Observation;

/// The next step of a restore or migration.
#[derive(Debug, Default, PartialEq)]
pub struct Arrival {
    pub status: Option<ArrivalStatus>,
    pub problem: Option<Problem>,
    /// The value of the annotation that marks the restore or migration as done, if the resource lacks it.
    pub mark_done: Option<String>,
    pub orders: Vec<(Member, Transfer)>,
    pub cutover: Option<Action>,
}

/// Plans the next step of the instance's restore or migration, if it has one. A cutover is a disruption, so it
/// begins only if `may_begin`. Once it has begun, the source may be closed, so it goes on regardless.
pub fn plan(seen: &Observation, may_begin: bool) -> Arrival {
    let before = seen.status.arrival.clone();
    let Some(phase) = seen.instance.arrival.phase else {
        let status = before.filter(|before| [Restored, ArrivalPhase::CutOver].contains(&before.phase));
        let is_unmarked = status.is_some() && !seen.instance.arrival.is_marked_done;
        let mark_done = seen.instance.arrival.done_mark.clone().filter(|_| is_unmarked);
        return Arrival { status, mark_done, ..Arrival::default() };
    };
    let notes = before.filter(|before| before.phase == phase).map(|before| before.notes).unwrap_or_default();
    let mut arrival = Arrival { status: Some(ArrivalStatus { phase, notes }), ..Arrival::default() };
    match (phase, &seen.access.lacks.for_arrival) {
        _ if !seen.faults.is_empty() => {}
        (Loading, _) => arrival.load(seen),
        (_, Some(lack)) => {
            arrival.problem = Some(Problem::new(Reason::SecretUnusable, lack, "Create or correct that Secret"));
        }
        (Fetching, _) => arrival.fetch(seen),
        (Following | CuttingOver, _) => arrival.follow(seen, phase, may_begin),
        (Restored | ArrivalPhase::CutOver, _) => {}
    }
    arrival
}

fn member(pod: &PodView) -> Option<Member> {
    Some(Member { pod: pod.name.clone(), ip: pod.ip? })
}

impl Arrival {
    fn enter(&mut self, phase: ArrivalPhase) {
        self.status.iter_mut().for_each(|status| status.phase = phase);
    }

    fn follow(&mut self, seen: &Observation, phase: ArrivalPhase, may_begin: bool) {
        let is_asked = seen.instance.arrival.source.as_ref().is_some_and(|source| source.cuts_over);
        let first = seen.pod_set.pods.iter().find(|pod| is_first(pod) && has_current_access(seen, pod));
        let has_history = seen.pod_set.peer_reports().highest_epoch() > 0;
        let (pod, is_withdrawn) = match phase {
            // A pod has already become master, and the reply to the cutover request was lost.
            CuttingOver if has_history => (seen.pod_set.master(), false),
            CuttingOver => (first, !is_asked),
            _ => {
                // The role label puts the pod in the master Service, so the source's clients find that Service ready.
                let is_ready = |pod: &&PodView| pod.ready && pod.role_label.as_deref() == Some("master");
                let are_in_sync = seen.pod_set.of(Component::Redis).all(|pod| lag(pod).is_some());
                (first.filter(is_ready).filter(|_| is_asked && may_begin && are_in_sync && !has_history), false)
            }
        };
        self.cutover = pod.and_then(member).map(|pod| Action::CutOver { pod, request: CutOver { is_withdrawn } });
        if self.cutover.is_some() {
            self.enter(CuttingOver);
        }
        let failure = self.status.iter().flat_map(|status| &status.notes).next();
        self.problem = failure.map(|cause| {
            let next_step =
                "Remove the cause, and it is tried again. To withdraw it, set spec.replicaOf.cutOver to false";
            Problem::new(Reason::CutoverFailed, format!("it has not cut over: {cause}"), next_step)
        });
    }
}
