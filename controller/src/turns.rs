//! The cap on how many instances roll at once. No I/O and no clock.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use redisop_api::names::InstanceName;

/// A rollout that is stuck must not stall the others for ever.
const WITHOUT_PROGRESS: Duration = Duration::from_secs(15 * 60);
/// After the controller's start, those that were rolling take their turns back first.
const HEAD_START: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    Held,
    Free,
    Taken,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TurnUse {
    /// A step is taken.
    Take,
    Keep,
    #[default]
    Release,
}

pub struct Turns {
    most: usize,
    started: Instant,
    /// Each holder, with its last step.
    holders: HashMap<InstanceName, Instant>,
}

impl Turns {
    pub fn new(most: usize, now: Instant) -> Self {
        Self { most, started: now, holders: HashMap::new() }
    }

    pub fn of(&mut self, name: &InstanceName, now: Instant) -> Turn {
        self.holders.retain(|_, last_step| now - *last_step < WITHOUT_PROGRESS);
        match () {
            () if self.holders.contains_key(name) => Turn::Held,
            () if self.holders.len() < self.most && now - self.started >= HEAD_START => Turn::Free,
            () => Turn::Taken,
        }
    }

    pub fn note(&mut self, name: &InstanceName, usage: TurnUse, now: Instant) {
        match usage {
            TurnUse::Take => drop(self.holders.insert(name.clone(), now)),
            TurnUse::Keep => {}
            TurnUse::Release => drop(self.holders.remove(name)),
        }
    }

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
        let mut turns = Turns::new(1, start);
        assert_eq!([turns.of(&a, start), turns.of(&a, now)], [Turn::Taken, Turn::Free]);
        turns.note(&a, TurnUse::Take, now);
        assert_eq!([turns.of(&a, now), turns.of(&b, now)], [Turn::Held, Turn::Taken]);
        turns.note(&a, TurnUse::Release, now);
        assert_eq!(turns.of(&b, now), Turn::Free);
        turns.note(&b, TurnUse::Take, now);
        turns.note(&b, TurnUse::Keep, now + WITHOUT_PROGRESS);
        assert_eq!(turns.of(&a, now + WITHOUT_PROGRESS), Turn::Free);
    }
}
