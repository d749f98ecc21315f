//! The spec and the status of a `RedisopPolicy`. Doc comments here are what `kubectl explain` prints.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, LabelSelector};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::cluster::RedisClusterSpec;
use crate::nfs::AccessSpec;
use crate::quantity::QuantityText;
use crate::redis::RedisSpec;

/// Defaults and limits, and the namespaces that get them.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "redisop.dev",
    version = "v1alpha1",
    kind = "RedisopPolicy",
    plural = "redisoppolicies",
    category = "redisop",
    doc = "Defaults and limits for redisop's resources, applied at admission. It never changes an existing resource.",
    status = "PolicyStatus",
    printcolumn = r#"{"name": "Ready", "type": "string", "jsonPath": ".status.conditions[?(@.type=='Ready')].status"}"#,
    printcolumn = r#"{"name": "Priority", "type": "integer", "jsonPath": ".spec.priority"}"#,
    printcolumn = r#"{"name": "Enforcement", "type": "string", "jsonPath": ".spec.enforcement"}"#,
    printcolumn = r#"{"name": "Violating", "type": "integer", "jsonPath": ".status.violatingResources"}"#,
    printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct RedisopPolicySpec {
    /// The namespaces that the policy applies to, by their labels. Default: all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace_selector: Option<LabelSelector>,
    /// Where policies give the same field a default, the higher priority wins, and then the name that sorts first.
    /// Default: 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<i32>,
    /// Values for the fields that a new resource leaves out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub defaults: Option<DefaultsSpec>,
    /// The limits that a Redis or a RedisCluster must meet. Those of every policy that selects its namespace apply.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limits: Option<LimitsSpec>,
    /// Deny refuses a resource that breaks a limit, and Warn accepts it with a warning. Default: Deny.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enforcement: Option<String>,
}

/// The defaults that a policy gives, by kind of resource.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DefaultsSpec {
    /// Part of the spec of a Redis. A list, a pdb and auth each count as one value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub redis: Option<RedisSpec>,
    /// Part of the spec of a RedisCluster. A list, a pdb and auth each count as one value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub redis_cluster: Option<RedisClusterSpec>,
    /// Part of an export of an NFSServer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nfs_export: Option<ExportDefaultsSpec>,
}

/// Defaults for each export of an NFSServer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ExportDefaultsSpec {
    /// Which clients may access the export, and how.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server: Option<AccessSpec>,
}

/// The limits that a policy enforces.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LimitsSpec {
    /// The minimum number of data pods, or of pods in each shard.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_replicas: Option<i32>,
    /// The highest memory limit of any container. The data pods must have a limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_memory: Option<QuantityText>,
    /// The largest size of a PVC.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_storage: Option<QuantityText>,
    /// Every container's image must match one of these patterns. * stands for any text, and a name without a tag allows
    /// every tag.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allowed_images: Option<Vec<String>>,
    /// What must be switched on: auth, tls, storage.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub require: Option<Vec<String>>,
}

/// The existing resources that break the policy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PolicyStatus {
    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready: the whole policy is valid and in force. Compliant: no existing resource breaks it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// How many resources break the policy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub violating_resources: Option<i32>,
    /// The first 100 violations, by namespace and name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub violations: Vec<Violation>,
}

/// A field of an existing resource that breaks a limit.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Violation {
    /// The namespace of the resource.
    pub namespace: String,
    /// The name of the resource.
    pub name: String,
    /// The kind of the resource.
    pub kind: String,
    /// The field that breaks a limit.
    pub field: String,
    /// The limit, and how to meet it.
    pub message: String,
}
