//! The parts of a spec that describe the proxies in front of a `Redis`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{PodTemplate, ResourcesSpec, ServiceSpec};
use crate::duration::DurationText;
use crate::pdb::PdbSpec;

/// The optional gateway in front of a Redis.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GatewaySpec {
    /// True runs the gateway behind the Service NAME-gateway, which the connection Secret then names. Default: false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,
    /// The number of gateway pods. Default: 2.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,
    /// How long a request may wait for a master before it gets an error. Default: 10s.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold_timeout: Option<DurationText>,
    /// The most client connections of each gateway pod. Each also counts towards the server's maxclients. Default: 20000.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_connections: Option<i32>,
    /// The Service NAME-gateway.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service: Option<ServiceSpec>,
    /// The PodDisruptionBudget of the gateway pods. Default: one pod at a time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pdb: Option<PdbSpec>,
    /// Resources of the gateway container.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<ResourcesSpec>,
    /// A pod template that is merged over the operator's. The container is named gateway.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_template: Option<PodTemplate>,
}

/// The optional HAProxy in front of a Redis.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HaproxySpec {
    /// True runs HAProxy behind the Service NAME-haproxy. Default: false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,
    /// The number of HAProxy pods. Default: 2.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,
    /// When HAProxy gives up on a connection. A timeout of 0 is replaced by its default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeouts: Option<TimeoutsSpec>,
    /// How often each HAProxy pod confirms its master when nothing changes. Changes reach it at once. Default: 1s.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check_interval: Option<DurationText>,
    /// The most connections from each HAProxy pod to the master. Default: 1024.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_connections: Option<i32>,
    /// A port of the Service, such as 6380, that routes to the replicas, or to the master while none is in sync.
    /// Default: none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read_port: Option<i32>,
    /// The Service NAME-haproxy. Unless it is a ClusterIP, it leaves out the port of the statistics.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service: Option<ServiceSpec>,
    /// The PodDisruptionBudget of the HAProxy pods. Default: one pod at a time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pdb: Option<PdbSpec>,
    /// A stock HAProxy image, 2.6 or later. Default: haproxy:3.2.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// Resources of the haproxy container.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<ResourcesSpec>,
    /// A pod template that is merged over the operator's. The container is named haproxy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_template: Option<PodTemplate>,
}

/// HAProxy's timeouts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TimeoutsSpec {
    /// How long connecting to the master may take. Default: 5s.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connect: Option<DurationText>,
    /// How long a client may be idle. Default: 30s, which closes no established connection.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<DurationText>,
    /// How long the master may be silent. Default: 30s, which closes no established connection.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server: Option<DurationText>,
    /// Replaces client and server on an established connection; 0 means never. Idle subscribers and long BLPOPs count
    /// as idle. Default: the shorter of client and server where you or a policy set them, and otherwise never.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tunnel: Option<DurationText>,
}
