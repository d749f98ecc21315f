//! The logins and certificates that the controller collects from the users' Secrets and hands to the agents.
//!
//! Pods mount this copy instead of those Secrets, so that a new pod joins a rotation at the same stage as the others.
//! Agents outlive upgrades of the operator, so a field may be added here but never renamed or removed.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use crate::backup::Location;
use crate::endpoint::Endpoint;
use crate::gateway;
use crate::internal_passwords::InternalPasswords;
use crate::site::PeerSiteLogin;

/// The file that holds an [`Access`] as JSON.
pub const ACCESS_FILE: &str = "access.json";
/// The file that holds HAProxy's [`ProxyAccess`] as JSON.
pub const PROXY_ACCESS_FILE: &str = "proxy-access.json";
/// The file that holds the gateways' [`ProxyAccess`] as JSON.
pub const GATEWAY_ACCESS_FILE: &str = "gateway-access.json";
/// The ACL user of clients that give no user name.
pub const DEFAULT_USER: &str = "default";

/// The logins and certificates of one instance. It has no `Debug`, which keeps it out of logs.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Access {
    /// Changes whenever something changes that agents act on. Reports show it, so it is not a digest of the secrets.
    pub revision: String,
    /// The logins by user name. If [`DEFAULT_USER`] has no entry, it needs no password.
    pub users: BTreeMap<String, Login>,
    /// True if [`DEFAULT_USER`] needs no password on the Sentinels, even if it needs one on the data pods.
    pub are_sentinels_open: bool,
    pub tls: Option<Certificates>,
    /// Absent until `<name>-internal` has been generated. No pod starts before that.
    pub internal: Option<InternalPasswords>,
    /// Present for a cluster without `spec.tls`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bus: Option<Bus>,
    /// Where clients outside Kubernetes reach each pod, by its name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub external: BTreeMap<String, Endpoint>,
    #[serde(flatten)]
    pub outside: Outside,
}

/// The certificates that authenticate the cluster bus, and how far the bus has switched to them.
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

/// The part of the [`Access`] that an HAProxy's or a gateway's agent gets.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ProxyAccess {
    pub revision: String,
    /// From [`InternalPasswords::report_key_text`].
    pub report_key: String,
    /// A gateway's password, from [`gateway::derive_password`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub password: Option<String>,
    /// The users, by whose password hashes a gateway checks the logins that it repeats.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub users: BTreeMap<String, Login>,
    /// The certificates with which a gateway ends its clients' TLS.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tls: Option<Certificates>,
}

/// The object stores and servers outside the instance that its agents may connect to.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Outside {
    /// Where this instance's backups are stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backups: Option<Store>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restore: Option<Store>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<SourceLogin>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peer_site: Option<PeerSiteLogin>,
}

/// A location in an object store, with the credentials for it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Store {
    pub location: Location,
    /// The access key's id and secret. Without them, the pod's identity is used.
    pub key: Option<(String, String)>,
    pub session_token: Option<String>,
    /// The CAs to trust besides the public ones, as PEM.
    pub trusted: Option<String>,
}

/// The address and the login of the external master that a migration replicates from.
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

/// The ACL rules and the passwords of one user.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Login {
    pub rules: Vec<String>,
    /// The last rules that the servers accepted. A server that rejects the current rules falls back to these.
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
    /// When every pod had learned the new password.
    pub since: Option<Timestamp>,
}

/// A server's certificate and key, and the CAs that it trusts, all as PEM.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Certificates {
    pub trusted: String,
    pub certificate: String,
    pub key: String,
    /// Those of the trusted CAs that clients have had time to pick up.
    pub established: String,
    /// When every pod had loaded the trusted CAs that are not yet established, if there are any.
    pub trusted_since: Option<Timestamp>,
}

impl Access {
    /// Returns the part that HAProxy's pods get.
    pub fn for_proxy(&self) -> Option<ProxyAccess> {
        let report_key = self.internal.as_ref()?.report_key_text();
        Some(ProxyAccess {
            revision: self.revision.clone(),
            report_key,
            password: None,
            users: BTreeMap::new(),
            tls: None,
        })
    }

    /// Returns the part that the gateways' pods get.
    pub fn for_gateway(&self) -> Option<ProxyAccess> {
        let password = Some(gateway::derive_password(&self.internal.as_ref()?.used.operator));
        Some(ProxyAccess { password, users: self.users.clone(), tls: self.tls.clone(), ..self.for_proxy()? })
    }

    /// Returns the certificates that the servers load: those of `spec.tls`, or else those of the cluster bus.
    pub fn certificates(&self) -> Option<&Certificates> {
        self.tls.as_ref().or(self.bus.as_ref().map(|bus| &bus.certificates))
    }
}

impl Login {
    /// Returns the hashes of the current password and of the retired ones that still work.
    pub fn all_hashes(&self) -> impl Iterator<Item = &String> {
        self.hashes.iter().chain(self.retired.iter().flat_map(|retired| &retired.hashes))
    }
}

impl Certificates {
    /// Returns true if both have the same CAs, certificate and key, so that a server has nothing to reload.
    pub fn is_same(&self, other: &Self) -> bool {
        (&self.trusted, &self.certificate, &self.key) == (&other.trusted, &other.certificate, &other.key)
    }
}

/// Returns the field that a [`crate::report::Rejection`] of this user's rules names.
pub fn rules_field(user: &str) -> String {
    format!("spec.users[{user}].rules")
}

const SENTINELS_CHANNEL: &str = "__sentinel__:hello";

/// Returns true if the ACL rule may give access to the channel on which Sentinels announce masters.
pub fn reaches_sentinels_channel(rule: &str) -> bool {
    // We do not parse character classes or escapes, and assume that the pattern matches anything from there on.
    let matches = |pattern: &str| match pattern.split_once(['[', '\\']) {
        Some((start, _)) => WildMatch::new(&format!("{start}*")).matches(SENTINELS_CHANNEL),
        None => WildMatch::new(pattern).matches(SENTINELS_CHANNEL),
    };
    rule == "allchannels" || rule.strip_prefix('&').is_some_and(matches)
}
