//! What the controller hands to the agents: settings in a ConfigMap, credentials in Secrets.
//!
//! Agents outlive upgrades of the operator, so a field may be added here but never renamed or removed.

use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use redisop_api::names::InstanceName;
use redisop_api::redis::{ArrivalPhase, HaproxyTuning, Instance, SentinelTuning, ServerConfig};
use serde::{Deserialize, Serialize};

use crate::tls::Trust;

pub const SETTINGS_DIR: &str = "/redisop/settings";
pub const SETTINGS_FILE: &str = "settings.json";
/// Holds [`crate::access::ACCESS_FILE`], and [`PASSWORD_FILE`] if clients need one. An HAProxy's pod has only
/// [`crate::access::PROXY_ACCESS_FILE`] there, and an NFS server only the operator's password.
pub const SECRETS_DIR: &str = "/redisop/secrets";
pub const PASSWORD_FILE: &str = "password";
/// Holds [`MEMORY_LIMIT_FILE`], through the downward API.
pub const POD_DIR: &str = "/redisop/pod";
/// The memory limit of the server's container, in bytes. It is empty without a limit.
pub const MEMORY_LIMIT_FILE: &str = "memory-limit";
/// In memory, since the config files that are written there hold credentials.
pub const RUN_DIR: &str = "/redisop/run";
pub const DATA_DIR: &str = "/data";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    /// A digest of the rest, by which agents say what they have taken.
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
    /// Present in a cluster, where `data_pods` counts those of one shard.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node_timeout: Option<Duration>,
    /// No server of a cluster starts until every shard has its part of a backup.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub awaits_backup: bool,
    /// False while a data pod or a Sentinel has an agent that does not sign its reports.
    #[serde(default)]
    pub requires_signatures: bool,
}

/// Left out, a new field does not change the revision of settings that do not use it.
fn is_zero(count: &u32) -> bool {
    *count == 0
}

impl Settings {
    pub fn new(name: &InstanceName, instance: &Instance) -> Self {
        Self {
            revision: String::new(),
            instance: name.clone(),
            data_pods: instance.data.count,
            config: instance.config.clone(),
            persists: instance.persists(),
            min_replicas_to_write: instance.min_replicas_to_write,
            sentinels: instance.sentinels.pods.count,
            sentinel: instance.sentinels.tuning.clone(),
            haproxy: instance.haproxy.as_ref().map(|haproxy| haproxy.tuning.clone()),
            node_timeout: instance.sharding.as_ref().map(|sharding| sharding.node_timeout),
            awaits_backup: instance.sharding.is_some() && instance.arrival.phase == Some(ArrivalPhase::Fetching),
            requires_signatures: true,
        }
    }
}

/// The users whose passwords are generated for each instance, so that no instance can log in to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InternalUser {
    /// The agents. Its password is also the token for their HTTP requests.
    Operator,
    Replication,
    Sentinel,
}

impl InternalUser {
    pub const ALL: [Self; 3] = [Self::Operator, Self::Replication, Self::Sentinel];

    /// The key in the internal Secret.
    pub fn key(self) -> &'static str {
        match self {
            Self::Operator => "operator",
            Self::Replication => "replication",
            Self::Sentinel => "sentinel",
        }
    }

    pub fn name(self) -> String {
        format!("redisop-{}", self.key())
    }
}

/// A password that stays out of logs, and off the network in the clear where TLS is on. Clones share the password, so
/// that all of them follow a rotation.
#[derive(Clone)]
pub struct Credential {
    /// The password in use, and then the others that are accepted.
    passwords: Arc<RwLock<Vec<String>>>,
    trust: Option<Trust>,
}

impl Credential {
    pub fn new(text: impl Into<String>) -> Self {
        Self { passwords: Arc::new(RwLock::new(vec![text.into()])), trust: None }
    }

    /// From now on it is sent only over TLS, and only to those who are trusted.
    pub fn only_for(self, trust: Option<Trust>) -> Self {
        Self { trust, ..self }
    }

    pub fn trust(&self) -> Option<&Trust> {
        self.trust.as_ref()
    }

    /// Replaces the passwords in every clone. The first is the one to use.
    pub fn replace<'a>(&self, accepted: impl Iterator<Item = &'a str>) {
        *self.passwords.write().unwrap_or_else(PoisonError::into_inner) = accepted.map(str::to_owned).collect();
    }

    /// Returns every password that is accepted from others.
    pub fn accepted(&self) -> Vec<String> {
        self.passwords.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Returns the password to send.
    pub fn expose(&self) -> String {
        self.accepted().into_iter().next().unwrap_or_default()
    }
}

impl std::fmt::Debug for Credential {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Credential(..)")
    }
}
