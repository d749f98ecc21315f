//! Reads the Namespaces among the files, whose labels and annotations the policies see.

use std::collections::BTreeMap;

use anyhow::Context;
use kube::core::ObjectMeta;

use crate::documents::Document;

/// Returns each Namespace by its name. Several manifests of one add up, as they do when they are applied.
pub fn among<'a>(documents: impl Iterator<Item = &'a Document>) -> anyhow::Result<BTreeMap<&'a str, ObjectMeta>> {
    let mut namespaces = BTreeMap::<&str, ObjectMeta>::new();
    for document in documents.filter(|document| document.value["kind"] == "Namespace") {
        let Some(name) = document.value["metadata"]["name"].as_str() else { continue };
        let metadata = namespaces.entry(name).or_default();
        metadata.labels.get_or_insert_default().extend(texts(document, "labels")?);
        metadata.annotations.get_or_insert_default().extend(texts(document, "annotations")?);
    }
    Ok(namespaces)
}

fn texts(document: &Document, section: &str) -> anyhow::Result<BTreeMap<String, String>> {
    let entries = document.value["metadata"][section].as_object().into_iter().flatten();
    let read = |(key, value): (&String, &serde_json::Value)| {
        let text = value.as_str().with_context(|| {
            let field = format!("metadata.{section}.{}", key.escape_debug());
            let position = document.place_of(&field).position();
            format!("{position}: {field}: Kubernetes takes only text here; put the value in quotes")
        })?;
        Ok((key.clone(), text.to_owned()))
    };
    entries.filter(|(_, value)| !value.is_null()).map(read).collect()
}
