//! The model of a cluster as the agents reach it: which packets arrive, and what each command does to a server.

use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use redisop_failover::cluster::{Files, Start};
use redisop_protocol::cluster::slots::Slots;
use redisop_protocol::cluster::view::{Node, NodeId, NodeReport, Place, View};
use redisop_protocol::info::Info;
use redisop_protocol::internal_passwords::held_off_user;
use redisop_protocol::peer_reports::PeerReports;
use redisop_protocol::report::{Position, Unreachable};

use super::node::{Data, Server};
use super::pod::Volume;
use super::world::World;
use crate::firewall::Firewall;
use crate::host::DataModel;
use crate::io::{Model, Route};

impl Model for World {
    type Pod = Place;

    fn now(&self) -> Instant {
        self.now
    }

    fn rng(&mut self) -> &mut Rng {
        &mut self.rng
    }

    fn peers(&self, place: Place) -> Arc<PeerReports> {
        let pod = &self.pods[&place];
        let silence = (!pod.is_in_reach(self.now)).then_some(Unreachable::Silent);
        let Some(error) = silence.or(pod.blocked(Firewall::blocks_outgoing, self.now)) else {
            return self.reports.clone();
        };
        let answers = self.reports.answers.keys().map(|ip| (*ip, Err(error.clone()))).collect();
        Arc::new(PeerReports { answers, ..PeerReports::default() })
    }

    fn has_failing_calls(&self, place: Place) -> bool {
        self.now < self.pods[&place].calls_fail_until
    }

    fn route(&self, from: Place, ip: IpAddr) -> Route<Place> {
        let (caller, now) = (&self.pods[&from], self.now);
        let called = self.pods.iter().find(|(_, pod)| pod.ip == ip && pod.is_running && pod.is_in_reach(now));
        let Some((place, called)) = called.filter(|_| caller.is_in_reach(now)) else { return Route::Dropped };
        match caller.blocked(Firewall::blocks_outgoing, now).or(called.blocked(Firewall::blocks_calls_to_server, now)) {
            None => Route::To(*place),
            Some(Unreachable::Refused) => Route::Rejected,
            Some(_) => Route::Dropped,
        }
    }

    fn process(&self, place: Place) -> Option<u64> {
        Some(self.pods[&place].server.as_ref()?.history)
    }

    fn is_listening(&self, _: Place) -> bool {
        true
    }

    fn info(&self, place: Place) -> Result<Info> {
        Ok(self.pods[&place].server.as_ref().context("no server runs")?.info(self.now))
    }

    fn execute(&mut self, place: Place, command: &[&str]) -> Result<()> {
        self.note(place, command.join(" "));
        let (now, server) = (self.now, self.running(place)?);
        match *command {
            ["ACL", "SETUSER", _, state] => server.switches.feeds_replicas = state == "on",
            ["CONFIG", "SET", ref settings @ ..] => {
                for setting in settings.chunks(2) {
                    match *setting {
                        ["min-replicas-to-write", replicas] => server.switches.is_fenced = replicas != "0",
                        ["cluster-replica-no-failover", state] => server.switches.may_fail_over = state == "no",
                        ["masteruser", user] => server.switches.holds_off_sync = user == held_off_user(place.shard),
                        // The model's masters do not wait before they serve their first slots.
                        ["cluster-node-timeout", _] => {}
                        _ => panic!("the model has no setting {setting:?}"),
                    }
                }
            }
            ["CLIENT", "PAUSE", time, "WRITE"] => server.paused_until = now + Duration::from_millis(time.parse()?),
            ["CLIENT", "UNPAUSE"] => server.paused_until = now,
            ["CLUSTER", "MEET", ip, _] => self.meet(place, ip.parse()?),
            ["CLUSTER", "FORGET", id] => server.view.nodes.retain(|known, _| known.as_str() != id),
            ["CLUSTER", "REPLICATE", id] => server.follow(&server.known_node(id)?),
            ["CLUSTER", "FAILOVER", ref option @ ..] => {
                ensure!(server.master().is_some(), "it is no replica");
                match *option {
                    ["TAKEOVER"] => self.promote(place),
                    ["FORCE"] => self.stand_for_election(place, true),
                    _ => self.fail_over_manually(place)?,
                }
            }
            ["CLUSTER", "BUMPEPOCH"] => self.running(place)?.me().epoch = self.next_epoch(),
            ["CLUSTER", "ADDSLOTSRANGE", ref bounds @ ..] => {
                let ranges = Vec::from_iter(bounds.chunks(2).map(|range| range.join("-"))).join(",");
                server.assign(&ranges.parse().ok().context("these are no slots")?, &server.view.id.clone());
            }
            // The first is always followed by the command above, which takes the slots from their owner too. The model's
            // snapshots take no time.
            ["CLUSTER", "DELSLOTSRANGE", ..] | ["BGSAVE"] => {}
            _ => panic!("the model has no command {command:?}"),
        }
        Ok(())
    }
}

impl DataModel for World {
    fn node_report(&self, place: Place) -> Option<NodeReport> {
        Some(self.pods[&place].server.as_ref()?.node_report(self.now))
    }

    fn are_replicas_current(&self, place: Place) -> bool {
        let Some(own) = self.pods[&place].server.as_ref() else { return true };
        let servers = self.pods.values().filter_map(|pod| pod.server.as_ref());
        servers
            .filter(|other| other.is_linked && other.master() == Some(&own.view.id))
            .all(|other| other.offset >= own.offset)
    }

    /// After a crash, the files lack the last writes.
    fn end_server(&mut self, place: Place, is_clean: bool) {
        let has_storage = self.has_storage;
        let pod = self.pod(place);
        if let Some(mut server) = pod.server.take().filter(|_| has_storage) {
            let has_replica = server.switches.feeds_replicas && !is_clean;
            server.data.values_mut().filter(|_| has_replica).for_each(|set| _ = Rc::make_mut(set).pop_last());
            pod.volume = Some(Volume { server, is_exact: false });
        }
    }

    fn record(&mut self, place: Place, position: Position) {
        self.pod(place).volume.iter_mut().for_each(|volume| volume.is_exact = position.exact);
    }
}

impl World {
    /// Returns the pod's server, or the error of a call to a pod without one.
    pub fn running(&mut self, place: Place) -> Result<&mut Server> {
        self.server(place).context("no server runs")
    }

    /// Returns what the pod's volume holds.
    pub fn files(&mut self, place: Place) -> Files {
        let fresh =
            Files { view: View { id: NodeId::new(place, self.rng.u128(..)), ..View::default() }, position: None };
        self.pods[&place].volume.as_ref().map_or(fresh, |Volume { server, is_exact }| Files {
            view: server.view.clone(),
            position: Some(Position { offset: server.offset, exact: *is_exact, ..Position::default() }),
        })
    }

    /// Starts a server from the pod's volume, or else as a new node with this id.
    pub fn start_server(&mut self, place: Place, id: &NodeId, start: &Start) {
        self.note(place, start);
        let (now, history) = (self.now, self.rng.u64(..));
        let pod = self.pod(place);
        let (mut view, data) = match &pod.volume {
            Some(Volume { server, .. }) => (server.view.clone(), server.data.clone()),
            None => (View { id: id.clone(), ..View::default() }, Data::new()),
        };
        for (id, node) in &mut view.nodes {
            let found = start.addresses.get(id).copied();
            node.ip = found.or(node.ip);
            node.failing = found.is_none();
        }
        let server = pod.server.insert(Server::new(view, data, history, start.switches, now));
        *server.me() = Node { ip: Some(pod.ip), failing: false, ..server.me().clone() };
        let follows = start.follows.as_ref().map(|(master, _)| master);
        follows.or(server.master()).cloned().into_iter().for_each(|master| server.follow(&master));
    }

    /// `CLUSTER SETSLOT` for each of the slots.
    pub fn set_slots(&mut self, place: Place, slots: &Slots, state: &[&str]) -> Result<()> {
        let server = self.running(place)?;
        ensure!(server.master().is_none(), "it is no master");
        let own = server.view.own_slots();
        match *state {
            ["IMPORTING", _] => {
                ensure!((slots & &own).is_empty(), "it serves those slots");
                server.view.importing = &server.view.importing | slots;
            }
            ["MIGRATING", target] => {
                ensure!((slots - &own).is_empty(), "it does not serve those slots");
                server.close(slots);
                let marked = server.view.migrating.entry(server.known_node(target)?).or_default();
                *marked = &*marked | slots;
            }
            ["NODE", owner] => {
                let owner = server.known_node(owner)?;
                let is_own = owner == server.view.id;
                ensure!(is_own || server.data.keys().all(|slot| !slots.contains(*slot)), "it has keys in those slots");
                server.assign(slots, &owner);
                server.close(slots);
                if is_own {
                    self.running(place)?.me().epoch = self.next_epoch();
                    self.broadcast(place);
                }
            }
            _ => server.close(slots),
        }
        Ok(())
    }

    fn meet(&mut self, place: Place, ip: IpAddr) {
        let Some(peer) = self.reach(place, Some(ip)) else { return };
        for (from, to) in [(place, peer), (peer, place)] {
            let id = self.server(from).map(|server| server.view.id.clone());
            self.server(to).into_iter().zip(id).for_each(|(server, id)| _ = server.view.nodes.entry(id).or_default());
        }
        self.exchange(place, peer);
    }

    /// `CLUSTER FAILOVER`: the replica reads all that its master has, and then asks for votes.
    fn fail_over_manually(&mut self, place: Place) -> Result<()> {
        self.replicate(place);
        if self.running(place)?.is_linked {
            self.stand_for_election(place, true);
        }
        Ok(())
    }
}
