use redisop_api::Kind;
use redisop_api::admission::{self, Context, judge_scale};
use redisop_api::policy::Policies;
use serde_json::{Value, json};

use crate::{accepted, assert_refused, object, policies, redis, review};

fn capped(more: Value) -> Policies {
    let rule = json!({"name": "cap", "expression": "object.spec.replicas <= 5", "message": "use at most 5", "field": "spec.replicas"});
    let mut spec = json!({"rules": [rule]});
    json_patch::merge(&mut spec, &more);
    policies(json!({"team": spec}))
}

fn stored(spec: Value) -> Value {
    accepted(review(redis(spec), None, Policies::NONE))
}

fn labelled(mut object: Value, labels: Value) -> Value {
    object["metadata"]["labels"] = labels;
    object
}

fn broken_rules(object: &Value, policies: &Policies) -> Vec<(String, bool)> {
    let breaches = admission::audit(Kind::Redis, object, policies);
    breaches.iter().map(|breach| (breach.rule.to_owned(), breach.exception.is_some())).collect()
}

#[test]
fn a_resource_that_a_newer_rule_forbids_can_be_edited_and_restarted() {
    let (before, policies) = (stored(json!({"replicas": 7})), capped(json!({})));
    let mut restarted = before.clone();
    restarted["metadata"]["annotations"]["redisop.dev/restart"] = "Rolling".into();
    for edited in [restarted, redis(json!({"replicas": 7, "image": "redis:8.9", "restartedAt": "now"}))] {
        let findings = review(edited, Some(&before), &policies).findings;
        assert_eq!(findings.faults, []);
        assert_eq!(
            findings.warnings.last().unwrap(),
            "spec.replicas: the rule cap of the policy team says: use at most 5"
        );
    }
    assert_refused(&judge_scale(&before, 8, &policies), "spec.replicas", "use at most 5");
    assert_eq!(judge_scale(&before, 5, &policies).faults, []);
    assert_refused(&judge_scale(&stored(json!({})), 6, &policies), "spec.replicas", "use at most 5");
    assert_eq!(broken_rules(&before, &policies), [("cap".to_owned(), false)]);
}

#[test]
fn an_old_violation_excuses_no_new_one() {
    let with_rule = |expression: &str| {
        policies(json!({"team": {"rules": [{"name": "a", "expression": expression, "message": "no"}]}}))
    };
    let balanced = json!({"type": "LoadBalancer"});
    let user = |name: &str| json!({"name": name, "rules": "+get"});
    for (expression, before, harmless, worse) in [
        (
            "[object.spec.?service, object.spec.?replicasService].all(each, each.?type.orValue('') != 'LoadBalancer')",
            json!({"service": balanced}),
            json!({"service": {"annotations": {"a": "b"}}}),
            json!({"replicasService": balanced}),
        ),
        (
            "object.spec.config.all(name, value, name.lowerAscii() != 'hz' || value < 20)",
            json!({"config": {"HZ": 30}}),
            json!({"config": {"timeout": 60}}),
            json!({"config": {"HZ": 40}}),
        ),
        (
            "object.spec.users.all(user, user.rules != '+get')",
            json!({"users": [user("a"), user("b")]}),
            json!({"users": [user("b")]}),
            json!({"users": [user("a"), user("b"), user("c")]}),
        ),
    ] {
        let (before, policies) = (stored(before), with_rule(expression));
        let findings = |patch: &Value| {
            let mut edited = before.clone();
            json_patch::merge(&mut edited["spec"], patch);
            review(edited, Some(&before), &policies).findings
        };
        assert_eq!(findings(&harmless).faults, [], "{expression}");
        assert_refused(&findings(&worse), "spec", "says: no");
    }

    let of_team = |team: &str| labelled(stored(json!({})), json!({"team": team}));
    let policies = with_rule("object.metadata.labels.team == 'shop'");
    assert_refused(&review(of_team("b"), Some(&of_team("a")), &policies).findings, "spec", "says: no");
}

#[test]
fn a_request_above_a_policys_default_limit_names_the_policy() {
    let policies = policies(json!({"team": {"defaults": {"redis": {"resources": {"limits": {"memory": "1Gi"}}}}}}));
    let findings = review(redis(json!({"resources": {"requests": {"memory": "2Gi"}}})), None, &policies).findings;
    assert_refused(&findings, "spec.resources.requests.memory", "the policy team gave spec.resources.limits.memory");
}

#[test]
fn a_rule_on_changes_refuses_the_change_and_finds_nothing_in_an_audit() {
    let expression = "oldObject == null || object.spec.replicas >= oldObject.spec.replicas";
    let policies = policies(json!({"team": {"rules": [{"name": "only-up", "expression": expression}]}}));
    let before = accepted(review(redis(json!({"replicas": 4})), None, &policies));
    assert_refused(&judge_scale(&before, 3, &policies), "spec", "oldObject.spec.replicas\" must be true");
    assert_eq!(broken_rules(&before, &policies), []);
}

#[test]
fn the_mutating_stage_leaves_rules_to_the_validating_one_unless_it_refuses_anyway() {
    let policies = &capped(json!({}));
    let fields = |spec: Value| {
        let faults = admission::mutate(Kind::Redis, redis(spec), Context { stored: None, policies }).findings.faults;
        Vec::from_iter(faults.into_iter().map(|fault| fault.field))
    };
    assert_eq!(fields(json!({"replicas": 7})), [""; 0]);
    assert_eq!(fields(json!({"replicas": 7, "config": {"port": 1}})), ["spec.config.port", "spec.replicas"]);
}

#[test]
fn an_object_selector_decides_on_defaults_limits_and_rules() {
    let selector = json!({"matchLabels": {"use": "queue"}});
    let policies = capped(
        json!({"objectSelector": selector, "defaults": {"redis": {"paused": true}}, "limits": {"require": ["tls"]}}),
    );
    let other = accepted(review(redis(json!({"replicas": 7})), None, &policies));
    assert_eq!((&other["spec"]["paused"], broken_rules(&other, &policies)), (&json!(false), vec![]));

    let queue = |object: Value| labelled(object, json!({"use": "queue"}));
    assert_eq!(
        accepted(review(queue(redis(json!({"tls": {"enabled": true}}))), None, &policies))["spec"]["paused"],
        true
    );
    // The label is what brings the violations, so they are not old ones.
    let faults = review(queue(other.clone()), Some(&other), &policies).findings.faults;
    assert_eq!(Vec::from_iter(faults.iter().map(|fault| &fault.field)), ["spec.tls.enabled", "spec.replicas"]);
}

#[test]
fn an_exception_covers_what_it_names_until_its_end() {
    let spec = json!({"replicas": 7});
    for (change, expected) in [
        (json!({}), [true, true]),
        (json!({"name": "cache", "until": "2030-01-15T01:00:01+01:00"}), [true, true]),
        (json!({"rules": ["cap"]}), [false, true]),
        (json!({"rules": ["require"]}), [true, false]),
        (json!({"rules": ["maxMemory"]}), [false, false]),
        (json!({"name": "other"}), [false, false]),
        (json!({"namespace": "lab"}), [false, false]),
        (json!({"until": "2030-01-15"}), [false, false]),
        (json!({"reason": null}), [false, false]),
    ] {
        let mut exception = json!({"namespace": "shop", "reason": "moving\nto a cluster", "until": "2030-01-16"});
        json_patch::merge(&mut exception, &change);
        let policies = capped(json!({"limits": {"require": ["tls"]}, "exceptions": [exception]}));
        let findings = review(redis(spec.clone()), None, &policies).findings;
        for (field, is_allowed) in ["spec.tls.enabled", "spec.replicas"].into_iter().zip(expected) {
            let explains = |warning: &String| warning.starts_with(field) && warning.ends_with("Z: moving to a cluster");
            assert_eq!(
                [!findings.has_fault(field), findings.warnings.iter().any(explains)],
                [is_allowed; 2],
                "{change}: {findings:?}"
            );
        }
        let audited = [("require".to_owned(), expected[0]), ("cap".to_owned(), expected[1])];
        assert_eq!(broken_rules(&stored(spec.clone()), &policies), audited, "{change}");
    }
}

#[test]
fn a_faulty_rule_that_got_past_the_webhook_leaves_the_others_in_force() {
    let rules = json!([{"name": "broken", "expression": "1 +"}, {"name": "never", "kinds": ["nfsserver"], "expression": "false"}]);
    let policies = policies(json!({"team": {"rules": rules}}));
    accepted(review(redis(json!({})), None, &policies));
    let exports = json!([{"name": "a", "persistentVolumeClaim": {"claimName": "a"}}]);
    let findings = review(object("NFSServer", "files", json!({"exports": exports})), None, &policies).findings;
    assert_refused(&findings, "spec", "the rule never of the policy team");
}
