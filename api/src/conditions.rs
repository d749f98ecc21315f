//! Status conditions.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

/// Builds status conditions, given the ones that are stored now.
pub struct Conditions<'a> {
    pub before: &'a [Condition],
    pub generation: Option<i64>,
    pub now: Timestamp,
}

impl Conditions<'_> {
    /// Returns a condition. It keeps its `lastTransitionTime` if its status has not changed.
    pub fn make(&self, kind: &str, holds: bool, reason: impl ToString, message: impl Into<String>) -> Condition {
        let status = if holds { "True" } else { "False" };
        let unchanged = self.before.iter().find(|before| before.type_ == kind && before.status == status);
        Condition {
            type_: kind.to_owned(),
            status: status.to_owned(),
            reason: reason.to_string(),
            message: message.into(),
            observed_generation: self.generation,
            last_transition_time: unchanged.map_or(Time(self.now), |before| before.last_transition_time.clone()),
        }
    }
}
