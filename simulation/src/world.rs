//! Everything in the model of a `Redis`, and its clients.

use std::net::IpAddr;
use std::ops::Range;
use std::time::{Duration, Instant};

use fastrand::Rng;
use redisop_api::findings::Findings;
use redisop_api::redis::{HaproxySpec, Instance, RedisSpec};
use redisop_failover::proxy;
use redisop_protocol::names::InstanceName;
use redisop_protocol::report::{Detail, ProxyReport};
use redisop_protocol::settings::Settings;

use crate::controller::Controller;
use crate::data_agent::Mailbox;
use crate::outage::OutageWatch;
use crate::pods::Pod;
use crate::promises::{self, Breach, Write};
use crate::sentinel::Sentinel;
use crate::server::{Disk, Server};

pub const TICK: Duration = Duration::from_millis(50);
/// Pods go by their index. The one with the index `i` is on the node `i % NODES`.
pub const PODS: usize = 8;
pub const DATA: Range<usize> = 0..3;
pub const SENTINELS: Range<usize> = 3..6;
pub const NODES: usize = 3;

pub struct World {
    pub rng: Rng,
    start: Instant,
    pub now: Instant,
    pub faults_end: Instant,
    pub name: InstanceName,
    pub instance: Instance,
    pub settings: Settings,
    pub cut_until: [Instant; NODES],
    pub pods: Vec<Pod>,
    /// Addresses that pods have had.
    pub released: Vec<IpAddr>,
    /// Those that another instance's master has now.
    pub strangers: Vec<IpAddr>,
    /// These are indexed as the pods are, and used for pods of their kind.
    pub servers: [Option<Server>; PODS],
    pub disks: [Disk; PODS],
    pub mailboxes: [Mailbox; PODS],
    pub sentinels: [Option<Sentinel>; PODS],
    /// The epoch in each Sentinel's config file. It outlives the container, but not the pod.
    pub sentinel_epochs: [u64; PODS],
    pub proxies: [proxy::ProxyState; PODS],
    pub controller: Controller,
    pub outage_watch: OutageWatch,
    /// Servers hold indices into this.
    pub writes: Vec<Write>,
    pub trace: Vec<String>,
    serial: u64,
}

impl World {
    pub fn new(rng: Rng, has_storage: bool) -> Self {
        let haproxy = Some(HaproxySpec { enabled: Some(true), ..Default::default() });
        let instance = Instance::resolve(&RedisSpec { haproxy, ..Default::default() }, &mut Findings::default());
        let (name, now) = (InstanceName::new("shop", "cache"), Instant::now());
        Self {
            rng,
            start: now,
            now,
            faults_end: now,
            settings: Settings { persists: has_storage, ..instance.settings(&name) },
            cut_until: [now; NODES],
            pods: (0..PODS).map(|index| Pod::new(&name, index, now)).collect(),
            released: vec![],
            strangers: vec![],
            servers: Default::default(),
            disks: Default::default(),
            mailboxes: Default::default(),
            sentinels: Default::default(),
            sentinel_epochs: Default::default(),
            proxies: Default::default(),
            controller: Controller::default(),
            outage_watch: OutageWatch::new(now),
            writes: vec![],
            trace: vec![],
            serial: 0,
            name,
            instance,
        }
    }

    pub fn run_proxy(&mut self, pod: usize) -> Result<(), Breach> {
        let route = self.proxies[pod].route(&self.pods[pod].peers);
        self.publish(pod, Detail::Haproxy(ProxyReport { route, epoch: self.proxies[pod].epoch() }), true, false);
        // Between two looks it cannot know. Then the stranger's own agent has told it.
        let is_told = |ip: &IpAddr| self.strangers.contains(ip) && self.pods[pod].has_heard_stranger(*ip);
        promises::instances_stay_apart(route.filter(is_told).map(|ip| format!("HAProxy routes to {ip}")).as_slice())
    }

    /// Each server has a client beside it that no cut or change of route parts from it.
    pub fn write_to(&mut self, pod: usize) {
        let (now, index) = (self.now, self.writes.len());
        if let Some(reign) = self.servers[pod].as_mut().and_then(|server| server.write(index, now)) {
            self.writes.push(Write { sent: now, acknowledged: now, reign, is_confirmed: false, is_kept: false });
        }
    }

    /// The writes, but for the last few, which are still on their way to the replicas.
    pub fn audit(&self) -> Vec<Write> {
        let mut copies = vec![0; self.writes.len()];
        self.servers.iter().flatten().flat_map(|server| &server.data).for_each(|index| copies[*index] += 1);
        let judged =
            self.writes.iter().zip(copies).map(|(write, copies)| Write { is_kept: copies == DATA.len(), ..*write });
        judged.filter(|write| self.now - write.sent > Duration::from_secs(1)).collect()
    }

    pub fn time_to_end_of_faults(&self) -> Duration {
        self.faults_end.saturating_duration_since(self.now)
    }

    pub fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    pub fn note(&mut self, who: &str, what: String) {
        self.trace.push(format!("{:7.2} {who}: {what}", (self.now - self.start).as_secs_f32()));
    }

    pub fn note_of(&mut self, pod: usize, what: String) {
        self.note(&self.pods[pod].name.clone(), what);
    }
}
