//! Which data pods we take off retiring nodes ourselves.

use std::collections::BTreeSet;

use redisop_api::redis::MovedPod;
use redisop_protocol::names::Component;
use redisop_rollout::engine::Tenure;
use redisop_topology::pod_set::PodView;
use serde_json::json;

use crate::nodes::Retiring;
use crate::redis::manifests::short_digest;
use crate::redis::observe::Observation;

pub struct Moves<'a> {
    pub pods: Vec<&'a PodView>,
    /// Why the pods that should move do not.
    pub obstacle: Option<String>,
    /// The last move, while its outcome is open or bad.
    pub last: Option<MovedPod>,
}

pub fn tenure(seen: &Observation, pod: &PodView) -> Tenure {
    let count = seen.instance.data.count;
    match seen.name.ordinal(Component::Redis, &pod.name) {
        Some(ordinal) if ordinal >= count && count > 0 => Tenure::ShutdownStep,
        _ if seen.nodes.retiring(pod.node.as_ref()).is_some() => Tenure::Retiring,
        _ => Tenure::Staying,
    }
}

pub fn note_move(seen: &Observation, pod: &PodView) -> MovedPod {
    MovedPod {
        name: pod.name.clone(),
        uid: pod.uid.clone(),
        nodes: short_digest(&json!(seen.nodes.open_to(seen.instance.data.tolerations()))),
    }
}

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
    // The master moves by a handover, and is a replica by the time that its pod does.
    let movable: Vec<&PodView> = seen
        .pod_set
        .of(Component::Redis)
        .filter(|pod| pod.shard == shard)
        .filter(|pod| {
            tenure(seen, pod) != Tenure::ShutdownStep && (is_lone || master.is_none_or(|master| master.uid != pod.uid))
        })
        .collect();
    let is_unlabelled = |pod: &&PodView| seen.nodes.retiring(pod.node.as_ref()) == Some(Retiring::Unlabelled);
    let unlabelled: Vec<&PodView> = movable.iter().copied().filter(is_unlabelled).collect();
    let is_retiring = |pod: &PodView| tenure(seen, pod) == Tenure::Retiring;
    let needs_a_successor = master.is_some_and(is_retiring) && !is_lone && movable.iter().all(|pod| is_retiring(pod));
    if unlabelled.is_empty() && needs_a_successor { movable.into_iter().take(1).collect() } else { unlabelled }
}

/// The record to keep, and how the move has failed if it has.
fn last_move(seen: &Observation) -> (Option<MovedPod>, Option<String>) {
    let is_wanted = |moved: &&MovedPod| {
        seen.name.ordinal(Component::Redis, &moved.name).is_some_and(|ordinal| ordinal < seen.instance.data.count)
            && seen
                .name
                .place(&moved.name)
                .is_none_or(|(shard, _)| seen.sharding.shards.iter().any(|each| each.shard == shard))
    };
    let Some(moved) = seen.redis.status.as_ref().and_then(|status| status.moved.as_ref()).filter(is_wanted) else {
        return (None, None);
    };
    let (name, kept) = (&moved.name, Some(moved.clone()));
    let Some(pod) = seen.pod_set.named(name) else { return (kept, None) };
    let is_retiring = tenure(seen, pod) == Tenure::Retiring;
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
