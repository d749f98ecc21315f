//! What the controller remembers about an external StatefulSet between reconciles. A controller that has lost this
//! state only waits longer, or tries once more.

use std::time::Duration;

use jiff::Timestamp;
use redisop_api::redis::MovedPod;
use redisop_rollout::external::health::Health;
use redisop_rollout::wait::handover_backoff;

use crate::events::Notice;

/// A longer gap between two observations ends a healthy period, since anything may have happened in between.
const LONGEST_GAP: Duration = Duration::from_secs(15);
const FIRST_BACKOFF: Duration = Duration::from_secs(5);

/// The state that is kept for one external StatefulSet.
#[derive(Clone, Debug, Default)]
pub struct Memory {
    /// The times of the first and the last observation in the current healthy period.
    healthy: Option<(Timestamp, Timestamp)>,
    handover: Option<Attempts>,
    pub moved: Option<MovedPod>,
    /// The last event, so that a lasting state is published only once.
    pub notice: Option<Notice>,
}

#[derive(Clone, Debug)]
struct Attempts {
    from: String,
    count: u32,
    last: Timestamp,
    failure: Option<String>,
}

impl Memory {
    /// Extends or ends the healthy period. Forgets the handover attempts if the primary has changed or the pods were
    /// not queried.
    pub fn observe(&mut self, health: Option<&Health>, now: Timestamp) {
        let since = self.healthy.filter(|(_, last)| now < *last + LONGEST_GAP).map_or(now, |(since, _)| since);
        self.healthy = health.filter(|health| health.troubles.is_empty()).map(|_| (since, now));
        let leader = health.and_then(Health::leader);
        self.handover.take_if(|attempts| health.is_none() || leader.is_some_and(|leader| leader != attempts.from));
    }

    /// Returns true if the current healthy period has lasted at least `time`.
    pub fn has_been_healthy_for(&self, time: Duration, now: Timestamp) -> bool {
        self.healthy.is_some_and(|(since, _)| now >= since + time)
    }

    /// Ends the healthy period, since a removed pod can be back before the next observation.
    pub fn note_removal(&mut self) {
        self.healthy = None;
    }

    /// Counts a handover attempt. This comes before the request, so that the backoff holds however the reconcile ends.
    pub fn note_handover(&mut self, from: &str, now: Timestamp) {
        let count = self.handover.as_ref().map_or(1, |attempts| attempts.count + 1);
        self.handover = Some(Attempts { from: from.to_owned(), count, last: now, failure: None });
    }

    /// Records how the last attempt has ended, and starts its backoff anew.
    pub fn note_handover_end(&mut self, failure: Option<String>, now: Timestamp) {
        if let Some(attempts) = &mut self.handover {
            (attempts.failure, attempts.last) = (failure, now);
        }
    }

    /// Returns why the next handover must wait, while the backoff lasts. Each attempt may disconnect the clients.
    pub fn backoff(&self, now: Timestamp) -> Option<String> {
        let attempts = self
            .handover
            .as_ref()
            .filter(|attempts| now < attempts.last + handover_backoff(FIRST_BACKOFF, attempts.count))?;
        Some(attempts.failure.clone().unwrap_or_else(|| format!("{} is handing over", attempts.from)))
    }
}
