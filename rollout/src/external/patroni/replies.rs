//! Patroni's REST replies, as far as we read them.

use serde::Deserialize;
use serde_json::Value;

use crate::external::pod::ExternalPod;

pub const OWN: &str = "/patroni";
pub const CLUSTER: &str = "/cluster";
pub const CONFIG: &str = "/config";

/// Those of one member.
pub struct Answers<'a> {
    pub name: &'a str,
    pub own: Own,
    pub cluster: Cluster,
    config: Config,
}

#[derive(Deserialize)]
pub struct Own {
    pub state: String,
    pub role: String,
    #[serde(default)]
    pub replication: Vec<Sender>,
    #[serde(default)]
    pub tags: Tags,
    #[serde(default)]
    patroni: Identity,
}

#[derive(Default, Deserialize)]
struct Identity {
    /// Early releases of Patroni 3 give none.
    name: Option<String>,
}

/// A row of `pg_stat_replication`.
#[derive(Deserialize)]
pub struct Sender {
    pub application_name: String,
    pub state: String,
}

#[derive(Deserialize)]
pub struct Cluster {
    pub members: Vec<Listed>,
    #[serde(default)]
    pub pause: bool,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Listed {
    pub name: String,
    pub role: String,
    pub state: String,
    /// Bytes, or `unknown`.
    pub lag: Value,
    pub tags: Tags,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Tags {
    nofailover: Value,
    failover_priority: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    synchronous_mode: Value,
}

impl<'a> Answers<'a> {
    pub fn of(pod: &'a ExternalPod) -> Result<Self, String> {
        let own: Own = pod.json(OWN)?;
        if let Some(other) = own.patroni.name.as_ref().filter(|name| **name != pod.name) {
            return Err(format!("the member {other} answers at its address"));
        }
        // There is no config until the cluster has been initialised.
        let config = if pod.reply(CONFIG)?.status == 502 { Config::default() } else { pod.json(CONFIG)? };
        Ok(Self { name: &pod.name, own, cluster: pod.json(CLUSTER)?, config })
    }

    pub fn listed(&self, name: &str) -> Option<&Listed> {
        self.cluster.members.iter().find(|member| member.name == name)
    }

    /// The setting counts too, since there is no such standby for a moment after one has restarted.
    pub fn is_synchronous(&self) -> bool {
        is_on(&self.config.synchronous_mode) || self.cluster.members.iter().any(Listed::is_synchronous)
    }
}

impl Listed {
    pub fn is_primary(&self) -> bool {
        ["leader", "standby_leader"].contains(&self.role.as_str())
    }

    pub fn is_synchronous(&self) -> bool {
        ["sync_standby", "quorum_standby"].contains(&self.role.as_str())
    }
}

impl Tags {
    pub fn forbid_leading(&self) -> bool {
        let priority = self.failover_priority.as_i64().or_else(|| self.failover_priority.as_str()?.parse().ok());
        is_on(&self.nofailover) || (self.nofailover.is_null() && priority.is_some_and(|priority| priority <= 0))
    }
}

/// Patroni passes on a setting as it was written.
fn is_on(setting: &Value) -> bool {
    let text = setting.as_str().map_or_else(|| setting.to_string(), str::to_lowercase);
    !["null", "false", "off", "no", "0", ""].contains(&text.as_str())
}
