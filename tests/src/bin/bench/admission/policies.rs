//! The policies that admission is measured with, and the same rules as Kubernetes' own policies.

use anyhow::{Result, ensure};
use redisop_tests::space::{self, Space};
use redisop_tests::{Cleanup, eventually};
use serde_json::{Value, json};

const ADMISSION: &str = "/apis/admissionregistration.k8s.io/v1";
const BINDINGS: &str = "validatingadmissionpolicybindings";
const POLICIES: &str = "validatingadmissionpolicies";

/// No two policies have the same expression, and the benchmark's object meets them all.
fn expressions(index: usize) -> [String; 5] {
    [
        format!("object.spec.replicas <= {}", 9 + index),
        format!("!has(object.spec.acceptDataLoss) || object.metadata.name == 'scratch-{index}'"),
        format!("object.spec.?storage.?storageClassName.orValue('standard') in ['standard', 'class-{index}']"),
        format!("quantity(object.spec.resources.limits.memory).isLessThan(quantity('{}Gi'))", 8 + index),
        format!("object.spec.config.all(name, !name.startsWith('module-{index}-'))"),
    ]
}

/// Returns a policy with defaults, every limit and five rules, so that each review goes through all of them.
pub fn ours(index: usize) -> Value {
    let labels = json!({format!("example.com/policy-{index}"): "yes"});
    let rule =
        |(number, expression): (usize, &String)| json!({"name": format!("rule-{number}"), "expression": expression});
    json!({
        "priority": index % 10,
        "defaults": {"redis": {"config": {"hz": 20}, "sentinel": {"downAfter": "5s"}, "podTemplate": {"metadata": {"labels": labels}}}},
        "limits": {"minReplicas": 2, "maxMemory": "8Gi", "maxStorage": "100Gi", "allowedImages": ["redis", "valkey/*", "haproxy"], "require": ["auth"]},
        "rules": expressions(index).iter().enumerate().map(rule).collect::<Value>(),
    })
}

/// Has the API server itself apply the rules of `count` policies to one namespace, until the result is dropped.
pub fn enact_in_kubernetes(space: &Space, count: usize, valid: &Value) -> Result<Cleanup<impl FnMut() -> Result<()>>> {
    let delete =
        |plural: &str| space::send("DELETE", &format!("{ADMISSION}/{plural}?labelSelector=bench"), &Value::Null)?.ok();
    let cleanup = Cleanup(move || delete(BINDINGS).and_then(|_| delete(POLICIES)).map(drop));
    let rule =
        json!({"apiGroups": ["redisop.dev"], "apiVersions": ["*"], "operations": ["CREATE"], "resources": ["redises"]});
    let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": space.name}});
    for index in 0..count {
        let metadata = json!({"name": format!("bench-{index}"), "labels": {"bench": "yes"}});
        let validations = expressions(index).map(|expression| json!({"expression": expression}));
        let policy = json!({"matchConstraints": {"resourceRules": [rule], "namespaceSelector": selector}, "validations": validations});
        let binding = json!({"policyName": metadata["name"], "validationActions": ["Deny"]});
        for (plural, spec) in [(POLICIES, policy), (BINDINGS, binding)] {
            space::send("POST", &format!("{ADMISSION}/{plural}"), &json!({"metadata": metadata, "spec": spec}))?
                .ok()?;
        }
    }
    // Only the last policy refuses this setting.
    let mut invalid = valid.clone();
    invalid["spec"]["config"][format!("module-{}-path", count - 1)] = 1.into();
    eventually("the API server applies its policies", || {
        ensure!(space.dry_run(&invalid)?.body["message"].to_string().contains(&format!("'bench-{}'", count - 1)));
        Ok(())
    })?;
    Ok(cleanup)
}
