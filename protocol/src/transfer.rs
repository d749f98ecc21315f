//! The backup, restore and migration work that the controller gives a data pod.
//!
//! A transfer runs beside the agent's loop, and shows in the pod's report.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::backup::{Content, Index};
use crate::request::Request;

/// A request to start some [`Work`]. A pod runs one at a time: a new id cancels the previous transfer, and repeating an
/// id changes nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Transfer {
    pub id: String,
    pub work: Work,
}

/// What a transfer does. No variant names an object store: an agent uses only the stores in its resource's spec.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Work {
    /// Upload a snapshot of your server into the directory of this backup.
    Upload { backup: String, file: String },
    /// Complete the backup by writing its index, and then remove the expired backups.
    Commit { index: Index, keep: u32 },
    /// Remove the files of a backup that was not completed.
    Discard { backup: String },
    /// Put your shard's file in place as the data to start from. Without a backup's id, take the latest.
    Fetch { backup: Option<String>, shards: u32, origin: String },
}

impl Request for Transfer {
    const PATH: &'static str = "/transfer";
    const TIMEOUT: Duration = Duration::from_secs(2);
    type Reply = ();
}

/// The progress of a pod's last transfer.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct TransferReport {
    /// Empty before the first transfer.
    pub id: String,
    pub bytes: u64,
    /// The error because of which the transfer is retrying.
    pub trouble: Option<String>,
    /// Absent while the transfer runs.
    pub outcome: Option<Result<Content, String>>,
}

/// Marks a data directory that holds a backup which no server has served yet.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Fetched {
    pub backup: String,
    /// As in [`Work::Fetch`]. It differs for another resource, and for another `spec.restoreFrom`.
    pub origin: String,
}

/// Controller to the first data pod, or the master, of a migrating instance: take over from the source.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CutOver {
    /// Undo the cutover instead: reopen the source, in case an earlier attempt has left it closed.
    pub is_withdrawn: bool,
}

impl Request for CutOver {
    const PATH: &'static str = "/cutover";
    const TIMEOUT: Duration = Duration::from_secs(35);
    /// Messages that say what became of the source, and what is left for the user to do.
    type Reply = Vec<String>;
}

/// The state of a pod's replication from the external master of a migration.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SourceReport {
    pub master: Option<std::net::SocketAddr>,
    /// How far the pod is behind the source. Absent until it is in sync.
    pub lag_bytes: Option<u64>,
    pub trouble: Option<String>,
}
