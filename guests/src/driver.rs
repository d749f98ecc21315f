//! The rollout engine's driver for any guest.

use std::collections::BTreeSet;

use redisop_api::duration;
use redisop_topology::rollout::{Driver, Member, Tenure};

use crate::health::{Health, Holds};
use crate::pod::GuestPod;
use crate::set::Guest;

pub struct GuestDriver<'a> {
    pub guest: &'a Guest,
    pub health: &'a Health,
    /// The names of the pods that must go.
    pub going: BTreeSet<&'a str>,
    /// The names of the pods on retiring nodes.
    pub retiring: BTreeSet<&'a str>,
    /// Whether there has been no trouble for the settling time.
    pub has_settled: bool,
}

impl Driver for GuestDriver<'_> {
    fn members(&self) -> Vec<Member> {
        let may_hand_over = self.health.holding(Holds::Everything).is_none();
        let successors = self.health.successors();
        let member = |pod: &GuestPod| {
            let (name, standing) = (pod.name.as_str(), self.health.members.get(&pod.name));
            Member {
                name: name.to_owned(),
                must_go: self.going.contains(name),
                leads: standing.is_some_and(|standing| standing.leads),
                tenure: if self.retiring.contains(name) { Tenure::Retiring } else { Tenure::Staying },
                is_in_sync: may_hand_over && successors.contains(&name),
                is_stopping: pod.is_stopping,
                is_broken: standing.is_some_and(|standing| standing.is_broken),
                ..Member::default()
            }
        };
        self.guest.pods.iter().map(member).collect()
    }

    fn gate(&self) -> Result<(), String> {
        match self.health.holding(Holds::WorkingPods) {
            Some(problem) => Err(problem.message.clone()),
            None if self.has_settled => Ok(()),
            None => Err(format!("all must stay well for {}", duration::format(self.guest.settings.settling_time))),
        }
    }

    fn can_repair(&self, _: &Member) -> bool {
        self.health.holding(Holds::AllPods).is_none()
    }

    /// A leader whose replicas cannot take over stays, where a lone one has no choice.
    fn has_successor(&self) -> bool {
        self.guest.pods.len() > 1
    }
}
