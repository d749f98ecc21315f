//! Decides which pods of an external StatefulSet the controller itself moves off retiring nodes.

use redisop_api::redis::MovedPod;
use redisop_rollout::external::pod::ExternalPod;
use redisop_rollout::nodes::Retiring;
use serde_json::json;

use super::{Memory, Situation};
use crate::objects::short_digest;

/// Returns the pods to move off retiring nodes. Returns no pods and a reason if no node can take them, or if the last
/// move put a pod back on a retiring node.
pub fn moves<'a>(situation: &Situation<'a>, memory: &Memory) -> (Vec<&'a ExternalPod>, Option<String>) {
    let pods = misplaced(situation);
    // We cannot change the template, so a node without the readiness label may get the pod again.
    let has_failed = |moved: &&MovedPod| {
        let pod = situation.external.pod(&moved.name).filter(|pod| pod.uid != moved.uid);
        pod.is_some_and(|pod| situation.is_retiring(&pod.name) && note_move(situation, pod).nodes == moved.nodes)
    };
    let obstacle = match (pods.first(), memory.moved.as_ref().filter(has_failed)) {
        (Some(_), Some(moved)) => format!("{} was moved and landed on a retiring node, so no other pod is", moved.name),
        (Some(pod), None) if situation.nodes.open_to(&situation.external.tolerations).is_empty() => {
            format!("{} stays, since every node that it could use is retiring", pod.name)
        }
        _ => return (pods, None),
    };
    (vec![], Some(obstacle))
}

/// Returns the record of moving this pod, with a digest of the nodes that it could go to.
pub fn note_move(situation: &Situation<'_>, pod: &ExternalPod) -> MovedPod {
    let nodes = short_digest(&json!(situation.nodes.open_to(&situation.external.tolerations)));
    MovedPod { name: pod.name.clone(), uid: pod.uid.clone(), nodes }
}

fn misplaced<'a>(situation: &Situation<'a>) -> Vec<&'a ExternalPod> {
    let Situation { external, health, nodes, .. } = *situation;
    let (leader, successors) = (health.leader(), health.successors());
    let must_hand_over = leader.is_some_and(|leader| situation.is_retiring(leader));
    // A primary with replicas first hands over, so it is a replica by the time its pod is moved.
    let is_unlabelled = |pod: &&ExternalPod| {
        nodes.retiring(pod.node.as_ref()) == Some(Retiring::Unlabelled) && leader != Some(pod.name.as_str())
    };
    let unlabelled: Vec<&ExternalPod> = external.pods.iter().filter(is_unlabelled).collect();
    if !must_hand_over || !unlabelled.is_empty() {
        unlabelled
    } else if external.replicas == 1 {
        external.pods.iter().collect()
    } else if successors.iter().any(|pod| !situation.is_retiring(pod)) {
        vec![]
    } else {
        successors.first().and_then(|pod| external.pod(pod)).into_iter().collect()
    }
}
