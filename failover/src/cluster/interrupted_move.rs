//! What a replica remembers of its master's `MIGRATE`.
//!
//! Replicas do not have their masters' marks on open slots. So if both ends of a move crash and fail over, no server
//! knows that some keys of the source's slots are at the target.

use std::time::{Duration, Instant};

use redisop_protocol::cluster::view::NodeReport;

/// How long a promoted replica refuses writes while the target has no master to ask. One lost shard must not stop
/// another for good.
const FENCE_FOR: Duration = Duration::from_secs(60);

/// A move by key that this replica's master had under way when it was last seen.
#[derive(Clone, Copy, Debug)]
pub struct InterruptedMove {
    /// The target's shard.
    pub to: u32,
    last_seen: Instant,
}

impl InterruptedMove {
    /// Returns the move that would be interrupted if this master crashed now. An atomic move leaves nothing to finish.
    pub fn of(master: &NodeReport, now: Instant) -> Option<Self> {
        let marked = || master.view.migrating.keys().find_map(|target| target.shard());
        let to = master.moving_to.filter(|_| master.moves_by_key).or_else(marked)?;
        Some(Self { to, last_seen: now })
    }

    /// Returns true while the move is recent enough for a promoted replica to refuse writes.
    pub fn needs_fence(self, now: Instant) -> bool {
        now - self.last_seen < FENCE_FOR
    }
}
