//! The spec of an `NFSServer`. Doc comments here are what `kubectl explain` prints.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::NfsServerStatus;
use crate::duration::DurationText;
use crate::redis::{PodTemplate, ResourcesSpec};

/// The desired state.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "redisop.dev",
    version = "v1alpha1",
    kind = "NFSServer",
    root = "NfsServer",
    plural = "nfsservers",
    category = "redisop",
    namespaced,
    doc = "An NFS server that exports PVCs.",
    status = "NfsServerStatus",
    printcolumn = r#"{"name": "State", "type": "string", "jsonPath": ".status.state"}"#,
    printcolumn = r#"{"name": "Address", "type": "string", "jsonPath": ".status.address"}"#,
    printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct NfsServerSpec {
    /// 1, or 0 to stop the server. Two servers would not share locks. Default: 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,
    /// The PersistentVolumeClaims to export. At least one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub exports: Option<Vec<ExportSpec>>,
    /// Annotations for the server's pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub annotations: Option<BTreeMap<String, String>>,
    /// The service account of the server's pod, which gets no token. While it does not exist, the default one is used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_account_name: Option<String>,
    /// An image with ganesha.nfsd and its VFS module. Default: redisop-nfs, from where the operator's image is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// Resources of the nfs container.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<ResourcesSpec>,
    /// A pod template that is merged over the operator's. The container is named nfs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_template: Option<PodTemplate>,
    /// How long clients may reclaim their locks after a restart, from 12s to 270s. A client that is silent for two
    /// thirds of this can lose its locks. Default: 12s.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grace_period: Option<DurationText>,
    /// A PVC of your own for the server's recovery records. Default: NAME-recovery, which is created in the default
    /// storage class.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recovery_claim_name: Option<String>,
}

/// One exported PVC, and who may access it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExportSpec {
    /// A name that no other export of this server has.
    #[serde(default)]
    #[schemars(!default)]
    pub name: String,
    /// The PVC to export, which is served at /CLAIMNAME. Required.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub persistent_volume_claim: Option<ClaimSpec>,
    /// Which clients may access the export, and how.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server: Option<AccessSpec>,
}

/// A reference to a PersistentVolumeClaim.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClaimSpec {
    /// The name of a PVC in the same namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claim_name: Option<String>,
    /// Has no effect, as in Rook. Use accessMode.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read_only: Option<bool>,
}

/// The access rules of an export.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AccessSpec {
    /// ReadWrite, ReadOnly or None, for clients that are in no group of allowedClients. Default: ReadWrite.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub access_mode: Option<String>,
    /// Which user and group IDs the server maps to the anonymous user: none, rootid, root or all. Default: root.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub squash: Option<String>,
    /// Groups of clients with their own accessMode and squash. To shut all other clients out, set accessMode to None.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allowed_clients: Option<Vec<ClientGroupSpec>>,
}

/// A group of clients with its own access rules.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClientGroupSpec {
    /// A name that no other group of this export has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Addresses, networks such as 10.0.0.0/8, host names, patterns such as *.example.com, @netgroups, or all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clients: Option<Vec<String>>,
    /// ReadWrite, ReadOnly or None. Default: the export's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub access_mode: Option<String>,
    /// none, rootid, root or all. Default: the export's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub squash: Option<String>,
}
