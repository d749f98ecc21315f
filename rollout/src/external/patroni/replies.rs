//! Patroni's REST replies, as far as we read them.

use serde::Deserialize;
use serde_json::Value;

use crate::external::pod::ExternalPod;

/// The path at which a member describes itself.
pub const OWN: &str = "/patroni";
/// The path at which a member lists the whole cluster.
pub const CLUSTER: &str = "/cluster";
/// The path of the cluster's dynamic configuration.
pub const CONFIG: &str = "/config";

/// The decoded replies of one member.
pub struct Answers<'a> {
    pub name: &'a str,
    pub own: Own,
    pub cluster: Cluster,
    config: Config,
}

/// A member's reply to [`OWN`].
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
    /// Early releases of Patroni 3 give no name.
    name: Option<String>,
}

/// A row of `pg_stat_replication`.
#[derive(Deserialize)]
pub struct Sender {
    pub application_name: String,
    pub state: String,
}

/// A member's reply to [`CLUSTER`].
#[derive(Deserialize)]
pub struct Cluster {
    pub members: Vec<Listed>,
    #[serde(default)]
    pub pause: bool,
}

/// One member, as [`Cluster`] lists it.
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

/// The Patroni tags that decide whether a member may become the primary.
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
    /// Decodes a pod's replies. Fails if one is missing or unreadable, or if another member answers at its address.
    pub fn of(pod: &'a ExternalPod) -> Result<Self, String> {
        let own: Own = pod.json(OWN)?;
        if let Some(other) = own.patroni.name.as_ref().filter(|name| **name != pod.name) {
            return Err(format!("the member {other} answers at its address"));
        }
        // There is no config until the cluster has been initialised.
        let config = if pod.reply(CONFIG)?.status == 502 { Config::default() } else { pod.json(CONFIG)? };
        Ok(Self { name: &pod.name, own, cluster: pod.json(CLUSTER)?, config })
    }

    /// Returns the entry for `name` in this member's view of the cluster.
    pub fn listed(&self, name: &str) -> Option<&Listed> {
        self.cluster.members.iter().find(|member| member.name == name)
    }

    /// Returns true if the cluster replicates synchronously. This checks `synchronous_mode` as well as the roles, since
    /// no synchronous standby is listed for a moment after one has restarted.
    pub fn is_synchronous(&self) -> bool {
        is_on(&self.config.synchronous_mode) || self.cluster.members.iter().any(Listed::is_synchronous)
    }
}

impl Listed {
    /// Returns true for the leader, including that of a standby cluster.
    pub fn is_primary(&self) -> bool {
        ["leader", "standby_leader"].contains(&self.role.as_str())
    }

    /// Returns true for a synchronous standby or a quorum standby.
    pub fn is_synchronous(&self) -> bool {
        ["sync_standby", "quorum_standby"].contains(&self.role.as_str())
    }
}

impl Tags {
    /// Returns true if `nofailover` is on, or if it is unset and `failover_priority` is 0 or less.
    pub fn forbid_leading(&self) -> bool {
        let priority = self.failover_priority.as_i64().or_else(|| self.failover_priority.as_str()?.parse().ok());
        is_on(&self.nofailover) || (self.nofailover.is_null() && priority.is_some_and(|priority| priority <= 0))
    }
}

/// Returns true unless the setting is unset or some spelling of false. Patroni passes it on as it was written.
fn is_on(setting: &Value) -> bool {
    let text = setting.as_str().map_or_else(|| setting.to_string(), str::to_lowercase);
    !["null", "false", "off", "no", "0", ""].contains(&text.as_str())
}
