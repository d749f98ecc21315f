//! A Sentinel: how it takes a master to be down, wins an election, promotes a replica and spreads the news.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use redisop_failover::sentinel::Start;
use redisop_protocol::peer_reports::Master;
use redisop_protocol::sentinel::{KnownPeer, KnownReplica, SentinelView, Vote, needed_for_failover};

use crate::server::Server;
use crate::world::{SENTINELS, TICK, World};

/// After a jump of its clock, a Sentinel only watches for a while.
const TILT_TRIGGER: Duration = Duration::from_secs(2);
const TILT: Duration = Duration::from_secs(30);
/// How long it leaves a server with the wrong role or master alone.
const CORRECT_AFTER: Duration = Duration::from_secs(8);
/// On top of `downAfter`, for a master that says it is a replica.
const ROLE_GRACE: Duration = Duration::from_secs(2);

pub struct Sentinel {
    pub id: String,
    pub leader: Master,
    pub current_epoch: u64,
    pub vote: Vote,
    /// Each with the time since which it has been seen to follow another than the master.
    pub replicas: BTreeMap<IpAddr, Option<Instant>>,
    pub peers: BTreeMap<String, IpAddr>,
    answered_at: Instant,
    led_at: Instant,
    ran_at: Instant,
    tilts_until: Instant,
    holds_still_until: Instant,
    /// With its epoch, and the time at which it is given up.
    failover: Option<(Stage, u64, Instant)>,
}

#[derive(Clone, Copy, Debug)]
enum Stage {
    Electing,
    Promoting(IpAddr),
    AwaitingRole(IpAddr),
}

impl Sentinel {
    pub fn new(id: String, Start { master: leader, current_epoch, replicas, peers }: Start, now: Instant) -> Self {
        Self {
            id,
            leader,
            current_epoch,
            vote: Vote { candidate: None, epoch: current_epoch },
            replicas: replicas.into_iter().map(|ip| (ip, None)).collect(),
            peers,
            answered_at: now,
            led_at: now,
            ran_at: now,
            tilts_until: now,
            holds_still_until: now,
            failover: None,
        }
    }

    /// Takes in a hello message.
    pub fn hear(&mut self, leader: Master, current_epoch: u64, now: Instant) {
        self.current_epoch = self.current_epoch.max(current_epoch);
        if leader.epoch <= self.leader.epoch {
            return;
        }
        if leader.ip != self.leader.ip {
            self.replicas.insert(self.leader.ip, None);
            self.replicas.remove(&leader.ip);
            self.replicas.values_mut().for_each(|wrong_master_since| *wrong_master_since = None);
            (self.answered_at, self.led_at, self.holds_still_until, self.failover) = (now, now, now, None);
        }
        self.leader = leader;
    }

    /// Executes a command of the pod's agent.
    pub fn execute(&mut self, command: &[&str], now: Instant) -> Result<()> {
        match command {
            ["PUBLISH", "__sentinel__:hello", hello] => {
                let [ip, _, id, current_epoch, _, master, _, epoch] = Vec::from_iter(hello.split(','))[..] else {
                    bail!("a hello message has eight fields")
                };
                self.peers.insert(id.into(), ip.parse()?);
                self.hear(Master { ip: master.parse()?, epoch: epoch.parse()? }, current_epoch.parse()?, now);
            }
            ["SENTINEL", "RESET", _] => {
                self.replicas.clear();
                self.peers.clear();
                (self.answered_at, self.led_at, self.holds_still_until, self.failover) = (now, now, now, None);
                self.vote.candidate = None;
            }
            _ => bail!("the model's Sentinels have no {command:?}"),
        }
        Ok(())
    }

    /// Returns true from the start of the Sentinel's election until it has named a new master, or given up.
    pub fn is_failing_over(&self) -> bool {
        self.failover.is_some()
    }

    /// Returns true if the Sentinel has flagged its master `s_down`.
    pub fn takes_master_to_be_down(&self, down_after: Duration) -> bool {
        self.ran_at - self.answered_at > down_after || self.ran_at - self.led_at > down_after + ROLE_GRACE
    }
}

impl World {
    fn server_at(&self, from: usize, ip: IpAddr) -> Option<&Server> {
        self.servers[self.responder(from, ip)?].as_ref()
    }

    fn peers(&self, pod: usize, sentinel: &Sentinel) -> Vec<usize> {
        let known = sentinel.peers.values().filter_map(|ip| self.responder(pod, *ip));
        known.filter(|peer| *peer != pod && self.sentinels[*peer].is_some()).collect()
    }

    pub fn view(&self, pod: usize) -> Option<SentinelView> {
        let sentinel = self.sentinels[pod].as_ref()?;
        let replica = |ip: &IpAddr| KnownReplica {
            ip: *ip,
            promotable: self.server_at(pod, *ip).is_some_and(|each| each.priority > 0),
        };
        let peer = |(id, ip): (&String, &IpAddr)| KnownPeer {
            ip: *ip,
            id: id.clone(),
            reachable: self.responder(pod, *ip).is_some_and(|peer| self.sentinels[peer].is_some()),
        };
        Some(SentinelView {
            master: sentinel.leader.ip,
            epoch: sentinel.leader.epoch,
            master_down: sentinel.takes_master_to_be_down(self.settings.sentinel.down_after),
            failing_over: sentinel.is_failing_over(),
            is_replacing_master: sentinel.is_failing_over(),
            replicas: sentinel.replicas.keys().map(replica).collect(),
            peers: sentinel.peers.iter().map(peer).collect(),
            tuning: self.settings.sentinel.clone(),
        })
    }

    /// Updates the epoch in the Sentinel's config file, as a real Sentinel does at each change.
    pub fn save_sentinel_epoch(&mut self, pod: usize) {
        if let Some(sentinel) = &self.sentinels[pod] {
            self.sentinel_epochs[pod] = self.sentinel_epochs[pod].max(sentinel.current_epoch);
        }
    }

    pub fn ask_for_vote(&mut self, pod: usize, wanted: &Vote) -> Option<Vote> {
        let still = self.settings.sentinel.failover_timeout * 2 + TICK * self.rng.u32(..20);
        let sentinel = self.sentinels[pod].as_mut()?;
        sentinel.current_epoch = sentinel.current_epoch.max(wanted.epoch);
        if sentinel.vote.epoch < wanted.epoch && sentinel.current_epoch == wanted.epoch {
            (sentinel.vote, sentinel.holds_still_until) = (wanted.clone(), self.now + still);
        }
        Some(sentinel.vote.clone())
    }

    pub fn run_sentinel(&mut self, pod: usize) {
        let Some(mut sentinel) = self.sentinels[pod].take() else { return };
        if self.now - std::mem::replace(&mut sentinel.ran_at, self.now) > TILT_TRIGGER {
            sentinel.tilts_until = self.now + TILT;
        }
        self.watch_master(pod, &mut sentinel);
        if self.rng.u8(..20) == 0 {
            self.say_hello(pod, &sentinel);
        }
        // Its timer runs at half our rate, and out of step with the others'.
        if self.now >= sentinel.tilts_until && self.rng.bool() {
            self.correct_replicas(pod, &mut sentinel);
            sentinel.failover = match sentinel.failover {
                Some(failover) => self.go_on_failing_over(pod, &mut sentinel, failover),
                None => self.start_failover(pod, &mut sentinel),
            };
        }
        self.sentinels[pod] = Some(sentinel);
    }

    /// Another instance's master that needs no password answers as ours would, but obeys no command.
    fn watch_master(&self, pod: usize, sentinel: &mut Sentinel) {
        let master = self.server_at(pod, sentinel.leader.ip);
        if master.is_some() || self.meets_stranger(pod, sentinel.leader.ip) {
            sentinel.answered_at = self.now;
        }
        if master.is_none_or(|master| master.upstream.is_none()) {
            sentinel.led_at = self.now;
        }
        for ip in master.iter().flat_map(|master| master.replicas.keys()) {
            sentinel.replicas.entry(*ip).or_default();
        }
    }

    fn say_hello(&mut self, pod: usize, sentinel: &Sentinel) {
        let (from, hearers) = (self.pods[pod].address(), SENTINELS.filter(|each| self.reaches(pod, *each)));
        for hearer in hearers.filter(|each| self.is_at_work(*each)).collect::<Vec<_>>() {
            // It goes to known peers, and through the servers to all.
            let shares_server = self.server_at(pod, sentinel.leader.ip).is_some();
            let is_known = sentinel.peers.values().any(|ip| *ip == self.pods[hearer].address());
            if let Some(other) = self.sentinels[hearer].as_mut().filter(|_| shares_server || is_known) {
                other.peers.insert(sentinel.id.clone(), from);
                other.hear(sentinel.leader, sentinel.current_epoch, self.now);
            }
        }
    }

    fn correct_replicas(&mut self, pod: usize, sentinel: &mut Sentinel) {
        let master = sentinel.leader.ip;
        let looks_sane = sentinel.answered_at == self.now && sentinel.led_at == self.now && sentinel.failover.is_none();
        for (ip, wrong_master_since) in &mut sentinel.replicas {
            let has_wrong_master = self.server_at(pod, *ip).is_some_and(|server| !server.points_at(master));
            *wrong_master_since = wrong_master_since.or(Some(self.now)).filter(|_| has_wrong_master);
            if looks_sane && wrong_master_since.take_if(|since| self.now - *since > CORRECT_AFTER).is_some() {
                self.note_of(pod, format!("turns {ip} to {master}"));
                self.turn(pod, *ip, master);
            }
        }
    }

    fn turn(&mut self, pod: usize, ip: IpAddr, master: IpAddr) {
        let server = self.responder(pod, ip).and_then(|index| self.servers[index].as_mut());
        server
            .filter(|server| server.failover.is_none())
            .into_iter()
            .for_each(|server| server.follow(master, self.now));
    }

    fn start_failover(&mut self, pod: usize, sentinel: &mut Sentinel) -> Option<(Stage, u64, Instant)> {
        let tuning = &self.settings.sentinel;
        if !sentinel.takes_master_to_be_down(tuning.down_after) || self.now < sentinel.holds_still_until {
            return None;
        }
        let agrees = |other: &&Sentinel| {
            other.leader.ip == sentinel.leader.ip
                && other.takes_master_to_be_down(tuning.down_after)
                && self.now >= other.tilts_until
        };
        let others = self.peers(pod, sentinel).into_iter().filter_map(|peer| self.sentinels[peer].as_ref());
        if others.filter(agrees).count() + 1 < tuning.quorum as usize {
            return None;
        }
        sentinel.current_epoch += 1;
        sentinel.vote = Vote { candidate: Some(sentinel.id.clone()), epoch: sentinel.current_epoch };
        sentinel.holds_still_until = self.now + tuning.failover_timeout * 2 + TICK * self.rng.u32(..20);
        let failover = (Stage::Electing, sentinel.current_epoch, self.now + tuning.failover_timeout);
        self.note_of(pod, format!("stands for epoch {}", sentinel.current_epoch));
        self.count_votes(pod, sentinel, failover.1);
        Some(failover)
    }

    fn count_votes(&mut self, pod: usize, sentinel: &Sentinel, epoch: u64) -> bool {
        let ours = Vote { candidate: Some(sentinel.id.clone()), epoch };
        let votes = self
            .peers(pod, sentinel)
            .into_iter()
            .filter(|peer| self.ask_for_vote(*peer, &ours).as_ref() == Some(&ours));
        let won = votes.count() as u32 + u32::from(sentinel.vote == ours);
        won >= needed_for_failover(sentinel.peers.len() as u32 + 1, self.settings.sentinel.quorum)
    }

    fn go_on_failing_over(
        &mut self,
        pod: usize,
        sentinel: &mut Sentinel,
        (stage, epoch, until): (Stage, u64, Instant),
    ) -> Option<(Stage, u64, Instant)> {
        let next = match stage {
            _ if self.now > until => return None,
            Stage::Electing if self.count_votes(pod, sentinel, epoch) => {
                Stage::Promoting(self.best_replica(pod, sentinel)?)
            }
            Stage::Promoting(ip) => {
                let target = self.pod_at(ip).filter(|target| self.reaches(pod, *target))?;
                let (serial, is_frozen) = (self.next_serial(), self.is_frozen(target));
                match self.servers[target].as_mut()? {
                    server if is_frozen => server.has_late_promotion = true,
                    server if server.failover.is_none() => server.promote(serial),
                    _ => {}
                }
                Stage::AwaitingRole(ip)
            }
            Stage::AwaitingRole(ip) if self.server_at(pod, ip).is_some_and(|server| server.upstream.is_none()) => {
                for replica in sentinel.replicas.keys().filter(|replica| **replica != ip) {
                    self.turn(pod, *replica, ip);
                }
                sentinel.hear(Master { ip, epoch }, epoch, self.now);
                self.note_of(pod, format!("names {ip} in epoch {epoch}"));
                self.say_hello(pod, sentinel);
                return None;
            }
            _ => return Some((stage, epoch, until)),
        };
        self.note_of(pod, format!("{next:?}"));
        Some((next, epoch, self.now + self.settings.sentinel.failover_timeout))
    }

    fn best_replica(&self, pod: usize, sentinel: &Sentinel) -> Option<IpAddr> {
        let longest_unlinked = (self.now - sentinel.answered_at) + self.settings.sentinel.down_after * 9;
        let known = sentinel.replicas.keys().filter_map(|ip| Some((*ip, self.server_at(pod, *ip)?)));
        let fit = known.filter(|(_, server)| server.priority > 0 && server.unlinked_for(self.now) <= longest_unlinked);
        fit.min_by_key(|(_, server)| (server.priority, std::cmp::Reverse(server.offset))).map(|(ip, _)| ip)
    }
}
