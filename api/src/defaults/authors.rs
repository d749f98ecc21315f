//! What the user wrote, as far as the object tells. A patch arrives merged with the stored defaults, but Kubernetes
//! records who set each field before the webhook runs, so a default has no author.

use serde_json::{Value, json};

use super::Path;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub struct Authors<'a> {
    /// From an apply on the client.
    manifest: Value,
    managers: &'a [Value],
}

impl<'a> Authors<'a> {
    pub fn of(object: &'a Value) -> Self {
        let manifest = object["metadata"]["annotations"][LAST_APPLIED].as_str();
        Self {
            manifest: manifest.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default(),
            managers: object["metadata"]["managedFields"].as_array().map_or(&[], Vec::as_slice),
        }
    }

    /// Whether the manifest that was last applied, on the client or the server, has the field.
    pub fn have_applied(&self, path: &Path) -> bool {
        super::given(&self.manifest, path).is_some()
            || self.managers_of(path).any(|manager| manager["operation"] == "Apply")
    }

    /// Whether anyone has set the field, by any means.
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
