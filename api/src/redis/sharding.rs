//! The part of an [`Instance`](super::Instance) that only a `RedisCluster` has.

use std::time::Duration;

use crate::findings::Findings;

/// The validated settings that only a `RedisCluster` has.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sharding {
    pub shards: u32,
    /// The pods of each shard while the cluster is not stopped.
    pub pods_per_shard: u32,
    pub node_timeout: Duration,
    pub repair_tries: u32,
    pub repair_interval: Duration,
    /// `None` if masters are never moved to spread them over the nodes.
    pub spread_after: Option<Duration>,
}

impl Sharding {
    pub(crate) fn warn(&self, findings: &mut Findings) {
        if self.pods_per_shard == 1 {
            findings.warn("spec.replicasPerShard", "without a replica, a shard serves nothing while its pod is down");
        } else if self.shards < 3 {
            findings.warn("spec.shards", "the masters cannot outvote one that falls silent; use 3 or more");
        }
    }

    /// Returns the reason to refuse this number of shards if the data needs more, namely `fewest`.
    pub fn scale_in_refusal(&self, fewest: u32) -> Option<String> {
        (self.shards < fewest).then(|| {
            let fix = format!("use {fewest} or more, or raise the memory limit first");
            format!("the data would not fit in the maxmemory of {} shards; {fix}", self.shards)
        })
    }
}
