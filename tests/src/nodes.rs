//! What the Kubernetes API cannot do: signal a pod's processes from its node, and cut a node's power.
//!
//! This goes through `tests/lab/lab`, or through the program in `REDISOP_LAB`, which has the same verbs.

use std::process::Command;

use anyhow::{Context, Result};

use crate::instance::Instance;
use crate::shell::{self, Output};

/// Signals the agent that has the pod's uid in its mounts, or its children, or both.
const SIGNAL: &str = r#"
    for dir in /proc/[0-9]*; do
      [ "$(cat "$dir/comm" 2>/dev/null)" = agent ] && grep -q "$1" "$dir/mountinfo" || continue
      agent=${dir#/proc/}
      children=$(cat "$dir"/task/*/children)
      case $3 in server) exec kill "-$2" $children ;; all) exec kill "-$2" $children "$agent" ;; esac
    done
    echo "the pod has no agent" >&2; exit 1"#;

#[derive(Clone, Copy, Debug)]
pub enum Victim {
    Server,
    /// The agent too, as when the kernel kills a container that is out of memory.
    Container,
}

pub fn lab(args: &[&str]) -> Result<Output> {
    let program =
        std::env::var("REDISOP_LAB").unwrap_or_else(|_| concat!(env!("CARGO_MANIFEST_DIR"), "/lab/lab").into());
    shell::run(Command::new(program).args(args), "")
}

impl Instance<'_> {
    pub fn node_of(&self, pod: &str) -> Result<String> {
        Ok(self.pod(pod)?["spec"]["nodeName"].as_str().context("the pod has no node")?.to_owned())
    }

    pub fn signal(&self, pod: &str, signal: &str, victim: Victim) -> Result<()> {
        let uid = self.pod(pod)?["metadata"]["uid"].as_str().context("the pod has no uid")?.to_owned();
        let whom = match victim {
            Victim::Server => "server",
            Victim::Container => "all",
        };
        lab(&["on", &self.node_of(pod)?, "sh", "-c", SIGNAL, "signal", &uid, signal, whom])?.ok().map(drop)
    }
}
