//! A server in cluster mode, as far as the decisions depend on it.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use redisop_failover::cluster::Switches;
use redisop_protocol::cluster::slots::Slots;
use redisop_protocol::cluster::view::{Node, NodeId, NodeReport, View, time_without_majority};
use redisop_protocol::info::{Info, ReplicaLink, Upstream, Usage};

const NODE_TIMEOUT: Duration = Duration::from_secs(5);
const WRITABLE_AFTER: Duration = Duration::from_secs(2);
const LAGGING_AFTER: Duration = Duration::from_secs(2);

/// The values that have been written, by slot. A replica shares them with its master until one of the two writes.
pub type Data = BTreeMap<u16, Rc<BTreeSet<usize>>>;

#[derive(Clone)]
pub struct Server {
    pub view: View,
    pub data: Data,
    pub offset: u64,
    /// New at each start.
    pub history: u64,
    /// The address that a replica dials, which can differ from its master's in the view.
    pub upstream: Option<IpAddr>,
    pub is_linked: bool,
    pub switches: Switches,
    pub paused_until: Instant,
    pub started: Instant,
    /// When a message last came from each node, on its link or on ours.
    pub heard: BTreeMap<NodeId, Instant>,
    /// Since when our own link to a node has been down.
    pub unanswered_since: BTreeMap<NodeId, Instant>,
    /// The address of its replica, and when that last acknowledged.
    pub acknowledged: Option<(IpAddr, Instant)>,
}

impl Server {
    pub fn new(view: View, data: Data, history: u64, switches: Switches, now: Instant) -> Self {
        Self {
            view,
            data,
            offset: 0,
            history,
            upstream: None,
            is_linked: false,
            switches,
            paused_until: now,
            started: now,
            heard: BTreeMap::new(),
            unanswered_since: BTreeMap::new(),
            acknowledged: None,
        }
    }

    /// Returns the id of a node in the view, or the error of a command that names another.
    pub fn known_node(&self, id: &str) -> Result<NodeId> {
        self.view.nodes.keys().find(|known| known.as_str() == id).cloned().context("unknown node")
    }

    /// Removes the marks of a move from these slots.
    pub fn close(&mut self, slots: &Slots) {
        self.view.importing = &self.view.importing - slots;
        self.view.migrating.values_mut().for_each(|marked| *marked = &*marked - slots);
        self.view.migrating.retain(|_, marked| !marked.is_empty());
    }

    /// Returns true if the server would execute a write to one of its slots.
    pub fn takes_writes(&self, now: Instant) -> bool {
        self.master().is_none() && !self.switches.is_fenced && self.paused_until <= now && self.is_serving(now)
    }

    pub fn me(&mut self) -> &mut Node {
        self.view.nodes.entry(self.view.id.clone()).or_default()
    }

    pub fn master(&self) -> Option<&NodeId> {
        self.view.me()?.follows.as_ref()
    }

    pub fn is_serving(&self, now: Instant) -> bool {
        let owners = self.view.nodes.values().filter(|node| !node.slots.is_empty());
        owners.clone().filter(|node| !node.failing).count() > owners.count() / 2 && now - self.started >= WRITABLE_AFTER
    }

    /// Returns the slots in which the server would acknowledge a write to a new key.
    pub fn writable_slots(&self, now: Instant) -> Slots {
        let owned = self.view.own_slots();
        if owned.is_empty() || !self.takes_writes(now) {
            return Slots::default();
        }
        &owned - &self.view.open()
    }

    pub fn node_report(&self, now: Instant) -> NodeReport {
        let (view, keys) = (self.view.clone(), self.data.len() as u64);
        NodeReport { view, keys, is_serving: self.is_serving(now), ..NodeReport::default() }
    }

    pub fn info(&self, now: Instant) -> Info {
        let upstream = self.master().map(|_| Upstream { ip: self.upstream, linked: self.is_linked, priority: 100 });
        let link = |(ip, at): (IpAddr, Instant)| {
            (now - at < LAGGING_AFTER).then_some(ReplicaLink { ip, online: true, offset: self.offset, lagging: false })
        };
        let replicas = Vec::from_iter(self.acknowledged.and_then(link));
        let usage = Usage { unsaved_writes: self.offset, cut_off_for: self.cut_off_for(now), ..Usage::default() };
        let replication_id = self.history.to_string();
        Info { upstream, replicas, usage: Box::new(usage), offset: self.offset, replication_id, ..Info::default() }
    }

    /// Returns for how long the majority of the masters has not answered on this node's links.
    fn cut_off_for(&self, now: Instant) -> Duration {
        let masters = self.view.nodes.iter().filter(|(_, node)| !node.slots.is_empty());
        let silence = |id: &NodeId| self.unanswered_since.get(id).map_or(Duration::ZERO, |since| now - *since);
        time_without_majority(masters.map(|(id, _)| silence(id)).collect())
    }

    pub fn note_ping(&mut self, id: NodeId, is_answered: bool, now: Instant) {
        if is_answered || id == self.view.id {
            self.unanswered_since.remove(&id);
        } else {
            self.unanswered_since.entry(id).or_insert(now);
        }
    }

    pub fn follow(&mut self, master: &NodeId) {
        (self.upstream, self.is_linked) = (self.view.nodes.get(master).and_then(|node| node.ip), false);
        (self.view.migrating, self.view.importing) = Default::default();
        self.me().follows = Some(master.clone());
    }

    /// Gives these slots to a node, in this view.
    pub fn assign(&mut self, slots: &Slots, owner: &NodeId) {
        for (id, node) in &mut self.view.nodes {
            node.slots = if id == owner { &node.slots | slots } else { &node.slots - slots };
        }
    }

    pub fn take_over(&mut self, epoch: u64) {
        let slots = self.master().map(|master| self.view.slots_of(master)).unwrap_or_default();
        self.assign(&slots, &self.view.id.clone());
        (self.me().follows, self.me().epoch, self.upstream, self.is_linked) = (None, epoch, None, false);
    }

    /// A message on the bus. Like Redis, a replica may go on dialling its master's old address.
    pub fn hear(&mut self, id: &NodeId, claim: &Node, now: Instant) {
        let Some(known) = self.view.nodes.get_mut(id) else { return };
        self.heard.insert(id.clone(), now);
        if known == claim {
            return;
        }
        *known = Node {
            slots: if claim.follows.is_some() { Slots::default() } else { known.slots.clone() },
            ..claim.clone()
        };
        let others = self.view.nodes.iter().filter(|(other, node)| *other != id && node.epoch >= claim.epoch);
        let won = &(&claim.slots - &others.map(|(_, node)| &node.slots).collect()) - &self.view.importing;
        let ours = self.view.slots_of(self.master().unwrap_or(&self.view.id));
        let is_other = self.master() != Some(id);
        self.assign(&won, id);
        if is_other && !ours.is_empty() && ours == claim.slots && won == ours {
            self.follow(id);
        } else if self.master().is_none() {
            self.data.retain(|slot, _| !(ours.contains(*slot) && won.contains(*slot)));
        }
    }

    pub fn note_silences(&mut self, now: Instant) {
        for (id, node) in self.view.nodes.iter_mut().filter(|(id, _)| **id != self.view.id) {
            node.failing |= now - *self.heard.get(id).unwrap_or(&self.started) > NODE_TIMEOUT;
        }
    }
}
