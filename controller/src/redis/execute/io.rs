//! All that the executor does to the outside. The controller sends it to Kubernetes and the agents, and the planner's
//! simulation applies it to a model.

use std::net::IpAddr;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::api::DeleteParams;
use redisop_api::operation::RedisopOperation;
use redisop_client::agent::CallError;
use redisop_client::credential::Credential;
use redisop_protocol::request::Request;
use serde_json::Value;

use crate::events::Notice;
use crate::objects::ObjectKey;

/// One write to the API server, in the instance's namespace.
pub enum Write<'a> {
    /// A merge patch of a pod's metadata.
    PatchPod {
        name: &'a str,
        metadata: &'a Value,
    },
    /// Sets a pod's `Ready` condition to false.
    MarkPodUnready {
        name: &'a str,
        uid: &'a str,
    },
    /// Evicts or deletes a pod.
    RemovePod {
        name: &'a str,
        uid: &'a str,
        is_eviction: bool,
    },
    /// Raises a PVC's storage request to the size in the spec.
    GrowPvc(&'a str),
    /// Creates a Secret, or replaces it if it has a resource version.
    Secret(&'a Secret),
    /// A server-side apply of one of the instance's objects.
    Apply(&'a ObjectKey, &'a Value),
    Delete(&'a ObjectKey, &'a DeleteParams),
    CreateOperation(&'a RedisopOperation),
    DeleteOperation(&'a str),
    /// A merge patch of the resource's own metadata.
    PatchResource(&'a Value),
    /// The resource's whole status.
    Status(&'a Value),
}

/// The outside of one reconcile of one instance.
pub trait ExecutorIo: Sync {
    /// Returns the current time.
    fn now(&self) -> Timestamp;

    /// Makes one write.
    fn write(&self, write: Write<'_>) -> impl Future<Output = kube::Result<()>> + Send;

    /// Stores an operation's status, unless the operation has changed since it was read. Returns what is stored.
    fn write_operation(
        &self,
        operation: &RedisopOperation,
    ) -> impl Future<Output = kube::Result<RedisopOperation>> + Send;

    /// Sends a request to the agent at this address.
    fn call<R: Request + Sync>(
        &self,
        ip: IpAddr,
        token: &Credential,
        request: &R,
    ) -> impl Future<Output = Result<R::Reply, CallError>> + Send;

    /// Publishes an event about the resource.
    fn publish(&self, notice: Notice) -> impl Future<Output = ()> + Send;
}
