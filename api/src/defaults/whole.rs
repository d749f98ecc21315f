//! A PDB and `auth` each count as one value: what the user writes replaces the whole default.

use serde_json::{Map, Value};

use super::Authors;
use super::Path;

/// Returns true if the section at `path` is defaulted as a whole instead of field by field.
pub fn is_one_value(path: &Path) -> bool {
    matches!(
        path.as_str(),
        "spec.pdb" | "spec.auth" | "spec.sentinel.pdb" | "spec.sentinel.auth" | "spec.haproxy.pdb" | "spec.gateway.pdb"
    )
}

/// Removes what is left of the stored default after Kubernetes has merged the user's value into it.
pub fn drop_leftovers(object: &mut Value, path: &Path, default: &Value) {
    let Some(merged) = path.get(object).and_then(Value::as_object).filter(|_| is_one_value(path)) else { return };
    let is_new = |key: &str| merged.get(key).is_some_and(|value| default[key] != *value);
    let is_switched_off = is_new("enabled") && merged["enabled"] == false;
    let authors = Authors::of(object);
    let has_manifest = authors.have_applied(path);
    let is_leftover = |key: &str| match key {
        _ if is_new(key) => false,
        _ if has_manifest => !authors.have_applied(&path.child(key)),
        // Without a manifest an edit and a patch look alike, so remove only the keys that contradict the new ones.
        "enabled" => merged[key] == false && merged.keys().any(|key| is_new(key)),
        "maxUnavailable" => is_switched_off || is_new("minAvailable"),
        "minAvailable" => is_switched_off || is_new("maxUnavailable"),
        _ => is_switched_off,
    };
    let own: Map<String, Value> = merged.clone().into_iter().filter(|(key, _)| !is_leftover(key)).collect();
    path.set(object, own.into());
}
