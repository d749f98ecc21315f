//! What the user wrote, as far as the object tells. A patch arrives merged with the stored defaults, but Kubernetes
//! records who set each field before the webhook runs, so a default has no author.

use serde_json::Value;

use super::Path;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Whether the manifest that was last applied, on the client or the server, has the field.
pub fn is_applied(object: &Value, path: &Path) -> bool {
    let manifest = object["metadata"]["annotations"][LAST_APPLIED].as_str();
    let manifest: Value = manifest.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    super::given(&manifest, path).is_some() || managers_of(object, path).any(|manager| manager["operation"] == "Apply")
}

/// Whether anyone has set the field, by any means.
pub fn is_written(object: &Value, path: &Path) -> bool {
    managers_of(object, path).next().is_some() || is_applied(object, path)
}

fn managers_of<'a>(object: &'a Value, path: &'a Path) -> impl Iterator<Item = &'a Value> {
    let managers = object["metadata"]["managedFields"].as_array().into_iter().flatten();
    managers.filter(|manager| {
        path.keys().iter().try_fold(&manager["fieldsV1"], |fields, key| fields.get(format!("f:{key}"))).is_some()
    })
}
