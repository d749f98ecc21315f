//! All that the executor does to the outside. The controller sends it to Kubernetes and the pods, and the planner's
//! simulation applies it to a model.

use std::net::IpAddr;

use jiff::Timestamp;
use redisop_api::operation::RedisopOperation;
use redisop_client::agent::CallError;
use redisop_protocol::request::Request;
use redisop_protocol::requests::Member;
use redisop_rollout::external::pod::Reply;
use serde_json::Value;

use crate::plan::Write;

/// The outside of one reconcile of one resource.
pub trait ExecutorIo: Sync {
    /// Returns the current time.
    fn now(&self) -> Timestamp;

    /// Makes one write.
    fn write(&self, write: &Write) -> impl Future<Output = kube::Result<()>> + Send;

    /// Stores the resource's whole status.
    fn write_status(&self, status: &Value) -> impl Future<Output = kube::Result<()>> + Send;

    /// Stores an operation's status, unless the operation has changed since it was read. Returns what is stored.
    fn write_operation(
        &self,
        operation: &RedisopOperation,
    ) -> impl Future<Output = kube::Result<RedisopOperation>> + Send;

    /// Sends a request to the agent at this address.
    fn call<R: Request + Sync>(
        &self,
        ip: IpAddr,
        request: &R,
    ) -> impl Future<Output = Result<R::Reply, CallError>> + Send;

    /// Sends a POST to the database in a pod of an external StatefulSet.
    fn post(&self, pod: &Member, path: &str, body: &Value) -> impl Future<Output = Result<Reply, String>> + Send;
}
