use anyhow::{Result, ensure};
use redisop_tests::eventually;
use redisop_tests::nodes::Victim;
use redisop_tests::space::{self, Space};
use serde_json::{Value, json};

/// Evicts all the Sentinels that Kubernetes will let go, keeps them from coming back, and then has the rest fail over.
fn evict_and_fail_over(sentinel: Value, must_stay: usize) -> Result<()> {
    Space::run("evictions", |space| {
        let instance = space.start("cache", json!({"replicas": 2, "sentinel": sentinel}))?;
        // Paused, so that the controller lets the change stand.
        instance.patch(json!({"paused": true}))?;
        instance.wait_ready()?;
        let nowhere = json!({"spec": {"template": {"spec": {"nodeSelector": {"no": "such-node"}}}}}).to_string();
        space.kubectl(&["patch", "statefulset", "cache-sentinel", "-p", &nowhere])?.ok()?;
        let (master, epoch, sentinels) = (instance.wait_ready()?, instance.epoch()?, instance.pod_names("sentinel")?);
        eventually("the budget counts every Sentinel", || {
            let status = space.get("policy/v1", "poddisruptionbudgets/cache-sentinel")?["status"].take();
            ensure!(status["currentHealthy"] == sentinels.len() && status["expectedPods"] == sentinels.len());
            Ok(())
        })?;

        let mut staying = sentinels.clone();
        for pod in &sentinels {
            let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
            let reply =
                space::send("POST", &format!("/api/v1/namespaces/{}/pods/{pod}/eviction", space.name), &eviction)?;
            if reply.is_success {
                staying.retain(|other| other != pod);
            } else {
                assert!(reply.body["message"].to_string().contains("disruption budget"), "{reply:?}");
            }
        }
        assert_eq!(staying.len(), must_stay);
        eventually("the evicted are gone", || {
            let running = instance.pods("sentinel")?.into_iter().filter(|pod| pod["status"]["phase"] == "Running");
            ensure!(running.count() == must_stay);
            Ok(())
        })?;

        // Frozen with its agent, so that nothing but the Sentinels can replace it.
        instance.signal(&master, "STOP", Victim::Container)?;
        let failed_over = instance.wait_for("the Sentinels fail over", |status| {
            status.epoch > Some(epoch) && status.master.as_ref().is_some_and(|new| *new != master)
        });
        instance.signal(&master, "CONT", Victim::Container)?;
        failed_over.map(drop)
    })
}

#[test]
fn the_built_in_budget_leaves_enough() -> Result<()> {
    evict_and_fail_over(json!({}), 2)
}

#[test]
fn a_percentage_that_may_go_leaves_a_majority() -> Result<()> {
    evict_and_fail_over(json!({"replicas": 5, "quorum": 2, "pdb": {"maxUnavailable": "21%"}}), 3)
}

#[test]
fn a_percentage_that_must_stay_leaves_the_quorum() -> Result<()> {
    evict_and_fail_over(json!({"replicas": 5, "quorum": 4, "pdb": {"minAvailable": "61%"}}), 4)
}

#[test]
fn a_number_that_must_stay_leaves_a_majority_of_an_even_count() -> Result<()> {
    evict_and_fail_over(json!({"replicas": 4, "quorum": 2, "pdb": {"minAvailable": 3}}), 3)
}
