//! The spec. Doc comments here are what `kubectl explain` prints.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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
    doc = "An NFS server that exports claims. This release checks and stores it, and starts no server.",
    status = "NfsServerStatus",
    printcolumn = r#"{"name": "State", "type": "string", "jsonPath": ".status.state"}"#,
    printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct NfsServerSpec {
    /// 1, or 0 to stop the server. Two servers would not share locks. Default: 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,
    /// The claims to export. At least one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub exports: Option<Vec<ExportSpec>>,
    /// Annotations for the server's pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub annotations: Option<BTreeMap<String, String>>,
    /// The service account of the server's pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_account_name: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExportSpec {
    /// A name that no other export of this server has.
    #[serde(default)]
    #[schemars(!default)]
    pub name: String,
    /// The claim, which is served at /CLAIMNAME. Required.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub persistent_volume_claim: Option<ClaimSpec>,
    /// Who may do what.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server: Option<AccessSpec>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClaimSpec {
    /// A claim in the same namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claim_name: Option<String>,
    /// Has no effect, as in Rook. Use accessMode.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read_only: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AccessSpec {
    /// ReadWrite, ReadOnly or None, for clients that are in no group of allowedClients. Default: ReadWrite.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub access_mode: Option<String>,
    /// Whose ids the server makes anonymous: none, rootid, root or all. Default: root.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub squash: Option<String>,
    /// Groups of clients with values of their own. To shut all others out, set accessMode to None.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allowed_clients: Option<Vec<ClientGroupSpec>>,
}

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

/// The observed state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NfsServerStatus {
    /// Initializing, Pending, Running or Error.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<String>,
    /// One word for the cause of the state.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The cause of the state.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// Ready: every export answers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
}
