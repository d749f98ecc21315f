//! Pods: their addresses, who can reach whom, and how they end and come back.

use std::collections::{BTreeMap, HashSet};
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use redisop_failover::lease::LeaseTimer;
use redisop_protocol::names::{Component, InstanceName};
use redisop_protocol::peer_reports::PeerReports;
use redisop_protocol::report::{Detail, Report, Unreachable};
use redisop_protocol::requests::Member;

use crate::data_agent::Mailbox;
use crate::firewall::Firewall;
use crate::server::Disk;
use crate::world::{DATA, NODES, TICK, World};

/// How many of its last writes a server's file can lack after a power cut: a second's worth.
const UNSYNCED_WRITES: usize = 20;

pub struct Pod {
    pub name: String,
    pub component: Component,
    pub node: usize,
    pub ip: Option<IpAddr>,
    /// Absent while its container runs.
    starts_at: Option<Instant>,
    needs_address: bool,
    pub frozen_until: Instant,
    pub deaf_until: Instant,
    pub calls_fail_until: Instant,
    /// How often its container has started.
    pub starts: u64,
    /// With the time until which it lasts.
    pub firewall: Option<(Firewall, Instant)>,
    pub lease_timer: LeaseTimer,
    pub report: Option<Report>,
    pub peers: Arc<PeerReports>,
    /// Since when each address has not answered its agent.
    pub unanswered: BTreeMap<IpAddr, Instant>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The container restarts in its pod.
    Killed,
    PowerCut {
        until: Instant,
    },
    Vanished,
    /// After a clean stop.
    Deleted,
}

impl Pod {
    pub fn new(name: &InstanceName, index: usize, now: Instant) -> Self {
        let component = Component::ALL[index / NODES];
        Self {
            name: name.pod(component, (index % NODES) as u32),
            component,
            node: index % NODES,
            ip: None,
            starts_at: Some(now),
            needs_address: true,
            frozen_until: now,
            deaf_until: now,
            calls_fail_until: now,
            starts: 0,
            firewall: None,
            lease_timer: LeaseTimer::default(),
            report: None,
            peers: Arc::default(),
            unanswered: BTreeMap::new(),
        }
    }

    pub fn address(&self) -> IpAddr {
        self.ip.unwrap_or(Ipv4Addr::UNSPECIFIED.into())
    }

    pub fn member(&self) -> Member {
        Member { pod: self.name.clone(), ip: self.address() }
    }

    pub fn has_heard_stranger(&self, ip: IpAddr) -> bool {
        self.peers.answers.get(&ip) == Some(&Err(Unreachable::Stranger))
    }
}

impl World {
    pub fn pod_at(&self, ip: IpAddr) -> Option<usize> {
        self.pods.iter().position(|pod| pod.ip == Some(ip))
    }

    pub fn is_at_work(&self, pod: usize) -> bool {
        self.pods[pod].starts_at.is_none() && !self.is_frozen(pod)
    }

    pub fn is_frozen(&self, pod: usize) -> bool {
        self.now < self.pods[pod].frozen_until
    }

    pub fn is_cut(&self, pod: usize) -> bool {
        self.now < self.cut_until[self.pods[pod].node]
    }

    /// Returns true if one pod can connect to another's server or Sentinel.
    pub fn reaches(&self, from: usize, to: usize) -> bool {
        let has_route = self.pods[from].node == self.pods[to].node || !(self.is_cut(from) || self.is_cut(to));
        has_route && !self.blocks_server(from, to)
    }

    /// The pod at this address, if an answer or a refusal comes back from it.
    pub fn responder(&self, from: usize, ip: IpAddr) -> Option<usize> {
        self.pod_at(ip).filter(|to| self.reaches(from, *to) && !self.is_frozen(*to))
    }

    pub fn meets_stranger(&self, from: usize, ip: IpAddr) -> bool {
        self.strangers.contains(&ip) && !self.is_cut(from)
    }

    pub fn publish(&mut self, pod: usize, detail: Detail, ready: bool, stopping: bool) {
        let Pod { name, report, .. } = &mut self.pods[pod];
        match report {
            Some(report) => (report.detail, report.ready, report.stopping) = (detail, ready, stopping),
            None => {
                let (instance, pod) = (self.name.clone(), name.clone());
                *report = Some(Report {
                    instance,
                    pod,
                    revision: 0,
                    ready,
                    stopping,
                    history: vec![],
                    settings: None,
                    detail,
                });
            }
        }
    }

    /// Starts the pod's container if that is due, and returns true if it has.
    pub fn run_kubelet(&mut self, pod: usize) -> bool {
        if self.pods[pod].starts_at.take_if(|at| *at <= self.now).is_none() {
            return false;
        }
        if std::mem::take(&mut self.pods[pod].needs_address) {
            self.release_address(pod);
            let reused = (!self.released.is_empty() && self.rng.bool()).then(|| self.rng.usize(..self.released.len()));
            let fresh = IpAddr::from(Ipv4Addr::from_bits(10 << 24 | self.next_serial() as u32));
            self.pods[pod].ip = Some(reused.map_or(fresh, |index| self.released.swap_remove(index)));
        }
        let ip = self.pods[pod].address();
        self.note_of(pod, format!("starts at {ip}"));
        self.proxies[pod] = Default::default();
        self.mailboxes[pod] = Mailbox::default();
        self.pods[pod].starts += 1;
        true
    }

    fn release_address(&mut self, pod: usize) {
        let ip = self.pods[pod].ip.take();
        if self.rng.u8(..4) == 0 { &mut self.strangers } else { &mut self.released }.extend(ip);
    }

    /// As a PDB would, this does not wait, but refuses while another pod of the kind is missing.
    pub fn delete(&mut self, pod: usize) {
        let is_fit = |other: &&Pod| other.report.as_ref().is_some_and(|report| report.ready && !report.stopping);
        let kind = || self.pods.iter().filter(|other| other.component == self.pods[pod].component);
        if kind().filter(is_fit).count() < kind().count() {
            return;
        }
        if DATA.contains(&pod) {
            self.mailboxes[pod].has_stop_signal = true;
        } else {
            self.end(pod, Ending::Deleted);
        }
    }

    /// Does what the status asks of a person when a master has crashed before any Sentinel heard of it, and the one before
    /// it has come back.
    pub fn discard_volumes_newer_than_master(&mut self) {
        let Some(master) = self.pod_set().peer_reports().master() else { return };
        for pod in DATA {
            if self.servers[pod].is_none()
                && self.disks[pod].position().is_some_and(|stored| stored.epoch > master.epoch)
            {
                self.note_of(pod, "has its volume deleted by a person".into());
                self.end(pod, Ending::Deleted);
                self.disks[pod] = Disk::default();
            }
        }
    }

    pub fn kill_server(&mut self, pod: usize) {
        self.save_sentinel_epoch(pod);
        self.sentinels[pod] = None;
        let Some(server) = self.servers[pod].take() else { return };
        // Nothing is promised for a write once every server that had it has crashed. Files are ranked by records that lag.
        let others = self.servers.iter().flatten().filter(|other| other.has_served);
        let held: HashSet<&usize> = others.flat_map(|other| &other.data).collect();
        for index in server.data.iter().filter(|index| !held.contains(index)) {
            self.writes[*index].is_confirmed = false;
        }
        if self.settings.persists {
            self.disks[pod].store(server.data);
        }
    }

    pub fn end(&mut self, pod: usize, ending: Ending) {
        let had_server = self.servers[pod].is_some();
        self.kill_server(pod);
        let mut back_at = self.now + TICK * self.rng.u32(4..60);
        match ending {
            Ending::Killed => {}
            Ending::PowerCut { until } => {
                back_at = until + Duration::from_secs(1);
                self.disks[pod].lose_last(if had_server { self.rng.usize(..UNSYNCED_WRITES) } else { 0 });
            }
            Ending::Vanished | Ending::Deleted => {
                self.release_address(pod);
                self.sentinel_epochs[pod] = 0;
            }
        }
        self.mailboxes[pod] = Mailbox::default();
        let ended = &mut self.pods[pod];
        ended.needs_address |= ending != Ending::Killed;
        (ended.starts_at, ended.frozen_until) = (ended.starts_at.max(Some(back_at)), self.now);
        (ended.report, ended.peers, ended.unanswered, ended.lease_timer) = Default::default();
        self.faults_end = self.faults_end.max(back_at);
    }
}
