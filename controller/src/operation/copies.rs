//! Tells an operation from a copy of it that was restored from a backup of the namespace.
//!
//! Velero and its like create objects again without their status and uid, so a finished operation would look new.
//! Annotations survive, and one of them names the object that the controller took up.

use kube::api::{Patch, PatchParams};
use kube::{Client, ResourceExt};
use redisop_api::operation::RedisopOperation;
use serde_json::json;

/// `NAME/UID` of the operation when the controller first wrote to it.
const ORIGINAL_ANNOTATION: &str = "redisop.dev/original";

/// Returns the uid in the annotation, or `None` if the annotation has another name. A user who copies an operation
/// under a new name wants it to run.
fn original_uid(operation: &RedisopOperation) -> Option<&str> {
    let (name, uid) = operation.annotations().get(ORIGINAL_ANNOTATION)?.split_once('/')?;
    (Some(name) == operation.metadata.name.as_deref()).then_some(uid)
}

/// Returns true if this is a copy of an operation that may have run, and has not been given a final status yet.
pub fn is_unfinished_copy(operation: &RedisopOperation) -> bool {
    !operation.phase().is_final()
        && original_uid(operation).is_some_and(|uid| Some(uid) != operation.metadata.uid.as_deref())
}

/// Adds the annotation if it is missing, and returns the operation with its new metadata. Fails with a conflict if
/// the operation has changed since it was read.
pub async fn mark_original(client: &Client, operation: &RedisopOperation) -> kube::Result<RedisopOperation> {
    let mut operation = operation.clone();
    if original_uid(&operation).is_none() {
        let api = super::api_of(client, &operation);
        let (name, uid) = (operation.name_any(), operation.uid().unwrap_or_default());
        let patch = json!({"metadata": {
            "resourceVersion": operation.resource_version(),
            "annotations": {ORIGINAL_ANNOTATION: format!("{name}/{uid}")},
        }});
        operation.metadata = api.patch(&name, &PatchParams::default(), &Patch::Merge(patch)).await?.metadata;
    }
    Ok(operation)
}
