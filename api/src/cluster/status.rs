//! What the controller last saw. Nothing here changes while a cluster is healthy.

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
    /// The number of pods that exist.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,
    /// The number of pods that are ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_replicas: Option<i32>,
    /// The label selector of the pods.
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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ShardStatus {
    /// Its number.
    #[schemars(with = "i32")]
    pub shard: u32,
    /// The pod that accepts its writes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub master: Option<String>,
    /// Its slots, such as 0-99,200-299.
    #[serde(default)]
    pub slots: String,
    /// The tries to repair it, until one has worked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repair: Option<RepairTries>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RepairTries {
    /// How many there have been.
    #[schemars(with = "i32")]
    pub count: u32,
    /// When the last one was.
    pub last: MicroTime,
}

impl RedisClusterStatus {
    /// The fields that it has in common with the status of a `Redis`.
    pub fn common(&self) -> RedisStatus {
        serde_json::from_value(json!(self)).unwrap_or_default()
    }

    pub fn new(common: &RedisStatus, sharding: ShardingStatus) -> Self {
        Self { sharding, ..serde_json::from_value(json!(common)).unwrap_or_default() }
    }
}

impl RedisCluster {
    /// Its metadata and the common part of its status, for code that serves both kinds. The spec is empty.
    pub fn as_redis(&self) -> Redis {
        let status = self.status.as_ref().map(RedisClusterStatus::common);
        Redis { metadata: self.metadata.clone(), spec: RedisSpec::default(), status }
    }
}
