//! Metrics in Prometheus' text format.

use std::collections::HashMap;
use std::time::Duration;

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use prometheus::core::{Atomic, Collector, GenericCounterVec};
use prometheus::{CounterVec, GaugeVec, HistogramOpts, HistogramVec, Opts, Registry, TEXT_FORMAT, TextEncoder};
use tokio::net::TcpListener;

use crate::http;

/// The default port of `/metrics`.
pub const PORT: u16 = 8080;
const IDLE_LIMIT: Duration = Duration::from_secs(90);

/// The labels of a sample, as pairs of name and value.
pub type Labels<'a> = [(&'a str, &'a str)];

/// The values of one scrape, together with those that the process has been counting.
#[derive(Default)]
pub struct Readings {
    registry: Registry,
    gauges: HashMap<String, GaugeVec>,
    counters: HashMap<String, CounterVec>,
}

impl Readings {
    /// Sets a gauge for this scrape. A sample with an invalid name or the wrong number of labels is dropped.
    pub fn gauge(&mut self, name: &str, help: &str, labels: &Labels<'_>, value: f64) {
        if let Some(family) = family(&self.registry, &mut self.gauges, GaugeVec::new, name, help, labels)
            && let Ok(gauge) = family.get_metric_with_label_values(&values(labels))
        {
            gauge.set(value);
        }
    }

    /// Sets a gauge to 1 or 0.
    pub fn flag(&mut self, name: &str, help: &str, labels: &Labels<'_>, is_set: bool) {
        self.gauge(name, help, labels, u8::from(is_set).into());
    }

    /// Adds `value` to a counter, which starts at 0 in each scrape. A negative value counts as 0.
    pub fn counter(&mut self, name: &str, help: &str, labels: &Labels<'_>, value: f64) {
        if let Some(family) = family(&self.registry, &mut self.counters, CounterVec::new, name, help, labels)
            && let Ok(counter) = family.get_metric_with_label_values(&values(labels))
        {
            counter.inc_by(value.max(0.0));
        }
    }

    /// Encodes these readings, `redisop_build_info` and the process-wide metrics in Prometheus' text format.
    pub fn text(mut self) -> String {
        self.flag("redisop_build_info", "The release of redisop", &[("version", env!("CARGO_PKG_VERSION"))], true);
        let families = [self.registry.gather(), prometheus::gather()].concat();
        TextEncoder::new().encode_to_string(&families).unwrap_or_default()
    }
}

fn family<'a, F: Collector + Clone + 'static>(
    registry: &Registry,
    known: &'a mut HashMap<String, F>,
    make: fn(Opts, &[&str]) -> prometheus::Result<F>,
    name: &str,
    help: &str,
    labels: &Labels<'_>,
) -> Option<&'a F> {
    if !known.contains_key(name) {
        let family = make(Opts::new(name, help), &labels.iter().map(|(key, _)| *key).collect::<Vec<_>>()).ok()?;
        registry.register(Box::new(family.clone())).ok()?;
        known.insert(name.to_owned(), family);
    }
    known.get(name)
}

fn values<'a>(labels: &Labels<'a>) -> Vec<&'a str> {
    labels.iter().map(|(_, value)| *value).collect()
}

/// Registers a counter that lasts as long as the process. Panics if the name is invalid or taken.
pub fn counter<A: Atomic + 'static>(name: &str, help: &str, labels: &[&str]) -> GenericCounterVec<A> {
    lasting(GenericCounterVec::new(Opts::new(name, help), labels))
}

/// Registers a histogram of seconds that lasts as long as the process. Panics if the name is invalid or taken.
pub fn durations(name: &str, help: &str, labels: &[&str]) -> HistogramVec {
    histogram(name, help, labels, &[0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10.0])
}

/// As [`durations`], with these upper bounds.
pub fn histogram(name: &str, help: &str, labels: &[&str], buckets: &[f64]) -> HistogramVec {
    lasting(HistogramVec::new(HistogramOpts::new(name, help).buckets(buckets.to_vec()), labels))
}

fn lasting<F: Collector + Clone + 'static>(family: prometheus::Result<F>) -> F {
    let registered = family.and_then(|family| prometheus::register(Box::new(family.clone())).map(|()| family));
    registered.expect("our own metrics have valid names, each once")
}

/// Wraps encoded metrics in an HTTP response with Prometheus' content type.
pub fn response(text: String) -> Response {
    ([(CONTENT_TYPE, TEXT_FORMAT)], text).into_response()
}

/// Answers `/metrics` and `/readyz` from a task of its own.
pub fn serve(
    listener: std::net::TcpListener,
    read: impl Fn() -> Readings + Clone + Send + Sync + 'static,
) -> std::io::Result<()> {
    let listener = TcpListener::from_std(listener)?;
    let scrape = move || std::future::ready(response(read().text()));
    let router = Router::new().route("/metrics", get(scrape)).route("/readyz", get(async || ()));
    http::accept_each(listener, move |stream| http::serve_connection(stream, router.clone(), IDLE_LIMIT));
    Ok(())
}
