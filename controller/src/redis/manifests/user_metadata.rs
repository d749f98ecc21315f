//! The labels and annotations that a user has asked for on pods and PVCs. Their templates do not change the objects
//! that exist, so each object records which keys it was given, and is patched when the template has others.

use std::collections::BTreeMap;

use kube::api::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::objects::short_digest;
use crate::pods::KUBECTL_RESTART_ANNOTATION;

/// The annotation that holds the record.
pub const ANNOTATION: &str = "redisop.dev/template-metadata";

type Texts = BTreeMap<String, String>;

/// The keys of the user's labels and annotations, with a digest of their values.
#[derive(Serialize, Deserialize)]
struct Record {
    labels: Vec<String>,
    annotations: Vec<String>,
    digest: String,
}

/// Returns the value of [`ANNOTATION`] for these, or `None` if there are none.
pub fn record(labels: &Texts, annotations: &Texts) -> Option<String> {
    let digest = short_digest(&json!([labels, annotations]));
    let [labels, annotations] = [labels, annotations].map(|map| Vec::from_iter(map.keys().cloned()));
    (!labels.is_empty() || !annotations.is_empty()).then(|| json!(Record { labels, annotations, digest }).to_string())
}

/// Returns the record in this metadata.
pub fn recorded_in(metadata: &ObjectMeta) -> Option<&String> {
    metadata.annotations.as_ref()?.get(ANNOTATION)
}

/// Returns the merge patch that gives an object with the record `before` the metadata of its template, if it needs one.
pub fn patch(before: Option<&String>, template: &ObjectMeta) -> Option<Value> {
    let after = recorded_in(template);
    if before == after {
        return None;
    }
    let (mut labels, mut annotations) = (vec![], vec![ANNOTATION.to_owned()]);
    for listed in [before, after].into_iter().filter_map(|text| serde_json::from_str::<Record>(text?).ok()) {
        labels.extend(listed.labels);
        annotations.extend(listed.annotations.into_iter().filter(|key| key != KUBECTL_RESTART_ANNOTATION));
    }
    // A key that the template no longer has gets a null, which removes it.
    let values = |keys: Vec<String>, wanted: &Option<Texts>| -> Value {
        keys.iter().map(|key| (key, json!(wanted.as_ref().and_then(|wanted| wanted.get(key))))).collect()
    };
    Some(json!({"labels": values(labels, &template.labels), "annotations": values(annotations, &template.annotations)}))
}
