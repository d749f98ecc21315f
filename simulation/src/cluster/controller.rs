//! The controller's loop over the planner of a cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use redisop_protocol::cluster::orders::Order;
use redisop_protocol::cluster::view::Place;
use redisop_protocol::peer_reports::PeerReports;
use redisop_protocol::requests::Member;
use redisop_topology::cluster::layout::Layout;
use redisop_topology::cluster::repair::{self, Circumstances};
use redisop_topology::diagnosis::diagnose;
use redisop_topology::election::History;

use super::world::World;

pub struct Controller {
    pub down_until: Instant,
    broken_since: BTreeMap<u32, Instant>,
}

impl Controller {
    pub fn new(now: Instant) -> Self {
        Self { down_until: now, broken_since: BTreeMap::new() }
    }
}

impl World {
    pub fn run_controller(&mut self) {
        if self.now < self.controller.down_until || self.rng.u8(..3) > 0 {
            return;
        }
        let (instance, pod_set, now) = (self.instance.clone(), self.pod_set(), self.now);
        let (layout, peers) = (Layout::new(&instance, &pod_set), pod_set.peer_reports());
        let time_limit =
            instance.sharding.as_ref().map(|spec| spec.repair_interval * spec.repair_tries).unwrap_or_default();
        let broken = layout.shards.keys().filter(|shard| repair::is_broken(&layout, **shard));
        let since = broken.map(|shard| (*shard, *self.controller.broken_since.get(shard).unwrap_or(&now)));
        self.controller.broken_since = since.collect();
        let exhausted = self.controller.broken_since.iter().filter(|(_, since)| now - **since >= time_limit);
        let circumstances = Circumstances {
            trying: BTreeSet::new(),
            exhausted: exhausted.map(|(shard, _)| *shard).collect(),
            given_up: "",
            may_reshard: diagnose(&self.name, &instance, &pod_set, &History::default()).is_empty(),
        };
        let plan = repair::plan(&layout, &circumstances);
        for (member, order) in &plan.orders {
            self.handle(member, order, &peers);
        }
        for elected in &plan.promotions {
            match self.place_of(&elected.member) {
                Some(place) if elected.request.needs_votes => self.stand_for_election(place),
                Some(place) => {
                    self.promote(place);
                    self.pods.entry(place).and_modify(|pod| pod.agent.note_chosen());
                }
                None => {}
            }
        }
        for (_, pod) in self.pods.iter_mut().filter(|(place, pod)| pod.is_wanted && layout.is_removable(place.shard)) {
            pod.is_wanted = false;
            pod.stop(pod.ip, now, now);
        }
    }

    fn place_of(&self, member: &Member) -> Option<Place> {
        self.name.place(&member.pod).map(|(shard, ordinal)| Place { shard, ordinal })
    }

    fn handle(&mut self, member: &Member, order: &Order, peers: &PeerReports) -> Option<()> {
        let place = self.place_of(member)?;
        self.note(place, order);
        match order {
            Order::Introduce(_) => {}
            Order::Serve(slots) => {
                let epoch = self.next_epoch();
                let server = self.server(place).filter(|server| server.master().is_none())?;
                server.me().epoch = epoch;
                server.assign(slots, &server.view.id.clone());
                self.pods.get_mut(&place)?.agent.note_chosen();
            }
            Order::Forget(stale_nodes) => self.server(place)?.view.nodes.retain(|id, _| !stale_nodes.contains(id)),
            Order::Move { slots, to } => self.start_move(place, slots.clone(), *to, peers)?,
        }
        self.observe(place, peers);
        Some(())
    }
}
