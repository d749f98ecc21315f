//! Turns the restart annotation into an operation, and bounds the history of operations.
//!
//! Each request fixes the name of its operation before that is created, so that it cannot be created twice.

use kube::api::ObjectMeta;
use redisop_api::operation::{RedisopOperation, RedisopOperationSpec, Restart, RestartMode};
use redisop_api::problem::{Problem, Reason};
use redisop_api::redis::RESTART_ANNOTATION;
use redisop_api::target::owner_reference;
use redisop_protocol::names::{InstanceName, is_object_name};
use redisop_rollout::queue;
use serde_json::{Value, json};

use crate::objects::short_digest;
use crate::plan::{Plan, Write};

/// The annotation that names the operation created for the restart annotation. Both are removed in one write.
pub const OPERATION_ANNOTATION: &str = "redisop.dev/restart-operation";
/// Appended to the name once the operation has been seen, so that a deleted operation is not created again.
const CREATED: &str = " (created)";

/// The writes that turn requests into operations, and that prune old operations.
#[derive(Debug, Default, PartialEq)]
pub struct Requests {
    /// A merge patch of the resource's annotations, for the version that was observed.
    pub annotate: Option<Value>,
    pub create: Vec<RedisopOperation>,
    /// The names of the finished operations to delete.
    pub prune: Vec<String>,
    /// The value of `spec.restartedAt` that has been handled, for the status.
    pub restarted_at: Option<String>,
    pub problem: Option<Problem>,
}

impl Requests {
    /// Adds the writes to the plan. The annotations change only if the resource is still as `observed`.
    pub fn add_to(&self, plan: &mut Plan, observed: &ObjectMeta) {
        let version = &observed.resource_version;
        let patches =
            self.annotate.iter().map(|annotations| json!({"annotations": annotations, "resourceVersion": version}));
        plan.write_each(patches.map(Write::PatchResource));
        plan.write_each(self.create.iter().map(|operation| Write::CreateOperation(Box::new(operation.clone()))));
        plan.write_each(self.prune.iter().cloned().map(Write::DeleteOperation));
    }

    /// Returns true if a requested restart is still being turned into an operation, or its annotations are changing.
    pub fn is_open(&self) -> bool {
        self.annotate.is_some() || self.create.iter().any(|operation| operation.spec.restart.is_some())
    }
}

/// The resource that requests are made on, with its open and finished operations.
pub struct Subject<'a> {
    pub name: &'a InstanceName,
    pub metadata: &'a ObjectMeta,
    pub operations: &'a [RedisopOperation],
    pub finished: &'a [RedisopOperation],
}

impl Subject<'_> {
    /// Returns the next write for the restart annotation, and the old operations to prune.
    pub fn requests(&self) -> Requests {
        let noted = self.annotation(OPERATION_ANNOTATION);
        let was_created = noted.is_some_and(|text| text.ends_with(CREATED));
        let serving = noted.map(|text| text.trim_end_matches(CREATED)).filter(|name| is_object_name(name));
        let mut requests = Requests { prune: queue::surplus(self.finished, serving), ..Requests::default() };
        let done = json!({OPERATION_ANNOTATION: null, RESTART_ANNOTATION: null});
        match (self.annotation(RESTART_ANNOTATION).map(|text| text.parse::<RestartMode>()), serving) {
            (None, None) => {}
            (None, Some(_)) => requests.annotate = Some(json!({OPERATION_ANNOTATION: null})),
            (Some(Err(cause)), _) => {
                let message = format!("metadata.annotations.{RESTART_ANNOTATION}: {cause}");
                requests.problem = Some(Problem::new(Reason::InvalidSpec, message, "Correct or remove the annotation"));
            }
            (Some(Ok(_)), None) => {
                let name = self.operation_name(json!({"version": self.metadata.resource_version}));
                requests.annotate = Some(json!({OPERATION_ANNOTATION: name}));
            }
            (Some(Ok(mode)), Some(name)) => match self.named(name) {
                None if was_created => requests.annotate = Some(done),
                None => requests.create.push(self.operation(name, mode)),
                Some(_) if !was_created => {
                    requests.annotate = Some(json!({OPERATION_ANNOTATION: format!("{name}{CREATED}")}))
                }
                Some(operation) if !operation.phase().is_final() => {}
                Some(operation) if operation.spec.restart.as_ref().and_then(|restart| restart.mode) == Some(mode) => {
                    requests.annotate = Some(done);
                }
                // The other mode was asked for meanwhile.
                Some(_) => requests.annotate = Some(json!({OPERATION_ANNOTATION: null})),
            },
        }
        requests
    }

    fn annotation(&self, key: &str) -> Option<&String> {
        self.metadata.annotations.as_ref()?.get(key)
    }

    /// Returns the open or finished operation with this name.
    pub fn named(&self, name: &str) -> Option<&RedisopOperation> {
        self.operations.iter().chain(self.finished).find(|operation| operation.metadata.name.as_deref() == Some(name))
    }

    /// Returns the name of the restart operation for a request. The same request always gives the same name.
    pub fn operation_name(&self, request: Value) -> String {
        format!("{}-restart-{}", self.name.name, &short_digest(&json!([self.metadata.uid, request]))[..10])
    }

    /// Returns a new restart operation that targets the resource and is owned by it.
    pub fn operation(&self, name: &str, mode: RestartMode) -> RedisopOperation {
        let restart = Some(Restart { mode: Some(mode), ..Restart::default() });
        let spec =
            RedisopOperationSpec { restart, ..RedisopOperationSpec::for_target(self.name.kind, &self.name.name) };
        self.owned(name, spec)
    }

    /// Returns a new operation that the resource owns, so that both are deleted together.
    pub fn owned(&self, name: &str, spec: RedisopOperationSpec) -> RedisopOperation {
        let mut operation = RedisopOperation::new(name, spec);
        operation.metadata.owner_references =
            self.metadata.uid.as_ref().map(|uid| vec![owner_reference(self.name, uid)]);
        operation
    }
}
