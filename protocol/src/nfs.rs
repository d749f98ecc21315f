//! What the controller and the agent of an NFS server tell each other.
//!
//! Agents outlive upgrades of the operator, so a field may be added here but never renamed or removed.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::names::InstanceName;
use crate::process::Process;
use crate::request::Request;

/// Each claim is mounted in here, so that no name of one can hide a folder of the image.
pub const EXPORTS_DIR: &str = "/redisop/exports";
pub const RECOVERY_DIR: &str = "/redisop/recovery";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NfsSettings {
    /// A digest of the rest, by which the agent says what it has taken.
    pub revision: String,
    pub instance: InstanceName,
    pub grace: Duration,
    pub exports: Vec<Export>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NfsReport {
    pub server: Process<Serving>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Serving {
    pub in_grace: bool,
    /// By claim. Those that the pod has not mounted are missing.
    pub exports: BTreeMap<String, ExportReport>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ExportReport {
    /// To a request over NFS.
    pub answers: bool,
    /// Why it does not, or what Ganesha has left out of it.
    pub fault: Option<String>,
    /// The kind of its file system, if that is one whose handles follow its device number.
    pub unstable_on: Option<String>,
}

impl ExportReport {
    pub fn is_sound(&self) -> bool {
        self.answers && self.fault.is_none()
    }
}

/// The folder of a provisioned volume.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Directory {
    pub claim: String,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MakeDirectory(pub Directory);

impl Request for MakeDirectory {
    const PATH: &'static str = "/folders/make";
    const TIMEOUT: Duration = Duration::from_secs(5);
    type Reply = ();
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RemoveDirectory(pub Directory);

impl Request for RemoveDirectory {
    const PATH: &'static str = "/folders/remove";
    const TIMEOUT: Duration = Duration::from_secs(5);
    /// Whether it is gone. Until then, the removal goes on by itself.
    type Reply = bool;
}

/// Agents read this, so a field may be added but never renamed or removed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Export {
    pub name: String,
    pub claim: String,
    pub access: Access,
    /// The first that a client is in counts.
    pub groups: Vec<Group>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Group {
    pub clients: Vec<String>,
    pub access: Access,
}

/// In the spellings of a stored spec.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Access {
    pub mode: String,
    pub squash: String,
}

impl Export {
    /// What clients mount.
    pub fn path(&self) -> String {
        format!("/{}", self.claim)
    }
}
