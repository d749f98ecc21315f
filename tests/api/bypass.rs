//! What holds when the webhook is not asked.

use anyhow::{Result, ensure};
use redisop_api::Kind;
use redisop_api::admission::{Context, judge};
use redisop_api::problem::Reason;
use redisop_tests::space::{self, Space};
use redisop_tests::{Cleanup, eventually, operator};
use serde_json::{Value, json};

use crate::harness::ControlPlane;

/// Every budget as a number, and the percentages on both sides of each step of the rounding.
fn pdbs(count: u32) -> Vec<Value> {
    let percentages = (0..=count).flat_map(|pods| [pods * 100 / count, (pods * 100 / count + 1).min(100)]);
    let amounts = (0..=count + 1).map(Value::from).chain(percentages.map(|percent| format!("{percent}%").into()));
    amounts.flat_map(|amount| [json!({"maxUnavailable": amount}), json!({"minAvailable": amount})]).collect()
}

#[test]
fn cel_alone_gives_the_webhooks_verdict_on_quorums_and_budgets() -> Result<()> {
    let _plane = ControlPlane::start()?;
    Space::run("cel", |space| {
        let _exempt = operator::exempt(space)?;
        let mut specs = vec![
            json!({"sentinel": {"quorum": 4}}),
            json!({"sentinel": {"quorum": 0}}),
            json!({"sentinel": {"pdb": {"maxUnavailable": "2"}}}),
            json!({"sentinel": {"pdb": {"maxUnavailable": 1, "minAvailable": 2}}}),
            json!({"sentinel": {"pdb": {"maxUnavailable": 3, "enabled": false}}}),
            json!({"replicas": 1, "sentinel": {"pdb": {"maxUnavailable": 3}}}),
        ];
        for (count, quorum) in (1..=9).flat_map(|count| (1..=count).map(move |quorum| (count, quorum))) {
            specs.extend(
                pdbs(count).iter().map(|pdb| json!({"sentinel": {"replicas": count, "quorum": quorum, "pdb": pdb}})),
            );
        }
        for object in specs.into_iter().map(|spec| space::redis("cache", spec)) {
            let (faults, reply) = (judge(Kind::Redis, &object, Context::NEW).faults, space.dry_run(&object)?);
            let causes = reply.body["details"]["causes"].as_array().into_iter().flatten();
            let fields: Vec<&Value> = causes.map(|cause| &cause["field"]).collect();
            assert_eq!(fields, faults.iter().map(|fault| &*fault.field).collect::<Vec<_>>(), "{object}: {reply:?}");
            assert_eq!(reply.is_success, faults.is_empty(), "{object}: {reply:?}");
        }
        Ok(())
    })
}

#[test]
fn what_slips_through_is_flagged_not_applied_and_can_be_edited_and_deleted() -> Result<()> {
    let _plane = ControlPlane::start()?;
    Space::run("slipped", |space| {
        let instance = space.create("cache", json!({"replicas": 1}))?;
        eventually("its objects exist", || space.get("apps/v1", "statefulsets/cache-redis"))?;
        instance.wait_for("its spec is accepted", |status| status.accepted.is_some())?;
        let applied = || Ok::<_, anyhow::Error>(space.get("v1", "configmaps/cache-redisop")?["data"].take());
        let before = applied()?;
        let exempt = operator::exempt(space)?;
        instance.patch(json!({"config": {"port": 1, "hz": 20}}))?;
        instance.wait_problem("InvalidSpec", "spec.config.port: the operator owns")?;
        instance.patch(json!({"config": {"port": null}, "sentinel": {"masterName": "other"}}))?;
        instance.wait_problem("InvalidSpec", "spec.sentinel.masterName: clients and running Sentinels")?;
        assert_eq!(applied()?, before);

        // As if it had been stored before the CEL rules were.
        const RULES: &str = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/x-kubernetes-validations";
        let crd = space::get("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/redises.redisop.dev")?;
        let mut unsafe_pdb = space::redis("old", json!({"sentinel": {"pdb": {"maxUnavailable": 3}}}));
        unsafe_pdb["metadata"]["finalizers"] = json!(["example.com/hold"]);
        let set_rules = |rules: &Value| {
            let patch = json!([{"op": "add", "path": RULES, "value": rules}]).to_string();
            space.kubectl(&["patch", "crd", "redises.redisop.dev", "--type=json", "-p", &patch])?.ok()?;
            eventually("the API server follows", || {
                let reply = space.dry_run(&space::redis("probe", unsafe_pdb["spec"].clone()))?;
                ensure!(reply.is_success == (*rules == json!([])), "{reply:?}");
                Ok(())
            })
        };
        let rules = Cleanup(|| set_rules(crd.pointer(RULES).unwrap_or(&Value::Null)));
        set_rules(&json!([]))?;
        space.apply(&unsafe_pdb)?.ok()?;
        drop((rules, exempt));

        let old = redisop_tests::instance::Instance { space, name: "old".into(), kind: Default::default() };
        old.wait_problem("InvalidSpec", "spec.sentinel.pdb.maxUnavailable")?;
        old.patch(json!({"sentinel": {"downAfter": "5s"}}))?;
        let worse = old.patch(json!({"sentinel": {"downAfter": "soon"}})).expect_err("it adds a fault").to_string();
        assert!(worse.contains("spec.sentinel.downAfter: ") && worse.contains("not a duration"), "{worse}");
        old.wait_problem("InvalidSpec", "spec.sentinel.pdb.maxUnavailable")?;
        let workloads = space.list("apps/v1", "statefulsets?labelSelector=app.kubernetes.io/instance=old")?;
        assert_eq!(workloads, [Value::Null; 0]);
        space.kubectl(&["delete", "redis/old", "--wait=false"])?.ok()?;
        space.kubectl(&["patch", "redis/old", "--type=merge", "-p", r#"{"metadata": {"finalizers": null}}"#])?.ok()?;
        assert!(old.target().is_err());

        instance.patch(json!({"sentinel": {"masterName": "redismaster"}}))?;
        instance.wait_for("its spec is valid", |status| {
            status.problems.iter().all(|each| each.reason != Reason::InvalidSpec)
        })?;
        assert_ne!(applied()?, before);
        Ok(())
    })
}
