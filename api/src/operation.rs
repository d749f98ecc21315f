//! `RedisopOperation`: a request that is run once. The schema and CEL alone check it, so that a failover
//! works while the webhook is down.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::duration::{DurationText, NotADuration};

const START_WITHIN: Duration = Duration::from_secs(300);

/// What to do, and to which resource. It cannot be changed.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[kube(
    group = "redisop.dev",
    version = "v1alpha1",
    kind = "RedisopOperation",
    shortname = "rop",
    category = "redisop",
    namespaced,
    derive = "PartialEq",
    doc = "A request to the controller, such as a failover. It is run once.",
    status = "OperationStatus",
    printcolumn = r#"{"name": "Target", "type": "string", "jsonPath": ".spec.target.name"}"#,
    printcolumn = r#"{"name": "Phase", "type": "string", "jsonPath": ".status.phase"}"#,
    printcolumn = r#"{"name": "Message", "type": "string", "jsonPath": ".status.message"}"#,
    printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#
)]
#[x_kube(
    validation = Rule::new("self == oldSelf").message("an operation cannot be changed; create another one"),
    validation = Rule::new("has(self.failover)").message("there is nothing to do; add failover: {}")
)]
#[serde(rename_all = "camelCase")]
pub struct RedisopOperationSpec {
    /// The resource to act on, in the same namespace.
    pub target: Target,
    /// Hands the master's role to a replica without losing an acknowledged write.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failover: Option<Failover>,
    /// A failover that has not started this long after its creation fails. Default: 5m.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[x_kube(validation = Rule::new(
        "type(self) == int ? self > 0 : self.matches('^([0-9]+|([0-9]+([.][0-9]+)?(ms|s|m|h))+)$')"
    ).message("this is not a duration; write it like 30s, 1m30s, or as a number of seconds"))]
    pub start_within: Option<DurationText>,
}

impl RedisopOperationSpec {
    pub fn start_within(&self) -> Result<Duration, NotADuration> {
        self.start_within.as_ref().map_or(Ok(START_WITHIN), DurationText::parse)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Target {
    /// The kind of the resource.
    pub kind: TargetKind,
    /// The name of the resource.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TargetKind {
    Redis,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Failover {
    /// The pod that is to lead. Default: the replica with the least lag.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub to: Option<String>,
}

/// How far the operation has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OperationStatus {
    /// Pending, Running, Succeeded, Failed or Cancelled.
    pub phase: Phase,
    /// The outcome, or what is awaited.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The pod that led when the operation started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// The epoch in which it led. The handover is valid in that epoch only, so it cannot happen twice.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from_epoch: Option<i64>,
    /// The pod that took over.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<String>,
    /// The steps that were taken, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<Step>,
    /// When the operation started to run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Time>,
    /// When the operation ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Time>,
    /// Ready is true once the operation has succeeded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    #[default]
    Pending,
    Running,
    Succeeded,
    Failed,
    Cancelled,
}

impl Phase {
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Pending | Self::Running)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    /// What was done.
    pub description: String,
    /// How long it took.
    pub milliseconds: f64,
}

impl RedisopOperation {
    pub fn phase(&self) -> Phase {
        self.status.as_ref().map(|status| status.phase).unwrap_or_default()
    }
}
