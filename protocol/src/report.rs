//! The body of an agent's `GET /status`. It holds no secret.
//!
//! Agents of several releases run side by side, so a field may be added here but never renamed or removed.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::cluster::view::NodeReport;
use crate::info::Info;
use crate::names::InstanceName;
use crate::nfs::NfsReport;
use crate::process::Process;
use crate::sentinel::SentinelView;
use crate::transfer::{Fetched, SourceReport, TransferReport};

/// More replicas than any master has.
pub const FENCE_SHUT: u32 = 1000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub instance: InstanceName,
    pub pod: String,
    /// Changes whenever something changes that others act on. Offsets and memory do not count.
    pub revision: u64,
    pub ready: bool,
    pub stopping: bool,
    /// How far the pod has taken its settings.
    pub settings: Option<SettingsReport>,
    #[serde(flatten)]
    pub detail: Detail,
}

/// How far the pod has taken the instance's settings.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SettingsReport {
    /// The revision that is in effect, but for what is listed here. Empty before the first.
    pub revision: String,
    /// Those that the server reads only when it starts.
    pub needs_restart: Vec<String>,
    pub rejected: Vec<Rejection>,
    /// Absent from an NFS server, and from an HAProxy of release 0.2.0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub access: Option<AccessReport>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rejection {
    /// Such as `spec.config.hz`.
    pub field: String,
    pub reason: String,
}

impl Rejection {
    pub fn is_of(&self, setting: &str) -> bool {
        self.field.strip_prefix("spec.config.") == Some(setting)
    }

    pub fn of_setting(name: &str, reason: &str) -> Self {
        Self { field: format!("spec.config.{name}"), reason: reason.chars().take(200).collect() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Detail {
    Redis(DataReport),
    Sentinel(SentinelReport),
    Haproxy(ProxyReport),
    Nfs(NfsReport),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DataReport {
    pub server: Process<Info>,
    /// The epoch in which this pod leads. An agent says so only on the Sentinels' word, on their votes, or when elected.
    #[serde(rename = "leads")]
    pub master_epoch: Option<u64>,
    /// How far its data reaches. Absent if it has none.
    pub position: Option<Position>,
    /// The server has led, or finished a sync, since it started or was deposed.
    pub synced: bool,
    /// How the last handover that it started has ended.
    pub last_handover: Option<HandoverEnd>,
    /// How many replicas the server needs to take a write as a master.
    #[serde(default)]
    pub fence: u32,
    /// The server is handing over, or has just done so, and accepts no connection from outside its pod.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub refuses_connections: bool,
    #[serde(default)]
    pub disk: DiskReport,
    #[serde(default)]
    pub load: Box<LoadReport>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<Box<NodeReport>>,
    /// The work on a backup that it was last given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub transfer: Option<Box<TransferReport>>,
    /// Present while it is to follow a master that is not of this instance.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<Box<SourceReport>>,
}

/// What a server that is alive cannot keep up with.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct LoadReport {
    /// It is slow to answer, and its process is running: it executes a long command or script.
    pub is_busy: bool,
    /// It has as many connections as `maxclients` allows, or has just refused one.
    pub is_out_of_connections: bool,
    /// It has reached `maxmemory`, and refuses writes.
    pub is_out_of_memory: bool,
    /// The replicas that are several seconds of writes behind.
    pub lagging_replicas: Vec<IpAddr>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct DiskReport {
    pub is_full: bool,
    /// The path of a file that keeps the server from starting.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub damaged_file: Option<String>,
    /// `redisop.json` cannot be read, so the data may reach further than the position says.
    pub has_damaged_record: bool,
    /// The folder with what the server held when it was last deposed.
    pub diverged_copy: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fetched: Option<Box<Fetched>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HandoverEnd {
    pub epoch: u64,
    /// True if the target leads, false if the starter still does.
    pub completed: bool,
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
    /// For comparing copies. Any data reaches further than none.
    pub fn reach(position: Option<Self>) -> Option<(u64, u64)> {
        position.map(|position| (position.epoch, position.offset))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SentinelReport {
    pub server: Process<SentinelView>,
    /// The highest epoch that it has heard of, finished or not.
    pub current_epoch: u64,
    /// The epoch of a master that has not renewed its lease with this pod in time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expired_lease: Option<u64>,
    /// It has as many connections as its `maxclients` allows.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_out_of_connections: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ProxyReport {
    /// Where connections go.
    pub route: Option<IpAddr>,
    /// The highest epoch that it has seen. It never routes to a master of an earlier one.
    pub epoch: u64,
}

impl DataReport {
    /// Of a pod that has neither led nor synced.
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
            disk,
            load,
            cluster,
            transfer,
            source,
        }
    }

    pub fn info(&self) -> Option<&Info> {
        self.server.running()
    }

    /// Whether it leads, and its server is ready to take writes.
    pub fn serves_as_master(&self) -> bool {
        self.master_epoch.is_some() && self.info().is_some_and(|info| info.is_master() && !info.loading)
    }

    /// Whether it leads, and refuses writes since it cannot tell whether another has been promoted.
    pub fn is_cut_off(&self) -> bool {
        self.serves_as_master() && self.fence == FENCE_SHUT
    }

    /// Whether it leads, and has too few replicas to take a write.
    pub fn refuses_writes(&self) -> bool {
        let replicas = self.info().map_or(0, |info| info.replicas.iter().filter(|link| link.online).count());
        self.serves_as_master() && self.fence as usize > replicas
    }
}

impl Report {
    pub fn access(&self) -> Option<&AccessReport> {
        self.settings.as_ref()?.access.as_ref()
    }

    pub fn data(&self) -> Option<&DataReport> {
        match &self.detail {
            Detail::Redis(data) => Some(data),
            _ => None,
        }
    }

    pub fn sentinel(&self) -> Option<&SentinelReport> {
        match &self.detail {
            Detail::Sentinel(sentinel) => Some(sentinel),
            _ => None,
        }
    }

    pub fn proxy(&self) -> Option<&ProxyReport> {
        match &self.detail {
            Detail::Haproxy(proxy) => Some(proxy),
            _ => None,
        }
    }

    pub fn nfs(&self) -> Option<&NfsReport> {
        match &self.detail {
            Detail::Nfs(nfs) => Some(nfs),
            _ => None,
        }
    }

    /// The report without the figures that move all the time.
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
            if let Some(node) = &mut data.cluster {
                (node.keys, node.data_bytes) = (node.keys.min(1), 0);
            }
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
    /// Its agent may not be running, or a firewall may be rejecting the connection.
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
    /// Returns true if the pod may be at work all the same. Only another pod's report shows that it has left its address.
    pub fn proves_nothing(&self) -> bool {
        !matches!(self, Self::Stranger | Self::NotAsked)
    }

    /// Returns true if the request was not even refused, as when the pod's node is dead.
    pub fn is_silence(&self) -> bool {
        matches!(self, Self::Silent | Self::Other(_))
    }
}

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
        // It can be a proxy's error page, or the report of a newer agent.
        _ => Err(Unreachable::Other("its answer cannot be decoded".into())),
    }
}

/// Whether anything has changed between two answers that others act on.
pub fn is_news(before: &Answer, after: &Answer) -> bool {
    before.as_ref().map(|report| report.revision) != after.as_ref().map(|report| report.revision)
}

/// How far a pod has taken the [`Access`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct AccessReport {
    /// The revision that the agent has read.
    pub read: String,
    /// The revision that is in effect, but for what is rejected. A server that is not running will start with it.
    pub revision: String,
    /// The server has not loaded the certificates of that revision. A Sentinel does when it is its turn to restart.
    pub has_old_certificates: bool,
    pub rejected: Vec<Rejection>,
}
