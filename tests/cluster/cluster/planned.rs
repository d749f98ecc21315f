//! Planned work loses no write.

use anyhow::{Result, ensure};
use redisop_tests::cluster::load::ClusterLoad;
use redisop_tests::cluster::masters;
use redisop_tests::nodes::lab;
use redisop_tests::on_each_server;
use redisop_tests::space::Space;
use redisop_tests::{Database, REDIS_7, REDIS_8, Sharded, VALKEY_9, eventually};
use serde_json::json;

use super::{KEYS, names};

on_each_server!(failovers_and_restarts_lose_nothing);
fn failovers_and_restarts_lose_nothing(image: &str) -> Result<()> {
    Space::run("cluster-restarts", |space| {
        let cluster = space.start_cluster("shop", json!({"image": image, "storage": {"size": "1Gi"}}))?;
        cluster.fill(KEYS)?;
        // An agent reads its server twice a second.
        eventually("the status counts the keys", || {
            let status = space.kubectl(&["redisop", "status"])?;
            status.expect(0, &["RedisCluster", "Healthy", "Shard 2: 5461 slots (10923-16383), 16"])
        })?;
        eventually("each PDB counts its shard's pods", || {
            let pdbs = space.list("policy/v1", "poddisruptionbudgets")?;
            let expected = Vec::from_iter(pdbs.iter().map(|each| &each["status"]["expectedPods"]));
            ensure!(expected == [2; 3], "{expected:?}");
            Ok(())
        })?;
        let selected =
            space.list("v1", "pods?labelSelector=redisop.dev/role=master,app.kubernetes.io/component=redis")?;
        assert_eq!(selected.len(), 3);

        // The masters refuse their votes for the third, which comes so soon after the first.
        let (load, first) = (ClusterLoad::start(&cluster)?, names(&masters(&cluster.pod_set()?)));
        for round in 1..=3 {
            cluster.failover(&["--shard", "1"])?.expect(0, &["took over from"])?;
            let now = names(&masters(&cluster.wait_sound()?));
            assert_eq!([0, 1, 2].map(|shard| now[shard] == first[shard]), [true, round == 2, true]);
        }
        cluster.failover(&[])?.expect(2, &["add --shard N"])?;
        cluster.failover(&["--shard", "7"])?.expect(1, &["has no shard 7"])?;

        let before = cluster.uids(&["redis"])?;
        cluster.restart(&["--dry-run"])?.expect(0, &["9. replace"])?;
        cluster.restart(&[])?.expect(0, &["restarted 6 pods"])?;
        assert!(cluster.uids(&["redis"])?.is_disjoint(&before));
        cluster.restart(&["--mode=FullCluster", "--yes"])?.expect(0, &["restarted 6 pods"])?;
        load.expect_none_lost(&cluster)?;
        assert_eq!(cluster.missing(KEYS)?, 0);

        let writes = || {
            Ok::<_, anyhow::Error>(lab(&["writes"])?.ok()?.lines().filter(|line| line.contains(&space.name)).count())
        };
        space.kubectl(&["annotate", "rediscluster", "shop", "look=1"])?.ok()?;
        std::thread::sleep(std::time::Duration::from_secs(3));
        let settled = writes()?;
        space.kubectl(&["annotate", "--overwrite", "rediscluster", "shop", "look=2"])?.ok()?;
        std::thread::sleep(std::time::Duration::from_secs(3));
        assert_eq!(writes()?, settled, "a healthy cluster is not left alone");
        Ok(())
    })
}

fn upgrade(to: &str, server: &str) -> Result<()> {
    Space::run("cluster-upgrade", |space| {
        let cluster = space.start_cluster("shop", json!({"image": REDIS_7}))?;
        cluster.fill(KEYS)?;
        for pod in cluster.pod_set()?.pods {
            assert_eq!(cluster.setting(&pod.name, "cluster-node-timeout")?, "5000", "forming has left it lowered");
        }
        let load = ClusterLoad::start(&cluster)?;
        cluster.patch(json!({"image": to, "nodeTimeout": "7s", "config": {"hz": 20}}))?;
        load.expect_none_lost(&cluster)?;
        for pod in cluster.pod_set()?.pods {
            assert!(pod.data().and_then(|data| data.info()).is_some_and(|info| info.version.starts_with(server)));
            assert_eq!(
                [cluster.setting(&pod.name, "cluster-node-timeout")?, cluster.setting(&pod.name, "hz")?],
                ["7000", "20"]
            );
        }
        assert_eq!(cluster.missing(KEYS)?, 0);
        Ok(())
    })
}

#[test]
#[ignore = "it takes over a minute, and a shorter scenario covers its main path"]
fn an_upgrade_without_storage_loses_nothing() -> Result<()> {
    upgrade(REDIS_8, "Redis 8")
}

#[test]
#[ignore = "a repeat on another server"]
fn a_move_to_valkey_loses_nothing() -> Result<()> {
    upgrade(VALKEY_9, "Valkey 9")
}
