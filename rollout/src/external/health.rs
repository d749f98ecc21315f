//! The health of an external database, as read from its pods' replies.

use std::collections::BTreeMap;

use redisop_api::problem::{Problem, Reason};

use crate::external::pod::ExternalPod;

/// The state of each member of a database, and the problems that block a rollout.
#[derive(Debug, Default)]
pub struct Health {
    /// By pod name. A pod that cannot be queried has no entry.
    pub members: BTreeMap<String, Standing>,
    pub troubles: Vec<Trouble>,
}

/// The state of one member of a database.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Standing {
    /// `role` and `state` are for display, in the database's own terms.
    pub role: String,
    pub state: String,
    /// The replication lag in bytes.
    pub lag: Option<u64>,
    pub is_primary: bool,
    /// Why the member could not take over as primary now. `None` if it could.
    pub unfit: Option<String>,
    /// True if the member does not work and is not recovering.
    pub is_broken: bool,
}

/// A problem, and how much of a rollout it blocks.
#[derive(Debug)]
pub struct Trouble {
    pub holds: Holds,
    pub problem: Problem,
}

/// What a problem blocks, from the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Holds {
    /// Blocks replacing working pods. A broken pod may still be replaced.
    WorkingPods,
    /// Blocks replacing any pod. The primary may still hand over.
    AllPods,
    Everything,
}

impl Health {
    /// Records a problem, and what it blocks.
    pub fn add(&mut self, holds: Holds, reason: Reason, message: String, next_step: &str) {
        self.troubles.push(Trouble { holds, problem: Problem::new(reason, message, next_step) });
    }

    /// Records that a pod cannot be queried, which blocks replacing any pod.
    pub fn add_unreachable(&mut self, pod: &ExternalPod, cause: &str) {
        let next_step = "If it lasts, check the set's annotations, or fix the pod and delete it yourself";
        self.add(Holds::AllPods, Reason::PodUnreachable, format!("{} cannot be asked: {cause}", pod.name), next_step);
    }

    /// Returns the first problem that blocks at least as much as `at_least`.
    pub fn holding(&self, at_least: Holds) -> Option<&Problem> {
        self.troubles.iter().find(|trouble| trouble.holds >= at_least).map(|trouble| &trouble.problem)
    }

    /// Returns the name of the primary's pod.
    pub fn leader(&self) -> Option<&str> {
        self.members.iter().find(|(_, standing)| standing.is_primary).map(|(name, _)| name.as_str())
    }

    /// Returns the pods that could take over as primary, the one with the least lag first.
    pub fn successors(&self) -> Vec<&str> {
        let is_fit = |(_, standing): &(&String, &Standing)| !standing.is_primary && standing.unfit.is_none();
        let mut fit: Vec<(&String, &Standing)> = self.members.iter().filter(is_fit).collect();
        fit.sort_by_key(|(_, standing)| standing.lag.unwrap_or(u64::MAX));
        fit.into_iter().map(|(name, _)| name.as_str()).collect()
    }

    /// Explains, replica by replica, why [`Self::successors`] is empty.
    pub fn why_no_successor(&self) -> String {
        let replicas = self.members.iter().filter(|(_, standing)| !standing.is_primary);
        let causes = replicas.filter_map(|(name, standing)| Some(format!("; {name} {}", standing.unfit.as_ref()?)));
        format!("no replica can take over{}", causes.collect::<String>())
    }
}
