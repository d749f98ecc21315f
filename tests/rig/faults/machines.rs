//! The master's node cut off, and without power. The pods with the same ordinal count as one node.

use std::sync::Arc;

use anyhow::Result;
use redisop_protocol::names::REDIS_PORT;
use redisop_simulation::promises::MOST_OVERLAP;
use redisop_tests::load::Way;
use redisop_tests::rig::{Pod, Traffic, Verdict};
use redisop_tests::writer::Manner;
use serde_json::{Value, json};

use super::{Round, Trial};

pub fn one_of_each_on_three_nodes() -> Value {
    json!({"haproxy": {"enabled": true, "replicas": 3}})
}

/// The master, a Sentinel and an HAProxy.
fn masters_node(round: &Round<'_>) -> Result<[Arc<Pod>; 3]> {
    let beside = |component: &str| round.instance.pod(&round.master.name.replace("redis", component));
    Ok([beside("redis")?, beside("sentinel")?, beside("haproxy")?])
}

pub fn rounds(trial: &mut Trial<'_>) -> Result<()> {
    trial.round("the master's node is cut off, with writers on each side", |round| {
        let [master, sentinel, proxy] = masters_node(round)?;
        for pod in [&master, &proxy] {
            let way = Way::Direct((pod.host.ip, REDIS_PORT).into());
            round.load.add(round.instance, way, Manner::Traced, Some(sentinel.host.namespace()?))?;
        }
        round.load.wait_for_writes_of(|_| true)?;
        let node = [&*master, &*sentinel, &*proxy];
        let addresses = node.map(|pod| pod.host.ip);
        let _cut = node
            .map(|pod| pod.block(Traffic::AllExcept(&addresses), Verdict::Drop))
            .into_iter()
            .collect::<Result<Vec<_>>>()?;
        round.wait_successor()?;
        // Longer than two masters may overlap.
        std::thread::sleep(MOST_OVERLAP * 2);
        Ok(())
    })?;

    trial.round("the master's node is killed", |round| {
        let _power = round.instance.cut_power(&masters_node(round)?.map(|pod| pod.name.clone()))?;
        round.wait_successor()?;
        round.instance.wait_reasons(&["node.kubernetes.io/out-of-service"])
    })?;
    Ok(())
}
