//! Lets the masters of a new cluster serve soon after they get their slots.
//!
//! A server that has run without any slots assumes that it was cut off, and refuses clients for a node timeout in case
//! it was replaced meanwhile. A server that never had a slot cannot have been replaced, so the agent lowers the timeout
//! for a moment.

use std::time::{Duration, Instant};

/// The servers wait at least this long before they serve, whatever their node timeout is.
pub const LEAST_DELAY: Duration = Duration::from_millis(500);
/// Two ticks of the server's timer. With much longer, the server might flag a slow peer as failed.
const LOWERED_FOR: Duration = Duration::from_millis(200);

/// How far the agent is with lowering and restoring the node timeout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FirstSlots {
    Done,
    GotSlots(Instant),
    TimeoutLowered(Instant),
}

/// A change to the server's `cluster-node-timeout`.
#[derive(Debug, PartialEq, Eq)]
pub enum Change {
    Lower,
    /// Returned again and again until the caller has restored the timeout and set [`FirstSlots::Done`].
    Restore,
}

impl FirstSlots {
    /// Returns the change to the node timeout that is due now, if any.
    pub fn advance(&mut self, is_serving: bool, now: Instant) -> Option<Change> {
        match *self {
            Self::GotSlots(_) if is_serving => *self = Self::Done,
            Self::GotSlots(at) if now - at >= LEAST_DELAY => {
                *self = Self::TimeoutLowered(now);
                return Some(Change::Lower);
            }
            Self::TimeoutLowered(at) if is_serving || now - at >= LOWERED_FOR => return Some(Change::Restore),
            _ => {}
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_timeout_is_lowered_once_and_restored_even_if_that_has_not_helped() {
        let start = Instant::now();
        let changes = |looks: &[(u64, bool)]| {
            let mut first_slots = FirstSlots::GotSlots(start);
            Vec::from_iter(
                looks.iter().map(|(ms, serves)| first_slots.advance(*serves, start + Duration::from_millis(*ms))),
            )
        };
        let (lower, restore) = (|| Some(Change::Lower), || Some(Change::Restore));
        assert_eq!(changes(&[(100, true), (900, false)]), [None, None]);
        assert_eq!(changes(&[(400, false), (500, false), (550, true)]), [None, lower(), restore()]);
        assert_eq!(
            changes(&[(500, false), (650, false), (700, false), (750, false)]),
            [lower(), None, restore(), restore()]
        );
    }
}
