//! The body of an agent's `GET /status`. It holds no secret.
//!
//! Agents of several releases run side by side, so a field may be added here but never renamed or removed.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::cluster::view::NodeReport;
use crate::gateway::Hold;
use crate::history::{Cause, MasterChange};
use crate::info::Info;
use crate::names::InstanceName;
use crate::nfs::NfsReport;
use crate::process::Process;
use crate::sentinel::SentinelView;
use crate::site::SiteReport;
use crate::transfer::{Fetched, SourceReport, TransferReport};

/// The `min-replicas-to-write` that closes the fence: more replicas than any master has.
pub const FENCE_SHUT: u32 = 1000;

/// What an agent says about its pod.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub instance: InstanceName,
    pub pod: String,
    /// Changes whenever something changes that other pods act on. Offsets and memory use do not count.
    pub revision: u64,
    pub ready: bool,
    pub stopping: bool,
    /// How far the pod has applied its settings.
    pub settings: Option<SettingsReport>,
    /// The latest changes of master that this pod has seen or heard of, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<MasterChange>,
    #[serde(flatten)]
    pub detail: Detail,
}

/// How far the pod has applied the instance's settings.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SettingsReport {
    /// The revision that is in effect, except for the settings listed below. Empty until one has been applied.
    pub revision: String,
    /// The changed settings that the server reads only when it starts.
    pub needs_restart: Vec<String>,
    pub rejected: Vec<Rejection>,
    /// Absent from an NFS server, and from an HAProxy of release 0.2.0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub access: Option<AccessReport>,
}

/// A value of the spec that a server has refused.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rejection {
    /// Such as `spec.config.hz`.
    pub field: String,
    pub reason: String,
}

impl Rejection {
    /// Returns true if the rejection is of this key of `spec.config`.
    pub fn is_of(&self, setting: &str) -> bool {
        self.field.strip_prefix("spec.config.") == Some(setting)
    }

    /// Returns the rejection of a key of `spec.config`. A long reason is truncated.
    pub fn of_setting(name: &str, reason: &str) -> Self {
        Self { field: format!("spec.config.{name}"), reason: reason.chars().take(200).collect() }
    }
}

/// The part of a report that depends on the type of pod.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Detail {
    Redis(DataReport),
    Sentinel(SentinelReport),
    Haproxy(ProxyReport),
    Gateway(GatewayReport),
    Nfs(NfsReport),
}

/// The part of a report that only a data pod has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DataReport {
    pub server: Process<Info>,
    /// The epoch in which this pod is the master. An agent claims that only if the Sentinels name it or have voted for
    /// it, or if it was elected.
    #[serde(rename = "leads")]
    pub master_epoch: Option<u64>,
    /// How far the pod's data reaches. Absent if it has none.
    pub position: Option<Position>,
    /// The server has been the master, or has finished a sync, since it started or was deposed.
    pub synced: bool,
    /// The outcome of the last handover that this pod started.
    pub last_handover: Option<HandoverEnd>,
    /// How many replicas the server needs to take a write as a master.
    #[serde(default)]
    pub fence: u32,
    /// The server is handing over, or has just done so, and accepts no connection from outside its pod.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub refuses_connections: bool,
    /// What the master asks of the gateways, until its handover has ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gateway_hold: Option<Box<Hold>>,
    #[serde(default)]
    pub disk: DiskReport,
    #[serde(default)]
    pub load: Box<LoadReport>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<Box<NodeReport>>,
    /// The state of the last backup or restore work that this pod was given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub transfer: Option<Box<TransferReport>>,
    /// Present while the pod is to replicate from a master outside this instance.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<Box<SourceReport>>,
    /// Present if the instance has a second site.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub site: Option<Box<SiteReport>>,
}

/// The ways in which a live server is overloaded.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct LoadReport {
    /// The server is slow to answer while its process is on a CPU: it is executing a long command or script.
    pub is_busy: bool,
    /// The server has as many connections as `maxclients` allows, or has just refused one.
    pub is_out_of_connections: bool,
    /// The server has reached `maxmemory`, and refuses writes.
    pub is_out_of_memory: bool,
    /// The replicas that are several seconds of writes behind.
    pub lagging_replicas: Vec<IpAddr>,
}

/// The state of a data pod's volume.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct DiskReport {
    pub is_full: bool,
    /// The path of a file that keeps the server from starting.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub damaged_file: Option<String>,
    /// `redisop.json` cannot be read, so the data may reach further than the position says.
    pub has_damaged_record: bool,
    /// The directory with a copy of what the server held when it was last deposed.
    pub diverged_copy: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fetched: Option<Box<Fetched>>,
}

impl DiskReport {
    /// Returns the epoch in which the server wrote the data of the diverged copy, whose directory is named after it.
    pub fn diverged_epoch(&self) -> Option<u64> {
        self.diverged_copy.as_ref()?.rsplit_once("/epoch-")?.1.parse().ok()
    }
}

/// The outcome of the handover that was to begin `epoch`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HandoverEnd {
    pub epoch: u64,
    /// True if the target has become the master, false if the pod that started the handover still is.
    pub completed: bool,
    #[serde(default)]
    pub cause: Cause,
    /// For how long the old master held or refused writes.
    #[serde(default)]
    pub pause_milliseconds: Option<u64>,
}

/// A point in the history of the data. Offsets compare only within one epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Position {
    pub epoch: u64,
    pub offset: u64,
    pub as_master: bool,
    /// False after a crash, when the files may reach further than the offset.
    pub exact: bool,
}

impl Position {
    /// Returns a key by which copies of the data compare. Any data reaches further than none.
    pub fn reach(position: Option<Self>) -> Option<(u64, u64)> {
        position.map(|position| (position.epoch, position.offset))
    }
}

/// The part of a report that only a Sentinel's pod has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SentinelReport {
    pub server: Process<SentinelView>,
    /// The highest epoch that the Sentinel has heard of, whether or not its failover was completed.
    pub current_epoch: u64,
    /// The epoch of a master that has not renewed its lease with this pod in time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expired_lease: Option<u64>,
    /// The Sentinel has as many connections as its `maxclients` allows.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_out_of_connections: bool,
}

/// The route of an HAProxy or a gateway.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ProxyReport {
    /// The master to which the pod sends its clients.
    pub route: Option<IpAddr>,
    /// The highest epoch that the agent has seen. It never routes to the master of an earlier one.
    pub epoch: u64,
}

/// The part of a report that only a gateway's pod has.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GatewayReport {
    #[serde(flatten)]
    pub proxy: ProxyReport,
    pub connections: u64,
    pub requests_per_second: u64,
}

impl DataReport {
    /// Returns the report of a pod that has neither been the master nor synced.
    pub fn new(server: Process<Info>, position: Option<Position>) -> Self {
        let (disk, load, cluster, transfer, source) = Default::default();
        Self {
            server,
            master_epoch: None,
            position,
            synced: false,
            last_handover: None,
            fence: 0,
            refuses_connections: false,
            gateway_hold: None,
            disk,
            load,
            cluster,
            transfer,
            source,
            site: None,
        }
    }

    /// Returns the server's `INFO`, if it runs and answers.
    pub fn info(&self) -> Option<&Info> {
        self.server.running()
    }

    /// Returns true if the pod claims to be the master, and its server is a master that has loaded its data.
    pub fn serves_as_master(&self) -> bool {
        self.master_epoch.is_some() && self.info().is_some_and(|info| info.is_master() && !info.loading)
    }

    /// Returns true on a master that has closed its fence, since it cannot tell whether another has been promoted.
    pub fn is_cut_off(&self) -> bool {
        self.serves_as_master() && self.fence == FENCE_SHUT
    }

    /// Returns true on a master that has fewer replicas than its fence requires for a write.
    pub fn refuses_writes(&self) -> bool {
        let replicas = self.info().map_or(0, |info| info.replicas.iter().filter(|link| link.online).count());
        self.serves_as_master() && self.fence as usize > replicas
    }
}

impl Report {
    /// Returns how far the pod has applied its logins and certificates.
    pub fn access(&self) -> Option<&AccessReport> {
        self.settings.as_ref()?.access.as_ref()
    }

    /// Returns the details, if the report is a data pod's.
    pub fn data(&self) -> Option<&DataReport> {
        match &self.detail {
            Detail::Redis(data) => Some(data),
            _ => None,
        }
    }

    /// Returns the details, if the report is a Sentinel's.
    pub fn sentinel(&self) -> Option<&SentinelReport> {
        match &self.detail {
            Detail::Sentinel(sentinel) => Some(sentinel),
            _ => None,
        }
    }

    /// Returns the route, if the report is an HAProxy's or a gateway's.
    pub fn proxy(&self) -> Option<&ProxyReport> {
        match &self.detail {
            Detail::Haproxy(proxy) | Detail::Gateway(GatewayReport { proxy, .. }) => Some(proxy),
            _ => None,
        }
    }

    /// Returns the details, if the report is a gateway's.
    pub fn gateway(&self) -> Option<&GatewayReport> {
        match &self.detail {
            Detail::Gateway(gateway) => Some(gateway),
            _ => None,
        }
    }

    /// Returns the details, if the report is an NFS server's.
    pub fn nfs(&self) -> Option<&NfsReport> {
        match &self.detail {
            Detail::Nfs(nfs) => Some(nfs),
            _ => None,
        }
    }

    /// Returns the report without the figures that change all the time, such as offsets and memory use.
    pub fn without_figures(&self) -> Self {
        let mut report = Self { revision: 0, ..self.clone() };
        if let Detail::Redis(data) = &mut report.detail {
            if let Process::Running(info) = &mut data.server {
                (info.offset, info.used_memory, info.rewriting_aof) = (0, 0, false);
                (info.saving, info.saved_at, info.usage) = (false, 0, Default::default());
                info.replicas.iter_mut().for_each(|replica| replica.offset = 0);
            }
            if let Some(position) = &mut data.position {
                position.offset = 0;
            }
            data.transfer.iter_mut().for_each(|transfer| transfer.bytes = 0);
            data.source.iter_mut().for_each(|source| source.lag_bytes = source.lag_bytes.and(Some(0)));
            data.site.iter_mut().for_each(|site| site.clear_figures());
            if let Some(node) = &mut data.cluster {
                (node.keys, node.data_bytes) = (node.keys.min(1), 0);
            }
        }
        if let Detail::Gateway(gateway) = &mut report.detail {
            (gateway.connections, gateway.requests_per_second) = (0, 0);
        }
        report
    }
}

/// Why there is no report from an address.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[serde(rename_all = "camelCase")]
pub enum Unreachable {
    #[error("it has not been asked yet")]
    NotAsked,
    #[error("it does not answer")]
    Silent,
    /// The agent may not be running, or a firewall may be rejecting the connection.
    #[error("it refuses connections")]
    Refused,
    #[error("the report from its address is not signed with the instance's key")]
    Unsigned,
    #[error("another pod answers at its address")]
    Stranger,
    #[error("{0}")]
    Other(String),
}

impl Unreachable {
    /// Returns true if the pod may still be working. Only another pod's report proves that it has left its address.
    pub fn proves_nothing(&self) -> bool {
        !matches!(self, Self::Stranger | Self::NotAsked)
    }

    /// Returns true if the request was not even refused, as when the pod's node is dead.
    pub fn is_silence(&self) -> bool {
        matches!(self, Self::Silent | Self::Other(_))
    }
}

/// The outcome of asking one address for its report.
pub type Answer = Result<Report, Unreachable>;

/// Decodes a report, and makes sure that it is from the instance that was asked: an address is not an identity.
pub fn decode(body: &[u8], instance: &InstanceName) -> Answer {
    #[derive(Deserialize)]
    struct Sender {
        instance: InstanceName,
    }
    match serde_json::from_slice::<Report>(body) {
        Ok(report) if report.instance == *instance => Ok(report),
        _ if serde_json::from_slice(body).is_ok_and(|sender: Sender| sender.instance != *instance) => {
            Err(Unreachable::Stranger)
        }
        // The body can be a proxy's error page, or the report of a newer agent.
        _ => Err(Unreachable::Other("its answer cannot be decoded".into())),
    }
}

/// Returns true if two answers differ in something that other pods act on.
pub fn is_news(before: &Answer, after: &Answer) -> bool {
    before.as_ref().map(|report| report.revision) != after.as_ref().map(|report| report.revision)
}

/// How far a pod has applied the [`crate::access::Access`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct AccessReport {
    /// The revision that the agent has read.
    pub read: String,
    /// The revision that is in effect, except for what is rejected. A server that is not running will start with it.
    pub revision: String,
    /// The server has not loaded the certificates of that revision. A Sentinel loads them when its turn to restart
    /// comes.
    pub has_old_certificates: bool,
    pub rejected: Vec<Rejection>,
}
