//! The parts of the spec that control access: TLS, users, Services, the NetworkPolicy and monitoring.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::duration::DurationText;
use crate::schema::{self, schema_of};

/// The TLS settings of an instance.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TlsSpec {
    /// True makes the servers and Sentinels speak only TLS, on their usual ports. It can be switched on while
    /// pods run, but not off. Default: true with a secretName, and else false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,
    /// A Secret of your own with tls.crt, tls.key and ca.crt, such as cert-manager writes. Default: the operator keeps
    /// a CA and a certificate in NAME-tls.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_name: Option<String>,
    /// DNS names and IP addresses that the operator's certificate is for, besides the Services.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extra_names: Option<Vec<String>>,
    /// How long clients have to pick up a new CA before a certificate from it is served. Default: 10m.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rotation_overlap: Option<DurationText>,
}

/// An ACL user.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UserSpec {
    /// The name that the user logs in with: lower-case letters, digits and '-'.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// What the user may do, as ACL rules for keys, channels and commands, such as "~shop:* &shop:* +@all -@dangerous
    /// +info". Administration is never granted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rules: Option<String>,
    /// A Secret of your own that holds the user's password. Default: one is generated into NAME-user-USER.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_name: Option<String>,
    /// The key of the password in that Secret. Default: password.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
}

/// The settings of a Service.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServiceSpec {
    /// ClusterIP, NodePort or LoadBalancer. Default: ClusterIP.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// Annotations of the Service, such as a load balancer reads.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub annotations: Option<BTreeMap<String, String>>,
    /// Labels of the Service, besides the operator's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub labels: Option<BTreeMap<String, String>>,
    /// The networks that a load balancer lets in, such as 10.0.0.0/8. Default: all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub load_balancer_source_ranges: Option<Vec<String>>,
    /// The controller that provides the load balancer. It cannot be changed while the type is LoadBalancer. Default:
    /// the cluster's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub load_balancer_class: Option<String>,
    /// The node port that leads to the Service's first port. Default: Kubernetes chooses one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_port: Option<i32>,
    /// Cluster, or Local to send outside clients only to pods on the node that they reach. Default: Cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external_traffic_policy: Option<String>,
    /// Cluster, or Local to send a pod only to pods on its own node. Default: Cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub internal_traffic_policy: Option<String>,
    /// SingleStack, PreferDualStack or RequireDualStack. Default: SingleStack, or RequireDualStack with two ipFamilies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ip_family_policy: Option<String>,
    /// IPv4, IPv6 or both. The first cannot be changed. Default: the cluster's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ip_families: Option<Vec<String>>,
}

/// Who may connect to the instance's pods.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NetworkPolicySpec {
    /// True keeps out all but the instance's own pods, the operator, and those named here. Default: false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,
    /// Who may reach the servers, Sentinels and HAProxies, as in a NetworkPolicy's from. Default: the namespace's pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clients: Option<Vec<Peer>>,
    /// Who may read metrics, reports and HAProxy's statistics, in the same form. Default: only the operator.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub monitors: Option<Vec<Peer>>,
}

/// A `NetworkPolicyPeer` as raw JSON. Admission validates it, since the CRD's schema does not.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Peer(pub Value);

schema_of!(Peer, schema::any_object);

/// The settings of the PodMonitor.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MonitoringSpec {
    /// True makes a PodMonitor for the Prometheus operator. The agents serve their metrics either way. Default: false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_monitor: Option<bool>,
    /// Labels of the PodMonitor, by which a Prometheus selects it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub labels: Option<BTreeMap<String, String>>,
}

/// The Services for clients outside Kubernetes: NAME-external, NAME-sentinel-external, and POD-external for each data
/// pod that clients are sent on to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExternalAccessSpec {
    /// NodePort or LoadBalancer. Default: NodePort.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// The name or address that clients are given. {service} stands for the name of each Service. Default: the load
    /// balancer's, or that of the pod's node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// The node port of NAME-external. The other Services get the ports after it. Default: Kubernetes chooses each.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_node_port: Option<i32>,
    /// Annotations of each Service. In a value, {service} stands for its name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub annotations: Option<BTreeMap<String, String>>,
    /// Labels of each Service, besides the operator's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub labels: Option<BTreeMap<String, String>>,
    /// The networks that the load balancers let in, such as 10.0.0.0/8. Default: all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub load_balancer_source_ranges: Option<Vec<String>>,
    /// The controller that provides the load balancers. It cannot be changed while the type is LoadBalancer. Default:
    /// the cluster's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub load_balancer_class: Option<String>,
    /// Cluster, or Local to send clients only to pods on the node that they reach. Default: Cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external_traffic_policy: Option<String>,
}
