//! The controller, the API server or a node is gone.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use redisop_protocol::names::Component;
use redisop_tests::instance::{Instance, ask, info};
use redisop_tests::load::{Load, Way};
use redisop_tests::nodes::{self, Outage, Victim, lab, node_of};
use redisop_tests::sample::{expect_filled, fill};
use redisop_tests::space::{self, Space};
use redisop_tests::trial::{Trial, direct};
use redisop_tests::writer::Manner;
use redisop_tests::{Cleanup, Database, eventually, operator};
use serde_json::json;

#[test]
#[ignore = "it needs the lab to itself"]
fn the_data_path_outlives_the_controller_and_the_masters_node() -> Result<()> {
    Space::run("outage", |space| {
        let instance = space.start("cache", json!({"haproxy": {"enabled": true}}))?;
        fill(&instance)?;
        let leader = |except: &str| -> Result<String> {
            let is_master = |pod: &String| {
                instance.admin(pod).and_then(|mut server| info(&mut server, "role")).is_ok_and(|role| role == "master")
            };
            let masters: Vec<String> = instance.others(except)?.into_iter().filter(is_master).collect();
            ensure!(masters.len() == 1, "{masters:?} lead");
            Ok(masters[0].clone())
        };
        let first = instance.wait_ready()?;
        let controller = operator::stop_controller()?;

        space
            .kubectl(&["redisop", "status"])?
            .expect(1, &["no controller is running", &first, "3 of 3 report", "2 of 2 route"])?;
        instance.failover(&[])?.expect(1, &["no controller is running"])?;
        assert_eq!(space.list("redisop.dev/v1alpha1", "redisopoperations")?.len(), 0);

        let load = Load::start(&instance, &[Way::Haproxy, Way::Sentinel])?;
        space.delete_pods(&[&first])?;
        let second = leader(&first)?;
        eventually("the controller is all that is missing", || {
            let status: serde_json::Value =
                serde_json::from_str(&space.kubectl(&["redisop", "status", "cache", "-o", "json"])?.stdout)?;
            ensure!(status["problems"].as_array().map(Vec::len) == Some(1), "{status:#}");
            Ok(())
        })?;
        let audits = load.audit(&mut instance.admin(&second)?)?;
        assert!(audits.iter().all(|audit| audit.lost == 0), "{audits:#?}");

        let load = Load::start(&instance, &[Way::Haproxy])?;
        let node = instance.node_of(&second)?;
        nodes::clear_of_operator(&node)?;
        let power = nodes::lose(&node, Outage::Power)?;
        load.wait_for_writes()?;
        drop(load);
        let third = leader(&second)?;
        assert_eq!(instance.target()?.status.master().cloned(), Some(first), "nobody updates the status");

        drop(controller);
        instance.wait_for("the new master is adopted", |status| status.master() == Some(&third))?;
        eventually("the master Service leads to it", || {
            let mut client = instance.client("master")?;
            Ok(ask::<()>(&mut client, "SET adopted yes")?)
        })?;
        space
            .kubectl(&["redisop", "status"])?
            .expect(1, &[&format!("{third} is the master"), &format!("{second} on {node} cannot be asked")])?;

        drop(power);
        assert_eq!(instance.wait_ready()?, third);
        expect_filled(&instance)
    })
}

#[test]
#[ignore = "it needs the lab to itself"]
fn masters_fail_while_the_api_server_is_away_for_a_minute() -> Result<()> {
    Space::run("no-api", |space| {
        let instance = space.start("cache", json!({"haproxy": {"enabled": true, "replicas": 1}}))?;
        Trial::new(&instance).with_master_service().round("the API server is away", |round| {
            let back_at = Instant::now() + Duration::from_secs(60);
            let api = Cleanup(|| lab(&["resume-api"])?.ok().map(drop));
            lab(&["pause-api"])?.ok()?;
            nodes::signal(&round.master, "KILL", Victim::Server)?;
            round.master = round.wait_successor()?;
            // Late enough for whatever Kubernetes had cached to have aged.
            thread::sleep(Duration::from_secs(35));
            let frozen = nodes::freeze(&round.master)?;
            round.wait_successor()?;
            drop(frozen);
            thread::sleep(back_at.saturating_duration_since(Instant::now()));
            drop(api);
            eventually("Kubernetes is back", || {
                operator::kubectl(&["wait", "nodes", "--all", "--for=condition=Ready"])?.ok()?;
                ensure!(space.dry_run(&space::redis("probe", json!({})))?.is_success);
                Ok(())
            })
        })?;
        assert_eq!(Some(&instance.wait_ready()?), instance.pod_set()?.master().map(|pod| &pod.name));
        Ok(())
    })
}

#[test]
#[ignore = "it needs the lab to itself"]
fn the_services_follow_when_the_masters_node_is_cut_off_and_killed() -> Result<()> {
    Space::run("machines", |space| {
        let instance = space.start("cache", nodes::one_of_each_on_every_node("cache"))?;
        let mut trial = Trial::new(&instance).with_master_service();
        trial.round("the master's node is cut off, with writers on each side", |round| {
            let node = node_of(&round.master)?.to_owned();
            nodes::clear_of_operator(&node)?;
            let proxy = round
                .before
                .of(Component::Haproxy)
                .find(|pod| pod.node == round.master.node)
                .context("no HAProxy is there")?;
            for way in [direct(&round.master)?, direct(proxy)?, Way::MasterService] {
                round.load.add(round.instance, way, Manner::Traced, Some(nodes::network_of(&node)?))?;
            }
            round.load.wait_for_writes_of(|_| true)?;
            let _cut = nodes::lose(&node, Outage::Network)?;
            round.wait_successor()?;
            // Longer than two masters may overlap.
            std::thread::sleep(redisop_simulation::promises::MOST_OVERLAP * 2);
            Ok(())
        })?;

        trial.round("the master's node is killed", |round| {
            let node = node_of(&round.master)?;
            nodes::clear_of_operator(node)?;
            let _power = nodes::lose(node, Outage::Power)?;
            round.wait_successor()?;
            round.instance.wait_reasons(&[&format!("kubectl taint node {node} node.kubernetes.io/out-of-service")])?;
            expect_withdrawn(round.instance, node)?;
            round.load.wait_for_writes()
        })?;
        Ok(())
    })
}

/// Before Kubernetes itself has noticed that the node is gone.
fn expect_withdrawn(instance: &Instance<'_>, node: &str) -> Result<()> {
    eventually("its HAProxy is out of the Service", || {
        let path = "endpointslices?labelSelector=kubernetes.io/service-name=cache-haproxy";
        let slices = instance.space.list("discovery.k8s.io/v1", path)?;
        let endpoints = slices.iter().flat_map(|slice| slice["endpoints"].as_array().into_iter().flatten());
        let ready: Vec<_> = endpoints.filter(|each| each["conditions"]["ready"] == true).collect();
        ensure!(ready.len() == 2 && ready.iter().all(|each| each["nodeName"] != node), "{ready:#?}");
        Ok(())
    })?;
    let conditions = space::get(&format!("/api/v1/nodes/{node}"))?["status"]["conditions"].take();
    assert!(
        conditions.as_array().into_iter().flatten().any(|each| each["type"] == "Ready" && each["status"] == "True")
    );
    Ok(())
}
