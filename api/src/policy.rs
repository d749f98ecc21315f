//! `RedisopPolicy`: defaults, limits and rules for the resources that it selects.
//!
//! [`Policy::resolve`] validates a policy, and [`Policies`] holds those of one namespace. The webhook, the controller,
//! `check` and `audit` all evaluate them with the functions in [`enforcement`].

mod enforcement;
pub(crate) mod exceptions;
mod footprint;
mod images;
pub(crate) mod limits;
mod namespace;
pub(crate) mod rules;
mod spec;

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use kube::core::{Selector, SelectorExt};
use serde_json::Value;

pub use self::enforcement::Breach;
pub use self::exceptions::Exception;
pub(crate) use self::footprint::Footprint;
use self::limits::Limits;
pub use self::namespace::Namespace;
use self::rules::Rule;
pub use self::spec::*;
use crate::Kind;
use crate::defaults::FieldDefault;

/// The kinds that policies apply to.
pub const GOVERNED_KINDS: [Kind; 3] = [Kind::Redis, Kind::RedisCluster, Kind::NfsServer];

/// A policy that is ready to be applied.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub name: String,
    pub(crate) priority: i32,
    /// `None` selects no namespace.
    pub(crate) namespace_selector: Option<Selector>,
    /// `None` selects no resource.
    pub(crate) object_selector: Option<Selector>,
    pub(crate) redis_defaults: Vec<FieldDefault>,
    pub(crate) cluster_defaults: Vec<FieldDefault>,
    /// The paths of these defaults are relative to an export.
    pub(crate) export_defaults: Vec<FieldDefault>,
    pub(crate) limits: Limits,
    pub(crate) rules: Vec<Rule>,
    pub exceptions: Vec<Exception>,
    pub(crate) only_warns: bool,
}

/// The policies that select one namespace at one time.
#[derive(Debug, Default)]
pub struct Policies {
    /// In the order in which their defaults win.
    policies: Vec<Arc<Policy>>,
    namespace: Namespace,
    /// Decides which exceptions are in force.
    now: Timestamp,
}

impl Policies {
    /// The policies of a namespace that no policy selects.
    pub const NONE: &Self = &Self { policies: vec![], namespace: Namespace::UNKNOWN, now: Timestamp::UNIX_EPOCH };

    /// Returns the policies that select the namespace, by descending priority and then by name.
    pub fn of_namespace<'a>(
        all: impl IntoIterator<Item = &'a Arc<Policy>>,
        namespace: Namespace,
        now: Timestamp,
    ) -> Self {
        let selects = |policy: &&Arc<Policy>| {
            policy.namespace_selector.as_ref().is_some_and(|selector| selector.matches(&namespace.labels))
        };
        let mut policies: Vec<Arc<Policy>> = all.into_iter().filter(selects).cloned().collect();
        policies.sort_unstable_by(|a, b| b.priority.cmp(&a.priority).then_with(|| a.name.cmp(&b.name)));
        Self { policies, namespace, now }
    }

    /// Returns those of the policies that also select the resource by its own labels.
    pub(crate) fn selecting(&self, object: &Value) -> Vec<&Policy> {
        self.policies.iter().map(Arc::as_ref).filter(|policy| policy.selects(object)).collect()
    }
}

impl Policy {
    /// Returns true if the policy reads more of a namespace than its name, so that the caller must look it up.
    pub fn needs_namespace(&self) -> bool {
        self.namespace_selector.as_ref().is_some_and(|selector| !selector.selects_all())
            || self.rules.iter().any(Rule::reads_namespace)
    }

    /// Returns the names of the rules, and of the limits that are set.
    pub fn rule_names(&self) -> impl Iterator<Item = &str> {
        self.limits.names().map(|name| -> &str { name }).chain(self.rules.iter().map(|rule| rule.name.as_str()))
    }

    fn selects(&self, object: &Value) -> bool {
        let labels = || -> BTreeMap<String, String> {
            serde_json::from_value(object["metadata"]["labels"].clone()).unwrap_or_default()
        };
        self.object_selector.as_ref().is_some_and(|selector| selector.selects_all() || selector.matches(&labels()))
    }
}
