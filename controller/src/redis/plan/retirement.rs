//! Decides which data pods the controller itself moves off retiring nodes.

use std::collections::BTreeSet;

use redisop_api::redis::MovedPod;
use redisop_protocol::names::Component;
use redisop_rollout::engine::Tenure;
use redisop_rollout::nodes::Retiring;
use redisop_topology::pod_set::PodView;
use serde_json::json;

use crate::redis::manifests::short_digest;
use crate::redis::observation::Observation;

/// The data pods to move off retiring nodes.
pub struct Moves<'a> {
    pub pods: Vec<&'a PodView>,
    /// Why no pod is moved, although some should be.
    pub obstacle: Option<String>,
    /// The last move, while it is unfinished or has failed.
    pub last: Option<MovedPod>,
}

/// Returns the record of moving this pod, with a digest of the nodes that it could go to.
pub fn note_move(seen: &Observation, pod: &PodView) -> MovedPod {
    MovedPod {
        name: pod.name.clone(),
        uid: pod.uid.clone(),
        nodes: short_digest(&json!(seen.nodes.open_to(seen.instance.data.tolerations()))),
    }
}

/// Returns the pods to move. There are none if no node can take them, or if the last move has failed.
pub fn plan(seen: &Observation) -> Moves<'_> {
    let (last, failure) = last_move(seen);
    let shards: BTreeSet<Option<u32>> = seen.pod_set.pods.iter().map(|pod| pod.shard).collect();
    let pods: Vec<&PodView> = shards.into_iter().flat_map(|shard| misplaced(seen, shard)).collect();
    let obstacle = match pods.first() {
        _ if failure.is_some() => failure,
        Some(pod) if seen.nodes.open_to(seen.instance.data.tolerations()).is_empty() => {
            Some(format!("{} stays, since every node that it could use is retiring", pod.name))
        }
        _ => None,
    };
    Moves { pods: if obstacle.is_some() { vec![] } else { pods }, obstacle, last }
}

fn misplaced(seen: &Observation, shard: Option<u32>) -> Vec<&PodView> {
    let group = seen.pod_set.group(shard);
    let master = group.presumed_master();
    let is_lone = seen.instance.data.count == 1;
    // The master first hands over, so it is a replica by the time its pod is moved.
    let movable: Vec<&PodView> = seen
        .pod_set
        .of(Component::Redis)
        .filter(|pod| pod.shard == shard)
        .filter(|pod| {
            seen.pods().tenure(pod) != Tenure::Leaving && (is_lone || master.is_none_or(|master| master.uid != pod.uid))
        })
        .collect();
    let is_unlabelled = |pod: &&PodView| seen.nodes.retiring(pod.node.as_ref()) == Some(Retiring::Unlabelled);
    let unlabelled: Vec<&PodView> = movable.iter().copied().filter(is_unlabelled).collect();
    let is_retiring = |pod: &PodView| seen.pods().tenure(pod) == Tenure::Retiring;
    let needs_a_successor = master.is_some_and(is_retiring) && !is_lone && movable.iter().all(|pod| is_retiring(pod));
    if unlabelled.is_empty() && needs_a_successor { movable.into_iter().take(1).collect() } else { unlabelled }
}

/// Returns the record of the last move if it is still needed, and a message if that move has failed.
fn last_move(seen: &Observation) -> (Option<MovedPod>, Option<String>) {
    let is_wanted = |moved: &&MovedPod| {
        seen.name.ordinal(Component::Redis, &moved.name).is_some_and(|ordinal| ordinal < seen.instance.data.count)
            && seen
                .name
                .place(&moved.name)
                .is_none_or(|(shard, _)| seen.status.shards().iter().any(|each| each.shard == shard))
    };
    let Some(moved) = seen.status.moved.as_ref().filter(is_wanted) else {
        return (None, None);
    };
    let (name, kept) = (&moved.name, Some(moved.clone()));
    let Some(pod) = seen.pod_set.named(name) else { return (kept, None) };
    let is_retiring = seen.pods().tenure(pod) == Tenure::Retiring;
    match (&pod.node, &pod.trouble) {
        _ if pod.uid == moved.uid => (kept.filter(|_| is_retiring || pod.is_stopping()), None),
        (None, Some(trouble)) => {
            (kept, Some(format!("{name} was moved and stays Pending, so no other pod is: {trouble}")))
        }
        (None, None) => (kept, None),
        (Some(node), _) if is_retiring && moved.nodes == note_move(seen, pod).nodes => {
            (kept, Some(format!("{name} was moved and landed on {node}, which is retiring too, so no other pod is")))
        }
        (Some(_), _) => (None, None),
    }
}
