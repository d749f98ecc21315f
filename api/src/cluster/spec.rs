//! The spec of a `RedisCluster`. Doc comments here are what `kubectl explain` prints.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::RedisClusterStatus;
use crate::duration::DurationText;
use crate::pdb::PdbSpec;
use crate::redis::{
    AuthSpec, BackupSpec, ConfigValue, ExternalAccessSpec, MonitoringSpec, NetworkPolicySpec, PodTemplate,
    ResourcesSpec, RestoreSpec, ServiceSpec, StorageSpec, TlsSpec, UserSpec,
};

/// The desired state. An empty spec gives three shards of two pods, and a generated password.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "redisop.dev",
    version = "v1alpha1",
    kind = "RedisCluster",
    category = "redisop",
    namespaced,
    doc = "A Redis or Valkey in cluster mode, whose keys are spread over shards.",
    status = "RedisClusterStatus",
    scale(
        spec_replicas_path = ".spec.shards",
        status_replicas_path = ".status.currentShards",
        label_selector_path = ".status.masterSelector"
    ),
    printcolumn = r#"{"name": "Ready", "type": "string", "jsonPath": ".status.conditions[?(@.type=='Ready')].status"}"#,
    printcolumn = r#"{"name": "Reason", "type": "string", "jsonPath": ".status.conditions[?(@.type=='Ready')].reason"}"#,
    printcolumn = r#"{"name": "Shards", "type": "integer", "jsonPath": ".spec.shards"}"#,
    printcolumn = r#"{"name": "Replicas", "type": "integer", "jsonPath": ".spec.replicasPerShard"}"#,
    printcolumn = r#"{"name": "Available", "type": "integer", "jsonPath": ".status.readyReplicas"}"#,
    printcolumn = r#"{"name": "To move", "type": "integer", "jsonPath": ".status.slotsToMove"}"#,
    printcolumn = r#"{"name": "Image", "type": "string", "jsonPath": ".spec.image", "priority": 1}"#,
    printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct RedisClusterSpec {
    /// The number of shards. A change moves as few slots as possible, and clients keep working meanwhile. Default: 3.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shards: Option<i32>,
    /// The number of pods in each shard besides its master. Default: 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas_per_shard: Option<i32>,
    /// A stock image of Redis 7.0 or later, or of Valkey. Default: redis:8.8.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// Server settings by name. A value is a scalar, or a list for a repeated setting. Settings that the operator owns
    /// are refused. A change is applied to the running servers, or by a rolling restart if that is not possible.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config: Option<BTreeMap<String, ConfigValue>>,
    /// Resources of the redis container. A memory limit sets maxmemory to 75% of it, unless config sets maxmemory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<ResourcesSpec>,
    /// A PersistentVolumeClaim for each pod. Without a size there is no PVC and no persistence.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage: Option<StorageSpec>,
    /// The password that clients log in with. By default it is generated into the Secret NAME-auth, key password.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub auth: Option<AuthSpec>,
    /// ACL users in addition to the default user that auth configures. Each has its own password.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub users: Option<Vec<UserSpec>>,
    /// TLS for clients and between the pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls: Option<TlsSpec>,
    /// The Service NAME-cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service: Option<ServiceSpec>,
    /// What the nodes give to clients: Address, or Hostname for names that are in the certificate. Default: Address.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub announce: Option<String>,
    /// Services for clients outside Kubernetes, which cannot reach the pods' addresses. It needs a password.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external_access: Option<ExternalAccessSpec>,
    /// A NetworkPolicy for the pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub network_policy: Option<NetworkPolicySpec>,
    /// What Prometheus needs to find the pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub monitoring: Option<MonitoringSpec>,
    /// A pod template that is merged over the operator's. The container is named redis.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_template: Option<PodTemplate>,
    /// The PodDisruptionBudget of each shard. Default: one of its pods at a time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pdb: Option<PdbSpec>,
    /// True stops every pod, and keeps the PVCs and the slots. Default: false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stopped: Option<bool>,
    /// True stops rollouts, resharding and every change to the cluster's objects. Failover and repair continue.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paused: Option<bool>,
    /// Any text, such as a time. Each new value restarts every pod once, one pod at a time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restarted_at: Option<String>,
    /// True allows a forced failover, and actions that drop the last copy of data that is not saved to a PVC. A shard
    /// that has lost every copy then starts again empty, automatically. Default: false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accept_data_loss: Option<bool>,
    /// Where backups are stored, and when they are taken.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backup: Option<BackupSpec>,
    /// A backup that a new resource starts from. It is restored once, and never over existing data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restore_from: Option<RestoreSpec>,
    /// How long a master may be unresponsive before the other masters have it replaced. Default: 5s.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_timeout: Option<DurationText>,
    /// How long the controller tries to repair a shard before it promotes a replica.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repair: Option<RepairSpec>,
    /// If masters are crowded on one node, they hand over to replicas elsewhere once the cluster has been ready for
    /// this long and no failover has been requested. 0 leaves them where they are. Default: 5m.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spread_masters_after: Option<DurationText>,
}

/// How the controller repairs a shard.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RepairSpec {
    /// How many times the controller introduces the Redis nodes to each other. Default: 3.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tries: Option<i32>,
    /// How long the controller waits for each attempt to work. Default: 5s.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval: Option<DurationText>,
}
