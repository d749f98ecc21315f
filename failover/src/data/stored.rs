//! How far a server's files are sure to reach, should its machine lose power.

use std::time::{Duration, Instant};

use redisop_protocol::info::Info;
use redisop_protocol::report::Position;

/// An append-only file is fsynced each second, and a slow fsync delays the next one by another second.
const SYNCED_AFTER: Duration = Duration::from_secs(2);

/// Tracks the last position that is certain to be on disk.
#[derive(Default)]
pub struct Stored {
    safe: Option<Position>,
    /// The next position to become safe, when it was read, and the time of the last snapshot at that moment.
    next: Option<(Position, Instant, u64)>,
    /// True if the files have the same history as the memory. After a full sync, they do not until a rewrite has ended.
    follows_memory: bool,
}

impl Stored {
    /// Notes whether a sync is replacing the data, and whether the rewrite after it has ended.
    pub fn note_rewrite(&mut self, info: &Info, is_synced: bool) {
        let is_filling = !is_synced || info.syncing || info.loading;
        self.follows_memory = !is_filling && (self.follows_memory || !info.rewriting_aof);
    }

    /// Returns true if the files may be of another replication history than the memory.
    pub fn lags(&self, info: &Info) -> bool {
        // A replica's full sync can pass between two readings.
        info.rewriting_aof && !(info.is_master() && self.follows_memory)
    }

    /// Notes the current position. An earlier one becomes safe once an fsync or a snapshot has covered it.
    pub fn note(&mut self, position: Position, info: &Info, now: Instant) {
        let is_safe = |(_, at, saved_at): &mut (Position, Instant, u64)| match info.appending {
            true => now - *at >= SYNCED_AFTER,
            false => info.saved_at != *saved_at,
        };
        self.safe = self.next.take_if(is_safe).map(|(position, ..)| position).or(self.safe);
        // A snapshot holds the data as of its start, so keep the position from before it while it runs.
        if self.next.is_none() || !(info.appending || info.saving) {
            self.next = Some((position, now, info.saved_at));
        }
    }

    /// Returns the offset that is certain to be on disk in this epoch, or 0.
    pub fn offset_in(&self, epoch: u64) -> u64 {
        self.safe.filter(|safe| safe.epoch == epoch).map_or(0, |safe| safe.offset)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn offsets(readings: &[(u64, Info)]) -> Vec<u64> {
        let (mut stored, start) = (Stored::default(), Instant::now());
        let note = |(second, info): &(u64, Info)| {
            let position = Position { epoch: 5, offset: 100 + second, ..Default::default() };
            stored.note(position, info, start + Duration::from_secs(*second));
            assert_eq!(stored.offset_in(6), 0);
            stored.offset_in(5)
        };
        readings.iter().map(note).collect()
    }

    #[test]
    fn an_appended_write_counts_after_two_seconds() {
        let readings = [0, 1, 2, 3, 4].map(|second| (second, Info { appending: true, ..Default::default() }));
        assert_eq!(offsets(&readings), [0, 0, 100, 100, 102]);
    }

    #[test]
    fn a_snapshot_counts_from_its_start_once_it_has_ended() {
        let at = |saving, saved_at| Info { saving, saved_at, ..Default::default() };
        let readings =
            [(0, at(false, 1)), (9, at(false, 1)), (10, at(true, 1)), (20, at(false, 2)), (90, at(false, 2))];
        assert_eq!(offsets(&readings), [0, 0, 0, 109, 109]);
    }
}
