//! The reply to `INFO`, as far as we use it.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

const LONG_UNLINKED_SECONDS: u64 = 20;
/// Replicas acknowledge once a second.
const LAGGING_SECONDS: u64 = 2;

/// The fields of `INFO` that we use.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Info {
    pub version: String,
    /// Absent on a master.
    pub upstream: Option<Upstream>,
    pub replicas: Vec<ReplicaLink>,
    pub replication_id: String,
    pub offset: u64,
    /// The replication history that the current one branched off from at a promotion.
    pub fork: Option<Fork>,
    pub loading: bool,
    /// A `FAILOVER` command is under way.
    pub failing_over: bool,
    pub rewriting_aof: bool,
    /// The append-only file is on, though its first version may still be being written.
    pub appending: bool,
    /// A snapshot is being written.
    pub saving: bool,
    /// When the last snapshot was completed, in seconds.
    pub saved_at: u64,
    /// The last snapshot, or the last write or rewrite of the append-only file, has failed.
    pub save_failing: bool,
    /// A replica is receiving its master's data.
    pub syncing: bool,
    /// A replica has been without a link for longer than a change of master explains.
    pub long_unlinked: bool,
    pub used_memory: u64,
    pub max_memory: u64,
    #[serde(skip)]
    pub usage: Box<Usage>,
}

/// The figures that only the server's own agent needs. They are not reported.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub is_at_maxclients: bool,
    pub accepted_connections: u64,
    pub rejected_connections: u64,
    /// How many changes the server has made since its last snapshot.
    pub unsaved_writes: u64,
    /// The server is above `maxmemory`, and its policy evicts nothing.
    pub is_at_maxmemory: bool,
    /// How many commands the server has refused for lack of memory.
    pub oom_errors: u64,
    /// For how long a cluster's node has been out of touch with the majority of the masters.
    pub cut_off_for: Duration,
}

/// The point at which a server's replication history left an earlier one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Fork {
    pub replication_id: String,
    /// The last offset that both histories share.
    pub offset: u64,
}

/// The replica's side of a replication link.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Upstream {
    /// Absent if someone named the master by something other than an address.
    pub ip: Option<IpAddr>,
    pub linked: bool,
    pub priority: u32,
}

/// The master's side of a replication link.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReplicaLink {
    pub ip: IpAddr,
    pub online: bool,
    pub offset: u64,
    /// The replica has missed an acknowledgement.
    #[serde(default)]
    pub lagging: bool,
}

impl ReplicaLink {
    /// Returns true if the replica is online and acknowledges on time.
    pub fn is_good(&self) -> bool {
        self.online && !self.lagging
    }
}

/// The error for a reply that lacks a field that we need.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the reply lacks {0}")]
pub struct MissingField(pub &'static str);

impl Info {
    /// Parses the reply to `INFO`, which must include the replication section.
    pub fn parse(text: &str) -> Result<Self, MissingField> {
        let fields: HashMap<&str, &str> = text.lines().filter_map(|line| line.split_once(':')).collect();
        let word = |name: &str| fields.get(name).copied();
        let number = |name: &str| word(name).and_then(|value| value.parse::<u64>().ok());
        let flag = |name: &str| word(name) == Some("1");

        let upstream = (word("role").ok_or(MissingField("role"))? != "master").then(|| Upstream {
            ip: word("master_host").and_then(|host| host.parse().ok()),
            linked: word("master_link_status") == Some("up"),
            priority: word("slave_priority").and_then(|priority| priority.parse().ok()).unwrap_or(0),
        });
        // `master_link_down_since_seconds` is -1 on a replica that has never had a link.
        let unlinked_for = number("master_link_down_since_seconds").or_else(|| number("uptime_in_seconds"));
        let version = match word("valkey_version") {
            Some(version) => format!("Valkey {version}"),
            None => format!("Redis {}", word("redis_version").unwrap_or("?")),
        };
        let fork = |(id, next): (&str, u64)| Fork { replication_id: id.to_owned(), offset: next.saturating_sub(1) };
        let has_failed = |name: &&str| word(name) == Some("err");
        let connections: u64 =
            ["connected_clients", "connected_slaves", "cluster_connections"].into_iter().filter_map(number).sum();
        let counted_memory =
            number("used_memory").unwrap_or(0).saturating_sub(number("mem_not_counted_for_evict").unwrap_or(0));
        let usage = Usage {
            is_at_maxclients: number("maxclients").is_some_and(|most| connections >= most),
            accepted_connections: number("total_connections_received").unwrap_or(0),
            rejected_connections: number("rejected_connections").unwrap_or(0),
            unsaved_writes: number("rdb_changes_since_last_save").unwrap_or(0),
            is_at_maxmemory: word("maxmemory_policy") == Some("noeviction")
                && number("maxmemory").is_some_and(|most| most > 0 && counted_memory > most),
            oom_errors: word("errorstat_OOM").and_then(|stat| stat.strip_prefix("count=")?.parse().ok()).unwrap_or(0),
            cut_off_for: Duration::ZERO,
        };
        Ok(Self {
            usage: Box::new(usage),
            version,
            upstream,
            replicas: (0..).map_while(|index| word(&format!("slave{index}"))).filter_map(replica_link).collect(),
            replication_id: word("master_replid").ok_or(MissingField("master_replid"))?.to_owned(),
            offset: number("master_repl_offset").ok_or(MissingField("master_repl_offset"))?,
            fork: word("master_replid2").zip(number("second_repl_offset")).map(fork),
            loading: flag("loading") || flag("async_loading"),
            failing_over: word("master_failover_state").is_some_and(|state| state != "no-failover"),
            rewriting_aof: flag("aof_rewrite_in_progress") || flag("aof_rewrite_scheduled"),
            appending: flag("aof_enabled"),
            saving: flag("rdb_bgsave_in_progress"),
            saved_at: number("rdb_last_save_time").unwrap_or(0),
            save_failing: ["rdb_last_bgsave_status", "aof_last_write_status", "aof_last_bgrewrite_status"]
                .iter()
                .any(has_failed),
            syncing: flag("master_sync_in_progress"),
            long_unlinked: word("master_link_status") == Some("down") && unlinked_for > Some(LONG_UNLINKED_SECONDS),
            used_memory: number("used_memory").unwrap_or(0),
            max_memory: number("maxmemory").unwrap_or(0),
        })
    }

    /// Returns true if the server's role is master, whether or not its agent agrees.
    pub fn is_master(&self) -> bool {
        self.upstream.is_none()
    }

    /// Returns true if the server is configured as a replica of `ip`, with or without a working link.
    pub fn points_at(&self, ip: IpAddr) -> bool {
        self.upstream.as_ref().is_some_and(|upstream| upstream.ip == Some(ip))
    }

    /// Returns true if this server's history branched off from `other`'s, and includes every write that `other` has.
    pub fn continues(&self, other: &Self) -> bool {
        self.fork
            .as_ref()
            .is_some_and(|fork| fork.replication_id == other.replication_id && fork.offset >= other.offset)
    }

    /// Returns true on a replica whose link to its master is up.
    pub fn is_linked(&self) -> bool {
        self.upstream.as_ref().is_some_and(|upstream| upstream.linked)
    }

    /// Returns true on a replica of `ip` whose link is up.
    pub fn is_linked_to(&self, ip: IpAddr) -> bool {
        self.points_at(ip) && self.is_linked()
    }
}

fn replica_link(line: &str) -> Option<ReplicaLink> {
    let field = |name: &str| line.split(',').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
    // A client that announces no port is not a replica: it only fetches a snapshot.
    field("port").filter(|port| *port != "0")?;
    Some(ReplicaLink {
        ip: field("ip")?.parse().ok()?,
        online: field("state") == Some("online"),
        offset: field("offset")?.parse().ok()?,
        lagging: field("lag").and_then(|lag| lag.parse().ok()) >= Some(LAGGING_SECONDS),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_a_master_with_its_replicas() {
        let info = Info::parse(
            "# Server\r\nredis_version:7.2.4\r\nvalkey_version:9.1.0\r\nrole:master\r\n\
             slave0:ip=10.0.0.2,port=6379,state=online,offset=90,lag=0\r\n\
             slave1:ip=fd00::3,port=6379,state=wait_bgsave,offset=0,lag=0\r\n\
             master_failover_state:waiting-for-sync\r\nmaster_replid:abc\r\nmaster_repl_offset:100\r\n",
        )
        .unwrap();
        assert!(info.is_master() && info.failing_over);
        assert_eq!((info.version.as_str(), info.offset), ("Valkey 9.1.0", 100));
        let links: Vec<_> = info.replicas.iter().map(|link| (link.ip.to_string(), link.online, link.offset)).collect();
        assert_eq!(links, [("10.0.0.2".to_owned(), true, 90), ("fd00::3".to_owned(), false, 0)]);
    }

    #[test]
    fn reads_a_replica() {
        let text = "role:slave\r\nmaster_host:10.0.0.1\r\nmaster_link_status:down\r\nslave_priority:200\r\n\
                    master_replid:abc\r\nmaster_repl_offset:7\r\n";
        let upstream = Upstream { ip: "10.0.0.1".parse().ok(), linked: false, priority: 200 };
        assert_eq!(Info::parse(text).unwrap().upstream, Some(upstream));
    }

    #[test]
    fn a_reply_without_a_role_is_not_taken_for_a_master() {
        assert_eq!(Info::parse("master_replid:abc\r\nmaster_repl_offset:7\r\n"), Err(MissingField("role")));
    }
}
