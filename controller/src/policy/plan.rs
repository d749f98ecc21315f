//! Computes the status that a policy should have.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use kube::api::DynamicObject;
use redisop_api::conditions::Conditions;
use redisop_api::findings::{Fault, Findings};
use redisop_api::policy::{Policies, Policy, PolicyStatus, Violation};
use redisop_api::problem::Reason;
use redisop_api::redis::READY;
use redisop_api::{Kind, admission};
use serde_json::{Value, json};

const COMPLIANT: &str = "Compliant";
const MOST_LISTED: usize = 100;

/// One generation of a policy. It is kept between rounds, since parsing its rules takes longer than applying them.
pub struct Compiled {
    pub policy: Arc<Policy>,
    first_fault: Option<Fault>,
    uid: Option<String>,
    generation: Option<i64>,
}

/// The violations of all resources that no exception allows, by policy.
#[derive(Default)]
pub struct Survey(BTreeMap<String, Tally>);

#[derive(Clone, Default)]
struct Tally {
    resources: usize,
    resources_by_rule: BTreeMap<String, usize>,
    /// The first [`MOST_LISTED`].
    violations: BTreeSet<Violation>,
}

impl Survey {
    /// Checks one stored resource against the policies of its namespace.
    pub fn add(&mut self, kind: Kind, resource: &Value, policies: &Policies) {
        let mut breaches = admission::audit(kind, resource, policies);
        breaches.retain(|breach| breach.exception.is_none());
        for of_policy in breaches.chunk_by(|a, b| a.policy.name == b.policy.name) {
            let tally = self.0.entry(of_policy[0].policy.name.clone()).or_default();
            tally.resources += 1;
            for rule in BTreeSet::from_iter(of_policy.iter().map(|breach| breach.rule)) {
                *tally.resources_by_rule.entry(rule.to_owned()).or_default() += 1;
            }
            tally.violations.extend(of_policy.iter().map(|breach| breach.violation(kind, resource)));
            while tally.violations.len() > MOST_LISTED {
                tally.violations.pop_last();
            }
        }
    }

    /// Returns how many resources break each rule and limit of the policy.
    pub fn counts(&self, policy: &Policy) -> BTreeMap<String, usize> {
        let count = |rule: &str| self.0.get(&policy.name)?.resources_by_rule.get(rule).copied();
        policy.rule_names().map(|rule| (rule.to_owned(), count(rule).unwrap_or(0))).collect()
    }
}

impl Compiled {
    /// Returns `earlier` if it is of the same spec, and otherwise resolves the stored policy.
    pub fn of(stored: &DynamicObject, earlier: Option<Self>) -> Self {
        let (uid, generation) = (stored.metadata.uid.clone(), stored.metadata.generation);
        earlier.filter(|earlier| earlier.uid == uid && earlier.generation == generation).unwrap_or_else(|| {
            let mut findings = Findings::default();
            let policy = Policy::resolve(&json!(stored), &mut findings).into();
            Self { policy, first_fault: findings.faults.into_iter().next(), uid, generation }
        })
    }

    /// Returns the policy's new status, or `None` if the stored status is the same.
    pub fn next_status(&self, stored: &DynamicObject, survey: &Survey, now: Timestamp) -> Option<PolicyStatus> {
        let before: PolicyStatus = serde_json::from_value(stored.data["status"].clone()).unwrap_or_default();
        let tally = survey.0.get(&self.policy.name).cloned().unwrap_or_default();
        let conditions = Conditions { before: &before.conditions, generation: self.generation, now };
        let ready = match &self.first_fault {
            None => conditions.make(READY, true, "InForce", "the whole policy applies"),
            Some(fault) => {
                conditions.make(READY, false, Reason::InvalidSpec, format!("what is faulty does not apply: {fault}"))
            }
        };
        let compliant = match tally.resources {
            0 => conditions.make(COMPLIANT, true, "NoViolations", "no existing resource breaks a limit or a rule"),
            _ => conditions.make(
                COMPLIANT,
                false,
                "Violations",
                "see status.violations; those resources are left as they are",
            ),
        };
        let status = PolicyStatus {
            observed_generation: self.generation,
            conditions: vec![ready, compliant],
            violating_resources: tally.resources.try_into().ok(),
            violations: tally.violations.into_iter().collect(),
        };
        (status != before).then_some(status)
    }
}

#[cfg(test)]
mod tests {
    use redisop_api::policy::Namespace;

    use super::*;

    #[test]
    fn the_list_is_bounded_and_ordered_and_a_second_round_writes_nothing() {
        let spec = json!({
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "shop"}},
            "limits": {"minReplicas": 5, "require": ["storage"], "maxStorage": "1Gi"},
        });
        let mut stored = DynamicObject::new("strict", &Kind::Policy.api_resource()).data(json!({"spec": spec}));
        let (compiled, mut survey) = (Compiled::of(&stored, None), Survey::default());
        for (index, team) in (0..80).rev().flat_map(|index| [(index, "shop"), (index, "lab")]) {
            let resource = json!({"metadata": {"namespace": team, "name": format!("cache-{index:03}")}, "spec": {}});
            let policies = Policies::of_namespace([&compiled.policy], Namespace::named(team), Timestamp::UNIX_EPOCH);
            survey.add(Kind::Redis, &resource, &policies);
        }
        let status = compiled.next_status(&stored, &survey, Timestamp::UNIX_EPOCH).unwrap();
        assert_eq!((status.violating_resources, status.violations.len()), (Some(80), 100));
        let first = &status.violations[0];
        assert_eq!([&*first.namespace, &*first.name, &*first.field], ["shop", "cache-000", "spec.replicas"]);
        assert_eq!(json!(survey.counts(&compiled.policy)), json!({"minReplicas": 80, "require": 80, "maxStorage": 0}));
        stored.data["status"] = json!(status);
        assert_eq!(compiled.next_status(&stored, &survey, Timestamp::MAX), None);
    }
}
