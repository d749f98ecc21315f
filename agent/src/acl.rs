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

    pub fn write_for_sentinel(&self, speaks_of_primaries: bool, file: &mut ConfigFile) {
        let primaries = if speaks_of_primaries { CLIENT_ON_VALKEY_SENTINEL } else { "" };
        let info = if self.client.is_some() { "+info" } else { "" };
        user(file, "default", self.client.as_deref(), &format!("{CLIENT_ON_SENTINEL} {primaries} {info}"));
        internal(file, InternalUser::Operator, &self.operator, OPERATOR);
        internal(file, InternalUser::Sentinel, &self.sentinel, SENTINEL_ON_SENTINEL);
    }
}

fn internal(file: &mut ConfigFile, who: InternalUser, password: &Credential, rules: &str) {
    user(file, &who.name(), Some(password.expose().as_bytes()), rules);
}

fn user(file: &mut ConfigFile, name: &str, password: Option<&[u8]>, rules: &str) {
    // As a hash, so that any byte can be in a password and none is in the file.
    let login = password.map_or("nopass".to_owned(), |password| format!("#{}", hex::encode(digest(&SHA256, password))));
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
