//! The resource's status, and the events that mark its changes.

use jiff::Timestamp;
use redisop_api::cluster::{RedisClusterStatus, ShardingStatus};
use redisop_api::conditions::Conditions;
use redisop_api::problem::{Problem, Reason};
use redisop_api::redis::{
    AVAILABLE, Accepted, BACKED_UP, CommonStatus, READY, ROLLOUT_PENDING, RedisStatus, SiteStanding,
};
use redisop_api::target::InstanceStatus;
use redisop_protocol::history::MasterChange;
use redisop_protocol::names::{Component, selector_text};
use redisop_protocol::site::first_epoch;
use redisop_protocol::version::newest_master_version;
use redisop_rollout::wait::Wait;
use redisop_topology::history;

use super::rollout::Progress;
use super::staleness::{are_workloads_current, lags_in_settings};
use super::{Decisions, ObjectChanges, volumes};
use crate::events::Notice;
use crate::permits::{Permit, PermitUse};
use crate::redis::external::{self, Addresses};
use crate::redis::observation::Observation;

/// The reason of the `RolloutPending` condition while the instance holds a rollout permit.
const ROLLING: &str = "Rolling";
const HELD: &str = "Held";
const STANDBY: &str = "Standby";

/// Returns true if the status says that the instance holds a rollout permit.
pub fn is_rolling(status: &CommonStatus) -> bool {
    status.condition(ROLLOUT_PENDING).is_some_and(|condition| condition.reason == ROLLING)
}

/// Returns the status after the decisions are carried out. The caller sets `updated_at`.
pub fn next(seen: &Observation, decisions: &Decisions, failures: &[Problem], now: Timestamp) -> InstanceStatus {
    let problems = [failures, &decisions.problems].concat();
    let before = &seen.status;
    let generation = seen.metadata.generation;
    let conditions = Conditions { before: &before.conditions, generation, now };
    let master = seen.pod_set.presumed_master().map(|pod| pod.name.clone());

    let has_permit =
        decisions.permit == PermitUse::Take || (decisions.permit == PermitUse::Keep && seen.permit == Permit::Held);
    let rollout = match &decisions.rollout.progress {
        Progress::Held(why) => conditions.make(ROLLOUT_PENDING, true, HELD, why),
        Progress::Due(what) | Progress::Settling(what) if has_permit => {
            conditions.make(ROLLOUT_PENDING, true, ROLLING, what)
        }
        Progress::Due(what) => conditions.make(ROLLOUT_PENDING, true, "Waiting", what),
        Progress::Idle | Progress::Settling(_) => {
            conditions.make(ROLLOUT_PENDING, false, "UpToDate", "every pod is as specified")
        }
    };
    let is_under_way = rollout.status == "True" && rollout.reason != HELD;
    let is_taking_settings = !seen.instance.paused && seen.pod_set.pods.iter().any(|pod| lags_in_settings(seen, pod));
    // The status is written after each step, so Ready must turn false before the first pod is removed.
    let awaits_restart = !seen.instance.paused && seen.operations.iter().any(|each| each.spec.restart.is_some());
    let is_changing = decisions.objects != ObjectChanges::default()
        || !decisions.pvcs_to_grow.is_empty()
        || decisions.requests.is_open()
        || seen.access.is_changing
        || seen.access.holds_pods;
    let ready = match (problems.first(), &master) {
        (Some(problem), _) => conditions.make(READY, false, problem.reason, &problem.message),
        // What was observed is from before the change, so it says nothing about the new spec.
        (None, _) if is_changing || is_taking_settings || !are_workloads_current(seen) => {
            conditions.make(READY, false, "Applying", Wait::Applying.to_string())
        }
        (None, _) if is_under_way => conditions.make(READY, false, ROLLING, &rollout.message),
        (None, _) if awaits_restart => conditions.make(READY, false, ROLLING, "a requested restart has not ended"),
        (None, _) if let Some(left) = decisions.sharding.status.slots_to_move.filter(|_| !seen.instance.paused) => {
            conditions.make(READY, false, "Resharding", format!("{left} slots are left to move"))
        }
        (None, None) if seen.is_standby() && seen.instance.data.count > 0 => {
            conditions.make(READY, true, STANDBY, "every data pod follows the other site")
        }
        (None, Some(_)) => conditions.make(READY, true, "Healthy", "every pod is in its place"),
        (None, None) if !seen.name.kind.is_redis() => conditions.make(READY, false, "Stopped", "spec.stopped is true"),
        (None, None) => conditions.make(READY, false, "Stopped", "spec.replicas is 0"),
    };
    let available = match &master {
        _ if decisions.sharding.serves_every_slot => {
            conditions.make(AVAILABLE, true, "AllSlotsServed", "every slot is served")
        }
        _ if !seen.name.kind.is_redis() => {
            conditions.make(AVAILABLE, false, Reason::SlotsNotServed, "some slots are not served")
        }
        Some(master) => conditions.make(AVAILABLE, true, "HasMaster", format!("{master} is the master")),
        None if seen.is_standby() => conditions.make(AVAILABLE, false, STANDBY, "the other site takes the writes"),
        None => conditions.make(AVAILABLE, false, "NoMaster", "no pod takes writes"),
    };

    // BackedUp is separate from Ready, since an instance whose backups fail still serves as specified.
    let record = &decisions.backup_record;
    let backed_up = record.status.as_ref().map(|status| match (&record.problem, &status.last) {
        (Some(problem), _) => conditions.make(BACKED_UP, false, problem.reason, &problem.message),
        (None, Some(last)) => conditions.make(BACKED_UP, true, "UpToDate", format!("the last backup is {}", last.url)),
        (None, None) => conditions.make(BACKED_UP, true, "NoneDue", "no backup has been due yet"),
    });
    let ready_pods =
        |component: Component| seen.pod_set.of(component).filter(|pod| pod.ready && !pod.terminating).count();
    let of_master = seen.pod_set.peer_reports().named_master().map(|master| master.epoch);
    let of_peer = seen.sites().and_then(|sites| Some(sites.peer_master()?.epoch));
    let of_term = seen.sites().map(|sites| first_epoch(sites.term)).filter(|epoch| *epoch > 0);
    let epoch = of_master.max(of_peer).max(of_term).and_then(|epoch| i64::try_from(epoch).ok());
    let version = seen.pod_set.presumed_master().and_then(|pod| Some(pod.data()?.info()?.version.as_str()));
    let common = CommonStatus {
        led_version: newest_master_version(before.led_version.as_deref(), version).map(str::to_owned),
        accepted: accepted(seen, before.accepted.as_ref()),
        restarted_at: decisions.requests.restarted_at.clone(),
        handover: decisions.rollout.handover.clone(),
        moved: decisions.rollout.moved.clone(),
        observed_generation: generation,
        conditions: [ready, available, rollout].into_iter().chain(backed_up).collect(),
        external: seen.instance.reach.external.as_ref().map(|_| Addresses::of(seen).status()),
        backup: record.status.clone(),
        arrival: decisions.arrival.status.clone(),
        replicas: seen.pod_set.of(Component::Redis).count().try_into().ok(),
        ready_replicas: ready_pods(Component::Redis).try_into().ok(),
        selector: Some(selector_text(&seen.name.component_selector(Component::Redis))),
        problems,
        history: history::updated(&before.history, &seen.pod_set),
        updated_at: before.updated_at.clone(),
    };
    match before {
        InstanceStatus::Redis(before) => InstanceStatus::Redis(RedisStatus {
            common,
            master,
            epoch: epoch.max(before.epoch),
            ready_sentinels: ready_pods(Component::Sentinel).try_into().ok(),
            site: site_standing(seen),
        }),
        InstanceStatus::Cluster(_) => {
            InstanceStatus::Cluster(RedisClusterStatus { common, sharding: decisions.sharding.status.clone() })
        }
    }
}

fn site_standing(seen: &Observation) -> Option<SiteStanding> {
    let (sites, service) = (seen.sites()?, external::stored_service(seen, &seen.name.site_service()));
    let published = seen.status.redis().and_then(|status| status.site.as_ref()?.address.as_ref());
    let address = service.and_then(|service| external::outside_endpoint(seen, service, None, published, None));
    Some(SiteStanding {
        role: sites.role(),
        term: sites.term.try_into().ok()?,
        address: address.map(|each| each.to_string()),
    })
}

fn accepted(seen: &Observation, before: Option<&Accepted>) -> Option<Accepted> {
    if !seen.faults.is_empty() {
        return before.cloned();
    }
    let mut accepted = Accepted { adding_storage: volumes::is_adding_storage(seen), ..Accepted::of(&seen.instance) };
    // Until the pods have been given certificates, the user can take TLS back.
    accepted.tls &= !seen.access.lacks_tls;
    let is_pending = |before: &&Accepted| match before.storage_size {
        Some(_) => !volumes::is_granted(seen),
        None => accepted.adding_storage && !volumes::is_any_bound(seen),
    };
    if let Some(before) = before.filter(is_pending) {
        accepted.storage_size.clone_from(&before.storage_size);
    }
    Some(accepted)
}

/// Returns the events to publish when the status changes from `before` to `after`.
pub fn notices(before: &InstanceStatus, after: &InstanceStatus) -> Vec<Notice> {
    let mut notices = before.sharding().zip(after.sharding()).map_or(vec![], shard_notices);
    if let Some(master) = after.master().filter(|_| after.master() != before.master()) {
        // With the epoch, a pod's second time as the master is not counted as a repeat of the first.
        let epoch = after.epoch().unwrap_or_default();
        notices.push(Notice::normal("MasterChanged", format!("{master} is the master in epoch {epoch}")).about(master));
    }
    let role = |status: &InstanceStatus| Some(status.redis()?.site.as_ref()?.role);
    if let Some(role) = role(after).filter(|now| role(before).is_some_and(|then| then != *now)) {
        notices.push(Notice::normal("SiteRoleChanged", format!("this site is now the {role:?}")));
    }
    let is_new = |change: &&MasterChange| !before.history.iter().any(|known| known.is_same_change(change));
    notices.extend(after.history.iter().filter(|change| !change.planned).filter(is_new).map(master_lost));
    for Problem { reason, message, .. } in after.problems.iter().filter(|problem| !before.problems.contains(problem)) {
        if reason.is_known_only_to_controller() || !reason.blocks_rollout() || *reason == Reason::ShardLost {
            notices.push(Notice { is_warning: *reason != Reason::VolumeGrowing, ..Notice::normal(reason, message) });
        }
    }
    for kind in [READY, ROLLOUT_PENDING] {
        if let Some(condition) = after.condition(kind).filter(|_| after.is(kind) && !before.is(kind)) {
            notices.push(Notice::normal(kind, &condition.message));
        }
    }
    if let Some((then, now)) = before.condition(BACKED_UP).zip(after.condition(BACKED_UP))
        && then.message != now.message
    {
        notices.push(if after.is(BACKED_UP) {
            Notice::normal(BACKED_UP, &now.message)
        } else {
            Notice::warning(&now.reason, &now.message)
        });
    }
    let phase = |status: &CommonStatus| status.arrival.as_ref().map(|arrival| arrival.phase);
    if let Some(arrival) =
        after.arrival.as_ref().filter(|arrival| phase(before) != phase(after) && !arrival.notes.is_empty())
    {
        notices.push(Notice::normal(format!("{:?}", arrival.phase), arrival.notes.join("; ")));
    }
    let held = |status: &CommonStatus| {
        Some(status.condition(ROLLOUT_PENDING).filter(|each| each.reason == HELD)?.message.clone())
    };
    if let Some(why) = held(after).filter(|why| held(before).as_ref() != Some(why)) {
        notices.push(Notice::warning("RolloutHeld", why));
    }
    notices
}

fn master_lost(MasterChange { from, to, epoch, cause, .. }: &MasterChange) -> Notice {
    let from = from.as_deref().unwrap_or("the last master");
    let note = format!(
        "{to} took over from {from} in epoch {epoch}, because {}. Writes may be lost; see kubectl redisop history",
        cause.explanation()
    );
    Notice::warning("MasterLost", note).about(to)
}

/// Returns the events for a cluster's new masters, and for the start of resharding.
fn shard_notices((before, after): (&ShardingStatus, &ShardingStatus)) -> Vec<Notice> {
    let changed = after.shards.iter().filter(|shard| before.shards.iter().all(|other| other.master != shard.master));
    let masters = changed.filter_map(|shard| {
        let master = shard.master.as_ref()?;
        Some(Notice::normal("MasterChanged", format!("{master} is the master of shard {}", shard.shard)).about(master))
    });
    let resharding = after.slots_to_move.filter(|_| before.slots_to_move.is_none());
    masters.chain(resharding.map(|count| Notice::normal("Resharding", format!("{count} slots are to move")))).collect()
}
