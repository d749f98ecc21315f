//! What the controller last saw. Nothing here changes while an instance is healthy.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Accepted, ArrivalStatus, BackupStatus};
use crate::problem::Problem;

pub const READY: &str = "Ready";
pub const AVAILABLE: &str = "Available";
pub const ROLLOUT_PENDING: &str = "RolloutPending";

/// The observed state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RedisStatus {
    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready: everything is as specified. Available: there is a master. RolloutPending: pods must be
    /// replaced, or the master must move. BackedUp, with spec.backup: no backup has failed or was missed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The pod that accepts writes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub master: Option<String>,
    /// Rises with every change of master.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub epoch: Option<i64>,
    /// The newest server that has led, such as Redis 8.8.0. An image that cannot read its data is refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub led_version: Option<String>,
    /// From the last valid spec, the values that a later one is held against.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accepted: Option<Accepted>,
    /// The last value of spec.restartedAt that has been acted on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restarted_at: Option<String>,
    /// The handover that a rollout has asked for, until the master has changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub handover: Option<HandoverTries>,
    /// The pod that was last taken off a retiring node, until it runs on one that stays.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub moved: Option<MovedPod>,
    /// The number of data pods that exist.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,
    /// The number of data pods that are ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_replicas: Option<i32>,
    /// The number of Sentinels that are ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_sentinels: Option<i32>,
    /// The label selector of the data pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<String>,
    /// How its backups stand.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backup: Option<BackupStatus>,
    /// How far spec.restoreFrom or spec.replicaOf has come.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arrival: Option<ArrivalStatus>,
    /// What is wrong or awaited, most urgent first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<Problem>,
    /// When any of this last changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub updated_at: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HandoverTries {
    /// The epoch of the master that was asked.
    pub epoch: i64,
    /// How often it was asked.
    pub count: i32,
    /// When it was last asked.
    pub last: Time,
    /// Why the last try failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct MovedPod {
    /// Its name.
    pub name: String,
    /// The uid that it had before the move.
    pub uid: String,
    /// A digest of the nodes that were staying. A move that has failed is tried again once they change.
    pub nodes: String,
}

impl RedisStatus {
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == kind)
    }

    pub fn is(&self, kind: &str) -> bool {
        self.condition(kind).is_some_and(|condition| condition.status == "True")
    }
}
