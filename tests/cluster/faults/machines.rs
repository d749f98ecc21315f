//! The master's node cut off, and without power.

use anyhow::{Context, Result, ensure};
use redisop_api::names::Component;
use redisop_tests::load::Way;
use redisop_tests::nodes::{self, Outage, node_of};
use redisop_tests::space::{self, Space};
use redisop_tests::trial::{Operator, Round, Trial, direct};
use redisop_tests::writer::Manner;
use redisop_tests::{eventually, operator};

#[test]
fn the_masters_node_is_cut_off_and_killed() -> Result<()> {
    Space::run("machines", |space| {
        let instance = space.start("cache", nodes::one_of_each_on_every_node("cache"))?;
        run(&mut Trial::new(&instance, Operator::Up))?;
        let _controller = operator::stop_controller()?;
        run(&mut Trial::new(&instance, Operator::Down))
    })
}

fn run(trial: &mut Trial<'_>) -> Result<()> {
    let has_operator = trial.operator == Operator::Up;
    trial.round("the master's node is cut off, with writers on each side", |round| {
        let node = node_of(&round.master)?.to_owned();
        nodes::clear_of_operator(&node)?;
        let proxy = round
            .before
            .of(Component::Haproxy)
            .find(|pod| pod.node == round.master.node)
            .context("no HAProxy is there")?;
        let mut ways = vec![direct(&round.master)?, direct(proxy)?];
        ways.extend(has_operator.then_some(Way::MasterService));
        for way in ways {
            round.load.add(round.instance, way, Manner::Traced, Some(&node))?;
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
        if has_operator {
            expect_withdrawn(round, node)?;
            round.load.wait_for_writes()?;
        }
        Ok(())
    })?;
    Ok(())
}

/// Before Kubernetes itself has noticed that the node is gone.
fn expect_withdrawn(round: &Round<'_>, node: &str) -> Result<()> {
    eventually("its HAProxy is out of the Service", || {
        let path = "endpointslices?labelSelector=kubernetes.io/service-name=cache-haproxy";
        let slices = round.instance.space.list("discovery.k8s.io/v1", path)?;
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
