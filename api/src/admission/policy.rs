//! The admission of a `RedisopPolicy`.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;
use serde_json::{Value, json};

use super::{Context, name_of, redis};
use crate::defaults::{self, FieldDefault, Path};
use crate::findings::{Findings, is_within};
use crate::nfs::exports::{check_access, normalise_access};
use crate::policy::limits::{Limits, REQUIREMENTS};
use crate::policy::{Namespace, Policies, Policy, RedisopPolicySpec, exceptions, rules};
use crate::spelling::Choices;
use crate::{Kind, labels};

const ENFORCEMENTS: Choices = Choices(&[("Deny", &[]), ("Warn", &[])]);

impl Policy {
    pub(super) fn defaults_for(&self, kind: Kind) -> &[FieldDefault] {
        if kind == Kind::RedisCluster { &self.cluster_defaults } else { &self.redis_defaults }
    }

    /// Validates a `RedisopPolicy`. A faulty part is recorded and left out, so that a policy that got past the webhook
    /// cannot block every resource.
    pub fn resolve(object: &Value, findings: &mut Findings) -> Self {
        let name = name_of(object).unwrap_or_default().to_owned();
        let mut given = object["spec"].clone();
        normalise(&mut given);
        let Some(spec) = Kind::Policy.spec_shape().decode::<RedisopPolicySpec>("spec", &given, findings) else {
            return Self { name, ..Self::default() };
        };
        let namespace_selector = selector("spec.namespaceSelector", spec.namespace_selector, findings);
        let object_selector = selector("spec.objectSelector", spec.object_selector, findings);
        let rules = spec.rules.unwrap_or_default();
        let enforcement =
            spec.enforcement.and_then(|given| findings.check("spec.enforcement", ENFORCEMENTS.check(&given)));
        let defaults = spec.defaults.unwrap_or_default();
        let mut policy = Self {
            priority: spec.priority.unwrap_or(0),
            namespace_selector,
            object_selector,
            redis_defaults: FieldDefault::of_policy(&name, Path::parse("spec"), &json!(defaults.redis)),
            cluster_defaults: FieldDefault::of_policy(&name, Path::parse("spec"), &json!(defaults.redis_cluster)),
            export_defaults: FieldDefault::of_policy(&name, Path::default(), &json!(defaults.nfs_export)),
            limits: Limits::resolve(&spec.limits.unwrap_or_default(), findings),
            rules: rules::resolve(&rules, findings),
            exceptions: exceptions::resolve(&spec.exceptions.unwrap_or_default(), &rules, findings),
            only_warns: enforcement == Some("Warn"),
            name,
        };
        policy.check_defaults(Kind::Redis, "spec.defaults.redis", findings);
        policy.check_defaults(Kind::RedisCluster, "spec.defaults.redisCluster", findings);
        if let Some(server) = defaults.nfs_export.and_then(|export| export.server) {
            check_access("spec.defaults.nfsExport.server", &server, findings);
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
        let everywhere = Self {
            namespace_selector: Some(Selector::default()),
            object_selector: Some(Selector::default()),
            ..self.clone()
        };
        let policies = &Policies::of_namespace([&everywhere.into()], Namespace::default(), Timestamp::UNIX_EPOCH);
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
        if given.iter().any(|given| is_within(given, "spec.peerSite")) {
            let message = "every new resource would pair with the same site; set it on the one that should";
            findings.refuse(moved("spec.peerSite"), message);
        }
        for fault in limited.faults.into_iter().filter(|fault| invalid.faults.contains(fault) || is_given(&fault.field))
        {
            findings.refuse(moved(&fault.field), fault.message);
        }
        let is_about_given = |warning: &&String| warning.split_once(": ").is_some_and(|(field, _)| is_given(field));
        findings.warnings.extend(limited.warnings.iter().filter(is_about_given).map(|warning| moved(warning)));
    }
}

/// Validates a selector. An absent one selects everything, and an invalid one becomes `None`, which selects nothing.
fn selector(field: &str, given: Option<LabelSelector>, findings: &mut Findings) -> Option<Selector> {
    let given = given.unwrap_or_default();
    labels::check_selector(field, &given, findings);
    given.try_into().ok().filter(|_| !findings.has_fault(field))
}

pub(crate) fn normalise(spec: &mut Value) {
    ENFORCEMENTS.normalise(spec.get_mut("enforcement"));
    let required = spec.pointer_mut("/limits/require").and_then(Value::as_array_mut);
    required.into_iter().flatten().for_each(|each| REQUIREMENTS.normalise(Some(each)));
    for rule in spec.get_mut("rules").and_then(Value::as_array_mut).into_iter().flatten() {
        let kinds = rule.get_mut("kinds").and_then(Value::as_array_mut);
        kinds.into_iter().flatten().for_each(|kind| rules::KINDS.normalise(Some(kind)));
    }
    normalise_access(spec.pointer_mut("/defaults/nfsExport/server"));
}
