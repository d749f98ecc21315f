//! Who may do what on the servers and the Sentinels.
//!
//! A Sentinel that fails to log in carries on as `default`. When another instance's Sentinel reaches one of our
//! pods at a reused address, what `default` may do is therefore all that keeps the two apart.

mod named;

use std::collections::BTreeMap;

use redisop_protocol::access::{Access, DEFAULT_USER, Login};
use redisop_protocol::gateway::{self, MARKER_CHANNEL, UNHEARD_CHANNEL};
use redisop_protocol::internal_passwords::{InternalUser, hashed, held_off_user, shard_user};
use redisop_protocol::site;

use crate::pod::Pod;
use crate::program::ConfigFile;

/// Sentinels find each other, and adopt each other's masters, through a channel under this prefix.
const SENTINEL_CHANNELS: &str = "__sentinel__";

const OPERATOR: &str = "~* &* +@all";
/// Valkey sends `SYNC` on the second channel of a dual-channel sync.
const REPLICATION: &str = "+ping +psync +sync +replconf +failover";
/// Valkey sends a slot's keys to their new owner as the source's replication user.
const SLOT_SENDER: &str = "~* &* +@write +select +ping +cluster|syncslots";
/// The Sentinels of Valkey 9 put `FAILOVER ABORT` in the transaction that changes a role.
const SENTINEL_ON_SERVER: &str = "&__sentinel__:hello +ping +info +subscribe +publish +multi +exec +slaveof +replicaof \
                                  +config|rewrite +client|kill +client|setname +script|kill +failover";
const SENTINEL_ON_SENTINEL: &str =
    "&__sentinel__:hello +ping +subscribe +publish +client|setname +sentinel|is-master-down-by-addr";
const STANDBY_ON_SERVER: &str = "+ping +psync +sync +replconf";
const GATEWAY_ON_SERVER: &str = "+role +script|load";
const CLIENT_ON_SERVER: &str = "~* &* +@all -@admin -publish -subscribe";
/// The parts of administration that client libraries call. `CONFIG GET` is not harmless: it shows the replication
/// password.
const HARMLESS_ADMIN: &str = "+role +lastsave +client|list +slowlog|get +slowlog|len +latency|latest +module|list";
const CLIENT_ON_SENTINEL: &str = "&* -@all +@connection -@admin -@dangerous +role \
                                  +subscribe +unsubscribe +psubscribe +punsubscribe +sentinel|get-master-addr-by-name \
                                  +sentinel|masters +sentinel|master +sentinel|slaves +sentinel|replicas +sentinel|sentinels \
                                  +sentinel|ckquorum";
const CLIENT_ON_VALKEY_SENTINEL: &str = "+sentinel|get-primary-addr-by-name +sentinel|primaries +sentinel|primary";

/// The type of server that ACL rules are written for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ServerRole {
    /// A data pod of a `Redis`.
    Server,
    /// A data pod of a `RedisCluster`.
    ClusterNode,
    Sentinel {
        speaks_of_primaries: bool,
    },
}

impl ServerRole {
    /// Returns true for a Sentinel of either product.
    pub fn is_sentinel(self) -> bool {
        matches!(self, Self::Sentinel { .. })
    }
}

/// Who may log in to one pod's server or Sentinel.
pub struct Logins<'a> {
    pub access: &'a Access,
    /// See [`Pod::local_password`].
    pub local_password: &'a str,
}

impl<'a> Logins<'a> {
    /// Returns the pod's current logins.
    pub fn of(pod: &'a Pod) -> Self {
        Self { access: &pod.access, local_password: &pod.local_password }
    }

    /// Returns the passwords that are accepted from an internal user, as ACL rules.
    pub fn hashes(&self, who: InternalUser) -> Vec<String> {
        let local = (who == InternalUser::Operator).then(|| hashed(self.local_password.as_bytes()));
        self.access.internal.iter().flat_map(|internal| internal.hashes(who)).chain(local).collect()
    }

    fn write_internal(&self, file: &mut ConfigFile, who: InternalUser, rules: &str) {
        user(file, &who.name(), &self.hashes(who), rules);
    }

    /// Writes the default and the internal users into the config file of a `Redis`'s server.
    pub fn write_for_server(&self, file: &mut ConfigFile) {
        let channels = channels_outside(SENTINEL_CHANNELS).join(" ");
        let rules = format!("{CLIENT_ON_SERVER} {HARMLESS_ADMIN} (+publish +subscribe {channels})");
        user(file, DEFAULT_USER, &hashes(default_login(self.access, ServerRole::Server)), &rules);
        self.write_internal(file, InternalUser::Operator, OPERATOR);
        self.write_internal(file, InternalUser::Replication, REPLICATION);
        self.write_internal(file, InternalUser::Sentinel, SENTINEL_ON_SERVER);
    }

    /// Writes the default and the internal users into the config file of a cluster's server.
    pub fn write_for_node(&self, shard: u32, feeds_replicas: bool, file: &mut ConfigFile) {
        let rules = format!("{CLIENT_ON_SERVER} {HARMLESS_ADMIN} +publish +subscribe");
        user(file, DEFAULT_USER, &hashes(default_login(self.access, ServerRole::ClusterNode)), &rules);
        self.write_internal(file, InternalUser::Operator, OPERATOR);
        let rules = format!("{REPLICATION} {}", if feeds_replicas { "on" } else { "off" });
        user(file, &shard_user(shard), &self.hashes(InternalUser::Replication), &rules);
    }

    /// Writes the default and the internal users into a Sentinel's config file.
    pub fn write_for_sentinel(&self, role: ServerRole, file: &mut ConfigFile) {
        let login = default_login(self.access, role);
        user(file, DEFAULT_USER, &hashes(login), &client_on_sentinel(role, login.is_some()));
        self.write_internal(file, InternalUser::Operator, OPERATOR);
        self.write_internal(file, InternalUser::Sentinel, SENTINEL_ON_SENTINEL);
    }
}

/// Returns the arguments of `ACL SETUSER` for each user that clients, gateways and the other site log in as. For the default user these
/// are only the passwords, since its rules are in the config file.
pub fn clients(access: &Access, role: ServerRole) -> BTreeMap<String, Vec<String>> {
    let named = access.users.iter().map(|(name, login)| (name.clone(), named_user(access, login, &login.rules, role)));
    let mut users: BTreeMap<_, _> = named.collect();
    let login = default_login(access, role);
    // A user with `nopass` accepts any password, and would lose that with its first.
    let for_gateways = login.map(|_| gateway_hashes(access, role)).unwrap_or_default();
    users.insert(DEFAULT_USER.to_owned(), [words("resetpass"), hashes(login), for_gateways].concat());
    if role == ServerRole::Server {
        let rules = [words("reset on"), gateway_hashes(access, role), words(GATEWAY_ON_SERVER)];
        users.insert(gateway::USER.to_owned(), rules.concat());
        if let Some(peer_site) = &access.outside.peer_site {
            let hashes = peer_site.keys.iter().map(|key| hashed(site::derive_password(key).as_bytes())).collect();
            users.insert(site::USER.to_owned(), [words("reset on"), hashes, words(STANDBY_ON_SERVER)].concat());
        }
    }
    users
}

/// The arguments of `ACL SETUSER` for a user from `spec.users`.
pub fn named_user(access: &Access, login: &Login, rules: &[String], role: ServerRole) -> Vec<String> {
    let rules = match role {
        ServerRole::Sentinel { .. } => words(&client_on_sentinel(role, true)),
        ServerRole::Server => [named::rules(rules, true), gateway_channels()].concat(),
        ServerRole::ClusterNode => named::rules(rules, false),
    };
    [words("reset on"), hashes(Some(login)), gateway_hashes(access, role), rules].concat()
}

/// Returns the passwords with which a gateway logs a client in again. Servers accept them even while the gateway is off,
/// so that it works from its first moment. They follow from the operator's password, which allows everything anyway.
fn gateway_hashes(access: &Access, role: ServerRole) -> Vec<String> {
    let internal = access.internal.iter().filter(|_| role == ServerRole::Server);
    let passwords = internal.flat_map(|internal| internal.accepted(InternalUser::Operator));
    passwords.map(|password| hashed(gateway::derive_password(password).as_bytes())).collect()
}

/// Returns the selectors for what a gateway does on a client's connection in a handover.
fn gateway_channels() -> Vec<String> {
    vec![
        format!("(resetchannels +ssubscribe +sunsubscribe &{MARKER_CHANNEL})"),
        format!("(resetchannels +spublish &{UNHEARD_CHANNEL})"),
    ]
}

fn hashes(login: Option<&Login>) -> Vec<String> {
    login.map_or_else(|| vec!["nopass".to_owned()], |login| login.all_hashes().cloned().collect())
}

fn default_login(access: &Access, role: ServerRole) -> Option<&Login> {
    access.users.get(DEFAULT_USER).filter(|_| !role.is_sentinel() || !access.are_sentinels_open)
}

fn client_on_sentinel(role: ServerRole, has_password: bool) -> String {
    let primaries =
        if role == (ServerRole::Sentinel { speaks_of_primaries: true }) { CLIENT_ON_VALKEY_SENTINEL } else { "" };
    format!("{CLIENT_ON_SENTINEL} {primaries} {}", if has_password { "+info" } else { "" })
}

/// Returns the arguments of `ACL SETUSER` for a user as whom `shard` can send slots, but cannot sync.
pub fn slot_sender(shard: u32, replication: &str) -> Vec<String> {
    let head = [held_off_user(shard), "reset".into(), "on".into(), hashed(replication.as_bytes())];
    head.into_iter().chain(words(SLOT_SENDER)).collect()
}

fn words(rules: &str) -> Vec<String> {
    rules.split_whitespace().map(str::to_owned).collect()
}

fn user(file: &mut ConfigFile, name: &str, passwords: &[String], rules: &str) {
    file.line(
        ["user", name, "on"].into_iter().chain(passwords.iter().map(String::as_str)).chain(rules.split_whitespace()),
    );
}

/// Returns channel rules that match every name that does not start with `prefix`. ACLs cannot deny a channel, so this
/// spells out each way to differ: ending early, or having another character at some position. The rules go in their own
/// selector, because `PSUBSCRIBE` works only under `&*`.
fn channels_outside(prefix: &str) -> Vec<String> {
    let ways = |(place, character): (usize, char)| {
        [format!("&{}[^{character}]*", &prefix[..place]), format!("&{}", &prefix[..place])]
    };
    prefix.char_indices().flat_map(ways).collect()
}
