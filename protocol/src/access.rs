//! What the controller hands to the agents of the users' Secrets: who may log in, and the certificates.
//!
//! Pods mount this, and not those Secrets, so that a new pod joins a rotation at the stage that the others are at.
//! Agents outlive upgrades of the operator, so a field may be added here but never renamed or removed.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use crate::backup::Location;
use crate::internal_passwords::InternalPasswords;

pub const ACCESS_FILE: &str = "access.json";
pub const PROXY_ACCESS_FILE: &str = "proxy-access.json";
pub const DEFAULT_USER: &str = "default";

/// It has no `Debug`, which keeps it out of logs.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Access {
    /// Changes with what agents act on. It is no digest, since reports show it.
    pub revision: String,
    /// By name. Without an entry, [`DEFAULT_USER`] needs no password.
    pub users: BTreeMap<String, Login>,
    /// Whether [`DEFAULT_USER`] needs no password on the Sentinels in any case.
    pub are_sentinels_open: bool,
    pub tls: Option<Certificates>,
    /// Absent until `<name>-internal` has been generated. No pod starts before that.
    pub internal: Option<InternalPasswords>,
    /// Present for a cluster without `spec.tls`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bus: Option<Bus>,
    #[serde(flatten)]
    pub outside: Outside,
}

/// What authenticates the cluster bus.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Bus {
    pub certificates: Certificates,
    pub stage: BusStage,
}

/// How far a running cluster has switched its bus to TLS. Each stage waits until every pod has the one before. A
/// new cluster skips the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BusStage {
    /// Some pods cannot switch yet. The others load the certificates.
    Plain,
    /// New links use TLS. Nodes announce the same number for their plain and their TLS port, because a node that has
    /// not switched yet reads the two the other way round. A cluster with Redis 7.0 stays here, since its
    /// replicas would connect to the announced TLS port in the clear.
    Switching,
    /// Nodes announce their true TLS port, which modules need.
    Done,
}

/// All that an HAProxy's agent gets of the [`Access`].
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ProxyAccess {
    pub revision: String,
    /// From [`InternalPasswords::report_key_text`].
    pub report_key: String,
}

/// What the agents may reach besides their own instance.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Outside {
    /// The folder of this instance's backups.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backups: Option<Store>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restore: Option<Store>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<SourceLogin>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Store {
    pub location: Location,
    /// The id and the secret. Without them, the pod's identity is used.
    pub key: Option<(String, String)>,
    pub session_token: Option<String>,
    /// As PEM, besides the public ones.
    pub trusted: Option<String>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SourceLogin {
    pub host: String,
    pub port: u16,
    /// Present if the host is a Sentinel.
    pub master_name: Option<String>,
    pub username: Option<String>,
    pub password: Option<String>,
    pub sentinel_password: Option<String>,
    pub tls: bool,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Login {
    pub rules: Vec<String>,
    /// The last rules that the servers have taken, for one that rejects the current ones.
    pub proven_rules: Vec<String>,
    /// The Secret and the key that the password is from.
    pub source: (String, String),
    /// Each way to spell the password, as [`hashed`] gives it.
    pub hashes: Vec<String>,
    pub retired: Vec<Retired>,
}

/// A password that has been replaced, and still works.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Retired {
    pub hashes: Vec<String>,
    /// Since when every pod has known its successor.
    pub since: Option<Timestamp>,
}

/// All as PEM.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Certificates {
    pub trusted: String,
    pub certificate: String,
    pub key: String,
    /// Those of the trusted CAs that clients have had time to pick up.
    pub established: String,
    /// While those are not all: since when every pod has had the others.
    pub trusted_since: Option<Timestamp>,
}

impl Access {
    /// Returns the part that HAProxy's pods get.
    pub fn for_proxy(&self) -> Option<ProxyAccess> {
        Some(ProxyAccess { revision: self.revision.clone(), report_key: self.internal.as_ref()?.report_key_text() })
    }

    /// Returns the certificates that the servers load: those of `spec.tls`, or else those of the cluster bus.
    pub fn certificates(&self) -> Option<&Certificates> {
        self.tls.as_ref().or(self.bus.as_ref().map(|bus| &bus.certificates))
    }
}

impl Login {
    pub fn all_hashes(&self) -> impl Iterator<Item = &String> {
        self.hashes.iter().chain(self.retired.iter().flat_map(|retired| &retired.hashes))
    }
}

impl Certificates {
    /// Whether a server would load the same from both.
    pub fn is_same(&self, other: &Self) -> bool {
        (&self.trusted, &self.certificate, &self.key) == (&other.trusted, &other.certificate, &other.key)
    }
}

/// What a [`Rejection`] of a user's rules names.
pub fn rules_field(user: &str) -> String {
    format!("spec.users[{user}].rules")
}

const SENTINELS_CHANNEL: &str = "__sentinel__:hello";

/// Returns true if the ACL rule may give access to the channel on which Sentinels announce masters.
pub fn reaches_sentinels_channel(rule: &str) -> bool {
    // A class of characters may match anything, as far as we look.
    let matches = |pattern: &str| match pattern.split_once(['[', '\\']) {
        Some((start, _)) => WildMatch::new(&format!("{start}*")).matches(SENTINELS_CHANNEL),
        None => WildMatch::new(pattern).matches(SENTINELS_CHANNEL),
    };
    rule == "allchannels" || rule.strip_prefix('&').is_some_and(matches)
}
