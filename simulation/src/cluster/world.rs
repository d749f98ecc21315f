//! The pods, the network between them, a writer, and the faults.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use redisop_api::cluster::RedisClusterSpec;
use redisop_api::redis::Instance;
use redisop_protocol::cluster::view::{NodeId, Place};
use redisop_protocol::names::{Component, InstanceName, TargetKind};
use redisop_protocol::peer_reports::PeerReports;
use redisop_protocol::report::{Answer, Unreachable};
use redisop_protocol::settings::Settings;
use redisop_topology::pod_set::{PodSet, PodView};

use super::Fault;
use super::controller::Controller;
use super::node::Server;
use super::pod::Pod;
use super::writers::Probes;
use crate::firewall::{Blocked, Firewall};
use crate::host::DataModel;
use crate::promises::Write;

pub const TICK: Duration = Duration::from_millis(125);
/// Every slot that is written to is a multiple of this.
const SLOT_STEP: u16 = 512;
const WRITTEN_SLOTS: u16 = 32;

/// Returns the slots that the simulated clients write to.
pub fn written_slots() -> impl Iterator<Item = u16> {
    (0..WRITTEN_SLOTS).map(|index| index * SLOT_STEP)
}

pub struct World {
    pub rng: Rng,
    pub now: Instant,
    pub name: InstanceName,
    pub instance: Instance,
    pub settings: Settings,
    pub has_storage: bool,
    pub pods: BTreeMap<Place, Pod>,
    /// What the agents said at the end of the last tick.
    pub reports: Arc<PeerReports>,
    pub controller: Controller,
    pub faults_end: Instant,
    pub trace: Vec<String>,
    pub probes: Probes,
    pub began: Instant,
    epoch: u64,
    addresses: u32,
    /// The slot of each, and whether a replica had it too.
    writes: Vec<(u16, bool)>,
}

impl World {
    pub fn new(mut rng: Rng) -> Self {
        let (now, has_storage) = (Instant::now(), rng.bool());
        let name = InstanceName::new("shop", "cache").of_kind(TargetKind::RedisCluster);
        let instance = RedisClusterSpec::default().resolve(&mut Default::default());
        let mut world = Self {
            settings: Settings { persists: has_storage, ..instance.settings(&name) },
            name,
            instance,
            pods: BTreeMap::new(),
            reports: Arc::default(),
            controller: Controller::new(now),
            faults_end: now,
            trace: vec![],
            probes: Probes::new(),
            began: now,
            epoch: 0,
            addresses: 0,
            writes: vec![],
            rng,
            now,
            has_storage,
        };
        world.resize(3);
        world
    }

    pub fn note(&mut self, place: Place, what: impl std::fmt::Debug) {
        self.trace.push(format!(
            "{:7.3} {}-{} {what:?}",
            (self.now - self.began).as_secs_f32(),
            place.shard,
            place.ordinal
        ));
    }

    pub fn next_epoch(&mut self) -> u64 {
        self.epoch += 1;
        self.epoch
    }

    pub fn next_address(&mut self) -> IpAddr {
        self.addresses += 1;
        IpAddr::from((0x0a00_0000 + self.addresses).to_be_bytes())
    }

    pub fn resize(&mut self, shards: u32) {
        self.instance.sharding.iter_mut().for_each(|sharding| sharding.shards = shards);
        for place in (0..shards).flat_map(|shard| [0, 1].map(|ordinal| Place { shard, ordinal })) {
            let (ip, starts) = (self.next_address(), self.now + TICK * self.rng.u32(..16));
            self.pods.entry(place).or_insert_with(|| Pod::new(ip, starts)).is_wanted = true;
        }
        self.note(Place { shard: shards, ordinal: 0 }, "is the number of shards");
    }

    /// The server at an address, if it can be reached from that pod.
    pub fn reach(&self, from: Place, ip: Option<IpAddr>) -> Option<Place> {
        let is_there =
            |(_, pod): &(&Place, &Pod)| Some(pod.ip) == ip && pod.server.is_some() && pod.is_in_reach(self.now);
        let (caller, (place, called)) = (&self.pods[&from], self.pods.iter().find(is_there)?);
        let error = caller
            .blocked(Firewall::blocks_outgoing, self.now)
            .or(called.blocked(Firewall::blocks_calls_to_server, self.now));
        (caller.is_in_reach(self.now) && error.is_none()).then_some(*place)
    }

    /// Returns the server at the address, if it can be reached and is the node with this id.
    fn prove(&mut self, from: Place, id: &NodeId, ip: IpAddr) -> Option<Place> {
        self.reach(from, Some(ip)).filter(|peer| self.server(*peer).is_some_and(|server| server.view.id == *id))
    }

    pub fn pod(&mut self, place: Place) -> &mut Pod {
        self.pods.get_mut(&place).expect("no pod is ever removed")
    }

    pub fn server(&mut self, place: Place) -> Option<&mut Server> {
        self.pods.get_mut(&place)?.server.as_mut()
    }

    pub fn answer(&self, pod: &Pod) -> Answer {
        if let Some(error) = pod.blocked(Firewall::blocks_calls_to_agent, self.now) {
            return Err(error);
        }
        pod.report
            .clone()
            .ok_or(Unreachable::Refused)
            .and_then(|report| if pod.is_in_reach(self.now) { Ok(report) } else { Err(Unreachable::Silent) })
    }

    pub fn pod_set(&self) -> PodSet {
        let view = |(place, pod): (&Place, &Pod)| PodView {
            name: self.name.shard_pod(place.shard, place.ordinal),
            uid: format!("{place:?}"),
            component: Component::Redis,
            shard: Some(place.shard),
            ip: Some(pod.ip),
            node: Some(format!("node{}", (place.shard + place.ordinal) % 3)),
            role_label: None,
            annotations: BTreeMap::new(),
            has_run: true,
            memory: Default::default(),
            ready: pod.report.as_ref().is_some_and(|report| report.ready),
            terminating: false,
            trouble: None,
            answer: self.answer(pod),
        };
        PodSet::new(self.pods.iter().filter(|(_, pod)| pod.is_wanted || pod.report.is_some()).map(view).collect())
    }

    /// Starts the next tick, and returns the pods that are not frozen, in the order in which they act.
    pub fn begin_tick(&mut self) -> Vec<Place> {
        self.now += TICK;
        self.reports = Arc::new(self.pod_set().peer_reports());
        let awake = self.pods.iter().filter(|(_, pod)| pod.frozen_until <= self.now);
        let mut places: Vec<Place> = awake.map(|(place, _)| *place).collect();
        self.rng.shuffle(&mut places);
        places
    }

    /// Kills the pod's server or starts its container, if that is due. Returns true if the container has started.
    pub fn run_kubelet(&mut self, place: Place) -> bool {
        let now = self.now;
        if self.pod(place).killed_at.take_if(|at| *at <= now).is_some() {
            self.note(place, "is killed");
            self.end_server(place, false);
        }
        let pod = self.pod(place);
        let starts = !pod.is_running && pod.is_wanted && now >= pod.starts_at;
        pod.is_running |= starts;
        starts
    }

    /// Lets the servers of these pods gossip, take writes and replicate, and the controller act.
    pub fn end_tick(&mut self, places: &[Place]) {
        places.iter().for_each(|place| self.gossip(*place));
        places.iter().for_each(|place| self.probe(*place));
        let written: Vec<(Place, usize)> = places.iter().filter_map(|place| self.write(*place)).collect();
        places.iter().for_each(|place| self.replicate(*place));
        for (master, value) in written {
            let (slot, shard) = (self.writes[value].0, master.shard);
            let copies =
                self.pods.iter().filter(|(place, _)| place.shard == shard).filter_map(|(_, pod)| pod.server.as_ref());
            self.writes[value].1 =
                copies.filter(|server| server.data.get(&slot).is_some_and(|set| set.contains(&value))).count() > 1;
        }
        self.run_controller();
    }

    pub fn exchange(&mut self, a: Place, b: Place) {
        let now = self.now;
        for (from, to) in [(a, b), (b, a)] {
            let Some((id, claim)) = self.server(from).map(|server| (server.view.id.clone(), server.me().clone()))
            else {
                return;
            };
            self.server(to).into_iter().for_each(|server| server.hear(&id, &claim, now));
        }
    }

    fn gossip(&mut self, place: Place) {
        let now = self.now;
        let Some(server) = self.server(place) else { return };
        server.note_silences(now);
        let known: Vec<_> = server.view.nodes.iter().map(|(id, node)| (id.clone(), node.ip)).collect();
        for (id, ip) in known {
            let is_due = self.rng.u8(..4) == 0;
            let peer = ip.and_then(|ip| self.prove(place, &id, ip));
            if let Some(server) = self.server(place) {
                server.note_ping(id, peer.is_some(), now);
            }
            if let Some(peer) = peer.filter(|peer| is_due && *peer != place) {
                self.exchange(place, peer);
            }
        }
        let stands = self.server(place).is_some_and(|server| {
            let master = server.master().and_then(|master| server.view.nodes.get(master));
            server.switches.may_fail_over && master.is_some_and(|master| master.failing && !master.slots.is_empty())
        });
        if stands {
            self.stand_for_election(place, false);
        }
    }

    /// Unless the failover `is_manual`, a master votes only if it too takes the replica's master to have failed.
    pub fn stand_for_election(&mut self, place: Place, is_manual: bool) {
        let Some(view) = self.server(place).map(|server| server.view.clone()) else { return };
        let voters = view.nodes.iter().filter(|(_, node)| !node.slots.is_empty());
        let master = view.me().and_then(|me| me.follows.as_ref());
        let agrees = |voter: &Server| {
            is_manual || master.and_then(|id| voter.view.nodes.get(id)).is_some_and(|node| node.failing)
        };
        let votes = voters.clone().filter(|(id, node)| {
            let voter = self.reach(place, node.ip).and_then(|voter| self.pods[&voter].server.as_ref());
            voter.is_some_and(|voter| voter.view.id == **id && voter.view.nodes.contains_key(&view.id) && agrees(voter))
        });
        if votes.count() > voters.count() / 2 {
            self.promote(place);
        }
    }

    pub fn promote(&mut self, place: Place) {
        let epoch = self.next_epoch();
        self.server(place).into_iter().for_each(|server| server.take_over(epoch));
        self.note(place, "becomes master");
        self.broadcast(place);
    }

    pub fn broadcast(&mut self, place: Place) {
        let known = self.server(place).map(|server| Vec::from_iter(server.view.nodes.values().map(|node| node.ip)));
        for ip in known.into_iter().flatten() {
            self.reach(place, ip).filter(|peer| *peer != place).into_iter().for_each(|peer| self.exchange(place, peer));
        }
    }

    /// Whoever answers at the address and lets it log in replaces all that a replica has.
    pub fn replicate(&mut self, place: Place) {
        let is_syncing = |server: &&mut Server| server.master().is_some() && !server.switches.holds_off_sync;
        let Some(upstream) = self.server(place).filter(is_syncing).map(|server| server.upstream) else { return };
        let source = self.reach(place, upstream).filter(|source| source.shard == place.shard && *source != place);
        let acknowledged = Some((self.pods[&place].ip, self.now));
        let source = source.and_then(|source| self.server(source)).filter(|source| source.switches.feeds_replicas);
        let copy = source.filter(|source| source.master().is_none()).map(|source| {
            source.acknowledged = acknowledged;
            (source.data.clone(), source.offset)
        });
        if let Some(replica) = self.server(place) {
            replica.is_linked = copy.is_some();
            copy.into_iter().for_each(|copy| (replica.data, replica.offset) = copy);
        }
    }

    /// Each server that would take a write gets one, whatever the others think of it. Only a firewall that blocks
    /// just the incoming connections keeps the clients out too.
    fn write(&mut self, place: Place) -> Option<(Place, usize)> {
        let (slot, value, now) = (self.rng.u16(..WRITTEN_SLOTS) * SLOT_STEP, self.writes.len(), self.now);
        if self.pods[&place].blocked(|firewall| firewall.blocked == Blocked::Incoming, now).is_some() {
            return None;
        }
        let server = self.server(place)?;
        server.writable_slots(now).contains(slot).then_some(())?;
        Rc::make_mut(server.data.entry(slot).or_default()).insert(value);
        server.offset += 100;
        self.writes.push((slot, false));
        Some((place, value))
    }

    /// Returns the stored writes, to judge which are kept. Their times and masters are not recorded: see [`Probes`].
    pub fn audit(&self) -> Vec<Write> {
        let judge = |(value, &(slot, is_confirmed)): (usize, &(u16, bool))| {
            let mut servers = self.pods.values().filter_map(|pod| pod.server.as_ref());
            let owner = servers.find(|server| server.view.own_slots().contains(slot));
            let is_kept = owner.and_then(|owner| owner.data.get(&slot)).is_some_and(|set| set.contains(&value));
            Write { sent: self.now, acknowledged: self.now, reign: 0, is_confirmed, is_kept }
        };
        self.writes.iter().enumerate().map(judge).collect()
    }

    pub fn has_keys_in_transit(&self) -> bool {
        let mut servers = self.pods.values().filter_map(|pod| pod.server.as_ref());
        servers.any(|server| server.data.keys().any(|slot| server.view.importing.contains(*slot)))
    }

    pub fn inflict(&mut self, fault: Fault) {
        let running = self.pods.iter().filter(|(_, pod)| pod.server.is_some());
        let (masters, all): (Vec<Place>, Vec<Place>) = (
            running.clone().filter(|(_, pod)| pod.is_master()).map(|(place, _)| *place).collect(),
            running.map(|(place, _)| *place).collect(),
        );
        let among = if self.rng.u8(..4) > 0 { &masters } else { &all };
        let (victim, now) = (among[self.rng.usize(..among.len())], self.now);
        self.faults_end = now + TICK * self.rng.u32(4..120);
        self.note(victim, fault);
        let mut addresses: Vec<IpAddr> = all.iter().map(|place| self.pods[place].ip).collect();
        addresses.rotate_left(1 + self.rng.usize(..all.len() - 1));
        let victims = match fault {
            Fault::Restart { .. } => all,
            Fault::KillMasters => masters[self.rng.usize(..2)..].to_vec(),
            _ => vec![victim],
        };
        for (place, taken) in victims.into_iter().zip(addresses) {
            let (fresh, end) = (self.next_address(), self.faults_end);
            let Some(pod) = self.pods.get_mut(&place) else { continue };
            match fault {
                Fault::Restart { is_shuffled: true } => pod.stop(taken, now + Duration::from_secs(8)),
                Fault::Delete | Fault::Restart { .. } => pod.stop(fresh, end),
                Fault::StopController => self.controller.down_until = end,
                Fault::Kill | Fault::KillMasters => self.end_server(place, false),
                Fault::Replace => {
                    pod.end_container();
                    pod.starts_at = now + TICK * 8;
                    self.end_server(place, false);
                }
                Fault::FailCalls => pod.calls_fail_until = end,
                Fault::Freeze => pod.frozen_until = end,
                Fault::Block(firewall) => pod.firewall = Some((firewall, end)),
                Fault::Cut | Fault::CutAndKill => {
                    pod.cut_until = end;
                    pod.killed_at = (fault == Fault::CutAndKill).then(|| now + (end - now) / 3);
                }
            }
        }
    }
}
