//! Healthy external StatefulSets of three pods, `db-N` on `nodeN`, for tests to change.
#![expect(clippy::unwrap_used, reason = "only tests use this")]

use serde_json::{Value, json};

use crate::external::pod::{ExternalPod, Reply};
use crate::external::set::ExternalSet;
use crate::external::settings::{CA_SECRET, DRIVER};

/// Returns an HTTP reply in the form that [`ExternalPod::replies`] holds.
pub fn reply(status: u16, body: impl ToString) -> Result<Reply, String> {
    Ok(Reply { status, body: body.to_string() })
}

fn three(annotations: Value, replies: impl Fn(&str) -> Vec<(&'static str, String)>) -> ExternalSet {
    let set = json!({"metadata": {"name": "db", "namespace": "shop", "annotations": annotations}});
    let pod = |ordinal: u8| {
        let name = format!("db-{ordinal}");
        ExternalPod {
            replies: replies(&name).into_iter().map(|(path, body)| (path, reply(200, body))).collect(),
            uid: format!("uid-{ordinal}"),
            node: Some(format!("node{ordinal}")),
            ip: Some([10, 0, 0, ordinal].into()),
            is_ready: true,
            has_pvc: true,
            name,
            ..ExternalPod::default()
        }
    };
    let empty = ExternalSet::new(&serde_json::from_value(set).unwrap(), &[]).unwrap();
    ExternalSet { replicas: 3, pods: [2, 1, 0].map(pod).into(), starts_in_order: false, change: None, ..empty }
}

/// Returns a CockroachDB set whose nodes are all ready and fully replicated.
pub fn cockroach() -> ExternalSet {
    let metrics = "ranges_underreplicated{store=\"1\"} 0\n";
    three(json!({DRIVER: "cockroachdb", CA_SECRET: "ca"}), |_| {
        vec![("/health?ready=1", String::new()), ("/_status/vars", metrics.to_owned())]
    })
}

/// Returns a Patroni set in which `db-0` is the primary, and `db-1` lags less than `db-2`. `change` can edit the
/// replies, given as `{cluster, config, own: [each pod's]}`.
pub fn patroni(change: impl FnOnce(&mut Value)) -> ExternalSet {
    let replica = |name: &str, lag: u32| json!({"name": name, "role": "replica", "state": "streaming", "lag": lag});
    let senders = ["db-1", "db-2"].map(|name| json!({"application_name": name, "state": "streaming"}));
    let follows = json!({"state": "running", "role": "replica"});
    let mut all = json!({
        "cluster": {"members": [{"name": "db-0", "role": "leader", "state": "running"}, replica("db-1", 8), replica("db-2", 90)]},
        "config": {"ttl": 30},
        "own": [{"state": "running", "role": "primary", "replication": senders}, follows, follows],
    });
    change(&mut all);
    three(json!({DRIVER: "patroni"}), |name| {
        let own = &all["own"][name["db-".len()..].parse::<usize>().unwrap()];
        [("/patroni", own), ("/cluster", &all["cluster"]), ("/config", &all["config"])]
            .map(|(path, body)| (path, body.to_string()))
            .into()
    })
}
