//! The status of a `Redis`, and the part of it that a `RedisCluster` has too: what the controller last saw.
//! Nothing here changes while the instance is healthy.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use redisop_protocol::history::MasterChange;
use redisop_protocol::site::SiteRole;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::problem::Problem;

/// The type of the condition that is true while everything is as specified.
pub const READY: &str = "Ready";
/// The type of the condition that is true while there is a master, or while a cluster serves every slot.
pub const AVAILABLE: &str = "Available";
/// The type of the condition that is true while pods must be replaced or a master must move.
pub const ROLLOUT_PENDING: &str = "RolloutPending";
/// The type of the condition that is true while no backup has failed or been missed.
pub const BACKED_UP: &str = "BackedUp";

/// The observed state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RedisStatus {
    #[serde(flatten)]
    pub common: CommonStatus,
    /// The pod that accepts writes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub master: Option<String>,
    /// A counter that rises with every change of master, at either site.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub epoch: Option<i64>,
    /// The number of Sentinels that are ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_sentinels: Option<i32>,
    /// This site's part, with spec.peerSite.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub site: Option<SiteStanding>,
}

/// The role of one of two sites.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SiteStanding {
    /// Primary or Standby.
    pub role: SiteRole,
    /// A counter that rises whenever the sites change roles.
    pub term: i64,
    /// The address of the Service NAME-site, for the other site's spec.peerSite.address.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
}

/// The status fields that a Redis and a RedisCluster share.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CommonStatus {
    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready: everything is as specified. Available: there is a master, or every slot of a cluster is served.
    /// RolloutPending: pods must be replaced, or a master must move. BackedUp, with spec.backup: no backup has failed
    /// or was missed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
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
    /// The number of data pods that exist.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,
    /// The number of data pods that are ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_replicas: Option<i32>,
    /// The label selector of the data pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<String>,
    /// Where clients outside Kubernetes connect, with spec.externalAccess.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external: Option<ExternalStatus>,
    /// The state of the backups.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backup: Option<BackupStatus>,
    /// The progress of the restore (spec.restoreFrom) or the migration (spec.replicaOf).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arrival: Option<ArrivalStatus>,
    /// What is wrong or what the controller is waiting for, most urgent first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<Problem>,
    /// The last 50 changes of master, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<MasterChange>,
    /// When this status last changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub updated_at: Option<Time>,
}

/// The addresses for clients outside Kubernetes, each as HOST:PORT. One that a Service has yet to get is absent.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ExternalStatus {
    /// The master, or any node of a cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
    /// The Sentinels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sentinel: Option<String>,
    /// Each data pod that Sentinels or nodes send clients on to, by its name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub pods: BTreeMap<String, String>,
}

/// A rollout's attempts to make a master hand over.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HandoverTries {
    /// The epoch of the master that was asked to hand over.
    pub epoch: i64,
    /// How many times the master was asked.
    pub count: i32,
    /// When the master was last asked.
    pub last: Time,
    /// Why the last attempt failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
}

/// A pod that the controller has moved off a retiring node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct MovedPod {
    /// The name of the pod.
    pub name: String,
    /// The UID that the pod had before the move.
    pub uid: String,
    /// A digest of the nodes that were not retiring. A failed move is tried again once they change.
    pub nodes: String,
}

impl CommonStatus {
    /// Returns the condition whose type is `kind`.
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == kind)
    }

    /// Returns true if the condition whose type is `kind` is true.
    pub fn is(&self, kind: &str) -> bool {
        self.condition(kind).is_some_and(|condition| condition.status == "True")
    }
}

/// The values from the last valid spec that later edits are checked against.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Accepted {
    /// The image of the data pods.
    pub image: String,
    /// The name under which clients ask the Sentinels for the master.
    pub master_name: String,
    /// The size that the PVCs have been given. Absent without storage.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage_size: Option<String>,
    /// The storage class of the PVCs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage_class_name: Option<String>,
    /// Whether the spec asks for any pod.
    #[serde(default)]
    pub running: bool,
    /// Whether TLS is on.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub tls: bool,
    /// Whether the spec has storage, and a data pod still runs without its PVC.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub adding_storage: bool,
    /// The role in which this site began. Absent without another site.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub starts_as: Option<SiteRole>,
    /// The pods that each shard of a cluster has while it runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pods_per_shard: Option<u32>,
}

/// The progress of a restore or a migration.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ArrivalStatus {
    /// A restore is Fetching, Loading and then Restored. A migration is Following, CuttingOver and then CutOver.
    pub phase: ArrivalPhase,
    /// What was restored, or what happened to the source of the migration.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

/// The phase of a restore or a migration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ArrivalPhase {
    Fetching,
    Loading,
    Restored,
    Following,
    CuttingOver,
    CutOver,
}

/// The state of an instance's backups.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BackupStatus {
    /// The latest complete backup.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last: Option<BackupRecord>,
    /// The latest attempt, if it failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<BackupFailure>,
    /// The schedule in effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedule: Option<String>,
    /// When that schedule took effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scheduled_since: Option<Time>,
    /// When the schedule last started a backup.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_scheduled: Option<Time>,
}

/// A complete backup.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BackupRecord {
    /// The directory of the backup, in the form that spec.restoreFrom.url takes.
    pub url: String,
    /// When the backup began. It holds every write that had reached the replicas by then.
    pub time: Time,
    /// The total size of the backup's files.
    pub bytes: i64,
}

/// A failed backup.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BackupFailure {
    /// When the backup failed.
    pub time: Time,
    /// Why the backup failed.
    pub message: String,
}
