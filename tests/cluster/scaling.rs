use anyhow::{Result, ensure};
use redisop_api::redis::READY;
use redisop_tests::instance::{ALL, Instance, ask};
use redisop_tests::load::{Load, Way};
use redisop_tests::sample::{expect_filled, fill};
use redisop_tests::space::Space;
use redisop_tests::{Database, eventually};
use serde_json::{Value, json};

#[test]
#[ignore = "it takes over a minute, and a shorter scenario covers its main path"]
fn scaling_by_the_subresource_loses_nothing() -> Result<()> {
    Space::run("scale", |space| {
        let instance =
            space.start("cache", json!({"replicas": 1, "storage": {"size": "1Gi"}, "haproxy": {"enabled": true}}))?;
        let load = Load::start(&instance, &[Way::Haproxy])?;
        let scale = |replicas: i32| -> Result<()> {
            space.kubectl(&["scale", "redis/cache", &format!("--replicas={replicas}")])?.ok()?;
            let sentinels = if replicas > 1 { 3 } else { 0 };
            instance.wait_for("it is scaled", |status| {
                (status.replicas, status.redis().unwrap().ready_sentinels, status.is(READY))
                    == (Some(replicas), Some(sentinels), replicas > 0)
            })?;
            Ok(())
        };
        scale(3)?;
        instance.failover(&["--to", "cache-redis-2"])?.ok()?;
        scale(1)?;
        load.wait_for_writes()?;
        scale(0)?;
        scale(3)?;
        assert_eq!(instance.wait_ready()?, "cache-redis-0", "the others' claims are stale");

        space.kubectl(&["scale", "redis/cache", "--replicas=99"])?.expect(1, &["spec.replicas: 99 is out of range"])?;
        scale(3)?;
        load.expect_none_lost(&instance)
    })
}

fn known_to_sentinels(instance: &Instance<'_>, what: &str) -> Result<Vec<usize>> {
    let count = |pod: &String| {
        Ok(ask::<Vec<redis::Value>>(&mut instance.admin(pod)?, &format!("SENTINEL {what} redismaster"))?.len())
    };
    instance.pod_names("sentinel")?.iter().map(count).collect()
}

#[test]
fn three_five_two_with_the_master_among_those_that_go_loses_nothing_and_leaves_no_ghost() -> Result<()> {
    Space::run("three-five-two", |space| {
        let instance = space.start("cache", json!({"haproxy": {"enabled": true}}))?;
        let load = Load::start(&instance, &Way::ALL)?;
        instance.patch(json!({"replicas": 5, "sentinel": {"replicas": 5}}))?;
        instance.wait_ready()?;
        assert_eq!(known_to_sentinels(&instance, "SENTINELS")?, [4; 5]);
        instance.failover(&["--to", "cache-redis-4"])?.ok()?;
        let epoch = instance.epoch()?;

        instance.patch(json!({"replicas": 2, "sentinel": {"replicas": 3}}))?;
        eventually("the master's pod is told to go", || {
            let pod = instance.pod("cache-redis-4").unwrap_or_default();
            ensure!(pod.is_null() || pod["metadata"]["deletionTimestamp"].is_string());
            assert_ne!(pod["metadata"]["labels"]["redisop.dev/role"], "master", "it has not handed over first");
            Ok(())
        })?;
        instance.wait_for("it is scaled", |status| status.is(READY) && status.replicas == Some(2))?;
        assert_eq!(instance.epoch()?, epoch + 1);
        assert_eq!(known_to_sentinels(&instance, "SENTINELS")?, [2; 3]);
        assert_eq!(known_to_sentinels(&instance, "REPLICAS")?, [1; 3]);

        space.kubectl(&["scale", "redis/cache", "--replicas=0"])?.expect(1, &["spec.replicas: ", "acceptDataLoss"])?;
        load.expect_none_lost(&instance)?;
        instance.patch(json!({"replicas": 0, "acceptDataLoss": true}))?;
        instance.wait_for("it is stopped", |status| status.replicas == Some(0)).map(drop)
    })
}

#[test]
fn volumes_grow_where_the_class_allows_it_and_the_size_can_be_taken_back_where_not() -> Result<()> {
    Space::run("volumes", |space| {
        let fixed = space.create("fixed", json!({"replicas": 1, "storage": {"size": "1Gi"}}))?;
        let storage = json!({"size": "1Gi", "storageClassName": "lab-growing"});
        let growing = space.start("growing", json!({"replicas": 1, "storage": storage}))?;
        let capacity = |claim: &str| -> Result<Value> {
            Ok(space.get("v1", &format!("persistentvolumeclaims/{claim}"))?["status"]["capacity"]["storage"].take())
        };
        fill(&growing)?;
        let before = growing.uids(ALL)?;
        growing.patch(json!({"storage": {"size": "2Gi"}}))?;
        growing.wait_ready()?;
        assert_eq!((capacity("data-growing-redis-0")?, growing.uids(ALL)?), (json!("2Gi"), before));
        let set = space.get("apps/v1", "statefulsets/growing-redis")?;
        assert_eq!(set["spec"]["volumeClaimTemplates"][0]["spec"]["resources"]["requests"]["storage"], "2Gi");
        expect_filled(&growing)?;

        fixed.wait_ready()?;
        fixed.patch(json!({"storage": {"size": "2Gi"}}))?;
        fixed.wait_problem("RequestFailed", "cannot grow the PVC data-fixed-redis-0")?;
        fixed.patch(json!({"storage": {"size": "1Gi"}}))?;
        fixed.wait_ready()?;
        assert_eq!(capacity("data-fixed-redis-0")?, "1Gi");
        Ok(())
    })
}
