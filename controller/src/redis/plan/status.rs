//! The resource's status, and the events that mark its changes.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use redisop_api::names::{Component, selector_text};
use redisop_api::redis::{AVAILABLE, Accepted, Problem, READY, ROLLOUT_PENDING, RedisStatus, newest_led, reason};
use redisop_topology::survey::PodView;

use crate::conditions::Conditions;
use crate::objects::{Kind, Slot};
use crate::redis::observe::Observation;

#[derive(Debug, PartialEq, Eq)]
pub struct Notice {
    pub is_warning: bool,
    pub reason: String,
    pub note: String,
    /// The pod that it is about.
    pub pod: Option<String>,
}

/// The status to write, or `None` if the stored one says the same.
pub fn next(seen: &Observation, problems: Vec<Problem>, has_just_applied: bool, now: Timestamp) -> Option<RedisStatus> {
    let before = seen.redis.status.clone().unwrap_or_default();
    let generation = seen.redis.metadata.generation;
    let conditions = Conditions { before: &before.conditions, generation, now };
    let master = seen.survey.presumed_master().map(|pod| pod.name.clone());

    let ready = match (problems.first(), &master) {
        (Some(problem), _) => conditions.make(READY, false, &problem.reason, &problem.message),
        // What was observed is from before the change, so it says nothing about the new spec.
        (None, _) if has_just_applied || !are_workloads_current(seen) => {
            conditions.make(READY, false, "Applying", "changes to its objects are taking effect")
        }
        (None, Some(_)) => conditions.make(READY, true, "Healthy", "every pod is in its place"),
        (None, None) => conditions.make(READY, false, "Stopped", "spec.replicas is 0"),
    };
    let available = match &master {
        Some(master) => conditions.make(AVAILABLE, true, "HasMaster", format!("{master} leads")),
        None => conditions.make(AVAILABLE, false, "NoMaster", "no pod takes writes"),
    };
    let rollout = match outdated_pods(seen).join(", ") {
        pods if pods.is_empty() => {
            conditions.make(ROLLOUT_PENDING, false, "UpToDate", "every pod runs the current template")
        }
        pods => {
            let message = format!(
                "an older template runs in {pods}; replace them with: kubectl redisop restart -n {} {}",
                seen.name.namespace, seen.name.name
            );
            conditions.make(ROLLOUT_PENDING, true, "TemplateChanged", message)
        }
    };

    let ready_pods =
        |component: Component| seen.survey.of(component).filter(|pod| pod.ready && !pod.terminating).count();
    let epoch = seen.survey.picture().leader().and_then(|leader| i64::try_from(leader.epoch).ok());
    let leading = seen.survey.presumed_master().and_then(|pod| Some(pod.data()?.info()?.version.as_str()));
    let status = RedisStatus {
        led_version: newest_led(before.led_version.as_deref(), leading).map(str::to_owned),
        accepted: seen.faults.is_empty().then(|| Accepted::of(&seen.instance)).or_else(|| before.accepted.clone()),
        observed_generation: generation,
        conditions: vec![ready, available, rollout],
        master,
        epoch: epoch.max(before.epoch),
        replicas: seen.survey.of(Component::Redis).count().try_into().ok(),
        ready_replicas: ready_pods(Component::Redis).try_into().ok(),
        ready_sentinels: ready_pods(Component::Sentinel).try_into().ok(),
        selector: Some(selector_text(&seen.name.component_selector(Component::Redis))),
        problems,
        updated_at: before.updated_at.clone(),
    };
    (status != before).then_some(RedisStatus { updated_at: Some(Time(now)), ..status })
}

/// Whether Kubernetes' own controllers have caught up with what we applied.
pub(super) fn are_workloads_current(seen: &Observation) -> bool {
    seen.stored.iter().filter(|(slot, _)| slot.kind.runs_pods()).all(|(slot, workload)| {
        let status = &workload.data["status"];
        let has_rolled = slot.kind != Kind::Deployment || status["updatedReplicas"] == status["replicas"];
        status["observedGeneration"].as_i64() == workload.metadata.generation && has_rolled
    })
}

fn outdated_pods(seen: &Observation) -> Vec<&str> {
    seen.survey.pods.iter().filter(|pod| is_outdated(seen, pod)).map(|pod| &*pod.name).collect()
}

pub(super) fn is_outdated(seen: &Observation, pod: &PodView) -> bool {
    let set = seen.stored.get(&Slot::new(Kind::StatefulSet, seen.name.of(pod.component)));
    let latest = set.and_then(|set| set.data["status"]["updateRevision"].as_str());
    latest.is_some_and(|latest| pod.revision.as_deref() != Some(latest))
}

pub fn notices(before: &RedisStatus, after: &RedisStatus) -> Vec<Notice> {
    let notice = |is_warning: bool, reason: &str, note: &str| Notice {
        is_warning,
        reason: reason.into(),
        note: note.into(),
        pod: None,
    };
    let mut notices = vec![];
    if let Some(master) = after.master.as_ref().filter(|_| after.master != before.master) {
        notices
            .push(Notice { pod: Some(master.clone()), ..notice(false, "MasterChanged", &format!("{master} leads")) });
    }
    for problem in after.problems.iter().filter(|problem| !before.problems.contains(problem)) {
        if reason::CONTROLLERS_OWN.contains(&&*problem.reason) {
            notices.push(notice(true, &problem.reason, &problem.message));
        }
    }
    for (kind, reason) in [(READY, "Ready"), (ROLLOUT_PENDING, "RolloutPending")] {
        if let Some(condition) = after.condition(kind).filter(|_| after.is(kind) && !before.is(kind)) {
            notices.push(notice(false, reason, &condition.message));
        }
    }
    notices
}
