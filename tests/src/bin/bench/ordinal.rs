//! The baseline of restarts and drains: a StatefulSet that Kubernetes rolls by ordinal, with a stop hook.

use std::net::{IpAddr, SocketAddr};

use anyhow::{Context, Result, ensure};
use redis::{Connection, RedisConnectionInfo};
use redisop_tests::instance::{connect, info};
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
    pub fn start(space: &'a Space, hook: &str) -> Result<Self> {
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
        let container = |name: &str| {
            json!({
                "name": name, "image": REDIS_8, "command": run(name.into()), "securityContext": checking::confinement(),
                "env": [{"name": "ADDRESSES", "value": listed}, {"name": "HOOK", "value": hook}, {"name": "SCRIPT", "value": script}],
                "readinessProbe": {"exec": {"command": run(format!("{name}-ready"))}, "periodSeconds": 1, "timeoutSeconds": 3},
                "lifecycle": {"preStop": {"exec": {"command": run(format!("{name}-stop"))}}},
            })
        };
        let selector = json!({"matchLabels": {"app": "plain"}});
        let apart = json!({"weight": 100, "podAffinityTerm": {"topologyKey": "kubernetes.io/hostname", "labelSelector": selector}});
        let pod = json!({
            "containers": [container("redis"), container("sentinel")],
            "terminationGracePeriodSeconds": 60,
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
