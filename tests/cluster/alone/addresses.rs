//! Every pod of a RedisCluster returns at another address, while the operator is stopped.

use std::net::IpAddr;

use anyhow::{Result, ensure};
use redisop_tests::cluster::epochs;
use redisop_tests::instance::Instance;
use redisop_tests::nodes::lab;
use redisop_tests::space::Space;
use redisop_tests::{Cleanup, Database, Sharded, eventually, operator};
use redisop_topology::pod_set::PodSet;
use serde_json::json;

const KEYS: usize = 5000;
const NODE: &str = "node1";

fn addresses(pod_set: &PodSet) -> Vec<IpAddr> {
    pod_set.pods.iter().filter_map(|pod| pod.ip).collect()
}

fn restart(cluster: &Instance<'_>, come_back: impl FnOnce(&[IpAddr]) -> Result<()>) -> Result<[Vec<IpAddr>; 2]> {
    let before = cluster.wait_sound()?;
    let controller = operator::stop_controller()?;
    cluster.scale_sets(0..3, 0)?;
    cluster.wait_no_pods()?;
    come_back(&addresses(&before))?;
    drop(controller);
    let after = cluster.wait_sound()?;
    assert_eq!((cluster.missing(KEYS)?, epochs(&after)), (0, epochs(&before)));
    Ok([addresses(&before), addresses(&after)])
}

#[test]
#[ignore = "a repeat of a rig scenario with the real controller"]
fn new_and_shuffled_addresses_cost_no_key_and_no_failover() -> Result<()> {
    Space::run("cluster-addresses", |space| {
        let pinned = json!({"spec": {"nodeSelector": {"kubernetes.io/hostname": NODE}}});
        let cluster = space.start_cluster("shop", json!({"storage": {"size": "1Gi"}, "podTemplate": pinned}))?;
        cluster.fill(KEYS)?;

        let [before, after] = restart(&cluster, |_| cluster.scale_sets(0..3, 2))?;
        assert!(after.iter().all(|ip| !before.contains(ip)));

        let [before, after] = restart(&cluster, |earlier| {
            let _offer = Cleanup(|| lab(&["offer", NODE])?.ok().map(drop));
            for (shard, pair) in (0..3).zip(earlier.chunks(2).cycle().skip(1)) {
                lab(&["offer", NODE, &pair[0].to_string(), &pair[1].to_string()])?.ok()?;
                cluster.scale_sets([shard], 2)?;
                eventually("the shard has the addresses of the next", || {
                    ensure!(
                        pair.iter()
                            .all(|ip| cluster.pod_views().is_ok_and(|pods| pods.iter().any(|pod| pod.ip == Some(*ip))))
                    );
                    Ok(())
                })?;
            }
            Ok(())
        })?;
        assert!(after.iter().zip(&before).all(|(now, then)| now != then && before.contains(now)));
        Ok(())
    })
}
