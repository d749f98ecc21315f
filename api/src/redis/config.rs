//! `spec.config`: the server settings that users choose.

use std::collections::BTreeMap;

use redisop_protocol::names::is_plain_word;
use redisop_protocol::server_config::ServerConfig;
use serde_json::Value;

use super::ConfigValue;
use crate::findings::Findings;

/// Settings that the operator owns, with what to do instead. A name that ends in `-` covers all that start with it.
const OWNED: &[(&[&str], &str)] = &[
    (
        &["requirepass", "user", "aclfile", "masterauth", "masteruser", "primaryauth", "primaryuser"],
        "use spec.auth instead, or spec.users",
    ),
    (
        &["port", "bind", "protected-mode", "replica-announce-", "slave-announce-", "replica-announced"],
        "remove it: Services and Sentinels rely on the address",
    ),
    (
        &["replicaof", "slaveof", "replica-priority", "slave-priority", "replica-read-only", "slave-read-only"],
        "remove it: roles are decided by failovers",
    ),
    (&["tls-"], "use spec.tls instead"),
    (&["min-replicas-", "min-slaves-"], "use spec.minReplicasToWrite instead"),
    (
        &["shutdown-on-sigterm", "shutdown-on-sigint", "shutdown-timeout"],
        "remove it: handovers and clean stops rely on it",
    ),
    (&["dir", "dbfilename", "appendfilename", "appenddirname"], "use spec.storage instead"),
    (
        &["daemonize", "supervised", "pidfile", "logfile", "include", "sentinel", "cluster-"],
        "remove it: the agent runs the server",
    ),
    (&["unixsocket", "unixsocketperm", "unixsocketgroup"], "remove it: the server's file system is read-only"),
    (&["rename-command"], "remove it: clients are already refused the admin commands"),
];

/// The `cluster-` settings that users may set in a `RedisCluster`.
const OPEN_IN_CLUSTERS: [&str; 5] = [
    FULL_COVERAGE,
    "cluster-allow-reads-when-down",
    "cluster-allow-pubsubshard-when-down",
    "cluster-link-sendbuf-limit",
    "cluster-slot-stats-enabled",
];
const FULL_COVERAGE: &str = "cluster-require-full-coverage";

/// Validates `spec.config` and lower-cases its names. Refuses the settings that the operator owns.
pub fn resolve(given: &BTreeMap<String, ConfigValue>, is_sharded: bool, findings: &mut Findings) -> ServerConfig {
    let mut config = ServerConfig::new();
    for (key, ConfigValue(value)) in given.iter().filter(|(_, value)| !value.0.is_null()) {
        let field = format!("spec.config.{}", key.escape_debug());
        let name = key.trim().to_ascii_lowercase();
        if !is_plain_word(&name) {
            findings.refuse(field, "this is not the name of a setting; use letters, digits, '-', '_' and '.'");
        } else if let Some(fix) = if is_sharded { owned_in_cluster(&name) } else { owned(&name) } {
            findings.refuse(field, format!("the operator owns this setting; {fix}"));
        } else if name == "appendonly" && lines(value).is_ok_and(|lines| !lines.iter().all(|line| is_yes_or_no(line))) {
            // Skipping this value, like others that the server rejects, would switch the append-only file off.
            findings.refuse(field, "this is neither yes nor no; write one of them");
        } else if let Some(lines) = findings.check(&field, lines(value))
            && config.insert(name, lines).is_some()
        {
            findings.refuse(field, "this setting is given twice, in different letter case; keep one");
        }
    }
    config
}

/// Adds the operator's defaults for persistence, replication and cluster mode, unless the user has set them.
pub fn add_implied(config: &mut ServerConfig, has_storage: bool, is_sharded: bool) {
    let mut imply = |name: &str, value: &str| {
        config.entry(name.to_owned()).or_insert_with(|| vec![value.to_owned()]);
    };
    imply("appendonly", if has_storage { "yes" } else { "no" });
    imply("appendfsync", "everysec");
    imply("save", if has_storage { "900 1 300 10" } else { "" });
    // A replica protects no data until its first sync, so the master should not wait for more replicas to join it.
    imply("repl-diskless-sync-delay", "0");
    // Large enough for replicas to switch to a new master under load without a full sync.
    imply("repl-backlog-size", "10mb");
    if is_sharded {
        // A failed shard should not stop the others.
        imply(FULL_COVERAGE, "no");
    }
}

fn is_yes_or_no(value: &str) -> bool {
    ["yes", "no"].iter().any(|word| value.eq_ignore_ascii_case(word))
}

fn owned(name: &str) -> Option<&'static str> {
    let covers = |owned: &&str| if owned.ends_with('-') { name.starts_with(owned) } else { name == *owned };
    OWNED.iter().find(|(names, _)| names.iter().any(covers)).map(|(_, fix)| *fix)
}

fn owned_in_cluster(name: &str) -> Option<&'static str> {
    match name {
        _ if OPEN_IN_CLUSTERS.contains(&name) => None,
        "cluster-node-timeout" => Some("use spec.nodeTimeout instead"),
        _ if name.starts_with("min-") => owned(name).and(Some("remove it: the agent fences a master with it")),
        _ => owned(name),
    }
}

fn lines(value: &Value) -> Result<Vec<String>, &'static str> {
    match value {
        // `save: []` means what `save ""` does.
        Value::Array(items) if items.is_empty() => Ok(vec![String::new()]),
        Value::Array(items) => items.iter().map(line).collect(),
        scalar => Ok(vec![line(scalar)?]),
    }
}

fn line(value: &Value) -> Result<String, &'static str> {
    match value {
        // YAML reads a bare yes or no as a boolean.
        Value::Bool(on) => Ok(if *on { "yes" } else { "no" }.to_owned()),
        Value::Number(number) => Ok(number.to_string()),
        Value::String(text) if text.chars().any(char::is_control) => {
            Err("the value has a line break or another control character; use a list for a repeated setting")
        }
        Value::String(text) => Ok(text.clone()),
        _ => Err("the value is not a scalar; give text, a number, a boolean, or a list of those"),
    }
}
