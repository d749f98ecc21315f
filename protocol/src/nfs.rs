//! What the controller and the agent of an NFS server tell each other.
//!
//! Agents outlive upgrades of the operator, so a field may be added here but never renamed or removed.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::names::InstanceName;
use crate::process::Process;
use crate::request::Request;

/// The directory in which each exported PVC is mounted, so that no PVC's name can hide a directory of the image.
pub const EXPORTS_DIR: &str = "/redisop/exports";
/// The directory in which Ganesha records its clients, so that they can reclaim their locks after a restart.
pub const RECOVERY_DIR: &str = "/redisop/recovery";

/// The settings that the controller hands to the agent of an NFS server.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NfsSettings {
    /// A digest of the other fields, by which the agent reports which settings it has applied.
    pub revision: String,
    pub instance: InstanceName,
    pub grace: Duration,
    pub exports: Vec<Export>,
}

/// The part of a report that only an NFS server's pod has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NfsReport {
    pub server: Process<Serving>,
}

/// The state of a running Ganesha.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Serving {
    pub in_grace: bool,
    /// The exports by PVC name. PVCs that the pod has not mounted are missing.
    pub exports: BTreeMap<String, ExportReport>,
}

/// The health of one export.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ExportReport {
    /// The export answers a request over NFS.
    pub answers: bool,
    /// Why the export does not answer, or what part of its configuration Ganesha has ignored.
    pub fault: Option<String>,
    /// The type of the export's file system, if its NFS handles change with the device number.
    pub unstable_on: Option<String>,
}

impl ExportReport {
    /// Returns true if the export answers and has no fault.
    pub fn is_sound(&self) -> bool {
        self.answers && self.fault.is_none()
    }
}

/// The directory of a provisioned volume, in the exported PVC `claim`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Directory {
    pub claim: String,
    pub name: String,
}

/// Controller to NFS server: create the directory of a volume.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MakeDirectory(pub Directory);

impl Request for MakeDirectory {
    const PATH: &'static str = "/folders/make";
    const TIMEOUT: Duration = Duration::from_secs(5);
    type Reply = ();
}

/// Controller to NFS server: remove the directory of a volume, with its content.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RemoveDirectory(pub Directory);

impl Request for RemoveDirectory {
    const PATH: &'static str = "/folders/remove";
    const TIMEOUT: Duration = Duration::from_secs(5);
    /// True once the directory is gone. Until then, the removal continues in the background.
    type Reply = bool;
}

/// One exported PVC. Agents read this, so a field may be added but never renamed or removed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Export {
    pub name: String,
    pub claim: String,
    pub access: Access,
    /// A client gets the access of the first group that it is in.
    pub groups: Vec<Group>,
}

/// Clients that get another access than the export's default.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Group {
    pub clients: Vec<String>,
    pub access: Access,
}

/// An access mode and a squash setting, spelled as in the resource's spec.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Access {
    pub mode: String,
    pub squash: String,
}

impl Export {
    /// Returns the path that clients mount.
    pub fn path(&self) -> String {
        format!("/{}", self.claim)
    }
}
