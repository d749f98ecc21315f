//! What the Kubernetes API cannot do: signal a pod's processes, block its traffic, and cut a node's power.
//!
//! This goes through `tests/lab/lab`, or through the program in `REDISOP_LAB`, which has the same verbs.

use std::fs::File;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use nix::sched::{CloneFlags, setns};
use redisop_topology::pod_set::PodView;
use serde_json::{Value, json};

use crate::firewall::{Firewall, Traffic, Verdict};
use crate::instance::Instance;
use crate::shell::{self, Output};
use crate::space::Space;
use crate::{Cleanup, Database, eventually, operator};

/// Sets `agent` to the id of the agent that has the pod's uid, `$1`, in its mounts.
const FIND_AGENT: &str = r#"
    for dir in /proc/[0-9]*; do
      read -r name 2>/dev/null <"$dir/comm" && [ "$name" = agent ] && grep -q "$1" "$dir/mountinfo" || continue
      agent=${dir#/proc/}
      break
    done
    [ "$agent" ] || { echo "the pod has no agent" >&2; exit 1; }"#;

#[derive(Clone, Copy, Debug)]
pub enum Victim {
    Server,
    /// The agent too, as when the kernel kills a container that is out of memory.
    Container,
}

pub fn lab_program() -> String {
    std::env::var("REDISOP_LAB").unwrap_or_else(|_| concat!(env!("CARGO_MANIFEST_DIR"), "/lab/lab").into())
}

pub fn lab(args: &[&str]) -> Result<Output> {
    shell::run(Command::new(lab_program()).args(args), "")
}

/// Fails in a test that shares the lab, since the others would notice what it does to a node or to the operator.
pub fn require_alone() -> Result<()> {
    let is_shared = std::env::var("NEXTEST_TEST_GROUP").is_ok_and(|group| group == "cluster");
    ensure!(!is_shared, "this test disturbs the whole lab; move it to tests/cluster/alone");
    Ok(())
}

/// Opens a node's network namespace, for a writer to enter.
pub fn network_of(node: &str) -> Result<File> {
    Ok(File::open(lab(&["netns", node])?.ok()?.trim())?)
}

/// Does the work in a network namespace. The sockets, threads and processes that it creates stay there.
pub fn within<T: Send>(network: &File, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let enter_and_work = || {
        setns(network, CloneFlags::CLONE_NEWNET)?;
        work()
    };
    let outcome = std::thread::scope(|scope| scope.spawn(enter_and_work).join());
    outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

impl Instance<'_> {
    pub fn node_of(&self, pod: &str) -> Result<String> {
        Ok(self.pod(pod)?["spec"]["nodeName"].as_str().context("the pod has no node")?.to_owned())
    }

    pub fn signal(&self, pod: &str, name: &str, victim: Victim) -> Result<()> {
        signal(&self.pod_view(pod)?, name, victim)
    }
}

pub fn node_of(pod: &PodView) -> Result<&str> {
    pod.node.as_deref().context("the pod has no node")
}

/// It needs no API server.
pub fn signal(pod: &PodView, name: &str, victim: Victim) -> Result<()> {
    let agent = match victim {
        Victim::Server => "",
        Victim::Container => "$agent",
    };
    beside_agent(pod, &format!("kill -$2 $(cat /proc/$agent/task/*/children) {agent}"), name)
}

/// Runs a script on the pod's node, with the agent's process id as `$agent` and the argument as `$2`.
fn beside_agent(pod: &PodView, script: &str, argument: &str) -> Result<()> {
    lab(&["on", node_of(pod)?, "sh", "-c", &format!("{FIND_AGENT}\n{script}"), "sh", &pod.uid, argument])?
        .ok()
        .map(drop)
}

/// Blocks traffic with a firewall in the pod, until the result is dropped.
pub fn block<'a>(
    pod: &'a PodView,
    traffic: Traffic<'_>,
    verdict: Verdict,
) -> Result<Cleanup<impl FnMut() -> Result<()> + use<'a>>> {
    let run = |script: &str| beside_agent(pod, r#"nsenter --target $agent --net sh -ec "$2""#, script);
    let firewall = Firewall::new(traffic, verdict);
    run(&firewall.add)?;
    // The rules outlast a container, and the next one may not have started yet.
    Ok(Cleanup(move || eventually("the firewall is removed", || run(&firewall.remove))))
}

/// Until the result is dropped.
pub fn freeze(pod: &PodView) -> Result<Cleanup<impl FnMut() -> Result<()> + use<'_>>> {
    signal(pod, "STOP", Victim::Container)?;
    Ok(Cleanup(|| signal(pod, "CONT", Victim::Container)))
}

#[derive(Clone, Copy, Debug)]
pub enum Outage {
    Power,
    Network,
}

/// Until the result is dropped.
pub fn lose(node: &str, outage: Outage) -> Result<Cleanup<impl FnMut() -> Result<()> + use<'_>>> {
    let (begin, end) = match outage {
        Outage::Power => ("kill-node", "start-node"),
        Outage::Network => ("cut", "heal"),
    };
    require_alone()?;
    lab(&[begin, node])?.ok()?;
    Ok(Cleanup(move || lab(&[end, node])?.ok().map(drop)))
}

/// Every node, when the result is dropped.
pub fn uncordon_afterwards(space: &Space) -> Cleanup<impl FnMut() -> Result<()> + use<'_>> {
    Cleanup(|| space.kubectl(&["uncordon", "--selector=kubernetes.io/hostname"])?.ok().map(drop))
}

/// Moves the operator's pods off a node. The API server holds on to its connections to a webhook pod that loses power,
/// and each would fail a later request.
pub fn clear_of_operator(node: &str) -> Result<()> {
    let on_it = format!("--field-selector=spec.nodeName={node}");
    if operator::kubectl(&["get", "pods", "-o=name", &on_it])?.ok()?.is_empty() {
        return Ok(());
    }
    // A cordon would move the master too.
    let taint = |change: &str| operator::kubectl(&["taint", "node", node, change])?.ok().map(drop);
    taint("no-operator:NoSchedule")?;
    let _taint = Cleanup(|| taint("no-operator-"));
    operator::kubectl(&["delete", "pods", &on_it])?.ok()?;
    for part in ["webhook", "controller"] {
        operator::kubectl(&["rollout", "status", &format!("deployment/redisop-{part}")])?.ok()?;
    }
    Ok(())
}

/// A spec with a data pod, a Sentinel and an HAProxy on each of three nodes.
pub fn one_of_each_on_every_node(name: &str) -> Value {
    let apart = |component: &str| {
        let labels = json!({"app.kubernetes.io/instance": name, "app.kubernetes.io/component": component});
        let terms = json!([{"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": labels}}]);
        json!({"spec": {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}}})
    };
    json!({
        "podTemplate": apart("redis"),
        "sentinel": {"podTemplate": apart("sentinel")},
        "haproxy": {"enabled": true, "replicas": 3, "podTemplate": apart("haproxy")},
    })
}
