//! What a database makes of its pods' replies.

use std::collections::BTreeMap;

use redisop_api::problem::{Problem, Reason};

use crate::external::pod::ExternalPod;

#[derive(Debug, Default)]
pub struct Health {
    /// By pod. One that cannot be asked has none.
    pub members: BTreeMap<String, Standing>,
    pub troubles: Vec<Trouble>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Standing {
    /// These two are for people, in the database's words.
    pub role: String,
    pub state: String,
    /// In bytes.
    pub lag: Option<u64>,
    pub is_primary: bool,
    /// Why it could not take over now.
    pub unfit: Option<String>,
    /// It does not work, and is not on its way to.
    pub is_broken: bool,
}

#[derive(Debug)]
pub struct Trouble {
    pub holds: Holds,
    pub problem: Problem,
}

/// What a trouble holds back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Holds {
    /// A broken pod may still be replaced.
    WorkingPods,
    /// The leader may still hand over.
    AllPods,
    Everything,
}

impl Health {
    pub fn add(&mut self, holds: Holds, reason: Reason, message: String, next_step: &str) {
        self.troubles.push(Trouble { holds, problem: Problem::new(reason, message, next_step) });
    }

    pub fn add_unreachable(&mut self, pod: &ExternalPod, cause: &str) {
        let next_step = "If it lasts, check the set's annotations, or mend the pod and delete it yourself";
        self.add(Holds::AllPods, Reason::PodUnreachable, format!("{} cannot be asked: {cause}", pod.name), next_step);
    }

    /// The first problem that holds back at least so much.
    pub fn holding(&self, at_least: Holds) -> Option<&Problem> {
        self.troubles.iter().find(|trouble| trouble.holds >= at_least).map(|trouble| &trouble.problem)
    }

    pub fn leader(&self) -> Option<&str> {
        self.members.iter().find(|(_, standing)| standing.is_primary).map(|(name, _)| name.as_str())
    }

    /// Those that could take over, from the least lag up.
    pub fn successors(&self) -> Vec<&str> {
        let is_fit = |(_, standing): &(&String, &Standing)| !standing.is_primary && standing.unfit.is_none();
        let mut fit: Vec<(&String, &Standing)> = self.members.iter().filter(is_fit).collect();
        fit.sort_by_key(|(_, standing)| standing.lag.unwrap_or(u64::MAX));
        fit.into_iter().map(|(name, _)| name.as_str()).collect()
    }

    /// For when there are no [`Self::successors`].
    pub fn why_no_successor(&self) -> String {
        let replicas = self.members.iter().filter(|(_, standing)| !standing.is_primary);
        let causes = replicas.filter_map(|(name, standing)| Some(format!("; {name} {}", standing.unfit.as_ref()?)));
        format!("no replica can take over{}", causes.collect::<String>())
    }
}
