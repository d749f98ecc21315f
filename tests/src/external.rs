//! A StatefulSet named `db` that redisop did not create.

use std::collections::BTreeSet;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::eventually;
use crate::shell::{self, Output};
use crate::space::Space;

pub const TARGET: &str = "statefulset/db";

pub struct ExternalSet<'a> {
    pub space: &'a Space,
}

/// Three pods, apart if they can be, each with a claim at `/data`.
pub fn stateful_set(annotations: Value, mut container: Value) -> Value {
    let labels = json!({"app": "db"});
    (container["name"], container["image"]) = ("db".into(), "guests:1".into());
    container["securityContext"] = json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
    let apart = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": labels}});
    let pod = json!({
        "containers": [container],
        "securityContext": {
            "runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"},
            // PostgreSQL refuses a folder that the kubelet has opened to the group.
            "fsGroup": 999, "fsGroupChangePolicy": "OnRootMismatch",
        },
        "affinity": {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": apart}]}},
    });
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    json!({
        "apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db", "annotations": annotations},
        "spec": {
            "replicas": 3, "serviceName": "db", "podManagementPolicy": "Parallel", "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
            "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
        },
    })
}

impl<'a> ExternalSet<'a> {
    /// Runs a scenario on this set.
    pub fn run(space: &'a Space, set: &Value, scenario: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
        shell::run(&mut Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/lab/guest-image")), "")?.ok()?;
        space.apply(set)?.ok()?;
        scenario(&Self { space })
    }

    pub fn kubectl(&self, args: &[&str]) -> Result<()> {
        self.space.kubectl(args)?.ok().map(drop)
    }

    pub fn plugin(&self, verb: &str, flags: &[&str]) -> Result<Output> {
        self.space.kubectl(&[&["redisop", verb, TARGET], flags].concat())
    }

    pub fn annotate(&self, annotation: &str) -> Result<()> {
        self.kubectl(&["annotate", "--overwrite", TARGET, annotation])
    }

    pub fn secret(&self, name: &str, keys: Value) -> Result<()> {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": keys});
        self.space.apply(&secret)?.ok().map(drop)
    }

    pub fn shell(&self, pod: &str, script: &str) -> Result<()> {
        self.kubectl(&["exec", pod, "--", "sh", "-ec", script])
    }

    pub fn pods(&self) -> Result<Vec<Value>> {
        self.space.list("v1", "pods?labelSelector=app=db")
    }

    /// Those of the pods that are not stopping.
    pub fn uids(&self) -> Result<BTreeSet<String>> {
        let pods = self.pods()?.into_iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        Ok(pods.map(|pod| pod["metadata"]["uid"].to_string()).collect())
    }

    pub fn node_of(&self, pod: &str) -> Result<String> {
        let pod = self.space.get("v1", &format!("pods/{pod}"))?;
        Ok(pod["spec"]["nodeName"].as_str().context("the pod has no node")?.to_owned())
    }

    /// Until the plugin finds nothing wrong but these reasons, and its summary passes the check.
    pub fn wait_status(&self, what: &str, reasons: &[&str], check: impl Fn(&Value) -> bool) -> Result<Value> {
        eventually(what, || {
            let summary: Value = serde_json::from_str(&self.plugin("status", &["-o", "json"])?.stdout)?;
            let found = summary["problems"].as_array().into_iter().flatten().map(|problem| &problem["reason"]);
            let is_met = found.eq(reasons) && check(&summary);
            // The plugin costs more than a request does.
            std::thread::sleep(std::time::Duration::from_millis(if is_met { 0 } else { 600 }));
            ensure!(is_met, "{summary:#}");
            Ok(summary)
        })
    }

    pub fn wait_healthy(&self) -> Result<Value> {
        self.wait_status("it is healthy", &[], |_| true)
    }

    /// Until an operation in this phase has the phrase in its message. Returns its status.
    pub fn wait_operation(&self, phase: &str, phrase: &str) -> Result<Value> {
        eventually(&format!("an operation is {phase}: {phrase}"), || {
            let all = self.space.list("redisop.dev/v1alpha1", "redisopoperations")?;
            let statuses: Vec<&Value> = all.iter().map(|operation| &operation["status"]).collect();
            let says = |status: &&&Value| status["phase"] == phase && has(&status["message"], phrase);
            statuses.iter().find(says).map(|status| (*status).clone()).with_context(|| format!("{statuses:?}"))
        })
    }

    pub fn wait_event(&self, reason: &str, phrase: &str) -> Result<()> {
        eventually(&format!("there is a {reason} event"), || {
            let events =
                self.space.list("v1", &format!("events?fieldSelector=involvedObject.name=db,reason={reason}"))?;
            ensure!(events.iter().any(|event| has(&event["message"], phrase)), "{events:?}");
            Ok(())
        })
    }
}

fn has(text: &Value, phrase: &str) -> bool {
    text.as_str().is_some_and(|text| text.contains(phrase))
}

/// Those of an operation's status.
pub fn steps(status: &Value) -> Vec<&str> {
    status["steps"].as_array().into_iter().flatten().filter_map(|step| step["description"].as_str()).collect()
}
