//! Counts the attempts to repair each shard. A replica is promoted only after they have all failed.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use redisop_api::cluster::RepairTries;

use super::layout::{Layout, Shard};

/// The state of the repair of each broken shard.
#[derive(Debug, Default)]
pub struct Attempts {
    /// What to remember until the next reconcile. The controller keeps it in the status.
    pub tries: BTreeMap<u32, RepairTries>,
    /// The shards for which an attempt is due now.
    pub due: BTreeSet<u32>,
    /// The shards for which every attempt has failed.
    pub exhausted: BTreeSet<u32>,
}

impl Attempts {
    /// Returns the state at `now`, given the `tries` of the last reconcile.
    pub fn next(layout: &Layout<'_>, before: &BTreeMap<u32, RepairTries>, now: Timestamp) -> Self {
        let mut next = Self::default();
        let Some(spec) = &layout.instance.sharding else { return next };
        // The status stores microseconds, and the time must compare equal when it is read back.
        let last = MicroTime(Timestamp::from_microsecond(now.as_microsecond()).unwrap_or(now));
        for &shard in layout.shards.keys().filter(|shard| is_broken(layout, **shard)) {
            let tries = match before.get(&shard) {
                Some(tries) if now < tries.last.0 + spec.repair_interval => tries.clone(),
                Some(tries) if tries.count >= spec.repair_tries => {
                    next.exhausted.insert(shard);
                    tries.clone()
                }
                tries => {
                    next.due.insert(shard);
                    RepairTries { count: tries.map_or(1, |tries| tries.count + 1), last: last.clone() }
                }
            };
            next.tries.insert(shard, tries);
        }
        next
    }
}

/// Returns true if the shard needs repair: it does not serve all its slots, or some view is wrong about it.
fn is_broken(layout: &Layout<'_>, number: u32) -> bool {
    let is_unserved = |shard: &Shard<'_>| shard.served() != shard.slots;
    layout.shards.get(&number).is_some_and(is_unserved) || layout.mistake_about(number).is_some()
}
