//! The webhook's pods restart, or are gone.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use redisop_tests::probes::{admit, without_a_failure};
use redisop_tests::space::{self, Space};
use redisop_tests::{Cleanup, eventually, operator};
use serde_json::{Value, json};

use crate::doctor::doctor;

#[test]
#[ignore = "it needs the lab to itself"]
fn no_request_fails_through_a_rolling_restart_whose_new_pod_waits_for_the_policies() -> Result<()> {
    Space::run("restart", |space| {
        let probe = || admit(space);
        without_a_failure(&[&probe, &probe, &probe], || {
            let before = operator::webhooks()?;
            let let_read = |resource: &str| {
                let patch = json!([{"op": "replace", "path": "/rules/1/resources", "value": [resource]}]).to_string();
                operator::kubectl(&["patch", "clusterrole/redisop-webhook", "--type=json", "-p", &patch])?
                    .ok()
                    .map(drop)
            };
            let rights = Cleanup(|| let_read("redisoppolicies"));
            let_read("nothing")?;
            operator::kubectl(&["rollout", "restart", "deployment/redisop-webhook"])?.ok()?;
            eventually("the new pod has its certificate, and no policies", || {
                let pod = operator::pods("webhook")?
                    .into_iter()
                    .find(|pod| !operator::is_ready(pod))
                    .context("no new pod")?;
                let name = pod["metadata"]["name"].as_str().unwrap_or_default();
                operator::kubectl(&["logs", name])?.expect(0, &["serving its certificate", "a watch failed"])
            })?;
            std::thread::sleep(Duration::from_secs(3));
            assert_eq!(operator::webhooks()?, before);
            drop(rights);

            operator::kubectl(&["rollout", "status", "deployment/redisop-webhook", "--timeout=2m"])?.ok()?;
            operator::wait_for_pods("webhook", 2)?;
            assert!(operator::webhooks()?.iter().all(|webhook| !before.contains(webhook)));
            Ok(())
        })
    })
}

#[test]
#[ignore = "it needs the lab to itself"]
fn with_the_webhook_at_zero_a_failover_and_a_deletion_work() -> Result<()> {
    Space::run("no-webhook", |space| {
        let instance = space.start("cache", json!({}))?;
        let (master, epoch) = (instance.wait_ready()?, instance.epoch()?);
        let _webhook = Cleanup(|| {
            operator::scale("webhook", 2)?;
            eventually("admission works", || space.dry_run(&space::redis("other", json!({})))?.ok().map(drop))
        });
        operator::scale("webhook", 0)?;
        space.apply(&space::redis("other", json!({})))?.expect(1, &["failed calling webhook"])?;
        doctor(space, &[])?.expect(1, &["cannot call the webhook", "describe deployment redisop-webhook"])?;

        instance.failover(&[])?.ok()?;
        assert_ne!(instance.wait_ready_after(epoch)?, master);
        space.kubectl(&["create", "configmap", "unrelated"])?.ok()?;
        let edit = |metadata: Value| {
            space
                .kubectl(&["patch", "redis/cache", "--type=merge", "-p", &json!({"metadata": metadata}).to_string()])?
                .ok()
        };
        edit(json!({"labels": {"team": "shop"}, "annotations": {"note": "a"}, "finalizers": ["example.com/hold"]}))?;
        space.kubectl(&["delete", "redis/cache", "--wait=false"])?.ok()?;
        edit(json!({"finalizers": null}))?;
        eventually("all of it is gone", || {
            ensure!(instance.target().is_err() && space.list("apps/v1", "statefulsets")?.is_empty());
            Ok(())
        })
    })
}
