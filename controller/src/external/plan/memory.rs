//! What is kept about a guest between reconciles. A controller that has lost it waits longer, or tries once more.

use std::time::Duration;

use jiff::Timestamp;
use redisop_api::redis::MovedPod;
use redisop_rollout::external::health::Health;

use crate::events::Notice;

/// Anything may have happened between two looks that are further apart.
const LONGEST_GAP: Duration = Duration::from_secs(15);
const FIRST_REST: Duration = Duration::from_secs(5);
const LONGEST_REST: Duration = Duration::from_secs(120);

#[derive(Clone, Debug, Default)]
pub struct Memory {
    /// The first and the last of an unbroken row of looks without trouble.
    well: Option<(Timestamp, Timestamp)>,
    handover: Option<Attempts>,
    pub moved: Option<MovedPod>,
    /// So that a lasting state gives one event.
    pub notice: Option<Notice>,
}

#[derive(Clone, Debug)]
struct Attempts {
    from: String,
    rest: Duration,
    last: Timestamp,
    failure: Option<String>,
}

impl Memory {
    pub fn observe(&mut self, health: Option<&Health>, now: Timestamp) {
        let since = self.well.filter(|(_, last)| now < *last + LONGEST_GAP).map_or(now, |(since, _)| since);
        self.well = health.filter(|health| health.troubles.is_empty()).map(|_| (since, now));
        let leader = health.and_then(Health::leader);
        self.handover.take_if(|attempts| health.is_none() || leader.is_some_and(|leader| leader != attempts.from));
    }

    pub fn has_been_healthy_for(&self, time: Duration, now: Timestamp) -> bool {
        self.well.is_some_and(|(since, _)| now >= since + time)
    }

    /// A pod can be back before the next look.
    pub fn note_removal(&mut self) {
        self.well = None;
    }

    pub fn note_handover(&mut self, from: &str, failure: Option<String>, now: Timestamp) {
        let rest = self.handover.as_ref().map_or(FIRST_REST, |attempts| LONGEST_REST.min(attempts.rest * 2));
        self.handover = Some(Attempts { from: from.to_owned(), rest, last: now, failure });
    }

    /// Why the next handover must wait. Each try may cost the clients their connections.
    pub fn rest(&self, now: Timestamp) -> Option<String> {
        let attempts = self.handover.as_ref().filter(|attempts| now < attempts.last + attempts.rest)?;
        Some(attempts.failure.clone().unwrap_or_else(|| format!("{} is handing over", attempts.from)))
    }
}
