//! What the gateway counts, for the agent's `/metrics`.

use std::sync::LazyLock;

use prometheus::core::AtomicU64;
use prometheus::{Histogram, IntCounter, IntCounterVec};
use redisop_telemetry::metrics::{counter, histogram};

use crate::conversation::{Departure, End};

const BUCKETS: [f64; 14] =
    [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 2.5, 10.0];
const ENDS: [(End, &str); 7] = [
    (End::Unanswered, "unanswered"),
    (End::NotPortable, "not_portable"),
    (End::Refused, "refused"),
    (End::HoldTimeout, "hold_timeout"),
    (End::ProtocolError, "protocol_error"),
    (End::TooManyConnections, "too_many_connections"),
    (End::Stopping, "stopping"),
];

/// The gateway's counters and histograms.
pub struct Metrics {
    pub requests: IntCounter,
    pub latency: Histogram,
    pub held: Histogram,
    pub hold_timeouts: IntCounter,
    moves: IntCounterVec,
    closed: IntCounterVec,
}

/// The metrics of this process.
pub static METRICS: LazyLock<Metrics> = LazyLock::new(|| {
    let none: &[&str] = &[];
    let count = |name: &str, help: &str| counter::<AtomicU64>(name, help, none).with_label_values(none);
    let times = |name: &str, help: &str| histogram(name, help, none, &BUCKETS).with_label_values(none);
    let metrics = Metrics {
        requests: count("redisop_gateway_requests_total", "Requests that were forwarded"),
        latency: times(
            "redisop_gateway_request_duration_seconds",
            "From a request or a pipeline to its last reply, unless it blocks",
        ),
        held: times("redisop_gateway_hold_duration_seconds", "How long a connection's requests waited for a master"),
        hold_timeouts: count("redisop_gateway_hold_timeouts_total", "Waits that ended in an error after holdTimeout"),
        moves: counter("redisop_gateway_moves_total", "Connections that outlived their master", &["cause"]),
        closed: counter("redisop_gateway_closed_connections_total", "Connections that the gateway closed", &["reason"]),
    };
    // A series that first appears with the value 1 has no rate.
    for (_, reason) in ENDS {
        metrics.closed.with_label_values(&[reason]);
    }
    metrics
});

impl Metrics {
    /// Counts a connection that has outlived its master.
    pub fn note_move(&self, departure: Departure) {
        self.moves.with_label_values(&[if departure == Departure::Handover { "handover" } else { "crash" }]).inc();
    }

    /// Counts a connection, if it is the gateway that has ended it.
    pub fn note_end(&self, end: End) {
        if let Some((_, reason)) = ENDS.iter().find(|(each, _)| *each == end) {
            self.closed.with_label_values(&[reason]).inc();
        }
    }
}
