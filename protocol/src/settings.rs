//! What the controller hands to the agents: settings in a ConfigMap, credentials in Secrets.
//!
//! Agents outlive upgrades of the operator, so a field may be added here but never renamed or removed.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::gateway::GatewayTuning;
use crate::names::InstanceName;
use crate::sentinel::SentinelTuning;
use crate::server_config::ServerConfig;

/// Where a pod mounts the settings ConfigMap.
pub const SETTINGS_DIR: &str = "/redisop/settings";
/// The file that holds the [`Settings`] as JSON.
pub const SETTINGS_FILE: &str = "settings.json";
/// Holds [`crate::access::ACCESS_FILE`], and [`PASSWORD_FILE`] if clients need one. An HAProxy's or a gateway's pod
/// has only its own [`crate::access::ProxyAccess`] there, and an NFS server only the operator's password.
pub const SECRETS_DIR: &str = "/redisop/secrets";
/// The file with the password for clients.
pub const PASSWORD_FILE: &str = "password";
/// Holds [`MEMORY_LIMIT_FILE`], through the downward API.
pub const POD_DIR: &str = "/redisop/pod";
/// The memory limit of the server's container, in bytes. It is empty without a limit.
pub const MEMORY_LIMIT_FILE: &str = "memory-limit";
/// The directory for generated config files. It is in memory, since those files hold credentials.
pub const RUN_DIR: &str = "/redisop/run";
/// Where a data pod mounts its volume.
pub const DATA_DIR: &str = "/data";

/// What the agents of a `Redis` or a `RedisCluster` need to know of its spec.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    /// A digest of the other fields, by which agents report which settings they have applied.
    #[serde(default)]
    pub revision: String,
    pub instance: InstanceName,
    pub data_pods: u32,
    pub config: ServerConfig,
    pub persists: bool,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub min_replicas_to_write: u32,
    pub sentinels: u32,
    pub sentinel: SentinelTuning,
    pub haproxy: Option<HaproxyTuning>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gateway: Option<GatewayTuning>,
    /// Present in a cluster, where `data_pods` counts those of one shard.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node_timeout: Option<Duration>,
    /// No server of a cluster starts until every shard has its part of a backup.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub awaits_backup: bool,
    /// Sentinels and cluster nodes give clients the names of the pods' Services.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub announces_hostnames: bool,
    /// False while a data pod or a Sentinel has an agent that does not sign its reports.
    #[serde(default)]
    pub requires_signatures: bool,
}

/// Omitting a new field while it is zero keeps the revision unchanged for instances that do not use it.
fn is_zero(count: &u32) -> bool {
    *count == 0
}

/// HAProxy's timeouts and limits.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HaproxyTuning {
    pub connect_timeout: Duration,
    pub client_timeout: Duration,
    pub server_timeout: Duration,
    /// How long an established connection may be idle. `None` means for ever.
    pub tunnel_timeout: Option<Duration>,
    pub check_interval: Duration,
    pub max_connections: u32,
    /// The read port's number on the Service.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub read_port: Option<u16>,
}

/// The longest timeout for HAProxy. It counts milliseconds in 31 bits, which is a little more than these 24 days.
pub const LONGEST_TIMEOUT: Duration = Duration::from_secs(24 * 24 * 3600);
