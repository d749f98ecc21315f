//! `RedisopPolicy`: defaults and limits for the resources of some namespaces.

mod footprint;
mod images;
pub(crate) mod limits;
mod spec;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use kube::core::{Selector, SelectorExt};

pub use self::footprint::Footprint;
pub use self::limits::Breach;
use self::limits::Limits;
pub use self::spec::*;
use crate::defaults::FieldDefault;
use crate::findings::Findings;

/// The label that Kubernetes gives every namespace.
pub const NAMESPACE_NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// A policy that is ready to be applied.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub name: String,
    pub(crate) priority: i32,
    /// `None` selects no namespace.
    pub(crate) selector: Option<Selector>,
    pub(crate) redis_defaults: Vec<FieldDefault>,
    pub(crate) cluster_defaults: Vec<FieldDefault>,
    /// The paths of these defaults are relative to an export.
    pub(crate) export_defaults: Vec<FieldDefault>,
    pub(crate) limits: Limits,
    pub(crate) only_warns: bool,
}

/// The policies that select one namespace, ordered so that the first one's defaults win.
#[derive(Debug, Default)]
pub struct Policies(pub(crate) Vec<Arc<Policy>>);

impl Policies {
    /// The policies of a namespace that no policy selects.
    pub const NONE: &Self = &Self(vec![]);

    /// Returns the policies that select a namespace with these labels, by descending priority and then by name.
    pub fn of_namespace<'a>(all: impl IntoIterator<Item = &'a Arc<Policy>>, labels: &BTreeMap<String, String>) -> Self {
        let mut policies: Vec<Arc<Policy>> = all.into_iter().filter(|policy| policy.selects(labels)).cloned().collect();
        policies.sort_unstable_by(|a, b| b.priority.cmp(&a.priority).then_with(|| a.name.cmp(&b.name)));
        Self(policies)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Policy> + Clone {
        self.0.iter().map(Arc::as_ref)
    }
}

impl Policy {
    /// Returns true if the policy applies to a namespace with these labels.
    pub fn selects(&self, namespace_labels: &BTreeMap<String, String>) -> bool {
        self.selector.as_ref().is_some_and(|selector| selector.matches(namespace_labels))
    }

    /// Returns true if [`Self::selects`] depends on the namespace's labels, so that the caller must look them up.
    pub fn needs_labels(&self) -> bool {
        self.selector.as_ref().is_some_and(|selector| !selector.selects_all())
    }

    /// Returns true if the policy sets any limit.
    pub fn has_limits(&self) -> bool {
        self.limits != Limits::default()
    }

    /// Returns each violation of this policy's limits by the resource that `footprint` describes.
    pub fn breaches(&self, footprint: &Footprint<'_>) -> Vec<Breach> {
        self.limits.breaches(&self.name, footprint)
    }

    /// Refuses each violation of a limit. It only warns if the policy says `Warn`, or if the resource had the violation
    /// `before` the edit and the edit makes it no worse.
    pub(crate) fn enforce(&self, footprint: &Footprint<'_>, before: Option<&Footprint<'_>>, findings: &mut Findings) {
        let breaches = self.breaches(footprint);
        let known = before.filter(|_| !breaches.is_empty()).map(|before| self.breaches(before)).unwrap_or_default();
        let known: HashMap<String, u64> = known.into_iter().map(|known| (known.subject, known.excess)).collect();
        for Breach { fault, subject, excess } in breaches {
            if self.only_warns || known.get(&subject).is_some_and(|before| excess <= *before) {
                findings.warn(&fault.field, fault.message);
            } else {
                findings.refuse(fault.field, fault.message);
            }
        }
    }
}
