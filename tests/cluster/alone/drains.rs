//! Nodes are drained and retired.

use std::time::Duration;

use anyhow::{Result, ensure};
use redisop_tests::cluster::evenly_placed;
use redisop_tests::cluster::load::ClusterLoad;
use redisop_tests::instance::{ALL, Instance};
use redisop_tests::load::{Load, Way};
use redisop_tests::mixed_load::MixedLoad;
use redisop_tests::nodes::uncordon_afterwards;
use redisop_tests::on_each_server;
use redisop_tests::space::{self, Space};
use redisop_tests::{Cleanup, Database, REDIS_7, REDIS_8, Sharded, eventually, operator};
use serde_json::json;

const LABEL: &str = "redisop.test/state";

fn nodes() -> Result<Vec<String>> {
    let list = space::get("/api/v1/nodes")?;
    Ok(list["items"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|node| Some(node["metadata"]["name"].as_str()?.to_owned()))
        .collect())
}

fn wait_for_master_off(instance: &Instance<'_>, node: &str) -> Result<String> {
    eventually(&format!("the master has left {node}"), || {
        let master = instance.wait_ready()?;
        ensure!(instance.node_of(&master)? != node);
        Ok(master)
    })
}

#[test]
fn draining_every_node_in_turn_loses_nothing() -> Result<()> {
    Space::run("drain", |space| {
        let instance = space.start("cache", json!({"haproxy": {"enabled": true}}))?;
        let load = Load::start(&instance, &Way::ALL)?;
        let _nodes = uncordon_afterwards(space);
        for node in nodes()? {
            space.kubectl(&["drain", &node, "--delete-emptydir-data", "--force", "--timeout=3m"])?.ok()?;
            space.kubectl(&["uncordon", &node])?.ok()?;
            operator::wait_for_controllers()?;
            load.wait_for_writes()?;
        }
        operator::wait_for_pods("webhook", 2)?;
        load.expect_none_lost(&instance)
    })
}

#[test]
#[ignore = "it needs the lab to itself"]
fn the_gateways_clients_notice_neither_an_upgrade_nor_a_drain_of_the_masters_node() -> Result<()> {
    Space::run("gateway-drain", |space| {
        let instance = space.start("cache", json!({"image": REDIS_7, "gateway": {"enabled": true, "replicas": 1}}))?;
        let (mut load, servers) = (MixedLoad::start(&instance)?, instance.uids(&["redis", "sentinel"])?);
        instance.patch(json!({"image": REDIS_8}))?;
        instance.wait_replaced(&servers)?;
        load.expect_progress()?;

        let gateways_node = instance.node_of(&instance.pod_names("gateway")?[0])?;
        if instance.node_of(&instance.wait_ready()?)? == gateways_node {
            instance.failover(&[])?.ok()?;
        }
        let (node, epoch) = (instance.node_of(&instance.wait_ready()?)?, instance.epoch()?);
        let _nodes = uncordon_afterwards(space);
        space.kubectl(&["drain", &node, "--delete-emptydir-data", "--force", "--timeout=3m"])?.ok()?;
        space.kubectl(&["uncordon", &node])?.ok()?;
        operator::wait_for_controllers()?;
        operator::wait_for_pods("webhook", 2)?;
        instance.wait_ready_after(epoch)?;
        load.finish().map(drop)
    })
}

#[test]
#[ignore = "it needs the lab to itself"]
fn the_master_leaves_a_retiring_node_before_any_eviction_and_nothing_flaps() -> Result<()> {
    Space::run("retiring", |space| {
        let instance = space.start("cache", json!({"replicas": 2, "haproxy": {"enabled": true, "replicas": 1}}))?;
        let (before, load) = (instance.uids(ALL)?, Load::start(&instance, &[Way::Haproxy])?);
        let [first, second] = [instance.node_of("cache-redis-0")?, instance.node_of("cache-redis-1")?];
        let _nodes = uncordon_afterwards(space);
        for (taint, node) in [("ToBeDeletedByClusterAutoscaler", &first), ("karpenter.sh/disrupted", &second)] {
            space.kubectl(&["taint", "node", node, &format!("{taint}:NoSchedule")])?.ok()?;
            let _taint = Cleanup(|| space.kubectl(&["taint", "node", node, &format!("{taint}-")])?.ok().map(drop));
            wait_for_master_off(&instance, node)?;
            instance.failover(&[])?.expect(1, &["every replica is on a retiring node"])?;
        }

        // Paused, so that the controller meets all three at once.
        instance.patch(json!({"paused": true}))?;
        let (master, epoch) = (instance.wait_ready()?, instance.epoch()?);
        nodes()?.iter().try_for_each(|node| space.kubectl(&["cordon", node])?.ok().map(drop))?;
        instance.patch(json!({"paused": false}))?;
        instance.wait_rollout("Held", "every node that it could use is retiring")?;
        instance.wait_event("RolloutHeld")?;
        std::thread::sleep(Duration::from_secs(3));
        assert_eq!((instance.wait_ready()?, instance.epoch()?, instance.uids(ALL)?), (master, epoch, before.clone()));

        // Both data pods are on retiring nodes, so the replica is moved to be a successor.
        let third = nodes()?.into_iter().find(|node| ![&first, &second].contains(&node)).expect("three nodes");
        space.kubectl(&["uncordon", &third])?.ok()?;
        assert_eq!(instance.node_of(&wait_for_master_off(&instance, &first)?)?, third);
        assert_eq!((instance.epoch()?, instance.uids(ALL)?.difference(&before).count()), (epoch + 1, 1));
        load.expect_none_lost(&instance)
    })
}

#[test]
#[ignore = "it needs the lab to itself"]
fn a_move_that_stays_pending_or_lands_on_a_retiring_node_is_the_last() -> Result<()> {
    Space::run("failed-move", |space| {
        let node = nodes()?.remove(0);
        let on_that_node = |tolerations: serde_json::Value| {
            let pod = json!({"nodeSelector": {"kubernetes.io/hostname": node}, "tolerations": tolerations});
            json!({"replicas": 2, "podTemplate": {"spec": pod}})
        };
        let pending = space.create("pending", on_that_node(json!([])))?;
        let landing = space.start("landing", on_that_node(json!([{"operator": "Exists"}])))?;
        pending.wait_ready()?;
        let _nodes = uncordon_afterwards(space);
        space.kubectl(&["cordon", &node])?.ok()?;
        pending.wait_rollout("Held", "pending-redis-1 was moved and stays Pending")?;
        landing.wait_rollout("Held", &format!("landing-redis-1 was moved and landed on {node}"))?;
        let held = (pending.uids(ALL)?, landing.uids(ALL)?);
        assert_eq!(landing.wait_ready()?, "landing-redis-0");
        std::thread::sleep(Duration::from_secs(3));
        assert_eq!((pending.uids(ALL)?, landing.uids(ALL)?), held);
        space.kubectl(&["uncordon", &node])?.ok()?;
        pending.wait_ready()?;
        landing.wait_rollout("UpToDate", "")
    })
}

#[test]
#[ignore = "it needs the lab to itself"]
fn every_data_pod_leaves_a_node_that_loses_the_readiness_label() -> Result<()> {
    Space::run("readiness", |space| {
        space.kubectl(&["label", "nodes", "--all", "--overwrite", &format!("{LABEL}=ready")])?.ok()?;
        let _labels = Cleanup(|| space.kubectl(&["label", "nodes", "--all", &format!("{LABEL}-")])?.ok().map(drop));
        let _setting = operator::configure(&[&format!("REDISOP_NODE_READINESS_LABEL={LABEL}=ready")])?;
        let instance = space.start("cache", json!({"haproxy": {"enabled": true}}))?;
        let load = Load::start(&instance, &[Way::Haproxy, Way::Sentinel])?;
        let old = [instance.node_of("cache-redis-0")?, instance.node_of("cache-redis-1")?];
        space.kubectl(&["label", "node", &old[0], &old[1], "--overwrite", &format!("{LABEL}=old")])?.ok()?;
        eventually("the data pods have moved", || {
            let pods = instance.pods("redis")?;
            let ready = pods.iter().filter(|pod| operator::is_ready(pod));
            assert!(ready.clone().count() >= 2, "more than one was moved at a time");
            ensure!(ready.filter(|pod| !old.iter().any(|node| pod["spec"]["nodeName"] == **node)).count() == 3);
            Ok(())
        })?;
        load.expect_none_lost(&instance)
    })
}

on_each_server!(a_drain_of_each_node_costs_a_cluster_nothing, "it needs the lab to itself");
fn a_drain_of_each_node_costs_a_cluster_nothing(image: &str) -> Result<()> {
    Space::run("cluster-drains", |space| {
        let mut spec = evenly_placed("shop");
        (spec["image"], spec["spreadMastersAfter"]) = (image.into(), 0.into());
        let cluster = space.start_cluster("shop", spec)?;
        let load = ClusterLoad::start(&cluster)?;
        for node in ["node1", "node2", "node3"] {
            let _node = Cleanup(|| space.kubectl(&["uncordon", node])?.ok().map(drop));
            space.kubectl(&["drain", node, "--delete-emptydir-data", "--force", "--timeout=3m"])?.ok()?;
            operator::wait_for_controllers()?;
        }
        operator::wait_for_pods("webhook", 2)?;
        load.expect_none_lost(&cluster)?;

        // The last node is empty, so two masters share one of the others.
        space.kubectl(&["redisop", "doctor", "shop"])?.expect(1, &["masters are on the node", "--shard"])?;
        let pod_set = cluster.pod_set()?;
        let replicas = pod_set.pods.iter().filter(|pod| !pod_set.is_master(pod)).map(|pod| pod.name.as_str());
        space.delete_pods(&replicas.collect::<Vec<_>>())?;
        cluster.wait_sound()?;
        cluster.wait_spread().map(drop)
    })
}

#[test]
#[ignore = "it needs the lab to itself"]
fn an_nfs_handle_outlasts_a_drain() -> Result<()> {
    crate::nfs::handles::hold_a_handle(Some(|server, node| {
        let space = server.space;
        let _node = Cleanup(|| space.kubectl(&["uncordon", node])?.ok().map(drop));
        space.kubectl(&["drain", node, "--delete-emptydir-data", "--pod-selector=redisop.dev/name=files"])?.ok()?;
        server.wait_for("it has moved", |status| status.node.as_ref().is_some_and(|now| now != node))?;
        // On another node, only the records on the volume can have told it to wait for its client.
        server.wait_for("it waits for its client", |status| status.in_grace == Some(true)).map(drop)
    }))
}
