//! A Redis as the rollout engine sees it.

use redisop_api::names::Component;
use redisop_api::operation::Restart;
use redisop_api::redis::{Problem, is_append_only};
use redisop_topology::report::{Process, Unreachable};
use redisop_topology::survey::PodView;

use super::status::{are_workloads_current, is_outdated};
use crate::redis::observe::Observation;
use crate::rollout::{Driver, Member};

pub struct RedisDriver<'a> {
    pub seen: &'a Observation,
    /// Everything that keeps the instance from being ready.
    pub problems: &'a [Problem],
    pub is_applying: bool,
    pub restart: &'a Restart,
    /// The uids of the pods that must go.
    pub marked: &'a [String],
}

/// Whether a data pod leaves its data behind when it stops. `appendonly` cannot change on a claim, but `save` can, and
/// an outdated server may run without it.
pub fn keeps_its_data(seen: &Observation, pod: &PodView) -> bool {
    let instance = &seen.instance;
    instance.storage.is_some()
        && (is_append_only(&instance.config) || (instance.writes_files() && !is_outdated(seen, pod)))
}

fn is_catching_up(pod: &PodView) -> bool {
    pod.data().is_some_and(|data| {
        data.server == Process::Starting || data.info().is_some_and(|info| info.loading || !data.synced)
    })
}

/// A pod that is not ready may still work: the fault may be a sidecar's, or lie between it and us.
fn is_known_to_serve_nothing(pod: &PodView) -> bool {
    match &pod.answer {
        Ok(report) => !report.ready,
        Err(reason) => pod.ip.is_none() || *reason == Unreachable::Refused,
    }
}

impl RedisDriver<'_> {
    /// A pod that is replaced before then could get the template from before.
    fn is_settled(&self) -> bool {
        !self.is_applying && self.seen.faults.is_empty() && are_workloads_current(self.seen)
    }

    fn are_all_others_ready(&self, pod: &PodView) -> bool {
        let (survey, instance) = (&self.seen.survey, &self.seen.instance);
        let are_present =
            Component::ALL.into_iter().all(|each| survey.of(each).count() >= instance.count(each) as usize);
        are_present && survey.pods.iter().all(|other| other.uid == pod.uid || (other.ready && !other.is_stopping()))
    }
}

impl Driver for RedisDriver<'_> {
    fn members(&self) -> Vec<Member> {
        let master = self.seen.survey.presumed_master().map(|pod| &pod.name);
        let mut members: Vec<Member> = vec![];
        // The data pods go first, while the Sentinels that vote on the handover are undisturbed.
        for component in Component::ALL {
            let is_its_turn = !members.iter().any(|member| member.must_go);
            members.extend(self.seen.survey.of(component).map(|pod| {
                let is_broken = !pod.ready && !is_catching_up(pod);
                // A pod that a bad template has broken goes again once the template is mended.
                let can_be_mended =
                    is_broken && self.restart.covers(&pod.name, component) && is_outdated(self.seen, pod);
                Member {
                    name: pod.name.clone(),
                    must_go: (self.marked.contains(&pod.uid) && (is_its_turn || is_broken)) || can_be_mended,
                    leads: master == Some(&pod.name),
                    is_stopping: pod.is_stopping(),
                    is_broken,
                }
            }));
        }
        members
    }

    fn gate(&self) -> Result<(), String> {
        match self.problems.first() {
            Some(problem) => Err(problem.message.clone()),
            None if !self.is_settled() => Err("changes to its objects are taking effect".into()),
            None => Ok(()),
        }
    }

    fn can_repair(&self, member: &Member) -> bool {
        let Some(pod) = self.seen.survey.named(&member.name) else { return false };
        let is_idle = is_known_to_serve_nothing(pod);
        let own_epoch = pod.data().and_then(|data| data.position).map_or(0, |position| position.epoch);
        let has_better_copy = self.seen.survey.picture().master().is_some_and(|master| master.epoch >= own_epoch);
        let loses_nothing =
            pod.component != Component::Redis || has_better_copy || (is_idle && keeps_its_data(self.seen, pod));
        self.is_settled() && loses_nothing && (is_idle || self.are_all_others_ready(pod))
    }

    fn has_successor(&self) -> bool {
        self.seen.instance.data.count > 1
    }
}
