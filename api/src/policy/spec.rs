//! The spec and the status of a `RedisopPolicy`. Doc comments here are what `kubectl explain` prints.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, LabelSelector};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::cluster::RedisClusterSpec;
use crate::nfs::AccessSpec;
use crate::quantity::QuantityText;
use crate::redis::RedisSpec;

/// Defaults, limits and rules, and the resources that get them.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "redisop.dev",
    version = "v1alpha1",
    kind = "RedisopPolicy",
    plural = "redisoppolicies",
    category = "redisop",
    doc = "Defaults, limits and rules for redisop's resources, applied at admission. It never changes an existing resource.",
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
    /// The resources that the policy applies to, by their own labels. Default: all in those namespaces.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object_selector: Option<LabelSelector>,
    /// Where policies give the same field a default, the higher priority wins, and then the name that sorts first.
    /// Default: 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<i32>,
    /// Values for the fields that a new resource leaves out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub defaults: Option<DefaultsSpec>,
    /// The limits that a Redis or a RedisCluster must meet. Those of every policy that selects it apply.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limits: Option<LimitsSpec>,
    /// Conditions in CEL that a resource must meet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rules: Option<Vec<RuleSpec>>,
    /// The resources that may break limits or rules of this policy for a time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exceptions: Option<Vec<ExceptionSpec>>,
    /// Deny refuses a resource that breaks a limit or a rule, and Warn accepts it with a warning. Default: Deny.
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

/// A condition that a resource must meet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RuleSpec {
    /// The name by which messages and exceptions refer to the rule. Required.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The kinds that the rule applies to. Default: Redis, RedisCluster and NFSServer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kinds: Option<Vec<String>>,
    /// A CEL expression over object (with its defaults), oldObject and namespaceObject, which must be true. Required.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expression: Option<String>,
    /// What to tell the author of a resource that breaks the rule. Default: the expression.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The field that the error points at, such as spec.config. Default: spec.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
}

/// Leave to break limits or rules of the policy until a certain time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ExceptionSpec {
    /// The namespace of the resources. Required.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// The name of the resource. Default: all in the namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The names of rules, or of limits such as minReplicas. Default: all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rules: Option<Vec<String>>,
    /// Why the exception is needed. Required.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// When the exception expires, such as 2027-03-01T00:00:00Z. A date alone means its start in UTC. Required.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<String>,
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

/// A field of an existing resource that breaks a limit or a rule.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Violation {
    /// The namespace of the resource.
    pub namespace: String,
    /// The name of the resource.
    pub name: String,
    /// The kind of the resource.
    pub kind: String,
    /// The field that breaks the limit or the rule.
    pub field: String,
    /// The limit or the rule, and how to meet it.
    pub message: String,
    /// The name of the limit or the rule.
    #[serde(default)]
    pub rule: String,
}
