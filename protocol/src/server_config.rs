//! The settings of a Redis or Valkey server, as its config file has them.

use std::collections::BTreeMap;

/// Settings by their lower-case name. Each value is one line of the server's config file.
pub type ServerConfig = BTreeMap<String, Vec<String>>;

/// Returns true if the settings turn the append-only file on.
pub fn is_append_only(config: &ServerConfig) -> bool {
    config.get("appendonly").and_then(|lines| lines.last()).is_some_and(|value| value.eq_ignore_ascii_case("yes"))
}

/// Returns true if the settings have at least one `save` point.
pub fn takes_snapshots(config: &ServerConfig) -> bool {
    config.get("save").and_then(|lines| lines.last()).is_some_and(|points| !points.trim().is_empty())
}
