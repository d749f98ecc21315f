//! Computes the status that a policy should have.

use std::collections::BTreeMap;

use jiff::Timestamp;
use redisop_api::Kind;
use redisop_api::conditions::Conditions;
use redisop_api::findings::{Fault, Findings};
use redisop_api::policy::{Footprint, Policy, PolicyStatus, RedisopPolicy, Violation};
use redisop_api::problem::Reason;
use redisop_api::redis::{Instance, READY};
use serde_json::json;

const COMPLIANT: &str = "Compliant";
const MOST_LISTED: usize = 100;

/// An existing `Redis` or `RedisCluster` that policies are checked against.
pub struct Subject {
    pub namespace: String,
    pub namespace_labels: BTreeMap<String, String>,
    pub name: String,
    pub instance: Instance,
}

/// Returns the policy's new status, or `None` if the stored status is the same.
pub fn next_status(resource: &RedisopPolicy, subjects: &[Subject], now: Timestamp) -> Option<PolicyStatus> {
    let mut findings = Findings::default();
    let policy = Policy::resolve(&json!(resource), &mut findings);
    let selected = subjects.iter().filter(|subject| policy.selects(&subject.namespace_labels));
    let by_resource: Vec<Vec<Violation>> =
        selected.map(|subject| violations(&policy, subject)).filter(|found| !found.is_empty()).collect();
    let (count, mut violations) = (by_resource.len(), by_resource.concat());
    violations.sort();
    violations.truncate(MOST_LISTED);

    let (before, generation) = (resource.status.clone().unwrap_or_default(), resource.metadata.generation);
    let conditions = Conditions { before: &before.conditions, generation, now };
    let ready = match findings.faults.first() {
        None => conditions.make(READY, true, "InForce", "the whole policy applies"),
        Some(fault) => {
            conditions.make(READY, false, Reason::InvalidSpec, format!("what is faulty does not apply: {fault}"))
        }
    };
    let compliant = match count {
        0 => conditions.make(COMPLIANT, true, "NoViolations", "no existing resource breaks a limit"),
        _ => conditions.make(
            COMPLIANT,
            false,
            "Violations",
            "see status.violations; those resources are left as they are",
        ),
    };
    let status = PolicyStatus {
        observed_generation: generation,
        conditions: vec![ready, compliant],
        violating_resources: count.try_into().ok(),
        violations,
    };
    (status != before).then_some(status)
}

fn violations(policy: &Policy, subject: &Subject) -> Vec<Violation> {
    let violation = |Fault { field, message }: Fault| Violation {
        namespace: subject.namespace.clone(),
        name: subject.name.clone(),
        kind: if subject.instance.sharding.is_some() { Kind::RedisCluster } else { Kind::Redis }.as_str().to_owned(),
        field,
        message,
    };
    policy.breaches(&Footprint::of(&subject.instance)).into_iter().map(|breach| violation(breach.fault)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn subject(index: usize, team: &str) -> Subject {
        let instance = Instance::resolve(&Default::default(), &mut Findings::default());
        let namespace_labels = BTreeMap::from([("team".to_owned(), team.to_owned())]);
        Subject { namespace: team.to_owned(), namespace_labels, name: format!("cache-{index:03}"), instance }
    }

    #[test]
    fn the_list_is_bounded_and_ordered_and_a_second_round_writes_nothing() {
        let spec = json!({"namespaceSelector": {"matchLabels": {"team": "shop"}}, "limits": {"minReplicas": 5, "require": ["storage"]}});
        let mut policy = RedisopPolicy::new("strict", serde_json::from_value(spec).unwrap());
        let subjects: Vec<Subject> =
            (0..80).rev().flat_map(|index| [subject(index, "shop"), subject(index, "lab")]).collect();
        let status = next_status(&policy, &subjects, Timestamp::UNIX_EPOCH).unwrap();
        assert_eq!((status.violating_resources, status.violations.len()), (Some(80), 100));
        let first = &status.violations[0];
        assert_eq!([&*first.namespace, &*first.name, &*first.field], ["shop", "cache-000", "spec.replicas"]);
        policy.status = Some(status);
        assert_eq!(next_status(&policy, &subjects, Timestamp::MAX), None);
    }
}
