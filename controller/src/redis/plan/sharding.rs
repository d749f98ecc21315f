//! Plans what only a cluster needs: its set of shards, their repair, resharding, and spreading masters across nodes.

use std::collections::BTreeMap;

use jiff::Timestamp;
use redisop_api::cluster::{ACCEPT_LOSS_ANNOTATION, ShardStatus, ShardingStatus};
use redisop_api::operation::{OperationStatus, Phase};
use redisop_api::redis::{Instance, READY};
use redisop_protocol::cluster::orders::Order;
use redisop_protocol::cluster::slots::{SLOTS, Slots};
use redisop_protocol::history::Cause;
use redisop_protocol::names::{ROLE_LABEL, selector_text};
use redisop_protocol::requests::{HandOver, Member};
use redisop_rollout::engine::Tenure;
use redisop_topology::cluster::attempts::Attempts;
use redisop_topology::cluster::layout::Layout;
use redisop_topology::cluster::repair::{self, Circumstances};
use redisop_topology::cluster::spread::{self, Seat};
use redisop_topology::election::Elected;
use redisop_topology::pod_set::{PodSet, PodView};

use super::full;
use crate::events::Notice;
use crate::plan::{Action, Effect, Plan, Promotion};
use crate::redis::observation::Observation;

/// The part of a plan that only a cluster has.
#[derive(Debug, Default, PartialEq)]
pub struct Sharding {
    pub repair: repair::Plan,
    pub spreading: Option<Action>,
    pub status: ShardingStatus,
    pub serves_every_slot: bool,
}

/// Returns each existing or wanted shard, with true if it stays for now and false if it can be removed.
pub fn shard_actions(
    instance: &Instance,
    pod_set: &PodSet,
    stored: &[ShardStatus],
    existing: impl Iterator<Item = u32>,
) -> BTreeMap<u32, bool> {
    let layout = Layout::new(instance, pod_set);
    let needed = layout.shards.iter().filter(|(number, shard)| **number < layout.wanted || !shard.slots.is_empty());
    // While no pod runs, only the status records which shards have slots.
    let recorded = stored.iter().filter(|shard| !shard.slots.is_empty()).map(|shard| shard.shard);
    let all = needed.map(|(number, _)| *number).chain(recorded).chain(existing);
    all.map(|shard| (shard, !layout.is_removable(shard))).collect()
}

/// Plans the cluster's repairs and its shard status. Resharding and spreading masters also need `is_free`, which is
/// true if the pods and objects are healthy and no other work is due.
pub fn plan(seen: &Observation, is_free: bool, now: Timestamp) -> Sharding {
    if seen.instance.sharding.is_none() {
        return Sharding::default();
    }
    let layout = Layout::new(&seen.instance, &seen.pod_set);
    let given_up = seen.metadata.annotations.as_ref().and_then(|annotations| annotations.get(ACCEPT_LOSS_ANNOTATION));
    let given_up = given_up.map_or("", String::as_str);
    let tries = seen.status.shards().iter().filter_map(|each| Some((each.shard, each.repair.clone()?)));
    let attempts = Attempts::next(&layout, &tries.collect(), now);
    let circumstances = Circumstances { attempts: &attempts, given_up, may_reshard: is_free };
    let is_blind = !layout.unassigned().is_empty();
    let mut shards: BTreeMap<u32, ShardStatus> = BTreeMap::new();
    for before in seen.status.shards().iter().filter(|_| is_blind) {
        shards.insert(before.shard, ShardStatus { master: None, repair: None, ..before.clone() });
    }
    for (&number, shard) in &layout.shards {
        let status = shards.entry(number).or_insert(ShardStatus { shard: number, ..ShardStatus::default() });
        status.master = shard.master.map(|peer| peer.name().to_owned());
        if !is_blind || !shard.slots.is_empty() {
            status.slots = shard.slots.to_string();
        }
        status.repair = attempts.tries.get(&number).cloned();
    }
    // Slots that a backup is about to bring must not be given to empty shards. With a faulty spec, the number of shards
    // may be the default in place of the user's.
    let may_act = seen.instance.arrival.phase.is_none()
        && seen.instance.data.count > 0
        && full::stopping(seen).is_none()
        && seen.fault_in("spec.shards").is_none();
    let repair = if may_act { repair::plan(&layout, &circumstances) } else { repair::Plan::default() };
    let slots_to_move = u32::try_from(layout.slots_to_move()).ok().filter(|count| *count > 0 && !is_blind);
    let is_idle = is_free && repair == repair::Plan::default() && layout.is_settled();
    Sharding {
        spreading: spreading(seen, now).filter(|_| is_idle),
        serves_every_slot: layout.unserved().is_empty(),
        status: ShardingStatus {
            current_shards: shards.len().try_into().ok(),
            master_selector: Some(format!("{},{ROLE_LABEL}=master", selector_text(&seen.name.selector()))),
            shards: shards.into_values().collect(),
            slots_to_move,
            fewest_shards: layout.fewest_shards().or(seen.status.sharding().and_then(|before| before.fewest_shards)),
        },
        repair,
    }
}

/// Adds the repair's orders and promotions to the plan, with a warning for each shard that starts without its data.
pub fn add_repair(plan: &mut Plan, seen: &Observation, repair: &repair::Plan) {
    let promotion = |elected: &Elected| {
        let pod = &elected.member.pod;
        let notice = if elected.request.needs_votes {
            Notice::warning("Promoted", format!("{pod} was voted in"))
        } else {
            Notice::warning("PromotedByForce", format!("{pod} took over without votes"))
        };
        Promotion { elected: elected.clone(), notice: notice.about(pod) }
    };
    let promotions = repair.promotions.iter().map(promotion).collect();
    plan.effects.push(Effect::Repair { orders: repair.orders.clone(), promotions });

    let emptied =
        |shard: &u32| Notice::warning("StartedEmpty", format!("shard {shard} has lost every copy, and starts afresh"));
    plan.publish(repair.emptied.iter().map(emptied));
    let served =
        repair.orders.iter().filter_map(|(_, order)| if let Order::Serve(slots) = order { Some(slots) } else { None });
    let has_had_slots = seen.status.shards().iter().any(|shard| !shard.slots.is_empty());
    if has_had_slots && repair.emptied.is_empty() && served.collect::<Slots>().len() == SLOTS {
        plan.publish([Notice::warning("StartedEmpty", "no pod holds any data, so the cluster starts afresh")]);
    }
}

fn spreading(seen: &Observation, now: Timestamp) -> Option<Action> {
    let calm = seen.instance.sharding.as_ref()?.spread_after?;
    let ready = seen.status.condition(READY).filter(|ready| ready.status == "True")?;
    let failovers =
        seen.finished.iter().filter(|each| each.spec.failover.is_some()).filter_map(|each| each.status.as_ref());
    let mut failovers: Vec<&OperationStatus> = failovers.filter(|status| status.phase == Phase::Succeeded).collect();
    failovers.sort_by_key(|status| std::cmp::Reverse(&status.finished_at));
    let last_failover = failovers.first().and_then(|status| status.finished_at.as_ref());
    if now < last_failover.max(Some(&ready.last_transition_time))?.0 + calm {
        return None;
    }

    let choices = |master: &'_ PodView| {
        let is_of_shard = |pod: &&String| seen.name.place(pod).map(|(shard, _)| shard) == master.shard;
        // A master that a user chose in a failover stays the master.
        let is_chosen =
            failovers.iter().filter_map(|status| status.to.as_ref()).find(is_of_shard) == Some(&master.name);
        let can_be_master = |pod: &&PodView| {
            pod.shard == master.shard && pod.uid != master.uid && seen.pods().tenure(pod) == Tenure::Staying
        };
        seen.pod_set.pods.iter().filter(can_be_master).filter(|_| !is_chosen).collect::<Vec<_>>()
    };
    let masters = seen.pod_set.pods.iter().filter(|pod| seen.pod_set.is_master(pod));
    let shards: Vec<Vec<&PodView>> = masters.map(|master| [vec![master], choices(master)].concat()).collect();
    let seats: Vec<Seat<'_>> = shards
        .iter()
        .map(|pods| Seat { nodes: pods.iter().map(|pod| pod.node.as_deref().unwrap_or_default()).collect(), master: 0 })
        .collect();
    let (shard, next) = spread::next_change(&seats)?;
    let (master, next) = (shards[shard][0], shards[shard][next]);
    let request = HandOver {
        epoch: master.data()?.master_epoch?,
        to: None,
        among: vec![next.name.clone()],
        cause: Cause::Spreading,
    };
    Some(Action::HandOver { master: Member { pod: master.name.clone(), ip: master.ip? }, request })
}
