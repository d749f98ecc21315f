//! The names, labels and ports that users and other programs rely on.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr};

/// The port on which data pods, HAProxies and gateways serve clients.
pub const REDIS_PORT: u16 = 6379;
/// Where an HAProxy pod takes connections for the replicas.
pub const READ_PORT: u16 = 6380;
/// The port on which Sentinels serve clients and each other.
pub const SENTINEL_PORT: u16 = 26379;
/// Where a Sentinel's pod serves clients that are to be given host names.
pub const SENTINEL_HOSTNAMES_PORT: u16 = 26380;
/// Where a Sentinel's pod serves clients outside Kubernetes.
pub const SENTINEL_EXTERNAL_PORT: u16 = 26381;
/// Where a cluster's pod serves clients outside Kubernetes.
pub const CLUSTER_EXTERNAL_PORT: u16 = 6381;
/// Where a data pod's agent serves the other site.
pub const SITE_PORT: u16 = 6382;
/// The port of HAProxy's statistics.
pub const HAPROXY_STATS_PORT: u16 = 9000;
/// The port on which a cluster's nodes gossip.
pub const CLUSTER_BUS_PORT: u16 = 16379;
/// Where the nodes of a cluster without `spec.tls` take each other's `MIGRATE` and modules' requests, over TLS.
pub const PEER_TLS_PORT: u16 = 16380;
/// The port on which an NFS server serves clients.
pub const NFS_PORT: u16 = 2049;
/// The port of every agent's HTTP server.
pub const AGENT_PORT: u16 = 8379;

/// The path of the agent's binary, in every pod that has one.
pub const AGENT_PATH: &str = "/redisop/bin/agent";

/// Selects the operator's own objects, except for the CRDs and the namespace.
pub const OPERATOR_SELECTOR: &str = "app.kubernetes.io/name=redisop";
/// The namespace in which the operator is installed by default.
pub const OPERATOR_NAMESPACE: &str = "redisop-system";
/// The name of the controller's Deployment.
pub const CONTROLLER_DEPLOYMENT: &str = "redisop-controller";
/// The name of the webhook's Deployment.
pub const WEBHOOK_DEPLOYMENT: &str = "redisop-webhook";
/// The name of the webhook's admission configurations.
pub const WEBHOOK_CONFIGURATION: &str = "redisop";
/// An annotation on the webhook's configurations: when its certificate is valid, as `START/END`. It is for those who
/// may not read the certificate's Secret.
pub const CERTIFICATE_VALIDITY: &str = "redisop.dev/certificate-validity";

/// An annotation with the version of the pod's layout: how it mounts its passwords and certificates.
pub const LAYOUT_ANNOTATION: &str = "redisop.dev/layout";

/// The label with the kind of the resource that an object belongs to.
pub const KIND_LABEL: &str = "redisop.dev/kind";
/// The label with the name of the resource that an object belongs to.
pub const NAME_LABEL: &str = "redisop.dev/name";
/// The label that says whether a data pod is the master or a replica.
pub const ROLE_LABEL: &str = "redisop.dev/role";
/// The label with the number of a pod's shard.
pub const SHARD_LABEL: &str = "redisop.dev/shard";
/// The standard label for an object's [`Component`].
pub const COMPONENT_LABEL: &str = "app.kubernetes.io/component";
/// The standard label for the instance's name.
pub const INSTANCE_LABEL: &str = "app.kubernetes.io/instance";
/// The standard label for the managing tool, which is `redisop`.
pub const MANAGED_BY_LABEL: &str = "app.kubernetes.io/managed-by";

/// One type of pod of an instance.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema, Display, IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Component {
    Redis,
    Sentinel,
    Haproxy,
    Gateway,
}

impl Component {
    /// Every component.
    pub const ALL: [Self; 4] = [Self::Redis, Self::Sentinel, Self::Haproxy, Self::Gateway];

    /// Returns true for HAProxy and the gateway. Their pods have no say in who is the master, and run in a Deployment.
    pub fn is_proxy(self) -> bool {
        matches!(self, Self::Haproxy | Self::Gateway)
    }

    /// The value of the component label, and the name of the container.
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    /// The section of the spec that describes the component.
    pub fn field(self) -> &'static str {
        match self {
            Self::Redis => "spec",
            Self::Sentinel => "spec.sentinel",
            Self::Haproxy => "spec.haproxy",
            Self::Gateway => "spec.gateway",
        }
    }

    /// The ports of the component's server, with their names.
    pub fn ports(self) -> &'static [(&'static str, u16)] {
        match self {
            Self::Redis | Self::Gateway => &[("redis", REDIS_PORT)],
            Self::Sentinel => &[("sentinel", SENTINEL_PORT)],
            Self::Haproxy => &[("redis", REDIS_PORT), ("stats", HAPROXY_STATS_PORT)],
        }
    }

    /// Parses the value of [`COMPONENT_LABEL`].
    pub fn from_label(label: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|component| component.as_str() == label)
    }
}

/// Identifies one `Redis`, `RedisCluster`, `NFSServer` or external StatefulSet, and derives the names of its objects.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct InstanceName {
    pub namespace: String,
    pub name: String,
    #[serde(default, skip_serializing_if = "TargetKind::is_redis")]
    pub kind: TargetKind,
}

impl InstanceName {
    /// Returns the name of a `Redis`. Use [`Self::of_kind`] for another kind.
    pub fn new(namespace: impl Into<String>, name: impl Into<String>) -> Self {
        Self { namespace: namespace.into(), name: name.into(), kind: TargetKind::Redis }
    }

    /// Returns the same namespace and name with another kind.
    pub fn of_kind(self, kind: TargetKind) -> Self {
        Self { kind, ..self }
    }

    /// Returns the name of a component's workload, Service and PDB.
    pub fn of(&self, component: Component) -> String {
        format!("{}-{component}", self.name)
    }

    /// Returns the name of a pod of a component's StatefulSet.
    pub fn pod(&self, component: Component, ordinal: u32) -> String {
        format!("{}-{ordinal}", self.of(component))
    }

    /// Returns the name of a shard's StatefulSet and PDB.
    pub fn shard(&self, shard: u32) -> String {
        format!("{}-shard-{shard}", self.name)
    }

    /// Returns the name of a shard's pod.
    pub fn shard_pod(&self, shard: u32, ordinal: u32) -> String {
        format!("{}-{ordinal}", self.shard(shard))
    }

    /// Parses the shard and the ordinal from the name of a cluster's pod.
    pub fn place(&self, pod: &str) -> Option<(u32, u32)> {
        let (shard, ordinal) = pod.strip_prefix(&self.name)?.strip_prefix("-shard-")?.split_once('-')?;
        shard.parse().ok().zip(ordinal.parse().ok()).filter(|_| !self.kind.is_redis())
    }

    /// Returns the name of the workload and the PDB of one shard, or else of the component.
    pub fn group(&self, component: Component, shard: Option<u32>) -> String {
        shard.map_or_else(|| self.of(component), |shard| self.shard(shard))
    }

    /// Parses the ordinal from a pod's name. Returns `None` unless the pod is of this instance and component.
    pub fn ordinal(&self, component: Component, pod: &str) -> Option<u32> {
        match self.kind {
            TargetKind::Redis => pod.strip_prefix(&self.of(component))?.strip_prefix('-')?.parse().ok(),
            TargetKind::RedisCluster => Some(self.place(pod).filter(|_| component == Component::Redis)?.1),
            TargetKind::NfsServer | TargetKind::StatefulSet => None,
        }
    }

    /// Returns the name of an NFS server's only pod.
    pub fn nfs_pod(&self) -> String {
        format!("{}-0", self.name)
    }

    /// Returns the name of the PVC of a `Redis`'s data pod.
    pub fn claim(&self, ordinal: u32) -> String {
        format!("data-{}", self.pod(Component::Redis, ordinal))
    }

    /// Returns the name of the Service that selects the master.
    pub fn master_service(&self) -> String {
        format!("{}-master", self.name)
    }

    /// Returns the name of the Service through which clients find a cluster.
    pub fn cluster_service(&self) -> String {
        format!("{}-cluster", self.name)
    }

    /// Returns the name of the Service that selects the replicas.
    pub fn replicas_service(&self) -> String {
        format!("{}-replicas", self.name)
    }

    /// Returns the name of the headless Service that lists every Sentinel, ready or not.
    pub fn sentinel_peers_service(&self) -> String {
        format!("{}-sentinel-peers", self.name)
    }

    /// Returns the name of the Service through which clients outside Kubernetes reach the master, or find a cluster.
    pub fn external_service(&self) -> String {
        external_twin(&self.name)
    }

    /// Returns the name of the Service through which the other site reaches this one.
    pub fn site_service(&self) -> String {
        format!("{}-site", self.name)
    }

    /// Returns a Service's name in DNS, without the cluster's domain, which a pod's resolver adds. With
    /// `announce: Hostname`, each data pod has a Service of its own name.
    pub fn dns_name(&self, service: &str) -> String {
        format!("{service}.{}.svc", self.namespace)
    }

    /// Returns the name of the Secret with the default user's generated password.
    pub fn auth_secret(&self) -> String {
        format!("{}-auth", self.name)
    }

    /// Returns the name of the Secret with the internal users' passwords.
    pub fn internal_secret(&self) -> String {
        format!("{}-internal", self.name)
    }

    /// Returns the name of the Secret with the generated password of a user from `spec.users`.
    pub fn user_secret(&self, user: &str) -> String {
        format!("{}-user-{user}", self.name)
    }

    /// Returns the name of the Secret with the instance's own CA and the certificate issued by it.
    pub fn tls_secret(&self) -> String {
        format!("{}-tls", self.name)
    }

    /// Returns the name of the Secret with the bus's CA and certificate, for a cluster without `spec.tls`.
    pub fn bus_secret(&self) -> String {
        format!("{}-cluster-bus", self.name)
    }

    /// Returns the name of the Secret that applications mount to connect.
    pub fn connection_secret(&self) -> String {
        format!("{}-connection", self.name)
    }

    /// Returns the name of the Secret that holds the [`crate::access::Access`] for the agents.
    pub fn access_secret(&self) -> String {
        format!("{}-redisop", self.name)
    }

    /// Returns the name of the ConfigMap that holds the settings for the agents.
    pub fn settings_config_map(&self) -> String {
        format!("{}-redisop", self.name)
    }

    /// Returns the labels that select this instance's objects, and no other's.
    pub fn selector(&self) -> BTreeMap<String, String> {
        BTreeMap::from([(KIND_LABEL.into(), self.kind.to_string()), (NAME_LABEL.into(), self.name.clone())])
    }

    /// Returns the labels that select the objects of one component.
    pub fn component_selector(&self, component: Component) -> BTreeMap<String, String> {
        let mut labels = self.selector();
        labels.insert(COMPONENT_LABEL.into(), component.to_string());
        labels
    }

    /// Returns the labels that select the pods of a component, or of one shard.
    pub fn group_selector(&self, component: Component, shard: Option<u32>) -> BTreeMap<String, String> {
        let mut labels = self.component_selector(component);
        labels.extend(shard.map(|shard| (SHARD_LABEL.into(), shard.to_string())));
        labels
    }

    /// Returns the labels to put on an object: the selector's, and the standard ones.
    pub fn labels(&self, component: Option<Component>) -> BTreeMap<String, String> {
        let mut labels = component.map_or_else(|| self.selector(), |component| self.component_selector(component));
        labels.insert(INSTANCE_LABEL.into(), self.name.clone());
        labels.insert(MANAGED_BY_LABEL.into(), "redisop".into());
        labels
    }

    /// Returns true if an object with these labels belongs to this instance.
    pub fn is_labelled_in(&self, labels: &BTreeMap<String, String>) -> bool {
        self.selector().iter().all(|(key, value)| labels.get(key) == Some(value))
    }
}

impl fmt::Display for InstanceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// Returns the name of the Service through which clients outside Kubernetes reach this pod or Service.
pub fn external_twin(name: &str) -> String {
    format!("{name}-external")
}

/// Formats labels as a selector: `a=b,c=d`.
pub fn selector_text(labels: &BTreeMap<String, String>) -> String {
    labels.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(",")
}

/// Returns true if Kubernetes accepts this as the name of a namespace, a volume or a container.
pub fn is_dns_label(name: &str) -> bool {
    name.len() <= 63 && !name.contains('.') && is_object_name(name)
}

/// Parses one entry of the flag that limits the operator to some namespaces. An empty entry is allowed, for the caller
/// to skip.
pub fn namespace_list_entry(text: &str) -> Result<String, &'static str> {
    let name = Some(text.trim()).filter(|name| name.is_empty() || is_dns_label(name));
    name.map(str::to_owned).ok_or("this is no name of a namespace; write the list like shop,billing")
}

/// Returns true if Kubernetes accepts this as the name of a Secret, a storage class and the like.
pub fn is_object_name(name: &str) -> bool {
    let is_label = |label: &str| {
        !label.is_empty()
            && !label.starts_with('-')
            && !label.ends_with('-')
            && label.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-')
    };
    name.len() <= 253 && name.split('.').all(is_label)
}

/// Returns true if the word has only letters, digits, `-`, `_` and `.`, and so needs no quoting anywhere.
pub fn is_plain_word(word: &str) -> bool {
    (1..=253).contains(&word.len()) && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

/// A kind of resource that the operator manages.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    EnumString,
    IntoStaticStr,
)]
pub enum TargetKind {
    #[default]
    Redis,
    RedisCluster,
    #[serde(rename = "NFSServer")]
    #[strum(serialize = "NFSServer")]
    NfsServer,
    StatefulSet,
}

impl TargetKind {
    /// Every kind.
    pub const ALL: [Self; 4] = [Self::Redis, Self::RedisCluster, Self::NfsServer, Self::StatefulSet];
    /// The kinds that run Redis or Valkey.
    pub const DATABASES: [Self; 2] = [Self::Redis, Self::RedisCluster];

    /// Returns true for `Redis` only, not for `RedisCluster`.
    pub fn is_redis(&self) -> bool {
        *self == Self::Redis
    }

    /// Returns the kind as Kubernetes spells it.
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}
