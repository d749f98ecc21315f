//! The baseline of clusters: a StatefulSet of servers without an agent, and `redis-cli --cluster`.

use std::net::SocketAddr;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use redis::Connection;
use redisop_protocol::names::REDIS_PORT;
use redisop_tests::instance::{ask, connect};
use redisop_tests::space::Space;
use redisop_tests::{eventually, shell};
use serde_json::json;

use crate::checking;

pub const SELECTOR: &str = "app=plain";

pub struct Plain<'a>(&'a Space);

impl<'a> Plain<'a> {
    /// With our node timeout, and the files that we would keep.
    pub fn create(space: &'a Space, image: &str, has_storage: bool) -> Result<Self> {
        let files = if has_storage { "yes" } else { "no" };
        let command = format!(
            "redis-server --dir /data --protected-mode no --cluster-enabled yes --cluster-node-timeout 5000 \
             --repl-diskless-sync-delay 0 --cluster-allow-replica-migration no --appendonly {files} --save"
        );
        let container = json!({
            "name": "redis", "image": image, "command": command.split(' ').chain([""]).collect::<Vec<_>>(),
            "securityContext": checking::confinement(), "volumeMounts": [{"name": "data", "mountPath": "/data"}],
        });
        let labels = json!({"app": "plain"});
        let mut spec = json!({
            "replicas": 6, "podManagementPolicy": "Parallel", "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [container], "securityContext": {"fsGroup": 999}}},
        });
        if has_storage {
            let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
            spec["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}, "spec": claim}]);
        } else {
            spec["template"]["spec"]["volumes"] = json!([{"name": "data", "emptyDir": {}}]);
        }
        space
            .apply(
                &json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "plain"}, "spec": spec}),
            )?
            .ok()?;
        Ok(Self(space))
    }

    pub fn scale(&self, pods: usize) -> Result<()> {
        self.0.kubectl(&["scale", "statefulset/plain", &format!("--replicas={pods}")])?.ok()?;
        eventually("the pods are there", || {
            ensure!(self.0.list("v1", "pods")?.len() == pods);
            Ok(())
        })
    }

    pub fn address(&self, ordinal: usize) -> Result<SocketAddr> {
        let pod = self.0.get("v1", &format!("pods/plain-{ordinal}"))?;
        Ok(SocketAddr::new(pod["status"]["podIP"].as_str().context("no address")?.parse()?, REDIS_PORT))
    }

    pub fn connect(&self, ordinal: usize) -> Result<Connection> {
        Ok(connect(self.address(ordinal)?, &Default::default())?)
    }

    /// Runs `redis-cli --cluster VERB ADDRESSES FLAGS`.
    pub fn cli(&self, verb: &str, pods: impl IntoIterator<Item = usize>, flags: &[&str]) -> Result<String> {
        let addresses = pods.into_iter().map(|pod| Ok(self.address(pod)?.to_string())).collect::<Result<Vec<_>>>()?;
        shell::run(
            Command::new("redis-cli").args(["--cluster", verb]).args(addresses).args(flags).arg("--cluster-yes"),
            "",
        )?
        .ok()
    }

    /// Whether each of these says that the cluster is up, and is in touch with this many. A server calls a link connected
    /// while it still dials an old address.
    pub fn is_served(&self, pods: usize) -> bool {
        let listed = self.0.list("v1", "pods").unwrap_or_default();
        let addresses =
            Vec::from_iter(listed.iter().filter_map(|pod| Some(format!(" {}:", pod["status"]["podIP"].as_str()?))));
        let is_current =
            |line: &&str| line.contains("myself") || addresses.iter().any(|address| line.contains(address));
        let is_up = |ordinal: usize| {
            let mut server = self.connect(ordinal)?;
            let (state, nodes): (String, String) =
                (ask(&mut server, "CLUSTER INFO")?, ask(&mut server, "CLUSTER NODES")?);
            let in_touch = nodes.lines().filter(|line| line.contains(" connected") && !line.contains("handshake"));
            anyhow::Ok(state.contains("cluster_state:ok") && in_touch.filter(is_current).count() == pods)
        };
        (0..pods).all(|ordinal| is_up(ordinal).unwrap_or(false))
    }
}
