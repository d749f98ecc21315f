//! Compares a server's readings over time, to detect overload.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use redisop_protocol::info::{Info, Usage};
use redisop_protocol::process::Process;
use redisop_protocol::report::LoadReport;

use crate::io::Reading;

/// A server that is busy for longer is taken to be in an endless loop.
const LONGEST_BUSY: Duration = Duration::from_secs(60);
/// For how long a refused connection or write is reported.
const REFUSAL_COUNTS_FOR: Duration = Duration::from_secs(5);
/// A replica that is further behind counts as lagging. Replicas acknowledge once a second, and a slow disk delays them
/// by two more.
const MOST_LAG: Duration = Duration::from_secs(5);

/// Derives a [`LoadReport`] from a server's readings.
#[derive(Default)]
pub struct LoadMonitor {
    report: LoadReport,
    busy_since: Option<Instant>,
    /// At the last reading the server was in a full sync, in which dropping a large data set can take any time.
    was_syncing: bool,
    last_usage: Option<Usage>,
    refused_connection_at: Option<Instant>,
    refused_write_at: Option<Instant>,
    /// A master's offsets, from the newest that is [`MOST_LAG`] old to the latest.
    offsets: VecDeque<(Instant, u64)>,
}

impl LoadMonitor {
    /// Returns the load as of the last reading.
    pub fn report(&self) -> &LoadReport {
        &self.report
    }

    /// Notes the outcome of asking the server for its state.
    pub fn note(&mut self, reading: &Reading, now: Instant) {
        match &reading.server {
            Process::Running(info) => self.note_reading(info, now),
            Process::Starting => {}
            _ => self.note_no_answer(reading.is_busy, now),
        }
    }

    /// Notes that the server has not answered in time. It is busy if its process `is_running` on a CPU, and else it
    /// hangs.
    pub fn note_no_answer(&mut self, is_running: bool, now: Instant) {
        self.busy_since = self.busy_since.or(Some(now)).filter(|_| is_running);
        self.report = LoadReport { is_busy: is_running, ..LoadReport::default() };
        // A master reads no acknowledgements meanwhile, so its replicas would wrongly seem to lag.
        self.offsets.clear();
    }

    /// Notes a reading of a server that has answered.
    pub fn note_reading(&mut self, info: &Info, now: Instant) {
        let usage = *info.usage;
        let before = self.last_usage.replace(usage).unwrap_or(usage);
        if usage.is_at_maxclients || usage.rejected_connections > before.rejected_connections {
            self.refused_connection_at = Some(now);
        }
        if usage.oom_errors > before.oom_errors {
            self.refused_write_at = Some(now);
        }
        if info.is_master() {
            self.offsets.push_back((now, info.offset));
        } else {
            self.offsets.clear();
        }
        let is_old = |(at, _): &&(Instant, u64)| now - *at >= MOST_LAG;
        while self.offsets.get(1).filter(is_old).is_some() {
            self.offsets.pop_front();
        }
        let due = self.offsets.front().filter(is_old).map_or(0, |(_, offset)| *offset);
        let lagging = info.replicas.iter().filter(|link| link.online && link.offset < due);
        let is_recent = |at: Option<Instant>| at.is_some_and(|at| now - at < REFUSAL_COUNTS_FOR);
        self.busy_since = None;
        self.was_syncing = info.syncing || info.loading;
        self.report = LoadReport {
            is_busy: false,
            is_out_of_connections: is_recent(self.refused_connection_at),
            is_out_of_memory: info.is_master() && (usage.is_at_maxmemory || is_recent(self.refused_write_at)),
            lagging_replicas: lagging.map(|link| link.ip).collect(),
        };
    }

    /// Returns true if the server has been busy for so long that only a restart will end that.
    pub fn is_stuck(&self, now: Instant) -> bool {
        !self.was_syncing && self.busy_since.is_some_and(|since| now - since > LONGEST_BUSY)
    }
}

#[cfg(test)]
mod tests {
    use redisop_topology::fixtures::{Scene, data_ip};

    use super::*;

    #[test]
    fn a_replica_lags_by_time_and_not_by_bytes() {
        let (mut monitor, start, mut info) = (LoadMonitor::default(), Instant::now(), Scene::healthy().info(0).clone());
        for second in 10..20u64 {
            info.offset = second << 30;
            (info.replicas[0].offset, info.replicas[1].offset) = ((second - 2) << 30, (second - 6) << 30);
            monitor.note_reading(&info, start + Duration::from_secs(second));
        }
        assert_eq!(monitor.report().lagging_replicas, [data_ip(2)]);
    }

    #[test]
    fn a_refused_write_is_reported_for_a_while() {
        let (mut monitor, start, mut info) = (LoadMonitor::default(), Instant::now(), Scene::healthy().info(0).clone());
        let reported = [(0, 7), (1, 8), (5, 8), (6, 8)].map(|(second, oom_errors)| {
            info.usage.oom_errors = oom_errors;
            monitor.note_reading(&info, start + Duration::from_secs(second));
            monitor.report().is_out_of_memory
        });
        assert_eq!(reported, [false, true, true, false]);
    }
}
