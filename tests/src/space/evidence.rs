//! What is looked at when a scenario in the lab ends.

use std::fs;

use anyhow::{Context, Result, bail};
use redisop_protocol::names::OPERATOR_NAMESPACE;
use redisop_simulation::promises::{self, Request};

use super::Space;
use crate::nodes::lab;
use crate::sandbox;

impl Space {
    /// Fails if the audit log shows that the operator has deleted a PVC here, or a pod by force.
    pub(super) fn expect_nothing_erased(&self) -> Result<()> {
        if sandbox::require().is_ok() {
            return Ok(()); // The API tier has no lab.
        }
        let request = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
            ["pods", name, grace] => Ok(Request::DeletePod { name: name.into(), grace_seconds: grace.parse().ok() }),
            ["persistentvolumeclaims", name, _] => Ok(Request::DeletePvc(name.into())),
            _ => bail!("the lab lists an unknown removal: {line}"),
        };
        let requests: Vec<Request> =
            lab(&["removals", &self.name])?.ok()?.lines().map(request).collect::<Result<_>>()?;
        Ok(promises::nothing_is_erased(&requests)?)
    }

    /// Prints the status, and saves the objects and the logs of this namespace and of the operator.
    pub(super) fn save_evidence(&self) -> Result<()> {
        let output_of = |args: &[&str]| self.kubectl(args).map(|output| output.stdout + &output.stderr);
        eprintln!("{}", output_of(&["redisop", "status", "-o", "wide"])?);
        // The demo and the benchmarks have no directory for logs.
        let directory = sandbox::logs().unwrap_or_else(|_| std::env::temp_dir()).join(&self.name);
        fs::create_dir_all(&directory)?;
        eprintln!("The namespace's objects and logs are in {}", directory.display());
        fs::write(directory.join("objects.yaml"), output_of(&["get", "redisop,redisopoperations,pods", "-o=yaml"])?)?;
        fs::write(directory.join("events.txt"), output_of(&["events"])?)?;
        for namespace in [&self.name, OPERATOR_NAMESPACE] {
            let pods = super::get(&format!("/api/v1/namespaces/{namespace}/pods"))?;
            for pod in pods["items"].as_array().into_iter().flatten() {
                let name = pod["metadata"]["name"].as_str().context("a pod has no name")?;
                let log = output_of(&["logs", name, "-n", namespace, "--all-containers", "--request-timeout=10s"])?;
                fs::write(directory.join(format!("{name}.log")), log)?;
            }
        }
        Ok(())
    }
}
