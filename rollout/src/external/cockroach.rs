//! CockroachDB. It counts as healthy when every node is ready and no store has an under-replicated range.

mod metrics;

use std::collections::BTreeMap;
use std::time::Duration;

use redisop_api::problem::Reason;

use crate::external::Database;
use crate::external::health::{Health, Holds, Standing};
use crate::external::pod::ExternalPod;
use crate::external::settings::Scheme;

/// The driver `cockroachdb`. No node is a primary, so there is no handover.
pub const DATABASE: Database = Database {
    name: "cockroachdb",
    scheme: Scheme::Https,
    port: 8080,
    // Stores compute the metric every 10 s, so a single zero may date from before the last pod stopped.
    settling_time: Duration::from_secs(30),
    has_full_restart: true,
    paths: &[READINESS, METRICS],
    keeps: |line| line.starts_with("ranges"),
    read,
    handover: None,
};

const READINESS: &str = "/health?ready=1";
const METRICS: &str = "/_status/vars";
const UNDER_REPLICATED: &str = "ranges_underreplicated";

fn read(pods: &[ExternalPod]) -> Health {
    let mut health = Health::default();
    for pod in pods {
        match pod.reply(READINESS).and_then(|readiness| Ok((readiness.status, pod.body(METRICS)?))) {
            Ok((readiness, metrics)) => judge(&pod.name, readiness, &stores(metrics), &mut health),
            Err(cause) => health.add_unreachable(pod, &cause),
        }
    }
    health
}

/// Returns each store that has any range metric, with its count of under-replicated ranges if it reports one.
fn stores(text: &str) -> BTreeMap<&str, Option<f64>> {
    let mut stores = BTreeMap::new();
    for sample in text.lines().filter_map(metrics::parse) {
        let Some(store) = sample.labels.get("store") else { continue };
        let count: &mut Option<f64> = stores.entry(*store).or_default();
        if sample.name == UNDER_REPLICATED {
            *count = Some(count.unwrap_or(0.0) + sample.value.abs());
        }
    }
    stores
}

fn judge(pod: &str, readiness: u16, stores: &BTreeMap<&str, Option<f64>>, health: &mut Health) {
    let mut hold =
        |reason: Reason, message: String, next_step: &str| health.add(Holds::AllPods, reason, message, next_step);
    if readiness != 200 {
        let message = format!("{pod} is not ready: it answers {READINESS} with the status {readiness}");
        hold(
            Reason::NodeNotReady,
            message,
            "It is draining, being decommissioned, or cut off. See cockroach node status",
        );
    }
    let check_port = "Check that the set's port is CockroachDB's HTTP port, and that its stores have started";
    if stores.is_empty() {
        hold(Reason::MetricMissing, format!("{pod} reports {UNDER_REPLICATED} for no store"), check_port);
    }
    for (store, count) in stores {
        match count {
            None => {
                hold(Reason::MetricMissing, format!("store {store} of {pod} reports no {UNDER_REPLICATED}"), check_port)
            }
            Some(0.0) => {}
            Some(count) => {
                let message = format!("store {store} of {pod} has {count} under-replicated ranges");
                hold(Reason::UnderReplicated, message, "It passes once the ranges have been copied");
            }
        }
    }
    let standing = Standing {
        role: "node".into(),
        state: format!("{}, stores: {}", if readiness == 200 { "ready" } else { "not ready" }, stores.len()),
        ..Standing::default()
    };
    health.members.insert(pod.to_owned(), standing);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::external::fixtures::{cockroach, reply};

    fn gate(metrics: &str) -> Option<String> {
        let mut external = cockroach();
        external.pods[1].replies.insert(METRICS, reply(200, metrics));
        external.health().holding(Holds::WorkingPods).map(|problem| problem.message.clone())
    }

    #[test]
    fn every_store_must_report_a_zero() {
        let first = "# HELP ranges_underreplicated 7\r\nranges_underreplicated{node_id=\"2\",store=\"1\"} 0\r\n";
        assert_eq!(gate(&format!("{first}ranges_underreplicated_total{{store=\"1\"}} 9\n")), None);
        for (more, cause) in [
            ("ranges_underreplicated{store=\"2\"} 1.2e1", "store 2 of db-1 has 12 under-replicated ranges"),
            ("ranges_underreplicated{store=\"2\"} NaN", "store 2 of db-1 has NaN under-replicated ranges"),
            ("ranges_underreplicated{store=\"2\"} none", "store 2 of db-1 has NaN under-replicated ranges"),
            ("ranges{store=\"2\"} 40", "store 2 of db-1 reports no ranges_underreplicated"),
        ] {
            assert_eq!(gate(&format!("{first}{more}")).as_deref(), Some(cause));
        }
        assert_eq!(gate("<html>").as_deref(), Some("db-1 reports ranges_underreplicated for no store"));
    }
}
