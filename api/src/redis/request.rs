//! The annotations that ask for a restart.

use serde_json::Value;

use crate::findings::Findings;
use crate::operation::RestartMode;

/// On a `Redis`: `Rolling` or `FullCluster`. The controller removes it when the restart has ended.
pub const RESTART_ANNOTATION: &str = "redisop.dev/restart";
/// On a pod: `true` asks the controller to replace it.
pub const RECREATE_ANNOTATION: &str = "redisop.dev/recreate";

pub(super) fn field() -> String {
    format!("metadata.annotations.{RESTART_ANNOTATION}")
}

fn given(object: &Value) -> Option<&str> {
    object["metadata"]["annotations"][RESTART_ANNOTATION].as_str()
}

pub(super) fn asked_in(object: &Value) -> Option<RestartMode> {
    given(object)?.parse().ok()
}

pub(super) fn check(object: &Value, findings: &mut Findings) {
    if let Some(text) = given(object) {
        findings.check(&field(), text.parse::<RestartMode>());
    }
}
