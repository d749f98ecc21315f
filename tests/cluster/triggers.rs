use anyhow::{Result, ensure};
use redisop_tests::eventually;
use redisop_tests::instance::ALL;
use redisop_tests::sample::{expect_filled, fill};
use redisop_tests::space::{self, Space};
use serde_json::{Value, json};

fn operations(space: &Space) -> Result<Vec<Value>> {
    space.list("redisop.dev/v1alpha1", "redisopoperations")
}

#[test]
fn the_annotation_and_restarted_at_each_restart_once() -> Result<()> {
    Space::run("asked", |space| {
        let spec = json!({"replicas": 1, "storage": {"size": "1Gi"}, "restartedAt": "at birth"});
        let instance = space.start("cache", spec)?;
        fill(&instance)?;
        assert_eq!(operations(space)?.len(), 0);
        let annotate =
            |mode: &str| space.kubectl(&["annotate", "redis", "cache", &format!("redisop.dev/restart={mode}")]);
        annotate("now")?.expect(1, &["metadata.annotations.redisop.dev/restart: ", "use Rolling or FullCluster"])?;
        for mode in ["ROLLING", "fullcluster"] {
            let before = instance.uids(ALL)?;
            annotate(mode)?.ok()?;
            eventually("the annotation is removed", || {
                let annotations = instance.target()?.metadata.annotations.unwrap_or_default();
                ensure!(!annotations.keys().any(|key| key.starts_with("redisop.dev/restart")));
                Ok(())
            })?;
            assert!(instance.uids(ALL)?.is_disjoint(&before), "{mode}");
        }

        let before = instance.uids(ALL)?;
        instance.patch(json!({"restartedAt": "2027-01-01T00:00:00Z"}))?;
        instance.wait_replaced(&before)?;
        let after = instance.uids(ALL)?;
        for value in [Value::Null, json!("2027-01-01T00:00:00Z")] {
            instance.patch(json!({"restartedAt": value}))?;
            instance.wait_ready()?;
        }
        space.kubectl(&["wait", "rop", "--all", "--for=condition=Ready"])?.ok()?;
        let mut modes: Vec<String> =
            operations(space)?.iter().map(|each| each["spec"]["restart"]["mode"].to_string()).collect();
        modes.sort();
        assert_eq!((modes.join(" "), instance.uids(ALL)?), (r#""FullCluster" "Rolling" "Rolling""#.into(), after));
        expect_filled(&instance)
    })
}

#[test]
#[ignore = "it takes over a minute, and a shorter scenario covers its main path"]
fn a_pod_annotation_and_kubectl_rollout_restart_go_by_the_engine() -> Result<()> {
    Space::run("kubectl", |space| {
        let instance = space.start("cache", json!({"replicas": 2}))?;
        fill(&instance)?;
        let (before, epoch) = (instance.uids(ALL)?, instance.epoch()?);
        space.kubectl(&["annotate", "pod", "cache-redis-0", "redisop.dev/recreate=true"])?.ok()?;
        assert_eq!(instance.wait_ready_after(epoch)?, "cache-redis-1");
        assert_eq!(instance.uids(ALL)?.difference(&before).count(), 1);

        let (data_pods, sentinels) = (instance.uids(&["redis"])?, instance.uids(&["sentinel"])?);
        space.kubectl(&["rollout", "restart", "statefulset/cache-redis"])?.ok()?;
        assert_eq!(instance.wait_replaced(&data_pods)?, "cache-redis-0");
        assert_eq!((instance.epoch()?, instance.uids(&["sentinel"])?), (epoch + 2, sentinels));
        expect_filled(&instance)
    })
}

#[test]
fn on_call_restarts_by_label_and_cannot_edit_a_spec() -> Result<()> {
    Space::run("on-call", |space| {
        let spec = json!({"replicas": 1, "storage": {"size": "1Gi"}});
        let [a, b, other] =
            [space.create("a", spec.clone())?, space.create("b", spec.clone())?, space.start("other", spec)?];
        let label = format!("set={}", space.name);
        space.create("a-stopped", json!({"replicas": 0}))?;
        space.kubectl(&["label", "redis", "a", "a-stopped", "b", &label])?.ok()?;
        space.kubectl(&["create", "rolebinding", "night", "--clusterrole=redisop-on-call", "--user=night"])?.ok()?;
        a.wait_ready()?;
        b.wait_ready()?;
        let before = [a.uids(ALL)?, b.uids(ALL)?, other.uids(ALL)?];

        space
            .kubectl(&["redisop", "restart", "-A", "-l", &label, "--dry-run"])?
            .expect(0, &["/a: would be", "/b: would be"])?;
        space
            .kubectl(&["redisop", "restart", "-l", &label, "--component=haproxy"])?
            .expect(1, &["a-stopped is left out", "Failed", &format!("Not restarted: {}/b", space.name)])?;
        assert_eq!(operations(space)?.len(), 1);
        space.kubectl(&["delete", "rop", "--all"])?.ok()?;
        let done = space.kubectl(&["redisop", "restart", "-l", &label, "--as=night", "-o", "json"])?.ok()?;
        let done: Vec<Value> = serde_json::from_str(&done)?;
        assert!(done.iter().map(|each| &each["status"]["phase"]).eq(["Succeeded"; 2].iter()));
        assert_eq!(
            [a.uids(ALL)? == before[0], b.uids(ALL)? == before[1], other.uids(ALL)? == before[2]],
            [false, false, true]
        );
        let consent = json!({"spec": {"acceptDataLoss": true}}).to_string();
        space
            .kubectl(&["patch", "redis", "a", "--type=merge", "-p", &consent, "--as=night"])?
            .expect(1, &["forbidden"])?;

        for number in 0..25 {
            let request = json!({"target": {"kind": "Redis", "name": "other"}, "failover": {"to": "other-redis-0"}});
            let operation = space::resource("RedisopOperation", &format!("f{number}"), request);
            space::send("POST", &space.collection("RedisopOperation"), &operation)?.ok()?;
        }
        eventually("the history is bounded for each target", || {
            let left = operations(space)?;
            ensure!(
                left.len() == 22 && left.iter().all(|each| each["status"]["phase"] == "Succeeded"),
                "{}",
                left.len()
            );
            Ok(())
        })
    })
}
