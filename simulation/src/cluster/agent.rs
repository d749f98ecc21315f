//! A pod, and its agent's loop. It mirrors `agent/src/cluster.rs`.

use std::net::IpAddr;
use std::time::Instant;

use redisop_failover::cluster::roster::Roster;
use redisop_failover::cluster::{Files, NodeState, NodeStep, ShutdownStep, Start};
use redisop_protocol::cluster::slots::Slots;
use redisop_protocol::cluster::view::{Node, NodeId, Place, View};
use redisop_protocol::peer_reports::PeerReports;
use redisop_protocol::process::Process;
use redisop_protocol::report::{Detail, Position, Report, Unreachable};

use super::node::{Data, Server};
use super::world::World;
use crate::firewall::Firewall;

const SLOTS_AT_ONCE: usize = 600;

pub struct Pod {
    pub ip: IpAddr,
    pub agent: NodeState,
    pub server: Option<Server>,
    /// Absent while the agent does not run.
    pub report: Option<Report>,
    pub is_wanted: bool,
    pub starts_at: Instant,
    pub frozen_until: Instant,
    pub cut_until: Instant,
    /// With the time at which it is removed.
    pub firewall: Option<(Firewall, Instant)>,
    /// When its server is to be killed.
    pub killed_at: Option<Instant>,
    /// The last server, and whether it stopped cleanly as a master.
    volume: Option<(Server, bool)>,
    next_ip: Option<IpAddr>,
    /// The slots that are left to move, and the node that gets them.
    moving: Option<(Slots, NodeId, IpAddr)>,
    may_replace: bool,
}

impl Pod {
    pub fn new(place: Place, ip: IpAddr, starts_at: Instant) -> Self {
        Self {
            ip,
            agent: NodeState::new(place, Files { view: View::default(), position: None }, starts_at),
            server: None,
            report: None,
            is_wanted: true,
            starts_at,
            frozen_until: starts_at,
            cut_until: starts_at,
            firewall: None,
            killed_at: None,
            volume: None,
            next_ip: None,
            moving: None,
            may_replace: false,
        }
    }

    pub fn is_in_reach(&self, now: Instant) -> bool {
        self.frozen_until.max(self.cut_until) <= now
    }

    /// Returns the error that a call gets, if the pod's firewall `blocks` it now.
    pub fn blocked(&self, blocks: fn(Firewall) -> bool, now: Instant) -> Option<Unreachable> {
        let (firewall, until) = self.firewall?;
        (now < until && blocks(firewall)).then(|| firewall.error())
    }

    pub fn stop(&mut self, next_ip: IpAddr, back_at: Instant, now: Instant) {
        self.agent.begin_stopping(now);
        (self.next_ip, self.starts_at) = (Some(next_ip), back_at);
    }
}

impl World {
    fn files(&mut self, place: Place) -> Files {
        let fresh =
            Files { view: View { id: NodeId::new(place, self.rng.u128(..)), ..View::default() }, position: None };
        self.pods[&place].volume.as_ref().map_or(fresh, |(server, is_clean)| Files {
            view: server.view.clone(),
            position: Some(Position { offset: server.offset, exact: *is_clean, ..Position::default() }),
        })
    }

    /// After a crash, the files lack the last writes.
    pub fn end_server(&mut self, place: Place, is_clean: bool) {
        let Some(pod) = self.pods.get_mut(&place) else { return };
        let (has_led, kept) = (pod.agent.master_epoch().is_some(), pod.server.take().filter(|_| self.has_storage));
        pod.moving = None;
        if let Some(mut server) = kept {
            let has_replica = server.switches.feeds_replicas && !is_clean;
            server.data.values_mut().filter(|_| has_replica).for_each(|set| _ = set.pop_last());
            pod.volume = Some((server, is_clean && has_led));
        }
        // Connections to it break.
        let ip = pod.ip;
        self.pods.values_mut().for_each(|source| _ = source.moving.take_if(|(_, _, target)| *target == ip));
        let (files, now) = (self.files(place), self.now);
        self.pods.entry(place).and_modify(|pod| pod.agent.note_exit(files, now));
    }

    pub fn run_agent(&mut self, place: Place, peers: &PeerReports) {
        let now = self.now;
        if self.pods.get_mut(&place).and_then(|pod| pod.killed_at.take_if(|at| *at <= now)).is_some() {
            self.note(place, "is killed");
            self.end_server(place, false);
        }
        let pod = &self.pods[&place];
        if pod.report.is_none() {
            if !pod.is_wanted || now < pod.starts_at {
                return;
            }
            let state = NodeState::new(place, self.files(place), now);
            self.pods.entry(place).and_modify(|pod| pod.agent = state);
        }
        let alone = |error: Unreachable| PeerReports {
            answers: peers.answers.keys().map(|ip| (*ip, Err(error.clone()))).collect(),
            ..PeerReports::default()
        };
        let pod = &self.pods[&place];
        let silence = (!pod.is_in_reach(now)).then_some(Unreachable::Silent);
        let cut_off = silence.or(pod.blocked(Firewall::blocks_outgoing, now)).map(alone);
        let peers = cut_off.as_ref().unwrap_or(peers);
        self.observe(place, peers);
        for step in self.pods[&place].agent.steps(peers, now) {
            let has_worked = self.take(place, &step, peers).is_some();
            self.pods.entry(place).and_modify(|pod| pod.agent.note_outcome(&step, has_worked, now));
        }
        self.go_on_moving(place, peers);
        self.observe(place, peers);
        match self.pods[&place].agent.shutdown_step(peers, now) {
            Some(ShutdownStep::HandOver) => {
                if self.hand_over(place, peers).is_none() {
                    self.pods.entry(place).and_modify(|pod| pod.agent.note_refused_handover(now));
                }
            }
            Some(ShutdownStep::Exit) => {
                self.note(place, "exits");
                self.end_server(place, true);
                self.pods
                    .entry(place)
                    .and_modify(|pod| (pod.report, pod.ip) = (None, pod.next_ip.take().unwrap_or(pod.ip)));
            }
            Some(ShutdownStep::Wait) | None => {}
        }
    }

    pub fn observe(&mut self, place: Place, peers: &PeerReports) {
        let Some(pod) = self.pods.get_mut(&place) else { return };
        if let Some((info, node)) = pod.server.as_ref().map(|server| server.reading(self.now)) {
            pod.agent.note_reading(node);
            pod.agent.server = Process::Running(info);
        }
        pod.agent.node.moving_to = pod.moving.as_ref().and_then(|(_, target, _)| target.shard());
        pod.agent.node.moves_by_key = true;
        pod.agent.update(peers, &self.settings, self.now);
        pod.report = Some(Report {
            instance: self.name.clone(),
            pod: self.name.shard_pod(place.shard, place.ordinal),
            revision: 0,
            ready: pod.agent.is_ready(),
            stopping: pod.agent.is_stopping(),
            settings: None,
            detail: Detail::Redis(pod.agent.report()),
        });
    }

    fn take(&mut self, place: Place, step: &NodeStep, peers: &PeerReports) -> Option<()> {
        if !matches!(step, NodeStep::KeepFenced(_) | NodeStep::Probe(..)) {
            self.note(place, step);
        }
        match step {
            NodeStep::KeepFenced(_) | NodeStep::KeepCopy(_) => {}
            NodeStep::Start(start) => self.start(place, start)?,
            NodeStep::Set(switches) => self.server(place)?.switches = *switches,
            NodeStep::Meet(id, ip) => {
                let peer = self.prove(place, id, *ip)?;
                let own = self.server(place)?.view.id.clone();
                self.server(place)?.view.nodes.entry(id.clone()).or_default();
                self.server(peer)?.view.nodes.entry(own).or_default();
                self.exchange(place, peer);
            }
            NodeStep::Probe(id, ip) => self.prove(place, id, *ip).map(drop)?,
            NodeStep::RequestTakeover(id, ip) => {
                let replica = self.prove(place, id, *ip)?;
                self.pods.get_mut(&place)?.agent.note_unconfirmed_takeover(self.now);
                self.server(replica)?.master()?;
                self.promote(replica);
            }
            NodeStep::Follow(master) => self.server(place)?.follow(master),
            NodeStep::Restart | NodeStep::KillServer => self.end_server(place, false),
            NodeStep::Promote => self.stand_for_election(place),
            NodeStep::RaiseEpoch => self.server(place)?.me().epoch = self.next_epoch(),
            NodeStep::Resume { slots, to } => self.resume_move(place, slots, *to, peers)?,
            NodeStep::Recover { to } => {
                let head = Roster::new(peers.reports()).head(*to)?;
                let target = self.prove(place, head.id(), head.ip)?;
                let filled: Slots = self.server(target)?.data.keys().copied().collect();
                let split = &filled & &self.server(place)?.view.own_slots();
                if !split.is_empty() {
                    self.resume_move(place, &split, *to, peers)?;
                }
            }
            NodeStep::Close(slots) => close(self.server(place)?, slots),
        }
        Some(())
    }

    /// Returns the server at the address, if it can be reached and is the node with this id.
    pub fn prove(&mut self, from: Place, id: &NodeId, ip: IpAddr) -> Option<Place> {
        self.reach(from, Some(ip)).filter(|peer| self.server(*peer).is_some_and(|server| server.view.id == *id))
    }

    fn start(&mut self, place: Place, start: &Start) -> Option<()> {
        let (now, pod) = (self.now, self.pods.get_mut(&place)?);
        let (mut view, data) = match &pod.volume {
            Some((server, _)) => (server.view.clone(), server.data.clone()),
            None => (View { id: pod.agent.node.view.id.clone(), ..View::default() }, Data::new()),
        };
        for (id, node) in &mut view.nodes {
            let found = start.addresses.get(id).copied();
            (node.ip, node.failing) = (found.or(node.ip), found.is_none());
        }
        let (switches, heard) = (start.switches, Default::default());
        let server = pod.server.insert(Server {
            view,
            data,
            offset: 0,
            history: self.rng.u64(..),
            upstream: None,
            is_linked: false,
            switches,
            started: now,
            heard,
            unanswered_since: Default::default(),
            acknowledged: None,
        });
        *server.me() = Node { ip: Some(pod.ip), failing: false, ..server.me().clone() };
        let follows = start.follows.as_ref().map(|(master, _)| master);
        follows.or(server.master()).cloned().into_iter().for_each(|master| server.follow(&master));
        Some(())
    }

    fn hand_over(&mut self, place: Place, peers: &PeerReports) -> Option<()> {
        let view = self.server(place)?.view.clone();
        let roster = Roster::new(peers.reports());
        let peer = roster.successor(&view.id).filter(|peer| peer.is_current_with(&view))?;
        let target = self.prove(place, peer.id(), peer.ip)?;
        let (data, now) = (self.server(place)?.data.clone(), self.now);
        self.server(target).filter(|target| target.is_linked)?.data = data;
        let step = self.pods[&place].agent.before_handover();
        self.take(place, &step, peers)?;
        self.pods.get_mut(&place)?.agent.note_outcome(&step, true, now);
        self.promote(target);
        self.pods.get_mut(&place)?.agent.note_handover(now);
        Some(())
    }

    pub fn start_move(&mut self, place: Place, slots: Slots, to: u32, peers: &PeerReports) -> Option<()> {
        let head = Roster::new(peers.reports()).head(to)?;
        let (target, now) = (self.prove(place, head.id(), head.ip)?, self.now);
        self.server(target).filter(|target| head.describes(&target.reading(now).0))?;
        let is_own = (&slots - &self.server(place)?.view.own_slots()).is_empty();
        let pod = self.pods.get_mut(&place).filter(|pod| is_own && pod.moving.is_none())?;
        (pod.moving, pod.may_replace) = (Some((slots, head.id().clone(), head.ip)), false);
        Some(())
    }

    fn resume_move(&mut self, place: Place, slots: &Slots, to: u32, peers: &PeerReports) -> Option<()> {
        self.start_move(place, slots.clone(), to, peers)?;
        self.open(place, slots)?;
        self.pods.get_mut(&place)?.may_replace = true;
        Some(())
    }

    fn open(&mut self, place: Place, slots: &Slots) -> Option<()> {
        let (_, id, ip) = self.pods[&place].moving.clone()?;
        let target = self.prove(place, &id, ip)?;
        let importing = &mut self.server(target)?.view.importing;
        *importing = &*importing | slots;
        let source = self.server(place)?;
        close(source, slots);
        source.view.migrating.insert(id, slots.clone());
        Some(())
    }

    /// One step in a tick, so that a fault can come between any two.
    fn go_on_moving(&mut self, place: Place, peers: &PeerReports) {
        if self.move_step(place, peers).is_none() {
            self.pods.entry(place).and_modify(|pod| pod.moving = None);
        }
    }

    fn move_step(&mut self, place: Place, peers: &PeerReports) -> Option<()> {
        let (mut left, id, ip) = self.pods[&place].moving.clone()?;
        let target = self
            .prove(place, &id, ip)
            .filter(|target| self.server(*target).is_some_and(|server| server.master().is_none()))?;
        let source = self.server(place).filter(|source| source.master().is_none())?;
        let Some(open) = source.view.migrating.get(&id).cloned() else {
            let should_end =
                self.pods[&place].agent.is_stopping() || peers.report(ip).is_none_or(|report| report.stopping);
            return (!left.is_empty() && !should_end).then(|| self.open(place, &left.take_highest(SLOTS_AT_ONCE)))?;
        };
        let sent: Data = source.data.clone().into_iter().filter(|(slot, _)| open.contains(*slot)).collect();
        let copy = Roster::new(peers.reports()).successor(&id).map(|replica| replica.place);
        if copy.is_some_and(|copy| self.server(copy).is_none_or(|copy| !copy.is_linked)) {
            return None;
        }
        if !sent.is_empty() {
            let (may_replace, stored) = (self.pods[&place].may_replace, &mut self.server(target)?.data);
            (may_replace || sent.keys().all(|slot| !stored.contains_key(slot))).then(|| stored.extend(sent))?;
            self.server(place)?.data.retain(|slot, _| !open.contains(*slot));
            return Some(());
        }
        self.server(target)?.me().epoch = self.next_epoch();
        for end in [target, place] {
            let server = self.server(end)?;
            server.assign(&open, &id);
            close(server, &open);
        }
        self.broadcast(target);
        self.pods.get_mut(&place)?.moving = Some((&left - &open, id, ip));
        Some(())
    }
}

fn close(server: &mut Server, slots: &Slots) {
    server.view.importing = &server.view.importing - slots;
    server.view.migrating.values_mut().for_each(|marked| *marked = &*marked - slots);
    server.view.migrating.retain(|_, marked| !marked.is_empty());
}
