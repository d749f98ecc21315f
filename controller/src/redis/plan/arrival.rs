//! Brings a new instance its data: has a backup fetched, or a source cut over from.

use kube::ResourceExt;
use redisop_api::names::Component;
use redisop_api::redis::ArrivalPhase::{CuttingOver, Fetching, Following, Loading, Restored};
use redisop_api::redis::{ArrivalPhase, ArrivalStatus, Problem, Restore, reason};
use redisop_topology::arrival::{first_pod, lag};
use redisop_topology::cluster::layout::Layout;
use redisop_topology::requests::Member;
use redisop_topology::survey::PodView;
use redisop_topology::transfer::{CutOver, Fetched, Transfer, Work};
use serde_json::json;

use super::backup::knows_store;
use crate::objects::short_digest;
use crate::redis::observe::Observation;

const AFRESH: &str = "Delete the resource and its claims, and create it anew";

#[derive(Debug, Default, PartialEq)]
pub struct Arrival {
    pub status: Option<ArrivalStatus>,
    pub problem: Option<Problem>,
    pub orders: Vec<(Member, Transfer)>,
    /// The pod that is to take the source's place. The status is stored first.
    pub cutover: Option<(Member, CutOver)>,
}

pub fn plan(seen: &Observation) -> Arrival {
    let before = seen.redis.status.as_ref().and_then(|status| status.arrival.clone());
    let Some(phase) = seen.instance.arrival.phase else {
        return Arrival {
            status: before.filter(|before| [Restored, ArrivalPhase::CutOver].contains(&before.phase)),
            ..Arrival::default()
        };
    };
    let notes = before.filter(|before| before.phase == phase).map(|before| before.notes).unwrap_or_default();
    let mut arrival = Arrival { status: Some(ArrivalStatus { phase, notes }), ..Arrival::default() };
    match (phase, &seen.access.lacks.for_arrival) {
        _ if !seen.faults.is_empty() => {}
        (Loading, _) => arrival.load(seen),
        (_, Some(lack)) => {
            arrival.problem = Some(Problem::new(reason::SECRET_UNUSABLE, lack, "Create or correct that Secret"));
        }
        (Fetching, _) => arrival.fetch(seen),
        (Following | CuttingOver, _) => arrival.follow(seen, phase),
        (Restored | ArrivalPhase::CutOver, _) => {}
    }
    arrival
}

fn fetched(pod: &PodView) -> Option<&Fetched> {
    pod.data()?.disk.fetched.as_deref()
}

fn member(pod: &PodView) -> Option<Member> {
    Some(Member { pod: pod.name.clone(), ip: pod.ip? })
}

impl Arrival {
    fn enter(&mut self, phase: ArrivalPhase) {
        self.status.iter_mut().for_each(|status| status.phase = phase);
    }

    fn refuse(&mut self, cause: &str, next_step: &str) {
        self.problem =
            Some(Problem::new(reason::RESTORE_REFUSED, format!("nothing is restored, since {cause}"), next_step));
    }

    fn fetch(&mut self, seen: &Observation) {
        let pods = || seen.survey.of(Component::Redis);
        let has_own_data = |pod: &&PodView| {
            pod.data().is_some_and(|data| data.position.is_some() || !data.server.is_waiting())
                && fetched(pod).is_none()
        };
        if let Some(pod) = pods().find(has_own_data) {
            let next_step = "To keep that data, remove spec.restoreFrom. To discard it, delete the claims and the pods";
            return self.refuse(&format!("{} holds data", pod.name), next_step);
        }
        // One that has not answered may hold data too.
        if pods().filter_map(PodView::data).count() < seen.instance.total(Component::Redis).max(1) as usize {
            return;
        }
        let shards = seen.instance.sharding.as_ref().map_or(1, |sharding| sharding.shards);
        let url = match &seen.instance.arrival.restore {
            Some(Restore::Store(location)) => Some((location.url(), &location.endpoint)),
            _ => None,
        };
        let origin = short_digest(&json!([seen.redis.uid(), url, shards, seen.instance.data.image]));
        let is_first =
            |pod: &&PodView| seen.name.ordinal(Component::Redis, &pod.name) == Some(0) && pod.shard < Some(shards);
        let held = |pod: &PodView| {
            fetched(pod).filter(|fetched| fetched.origin == origin).map(|fetched| fetched.backup.clone())
        };
        // A backup may be completed while the shards look for the latest.
        let newest = pods().filter(is_first).filter_map(held).max();
        let lacking: Vec<&PodView> =
            pods().filter(is_first).filter(|pod| newest.is_none() || held(pod) != newest).collect();
        if let Some(backup) = newest.as_ref().filter(|_| lacking.is_empty()) {
            self.status =
                Some(ArrivalStatus { phase: Loading, notes: vec![format!("it starts from the backup {backup}")] });
        }
        if let Some(other) = lacking.iter().find_map(|pod| held(pod)).filter(|_| url.is_none()) {
            let cause = format!("the shards were sent different backups, {other} and {}", newest.unwrap_or_default());
            return self.refuse(&cause, AFRESH);
        }
        for pod in lacking.into_iter().filter(|pod| knows_store(seen, pod)) {
            let backup = held(pod).and(newest.clone());
            let id = format!("fetch/{origin}/{}/{}", seen.access.revision, backup.as_deref().unwrap_or_default());
            match pod.data().and_then(|data| data.transfer.as_ref()).filter(|report| report.id == id) {
                Some(report) if let Some(Err(cause)) = &report.outcome => {
                    self.refuse(
                        cause,
                        "Correct the spec, or name another backup. To have it fetched again, delete the pods",
                    );
                }
                Some(_) => {}
                None => {
                    let work = Work::Fetch { backup, shards, origin: origin.clone() };
                    self.orders.extend(member(pod).map(|member| (member, Transfer { id, work })));
                }
            }
        }
    }

    fn load(&mut self, seen: &Observation) {
        let is_served = match seen.instance.sharding {
            Some(_) => Layout::new(&seen.instance, &seen.survey).unserved().is_empty(),
            None => seen.survey.master().is_some(),
        };
        // Without storage, the fetched file goes with its pod.
        let is_empty =
            |pod: &PodView| pod.data().is_some_and(|data| data.position.is_none() && data.server.is_waiting());
        let has_lost_its_part = |pod: &&PodView| {
            let node = pod.data().and_then(|data| data.cluster.as_ref()?.view.me());
            pod.name.ends_with("-0")
                && fetched(pod).is_none()
                && node.is_some_and(|me| me.slots.is_empty() && me.follows.is_none())
        };
        if is_served {
            self.enter(Restored);
        } else if seen.name.kind.is_redis() && seen.survey.of(Component::Redis).all(is_empty) {
            self.status = Some(ArrivalStatus { phase: Fetching, notes: vec![] });
        } else if let Some(pod) = seen.survey.pods.iter().find(has_lost_its_part) {
            self.refuse(&format!("{} has lost its part of the backup", pod.name), AFRESH);
        }
    }

    fn follow(&mut self, seen: &Observation, phase: ArrivalPhase) {
        let is_asked = seen.instance.arrival.source.as_ref().is_some_and(|source| source.cuts_over);
        let first = first_pod(&seen.name, &seen.survey).filter(|pod| knows_store(seen, pod));
        let has_history = seen.survey.picture().highest_epoch() > 0;
        let (pod, is_withdrawn) = match phase {
            // It has led, and the answer got lost.
            CuttingOver if has_history => (seen.survey.master(), false),
            CuttingOver => (first, !is_asked),
            _ => {
                // With its label it is in the master Service, which the source's clients then find ready.
                let is_ready = |pod: &&PodView| pod.ready && pod.role_label.as_deref() == Some("master");
                let are_in_sync = seen.survey.of(Component::Redis).all(|pod| lag(pod).is_some());
                (first.filter(is_ready).filter(|_| is_asked && are_in_sync && !has_history), false)
            }
        };
        self.cutover = pod.and_then(member).map(|member| (member, CutOver { is_withdrawn }));
        if self.cutover.is_some() {
            self.enter(CuttingOver);
        }
        let failure = self.status.iter().flat_map(|status| &status.notes).next();
        self.problem = failure.map(|cause| {
            let next_step =
                "Remove the cause, and it is tried again. To withdraw it, set spec.replicaOf.cutOver to false";
            Problem::new(reason::CUTOVER_FAILED, format!("it has not cut over: {cause}"), next_step)
        });
    }
}
