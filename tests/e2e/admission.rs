use anyhow::{Result, ensure};
use redisop_tests::eventually;
use redisop_tests::shell::Output;
use redisop_tests::space::{self, Space};
use serde_json::{Value, json};

fn dry_run(space: &Space, spec: Value) -> Result<Output> {
    space
        .kubectl_with(&["apply", "--dry-run=server", "-o", "json", "-f", "-"], &space::redis("cache", spec).to_string())
}

#[test]
fn the_budget_rule_and_the_quorums_range_are_enforced() -> Result<()> {
    Space::shared("budget", |space| {
        for (sentinel, field, reason) in [
            (
                json!({"pdb": {"maxUnavailable": 2}}),
                "pdb.maxUnavailable",
                "leaves 1, but a failover with quorum 2 needs 2",
            ),
            (json!({"pdb": {"maxUnavailable": "34%"}}), "pdb.maxUnavailable", "(rounded up) lets 2 of 3"),
            (
                json!({"replicas": 5, "quorum": 2, "pdb": {"minAvailable": 2}}),
                "pdb.minAvailable",
                "set minAvailable to 3 or more",
            ),
            (json!({"replicas": 5, "quorum": 4, "pdb": {"maxUnavailable": 2}}), "pdb.maxUnavailable", "needs 4"),
            (json!({"pdb": {"minAvailable": 4}}), "pdb.minAvailable", "more than the 3 pods"),
            (json!({"pdb": {"minAvailable": 2, "maxUnavailable": 1}}), "pdb", "both set"),
            (json!({"quorum": 4}), "quorum", "use 1 to 3"),
            (json!({"quorum": 0}), "quorum", "use 1 to 3"),
        ] {
            dry_run(space, json!({"sentinel": sentinel}))?.expect(1, &[&format!("spec.sentinel.{field}: "), reason])?;
        }
        dry_run(space, json!({"sentinel": {"replicas": 5, "pdb": {"maxUnavailable": "40%"}}}))?.expect(0, &[])?;
        dry_run(space, json!({"sentinel": {"pdb": {"minAvailable": "100%"}}}))?
            .expect(0, &["Warning", "blocks node drains"])
    })
}

#[test]
fn timeouts_are_defaulted_and_survive_a_second_apply() -> Result<()> {
    Space::shared("defaults", |space| {
        let spec = json!({"paused": true, "haproxy": {"enabled": true, "timeouts": {"client": 0, "server": "2m"}}});
        let instance = space.create("cache", spec.clone())?;
        let stored = instance.resource()?;
        assert_eq!(
            json!(stored.spec)["haproxy"]["timeouts"],
            json!({"connect": "5s", "client": "30s", "server": "2m"})
        );
        space.kubectl_with(&["replace", "-f", "-"], &space::redis("cache", spec).to_string())?.ok()?;
        assert_eq!(instance.resource()?.metadata.generation, stored.metadata.generation);

        let without_spec = json!({"apiVersion": "redisop.dev/v1alpha1", "kind": "Redis", "metadata": {"name": "bare"}});
        let created =
            space.kubectl_with(&["create", "--dry-run=server", "-o", "json", "-f", "-"], &without_spec.to_string())?;
        created.expect(0, &["redismaster"])
    })
}

#[test]
fn fields_are_explained_and_the_examples_are_accepted() -> Result<()> {
    Space::shared("explain", |space| {
        space.kubectl(&["explain", "redis.spec.haproxy.timeouts.tunnel"])?.expect(0, &["Idle subscribers"])?;
        let examples = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/examples");
        let output = space.kubectl(&["create", "--dry-run=server", "-f", examples])?;
        assert_eq!((output.code, output.stdout.lines().count(), &*output.stderr), (Some(0), 4, ""));
        Ok(())
    })
}

#[test]
fn an_operation_is_checked_without_the_webhook_and_fails_without_a_target() -> Result<()> {
    Space::shared("operation", |space| {
        let apply = |mut spec: Value| {
            spec["target"] = json!({"kind": "Redis", "name": "nothing"});
            space.apply(&json!({"apiVersion": "redisop.dev/v1alpha1", "kind": "RedisopOperation", "metadata": {"name": "op"}, "spec": spec}))
        };
        apply(json!({}))?.expect(1, &["spec: ", "nothing to do"])?;
        apply(json!({"failover": {}, "startWithin": "soon"}))?.expect(1, &["spec.startWithin: ", "not a duration"])?;
        apply(json!({"failover": {}, "startWithin": "1m30s"}))?.ok()?;
        apply(json!({"failover": {"to": "other"}, "startWithin": "1m30s"}))?
            .expect(1, &["spec: ", "cannot be changed"])?;
        space.kubectl(&["wait", "rop/op", "--for=jsonpath={.status.phase}=Failed", "--timeout=2m"])?.ok()?;
        space.kubectl(&["get", "rop"])?.expect(0, &["there is no Redis \"nothing\""])
    })
}

#[test]
fn the_ca_bundle_comes_from_the_secret_and_is_filled_in_again() -> Result<()> {
    Space::exclusive("certs", |space| {
        let ca = space::get("/api/v1/namespaces/redisop-system/secrets/redisop-webhook-tls")?["data"]["ca.crt"].take();
        assert!(ca.is_string());
        for kind in ["mutatingwebhookconfigurations", "validatingwebhookconfigurations"] {
            let blank = r#"[{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}]"#;
            space.kubectl(&["patch", kind, "redisop", "--type=json", "-p", blank])?.ok()?;
            eventually("the caBundle is back", || {
                let configuration = space::get(&format!("/apis/admissionregistration.k8s.io/v1/{kind}/redisop"))?;
                ensure!(configuration["webhooks"][0]["clientConfig"]["caBundle"] == ca);
                Ok(())
            })?;
        }
        eventually("admission works", || dry_run(space, json!({}))?.expect(0, &["redismaster"]))
    })
}
