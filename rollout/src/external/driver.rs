//! The rollout engine's driver for any external StatefulSet.

use std::collections::BTreeSet;

use crate::engine::{Driver, Member, Tenure};
use crate::external::health::{Health, Holds};
use crate::external::pod::ExternalPod;
use crate::external::set::ExternalSet;
use crate::wait::Wait;

/// Presents one observation of an external StatefulSet to the engine.
pub struct ExternalDriver<'a> {
    pub external: &'a ExternalSet,
    pub health: &'a Health,
    /// The names of the pods that must be replaced.
    pub going: BTreeSet<&'a str>,
    /// The names of the pods on retiring nodes.
    pub retiring: BTreeSet<&'a str>,
    /// Whether there has been no trouble for the settling time.
    pub has_settled: bool,
}

impl Driver for ExternalDriver<'_> {
    fn members(&self) -> Vec<Member> {
        let may_hand_over = self.health.holding(Holds::Everything).is_none();
        let successors = self.health.successors();
        let member = |pod: &ExternalPod| {
            let (name, standing) = (pod.name.as_str(), self.health.members.get(&pod.name));
            Member {
                name: name.to_owned(),
                must_go: self.going.contains(name),
                is_primary: standing.is_some_and(|standing| standing.is_primary),
                tenure: if self.retiring.contains(name) { Tenure::Retiring } else { Tenure::Staying },
                is_in_sync: may_hand_over && successors.contains(&name),
                is_stopping: pod.is_stopping,
                is_broken: standing.is_some_and(|standing| standing.is_broken),
                ..Member::default()
            }
        };
        self.external.pods.iter().map(member).collect()
    }

    fn gate(&self) -> Result<(), Wait> {
        match self.health.holding(Holds::WorkingPods) {
            Some(problem) => Err(Wait::Problem(problem.clone())),
            None if self.has_settled => Ok(()),
            None => Err(Wait::Settling(self.external.settings.settling_time)),
        }
    }

    fn can_repair(&self, _: &Member) -> bool {
        self.health.holding(Holds::AllPods).is_none()
    }

    /// True for any set of several pods: a primary whose replicas cannot take over is kept running. A lone primary can
    /// only be replaced without a handover.
    fn has_successor(&self) -> bool {
        self.external.pods.len() > 1
    }
}
