//! The work on backups that the controller gives a data pod. It runs beside the agent's loop, and shows in its report.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::backup::{Content, Index};
use crate::request::Request;

/// A pod does one at a time. A new id ends the one before, and the same id again changes nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Transfer {
    pub id: String,
    pub work: Work,
}

/// None names a store: an agent uses only those that its resource names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Work {
    /// Send a snapshot of your server into the folder of this backup.
    Upload { backup: String, file: String },
    /// Make it a backup, and then remove those that are too many.
    Commit { index: Index, keep: u32 },
    /// Remove what there is of one that was not completed.
    Discard { backup: String },
    /// Put your shard's file in place as the data to start from. Without a backup's id, take the latest.
    Fetch { backup: Option<String>, shards: u32, origin: String },
}

impl Request for Transfer {
    const PATH: &'static str = "/transfer";
    const TIMEOUT: Duration = Duration::from_secs(2);
    type Reply = ();
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct TransferReport {
    /// Empty before the first.
    pub id: String,
    pub bytes: u64,
    /// Why it is trying again.
    pub trouble: Option<String>,
    /// Absent while it runs.
    pub outcome: Option<Result<Content, String>>,
}

/// The data folder holds a backup that no server has served yet.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Fetched {
    pub backup: String,
    /// As in [`Work::Fetch`]. It differs for another resource, and for another `spec.restoreFrom`.
    pub origin: String,
}

/// To the first data pod of an instance that follows a source, or to its master: take the source's place.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CutOver {
    /// Open the source again instead, should a try have left it closed.
    pub is_withdrawn: bool,
}

impl Request for CutOver {
    const PATH: &'static str = "/cutover";
    const TIMEOUT: Duration = Duration::from_secs(35);
    /// What became of the source, and what is left for a person to do.
    type Reply = Vec<String>;
}

/// How a pod stands with the master elsewhere that it is to follow.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SourceReport {
    pub master: Option<std::net::SocketAddr>,
    /// How far it is behind. Absent until it is in sync.
    pub lag_bytes: Option<u64>,
    pub trouble: Option<String>,
}
