//! What others do to our objects: edits, which we undo, and rewrites by admission webhooks, which we have to accept.
//!
//! An apply takes every field of the manifest by force. If the result still differs, the API server has been told to
//! store it that way, and applying again would change nothing.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::json;

use crate::drift;
use crate::events::Notice;
use crate::objects::{Kind, MANIFEST_ANNOTATION, Object, ObjectKey, short_digest};

/// The digests of a manifest, and of the object that admission made of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rewrite {
    manifest: String,
    result: String,
}

impl Rewrite {
    fn new(manifest: &Object, result: &Object) -> Self {
        let (fields, metadata) = (json!(result), result.metadata());
        let content = json!([fields["spec"], fields["data"], metadata.labels, metadata.annotations]);
        Self { manifest: short_digest(&json!(manifest)), result: short_digest(&content) }
    }

    /// Returns true if neither the manifest nor the object has changed since that apply.
    pub fn explains(&self, manifest: &Object, stored: &Object) -> bool {
        *self == Self::new(manifest, stored)
    }
}

/// The known rewrites, by namespace and object. A new controller learns each again with one apply.
#[derive(Default)]
pub struct Rewrites(Mutex<BTreeMap<(String, ObjectKey), Rewrite>>);

impl Rewrites {
    /// Returns the rewrites of these objects.
    pub fn of<'a>(&self, namespace: &str, keys: impl Iterator<Item = &'a ObjectKey>) -> BTreeMap<ObjectKey, Rewrite> {
        let known = self.lock();
        keys.filter_map(|key| Some((key.clone(), known.get(&(namespace.to_owned(), key.clone()))?.clone()))).collect()
    }

    /// Forgets the rewrites of objects that are gone.
    pub fn retain(&self, exists: impl Fn(&str, &ObjectKey) -> bool) {
        self.lock().retain(|(namespace, key), _| exists(namespace, key));
    }

    /// Takes note of an apply that has turned `before` into `after`, and returns the event that is due for it.
    pub fn note_apply(
        &self,
        key: &ObjectKey,
        manifest: &Object,
        before: Option<&Object>,
        after: &Object,
    ) -> Option<Notice> {
        let place = (after.metadata().namespace.clone().unwrap_or_default(), key.clone());
        let (rewritten, rewrite) = (first_difference(manifest, after), Rewrite::new(manifest, after));
        let earlier = match rewritten {
            Some(_) => self.lock().insert(place, rewrite.clone()),
            None => self.lock().remove(&place),
        };
        let has_same_manifest =
            |before: &&Object| before.annotation(MANIFEST_ANNOTATION) == after.annotation(MANIFEST_ANNOTATION);
        let edited = before.filter(has_same_manifest).and_then(|before| first_difference(manifest, before));
        if let Some(path) = edited.filter(|path| Some(path) != rewritten.as_ref()) {
            let note =
                format!("an edit of {path} in the {key} was undone; make it in this resource's {}", place_to_edit(key));
            return Some(Notice::warning("EditUndone", note));
        }
        let path = rewritten.filter(|_| earlier.is_none_or(|earlier| earlier.manifest != rewrite.manifest))?;
        let note = format!("the cluster's admission has changed {path} in the {key}, and its value stays");
        Some(Notice::normal("ChangedByAdmission", note))
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<(String, ObjectKey), Rewrite>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn first_difference(manifest: &Object, stored: &Object) -> Option<String> {
    drift::first_difference(&json!(manifest), &json!(stored))
}

fn place_to_edit(key: &ObjectKey) -> &'static str {
    match key.kind {
        Kind::ConfigMap => "spec",
        Kind::Service => "spec, under service",
        Kind::PodDisruptionBudget => "spec, under pdb",
        Kind::NetworkPolicy => "spec.networkPolicy",
        Kind::PodMonitor => "spec.monitoring",
        Kind::StatefulSet | Kind::Deployment => "spec, under replicas, image, resources or podTemplate",
    }
}

/// Returns true if applying the manifest would change nothing.
pub fn is_as_wanted(manifest: &Object, stored: &Object, rewrite: Option<&Rewrite>) -> bool {
    first_difference(manifest, stored).is_none() || rewrite.is_some_and(|rewrite| rewrite.explains(manifest, stored))
}
