//! What policies can see of a namespace.

use std::collections::BTreeMap;

use kube::core::ObjectMeta;

/// The label that Kubernetes gives every namespace.
const NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// The name, labels and annotations of a namespace.
#[derive(Clone, Debug, Default)]
pub struct Namespace {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
}

impl Namespace {
    pub(super) const UNKNOWN: Self =
        Self { name: String::new(), labels: BTreeMap::new(), annotations: BTreeMap::new() };

    /// Returns a namespace of which only the name is known.
    pub fn named(name: &str) -> Self {
        ObjectMeta { name: Some(name.to_owned()), ..ObjectMeta::default() }.into()
    }
}

impl From<ObjectMeta> for Namespace {
    /// Adds the label with the name, which a manifest lacks.
    fn from(metadata: ObjectMeta) -> Self {
        let (name, mut labels) = (metadata.name.unwrap_or_default(), metadata.labels.unwrap_or_default());
        labels.insert(NAME_LABEL.to_owned(), name.clone());
        Self { name, labels, annotations: metadata.annotations.unwrap_or_default() }
    }
}
