//! Masters and whole shards are lost.

use anyhow::{Context, Result, ensure};
use redisop_tests::cluster::load::ClusterLoad;
use redisop_tests::cluster::{evenly_placed, masters};
use redisop_tests::nodes::{self, Victim};
use redisop_tests::on_each_server;
use redisop_tests::space::Space;
use redisop_tests::{Database, Sharded, eventually};
use serde_json::json;

use super::{KEYS, names};

on_each_server!(masters_and_shards_are_lost, "it takes over a minute, and the rig covers its main path");
fn masters_and_shards_are_lost(image: &str) -> Result<()> {
    Space::run("cluster-losses", |space| {
        // Without storage, every master comes back empty.
        let placement = evenly_placed("shop")["podTemplate"].take();
        let spec = json!({"image": image, "repair": {"tries": 2, "interval": "2s"}, "podTemplate": placement});
        let cluster = space.start_cluster("shop", spec)?;
        cluster.fill(KEYS)?;
        let master = cluster.master(0)?;
        let frozen = nodes::freeze(&master)?;
        eventually("its replica takes over", || {
            (cluster.master(0)?.name != master.name).then_some(()).context("not yet")
        })?;
        cluster.wait_for("every slot is served", |status| status.is("Available") && !status.is("Ready"))?;
        drop(frozen);

        for count in [1, 2, 3] {
            let (before, load) = (masters(&cluster.wait_sound()?), ClusterLoad::start(&cluster)?);
            // Frozen first, so that none votes for the replica of another.
            for signal in ["STOP", "KILL"] {
                before[..count].iter().try_for_each(|pod| nodes::signal(pod, signal, Victim::Server))?;
            }
            eventually("the replicas lead", || {
                let now = names(&masters(&cluster.pod_set()?));
                ensure!(now.len() == 3 && before[..count].iter().all(|pod| !now.contains(&pod.name)));
                Ok(())
            })?;
            load.expect_confirmed_kept(&cluster, &format!("{count} masters are killed on {image}"))?;
            assert_eq!(cluster.missing(KEYS)?, 0);
        }
        cluster.wait_event("PromotedByForce")?;

        let doomed = cluster.pod_set()?.group(Some(1)).into_owned().pods;
        for signal in ["STOP", "KILL"] {
            doomed.iter().try_for_each(|pod| nodes::signal(pod, signal, Victim::Server))?;
        }
        cluster.wait_problem("ShardLost", "shard 1 has lost every copy of 5461 slots")?;
        space.kubectl(&["redisop", "status", "rediscluster/shop"])?.expect(1, &["Down, nothing serves 5461 slots"])?;
        let problems = cluster.target()?.status.problems.clone();
        let command = problems
            .iter()
            .find_map(|problem| problem.next_step.split_once(&format!("kubectl -n {} annotate", space.name)));
        let words = ["annotate"].into_iter().chain(command.context("no command is given")?.1.split_whitespace());
        space.kubectl(&words.collect::<Vec<_>>())?.ok()?;
        cluster.wait_sound()?;
        assert!((KEYS / 4..KEYS / 2).contains(&cluster.missing(KEYS)?), "only the lost shard is empty");
        cluster.wait_event("StartedEmpty")?;
        cluster.wait_spread().map(drop)
    })
}
