//! The status of a RedisCluster's shards. These types are also the JSON and YAML output.

use redisop_api::cluster::{ShardStatus, ShardingStatus};
use redisop_api::redis::Instance;
use redisop_protocol::cluster::slots::Slots;
use redisop_topology::cluster::layout::{Layout, Shard};
use redisop_topology::pod_set::PodSet;
use serde::Serialize;

/// The shards of a RedisCluster, and the progress of any resharding.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Shards {
    pub shards: Vec<ShardSummary>,
    pub unserved_slots: Slots,
    pub open_slots: Slots,
    pub slots_to_move: usize,
}

/// What `status` shows for one shard.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ShardSummary {
    pub shard: u32,
    pub master: Option<String>,
    pub slots: Slots,
    pub keys: Option<u64>,
    pub used_memory: Option<u64>,
    /// The shard that this one is moving slots to.
    pub moving_to: Option<u32>,
}

impl Shards {
    /// Summarizes the shards from the agents' reports.
    pub fn live(instance: &Instance, pod_set: &PodSet) -> Self {
        let layout = Layout::new(instance, pod_set);
        let summarise = |(number, shard): (&u32, &Shard<'_>)| ShardSummary {
            shard: *number,
            master: shard.master.map(|peer| peer.name().to_owned()),
            slots: shard.slots.clone(),
            keys: shard.master.map(|peer| peer.node.keys),
            used_memory: shard.master.and_then(|peer| Some(peer.data.info()?.used_memory)),
            moving_to: shard.master.and_then(|peer| peer.node.moving_to),
        };
        Self {
            shards: layout.shards.iter().map(summarise).collect(),
            unserved_slots: layout.unserved(),
            open_slots: layout.open(),
            slots_to_move: layout.slots_to_move(),
        }
    }

    /// Summarizes the shards from the stored status, which lacks key counts, memory use, and unserved or open slots.
    pub fn stored(status: &ShardingStatus) -> Self {
        let summarise = |shard: &ShardStatus| ShardSummary {
            shard: shard.shard,
            master: shard.master.clone(),
            slots: shard.slots.parse().unwrap_or_default(),
            keys: None,
            used_memory: None,
            moving_to: None,
        };
        let slots_to_move = status.slots_to_move.unwrap_or(0) as usize;
        Self { shards: status.shards.iter().map(summarise).collect(), slots_to_move, ..Self::default() }
    }

    /// Describes the progress of a resharding. Returns `None` if no slots are left to move.
    pub fn progress(&self) -> Option<String> {
        let open = if self.open_slots.is_empty() { String::new() } else { format!("; open now: {}", self.open_slots) };
        (self.slots_to_move > 0).then(|| format!("Resharding: {} slots are left to move{open}", self.slots_to_move))
    }
}
