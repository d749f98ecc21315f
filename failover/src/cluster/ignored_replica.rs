//! A replica that another node takes for a master for ever.
//!
//! A new node starts as a master without slots, and can get an epoch above that of the master that it then follows.
//! As a replica, it announces its master's lower epoch. A node that has read its last message as a master after its
//! first as a replica drops each later one as stale. Only a higher epoch of the master ends that.

use std::time::{Duration, Instant};

use redisop_protocol::cluster::view::{NodeId, View};

use crate::cluster::roster::{Peer, Roster};

/// How long the other node has to learn the role from `CLUSTER MEET`, as it nearly always does.
const PATIENCE: Duration = Duration::from_secs(3);

/// Since when a node has had the wrong role for a replica of this master.
#[derive(Clone, Copy, Debug, Default)]
pub struct IgnoredReplica {
    since: Option<Instant>,
    is_lasting: bool,
}

impl IgnoredReplica {
    /// Notes the master's own view, and the other pods' reports.
    pub fn note(&mut self, own: &View, others: &Roster<'_>, now: Instant) {
        let own_epoch = own.me().map_or(0, |me| me.epoch);
        let views = others.iter().filter(|peer| peer.is_running()).map(Peer::view).chain([own]);
        let mut replicas = others.iter().filter(|peer| peer.is_running() && peer.follows(&own.id));
        let is_ignored = replicas.any(|replica| views.clone().any(|view| ignores(view, replica.id(), own_epoch)));
        self.since = is_ignored.then(|| self.since.unwrap_or(now));
        self.is_lasting = self.since.is_some_and(|since| now - since >= PATIENCE);
    }

    /// Returns true if gossip has had its time, and has not corrected the role.
    pub fn is_lasting(self) -> bool {
        self.is_lasting
    }
}

/// Returns true if the view has `replica` as a master above this epoch. One with slots does not count: it may have
/// taken over since its last report.
fn ignores(view: &View, replica: &NodeId, epoch: u64) -> bool {
    view.nodes.get(replica).is_some_and(|node| node.follows.is_none() && node.slots.is_empty() && node.epoch > epoch)
}
