use std::time::Duration;

use anyhow::Result;
use redisop_simulation::promises;
use redisop_tests::Database;
use redisop_tests::instance::{Instance, ask};
use redisop_tests::nodes::lab;
use redisop_tests::space::Space;
use serde_json::json;

/// The operator's write requests in the namespace, even those that changed nothing.
fn writes(space: &Space) -> Result<Vec<String>> {
    let all = lab(&["writes"])?.ok()?;
    Ok(all.lines().filter(|line| line.starts_with(&format!("{} ", space.name))).map(str::to_owned).collect())
}

/// How often each server and Sentinel has run the commands with which the agents change things.
fn changes(instance: &Instance<'_>) -> Result<Vec<String>> {
    let mut counts = vec![];
    for pod in instance.pod_names("redis")? {
        let stats: String = ask(&mut instance.admin(&pod)?, "INFO commandstats")?;
        let is_change = |line: &&str| {
            ["config|", "replicaof", "slaveof", "failover", "client|kill"].iter().any(|name| line.contains(name))
        };
        counts.extend(stats.lines().filter(is_change).map(|line| format!("{pod} {line}")));
    }
    counts.sort();
    let logs = instance.space.kubectl(&["logs", "-l", "redisop.dev/kind", "--tail=-1"])?.ok()?;
    counts.push(format!(
        "{} steps",
        logs.matches("updating the Sentinel").count() + logs.matches("changed where HAProxy sends clients").count()
    ));
    Ok(counts)
}

#[test]
fn a_healthy_instance_causes_no_write_for_a_minute() -> Result<()> {
    Space::run("quiet", |space| {
        // With values that the API server respells or leaves out, which must not look like drift.
        let spec = json!({
            "storage": {"size": "1024Mi"},
            "resources": {"requests": {"cpu": 0.01}, "limits": {"memory": "0.5Gi"}},
            "podTemplate": {"spec": {"hostNetwork": false, "tolerations": [], "nodeSelector": {}}},
            "haproxy": {"enabled": true},
        });
        let instance = space.start("cache", spec)?;
        instance.wait_event("Ready")?;
        let before = (writes(space)?, changes(&instance)?);
        assert!(before.0.iter().any(|write| write.contains("/statefulsets/cache-redis")), "the audit log is not kept");
        std::thread::sleep(Duration::from_secs(65));
        let mut news = writes(space)?.split_off(before.0.len());
        news.extend(changes(&instance)?.into_iter().filter(|count| !before.1.contains(count)));
        Ok(promises::healthy_means_quiet(&news)?)
    })
}
