//! A healthy instance as plain data, for the unit tests of every crate to change one thing in.
#![cfg(any(test, feature = "fixtures"))]

use std::net::IpAddr;
use std::time::Instant;

use jiff::Timestamp;
use redisop_api::findings::Findings;
use redisop_api::redis::{HaproxySpec, Instance, PeerSiteSpec, Redis, RedisSpec};
use redisop_api::target::Target;
use redisop_protocol::info::{Info, ReplicaLink, Upstream};
use redisop_protocol::names::{Component, InstanceName};
use redisop_protocol::peer_reports::PeerReports;
use redisop_protocol::process::Process;
use redisop_protocol::report::{DataReport, Detail, HandoverEnd, Position, ProxyReport, Report, SentinelReport};
use redisop_protocol::sentinel::{KnownPeer, KnownReplica, SentinelView};
use redisop_protocol::settings::Settings;
use redisop_protocol::site::{Lag, SiteMaster, SiteReport, SiteRole, SiteStatus, TUNNEL};

use crate::pod_set::{PodSet, PodView};

/// The epoch of the healthy instance's master.
pub const EPOCH: u64 = 5;
const OFFSET: u64 = 1000;

/// An instance's spec and its pods, for a test to modify.
pub struct Scene {
    pub name: InstanceName,
    pub spec: RedisSpec,
    pub instance: Instance,
    pub pod_set: PodSet,
}

/// Returns the address of a data pod.
pub fn data_ip(ordinal: u8) -> IpAddr {
    ip(Component::Redis, ordinal)
}

/// Returns the address of a pod.
pub fn ip(component: Component, ordinal: u8) -> IpAddr {
    IpAddr::from([10, 0, component as u8, ordinal + 1])
}

impl Scene {
    /// Returns `shop/cache`: three data pods, three Sentinels and two HAProxies. `cache-redis-0` is master in epoch 5.
    pub fn healthy() -> Self {
        let haproxy = HaproxySpec { enabled: Some(true), ..Default::default() };
        let spec = RedisSpec { haproxy: Some(haproxy), ..Default::default() };
        let instance = Instance::resolve(&spec, &mut Findings::default());
        let mut scene = Self { name: InstanceName::new("shop", "cache"), spec, instance, pod_set: PodSet::default() };
        for ordinal in 0..3 {
            scene.add(Component::Redis, ordinal, Detail::Redis(data_report(ordinal)));
        }
        for ordinal in 0..3 {
            scene.add(Component::Sentinel, ordinal, Detail::Sentinel(scene.sentinel_report(ordinal)));
        }
        for ordinal in 0..2 {
            scene.add(
                Component::Haproxy,
                ordinal,
                Detail::Haproxy(ProxyReport { route: Some(data_ip(0)), epoch: EPOCH }),
            );
        }
        scene
    }

    /// Returns the healthy instance as the site that starts in this role. The first term runs, and the other site answers.
    pub fn with_peer_site(starts_as: SiteRole) -> Self {
        let (mut scene, is_standby) = (Self::healthy(), starts_as == SiteRole::Standby);
        scene.spec.peer_site = Some(PeerSiteSpec {
            starts_as: Some(format!("{starts_as:?}")),
            address: Some("other.example.com:6382".into()),
            secret_name: Some("pair".into()),
            service: None,
        });
        scene.instance = Instance::resolve(&scene.spec, &mut Findings::default());
        let peer = SiteStatus {
            pod: "cache-redis-0".into(),
            starts_as: starts_as.in_term(1),
            term: 0,
            master: is_standby.then(|| SiteMaster { epoch: EPOCH, replication_id: "history".into(), offset: OFFSET }),
            furthest: scene.data(1).position,
            version: scene.info(0).version.clone(),
        };
        let lag =
            is_standby.then_some(Lag { bytes: 0, current_at: Timestamp::constant(1_800_000_000, 0), is_large: false });
        let site =
            SiteReport { starts_as, term: 0, peer: Some(peer), trouble: None, lag, sealed: None, promotion: None };
        for ordinal in 0..3 {
            if is_standby {
                *scene.data(ordinal) = data_report(1);
                scene.info(ordinal).upstream = Some(Upstream { ip: Some(TUNNEL.ip()), linked: true, priority: 100 });
                let sentinel = &mut scene.report(&format!("cache-sentinel-{ordinal}")).detail;
                if let Detail::Sentinel(sentinel) = sentinel {
                    sentinel.server = Process::Waiting { reason: "there is no master".into() };
                }
            }
            scene.data(ordinal).site = Some(site.clone().into());
        }
        scene
    }

    /// Makes this change to what each data pod says about the sites.
    pub fn change_sites(&mut self, change: impl Fn(&mut SiteReport)) {
        (0..3).for_each(|ordinal| self.data(ordinal).site.iter_mut().for_each(|site| change(site)));
    }

    /// Returns the pods' reports as the controller has them, without times.
    pub fn peer_reports(&self) -> PeerReports {
        self.pod_set.peer_reports()
    }

    /// Returns the reports as an agent has them that has heard from every pod at `now`.
    pub fn peer_reports_at(&self, now: Instant) -> PeerReports {
        let peers = self.peer_reports();
        PeerReports { heard: peers.reports().map(|(ip, _)| (ip, now)).collect(), ..peers }
    }

    /// Returns the scene's `Redis` as a [`Target`].
    pub fn target(&self) -> Target {
        let target = Target::of_redis(Redis::new("cache", self.spec.clone()), &mut Findings::default());
        Target { name: self.name.clone(), ..target }
    }

    /// Returns the settings that the agents would get.
    pub fn settings(&self) -> Settings {
        self.instance.settings(&self.name)
    }

    /// Returns the pod of this name. Panics if there is none.
    pub fn pod(&mut self, name: &str) -> &mut PodView {
        self.pod_set.pods.iter_mut().find(|pod| pod.name == name).expect("the scene has that pod")
    }

    /// Returns a pod's report. Panics if the pod does not answer.
    pub fn report(&mut self, pod: &str) -> &mut Report {
        self.pod(pod).answer.as_mut().expect("the pod answers")
    }

    /// Returns a data pod's part of its report.
    pub fn data(&mut self, ordinal: u8) -> &mut DataReport {
        let Detail::Redis(data) = &mut self.report(&format!("cache-redis-{ordinal}")).detail else { unreachable!() };
        data
    }

    /// Returns a data pod's `INFO`. Panics if its server does not run.
    pub fn info(&mut self, ordinal: u8) -> &mut Info {
        let Process::Running(info) = &mut self.data(ordinal).server else { panic!("the server does not run") };
        info
    }

    /// Returns a Sentinel's view. Panics if the Sentinel does not run.
    pub fn view(&mut self, ordinal: u8) -> &mut SentinelView {
        match &mut self.report(&format!("cache-sentinel-{ordinal}")).detail {
            Detail::Sentinel(SentinelReport { server: Process::Running(view), .. }) => view,
            _ => panic!("the Sentinel does not run"),
        }
    }

    /// Makes the pod's server a master, and has its agent report that. No other pod has noticed yet.
    pub fn promote(&mut self, ordinal: u8, epoch: u64) {
        self.info(ordinal).upstream = None;
        self.data(ordinal).master_epoch = Some(epoch);
        self.data(ordinal).position = Some(Position { epoch, offset: OFFSET, as_master: true, exact: true });
    }

    /// Has `cache-redis-0` report a completed handover. No other pod has noticed yet.
    pub fn hand_over(&mut self, to: u8, epoch: u64) {
        self.info(0).upstream = Some(Upstream { ip: Some(data_ip(to)), linked: true, priority: 100 });
        self.data(0).master_epoch = None;
        self.data(0).last_handover = Some(HandoverEnd { epoch, completed: true, ..Default::default() });
    }

    /// Restarts the pod: its server waits to be started, and its data reaches to `position`.
    pub fn restart(&mut self, ordinal: u8, position: Option<Position>) {
        let server = Process::Waiting { reason: "there is no master".into() };
        *self.data(ordinal) = DataReport::new(server, position);
        self.report(&format!("cache-redis-{ordinal}")).ready = false;
    }

    fn add(&mut self, component: Component, ordinal: u8, detail: Detail) {
        let name = self.name.pod(component, ordinal.into());
        let report = Report {
            instance: self.name.clone(),
            pod: name.clone(),
            revision: 1,
            ready: true,
            stopping: false,
            history: vec![],
            settings: Default::default(),
            detail,
        };
        let role = if ordinal == 0 { "master" } else { "replica" };
        self.pod_set.pods.push(PodView {
            uid: format!("uid-of-{name}"),
            name,
            component,
            shard: None,
            ip: Some(ip(component, ordinal)),
            node: Some(format!("node{}", ordinal + 1)),
            role_label: (component == Component::Redis).then(|| role.to_owned()),
            annotations: Default::default(),
            has_run: true,
            memory: Default::default(),
            ready: true,
            terminating: false,
            trouble: None,
            answer: Ok(report),
        });
    }

    fn sentinel_report(&self, ordinal: u8) -> SentinelReport {
        let peer =
            |other: u8| KnownPeer { ip: ip(Component::Sentinel, other), id: format!("id{other}"), reachable: true };
        let view = SentinelView {
            master: data_ip(0),
            epoch: EPOCH,
            is_replacing_master: false,
            master_down: false,
            failing_over: false,
            replicas: [1, 2].map(|other| KnownReplica { ip: data_ip(other), promotable: true }).into(),
            peers: (0..3).filter(|other| *other != ordinal).map(peer).collect(),
            tuning: self.instance.sentinels.tuning.clone(),
        };
        SentinelReport {
            server: Process::Running(view),
            current_epoch: EPOCH,
            is_out_of_connections: false,
            expired_lease: None,
        }
    }
}

fn data_report(ordinal: u8) -> DataReport {
    let is_master = ordinal == 0;
    let links = [1, 2].map(|other| ReplicaLink { ip: data_ip(other), online: true, offset: OFFSET, lagging: false });
    let info = Info {
        version: "Redis 8.8.0".into(),
        upstream: (!is_master).then(|| Upstream { ip: Some(data_ip(0)), linked: true, priority: 100 }),
        replicas: if is_master { links.into() } else { vec![] },
        replication_id: "history".into(),
        offset: OFFSET,
        used_memory: 3 << 20,
        ..Default::default()
    };
    DataReport {
        server: Process::Running(info),
        master_epoch: is_master.then_some(EPOCH),
        position: Some(Position { epoch: EPOCH, offset: OFFSET, as_master: is_master, exact: true }),
        synced: true,
        last_handover: None,
        fence: 1,
        refuses_connections: false,
        gateway_hold: None,
        disk: Default::default(),
        load: Default::default(),
        cluster: None,
        transfer: None,
        source: None,
        site: None,
    }
}
