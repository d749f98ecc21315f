//! The timeouts and the stopwatch that the handovers of a `Redis` and a `RedisCluster` share.

use std::time::{Duration, Instant};

use redisop_protocol::requests::TimedStep;

/// How long a target may take to reach the master's recent offset. A slower one would make the write pause as long.
pub const CATCH_UP: Duration = Duration::from_millis(300);
/// How long a requested handover is retried. That outlasts passing obstacles, such as replicas that are still switching
/// over after the last handover.
pub const KEEP_TRYING: Duration = Duration::from_secs(3);
/// The wait after a try that has failed.
pub const BETWEEN_TRIES: Duration = Duration::from_millis(200);
/// How long a stopping master looks for a successor. A node that shuts down may give it 15 s, and it still has to save.
pub const SEEK_SUCCESSOR_FOR: Duration = Duration::from_secs(5);

/// What an agent does next, once its pod has been told to stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ShutdownStep {
    Wait,
    HandOver,
    Exit,
}

/// Times the steps of a handover, for the operation's status.
pub struct Stopwatch {
    pub steps: Vec<TimedStep>,
    since: Instant,
}

impl Stopwatch {
    /// Starts the first step.
    pub fn start(now: Instant) -> Self {
        Self { steps: vec![], since: now }
    }

    /// Ends a step, and starts the next.
    pub fn lap(&mut self, description: impl Into<String>, now: Instant) {
        let took = now - std::mem::replace(&mut self.since, now);
        let milliseconds = (took.as_secs_f64() * 1e4).round() / 10.0;
        self.steps.push(TimedStep { description: description.into(), milliseconds });
    }

    /// Returns the time since the current step began, rounded up.
    pub fn milliseconds_in_step(&self, now: Instant) -> u64 {
        (now - self.since).as_micros().div_ceil(1000) as u64
    }
}
