//! A Redis as the rollout engine sees it.

use redisop_api::names::Component;
use redisop_api::redis::Problem;
use redisop_topology::survey::PodView;

use super::status::{are_workloads_current, is_outdated};
use crate::redis::observe::Observation;
use crate::rollout::{Driver, Member};

pub struct RedisDriver<'a> {
    pub seen: &'a Observation,
    /// Everything that keeps the instance from being ready.
    pub problems: &'a [Problem],
    pub is_applying: bool,
    /// The uids of the pods that must go.
    pub marked: &'a [String],
}

impl Driver for RedisDriver<'_> {
    fn members(&self) -> Vec<Member> {
        let master = self.seen.survey.presumed_master().map(|pod| &pod.name);
        let member = |pod: &PodView| {
            // With a master to follow, a server that still waits to start has been refused something.
            let is_refused = master.is_some() && pod.data().is_some_and(|data| data.server.is_waiting());
            let is_broken = is_refused || (pod.report().is_none() && pod.trouble.is_some());
            Member {
                name: pod.name.clone(),
                // A pod that a bad template has broken goes again once the template is mended.
                must_go: self.marked.contains(&pod.uid) || (is_broken && is_outdated(self.seen, pod)),
                leads: master == Some(&pod.name),
                is_stopping: pod.is_stopping(),
                is_broken,
            }
        };
        let mut members = vec![];
        // The data pods go first, while the Sentinels that vote on the handover are undisturbed.
        for component in Component::ALL {
            let is_its_turn = !members.iter().any(|member: &Member| member.must_go);
            let of_component = self.seen.survey.of(component).map(member);
            members.extend(
                of_component
                    .map(|member| Member { must_go: member.must_go && (is_its_turn || member.is_broken), ..member }),
            );
        }
        members
    }

    fn gate(&self) -> Result<(), String> {
        match self.problems.first() {
            Some(problem) => Err(problem.message.clone()),
            // A pod that is replaced now could get the template from before.
            None if self.is_applying || !are_workloads_current(self.seen) => {
                Err("changes to its objects are taking effect".into())
            }
            None => Ok(()),
        }
    }

    fn can_repair(&self, member: &Member) -> bool {
        let holds_data = self.seen.survey.named(&member.name).is_some_and(|pod| pod.component == Component::Redis);
        let is_current = !self.is_applying && self.seen.faults.is_empty();
        is_current && (!holds_data || self.seen.instance.storage.is_some() || self.seen.survey.master().is_some())
    }

    fn has_successor(&self) -> bool {
        self.seen.instance.data.count > 1
    }
}
