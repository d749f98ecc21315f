//! The status of a `RedisCluster`: what the controller last saw. Nothing here changes while the cluster is healthy.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::redis::CommonStatus;

/// The observed state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RedisClusterStatus {
    #[serde(flatten)]
    pub common: CommonStatus,
    #[serde(flatten)]
    pub sharding: ShardingStatus,
}

/// The status fields that only a RedisCluster has.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ShardingStatus {
    /// Every shard, those that are being emptied included.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shards: Vec<ShardStatus>,
    /// The number of those shards.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub current_shards: Option<i32>,
    /// The label selector of the masters, one for each shard. An autoscaler reads their metrics.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub master_selector: Option<String>,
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
