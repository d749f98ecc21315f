use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use anyhow::Result;
use redisop_simulation::promises;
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
    counts.push(format!("{} steps", logs.matches("updating the Sentinel").count() + logs.matches("steered").count()));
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

#[test]
fn an_idle_connection_is_closed_at_the_client_timeout_unless_tunnel_is_longer() -> Result<()> {
    Space::run("timeouts", |space| {
        let create = |name: &str, timeouts: serde_json::Value| {
            let haproxy = json!({"enabled": true, "replicas": 1, "timeouts": timeouts});
            space.create(name, json!({"replicas": 1, "haproxy": haproxy}))
        };
        let plain = create("plain", json!({"client": "3s", "server": "10m"}))?;
        let tunnel = create("tunnel", json!({"client": "3s", "server": "3s", "tunnel": "10m"}))?;
        plain.wait_ready()?;
        tunnel.wait_ready()?;

        let mut kept = tunnel.client("haproxy")?;
        let mut closed = plain.client("haproxy")?;
        let idle_since = Instant::now();
        ask::<()>(&mut closed, "PING")?;
        // The read gives up after 10 s, long before the default of 30 s or the server timeout.
        let error = closed.recv_response().expect_err("nothing was asked");
        assert!(error.is_connection_dropped() && idle_since.elapsed() >= Duration::from_millis(2900), "{error}");
        std::thread::sleep(Duration::from_secs(5));
        ask::<()>(&mut kept, "PING")?;

        let (mut stats, mut page) = (TcpStream::connect((plain.service("haproxy")?.ip(), 9000))?, String::new());
        stats.write_all(b"GET /haproxy_stats;csv HTTP/1.0\r\n\r\n")?;
        stats.read_to_string(&mut page)?;
        assert!(page.contains("redis,master,"), "{page}");
        Ok(())
    })
}
