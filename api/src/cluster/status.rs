//! The status of a `RedisCluster`: what the controller last saw. Nothing here changes while the cluster is healthy.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, MicroTime, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::RedisCluster;
use crate::problem::Problem;
use crate::redis::{Accepted, ArrivalStatus, BackupStatus, HandoverTries, MovedPod, Redis, RedisSpec, RedisStatus};

/// The observed state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RedisClusterStatus {
    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready: everything is as specified. Available: every slot is served. RolloutPending: pods must be
    /// replaced, or a master must move. BackedUp, with spec.backup: no backup has failed or was missed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    #[serde(flatten)]
    pub sharding: ShardingStatus,
    /// The newest server version that has been a master, such as Redis 8.8.0. An image that cannot read its data is
    /// refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub led_version: Option<String>,
    /// The values from the last valid spec that later edits are checked against.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accepted: Option<Accepted>,
    /// The last value of spec.restartedAt that has been acted on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restarted_at: Option<String>,
    /// The handover that a rollout has asked for, until the master has changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub handover: Option<HandoverTries>,
    /// The pod that was last moved off a retiring node, until it runs on a node that is not retiring.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub moved: Option<MovedPod>,
    /// The number of pods that exist.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,
    /// The number of pods that are ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_replicas: Option<i32>,
    /// The label selector of the pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<String>,
    /// The state of the backups.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backup: Option<BackupStatus>,
    /// The progress of the restore (spec.restoreFrom) or the migration (spec.replicaOf).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arrival: Option<ArrivalStatus>,
    /// What is wrong or what the controller is waiting for, most urgent first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<Problem>,
    /// When this status last changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub updated_at: Option<Time>,
}

/// The status fields that only a RedisCluster has.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ShardingStatus {
    /// Every shard, those that are being emptied included.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shards: Vec<ShardStatus>,
    /// While resharding, how many slots are left to move.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i32>")]
    pub slots_to_move: Option<u32>,
    /// The fewest shards that the data would fit in. A scale-in to fewer is refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i32>")]
    pub fewest_shards: Option<u32>,
}

/// The state of one shard.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ShardStatus {
    /// The number of the shard.
    #[schemars(with = "i32")]
    pub shard: u32,
    /// The pod that accepts the shard's writes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub master: Option<String>,
    /// The shard's hash slots, such as 0-99,200-299.
    #[serde(default)]
    pub slots: String,
    /// The attempts to repair the shard, until one has worked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repair: Option<RepairTries>,
}

/// The controller's attempts to repair a shard.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RepairTries {
    /// The number of attempts so far.
    #[schemars(with = "i32")]
    pub count: u32,
    /// The time of the last attempt.
    pub last: MicroTime,
}

impl RedisClusterStatus {
    /// Returns the fields that this status shares with the status of a `Redis`.
    pub fn common(&self) -> RedisStatus {
        serde_json::from_value(json!(self)).unwrap_or_default()
    }

    /// Combines the fields shared with a `Redis` and those that only a cluster has.
    pub fn new(common: &RedisStatus, sharding: ShardingStatus) -> Self {
        Self { sharding, ..serde_json::from_value(json!(common)).unwrap_or_default() }
    }
}

impl RedisCluster {
    /// Returns a `Redis` with this cluster's metadata and shared status fields, for code that serves both kinds. Its
    /// spec is empty.
    pub fn as_redis(&self) -> Redis {
        let status = self.status.as_ref().map(RedisClusterStatus::common);
        Redis { metadata: self.metadata.clone(), spec: RedisSpec::default(), status }
    }
}
