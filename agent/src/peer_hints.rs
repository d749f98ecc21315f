//! The addresses of the other pods, as the controller last listed them.
//!
//! A cluster's DNS caches its answers, usually for 30 s. Pods that start together would not find each other for that
//! long.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use tokio::sync::watch;

/// How long a list is used. DNS has caught up by then, and a controller that is down must not leave addresses behind
/// for ever.
const EXPIRY: Duration = Duration::from_secs(60);

/// A shared handle to the latest list.
#[derive(Clone, Default)]
pub struct PeerHints(watch::Sender<Option<(Vec<IpAddr>, Instant)>>);

impl PeerHints {
    /// Replaces the list.
    pub fn set(&self, addresses: Vec<IpAddr>) {
        self.0.send_replace(Some((addresses, Instant::now())));
    }

    /// Returns the list, or nothing once it has expired.
    pub fn get(&self) -> Vec<IpAddr> {
        let fresh = self.0.borrow().clone().filter(|(_, at)| at.elapsed() < EXPIRY);
        fresh.map(|(addresses, _)| addresses).unwrap_or_default()
    }

    /// Returns a receiver that wakes each time the list is replaced.
    pub fn changes(&self) -> watch::Receiver<impl Sized + use<>> {
        self.0.subscribe()
    }
}
