//! What the controller and the agent of an NFS server tell each other.
//!
//! Agents outlive upgrades of the operator, so a field may be added here but never renamed or removed.

use std::collections::BTreeMap;
use std::time::Duration;

use redisop_api::names::InstanceName;
use redisop_api::nfs::Export;
use serde::{Deserialize, Serialize};

use crate::report::Process;
use crate::requests::Request;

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
pub struct Folder {
    pub claim: String,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MakeFolder(pub Folder);

impl Request for MakeFolder {
    const PATH: &'static str = "/folders/make";
    const PATIENCE: Duration = Duration::from_secs(5);
    type Reply = ();
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RemoveFolder(pub Folder);

impl Request for RemoveFolder {
    const PATH: &'static str = "/folders/remove";
    const PATIENCE: Duration = Duration::from_secs(5);
    /// Whether it is gone. Until then, the removal goes on by itself.
    type Reply = bool;
}
