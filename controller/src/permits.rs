//! Rollout permits, which limit how many instances roll at once. No I/O and no clock.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use redisop_protocol::names::InstanceName;

/// A permit expires after this long without a step, so that a stuck rollout does not stall the others for ever.
const WITHOUT_PROGRESS: Duration = Duration::from_secs(15 * 60);
/// No new permit is given for this long after start-up, so that instances that were rolling get theirs back first.
const HEAD_START: Duration = Duration::from_secs(2);

/// Whether an instance holds a permit (`Held`), could take one (`Free`), or must wait for one (`Taken`).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permit {
    Held,
    Free,
    Taken,
}

/// What a plan does with its instance's rollout permit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PermitUse {
    /// The plan takes a step, which acquires or renews the permit.
    Take,
    Keep,
    #[default]
    Release,
}

/// Tracks which instances hold a rollout permit.
pub struct RolloutPermits {
    most: usize,
    started: Instant,
    /// Each holder, with the time of its last step.
    holders: HashMap<InstanceName, Instant>,
}

impl RolloutPermits {
    /// Allows `most` permits at once. `now` is the controller's start.
    pub fn new(most: usize, now: Instant) -> Self {
        Self { most, started: now, holders: HashMap::new() }
    }

    /// Drops expired permits, and returns whether the instance holds one or could take one.
    pub fn of(&mut self, name: &InstanceName, now: Instant) -> Permit {
        self.holders.retain(|_, last_step| now - *last_step < WITHOUT_PROGRESS);
        if self.holders.contains_key(name) {
            Permit::Held
        } else if self.holders.len() < self.most && now - self.started >= HEAD_START {
            Permit::Free
        } else {
            Permit::Taken
        }
    }

    /// Takes, keeps or releases the instance's permit. Taking does not check the limit.
    pub fn note(&mut self, name: &InstanceName, usage: PermitUse, now: Instant) {
        match usage {
            PermitUse::Take => drop(self.holders.insert(name.clone(), now)),
            PermitUse::Keep => {}
            PermitUse::Release => drop(self.holders.remove(name)),
        }
    }

    /// Releases the permits of instances that no longer exist.
    pub fn retain(&mut self, exists: impl Fn(&InstanceName) -> bool) {
        self.holders.retain(|name, _| exists(name));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_turn_ends_with_its_rollout_or_when_that_is_stuck() {
        let [a, b] = ["a", "b"].map(|name| InstanceName::new("shop", name));
        let (start, now) = (Instant::now(), Instant::now() + HEAD_START);
        let mut permits = RolloutPermits::new(1, start);
        assert_eq!([permits.of(&a, start), permits.of(&a, now)], [Permit::Taken, Permit::Free]);
        permits.note(&a, PermitUse::Take, now);
        assert_eq!([permits.of(&a, now), permits.of(&b, now)], [Permit::Held, Permit::Taken]);
        permits.note(&a, PermitUse::Release, now);
        assert_eq!(permits.of(&b, now), Permit::Free);
        permits.note(&b, PermitUse::Take, now);
        permits.note(&b, PermitUse::Keep, now + WITHOUT_PROGRESS);
        assert_eq!(permits.of(&a, now + WITHOUT_PROGRESS), Permit::Free);
    }
}
