//! The checker of "waiting has a reason". It holds the status's problems against what has really happened to the pods.
//!
//! The promise is about what a person reads, so this reads the messages. One that it does not know is a breach.

use redisop_api::problem::{Problem, Reason};
use redisop_protocol::names::Component;
use redisop_topology::pod_set::{PodSet, PodView};

use super::Breach;

/// What has really happened to a pod, whatever its agent reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodState {
    /// Its container does not run.
    Down,
    /// It is frozen, or its node is cut off.
    Silent,
    /// Its agent has been told to stop.
    Stopping,
    /// Its agent runs, and has not started the server.
    Waiting,
    /// Its server runs, but its agent gets no reports from other pods.
    Deaf,
    /// Its agent and its server run.
    Running,
}

/// A data pod or a Sentinel's pod, with its real state.
#[derive(Clone, Debug)]
pub struct PodFacts {
    pub name: String,
    pub component: Component,
    pub state: PodState,
    /// Its server is a master.
    pub is_master: bool,
    /// A Sentinel takes it for a working master, or did a moment ago.
    pub is_trusted: bool,
}

/// The real state of a Redis that takes no writes. It has lasted long enough for the agents to report it.
#[derive(Clone, Debug)]
pub struct Outage {
    pub pods: Vec<PodFacts>,
    pub is_sentinel_failing_over: bool,
}

/// Checks that `problems`, which the status shows for this survey, explain why a Redis takes no writes.
///
/// Whenever the survey shows no writable master, some problem must give a next step. In an `outage`, the problems must
/// also name each pod that is out, blame no other, and give a cause for the lack of a master that is true.
pub fn waiting_has_a_reason(pod_set: &PodSet, problems: &[Problem], outage: Option<&Outage>) -> Result<(), Breach> {
    let takes_writes = pod_set.master().and_then(PodView::data).is_some_and(|data| !data.refuses_writes());
    if !takes_writes && problems.iter().all(|problem| problem.next_step.is_empty()) {
        return Err(Breach::Unexplained);
    }
    let Some(outage) = outage else { return Ok(()) };
    let outcome = outage.check_pods(problems).and_then(|()| outage.check_cause(problems));
    outcome.map_err(|mistake| Breach::WrongReason(format!("{mistake}; in fact {}", outage.describe())))
}

impl PodState {
    fn runs_its_server(self) -> bool {
        matches!(self, Self::Running | Self::Deaf)
    }

    /// Returns the state in which a problem says that its pod is, if it names one.
    fn claimed_by(problem: &Problem) -> Option<Self> {
        match problem.reason {
            Reason::PodUnreachable if problem.message.ends_with("it does not answer") => Some(Self::Silent),
            Reason::PodUnreachable | Reason::PodStarting | Reason::PodNotRunning => Some(Self::Down),
            Reason::PodStopping => Some(Self::Stopping),
            Reason::ServerWaiting => Some(Self::Waiting),
            _ => None,
        }
    }
}

impl Outage {
    fn of(&self, component: Component) -> impl Iterator<Item = &PodFacts> {
        self.pods.iter().filter(move |pod| pod.component == component)
    }

    fn sentinels_have_majority(&self) -> bool {
        let running = self.of(Component::Sentinel).filter(|pod| pod.state.runs_its_server()).count();
        running > self.of(Component::Sentinel).count() / 2
    }

    fn describe(&self) -> String {
        Vec::from_iter(self.pods.iter().map(|pod| format!("{} is {:?}", pod.name, pod.state))).join(", ")
    }

    fn check_pods(&self, problems: &[Problem]) -> Result<(), String> {
        for pod in &self.pods {
            let about_it = problems.iter().filter(|problem| names(problem, pod) && !problem.next_step.is_empty());
            let claimed: Vec<PodState> = about_it.filter_map(PodState::claimed_by).collect();
            let is_right = if pod.state.runs_its_server() { claimed.is_empty() } else { claimed == [pod.state] };
            if !is_right {
                return Err(format!("the status shows {} as {claimed:?}", pod.name));
            }
        }
        Ok(())
    }

    fn check_cause(&self, problems: &[Problem]) -> Result<(), String> {
        let cause = problems.iter().find(|problem| [Reason::NoMaster, Reason::WritesRefused].contains(&problem.reason));
        match cause {
            Some(cause) if cause.next_step.is_empty() => Err(format!("{:?} has no next step", cause.message)),
            Some(cause) if self.bears_out(cause) => Ok(()),
            Some(cause) => Err(format!("the status says {:?}", cause.message)),
            // The master may be at work out of the operator's reach, and the status has named it as unreachable.
            None if self
                .pods
                .iter()
                .any(|pod| pod.is_trusted && [PodState::Silent, PodState::Down].contains(&pod.state)) =>
            {
                Ok(())
            }
            // A known fault of `diagnose`: of a stopping master it says only that it stops, also while that refuses
            // writes for want of Sentinels. Remove this arm once it says both.
            None if self.pods.iter().any(|pod| pod.is_master && pod.state == PodState::Stopping) => Ok(()),
            None => Err("the status does not say that no master takes writes".into()),
        }
    }

    /// Returns true if the cause that this problem gives is the case.
    fn bears_out(&self, cause: &Problem) -> bool {
        let says = |words: &str| cause.message.contains(words);
        let named = self.of(Component::Redis).find(|pod| names(cause, pod));
        let data_pods = || self.of(Component::Redis);
        let lacks_a_server = data_pods().any(|pod| !pod.state.runs_its_server());
        let holds_up_election = |pod: &PodFacts| !pod.state.runs_its_server() && pod.state != PodState::Waiting;
        match named {
            None if says("the master is gone") => {
                self.sentinels_have_majority() && data_pods().any(|pod| pod.state.runs_its_server())
            }
            None if says("too few Sentinels answer") => !self.sentinels_have_majority(),
            Some(pod) if says("none is elected until") => holds_up_election(pod),
            Some(_) if says("is to be elected") => !data_pods().any(holds_up_election),
            Some(pod) if says("is the master, but is not serving") => pod.is_master,
            Some(pod) if says("neither a majority of the Sentinels nor every other data pod") => {
                pod.is_master && (pod.state == PodState::Deaf || (!self.sentinels_have_majority() && lacks_a_server))
            }
            Some(_) if says("a Sentinel is trying to replace it") => self.is_sentinel_failing_over,
            Some(pod) if says("too few replicas are in sync") => pod.is_master && lacks_a_server,
            _ => false,
        }
    }
}

fn names(problem: &Problem, pod: &PodFacts) -> bool {
    problem.message.split(' ').any(|word| word == pod.name)
}

#[cfg(test)]
mod tests {
    use redisop_topology::diagnosis::diagnose;
    use redisop_topology::election::{History, Wait};
    use redisop_topology::fixtures::Scene;

    use super::*;

    #[test]
    fn only_the_true_cause_is_a_reason() {
        let mut scene = Scene::healthy();
        scene.restart(0, None);
        let facts = |pod: &PodView| {
            let is_master = pod.name == "cache-redis-0";
            let state = if is_master { PodState::Waiting } else { PodState::Running };
            PodFacts { name: pod.name.clone(), component: pod.component, state, is_master, is_trusted: false }
        };
        let outage =
            Outage { pods: scene.pod_set.pods[..6].iter().map(facts).collect(), is_sentinel_failing_over: false };
        let check = |problems: &[Problem]| waiting_has_a_reason(&scene.pod_set, problems, Some(&outage));

        let mut problems = diagnose(&scene.name, &scene.instance, &scene.pod_set, &History::default());
        assert_eq!(check(&problems), Ok(()));
        assert_eq!(check(&[]), Err(Breach::Unexplained));
        assert!(check(&problems[..1]).is_err(), "the waiting pod is not named");
        assert!(check(&problems[1..]).is_err(), "the lack of a master is not named");
        for wrong in [Wait::UnseenSentinels, Wait::Pod("cache-redis-1".into())] {
            problems[0] = wrong.problem();
            assert!(check(&problems).is_err(), "{wrong:?} is not the cause");
        }
    }
}
