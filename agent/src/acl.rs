//! Who may do what on the servers and the Sentinels.
//!
//! A Sentinel that fails to log in carries on as `default`. When another instance's Sentinel reaches one of our
//! pods at a reused address, what `default` may do is therefore all that keeps the two apart.

use redisop_topology::settings::{Credential, InternalUser};
use ring::digest::{SHA256, digest};

use crate::program::ConfigFile;

/// Sentinels find each other, and adopt each other's masters, through a channel under this prefix.
const SENTINEL_CHANNELS: &str = "__sentinel__";

const OPERATOR: &str = "~* &* +@all";
const REPLICATION: &str = "+ping +psync +replconf +failover";
/// Valkey sends a slot's keys to their new owner as the source's replication user.
const SLOT_SENDER: &str = "~* &* +@write +select +ping +cluster|syncslots";
const SENTINEL_ON_SERVER: &str = "&__sentinel__:hello +ping +info +subscribe +publish +multi +exec +slaveof +replicaof \
                                  +config|rewrite +client|kill +client|setname +script|kill";
const SENTINEL_ON_SENTINEL: &str =
    "&__sentinel__:hello +ping +subscribe +publish +client|setname +sentinel|is-master-down-by-addr";
/// Everything but administration, of which the harmless parts that client libraries call are given back.
/// `CONFIG GET` is not harmless: it shows the replication password.
const CLIENT_ON_SERVER: &str = "~* &* +@all -@admin -publish -subscribe \
                                +role +lastsave +client|list +slowlog|get +slowlog|len +latency|latest";
const CLIENT_ON_SENTINEL: &str = "&* -@all +@connection -@admin -@dangerous +role \
                                  +subscribe +unsubscribe +psubscribe +punsubscribe +sentinel|get-master-addr-by-name \
                                  +sentinel|masters +sentinel|master +sentinel|slaves +sentinel|replicas +sentinel|sentinels";
const CLIENT_ON_VALKEY_SENTINEL: &str = "+sentinel|get-primary-addr-by-name +sentinel|primaries +sentinel|primary";

pub struct Logins {
    pub operator: Credential,
    pub sentinel: Credential,
    pub client: Option<Vec<u8>>,
}

impl Logins {
    pub fn load() -> anyhow::Result<Self> {
        Ok(Self {
            operator: crate::pod::credential(InternalUser::Operator)?,
            sentinel: crate::pod::credential(InternalUser::Sentinel)?,
            client: crate::pod::client_password()?,
        })
    }

    pub fn write_for_server(&self, replication: &Credential, file: &mut ConfigFile) {
        let rules =
            format!("{CLIENT_ON_SERVER} (+publish +subscribe {})", channels_outside(SENTINEL_CHANNELS).join(" "));
        user(file, "default", self.client.as_deref(), &rules);
        internal(file, InternalUser::Operator, &self.operator, OPERATOR);
        internal(file, InternalUser::Replication, replication, REPLICATION);
        internal(file, InternalUser::Sentinel, &self.sentinel, SENTINEL_ON_SERVER);
    }

    pub fn write_for_node(&self, shard: u32, replication: &Credential, feeds_replicas: bool, file: &mut ConfigFile) {
        user(file, "default", self.client.as_deref(), &format!("{CLIENT_ON_SERVER} +publish +subscribe"));
        internal(file, InternalUser::Operator, &self.operator, OPERATOR);
        let rules = format!("{REPLICATION} {}", if feeds_replicas { "on" } else { "off" });
        user(file, &shard_user(shard), Some(replication.expose().as_bytes()), &rules);
    }

    pub fn write_for_sentinel(&self, speaks_of_primaries: bool, file: &mut ConfigFile) {
        let primaries = if speaks_of_primaries { CLIENT_ON_VALKEY_SENTINEL } else { "" };
        let info = if self.client.is_some() { "+info" } else { "" };
        user(file, "default", self.client.as_deref(), &format!("{CLIENT_ON_SENTINEL} {primaries} {info}"));
        internal(file, InternalUser::Operator, &self.operator, OPERATOR);
        internal(file, InternalUser::Sentinel, &self.sentinel, SENTINEL_ON_SENTINEL);
    }
}

/// Each shard has its own, so that a replica never syncs from another shard's pod at a reused address.
pub fn shard_user(shard: u32) -> String {
    format!("{}-{shard}", InternalUser::Replication.name())
}

/// The arguments of `ACL SETUSER` that let a shard send slots, and not sync.
pub fn slot_sender(shard: u32, replication: &Credential) -> Vec<String> {
    let head = [shard_user(shard), "reset".into(), "on".into(), hashed(replication.expose().as_bytes())];
    head.into_iter().chain(SLOT_SENDER.split_whitespace().map(str::to_owned)).collect()
}

/// Any byte can be in a password then, and none is in a file.
fn hashed(password: &[u8]) -> String {
    format!("#{}", hex::encode(digest(&SHA256, password)))
}

fn internal(file: &mut ConfigFile, who: InternalUser, password: &Credential, rules: &str) {
    user(file, &who.name(), Some(password.expose().as_bytes()), rules);
}

fn user(file: &mut ConfigFile, name: &str, password: Option<&[u8]>, rules: &str) {
    let login = password.map_or("nopass".to_owned(), hashed);
    file.line(["user", name, "on", &login].into_iter().chain(rules.split_whitespace()));
}

/// Channel rules that match every name that does not start with `prefix`. ACLs cannot deny a channel, so this
/// spells out each way to differ: ending early, or having another character at some place. They go in a selector
/// of their own, because `PSUBSCRIBE` works only under `&*`.
fn channels_outside(prefix: &str) -> Vec<String> {
    let ways = |(place, character): (usize, char)| {
        [format!("&{}[^{character}]*", &prefix[..place]), format!("&{}", &prefix[..place])]
    };
    prefix.char_indices().flat_map(ways).collect()
}
