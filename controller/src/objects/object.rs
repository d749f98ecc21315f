//! One type for every owned object, be it a manifest or what the API server has stored.

use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolumeClaim, PodTemplateSpec, Service};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::{DynamicObject, ObjectMeta};
use redisop_protocol::names::SHARD_LABEL;
use serde::Serialize;
use serde_json::from_slice;

use super::key::Kind;

/// An object of one of the owned [`Kind`]s.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Object {
    ConfigMap(Box<ConfigMap>),
    Service(Box<Service>),
    PodDisruptionBudget(Box<PodDisruptionBudget>),
    NetworkPolicy(Box<NetworkPolicy>),
    /// `k8s-openapi` has no type for this custom resource.
    PodMonitor(Box<DynamicObject>),
    StatefulSet(Box<StatefulSet>),
    Deployment(Box<Deployment>),
}

impl Object {
    /// Decodes JSON text as an object of this kind.
    pub fn decode(kind: Kind, text: &[u8]) -> serde_json::Result<Self> {
        match kind {
            Kind::ConfigMap => from_slice(text).map(Self::ConfigMap),
            Kind::Service => from_slice(text).map(Self::Service),
            Kind::PodDisruptionBudget => from_slice(text).map(Self::PodDisruptionBudget),
            Kind::NetworkPolicy => from_slice(text).map(Self::NetworkPolicy),
            Kind::PodMonitor => from_slice(text).map(Self::PodMonitor),
            Kind::StatefulSet => from_slice(text).map(Self::StatefulSet),
            Kind::Deployment => from_slice(text).map(Self::Deployment),
        }
    }

    /// Converts a reply of [`Kind::api`].
    pub fn from_reply(kind: Kind, reply: &DynamicObject) -> kube::Result<Self> {
        serde_json::to_vec(reply).and_then(|text| Self::decode(kind, &text)).map_err(kube::Error::SerdeError)
    }

    /// Returns the object's metadata.
    pub fn metadata(&self) -> &ObjectMeta {
        match self {
            Self::ConfigMap(object) => &object.metadata,
            Self::Service(object) => &object.metadata,
            Self::PodDisruptionBudget(object) => &object.metadata,
            Self::NetworkPolicy(object) => &object.metadata,
            Self::PodMonitor(object) => &object.metadata,
            Self::StatefulSet(object) => &object.metadata,
            Self::Deployment(object) => &object.metadata,
        }
    }

    /// Returns the object's metadata for editing.
    pub fn metadata_mut(&mut self) -> &mut ObjectMeta {
        match self {
            Self::ConfigMap(object) => &mut object.metadata,
            Self::Service(object) => &mut object.metadata,
            Self::PodDisruptionBudget(object) => &mut object.metadata,
            Self::NetworkPolicy(object) => &mut object.metadata,
            Self::PodMonitor(object) => &mut object.metadata,
            Self::StatefulSet(object) => &mut object.metadata,
            Self::Deployment(object) => &mut object.metadata,
        }
    }

    /// Returns one of the object's own annotations.
    pub fn annotation(&self, key: &str) -> Option<&String> {
        self.metadata().annotations.as_ref()?.get(key)
    }

    /// Returns a workload's `spec.replicas`.
    pub fn replicas(&self) -> Option<i32> {
        match self {
            Self::StatefulSet(set) => set.spec.as_ref()?.replicas,
            Self::Deployment(deployment) => deployment.spec.as_ref()?.replicas,
            _ => None,
        }
    }

    /// Returns a workload's pod template.
    pub fn template(&self) -> Option<&PodTemplateSpec> {
        match self {
            Self::StatefulSet(set) => Some(&set.spec.as_ref()?.template),
            Self::Deployment(deployment) => Some(&deployment.spec.as_ref()?.template),
            _ => None,
        }
    }

    /// Returns a workload's pod template for editing.
    pub fn template_mut(&mut self) -> Option<&mut PodTemplateSpec> {
        match self {
            Self::StatefulSet(set) => Some(&mut set.spec.as_mut()?.template),
            Self::Deployment(deployment) => Some(&mut deployment.spec.as_mut()?.template),
            _ => None,
        }
    }

    /// Returns an annotation of a workload's pod template.
    pub fn template_annotation(&self, key: &str) -> Option<&String> {
        self.template()?.metadata.as_ref()?.annotations.as_ref()?.get(key)
    }

    /// Returns true if Kubernetes has observed this generation of a workload, and has updated all pods of a Deployment.
    pub fn has_caught_up(&self) -> bool {
        let observed = match self {
            Self::StatefulSet(set) => set.status.as_ref().and_then(|status| status.observed_generation),
            Self::Deployment(deployment) => match &deployment.status {
                Some(status) if status.updated_replicas != status.replicas => return false,
                status => status.as_ref().and_then(|status| status.observed_generation),
            },
            _ => None,
        };
        observed == self.metadata().generation
    }

    /// Returns the shard whose pods a StatefulSet runs.
    pub fn shard(&self) -> Option<u32> {
        self.template()?.metadata.as_ref()?.labels.as_ref()?.get(SHARD_LABEL)?.parse().ok()
    }

    /// Returns a StatefulSet's PVC template.
    pub fn pvc_template(&self) -> Option<&PersistentVolumeClaim> {
        let Self::StatefulSet(set) = self else { return None };
        set.spec.as_ref()?.volume_claim_templates.as_ref()?.first()
    }

    /// Returns a Service's ClusterIP. A headless Service has none.
    pub fn cluster_ip(&self) -> Option<&String> {
        let Self::Service(service) = self else { return None };
        service.spec.as_ref()?.cluster_ip.as_ref().filter(|address| *address != "None")
    }

    /// Sets or removes the ClusterIP that a Service asks for.
    pub fn set_cluster_ip(&mut self, address: Option<String>) {
        if let Self::Service(service) = self {
            service.spec.get_or_insert_default().cluster_ip = address;
        }
    }
}
