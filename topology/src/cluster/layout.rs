//! Which shard holds which slots, according to the reports of all nodes.

use std::collections::{BTreeMap, BTreeSet};

use redisop_api::redis::Instance;
use redisop_failover::cluster::roster::{Mistake, Peer, Roster, mistake};
use redisop_protocol::cluster::slots::Slots;
use redisop_protocol::cluster::view::NodeId;
use redisop_protocol::report::Unreachable;

use super::balance::{self, Holdings};
use crate::pod_set::{PodSet, PodView};

/// How full the data may make the remaining shards after a scale-in. The margin is for slots of unequal size.
const FULL_PERCENT: u64 = 90;

/// One shard's master and slots.
#[derive(Clone, Debug, Default)]
pub struct Shard<'a> {
    pub master: Option<Peer<'a>>,
    /// The master's slots, plus those that no shard's master claims and that some node ascribes to this shard.
    pub slots: Slots,
    /// Those of `slots` that are ascribed to a node other than the shard's master.
    pub orphaned: Slots,
    /// The node that held the slots, while the shard has no master with slots.
    pub absent_master: Option<&'a NodeId>,
}

impl Shard<'_> {
    /// Returns the slots that the shard's master serves at the moment.
    pub fn served(&self) -> Slots {
        // During a move, the master's own report can lag behind the others' for a moment.
        let master = self.master.filter(|master| master.is_running() && master.node.is_serving);
        master.map(|_| &self.slots - &self.orphaned).unwrap_or_default()
    }
}

/// A cluster's shards and their slots, as the pods report them.
pub struct Layout<'a> {
    pub instance: &'a Instance,
    pub pod_set: &'a PodSet,
    pub roster: Roster<'a>,
    /// The shards that the spec asks for, that have pods, or that hold slots.
    pub shards: BTreeMap<u32, Shard<'a>>,
    /// The number of shards that the spec asks for.
    pub wanted: u32,
}

impl<'a> Layout<'a> {
    /// Builds the layout. A slot that no shard's master claims counts for its known owner with the highest epoch.
    pub fn new(instance: &'a Instance, pod_set: &'a PodSet) -> Self {
        let roster = Roster::new(pod_set.pods.iter().filter_map(|pod| pod.ip.zip(pod.report())));
        let wanted = instance.sharding.as_ref().map_or(0, |sharding| sharding.shards);
        let mut shards = BTreeMap::new();
        for number in (0..wanted).chain(pod_set.pods.iter().filter_map(|pod| pod.shard)) {
            let master = roster.master_of(number);
            shards.insert(
                number,
                Shard { master, slots: master.map(Peer::slots).unwrap_or_default(), ..Shard::default() },
            );
        }
        let mut unclaimed = &Slots::all() - &shards.values().map(|shard| &shard.slots).collect();
        let mut known: Vec<_> =
            roster.iter().flat_map(|peer| &peer.view().nodes).filter(|_| !unclaimed.is_empty()).collect();
        known.sort_by_key(|(_, node)| std::cmp::Reverse(node.epoch));
        for (id, node) in known {
            let slots = &node.slots & &unclaimed;
            let Some(number) = id.shard().filter(|_| !slots.is_empty()) else { continue };
            let shard: &mut Shard<'a> = shards.entry(number).or_default();
            if shard.master.is_none_or(|master| master.id() != id) {
                shard.absent_master = shard.absent_master.or(shard.slots.is_empty().then_some(id));
                shard.orphaned = &shard.orphaned | &slots;
            }
            (shard.slots, unclaimed) = (&shard.slots | &slots, &unclaimed - &slots);
        }
        Self { instance, pod_set, roster, shards, wanted }
    }

    /// Returns the slots of each shard, as the slot planner takes them.
    pub fn holdings(&self) -> Holdings {
        self.shards.iter().map(|(number, shard)| (*number, shard.slots.clone())).collect()
    }

    /// Returns the slots that no master serves at the moment.
    pub fn unserved(&self) -> Slots {
        self.shards.values().fold(Slots::all(), |left, shard| &left - &shard.served())
    }

    /// Returns the slots for which no node knows an owner.
    pub fn unassigned(&self) -> Slots {
        self.roster.iter().fold(Slots::all(), |left, peer| &left - &peer.view().covered())
    }

    /// Returns the slots that any node has marked as migrating or importing.
    pub fn open(&self) -> Slots {
        self.roster.iter().fold(Slots::default(), |open, peer| &open | &peer.view().open())
    }

    /// Returns how many slots must move until the shards are balanced.
    pub fn slots_to_move(&self) -> usize {
        balance::moves(&self.holdings(), self.wanted).iter().map(|each| each.slots.len()).sum()
    }

    /// Returns the shard's pods, whether or not they answer.
    pub fn pods(&self, shard: u32) -> impl Iterator<Item = &'a PodView> + use<'a> {
        self.pod_set.pods.iter().filter(move |pod| pod.shard == Some(shard))
    }

    /// Returns true if every pod that the shard has or should have runs its server, and none is stopping.
    pub fn is_complete(&self, shard: u32) -> bool {
        let running = self.roster.of_shard(shard).filter(|peer| peer.is_running() && !peer.report.stopping).count();
        running >= self.pods(shard).count().max(self.instance.data.count as usize)
    }

    /// Returns the first node whose view is wrong about a pod of this shard, with the mistake and that pod.
    pub fn mistake_about(&self, shard: u32) -> Option<(Peer<'a>, Mistake, Peer<'a>)> {
        // During a move, views lag behind on who owns which slots.
        let is_moving = self.roster.is_moving();
        let between = |observer: Peer<'a>, about: Peer<'a>| {
            let mistake = mistake(observer.view(), about).filter(|each| !is_moving || *each != Mistake::Slots)?;
            Some((observer, mistake, about))
        };
        self.roster.of_shard(shard).find_map(|about| self.roster.iter().find_map(|observer| between(observer, about)))
    }

    /// Returns true if every slot is served, none is open or moving, and all views are correct.
    pub fn is_settled(&self) -> bool {
        self.unserved().is_empty()
            && self.open().is_empty()
            && !self.roster.is_moving()
            && self.shards.keys().all(|shard| self.mistake_about(*shard).is_none())
    }

    /// Returns true if the shard is no longer wanted and has no slots or keys, and the cluster is settled.
    pub fn is_removable(&self, shard: u32) -> bool {
        let holds_keys = self.roster.of_shard(shard).any(|peer| peer.is_master() && peer.node.keys > 0);
        let holds_slots = self.shards.get(&shard).is_some_and(|shard| !shard.slots.is_empty());
        shard >= self.wanted && !holds_slots && !holds_keys && self.is_settled()
    }

    /// Returns true if the node is known not to run. Silence is not enough, and neither is a refused connection unless
    /// the kubelet also says that a container is down.
    pub fn is_dead(&self, id: &NodeId) -> bool {
        match (self.roster.in_place_of(id), self.pod_of(id)) {
            (Some(peer), _) => peer.id() != id || peer.data.server.is_waiting(),
            (None, Some(pod)) => pod.ip.is_none() || (pod.trouble.is_some() && pod.answer == Err(Unreachable::Refused)),
            (None, None) => id.place().is_some(),
        }
    }

    /// Returns the pod that this node was created in, which may run another node by now.
    pub fn pod_of(&self, id: &NodeId) -> Option<&'a PodView> {
        let place = id.place()?;
        self.pods(place.shard).find(|pod| pod.name.ends_with(&format!("-{}", place.ordinal)))
    }

    /// Returns true if the node will not come back: its pod runs another node, or is gone and no longer wanted.
    pub fn is_gone(&self, id: &NodeId) -> bool {
        let is_wanted = id.place().is_some_and(|place| {
            let has_slots = self.shards.get(&place.shard).is_some_and(|shard| !shard.slots.is_empty());
            (place.shard < self.wanted || has_slots) && place.ordinal < self.instance.data.count
        });
        self.roster.in_place_of(id).map_or(!is_wanted && self.pod_of(id).is_none(), |peer| peer.id() != id)
    }

    /// Returns the nodes that this pod should forget, and can. A node stays if it is the last trace of who owned some
    /// slots.
    ///
    /// Forgetting also frees slots that a running master serves by now. A server that dials a dead node's address gives
    /// that node the epoch of whoever answers there, and would never let a claim of the same epoch replace it.
    pub fn stale_nodes(&self, peer: Peer<'a>) -> Vec<NodeId> {
        let masters = self.shards.values().filter_map(|shard| shard.master).filter(|peer| peer.is_running());
        let served = masters.fold(Slots::default(), |served, master| &served | &master.slots());
        let owns_slots = |id: &NodeId| self.roster.iter().any(|any| !(&any.view().slots_of(id) - &served).is_empty());
        let is_gone = |id: &&NodeId| self.is_gone(id) && !peer.follows(id) && !owns_slots(id);
        peer.view().nodes.keys().filter(is_gone).cloned().collect()
    }

    /// Returns the fewest shards whose `maxmemory` holds the data, or `None` while a slot is not served.
    pub fn fewest_shards(&self) -> Option<u32> {
        let masters = self.shards.values().filter_map(|shard| shard.master);
        let room = |master: Peer<'_>| {
            let info = master.data.info().filter(|info| info.max_memory > 0)?;
            Some(info.max_memory.saturating_sub(info.used_memory.saturating_sub(master.node.data_bytes)))
        };
        let data: u64 = masters.clone().map(|master| master.node.data_bytes).sum();
        let fewest = masters.filter_map(room).min().map_or(1, |room| data.div_ceil((room / 100 * FULL_PERCENT).max(1)));
        // The result is never more than the number of shards that hold the data now.
        let holders = self.shards.values().filter(|shard| !shard.slots.is_empty()).count() as u64;
        self.unserved().is_empty().then(|| fewest.clamp(1, holders.max(1)) as u32)
    }

    /// Returns why a scale-in is refused, if the data would not fit. No slot moves then.
    pub fn scale_in_refusal(&self) -> Option<String> {
        self.instance.sharding.as_ref()?.scale_in_refusal(self.fewest_shards()?)
    }

    /// Returns the running nodes that have slots, which are those that vote in a failover.
    pub fn running_masters(&self) -> BTreeSet<&'a NodeId> {
        self.roster.iter().filter(|peer| peer.is_running() && !peer.slots().is_empty()).map(Peer::id).collect()
    }
}

#[cfg(test)]
mod tests {
    use redisop_protocol::cluster::view::{NodeReport, Place, View};
    use redisop_protocol::names::TargetKind;

    use super::*;
    use crate::fixtures::Scene;

    #[test]
    fn a_lost_master_is_forgotten_once_its_successor_serves_all_its_slots() {
        let [other, lost, successor] =
            [(0, 1), (1, 2), (1, 3)].map(|(shard, random)| NodeId::new(Place { shard, ordinal: 0 }, random));
        let line = |id: &NodeId, flags: &str, slots: &str| {
            format!("{id} 10.0.0.1:6379@16379 {flags} - 0 0 53 connected {slots}\n")
        };
        for (successors_slots, is_forgotten) in [("100-199", true), ("100-150", false)] {
            let views = [
                line(&other, "myself,master", "0-99") + &line(&lost, "master,fail", "100-199"),
                line(&successor, "myself,master", successors_slots),
            ];
            let mut scene = Scene::healthy();
            scene.pod_set.pods.retain(|pod| ["cache-redis-0", "cache-redis-1"].contains(&pod.name.as_str()));
            for (shard, view) in (0u8..).zip(views) {
                let node = NodeReport { view: View::parse(&view).unwrap(), ..NodeReport::default() };
                scene.data(shard).cluster = Some(Box::new(node));
                scene.data(shard).master_epoch = Some(53);
                let pod = scene.pod(&format!("cache-redis-{shard}"));
                pod.shard = Some(shard.into());
                let report = pod.answer.as_mut().unwrap();
                report.instance.kind = TargetKind::RedisCluster;
                report.pod = report.instance.shard_pod(shard.into(), 0);
            }
            let layout = Layout::new(&scene.instance, &scene.pod_set);
            let stale = layout.stale_nodes(layout.roster.master_of(0).unwrap());
            assert_eq!(stale, Vec::from_iter(is_forgotten.then(|| lost.clone())));
        }
    }
}
