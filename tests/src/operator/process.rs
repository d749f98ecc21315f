//! The first process of a pod's container, seen from its node.

use std::net::IpAddr;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::nodes::lab;

/// Prints the id of that process of ours which has the pod's uid in its mounts.
const FIND: &str = r#"
    for dir in /proc/[0-9]*; do
      read -r name 2>/dev/null <"$dir/comm" || continue
      case $name in agent | redisop-*) grep -q "$1" "$dir/mountinfo" && exec echo "${dir#/proc/}" ;; esac
    done
    echo "the pod has no process" >&2; exit 1"#;

pub struct Process {
    node: String,
    id: u32,
    ip: IpAddr,
}

impl Process {
    pub fn of(pod: &Value) -> Result<Self> {
        let text =
            |path: &str| pod.pointer(path).and_then(Value::as_str).with_context(|| format!("the pod has no {path}"));
        let node = text("/spec/nodeName")?.to_owned();
        let id = lab(&["on", &node, "sh", "-c", FIND, "find", text("/metadata/uid")?])?.ok()?.trim().parse()?;
        Ok(Self { node, id, ip: text("/status/podIP")?.parse()? })
    }

    pub fn signal(&self, name: &str) -> Result<()> {
        lab(&["on", &self.node, "sh", "-c", &format!("kill -{name} {}", self.id)])?.ok().map(drop)
    }

    /// Of a controller or a webhook.
    pub fn metrics(&self) -> Result<String> {
        Ok(crate::http::send((self.ip, 8080), "GET /metrics", "")?.1)
    }

    /// The most that it has had resident since it started.
    pub fn peak_mib(&self) -> Result<f64> {
        let status = self.read("status")?;
        let kib = status.split_once("VmHWM:").and_then(|(_, rest)| rest.split_whitespace().next());
        Ok(kib.context("there is no VmHWM")?.parse::<f64>()? / 1024.0)
    }

    /// Of processor time, in user and kernel mode together.
    pub fn ticks(&self) -> Result<u64> {
        self.read("stat")?.split(' ').skip(13).take(2).map(|field| Ok(field.parse::<u64>()?)).sum()
    }

    fn read(&self, file: &str) -> Result<String> {
        lab(&["on", &self.node, "cat", &format!("/proc/{}/{file}", self.id)])?.ok()
    }
}
