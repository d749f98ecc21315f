//! Tells the fields that a user wrote from those that were defaulted. A patch arrives merged with the stored defaults,
//! but Kubernetes records who set each field before the webhook runs, so a default has no author.

use serde_json::{Value, json};

use super::Path;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// An object's records of who set which field: its last applied manifest and its `managedFields`.
pub struct Authors<'a> {
    /// The manifest of the last client-side `kubectl apply`.
    manifest: Value,
    managers: &'a [Value],
}

impl<'a> Authors<'a> {
    /// Reads the records from the object's metadata. Missing or unreadable records count as empty.
    pub fn of(object: &'a Value) -> Self {
        let manifest = object["metadata"]["annotations"][LAST_APPLIED].as_str();
        Self {
            manifest: manifest.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default(),
            managers: object["metadata"]["managedFields"].as_array().map_or(&[], Vec::as_slice),
        }
    }

    /// Returns true if the last applied manifest, client-side or server-side, has the field.
    pub fn have_applied(&self, path: &Path) -> bool {
        super::given(&self.manifest, path).is_some()
            || self.managers_of(path).any(|manager| manager["operation"] == "Apply")
    }

    /// Returns true if anyone has set the field, by any means.
    pub fn have_written(&self, path: &Path) -> bool {
        super::given(&self.manifest, path).is_some() || self.managers_of(path).next().is_some()
    }

    fn managers_of(&self, path: &Path) -> impl Iterator<Item = &'a Value> + use<'a> {
        let keys: Vec<[String; 2]> =
            path.keys().map(|key| [format!("f:{key}"), format!("k:{}", json!({"name": key}))]).collect();
        self.managers.iter().filter(move |manager| {
            let step = |fields: &'a Value, [field, item]: &[String; 2]| fields.get(field).or_else(|| fields.get(item));
            keys.iter().try_fold(&manager["fieldsV1"], step).is_some()
        })
    }
}
