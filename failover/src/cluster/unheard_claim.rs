//! What the source's shard remembers of the target of an atomic move.
//!
//! The target takes the slots in a new epoch, saves that, and only then tells the others. If it fails in between, its
//! successor drops the imported keys, and the source goes on serving them. Should the target return, its claim would
//! make the source give them up. So the source raises its epoch above the one in which the successor took over.

use std::time::{Duration, Instant};

use redisop_protocol::cluster::view::{NodeId, NodeReport, View};

use crate::cluster::roster::{Peer, Roster, mistake};

/// A report from this long after the end of a move shows whether the target took the slots.
const REPORT_LAG: Duration = Duration::from_secs(2);

/// A claim that the target may have made, and that the other nodes may not have heard of.
#[derive(Clone, Debug)]
pub struct UnheardClaim {
    target: NodeId,
    last_seen_moving: Instant,
    /// The epoch in which another pod took over from the target. The claim's epoch is no higher.
    takeover_epoch: Option<u64>,
}

impl UnheardClaim {
    /// Returns the claim that a pod of `shard` must remember now, given the one that it remembered `before`.
    pub fn update(
        before: Option<Self>,
        shard: u32,
        own: &NodeReport,
        others: &Roster<'_>,
        now: Instant,
    ) -> Option<Self> {
        let view = &own.view;
        let mut claim = match (before, moves_target(shard, own, others)) {
            // The source can still report the move when the target's successor is known.
            (Some(before), Some(target)) if before.target != *target && !before.is_disproved(view, others) => before,
            (_, Some(target)) => Self { target: target.clone(), last_seen_moving: now, takeover_epoch: None },
            (before, None) => before?,
        };
        claim.takeover_epoch = claim.takeover_epoch.or_else(|| claim.successors_epoch(view));
        let is_over = now - claim.last_seen_moving > REPORT_LAG && claim.is_disproved(view, others);
        (!is_over).then_some(claim)
    }

    /// Returns the epoch of the master that has taken the target's place, if the view shows one.
    fn successors_epoch(&self, view: &View) -> Option<u64> {
        let target = view.nodes.get(&self.target)?;
        let of_shard =
            view.nodes.iter().filter(|(id, node)| id.shard() == self.target.shard() && node.follows.is_none());
        of_shard.map(|(_, master)| master.epoch).max().filter(|epoch| *epoch > target.epoch)
    }

    /// Returns true if the target is running and the view is right about it, or if the target has lost its data.
    fn is_disproved(&self, view: &View, others: &Roster<'_>) -> bool {
        let is_known = |peer: Peer<'_>| *peer.id() != self.target || mistake(view, peer).is_none();
        others.in_place_of(&self.target).is_some_and(|peer| peer.is_running() && is_known(peer))
    }

    /// Returns true if the claim could beat that of the view's own node.
    pub fn could_win(&self, view: &View) -> bool {
        view.me().is_some_and(|me| Some(me.epoch) <= self.takeover_epoch)
    }
}

/// Returns the target of the atomic move that is under way out of `shard`.
fn moves_target<'a>(shard: u32, own: &NodeReport, others: &Roster<'a>) -> Option<&'a NodeId> {
    let mut nodes = others.of_shard(shard).map(|peer| peer.node).chain([own]);
    let to = nodes.find_map(|node| node.moving_to.filter(|to| !node.moves_by_key && *to != shard))?;
    others.master_of(to).map(Peer::id)
}
