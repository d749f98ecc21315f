//! A pod of an external StatefulSet, and its replies.

use std::collections::BTreeMap;
use std::net::IpAddr;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use redisop_api::redis::RECREATE_ANNOTATION;
use redisop_topology::pod_set;
use serde::de::DeserializeOwned;

/// The size limit of a reply in bytes. CockroachDB's metrics run to several MiB.
pub const LARGEST_REPLY: usize = 32 << 20;

/// A pod's HTTP response.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reply {
    pub status: u16,
    pub body: String,
}

/// What Kubernetes says about a pod, and what the pod itself has replied.
#[derive(Clone, Debug, Default)]
pub struct ExternalPod {
    pub name: String,
    pub uid: String,
    pub node: Option<String>,
    pub ip: Option<IpAddr>,
    pub is_ready: bool,
    pub is_stopping: bool,
    pub has_pvc: bool,
    pub asks_to_be_recreated: bool,
    /// Why the pod is not running, if its status says.
    pub trouble: Option<String>,
    /// For each path, the reply or the reason why there is none.
    pub replies: BTreeMap<&'static str, Result<Reply, String>>,
}

impl ExternalPod {
    pub(crate) fn new(pod: &Pod) -> Self {
        let (spec, status) = (pod.spec.clone().unwrap_or_default(), pod.status.clone().unwrap_or_default());
        // The address of a pod that has terminated may belong to another pod by now.
        let has_ended = matches!(status.phase.as_deref(), Some("Succeeded" | "Failed"));
        let mark = pod.annotations().get(RECREATE_ANNOTATION);
        Self {
            name: pod.name_any(),
            uid: pod.uid().unwrap_or_default(),
            node: spec.node_name,
            ip: status.pod_ip.as_ref().filter(|_| !has_ended).and_then(|ip| ip.parse().ok()),
            is_ready: status.conditions.iter().flatten().any(|each| each.type_ == "Ready" && each.status == "True"),
            is_stopping: pod.metadata.deletion_timestamp.is_some(),
            has_pvc: spec.volumes.iter().flatten().any(|volume| volume.persistent_volume_claim.is_some()),
            asks_to_be_recreated: mark.is_some_and(|value| value.trim().eq_ignore_ascii_case("true")),
            trouble: pod_set::trouble(&status),
            replies: BTreeMap::new(),
        }
    }

    /// Returns the pod's reply for `path`, whatever its status, or the reason why there is none.
    pub fn reply(&self, path: &str) -> Result<&Reply, String> {
        let none = || self.trouble.clone().unwrap_or_else(|| "it has no address".to_owned());
        self.replies.get(path).ok_or_else(none)?.as_ref().map_err(Clone::clone)
    }

    /// Returns the body of the reply for `path`. Any status but 200 is an error.
    pub fn body(&self, path: &str) -> Result<&str, String> {
        match self.reply(path)? {
            Reply { status: 200, body } => Ok(body),
            Reply { status, .. } => Err(format!("it answers {path} with the status {status}")),
        }
    }

    /// Decodes [`Self::body`] as JSON.
    pub fn json<T: DeserializeOwned>(&self, path: &str) -> Result<T, String> {
        // serde's error would quote the reply, which may hold a secret.
        serde_json::from_str(self.body(path)?).map_err(|_| format!("its reply to {path} is not in the known format"))
    }
}
