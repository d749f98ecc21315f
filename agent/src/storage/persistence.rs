//! Switching a running server between snapshots and the append-only file. No I/O and no clock.
//!
//! The new kind of file is complete before the old one is given up, so the server can crash at any point.

use std::time::{Duration, Instant};

use redisop_protocol::info::Info;

/// The wait between snapshots. With a failing disk, the server would otherwise fork without a break.
const BETWEEN_SNAPSHOTS: Duration = Duration::from_secs(2);

/// The next step of a switch between snapshots and the append-only file.
#[derive(Debug, PartialEq, Eq)]
pub enum PersistenceStep {
    StartAppending,
    TakeSnapshot,
    StopAppending,
    Wait,
    Done,
}

/// The progress of such a switch.
#[derive(Default)]
pub struct Switch {
    /// The time of the server's last snapshot when we first asked for one, and when we last asked.
    asked: Option<(u64, Instant)>,
}

impl Switch {
    /// Returns the next step. `has_aof` says whether the data directory holds a complete append-only file.
    pub fn step(&mut self, wants_aof: bool, has_aof: bool, info: &Info, now: Instant) -> PersistenceStep {
        let step = match (wants_aof, self.asked) {
            _ if wants_aof == has_aof && wants_aof == info.appending => PersistenceStep::Done,
            // A replica stops appending while it loads what its master sent.
            _ if info.loading || info.syncing => PersistenceStep::Wait,
            (false, _) if !has_aof => PersistenceStep::StopAppending,
            _ if info.rewriting_aof => PersistenceStep::Wait,
            // The server appends to a file that has been removed.
            (true, _) if info.appending => PersistenceStep::StopAppending,
            (true, _) => PersistenceStep::StartAppending,
            _ if info.saving => PersistenceStep::Wait,
            (false, Some((before, _))) if info.saved_at > before => PersistenceStep::StopAppending,
            (false, Some((_, at))) if now - at < BETWEEN_SNAPSHOTS => PersistenceStep::Wait,
            (false, _) => PersistenceStep::TakeSnapshot,
        };
        self.asked = match step {
            PersistenceStep::TakeSnapshot => Some((info.saved_at, now)),
            PersistenceStep::Wait if !wants_aof => self.asked,
            _ => None,
        };
        step
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_append_only_file_counts_once_it_is_written() {
        let step = |wants: bool, has: bool, info: &Info| Switch::default().step(wants, has, info, Instant::now());
        let rewriting = Info { appending: true, rewriting_aof: true, ..Info::default() };
        assert_eq!(step(true, false, &Info::default()), PersistenceStep::StartAppending);
        assert_eq!(
            [step(true, false, &rewriting), step(true, true, &rewriting)],
            [PersistenceStep::Wait, PersistenceStep::Done]
        );
        assert_eq!(step(false, false, &rewriting), PersistenceStep::StopAppending, "a switch can be taken back");
    }

    #[test]
    fn it_is_given_up_only_after_a_snapshot_has_succeeded() {
        let (mut switch, now) = (Switch::default(), Instant::now());
        let mut step = |saved_at: u64, saving: bool, seconds: u64| {
            let info = Info { appending: true, saved_at, saving, ..Info::default() };
            switch.step(false, true, &info, now + Duration::from_secs(seconds))
        };
        assert_eq!(step(100, false, 0), PersistenceStep::TakeSnapshot);
        assert_eq!([step(100, true, 0), step(100, false, 1)], [PersistenceStep::Wait, PersistenceStep::Wait]);
        assert_eq!(step(100, false, 2), PersistenceStep::TakeSnapshot);
        assert_eq!(step(103, false, 3), PersistenceStep::StopAppending);
    }
}
