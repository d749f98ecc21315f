//! When a node may start from its files, and what it is told about the other nodes at that start.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use redisop_protocol::cluster::view::{NodeId, View};
use redisop_protocol::peer_reports::PeerReports;
use redisop_protocol::report::{Answer, Unreachable};

use super::{NodeState, NodeStep, Switches};
use crate::cluster::roster::{Peer, Roster, reaches};

/// The reason that a pod reports while it waits for the other pods' answers.
pub const LOOKING: &str = "it is looking for the other pods";
const REPLICA_IS_AHEAD: &str = "a replica may hold more than its files, and is to be promoted first";
const VOLUME_OF_ANOTHER: &str = "its volume holds the node of another pod; give it its own PVC, or an empty one";
/// How long a pod waits for the pods that start with it. Servers that start at different times flag each other as
/// failed, and take long to recover.
const TIMEOUT: Duration = Duration::from_secs(30);

/// How to start a node's server.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Start {
    /// The current addresses of the nodes in `nodes.conf`. Nodes without one count as failing until they answer, so
    /// that they do not make a majority for a master that is cut off.
    pub addresses: BTreeMap<NodeId, IpAddr>,
    pub switches: Switches,
    /// The node to replicate from, with its epoch, if this node was a master that has lost its slots or must not claim
    /// them again.
    pub follows: Option<(NodeId, u64)>,
}

impl NodeState {
    pub(super) fn start(&self, peers: &PeerReports, now: Instant) -> NodeStep {
        let (stored, others) = (&self.files.view, self.others(peers));
        let Some(me) = stored.me() else { return NodeStep::Start(Start::default()) };
        if stored.id.place() != Some(self.place) {
            return NodeStep::KeepFenced(VOLUME_OF_ANOTHER);
        }
        let successor = self.successor_despite_claim(stored, &others);
        let has_led = !me.slots.is_empty() && !self.is_outranked_in(stored, &others) && successor.is_none();
        if has_led
            && others.successor(&stored.id).is_some_and(|replica| !reaches(self.files.position, replica.offset()))
        {
            return NodeStep::KeepFenced(REPLICA_IS_AHEAD);
        }

        let mut unseen = stored.nodes.keys().filter(|id| **id != stored.id && others.in_place_of(id).is_none());
        let serves = |peer: Peer<'_>| peer.node.is_serving && !peer.slots().is_empty();
        let is_missed = |id: &NodeId| {
            let may_be_ahead = has_led && id.shard() == Some(self.place.shard) && !reaches(self.files.position, 0);
            may_be_ahead || !others.iter().any(serves)
        };
        let is_busy_replica = |peer: Peer<'_>| peer.follows(&stored.id) && peer.data.synced && !peer.is_running();
        // Do not wait for the old address of a node that was found elsewhere. It is usually silent, and slow to time
        // out.
        let is_vacated = |ip: IpAddr| {
            stored.nodes.iter().any(|(id, node)| {
                node.ip == Some(ip) && (*id == stored.id || others.with_id(id).is_some_and(|peer| peer.ip != ip))
            })
        };
        let is_awaited = |(ip, answer): (&IpAddr, &Answer)| *answer == Err(Unreachable::NotAsked) && !is_vacated(*ip);
        let is_unsure =
            peers.answers.iter().any(is_awaited) || unseen.any(is_missed) || others.iter().any(is_busy_replica);
        if now - self.fenced_since < TIMEOUT && is_unsure {
            return NodeStep::KeepFenced(LOOKING);
        }
        NodeStep::Start(Start {
            follows: successor
                .or(self.deposer(stored, &others))
                .and_then(|master| Some((master.id().clone(), master.data.master_epoch?))),
            addresses: others.iter().map(|peer| (peer.id().clone(), peer.ip)).collect(),
            switches: Switches {
                may_fail_over: false,
                feeds_replicas: has_led,
                is_fenced: !me.slots.is_empty() || !stored.importing.is_empty(),
                holds_off_sync: self.diverged_copy.is_some(),
            },
        })
    }

    /// Returns the shard's master, if it has taken over from this node, whose files claim slots that another shard
    /// still serves. This node then failed as it finished an atomic move, and its claim would take the slots from the
    /// source.
    fn successor_despite_claim<'a>(&self, stored: &View, others: &Roster<'a>) -> Option<Peer<'a>> {
        let me = stored.me()?;
        let master = others.master_of(self.place.shard).filter(|master| stored.nodes.contains_key(master.id()))?;
        let is_still_served =
            |peer: Peer<'_>| peer.place.shard != self.place.shard && !(&peer.slots() & &me.slots).is_empty();
        // A successor that has not heard of the claim can have the same epoch.
        (master.data.master_epoch >= Some(me.epoch) && others.iter().any(is_still_served)).then_some(master)
    }
}
