//! What our PodDisruptionBudgets let go, by Kubernetes' own disruption controller and eviction API.

use anyhow::{Result, ensure};
use redisop_tests::eventually;
use redisop_tests::instance::{ALL, Instance};
use redisop_tests::space::{self, Reply, Space};
use serde_json::{Value, json};

use crate::harness::{ControlPlane, name};

/// Those that create pods, and the one that counts them.
const CONTROLLERS: &[&str] = &["serviceaccount", "statefulset", "deployment", "replicaset", "disruption"];

/// Reports the component's pods as running and ready, and waits until its PodDisruptionBudget counts them all.
/// Returns their names.
fn make_ready(instance: &Instance<'_>, component: &str, count: usize) -> Result<Vec<String>> {
    let space = instance.space;
    let pods: Vec<String> = eventually("the pods are created", || {
        let pods = instance.pods(component)?;
        ensure!(pods.len() == count, "there are {}", pods.len());
        Ok(pods.iter().map(|pod| name(pod).to_owned()).collect())
    })?;
    let ready = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
    for pod in &pods {
        space::send("PATCH", &format!("/api/v1/namespaces/{}/pods/{pod}/status", space.name), &ready)?.ok()?;
    }
    eventually("the PodDisruptionBudget counts every pod", || {
        let status =
            space.get("policy/v1", &format!("poddisruptionbudgets/{}-{component}", instance.name))?["status"].take();
        ensure!(status["currentHealthy"] == count && status["expectedPods"] == count, "{status}");
        Ok(())
    })?;
    Ok(pods)
}

fn evict(space: &Space, pod: &str, query: &str) -> Result<Reply> {
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
    space::send("POST", &format!("/api/v1/namespaces/{}/pods/{pod}/eviction{query}", space.name), &eviction)
}

/// Evicts all the Sentinels that Kubernetes will let go. Their replacements stay pending, as there is no node.
fn evict_sentinels(sentinel: Value, count: usize, must_stay: usize) -> Result<()> {
    let plane = ControlPlane::start()?;
    let _controllers = plane.kubernetes.run_controllers(CONTROLLERS)?;
    Space::run("evictions", |space| {
        let instance = space.create("cache", json!({"replicas": 2, "sentinel": sentinel}))?;
        let mut staying = 0;
        for pod in make_ready(&instance, "sentinel", count)? {
            let reply = evict(space, &pod, "")?;
            if !reply.is_success {
                assert!(reply.body["message"].to_string().contains("disruption budget"), "{reply:?}");
                staying += 1;
            }
        }
        assert_eq!(staying, must_stay);
        eventually("the evicted are gone", || {
            let running = instance.pods("sentinel")?.into_iter().filter(|pod| pod["status"]["phase"] == "Running");
            ensure!(running.count() == must_stay);
            Ok(())
        })
    })
}

#[test]
fn the_built_in_budget_leaves_enough() -> Result<()> {
    evict_sentinels(json!({}), 3, 2)
}

#[test]
fn a_percentage_that_may_go_leaves_a_majority() -> Result<()> {
    evict_sentinels(json!({"replicas": 5, "quorum": 2, "pdb": {"maxUnavailable": "21%"}}), 5, 3)
}

#[test]
fn a_percentage_that_must_stay_leaves_the_quorum() -> Result<()> {
    evict_sentinels(json!({"replicas": 5, "quorum": 4, "pdb": {"minAvailable": "61%"}}), 5, 4)
}

#[test]
fn a_number_that_must_stay_leaves_a_majority_of_an_even_count() -> Result<()> {
    evict_sentinels(json!({"replicas": 4, "quorum": 2, "pdb": {"minAvailable": 3}}), 4, 3)
}

#[test]
fn each_budget_decides_on_evictions() -> Result<()> {
    let plane = ControlPlane::start()?;
    let _controllers = plane.kubernetes.run_controllers(CONTROLLERS)?;
    Space::run("budgets", |space| {
        let instance = space.create("cache", json!({"replicas": 2, "haproxy": {"enabled": true}}))?;
        let mut pods = vec![];
        for (component, count) in ALL.iter().zip([2, 3, 2]) {
            pods.push(make_ready(&instance, component, count)?.remove(0));
        }
        // Each answer is the opposite of the one before, so none can come from an outdated PodDisruptionBudget.
        for (pdb, may_go) in [
            (json!({}), true),
            (json!({"maxUnavailable": 0}), false),
            (json!({"maxUnavailable": null, "minAvailable": "50%"}), true),
            (json!({"minAvailable": "100%"}), false),
            (json!({"minAvailable": null, "enabled": false}), true),
        ] {
            instance.patch(json!({"pdb": pdb, "sentinel": {"pdb": pdb}, "haproxy": {"pdb": pdb}}))?;
            for pod in &pods {
                eventually(&format!("{pdb} decides on {pod}"), || {
                    let reply = evict(space, pod, "?dryRun=All")?;
                    let is_refused = reply.body["details"]["causes"].to_string().contains("healthy pods");
                    ensure!((reply.is_success, is_refused) == (may_go, !may_go), "{reply:?}");
                    Ok(())
                })?;
            }
        }

        let lone = space.create("lone", json!({"replicas": 1}))?;
        let pod = make_ready(&lone, "redis", 1)?.remove(0);
        let reply = evict(space, &pod, "?dryRun=All")?;
        assert!(
            reply.body["details"]["causes"].to_string().contains("healthy pods"),
            "the only copy may go: {reply:?}"
        );
        lone.patch(json!({"acceptDataLoss": true}))?;
        eventually("it may go with consent", || evict(space, &pod, "?dryRun=All")?.ok().map(drop))
    })
}
