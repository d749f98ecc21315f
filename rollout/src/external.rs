//! External StatefulSets: those that we did not create, and that have opted in to the rollout engine.
//!
//! A [`Database`] says what to request from each pod, and what the replies mean. The controller and the plugin each
//! send the requests in their own way, so there is no I/O here.

mod cockroach;
pub mod driver;
#[cfg(any(test, feature = "fixtures"))]
pub mod fixtures;
pub mod health;
mod patroni;
pub mod pod;
pub mod set;
pub mod settings;

use std::time::Duration;

use serde_json::Value;

use self::health::Health;
use self::pod::ExternalPod;
use self::settings::Scheme;

/// The databases that an external StatefulSet can name in its driver annotation.
pub const DATABASES: [&Database; 2] = [&patroni::DATABASE, &cockroach::DATABASE];

/// All that differs from one database to another.
pub struct Database {
    /// The value of the annotation that opts in.
    pub name: &'static str,
    pub scheme: Scheme,
    pub port: u16,
    /// How long everything must have been healthy before a pod is replaced.
    pub settling_time: Duration,
    /// Whether all pods may be replaced at once.
    pub has_full_restart: bool,
    /// The paths to GET from each pod.
    pub paths: &'static [&'static str],
    /// Returns true for each line of a reply that should be kept.
    pub keeps: fn(&str) -> bool,
    pub read: fn(&[ExternalPod]) -> Health,
    /// `None` for a database that has no primary.
    pub handover: Option<Handover>,
}

/// The POST that asks the primary to hand over. It must do nothing if that pod is no longer the primary, since it may
/// be sent twice.
pub struct Handover {
    pub path: &'static str,
    pub body: fn(from: &str, to: &str) -> Value,
}
