//! The kinds of object that a resource owns, and the key that identifies one.

use std::fmt;

use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use k8s_openapi::api::core::v1::{ConfigMap, Service};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Api, Client};
use redisop_protocol::names::{Component, InstanceName};

/// The kinds of owned object, in the order in which they are applied. Workloads come last, so that everything their
/// pods need exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    ConfigMap,
    Service,
    PodDisruptionBudget,
    NetworkPolicy,
    PodMonitor,
    StatefulSet,
    Deployment,
}

impl Kind {
    /// The kinds that every cluster has. PodMonitor needs a CRD.
    pub const BUILT_IN: [Self; 6] = [
        Self::ConfigMap,
        Self::Service,
        Self::PodDisruptionBudget,
        Self::NetworkPolicy,
        Self::StatefulSet,
        Self::Deployment,
    ];

    /// Returns the kind's API group, version and plural name.
    pub fn resource(self) -> ApiResource {
        match self {
            Self::ConfigMap => ApiResource::erase::<ConfigMap>(&()),
            Self::Service => ApiResource::erase::<Service>(&()),
            Self::PodDisruptionBudget => ApiResource::erase::<PodDisruptionBudget>(&()),
            Self::NetworkPolicy => ApiResource::erase::<NetworkPolicy>(&()),
            Self::PodMonitor => {
                ApiResource::from_gvk(&GroupVersionKind::gvk("monitoring.coreos.com", "v1", "PodMonitor"))
            }
            Self::StatefulSet => ApiResource::erase::<StatefulSet>(&()),
            Self::Deployment => ApiResource::erase::<Deployment>(&()),
        }
    }

    /// Returns an untyped API client for this kind in the namespace.
    pub fn api(self, client: &Client, namespace: &str) -> Api<DynamicObject> {
        Api::namespaced_with(client.clone(), namespace, &self.resource())
    }

    /// Returns true for workloads: StatefulSets and Deployments.
    pub fn runs_pods(self) -> bool {
        matches!(self, Self::StatefulSet | Self::Deployment)
    }
}

/// Identifies an object within its namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ObjectKey {
    pub kind: Kind,
    pub name: String,
}

impl ObjectKey {
    /// Returns the key of the object with this kind and name.
    pub fn new(kind: Kind, name: String) -> Self {
        Self { kind, name }
    }

    /// Returns the key of the StatefulSet or Deployment that runs the pods of a component, or of one shard.
    pub fn workload(name: &InstanceName, component: Component, shard: Option<u32>) -> Self {
        let kind = if component.is_proxy() { Kind::Deployment } else { Kind::StatefulSet };
        Self::new(kind, name.group(component, shard))
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {}", self.kind, self.name)
    }
}
