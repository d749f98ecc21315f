//! The body of an agent's `GET /activity`, which `kubectl redisop top` shows.
//!
//! Any pod that reaches the agent's port can read it, so it has no key and no value.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// The path of the endpoint.
pub const PATH: &str = "/activity";

/// How busy a server is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Activity {
    pub operations_per_second: u64,
    pub clients: u64,
    /// The count since the server started.
    pub evicted_keys: u64,
    /// The slowest entries of the slow log, slowest first.
    pub slow_commands: Vec<SlowCommand>,
}

/// An entry of the slow log, without its arguments.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SlowCommand {
    pub time: Timestamp,
    pub microseconds: u64,
    /// The command's name, with its subcommand if it has one.
    pub command: String,
    pub client_address: String,
    pub client_name: String,
}
