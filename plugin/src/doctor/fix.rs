//! What `doctor` tells the user to do. A fix that changes the spec is first held against the policies.

use std::collections::HashMap;

use redisop_api::Kind;
use redisop_api::admission::{self, Context};
use redisop_api::policy::Policies;
use redisop_protocol::names::InstanceName;
use serde::Serialize;
use serde_json::Value;

use super::report::Report;
use crate::kubernetes::Kubernetes;
use crate::policies::{self, InForce};

/// New values for fields of the spec, such as `haproxy.replicas`.
pub type Changes = Vec<(String, Value)>;

/// The way to mend a finding.
#[derive(Clone, Debug, Serialize)]
#[serde(into = "String")]
pub enum Fix {
    Text(String),
    Patch {
        name: InstanceName,
        /// Merge patches that each mend it, the best first.
        choices: Vec<Value>,
        /// The rest of the sentence, after the command.
        then: &'static str,
    },
}

impl Fix {
    /// Returns the fix that makes the first of these choices that the policies allow.
    pub fn patch(name: &InstanceName, choices: impl IntoIterator<Item = Changes>, then: &'static str) -> Self {
        let as_patch = |changes: Changes| {
            let mut patch = Value::Null;
            for (field, value) in changes {
                *field.split('.').fold(&mut patch["spec"], |parent, key| &mut parent[key]) = value;
            }
            patch
        };
        Self::Patch { name: name.clone(), choices: choices.into_iter().map(as_patch).collect(), then }
    }

    /// Drops the choices that a policy refuses. If none is left, the fix says why.
    fn fit(&mut self, stored: &Value, policies: &Policies) {
        let Self::Patch { name, choices, .. } = self else { return };
        let mut refusal = None;
        choices.retain(|patch| {
            let mut object = stored.clone();
            json_patch::merge(&mut object, patch);
            let kind = if name.kind.is_redis() { Kind::Redis } else { Kind::RedisCluster };
            let faults = |policies: &Policies| {
                admission::review(kind, object.clone(), Context { stored: Some(stored), policies }).findings.faults
            };
            let own = faults(Policies::NONE);
            let of_policies = faults(policies).into_iter().find(|fault| !own.contains(fault));
            of_policies.map(|fault| refusal = Some(fault)).is_none()
        });
        if let Some(fault) = refusal.filter(|_| choices.is_empty()) {
            *self = Self::Text(format!("Ask for an exception, since the change that would help is refused: {fault}"));
        }
    }
}

impl From<String> for Fix {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<Fix> for String {
    fn from(fix: Fix) -> Self {
        match fix {
            Fix::Text(text) => text,
            Fix::Patch { name: InstanceName { kind, namespace, name }, choices, then } => {
                let (kind, patch) = (kind.to_string().to_lowercase(), choices.into_iter().next().unwrap_or_default());
                format!("kubectl -n {namespace} patch {kind} {name} --type merge -p '{patch}'{then}")
            }
        }
    }
}

/// Fits each fix to the cluster's policies. `objects` has the stored resources.
pub async fn fit_to_policies(kubernetes: &Kubernetes, objects: &HashMap<InstanceName, Value>, report: &mut Report) {
    let patched = |fix: &Fix| if let Fix::Patch { name, .. } = fix { Some(name.clone()) } else { None };
    let names: Vec<InstanceName> = report.findings.iter().filter_map(|finding| patched(&finding.fix)).collect();
    let Some(first) = names.first().map(|name| &*name.namespace) else { return };
    let only = names.iter().all(|name| name.namespace == first).then_some(first);
    let read = async { InForce::read(kubernetes, policies::stored(kubernetes).await?, only).await };
    let in_force = match read.await {
        Ok(in_force) if in_force.all.is_empty() => return,
        Ok(in_force) => in_force,
        Err(error) => return report.about("Policies".into()).note(&format!("they may refuse a fix: {error:#}")),
    };
    for finding in &mut report.findings {
        if let Some((name, stored)) = patched(&finding.fix).and_then(|name| objects.get_key_value(&name)) {
            finding.fix.fit(stored, &in_force.of_namespace(&name.namespace));
        }
    }
}
