//! A policy's rules and exceptions, as the webhook, the controller and `audit` apply them.

use anyhow::{Context, Result, ensure};
use redisop_tests::eventually;
use redisop_tests::space::{self, Space};
use serde_json::{Value, json};

use crate::harness::kubernetes::create;
use crate::harness::{ControlPlane, plugin};

const ADMISSION: &str = "/apis/admissionregistration.k8s.io/v1";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Outcome {
    True,
    False,
    Fails,
}

impl Outcome {
    /// Reads the outcome from the warning that has `author`, if there is one.
    fn of(warnings: &[String], author: &str, failure: &str) -> Self {
        match warnings.iter().find(|warning| warning.contains(author)) {
            None => Self::True,
            Some(warning) if warning.contains(failure) => Self::Fails,
            Some(_) => Self::False,
        }
    }
}

/// Has Kubernetes itself warn of each Redis for which one of the expressions is not true.
fn enact_in_kubernetes(expressions: &[String]) -> Result<()> {
    let rule =
        json!({"apiGroups": ["redisop.dev"], "apiVersions": ["*"], "operations": ["CREATE"], "resources": ["redises"]});
    let validations: Value = expressions.iter().map(|each| json!({"expression": each, "message": "no"})).collect();
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": validations});
    let binding = json!({"policyName": "same", "validationActions": ["Warn"]});
    for (plural, spec) in [("validatingadmissionpolicies", policy), ("validatingadmissionpolicybindings", binding)] {
        create(&format!("{ADMISSION}/{plural}"), &json!({"metadata": {"name": "same"}, "spec": spec}))?;
    }
    Ok(())
}

#[test]
fn each_expression_has_the_same_outcome_in_a_validating_admission_policy() -> Result<()> {
    let table: Value = serde_saphyr::from_str(include_str!("../../api/tests/expressions.yaml"))?;
    let listed = |list: &str| table[list].as_array().into_iter().flatten().filter_map(Value::as_str);
    let failing = table["fail"].as_object().into_iter().flat_map(|all| all.keys());
    let cases: Vec<(&str, Outcome)> = (failing.map(|each| (each.as_str(), Outcome::Fails)))
        .chain(listed("areFalse").map(|each| (each, Outcome::False)))
        .chain(listed("areTrue").map(|each| (each, Outcome::True)))
        .collect();
    // A label picks the one expression that a request tries.
    let guard = |(index, (each, _)): (usize, &(&str, Outcome))| {
        format!("object.metadata.?labels.case.orValue('') != '{index}' || ({each})")
    };
    let guarded: Vec<String> = cases.iter().enumerate().map(guard).collect();

    let _plane = ControlPlane::start()?;
    Space::run("rules", |space| {
        space.kubectl(&["label", "namespace", &space.name, "team=shop"])?.ok()?;
        enact_in_kubernetes(&guarded)?;
        for (number, some) in guarded.chunks(64).enumerate() {
            let rule = |(index, each): (usize, &String)| json!({"name": format!("r{index}"), "expression": each, "message": "no"});
            let rules: Value = some.iter().enumerate().map(rule).collect();
            space.enact(&number.to_string(), json!({"enforcement": "Warn", "rules": rules}))?;
        }
        let outcomes = |index: usize| {
            let mut redis = space::redis("cache", table["spec"].clone());
            redis["metadata"]["labels"] = json!({"case": index.to_string()});
            let reply = space.dry_run(&redis)?;
            ensure!(reply.is_success, "{reply:?}");
            let theirs = Outcome::of(&reply.warnings, "ValidatingAdmissionPolicy", "resulted in error");
            Ok([theirs, Outcome::of(&reply.warnings, "of the policy", "cannot be evaluated")])
        };
        eventually("the API server applies its policy", || {
            ensure!(outcomes(0)?[0] == Outcome::Fails);
            Ok(())
        })?;
        let mut wrong = vec![];
        for (index, (expression, expected)) in cases.iter().enumerate() {
            let found = outcomes(index)?;
            wrong.extend((found != [*expected; 2]).then(|| format!("{expression}: theirs and ours are {found:?}")));
        }
        ensure!(wrong.is_empty(), "{}", wrong.join("\n"));
        Ok(())
    })
}

/// The name and the rule of each violation in a list of a policy's status, or of `audit -o json`.
fn names_and_rules(violations: &Value) -> Value {
    violations.as_array().into_iter().flatten().map(|each| json!([each["name"], each["rule"]])).collect()
}

#[test]
fn the_status_the_metric_and_audit_agree_as_an_exception_comes_and_expires() -> Result<()> {
    let plane = ControlPlane::start()?;
    Space::run("audit", |space| {
        let large = space.create("large", json!({"paused": true, "replicas": 7}))?;
        space.create("fine", json!({"paused": true}))?;
        let exports = json!([{"name": "a", "persistentVolumeClaim": {"claimName": "a"}}]);
        space.apply(&space::resource("NFSServer", "files", json!({"exports": exports})))?.ok()?;
        plugin(space, &["audit"])?.expect(0, &["has no RedisopPolicy"])?;

        let rules = json!([
            {"name": "cap", "kinds": ["Redis"], "expression": "object.spec.replicas <= 5", "message": "use at most 5"},
            {"name": "squash", "kinds": ["NFSServer"], "expression": "object.spec.exports.all(e, e.server.squash == 'all')"},
        ]);
        let proposal = space.policy("team", json!({"rules": rules}))?;
        let name = crate::harness::name(&proposal);
        let proposed = space.kubectl_with(&["redisop", "audit", "--policy", "-"], &proposal.to_string())?;
        let violation =
            format!("Redis {}/large\n  spec: the rule cap of the policy {name} says: use at most 5", space.name);
        proposed.expect(1, &[&violation, "3 resources: 2 with violations"])?;

        let all_find = |expected: Value| {
            eventually("the status, the metric and audit agree", || {
                let status = space::get(&format!("{}/{name}", space.collection("RedisopPolicy")))?["status"].take();
                ensure!(names_and_rules(&status["violations"]) == expected, "{status:#}");
                let audit: Value = serde_json::from_str(&plugin(space, &["audit", "-A", "-o", "json"])?.stdout)?;
                ensure!(names_and_rules(&audit["violations"]) == expected, "{audit:#}");
                let count = expected.as_array().context("it is no list")?.len() - 1;
                let metric = format!(r#"redisop_policy_violations{{policy="{name}",rule="cap"}} {count}"#);
                ensure!(plane.controller.get("/metrics")?.contains(&metric), "there is no {metric}");
                Ok(())
            })
        };
        space.enact("team", json!({"rules": rules}))?;
        let both = json!([["files", "squash"], ["large", "cap"]]);
        all_find(both.clone())?;
        large.patch(json!({"config": {"hz": 20}, "restartedAt": "now"}))?;
        space.kubectl(&["annotate", "redis/large", "redisop.dev/restart=Rolling"])?.expect(0, &["use at most 5"])?;
        space.kubectl(&["scale", "redis/large", "--replicas=8"])?.expect(1, &["use at most 5"])?;

        let except_until = |until: jiff::Timestamp| {
            let exception = json!({"namespace": space.name, "name": "large", "reason": "a sale", "until": until});
            space.enact("team", json!({"rules": rules, "exceptions": [exception]}))
        };
        except_until(jiff::Timestamp::now() + jiff::SignedDuration::from_hours(24 * 10))?;
        all_find(json!([["files", "squash"]]))?;
        space.kubectl(&["scale", "redis/large", "--replicas=8"])?.expect(0, &["an exception allows it until"])?;
        plugin(space, &["audit"])?.expect(1, &["Exceptions that expire soon", "a sale", "allow 1 other violation."])?;
        assert!(!plugin(space, &["audit", "--expiring-within", "9d"])?.stdout.contains("a sale"));

        except_until(jiff::Timestamp::now() + jiff::SignedDuration::from_secs(3))?;
        all_find(both)?;
        plugin(space, &["audit"])?.expect(1, &["(expired)"])?;
        space.kubectl(&["delete", "redis/large", "nfsserver/files"])?.ok()?;
        plugin(space, &["audit"])?.expect(0, &["1 resource: 0 with violations"])
    })
}

#[test]
fn an_edit_of_labels_alone_is_judged_too() -> Result<()> {
    let _plane = ControlPlane::start()?;
    Space::run("labels", |space| {
        space.create("cache", json!({"paused": true}))?;
        let rule =
            json!({"name": "owner", "expression": "has(object.metadata.labels.owner)", "message": "name an owner"});
        space.enact("team", json!({"objectSelector": {"matchLabels": {"use": "queue"}}, "rules": [rule]}))?;
        space.kubectl(&["label", "redis/cache", "use=queue"])?.expect(1, &["name an owner"])?;
        space.kubectl(&["label", "redis/cache", "use=queue", "owner=shop"])?.ok()?;
        space.kubectl(&["label", "redis/cache", "owner-"])?.expect(1, &["name an owner"])
    })
}
