//! Which pods the files of a backup are taken from.

use redisop_api::redis::Instance;
use redisop_protocol::cluster::slots::Slots;
use redisop_protocol::names::Component;

use crate::cluster::layout::Layout;
use crate::pod_set::{PodSet, PodView};

/// The shard and the slots that one file of a backup covers. A `Redis` has neither.
pub type Share = (Option<u32>, Option<Slots>);

/// Returns one entry for each file of a backup: each shard that has slots, or a single entry for a `Redis`.
pub fn shards(layout: Option<&Layout<'_>>) -> Result<Vec<Share>, String> {
    let Some(layout) = layout else { return Ok(vec![(None, None)]) };
    if !layout.is_settled() {
        return Err("some slots are on the move, or not served".to_owned());
    }
    let serving = layout.shards.iter().filter(|(_, shard)| !shard.slots.is_empty());
    Ok(serving.map(|(number, shard)| (Some(*number), Some(shard.slots.clone()))).collect())
}

/// Returns the pods that a snapshot may be taken from. The master is spared the fork, unless the spec has no replica.
pub fn backup_sources<'a>(
    instance: &Instance,
    pod_set: &'a PodSet,
    shard: Option<u32>,
) -> Result<Vec<&'a PodView>, String> {
    let is_fit = |pod: &&PodView| {
        pod.shard == shard && pod_set.is_in_sync(pod) && (instance.data.count == 1 || !pod_set.is_master(pod))
    };
    let fit: Vec<&PodView> = pod_set.of(Component::Redis).filter(is_fit).collect();
    let of_shard = shard.map(|shard| format!(" of shard {shard}")).unwrap_or_default();
    if fit.is_empty() { Err(format!("no replica{of_shard} is in sync")) } else { Ok(fit) }
}
