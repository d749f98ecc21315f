//! Redis Cluster, with a real cluster client, and `redis-cli --cluster check` as the judge in each `wait_sound`.

mod losses;
mod planned;
pub mod resharding;

const KEYS: usize = 5000;

fn names(pods: &[redisop_topology::pod_set::PodView]) -> Vec<String> {
    pods.iter().map(|pod| pod.name.clone()).collect()
}
