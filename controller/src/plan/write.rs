//! The writes to the API server that a plan can hold.

use std::fmt;

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Secret};
use kube::ResourceExt;
use redisop_api::operation::RedisopOperation;
use redisop_api::problem::{Problem, Reason};
use serde_json::Value;

use super::disruption::PodId;
use crate::events::Notice;
use crate::objects::{Kind, Object, ObjectKey};

/// One write to the API server, in the resource's namespace.
#[cfg_attr(test, derive(Debug, PartialEq))]
pub enum Write {
    /// Sets or removes a pod's role label, which puts it in a Service.
    SetRole {
        pod: String,
        role: Option<&'static str>,
    },
    /// A merge patch of a pod's metadata.
    PatchPod {
        pod: String,
        metadata: Value,
    },
    /// Sets a pod's `Ready` condition to false, as the node controller would much later. The kubelet makes the pod
    /// ready again once it runs and the probe passes.
    MarkPodUnready(PodId),
    EvictPod(PodId),
    DeletePod(PodId),
    CreatePvc(Box<PersistentVolumeClaim>),
    /// Raises a PVC's storage request.
    GrowPvc {
        name: String,
        size: String,
    },
    /// A merge patch of a PVC's metadata.
    PatchPvc {
        name: String,
        metadata: Value,
    },
    /// Creates a Secret, or replaces it if it has a resource version.
    Secret(Box<Secret>),
    /// Creates a Secret with a random password under each key.
    GenerateSecret {
        secret: Box<Secret>,
        keys: Vec<String>,
    },
    /// A server-side apply of one of the resource's objects.
    Apply(ObjectKey, Object),
    /// Deletes an object that still has this uid.
    Delete {
        key: ObjectKey,
        uid: String,
        keeps_pods: bool,
    },
    CreateOperation(Box<RedisopOperation>),
    DeleteOperation(String),
    /// A merge patch of the resource's own metadata.
    PatchResource(Value),
    Event(Notice),
}

impl Write {
    /// Returns true if the write creates its object when that is missing.
    pub fn can_create(&self) -> bool {
        matches!(
            self,
            Self::CreatePvc(_)
                | Self::Secret(_)
                | Self::GenerateSecret { .. }
                | Self::Apply(..)
                | Self::CreateOperation(_)
        )
    }

    /// Returns the problem to show in the status after this write has failed.
    pub fn problem(&self, error: &kube::Error) -> Problem {
        let (code, cause) = match error {
            kube::Error::Api(status) => (Some(status.code), status.message.clone()),
            error => (None, error.to_string()),
        };
        let next_step = match self {
            Self::Apply(key, _) if key.kind == Kind::PodMonitor && code == Some(404) => return no_pod_monitors(),
            Self::GrowPvc { .. } => "Set allowVolumeExpansion in the storage class, or take spec.storage.size back",
            _ => "Remove the cause. The request is repeated",
        };
        Problem::new(Reason::RequestFailed, format!("cannot {self}: {cause}"), next_step)
    }
}

/// Returns the problem of an instance that asks for a PodMonitor in a cluster without that CRD.
pub fn no_pod_monitors() -> Problem {
    let next_step = "Install the Prometheus operator, or remove spec.monitoring.podMonitor";
    Problem::new(Reason::NoPodMonitors, "the cluster has no kind PodMonitor", next_step)
}

/// Says what the write does, for logs and for problems. It never shows the content.
impl fmt::Display for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SetRole { pod, role: Some(role) } => write!(f, "label the pod {pod} as {role}"),
            Self::SetRole { pod, role: None } => write!(f, "remove the role label of the pod {pod}"),
            Self::PatchPod { pod, .. } => write!(f, "update the pod {pod}"),
            Self::MarkPodUnready(pod) => write!(f, "mark the pod {} as not ready", pod.name),
            Self::EvictPod(pod) => write!(f, "evict the pod {}", pod.name),
            Self::DeletePod(pod) => write!(f, "delete the pod {}", pod.name),
            Self::CreatePvc(pvc) => {
                write!(f, "create the PVC {}", pvc.name_any())
            }
            Self::GrowPvc { name, .. } => write!(f, "grow the PVC {name}"),
            Self::PatchPvc { name, .. } => write!(f, "update the PVC {name}"),
            Self::Secret(secret) => write!(f, "write the Secret {}", secret.name_any()),
            Self::GenerateSecret { secret, .. } => write!(f, "create the Secret {}", secret.name_any()),
            Self::Apply(key, _) => write!(f, "apply the {key}"),
            Self::Delete { key, .. } => write!(f, "delete the {key}"),
            Self::CreateOperation(operation) => write!(f, "create the operation {}", operation.name_any()),
            Self::DeleteOperation(name) => write!(f, "delete the old operation {name}"),
            Self::PatchResource(_) => write!(f, "update the resource's annotations"),
            Self::Event(notice) => write!(f, "record the event {}", notice.reason),
        }
    }
}
