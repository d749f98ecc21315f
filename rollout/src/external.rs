//! Guests: StatefulSets that we did not create, and that have opted in to the rollout engine.
//!
//! A [`Database`] says what to ask each pod, and what the replies mean. The controller and the plugin do the asking, each
//! in its own way, so there is no I/O here.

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

pub const DATABASES: [&Database; 2] = [&patroni::DATABASE, &cockroach::DATABASE];

/// All that differs from one database to another.
pub struct Database {
    /// The value of the annotation that opts in.
    pub name: &'static str,
    pub scheme: Scheme,
    pub port: u16,
    /// How long all must have been well before a pod is replaced.
    pub settling_time: Duration,
    /// Whether all pods may be replaced at once.
    pub has_full_restart: bool,
    /// What each pod is asked, with GET.
    pub paths: &'static [&'static str],
    /// Which lines of a reply are kept.
    pub keeps: fn(&str) -> bool,
    pub read: fn(&[ExternalPod]) -> Health,
    /// `None` where no pod leads.
    pub handover: Option<Handover>,
}

/// A POST to the leader. It must do nothing if that pod no longer leads, since it may be sent twice.
pub struct Handover {
    pub path: &'static str,
    pub body: fn(from: &str, to: &str) -> Value,
}
