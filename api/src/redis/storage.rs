//! Validates `spec.storage`.

use std::collections::BTreeMap;

use redisop_protocol::names::is_object_name;

use super::StorageSpec;
use crate::findings::Findings;
use crate::labels;
use crate::quantity::Quantity;

/// The settings of each data pod's PVC.
#[derive(Clone, Debug, PartialEq)]
pub struct Storage {
    pub size: Quantity,
    pub size_as_written: String,
    pub class: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
}

impl Storage {
    /// Validates `spec.storage`, and returns `None` if it has no size.
    pub(super) fn resolve(spec: &StorageSpec, findings: &mut Findings) -> Option<Self> {
        let class = spec.storage_class_name.clone();
        // An empty name is how Kubernetes asks for a volume without a class.
        if class.as_ref().is_some_and(|class| !class.is_empty() && !is_object_name(class)) {
            findings.refuse("spec.storage.storageClassName", "this is no valid name; see `kubectl get storageclass`");
        }
        labels::check_additions("spec.storage", spec.labels.as_ref(), spec.annotations.as_ref(), findings);
        let Some(size) = &spec.size else {
            if *spec != StorageSpec::default() {
                findings.warn("spec.storage", "there is no size, so there is no PVC and these settings have no effect");
            }
            return None;
        };
        let size_as_written = size.text();
        let size: Quantity = findings.check("spec.storage.size", size.parse())?;
        if size.units() < 1 << 20 {
            findings.refuse("spec.storage.size", "this is less than 1Mi; give a size with its unit, like 10Gi");
        }
        let (labels, annotations) =
            (spec.labels.clone().unwrap_or_default(), spec.annotations.clone().unwrap_or_default());
        Some(Self { size, size_as_written, class, labels, annotations })
    }
}
