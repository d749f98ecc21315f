//! The names, labels and ports that users and other programs rely on.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const REDIS_PORT: u16 = 6379;
/// Where an HAProxy pod takes connections for the replicas.
pub const READ_PORT: u16 = 6380;
pub const SENTINEL_PORT: u16 = 26379;
pub const HAPROXY_STATS_PORT: u16 = 9000;
pub const CLUSTER_BUS_PORT: u16 = 16379;
/// Where the nodes of a cluster without `spec.tls` take each other's `MIGRATE` and modules' requests, over TLS.
pub const PEER_TLS_PORT: u16 = 16380;
pub const NFS_PORT: u16 = 2049;
pub const AGENT_PORT: u16 = 8379;

/// Where the agent is, in every pod that has one.
pub const AGENT_PATH: &str = "/redisop/bin/agent";

/// Picks out the operator's own objects, but for the definitions and the namespace.
pub const OPERATOR_SELECTOR: &str = "app.kubernetes.io/name=redisop";
pub const OPERATOR_NAMESPACE: &str = "redisop-system";
pub const CONTROLLER_DEPLOYMENT: &str = "redisop-controller";
pub const WEBHOOK_DEPLOYMENT: &str = "redisop-webhook";
pub const WEBHOOK_CONFIGURATION: &str = "redisop";
/// On the webhook's configurations, as `START/END`, for those who may not read its Secret.
pub const CERTIFICATE_VALIDITY: &str = "redisop.dev/certificate-validity";

/// On a pod that takes its passwords and certificates as the controller hands them out.
pub const LAYOUT_ANNOTATION: &str = "redisop.dev/layout";

pub const KIND_LABEL: &str = "redisop.dev/kind";
pub const NAME_LABEL: &str = "redisop.dev/name";
pub const ROLE_LABEL: &str = "redisop.dev/role";
pub const SHARD_LABEL: &str = "redisop.dev/shard";
pub const COMPONENT_LABEL: &str = "app.kubernetes.io/component";
pub const INSTANCE_LABEL: &str = "app.kubernetes.io/instance";
pub const MANAGED_BY_LABEL: &str = "app.kubernetes.io/managed-by";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Component {
    Redis,
    Sentinel,
    Haproxy,
}

impl Component {
    pub const ALL: [Self; 3] = [Self::Redis, Self::Sentinel, Self::Haproxy];

    /// The value of the component label, and the name of the container.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Redis => "redis",
            Self::Sentinel => "sentinel",
            Self::Haproxy => "haproxy",
        }
    }

    /// The section of the spec that describes the component.
    pub fn field(self) -> &'static str {
        match self {
            Self::Redis => "spec",
            Self::Sentinel => "spec.sentinel",
            Self::Haproxy => "spec.haproxy",
        }
    }

    /// The ports of the component's server, with their names.
    pub fn ports(self) -> &'static [(&'static str, u16)] {
        match self {
            Self::Redis => &[("redis", REDIS_PORT)],
            Self::Sentinel => &[("sentinel", SENTINEL_PORT)],
            Self::Haproxy => &[("redis", REDIS_PORT), ("stats", HAPROXY_STATS_PORT)],
        }
    }

    pub fn from_label(label: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|component| component.as_str() == label)
    }
}

impl fmt::Display for Component {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// One `Redis`, `RedisCluster`, `NFSServer` or StatefulSet that has opted in, and what is named after it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct InstanceName {
    pub namespace: String,
    pub name: String,
    #[serde(default, skip_serializing_if = "TargetKind::is_redis")]
    pub kind: TargetKind,
}

impl InstanceName {
    pub fn new(namespace: impl Into<String>, name: impl Into<String>) -> Self {
        Self { namespace: namespace.into(), name: name.into(), kind: TargetKind::Redis }
    }

    pub fn of_kind(self, kind: TargetKind) -> Self {
        Self { kind, ..self }
    }

    /// The name of a component's workload, Service and budget.
    pub fn of(&self, component: Component) -> String {
        format!("{}-{component}", self.name)
    }

    pub fn pod(&self, component: Component, ordinal: u32) -> String {
        format!("{}-{ordinal}", self.of(component))
    }

    /// The name of a shard's StatefulSet and budget.
    pub fn shard(&self, shard: u32) -> String {
        format!("{}-shard-{shard}", self.name)
    }

    pub fn shard_pod(&self, shard: u32, ordinal: u32) -> String {
        format!("{}-{ordinal}", self.shard(shard))
    }

    /// The shard and the ordinal in the name of a cluster's pod.
    pub fn place(&self, pod: &str) -> Option<(u32, u32)> {
        let (shard, ordinal) = pod.strip_prefix(&self.name)?.strip_prefix("-shard-")?.split_once('-')?;
        shard.parse().ok().zip(ordinal.parse().ok()).filter(|_| !self.kind.is_redis())
    }

    /// The name of the workload and the budget of the pods of a component, or of one shard.
    pub fn group(&self, component: Component, shard: Option<u32>) -> String {
        shard.map_or_else(|| self.of(component), |shard| self.shard(shard))
    }

    /// The ordinal in the name of a StatefulSet's pod.
    pub fn ordinal(&self, component: Component, pod: &str) -> Option<u32> {
        match self.kind {
            TargetKind::Redis => pod.strip_prefix(&self.of(component))?.strip_prefix('-')?.parse().ok(),
            TargetKind::RedisCluster => Some(self.place(pod).filter(|_| component == Component::Redis)?.1),
            TargetKind::NfsServer | TargetKind::StatefulSet => None,
        }
    }

    /// The one pod of an NFS server.
    pub fn nfs_pod(&self) -> String {
        format!("{}-0", self.name)
    }

    pub fn claim(&self, ordinal: u32) -> String {
        format!("data-{}", self.pod(Component::Redis, ordinal))
    }

    pub fn master_service(&self) -> String {
        format!("{}-master", self.name)
    }

    pub fn cluster_service(&self) -> String {
        format!("{}-cluster", self.name)
    }

    pub fn replicas_service(&self) -> String {
        format!("{}-replicas", self.name)
    }

    /// The headless Service that lists every Sentinel, ready or not.
    pub fn sentinel_peers_service(&self) -> String {
        format!("{}-sentinel-peers", self.name)
    }

    pub fn auth_secret(&self) -> String {
        format!("{}-auth", self.name)
    }

    pub fn internal_secret(&self) -> String {
        format!("{}-internal", self.name)
    }

    pub fn user_secret(&self, user: &str) -> String {
        format!("{}-user-{user}", self.name)
    }

    /// Our own CA, and the certificate from it.
    pub fn tls_secret(&self) -> String {
        format!("{}-tls", self.name)
    }

    /// The CA and the certificate of the cluster bus, for a cluster without `spec.tls`.
    pub fn bus_secret(&self) -> String {
        format!("{}-cluster-bus", self.name)
    }

    /// What applications mount.
    pub fn connection_secret(&self) -> String {
        format!("{}-connection", self.name)
    }

    /// What the agents are to put in effect of all the other Secrets.
    pub fn access_secret(&self) -> String {
        format!("{}-redisop", self.name)
    }

    pub fn settings_config_map(&self) -> String {
        format!("{}-redisop", self.name)
    }

    /// The labels that pick out this instance's objects, and no other's.
    pub fn selector(&self) -> BTreeMap<String, String> {
        BTreeMap::from([(KIND_LABEL.into(), self.kind.to_string()), (NAME_LABEL.into(), self.name.clone())])
    }

    pub fn component_selector(&self, component: Component) -> BTreeMap<String, String> {
        let mut labels = self.selector();
        labels.insert(COMPONENT_LABEL.into(), component.to_string());
        labels
    }

    /// Picks out the pods of a component, or of one shard.
    pub fn group_selector(&self, component: Component, shard: Option<u32>) -> BTreeMap<String, String> {
        let mut labels = self.component_selector(component);
        labels.extend(shard.map(|shard| (SHARD_LABEL.into(), shard.to_string())));
        labels
    }

    pub fn labels(&self, component: Option<Component>) -> BTreeMap<String, String> {
        let mut labels = component.map_or_else(|| self.selector(), |component| self.component_selector(component));
        labels.insert(INSTANCE_LABEL.into(), self.name.clone());
        labels.insert(MANAGED_BY_LABEL.into(), "redisop".into());
        labels
    }

    pub fn is_labelled_in(&self, labels: &BTreeMap<String, String>) -> bool {
        self.selector().iter().all(|(key, value)| labels.get(key) == Some(value))
    }
}

impl fmt::Display for InstanceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// Labels as the text of a selector: `a=b,c=d`.
pub fn selector_text(labels: &BTreeMap<String, String>) -> String {
    labels.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(",")
}

/// Whether Kubernetes takes this as the name of a namespace, a volume or a container.
pub fn is_dns_label(name: &str) -> bool {
    name.len() <= 63 && !name.contains('.') && is_object_name(name)
}

/// One of the namespaces that the operator is limited to, as a flag gives it. An empty one is passed over.
pub fn namespace_list_entry(text: &str) -> Result<String, &'static str> {
    let name = Some(text.trim()).filter(|name| name.is_empty() || is_dns_label(name));
    name.map(str::to_owned).ok_or("this is no name of a namespace; write the list like shop,billing")
}

/// Whether Kubernetes takes this as the name of a Secret, a storage class and the like.
pub fn is_object_name(name: &str) -> bool {
    let is_label = |label: &str| {
        !label.is_empty()
            && !label.starts_with('-')
            && !label.ends_with('-')
            && label.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-')
    };
    name.len() <= 253 && name.split('.').all(is_label)
}

/// Whether this has only letters, digits, `-`, `_` and `.`, and so needs no quoting anywhere.
pub fn is_plain_word(word: &str) -> bool {
    (1..=253).contains(&word.len()) && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum TargetKind {
    #[default]
    Redis,
    RedisCluster,
    #[serde(rename = "NFSServer")]
    NfsServer,
    StatefulSet,
}

impl TargetKind {
    pub const ALL: [Self; 4] = [Self::Redis, Self::RedisCluster, Self::NfsServer, Self::StatefulSet];
    pub const DATABASES: [Self; 2] = [Self::Redis, Self::RedisCluster];

    pub fn is_redis(&self) -> bool {
        *self == Self::Redis
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.as_str() == name)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Redis => "Redis",
            Self::RedisCluster => "RedisCluster",
            Self::NfsServer => "NFSServer",
            Self::StatefulSet => "StatefulSet",
        }
    }
}

impl std::fmt::Display for TargetKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.as_str())
    }
}
