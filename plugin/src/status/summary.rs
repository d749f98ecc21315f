//! The status of a Redis or RedisCluster. These types are also the JSON and YAML output, so keep their fields stable.

use std::collections::BTreeMap;
use std::net::IpAddr;

use jiff::Timestamp;
use redisop_api::problem::{Problem, Reason};
use redisop_api::redis::{AVAILABLE, ExternalStatus, READY, ROLLOUT_PENDING};
use redisop_api::target::Target;
use redisop_protocol::info::Info;
use redisop_protocol::names::Component;
use redisop_protocol::process::Process;
use redisop_protocol::report::Detail;
use redisop_protocol::site::SiteRole;
use redisop_topology::arrival;
use redisop_topology::diagnosis::diagnose;
use redisop_topology::election::{self, History};
use redisop_topology::pod_set::{PodSet, PodView};
use redisop_topology::site::report_of;
use serde::Serialize;

use super::shards::Shards;
use super::site::SiteSummary;
use crate::terminal::bytes;

/// The observations that a [`Summary`] is built from.
pub struct Facts {
    pub target: Target,
    /// The pods with their agents' reports, or why there is no live data.
    pub pod_set: Result<PodSet, String>,
    pub zones: BTreeMap<String, String>,
    pub controller: Option<Problem>,
}

/// The overall health of a resource, from the worst to the best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Verdict {
    /// No pod accepts writes or, in a RedisCluster, some slot is not served.
    Down,
    Degraded,
    /// The instance is in sync with an external master, and waits for the user to request the cutover.
    Following,
    Healthy,
    /// The instance follows the other site, and serves reads.
    Standby,
    Stopped,
}

/// What `status` shows for a Redis or RedisCluster.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub kind: &'static str,
    pub namespace: String,
    pub name: String,
    pub verdict: Verdict,
    /// Present if this is the stored status instead of live data.
    pub stored: Option<Stored>,
    pub master: Option<String>,
    pub epoch: Option<u64>,
    pub quorum: u32,
    /// Present for a RedisCluster, which has no single master, epoch or quorum.
    #[serde(flatten)]
    pub cluster: Option<Shards>,
    /// Present with `spec.peerSite`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub site: Option<SiteSummary>,
    /// Present with `spec.externalAccess`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external: Option<ExternalStatus>,
    pub pods: Vec<PodSummary>,
    pub problems: Vec<Problem>,
    pub notes: Vec<String>,
}

/// Why the stored status is shown instead of live data, and when it last changed.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Stored {
    pub because: String,
    pub updated_at: Option<Timestamp>,
}

/// What `status` shows for one pod.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PodSummary {
    pub name: String,
    pub component: Component,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shard: Option<u32>,
    /// `master`, `replica`, `syncing`, `loading`, `running`, `waiting`, `starting`, `silent` or `unreachable`.
    pub state: &'static str,
    /// The pod that a replica follows, a Sentinel names, or a proxy routes to.
    pub points_at: Option<String>,
    pub ready: bool,
    pub ip: Option<IpAddr>,
    pub node: Option<String>,
    pub zone: Option<String>,
    pub version: Option<String>,
    pub offset: Option<u64>,
    pub lag_bytes: Option<u64>,
    pub used_memory: Option<u64>,
    pub max_memory: Option<u64>,
}

impl Summary {
    /// Diagnoses the live pods, and adds the problems that only the controller knows. Without live data, falls back on
    /// the stored status.
    pub fn new(Facts { target, pod_set, zones, controller }: Facts) -> Self {
        let site = SiteSummary::new(&target, pod_set.as_ref().ok());
        let Target { name, instance, status, .. } = target;
        let cluster = status.sharding().map(|sharding| match &pod_set {
            Ok(pod_set) => Shards::live(&instance, pod_set),
            Err(_) => Shards::stored(sharding),
        });
        let mut problems: Vec<Problem> = status.problems.clone();
        let (master, epoch, pods) = match &pod_set {
            Ok(pod_set) => {
                let mut live = diagnose(&name, &instance, pod_set, &History::default());
                // While there is no master, the controller knows more than the pods about why.
                let stored_cause =
                    problems.iter().find(|problem| problem.reason == Reason::NoMaster && controller.is_none());
                if let Some(stored) = stored_cause.filter(|_| election::is_due(&instance, pod_set)) {
                    live.retain(|problem| problem.reason != stored.reason);
                    live.insert(0, stored.clone());
                }
                problems.retain(|problem| problem.reason.is_known_only_to_controller());
                problems.extend(live);
                let master = pod_set.presumed_master();
                let summarise =
                    |pod: &PodView| PodSummary::new(pod, pod_set.group(pod.shard).presumed_master(), pod_set, &zones);
                let pods = pod_set.pods.iter().map(summarise).collect();
                (
                    master.map(|pod| pod.name.clone()),
                    pod_set.peer_reports().named_master().map(|current| current.epoch),
                    pods,
                )
            }
            Err(_) => (status.master().cloned(), status.epoch().map(i64::unsigned_abs), vec![]),
        };
        problems.extend(controller);
        let backups = instance.backups.as_ref().zip(status.backup.as_ref());
        problems.extend(backups.and_then(|(backups, record)| backups.problem(&name, record, Timestamp::now())));

        let (master, epoch) = if cluster.is_some() { (None, None) } else { (master, epoch) };
        let is_up = match &cluster {
            Some(cluster) => cluster.unserved_slots.is_empty() && (pod_set.is_ok() || status.is(AVAILABLE)),
            None => master.is_some(),
        };
        let is_sound = problems.is_empty() && (pod_set.is_ok() || status.is(READY));
        let is_standby = site.as_ref().is_some_and(|site| site.role == SiteRole::Standby);
        let verdict = match (is_up, instance.data.count) {
            (false, 0) => Verdict::Stopped,
            (false, _) if is_standby && is_sound => Verdict::Standby,
            (false, _) if is_standby => Verdict::Degraded,
            (false, _) if problems.iter().map(|problem| problem.reason).eq([Reason::Following]) => Verdict::Following,
            (false, _) => Verdict::Down,
            _ if is_sound => Verdict::Healthy,
            _ => Verdict::Degraded,
        };
        let rollout = status.condition(ROLLOUT_PENDING).filter(|_| status.is(ROLLOUT_PENDING));
        let notes = [
            rollout.map(|condition| format!("Rollout ({}): {}", condition.reason.to_lowercase(), condition.message)),
            cluster.as_ref().and_then(Shards::progress),
            pod_set.as_ref().ok().filter(|_| instance.arrival.source.is_some()).map(crate::migrate::lags),
            status
                .backup
                .as_ref()
                .and_then(|record| record.last.as_ref())
                .map(|last| format!("The last backup is {} ({})", last.url, bytes(last.bytes.unsigned_abs()))),
            instance.paused.then(|| "It is paused: changes to the spec and drift are not acted on".to_owned()),
        ];
        Self {
            kind: name.kind.as_str(),
            cluster,
            site,
            external: status.external.clone(),
            stored: pod_set
                .err()
                .map(|because| Stored { because, updated_at: status.updated_at.as_ref().map(|time| time.0) }),
            quorum: instance.sentinels.tuning.quorum,
            notes: notes.into_iter().flatten().collect(),
            namespace: name.namespace,
            name: name.name,
            verdict,
            master,
            epoch,
            pods,
            problems,
        }
    }

    /// Returns true if the instance is healthy, a standby or stopped, and has no problems.
    pub fn is_fine(&self) -> bool {
        matches!(self.verdict, Verdict::Healthy | Verdict::Standby | Verdict::Stopped) && self.problems.is_empty()
    }

    /// Returns the pods of one component.
    pub fn of(&self, component: Component) -> impl Iterator<Item = &PodSummary> {
        self.pods.iter().filter(move |pod| pod.component == component)
    }
}

impl PodSummary {
    fn new(pod: &PodView, master: Option<&PodView>, pod_set: &PodSet, zones: &BTreeMap<String, String>) -> Self {
        let info = pod.data().and_then(|data| data.info());
        let (state, points_at) = match pod.report().map(|report| &report.detail) {
            None if pod.ip.is_none() => ("starting", None),
            None => ("unreachable", None),
            Some(Detail::Redis(data)) => (state(&data.server, role), info.and_then(|info| info.upstream.as_ref()?.ip)),
            Some(Detail::Sentinel(sentinel)) => {
                (state(&sentinel.server, |_| "running"), sentinel.server.running().map(|view| view.master))
            }
            Some(Detail::Haproxy(proxy)) => ("running", proxy.route),
            Some(Detail::Gateway(gateway)) => ("running", gateway.proxy.route),
            Some(Detail::Nfs(_)) => ("running", None),
        };
        let behind_peer_site = report_of(pod).and_then(|site| Some(site.lag?.bytes));
        Self {
            name: pod.name.clone(),
            component: pod.component,
            shard: pod.shard,
            state,
            points_at: points_at.map(|ip| pod_set.name_of(ip)),
            ready: pod.ready,
            ip: pod.ip,
            node: pod.node.clone(),
            zone: pod.node.as_ref().and_then(|node| zones.get(node)).cloned(),
            version: info.map(|info| info.version.clone()),
            offset: info.map(|info| info.offset),
            lag_bytes: master.and_then(|master| lag(pod, master)).or(arrival::lag(pod)).or(behind_peer_site),
            used_memory: info.map(|info| info.used_memory),
            max_memory: info.map(|info| info.max_memory).filter(|limit| *limit > 0),
        }
    }
}

fn state<T>(process: &Process<T>, running: impl FnOnce(&T) -> &'static str) -> &'static str {
    match process {
        Process::Waiting { .. } => "waiting",
        Process::Starting => "starting",
        Process::Silent => "silent",
        Process::Running(server) => running(server),
    }
}

fn role(info: &Info) -> &'static str {
    match info {
        _ if info.loading => "loading",
        _ if info.is_master() => "master",
        _ if info.is_linked() => "replica",
        _ => "syncing",
    }
}

/// Returns how many bytes the replica is behind the master. The two offsets are read up to half a second apart, so
/// under load this is an upper estimate.
fn lag(replica: &PodView, master: &PodView) -> Option<u64> {
    let (own, masters) = (replica.data()?.info()?, master.data()?.info()?);
    let acknowledged = masters.replicas.iter().find(|link| Some(link.ip) == replica.ip && link.online)?.offset;
    Some(masters.offset.saturating_sub(own.offset.max(acknowledged)))
}
