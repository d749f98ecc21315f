//! The baseline of restarts, drains and crashes: a StatefulSet that Kubernetes rolls by ordinal, with a stop hook.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use redis::{Connection, RedisConnectionInfo};
use redisop_tests::instance::{ask, connect, info};
use redisop_tests::space::Space;
use redisop_tests::{REDIS_8, eventually};
use serde_json::{Value, json};

use crate::checking;

pub const SELECTOR: &str = "app=plain";

pub struct Ordinal<'a> {
    space: &'a Space,
    addresses: Vec<IpAddr>,
    pub proxy: SocketAddr,
}

fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

impl<'a> Ordinal<'a> {
    /// `hook` is one that `ordinal.sh` knows.
    pub fn start(space: &'a Space, hook: &str, down_after: Duration) -> Result<Self> {
        let announce = |ordinal: usize| {
            let (name, ports) = (
                format!("plain-{ordinal}"),
                [6379, 26379].map(|port| json!({"name": format!("p{port}"), "port": port})),
            );
            let selector = json!({"statefulset.kubernetes.io/pod-name": name});
            let spec = json!({"selector": selector, "ports": ports, "publishNotReadyAddresses": true});
            space.apply(&object("v1", "Service", &name, spec))?.ok()?;
            Ok(space.get("v1", &format!("services/{name}"))?["spec"]["clusterIP"]
                .as_str()
                .context("no address")?
                .parse()?)
        };
        let addresses = (0..3).map(announce).collect::<Result<Vec<IpAddr>>>()?;
        let listed = addresses.iter().map(IpAddr::to_string).collect::<Vec<_>>().join(" ");
        // Kubernetes reads `$$` in a variable as `$`.
        let script = include_str!("ordinal.sh").replace('$', "$$");
        let run = |verb: String| json!(["sh", "-c", "exec sh -c \"$SCRIPT\" ordinal \"$0\"", verb]);
        let down_after = down_after.as_millis().to_string();
        let env = [("ADDRESSES", &*listed), ("HOOK", hook), ("DOWN_AFTER", &down_after), ("SCRIPT", &script)]
            .map(|(name, value)| json!({"name": name, "value": value}));
        let container = |name: &str| {
            json!({
                "name": name, "image": REDIS_8, "command": run(name.into()), "securityContext": checking::confinement(),
                "env": env,
                "readinessProbe": {"exec": {"command": run(format!("{name}-ready"))}, "periodSeconds": 1, "timeoutSeconds": 3},
                "lifecycle": {"preStop": {"exec": {"command": run(format!("{name}-stop"))}}},
            })
        };
        let selector = json!({"matchLabels": {"app": "plain"}});
        let apart = json!({"weight": 100, "podAffinityTerm": {"topologyKey": "kubernetes.io/hostname", "labelSelector": selector}});
        let pod = json!({
            "containers": [container("redis"), container("sentinel")],
            "terminationGracePeriodSeconds": if hook == "none" { 1 } else { 60 },
            "affinity": {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [apart]}},
        });
        let template = json!({"metadata": {"labels": selector["matchLabels"]}, "spec": pod});
        space
            .apply(&object(
                "apps/v1",
                "StatefulSet",
                "plain",
                json!({"replicas": 3, "selector": selector, "template": template}),
            ))?
            .ok()?;
        space
            .apply(&object(
                "policy/v1",
                "PodDisruptionBudget",
                "plain",
                json!({"selector": selector, "maxUnavailable": 1}),
            ))?
            .ok()?;
        Ok(Self { space, proxy: checking::start(space, &addresses, None)?, addresses })
    }

    pub fn restart(&self) -> Result<()> {
        self.space.kubectl(&["rollout", "restart", "statefulset/plain"])?.ok()?;
        self.space.kubectl(&["rollout", "status", "statefulset/plain", "--timeout=5m"])?.ok().map(drop)
    }

    pub fn crash_server_on(&self, node: &str) -> Result<()> {
        let pods =
            self.space.list("v1", &format!("pods?labelSelector={SELECTOR}&fieldSelector=spec.nodeName={node}"))?;
        let [pod] = &pods[..] else { anyhow::bail!("{node} has {} pods of the baseline", pods.len()) };
        let (name, kill) = (pod["metadata"]["name"].as_str().unwrap_or_default(), "kill -9 $(cat /tmp/redis.pid)");
        self.space.kubectl(&["exec", name, "-c", "redis", "--", "sh", "-c", kill])?.ok().map(drop)
    }

    /// Waits until each Sentinel knows all the others, and could promote either replica.
    pub fn wait_watched(&self) -> Result<()> {
        let is_ready = |ip: &IpAddr| {
            let mut sentinel = connect((*ip, 26379).into(), &RedisConnectionInfo::default())?;
            for (kind, flags) in [("REPLICAS", "slave"), ("SENTINELS", "sentinel")] {
                let known: Vec<HashMap<String, String>> = ask(&mut sentinel, &format!("SENTINEL {kind} main"))?;
                let is_fit = |each: &HashMap<String, String>| {
                    each["flags"] == flags && each.get("master-link-status").is_none_or(|link| link == "ok")
                };
                ensure!(known.len() == 2 && known.iter().all(is_fit), "{known:?}");
            }
            Ok(())
        };
        eventually("the baseline's Sentinels know everyone", || self.addresses.iter().try_for_each(is_ready))
    }

    /// Waits for one master with two replicas, and returns its node and a connection to it.
    pub fn settle(&self) -> Result<(String, Connection)> {
        eventually("the baseline has one master with two replicas", || {
            let pods = self.space.list("v1", &format!("pods?labelSelector={SELECTOR}"))?;
            ensure!(pods.len() == 3 && pods.iter().all(redisop_tests::operator::is_ready));
            for (pod, ip) in pods.iter().zip(&self.addresses) {
                let mut server = connect((*ip, 6379).into(), &RedisConnectionInfo::default())?;
                if info(&mut server, "role")? == "master" && info(&mut server, "connected_slaves")? == "2" {
                    return Ok((pod["spec"]["nodeName"].as_str().unwrap_or_default().to_owned(), server));
                }
            }
            anyhow::bail!("none has")
        })
    }
}
