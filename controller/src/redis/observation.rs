//! Everything that the plan for a `Redis` or `RedisCluster` depends on, as plain data.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::api::ObjectMeta;
use redisop_api::findings::{Fault, is_within};
use redisop_api::operation::RedisopOperation;
use redisop_api::problem::Problem;
use redisop_api::quantity::Quantity;
use redisop_api::redis::Instance;
use redisop_api::target::InstanceStatus;
use redisop_protocol::names::{Component, InstanceName};
use redisop_rollout::nodes::Nodes;
use redisop_rollout::redis::RedisPods;
use redisop_topology::election::History;
use redisop_topology::pod_set::PodSet;
use redisop_topology::site::{self, Sites};

use crate::objects::{Object, ObjectKey};
use crate::permits::Permit;
use crate::rewrites::Rewrite;

/// Everything that the plan for a `Redis` or `RedisCluster` depends on.
pub struct Observation {
    pub name: InstanceName,
    pub metadata: ObjectMeta,
    /// The stored status. It is empty until the controller has written one.
    pub status: InstanceStatus,
    pub instance: Instance,
    pub faults: Vec<Fault>,
    /// Every object that the instance can have: what it should be, or `None` if it should not exist.
    pub wanted: BTreeMap<ObjectKey, Option<Object>>,
    pub stored: BTreeMap<ObjectKey, Arc<Object>>,
    pub rewrites: BTreeMap<ObjectKey, Rewrite>,
    /// The workloads that cannot create a pod, each with the message of the refusal.
    pub pod_refusals: BTreeMap<ObjectKey, String>,
    /// The components whose next replacement pod would be refused, each with the message of the refusal.
    pub successor_refusals: BTreeMap<Component, String>,
    pub secrets: BTreeMap<String, SecretSeen>,
    /// The Secrets whose values running pods use.
    pub secrets_in_use: BTreeSet<String>,
    /// The PVCs that our pods would mount, but that were not created for this instance.
    pub foreign_pvcs: Vec<String>,
    /// The data pods that have no PVC though the spec has storage, or the other way round.
    pub pods_with_other_storage: BTreeSet<String>,
    /// The data pods that Sentinels or nodes may send clients on to.
    pub announced_pods: BTreeSet<String>,
    pub pod_set: PodSet,
    /// The addresses from which nothing at all has come back, and for how long.
    pub silent_for: BTreeMap<IpAddr, Duration>,
    pub history: History,
    /// The operations that have not finished.
    pub operations: Vec<RedisopOperation>,
    pub finished: Vec<RedisopOperation>,
    pub settings_revision: String,
    /// The result of `access::plan`, which runs before the main plan.
    pub access: AccessState,
    /// True if the spec asks for a PodMonitor and the Kubernetes cluster lacks that CRD.
    pub lacks_pod_monitors: bool,
    pub pvcs: Vec<Pvc>,
    pub nodes: Arc<Nodes>,
    pub permit: Permit,
}

impl Observation {
    /// Returns the pods as a rollout sees them.
    pub fn pods(&self) -> RedisPods<'_> {
        RedisPods { name: &self.name, instance: &self.instance, pod_set: &self.pod_set, nodes: &self.nodes }
    }

    /// Returns what is known of the two sites, if the instance has them.
    pub fn sites(&self) -> Option<Sites<'_>> {
        Sites::of(&self.instance, &self.pod_set, self.history.recorded_epoch)
    }

    /// Returns true if the instance follows another site.
    pub fn is_standby(&self) -> bool {
        site::is_standby(&self.instance, &self.pod_set, self.history.recorded_epoch)
    }

    /// Returns true if any pod reports that it is moving slots.
    pub fn is_moving_slots(&self) -> bool {
        self.pod_set.pods.iter().filter_map(|pod| pod.data()?.cluster.as_ref()).any(|node| node.moving_to.is_some())
    }

    /// Returns the first fault in this field of the spec, or in one below it.
    pub fn fault_in(&self, field: &str) -> Option<&Fault> {
        self.faults.iter().find(|fault| is_within(&fault.field, field))
    }

    /// Returns the uid of the resource.
    pub fn uid(&self) -> &str {
        self.metadata.uid.as_deref().unwrap_or_default()
    }
}

/// One of the instance's own PVCs.
pub struct Pvc {
    pub name: String,
    /// True if the PVC belongs to a pod that the spec asks for.
    pub is_wanted: bool,
    /// True if the PVC has been deleted, and lasts only as long as its pod.
    pub is_deleted: bool,
    pub requested: Quantity,
    pub class: Option<String>,
    /// `None` until the PVC is bound.
    pub capacity: Option<Quantity>,
    /// The record of the labels and annotations that the PVC has from the spec.
    pub user_metadata: Option<String>,
}

/// A Secret without its values.
pub struct SecretSeen {
    pub is_labelled: bool,
    pub filled_keys: BTreeSet<String>,
}

impl SecretSeen {
    /// Notes which of the Secret's keys have a value.
    pub fn of(name: &InstanceName, secret: &Secret) -> Self {
        let filled = secret.data.iter().flatten().filter(|(_, value)| !value.0.is_empty());
        Self {
            is_labelled: name.is_labelled_in(secret.labels()),
            filled_keys: filled.map(|(key, _)| key.clone()).collect(),
        }
    }
}

/// What the other planners need to know about passwords and certificates. It holds no secret values.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AccessState {
    /// The revision of the access Secret, which each pod reports once it has applied it.
    pub revision: String,
    /// True if a pod that started now would lack its password or its certificates.
    pub holds_pods: bool,
    /// True if a server may still let clients in without the password of the spec.
    pub may_be_open: bool,
    /// True if the pods have not been given certificates.
    pub lacks_tls: bool,
    pub is_changing: bool,
    pub problems: Vec<Problem>,
    /// When the next overlap of old and new credentials expires.
    pub next_stage: Option<Timestamp>,
    /// When the served certificate or its CA expires, in seconds since 1970.
    pub certificate_end: Option<i64>,
    pub lacks: Lacks,
    /// Says which change waits until a pod of an earlier release has been replaced.
    pub awaited_restart: Option<String>,
}

/// Why the credentials for backups, for a restore or migration, or for the other site are unusable. Pods start without them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Lacks {
    pub for_backups: Option<String>,
    pub for_arrival: Option<String>,
    pub for_peer_site: Option<String>,
}
