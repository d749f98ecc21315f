//! What the simulated pods' agents would report.

use std::net::IpAddr;

use redisop_protocol::info::{Info, ReplicaLink, Upstream};
use redisop_protocol::names::Component;
use redisop_protocol::process::Process;
use redisop_protocol::report::{
    AccessReport, DataReport, Detail, ProxyReport, Report, SentinelReport, SettingsReport, Unreachable,
};
use redisop_protocol::sentinel::{KnownPeer, KnownReplica, SentinelTuning, SentinelView};
use redisop_topology::pod_set::{PodSet, PodView};

use super::cluster::{Life, Pod, World};

pub fn ip(number: u16) -> IpAddr {
    IpAddr::from([10, 0, (number >> 8) as u8, number as u8])
}

impl World {
    pub fn pod_set(&self, tuning: &SentinelTuning) -> PodSet {
        let view = |pod: &Pod| PodView {
            shard: None,
            name: pod.name.clone(),
            uid: pod.number.to_string(),
            component: pod.component,
            ip: Some(ip(pod.number)),
            node: Some(pod.node.clone()),
            role_label: pod.role.clone(),
            annotations: pod.annotations.clone(),
            has_run: !matches!(pod.life, Life::Starting(_)),
            memory: Default::default(),
            ready: pod.life == Life::Serving,
            terminating: matches!(pod.life, Life::Stopping(_)),
            trouble: None,
            answer: match pod.life {
                Life::Starting(_) | Life::Stopping(_) => Err(Unreachable::Refused),
                _ => Ok(self.report(pod, tuning)),
            },
        };
        PodSet::new(self.pods.iter().map(view).collect())
    }

    fn others(&self, component: Component, except: Option<u16>) -> impl Iterator<Item = IpAddr> {
        let pods = self.pods.iter().filter(move |pod| pod.component == component && Some(pod.number) != except);
        pods.filter(|pod| pod.life == Life::Serving).map(|pod| ip(pod.number))
    }

    fn report(&self, pod: &Pod, tuning: &SentinelTuning) -> Report {
        let (leader, epoch) = (ip(self.leader.unwrap_or(0)), self.epoch);
        let detail = match pod.component {
            Component::Redis => Detail::Redis(self.data(pod)),
            Component::Haproxy | Component::Gateway => {
                Detail::Haproxy(ProxyReport { route: self.master().map(|_| leader), epoch })
            }
            Component::Sentinel => {
                let peer = |ip: IpAddr| KnownPeer { ip, id: ip.to_string(), reachable: true };
                let view = SentinelView {
                    master: leader,
                    epoch,
                    is_replacing_master: false,
                    master_down: self.master().is_none(),
                    failing_over: false,
                    replicas: self
                        .others(Component::Redis, self.leader)
                        .map(|ip| KnownReplica { ip, promotable: true })
                        .collect(),
                    peers: self.others(Component::Sentinel, Some(pod.number)).map(peer).collect(),
                    tuning: tuning.clone(),
                };
                Detail::Sentinel(SentinelReport {
                    server: Process::Running(view),
                    current_epoch: epoch,
                    is_out_of_connections: false,
                    expired_lease: None,
                })
            }
        };
        Report {
            instance: self.name.clone(),
            pod: pod.name.clone(),
            revision: self.round,
            ready: pod.life == Life::Serving,
            stopping: false,
            history: vec![],
            settings: Some(SettingsReport {
                revision: pod.settings.clone(),
                access: (pod.component != Component::Haproxy).then(AccessReport::default),
                ..SettingsReport::default()
            }),
            detail,
        }
    }

    fn data(&self, pod: &Pod) -> DataReport {
        let (is_master, synced) = (Some(pod.number) == self.leader, pod.life == Life::Serving);
        let upstream = Upstream { ip: self.leader.map(ip), linked: synced && self.master().is_some(), priority: 100 };
        let links = self.others(Component::Redis, self.leader).map(|ip| ReplicaLink {
            ip,
            online: true,
            offset: 0,
            lagging: false,
        });
        let info = Info {
            upstream: (!is_master).then_some(upstream),
            replicas: links.filter(|_| is_master).collect(),
            syncing: !synced,
            ..Info::default()
        };
        let server = match pod.life {
            Life::Fenced => Process::Waiting { reason: "there is no master".into() },
            _ => Process::Running(info),
        };
        DataReport {
            master_epoch: is_master.then_some(self.epoch),
            synced,
            last_handover: pod.last_handover,
            transfer: Some(Box::new(pod.transfer.clone())),
            ..DataReport::new(server, pod.position)
        }
    }
}
