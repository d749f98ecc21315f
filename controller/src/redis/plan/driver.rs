//! Presents a Redis instance to the rollout engine, and decides which pods are safe to replace.

use redisop_api::redis::replacement_refusal;
use redisop_protocol::names::Component;
use redisop_protocol::process::Process;
use redisop_protocol::report::{DataReport, Unreachable};
use redisop_rollout::engine::{Driver, Member};
use redisop_rollout::wait::Wait;
use redisop_topology::diagnosis::rollout_blockers;
use redisop_topology::pod_set::PodView;

use super::staleness::{are_current, is_outdated, settings_lag, unsaved};
use super::{Circumstances, volumes};
use crate::objects::{Kind, Object, ObjectKey};
use crate::permits::Permit;
use crate::plan::{Action, PodId};
use crate::redis::observation::Observation;

pub(super) struct RedisDriver<'a> {
    pub seen: &'a Observation,
    pub circumstances: &'a Circumstances<'a>,
    /// The uids of the pods that must go.
    pub going: Vec<&'a str>,
}

/// Returns why replacing this pod under the current spec would lose data, or `None` if it may be replaced.
pub fn last_copy(seen: &Observation, pod: &PodView) -> Option<String> {
    if pod.component != Component::Redis || holds_nothing(seen, pod) {
        return None;
    }
    let is_only_copy = seen.instance.data.count == 1 && !seen.instance.accepts_data_loss;
    let obstacle = volumes::lost_with(seen, pod).filter(|_| is_only_copy).or_else(|| too_little_memory(seen, pod));
    replacement_refusal(&seen.instance).or(obstacle.map(|obstacle| obstacle.to_string()))
}

/// Returns the reason to wait if the spec lowers the memory limit so far that the pod's replacement could not load the data.
pub fn too_little_memory(seen: &Observation, pod: &PodView) -> Option<Wait> {
    let limit = seen
        .instance
        .data
        .memory_limit()
        .filter(|limit| *limit > 0 && pod.memory.limit.is_none_or(|own| *limit < own))?;
    // An eighth of the limit is left for the allocator's overhead and the agent.
    (pod.data()?.info()?.used_memory > limit / 8 * 7).then_some(Wait::TooLittleMemory)
}

/// Returns the reason to wait if the API server would not admit the pod that replaces this one.
pub fn refused_successor(seen: &Observation, pod: &PodView) -> Option<Wait> {
    let refusal = seen.successor_refusals.get(&pod.component)?;
    Some(Wait::RefusedSuccessor { pod: pod.name.clone(), refusal: refusal.clone() })
}

/// Returns the action that removes the pod, so that its StatefulSet or Deployment replaces it.
pub fn replacement(seen: &Observation, pod: &PodView) -> Action {
    let id = PodId { name: pod.name.clone(), uid: pod.uid.clone() };
    if is_evicted(seen, pod) { Action::Evict(id) } else { Action::Delete(vec![id]) }
}

/// Returns true if the pod is to be evicted instead of deleted. An eviction goes through the PDB, which keeps a drain
/// from taking another pod at the same moment.
fn is_evicted(seen: &Observation, pod: &PodView) -> bool {
    let lets_one_go =
        seen.instance.pods(pod.component).is_some_and(|pods| pods.pdb.is_some_and(|pdb| pdb.lets_go(pods.count) > 0));
    lets_one_go && !seen.pods().is_broken(pod)
}

/// Returns the reason to wait if the pod's PDB would refuse its eviction now.
pub fn exhausted_pdb(seen: &Observation, pod: &PodView) -> Option<Wait> {
    let key = ObjectKey::new(Kind::PodDisruptionBudget, seen.name.group(pod.component, pod.shard));
    let Object::PodDisruptionBudget(pdb) = &**seen.stored.get(&key)? else { return None };
    let is_spent = pdb.status.as_ref()?.disruptions_allowed == 0;
    (is_spent && is_evicted(seen, pod)).then_some(Wait::ExhaustedPdb(key.name))
}

/// Returns true if the agent reports not ready, refuses connections, or has no IP. The pod's readiness alone proves
/// nothing: the fault may be in a sidecar, or in the network between the pod and us.
pub fn is_known_to_serve_nothing(pod: &PodView) -> bool {
    match &pod.answer {
        Ok(report) => !report.ready,
        Err(reason) => pod.ip.is_none() || *reason == Unreachable::Refused,
    }
}

/// Returns true if the server does not answer, and has neither synced nor taken a write since it was started.
fn hangs_at_start(data: &DataReport) -> bool {
    data.server == Process::Silent && !data.synced && !data.load.is_busy
}

fn holds_nothing(seen: &Observation, pod: &PodView) -> bool {
    match pod.data() {
        _ if seen.pods().only_follows(pod) => true,
        Some(data) if data.server.is_waiting() && data.disk.fetched.is_some() && seen.name.kind.is_redis() => true,
        Some(data) if hangs_at_start(data) => {
            data.position.is_none() || (seen.instance.data.count == 1 && seen.instance.storage.is_none())
        }
        Some(data) => data.server.is_waiting() && data.position.is_none(),
        None => {
            let has_had_a_master =
                seen.history.recorded_epoch > 0 || seen.pod_set.peer_reports().named_master().is_some();
            !(pod.has_run && has_had_a_master) && is_known_to_serve_nothing(pod) && seen.instance.storage.is_none()
        }
    }
}

impl RedisDriver<'_> {
    fn pods(&self) -> impl Iterator<Item = &PodView> {
        self.seen.pod_set.pods.iter().filter(|pod| !pod.is_draining_proxy())
    }

    fn must_go(&self, pod: &PodView) -> bool {
        self.going.contains(&&*pod.uid)
    }

    fn are_all_others_ready(&self, pod: &PodView) -> bool {
        let (pod_set, instance) = (&self.seen.pod_set, &self.seen.instance);
        let are_present =
            Component::ALL.into_iter().all(|each| pod_set.of(each).count() >= instance.total(each) as usize);
        are_present && pod_set.pods.iter().all(|other| other.uid == pod.uid || (other.ready && !other.is_stopping()))
    }

    /// Returns true if the template that would replace this pod has already failed in another pod.
    fn would_be_spoilt(&self, pod: &PodView) -> bool {
        let has_failed = |other: &PodView| other.trouble.is_some() && !is_outdated(self.seen, other);
        pod.has_run && is_outdated(self.seen, pod) && self.seen.pod_set.of(pod.component).any(has_failed)
    }
}

impl Driver for RedisDriver<'_> {
    fn members(&self) -> Vec<Member> {
        self.pods().map(|pod| self.seen.pods().member(pod, self.must_go(pod))).collect()
    }

    fn gate(&self) -> Result<(), Wait> {
        let Observation { name, instance, pod_set, history, .. } = self.seen;
        let is_over = !self.pods().any(|pod| self.must_go(pod));
        let problem = match self.circumstances.object_problems.first() {
            Some(problem) => Some(problem.clone()),
            None if is_over => self.circumstances.problems.iter().find(|each| each.reason.blocks_rollout()).cloned(),
            None => rollout_blockers(name, instance, pod_set, history).into_iter().next(),
        };
        let is_settled = self.circumstances.is_settled && are_current(self.seen, Kind::Deployment);
        let reason = problem
            .map(Wait::Problem)
            .or_else(|| self.seen.is_moving_slots().then_some(Wait::MovingSlots))
            .or_else(|| (!is_settled).then_some(Wait::Applying))
            .or_else(|| self.pods().find_map(|pod| settings_lag(self.seen, pod)))
            .or_else(|| unsaved(self.seen).filter(|_| instance.data.count == 1 && !is_over))
            .or_else(|| (self.seen.permit == Permit::Taken && !is_over).then_some(Wait::NoPermit));
        reason.map_or(Ok(()), Err)
    }

    fn can_repair(&self, member: &Member) -> bool {
        let (seen, instance) = (self.seen, &self.seen.instance);
        let Some(pod) = seen.pod_set.named(&member.name) else { return false };
        let is_idle = is_known_to_serve_nothing(pod) || seen.pods().only_follows(pod);
        let own_epoch = pod.data().and_then(|data| data.position).map_or(0, |position| position.epoch);
        let has_better_copy =
            seen.pod_set.group(pod.shard).peer_reports().master().is_some_and(|master| master.epoch >= own_epoch);
        let may_be_only_busy = pod.data().is_some_and(|data| data.master_epoch.is_some() && !hangs_at_start(data));
        let is_expendable =
            (instance.is_durable() && volumes::lost_with(seen, pod).is_none()) || instance.accepts_data_loss;
        let loses_nothing = pod.component != Component::Redis
            || has_better_copy
            || holds_nothing(seen, pod)
            || (is_idle && is_expendable && !may_be_only_busy);
        self.circumstances.is_settled
            && loses_nothing
            && (is_idle || self.are_all_others_ready(pod))
            && !self.would_be_spoilt(pod)
    }

    fn has_successor(&self) -> bool {
        self.seen.instance.data.count > 1
    }
}
