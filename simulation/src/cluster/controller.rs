//! The controller's loop over the planner of a cluster.

use std::time::Instant;

use jiff::Timestamp;
use redisop_api::problem::Reason;
use redisop_protocol::cluster::orders::Order;
use redisop_protocol::cluster::view::Place;
use redisop_protocol::request::Request;
use redisop_topology::cluster::attempts::Attempts;
use redisop_topology::cluster::layout::Layout;
use redisop_topology::cluster::repair::{self, Circumstances};
use redisop_topology::diagnosis::diagnose;
use redisop_topology::election::History;

use super::pod::Call;
use super::world::World;

pub struct Controller {
    pub down_until: Instant,
    /// When it gives up on the replies to its requests.
    waits_until: Instant,
    attempts: Attempts,
}

impl Controller {
    pub fn new(now: Instant) -> Self {
        Self { down_until: now, waits_until: now, attempts: Attempts::default() }
    }
}

impl World {
    /// Does what the problem `StrayKeys` asks of a person, and returns true if there was that problem. A replica that
    /// takes over in a move may still have keys that its master had sent away, and the controller erases nothing.
    pub fn flush_stray_keys(&mut self) -> bool {
        let problems = diagnose(&self.name, &self.instance, &self.pod_set(), &History::default());
        let strays = problems.iter().filter(|problem| problem.reason == Reason::StrayKeys);
        let places = Vec::from_iter(strays.filter_map(|problem| self.name.place(problem.message.split(' ').next()?)));
        for &(shard, ordinal) in &places {
            self.note(Place { shard, ordinal }, "is flushed by a person");
            self.server(Place { shard, ordinal }).into_iter().for_each(|server| server.data.clear());
        }
        !places.is_empty()
    }

    pub fn run_controller(&mut self) {
        if self.now >= self.controller.waits_until {
            // An agent drops a request whose caller has given up.
            self.pods.values_mut().for_each(|pod| pod.calls.clear());
        }
        let is_waiting = self.pods.values().any(|pod| !pod.calls.is_empty());
        if self.now < self.controller.down_until || is_waiting || self.rng.u8(..3) > 0 {
            return;
        }
        let (instance, pod_set, now) = (self.instance.clone(), self.pod_set(), self.now);
        let layout = Layout::new(&instance, &pod_set);
        self.controller.attempts =
            Attempts::next(&layout, &self.controller.attempts.tries, Timestamp::UNIX_EPOCH + (now - self.began));
        let circumstances = Circumstances {
            attempts: &self.controller.attempts,
            given_up: "",
            may_reshard: diagnose(&self.name, &instance, &pod_set, &History::default())
                .iter()
                .all(|problem| !problem.reason.blocks_rollout()),
        };
        let plan = repair::plan(&layout, &circumstances);
        let orders = plan.orders.iter().map(|(member, order)| (member, Call::Order(order.clone())));
        let promotions =
            plan.promotions.iter().map(|elected| (&elected.member, Call::Promote(elected.request.clone())));
        for (member, call) in orders.chain(promotions) {
            if let Some((shard, ordinal)) = self.name.place(&member.pod) {
                self.pod(Place { shard, ordinal }).calls.push_back(call);
                self.controller.waits_until = now + Order::TIMEOUT;
            }
        }
        for (_, pod) in self.pods.iter_mut().filter(|(place, pod)| pod.is_wanted && layout.is_removable(place.shard)) {
            pod.is_wanted = false;
            pod.stop(pod.ip, now);
        }
    }
}
