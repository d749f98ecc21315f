//! An HAProxy as it is set up without redisop: it asks each server for its role. Charts do that once a second, and this
//! one ten times as often, so that the baselines are not held back by a setting.

use std::net::{IpAddr, SocketAddr};

use anyhow::{Context, Result};
use redisop_tests::space::Space;
use serde_json::{Value, json};

pub fn confinement() -> Value {
    json!({
        "runAsNonRoot": true, "runAsUser": 99, "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"},
    })
}

pub fn start(space: &Space, servers: &[IpAddr], password: Option<&str>) -> Result<SocketAddr> {
    let login = password.map(|password| format!("AUTH {password}\\r\\n")).unwrap_or_default();
    let mut config = format!(
        "defaults\n mode tcp\n retries 0\n timeout connect 5s\n timeout check 1s\n timeout client 30s\n timeout server 30s\n\
         listen redis\n bind :6379\n option tcp-check\n\
         tcp-check send \"{login}INFO replication\\r\\nQUIT\\r\\n\"\n tcp-check expect string role:master\n\
         default-server check inter 100ms fall 1 rise 1 on-marked-down shutdown-sessions\n"
    );
    for (index, ip) in servers.iter().enumerate() {
        config += &format!("server redis-{index} {ip}:6379\n");
    }
    let metadata = json!({"name": "checking"});
    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"haproxy.cfg": config}});
    let container = json!({
        "name": "haproxy",
        "image": "haproxy:3.2",
        "command": ["haproxy", "-db", "-n", "100", "-f", "/config/haproxy.cfg"],
        "volumeMounts": [{"name": "config", "mountPath": "/config"}],
        "securityContext": confinement(),
    });
    let spec =
        json!({"containers": [container], "volumes": [{"name": "config", "secret": {"secretName": "checking"}}]});
    space.apply(&secret)?.ok()?;
    space.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}))?.ok()?;
    space.kubectl(&["wait", "pod/checking", "--for=condition=Ready"])?.ok()?;
    let pod = space.get("v1", "pods/checking")?;
    Ok((pod["status"]["podIP"].as_str().context("the pod has no address")?.parse::<IpAddr>()?, 6379).into())
}
