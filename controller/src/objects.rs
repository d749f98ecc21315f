//! The kinds of object that a resource owns, handled alike as JSON.

use std::fmt;

use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use k8s_openapi::api::core::v1::{ConfigMap, Service};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::{ApiResource, DynamicObject};
use kube::{Api, Client};
use redisop_api::names::{Component, InstanceName};

/// In the order in which they are applied: pods come last, when all that they need is there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    ConfigMap,
    Service,
    PodDisruptionBudget,
    StatefulSet,
    Deployment,
}

impl Kind {
    pub const ALL: [Self; 5] =
        [Self::ConfigMap, Self::Service, Self::PodDisruptionBudget, Self::StatefulSet, Self::Deployment];

    pub fn resource(self) -> ApiResource {
        match self {
            Self::ConfigMap => ApiResource::erase::<ConfigMap>(&()),
            Self::Service => ApiResource::erase::<Service>(&()),
            Self::PodDisruptionBudget => ApiResource::erase::<PodDisruptionBudget>(&()),
            Self::StatefulSet => ApiResource::erase::<StatefulSet>(&()),
            Self::Deployment => ApiResource::erase::<Deployment>(&()),
        }
    }

    pub fn api(self, client: &Client, namespace: &str) -> Api<DynamicObject> {
        Api::namespaced_with(client.clone(), namespace, &self.resource())
    }

    pub fn runs_pods(self) -> bool {
        matches!(self, Self::StatefulSet | Self::Deployment)
    }
}

/// The place of one object in its namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot {
    pub kind: Kind,
    pub name: String,
}

impl Slot {
    pub fn new(kind: Kind, name: String) -> Self {
        Self { kind, name }
    }

    /// Of what runs the pods of a component, or of one shard.
    pub fn workload(name: &InstanceName, component: Component, shard: Option<u32>) -> Self {
        let kind = if component == Component::Haproxy { Kind::Deployment } else { Kind::StatefulSet };
        Self::new(kind, name.group(component, shard))
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {}", self.kind, self.name)
    }
}
