//! The spec of a `Redis`. Doc comments here are what `kubectl explain` prints. Every field is optional and has no
//! default in the schema, because admission decides the defaults.

mod access;
mod data;
mod proxies;
mod site;

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::access::*;
pub use self::data::*;
pub use self::proxies::*;
pub use self::site::*;
use super::RedisStatus;
use crate::duration::DurationText;
use crate::pdb::PdbSpec;
use crate::quantity::QuantityText;
use crate::schema::{self, schema_of};

/// The desired state. An empty spec gives three data pods, three Sentinels and a generated password.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "redisop.dev",
    version = "v1alpha1",
    kind = "Redis",
    plural = "redises",
    category = "redisop",
    namespaced,
    doc = "A replicated Redis or Valkey, watched by Sentinels, with an optional HAProxy or gateway in front.",
    status = "RedisStatus",
    scale(
        spec_replicas_path = ".spec.replicas",
        status_replicas_path = ".status.replicas",
        label_selector_path = ".status.selector"
    ),
    printcolumn = r#"{"name": "Ready", "type": "string", "jsonPath": ".status.conditions[?(@.type=='Ready')].status"}"#,
    printcolumn = r#"{"name": "Reason", "type": "string", "jsonPath": ".status.conditions[?(@.type=='Ready')].reason"}"#,
    printcolumn = r#"{"name": "Master", "type": "string", "jsonPath": ".status.master"}"#,
    printcolumn = r#"{"name": "Desired", "type": "integer", "jsonPath": ".spec.replicas"}"#,
    printcolumn = r#"{"name": "Available", "type": "integer", "jsonPath": ".status.readyReplicas"}"#,
    printcolumn = r#"{"name": "Sentinels", "type": "integer", "jsonPath": ".status.readySentinels"}"#,
    printcolumn = r#"{"name": "Image", "type": "string", "jsonPath": ".spec.image", "priority": 1}"#,
    printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct RedisSpec {
    /// The number of data pods, the master included. 0 stops every pod and keeps the PVCs. Default: 3.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,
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
    /// A PersistentVolumeClaim for each data pod. Without a size there is no PVC and no persistence.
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
    /// The Service NAME-master.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service: Option<ServiceSpec>,
    /// The Service NAME-replicas.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas_service: Option<ServiceSpec>,
    /// What the Sentinels give to clients: Address, or Hostname for names that are in the certificate. Default: Address.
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
    /// The PodDisruptionBudget of the data pods. Default: one pod at a time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pdb: Option<PdbSpec>,
    /// True stops rollouts and every change to the instance's objects. Failover, routing and the renewal of
    /// certificates continue.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paused: Option<bool>,
    /// Any text, such as a time. Each new value restarts every pod but the gateways once, one at a time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restarted_at: Option<String>,
    /// True allows actions that drop the last copy of data that is not saved to a PVC: a full restart, scaling to 0,
    /// and replacing the only pod. It also allows a forced failover. Default: false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accept_data_loss: Option<bool>,
    /// The master refuses writes while fewer replicas than this keep up with it. It must be below replicas. Default: 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_replicas_to_write: Option<i32>,
    /// Where backups are stored, and when they are taken.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backup: Option<BackupSpec>,
    /// A backup that a new resource starts from. It is restored once, and never over existing data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restore_from: Option<RestoreSpec>,
    /// A running master elsewhere to migrate from. A new resource replicates from it until the cutover.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replica_of: Option<ReplicaOfSpec>,
    /// A Redis in another Kubernetes cluster, which is this one's standby or its primary.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peer_site: Option<PeerSiteSpec>,
    /// The Sentinels, which replace a master that stops responding.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sentinel: Option<SentinelSpec>,
    /// An HAProxy that always routes to the master, for clients that do not support Sentinel.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub haproxy: Option<HaproxySpec>,
    /// A proxy that keeps its clients' connections through a failover, a restart, an upgrade and a drain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gateway: Option<GatewaySpec>,
}

/// The value of a server setting: a scalar, or a list for a repeated setting.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ConfigValue(pub Value);

schema_of!(ConfigValue, schema::any);

/// A user's pod template as raw JSON. Admission validates it, since the CRD's schema does not.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct PodTemplate(pub Value);

schema_of!(PodTemplate, schema::any_object);

/// The resource requests and limits of a container.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ResourcesSpec {
    /// What the container is guaranteed, such as cpu: 250m or memory: 1Gi.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requests: Option<BTreeMap<String, QuantityText>>,
    /// The most that the container may use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limits: Option<BTreeMap<String, QuantityText>>,
}

/// The PVC of each data pod.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StorageSpec {
    /// The size of each PVC, such as 10Gi. With it, the server keeps an append-only file that is synced each second,
    /// and snapshots. It can be set for a running instance, and raised if the storage class allows that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<QuantityText>,
    /// The storage class of the PVCs. Default: the cluster's. It cannot be changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage_class_name: Option<String>,
    /// Labels of each PVC, besides the operator's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub labels: Option<BTreeMap<String, String>>,
    /// Annotations of each PVC, such as a backup tool reads.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub annotations: Option<BTreeMap<String, String>>,
}

/// The password of the default user.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AuthSpec {
    /// False lets clients in without a password. Default: true.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,
    /// A Secret of your own, in the same namespace, that holds the password.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_name: Option<String>,
    /// The key of the password in that Secret. Default: password.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// How long the old password keeps working after its Secret gets a new one. It also applies to spec.users. Default:
    /// 10m.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rotation_overlap: Option<DurationText>,
}

/// The Sentinels of a Redis.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SentinelSpec {
    /// The number of Sentinels. Default: 3, or 0 for a lone data pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,
    /// How many Sentinels must agree that the master is down, from 1 to their number. Default: a majority.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quorum: Option<i32>,
    /// The name under which clients ask for the master. It cannot be changed. Default: redismaster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub master_name: Option<String>,
    /// How long the master may be unresponsive before it is replaced. Below 2s, a healthy new master can be replaced
    /// too. Default: 2s.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub down_after: Option<DurationText>,
    /// How long a step of the Sentinels' failover may take. A failed one is repeated after twice this. Default: 3s.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failover_timeout: Option<DurationText>,
    /// How many replicas the Sentinels point at a new master at a time. Default: 2.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parallel_syncs: Option<i32>,
    /// Whether clients need the password for Sentinel too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub auth: Option<SentinelAuthSpec>,
    /// The Service NAME-sentinel.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service: Option<ServiceSpec>,
    /// The PodDisruptionBudget of the Sentinels. It is refused if it can leave fewer than a failover needs: the quorum,
    /// and a majority. Default: one pod at a time, where that leaves enough.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pdb: Option<PdbSpec>,
    /// The image of the Sentinels. Default: that of the data pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// Resources of the sentinel container.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<ResourcesSpec>,
    /// A pod template that is merged over the operator's. The container is named sentinel.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_template: Option<PodTemplate>,
}

/// Authentication of clients to the Sentinels.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SentinelAuthSpec {
    /// False lets clients discover the master, and no more, without a password. Default: true.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,
}
