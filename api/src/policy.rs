//! `RedisopPolicy`: defaults and limits for the resources of some namespaces.

mod footprint;
mod images;
mod limits;
mod spec;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use kube::core::{Selector, SelectorExt};
use serde_json::{Value, json};

pub use self::footprint::Footprint;
pub use self::limits::Breach;
use self::limits::{Limits, REQUIREMENTS};
pub use self::spec::*;
use crate::admission::{Context, name_of};
use crate::defaults::{self, FieldDefault, Path};
use crate::findings::{Findings, is_within};
use crate::redis;
use crate::spelling::Choices;
use crate::{Kind, labels, nfs};

/// The label that Kubernetes gives every namespace.
pub const NAMESPACE_NAME_LABEL: &str = "kubernetes.io/metadata.name";
const ENFORCEMENTS: Choices = Choices(&[("Deny", &[]), ("Warn", &[])]);

/// A policy that is ready to be applied.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub name: String,
    priority: i32,
    /// `None` selects no namespace.
    selector: Option<Selector>,
    redis_defaults: Vec<FieldDefault>,
    cluster_defaults: Vec<FieldDefault>,
    /// The paths of these defaults are relative to an export.
    pub(crate) export_defaults: Vec<FieldDefault>,
    limits: Limits,
    only_warns: bool,
}

/// The policies that select one namespace, ordered so that the first one's defaults win.
#[derive(Debug, Default)]
pub struct Policies(Vec<Arc<Policy>>);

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
    /// Validates a `RedisopPolicy`. A faulty part is recorded and left out, so that a policy that got past the webhook
    /// cannot block every resource.
    pub fn resolve(object: &Value, findings: &mut Findings) -> Self {
        let name = name_of(object).unwrap_or_default().to_owned();
        let mut given = object["spec"].clone();
        normalise(&mut given);
        let Some(spec) = Kind::Policy.spec_shape().decode::<RedisopPolicySpec>("spec", &given, findings) else {
            return Self { name, ..Self::default() };
        };
        let selector = spec.namespace_selector.unwrap_or_default();
        labels::check_selector("spec.namespaceSelector", &selector, findings);
        let enforcement =
            spec.enforcement.and_then(|given| findings.check("spec.enforcement", ENFORCEMENTS.check(&given)));
        let defaults = spec.defaults.unwrap_or_default();
        let mut policy = Self {
            priority: spec.priority.unwrap_or(0),
            selector: selector.try_into().ok().filter(|_| !findings.has_fault("spec.namespaceSelector")),
            redis_defaults: FieldDefault::of_policy(&name, Path::parse("spec"), &json!(defaults.redis)),
            cluster_defaults: FieldDefault::of_policy(&name, Path::parse("spec"), &json!(defaults.redis_cluster)),
            export_defaults: FieldDefault::of_policy(&name, Path::default(), &json!(defaults.nfs_export)),
            limits: Limits::resolve(&spec.limits.unwrap_or_default(), findings),
            only_warns: enforcement == Some("Warn"),
            name,
        };
        policy.check_defaults(Kind::Redis, "spec.defaults.redis", findings);
        policy.check_defaults(Kind::RedisCluster, "spec.defaults.redisCluster", findings);
        if let Some(server) = defaults.nfs_export.and_then(|export| export.server) {
            nfs::check_access("spec.defaults.nfsExport.server", &server, findings);
        }
        if findings.has_fault("spec.defaults.redis") {
            policy.redis_defaults.clear();
        }
        if findings.has_fault("spec.defaults.redisCluster") {
            policy.cluster_defaults.clear();
        }
        if findings.has_fault("spec.defaults.nfsExport") {
            policy.export_defaults.clear();
        }
        policy
    }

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

    pub(crate) fn defaults_for(&self, kind: Kind) -> &[FieldDefault] {
        if kind == Kind::RedisCluster { &self.cluster_defaults } else { &self.redis_defaults }
    }

    /// Validates the defaults by applying them to an empty resource. `at` is their path in the policy.
    fn check_defaults(&self, kind: Kind, at: &str, findings: &mut Findings) {
        let defaults = self.defaults_for(kind);
        if defaults.is_empty() {
            return;
        }
        let mut sample = json!({"spec": {}});
        defaults::apply(&mut sample, None, defaults, |_| false);
        let (mut invalid, mut limited) = (Findings::default(), Findings::default());
        redis::inspect(kind, &sample, Context::NEW, &mut invalid);
        let policies = &Policies(vec![self.clone().into()]);
        redis::inspect(kind, &sample, Context { stored: None, policies }, &mut limited);

        // Report a broken limit only for fields that the defaults set. Each resource must meet the other limits itself.
        let given: Vec<String> = defaults.iter().map(|default| default.path.dotted()).collect();
        let is_given = |field: &str| given.iter().any(|given| is_within(field, given));
        let moved = |field: &str| field.replacen("spec", at, 1);
        for field in ["spec.restoreFrom", "spec.replicaOf"] {
            if given.iter().any(|given| is_within(given, field)) {
                findings
                    .refuse(moved(field), "every new resource would get the same data; set it on the one that should");
            }
        }
        for fault in limited.faults.into_iter().filter(|fault| invalid.faults.contains(fault) || is_given(&fault.field))
        {
            findings.refuse(moved(&fault.field), fault.message);
        }
        let is_about_given = |warning: &&String| warning.split_once(": ").is_some_and(|(field, _)| is_given(field));
        findings.warnings.extend(limited.warnings.iter().filter(is_about_given).map(|warning| moved(warning)));
    }
}

pub(crate) fn normalise(spec: &mut Value) {
    ENFORCEMENTS.normalise(spec.get_mut("enforcement"));
    let required = spec.pointer_mut("/limits/require").and_then(Value::as_array_mut);
    required.into_iter().flatten().for_each(|each| REQUIREMENTS.normalise(Some(each)));
    nfs::normalise_access(spec.pointer_mut("/defaults/nfsExport/server"));
}
