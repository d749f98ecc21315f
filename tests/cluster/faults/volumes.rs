//! Volumes that come back stale, or fill up.

use anyhow::{Context, Result};
use redisop_api::names::Component;
use redisop_tests::Afterwards;
use redisop_tests::nodes::{self, Victim, lab, node_of};
use redisop_tests::space::Space;
use redisop_tests::trial::{Operator, Round, Trial};
use redisop_topology::survey::PodView;
use serde_json::{Value, json};

const NODES: [&str; 3] = ["node1", "node2", "node3"];

/// Runs a script on the node, with the folder of this namespace's disk as `$1`.
fn on_disk(space: &Space, node: &str, script: &str) -> Result<()> {
    lab(&["on", node, "sh", "-ec", script, "disk", &format!("/run/disks/{}", space.name)])?.ok().map(drop)
}

/// Gives the spec volumes whose size is real, one on each node.
pub fn on_small_disks(space: &Space, mut spec: Value) -> Result<(Value, Afterwards<impl FnMut() -> Result<()>>)> {
    for node in NODES {
        on_disk(space, node, r#"mkdir -p "$1"; mount -t tmpfs -o size=16m tmpfs "$1""#)?;
        let on_node = json!([{"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}]);
        let volume = json!({
            "storageClassName": space.name, "capacity": {"storage": "16Mi"}, "accessModes": ["ReadWriteOnce"],
            "local": {"path": format!("/run/disks/{}", space.name)},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": on_node}]}},
        });
        let metadata = json!({"name": format!("{}-{node}", space.name)});
        space
            .apply(&json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": metadata, "spec": volume}))?
            .ok()?;
    }
    spec["storage"] = json!({"size": "16Mi", "storageClassName": space.name});
    Ok((
        spec,
        Afterwards(|| NODES.iter().try_for_each(|node| on_disk(space, node, r#"umount -l "$1"; rm -rf "$1".old"#))),
    ))
}

fn on_disk_of(round: &Round<'_>, pod: &PodView, script: &str) -> Result<()> {
    on_disk(round.instance.space, node_of(pod)?, script)
}

/// The pod is left frozen.
fn restore(round: &Round<'_>, pod: &PodView) -> Result<()> {
    nodes::signal(pod, "STOP", Victim::Container)?;
    on_disk_of(round, pod, r#"rm -rf "$1"/*; cp -a "$1".old/. "$1""#)
}

pub fn run(trial: &mut Trial<'_>) -> Result<()> {
    let mut first = String::new();
    trial.round("the master returns from a stale volume", |round| {
        first.clone_from(&round.master.name);
        let frozen = nodes::freeze(&round.master)?;
        on_disk_of(round, &round.master, r#"cp -a "$1" "$1".old"#)?;
        drop(frozen);
        round.load.wait_for_writes()?;
        restore(round, &round.master)?;
        nodes::signal(&round.master, "KILL", Victim::Container)?;
        round.wait_successor().map(drop)
    })?;

    if trial.operator == Operator::Up {
        trial.round("every server crashes, and an old master returns from a stale volume", |round| {
            restore(round, round.before.named(&first).context("the first master is gone")?)?;
            for signal in ["STOP", "KILL"] {
                round.before.of(Component::Redis).try_for_each(|pod| nodes::signal(pod, signal, Victim::Container))?;
            }
            round.instance.wait_event("ElectedAfterCrash")?;
            assert_ne!(round.instance.wait_ready()?, first);
            Ok(())
        })?;
    }

    trial.round("the master's disk is full", |round| {
        on_disk_of(round, &round.master, r#"! cat /dev/zero >"$1"/filler 2>/dev/null"#)?;
        round.wait_successor()?;
        round.instance.wait_reasons(&[&format!("the disk of {} is full", round.master.name), "spec.storage.size"])?;
        on_disk_of(round, &round.master, r#"rm "$1"/filler"#)
    })?;
    Ok(())
}
