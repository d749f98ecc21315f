//! The webhook and the controller as plain processes, with exactly the rights that `deploy/` gives them.
//!
//! Each process has a Pod object, which nothing runs. Its token is bound to that pod, the controller reads the agent's
//! image from it, and `redisop_tests::operator` finds the process through it.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use redisop_protocol::names::OPERATOR_NAMESPACE;
use redisop_tests::{http, sandbox, space};
use serde_json::{Value, json};

use super::daemon::Daemon;
use super::kubernetes::{self, ADDRESS, STATE, create};

/// One replica of the webhook.
pub struct Webhook {
    /// The process of `redisop-webhook`.
    pub process: Daemon,
}

impl Webhook {
    /// Starts the replica with this number, and adds it to the webhook's Service.
    pub fn start(number: u16) -> Result<Self> {
        // The replicas share one address, so each needs ports of its own.
        let (pod, port, metrics_port) = (format!("webhook-{number}"), 8443 + number, 8180 + number);
        let mut command = in_pod("webhook", &pod, &[("https", port), ("metrics", metrics_port)])?;
        command.args([format!("--port={port}"), format!("--metrics-port={metrics_port}")]);
        let endpoints = json!({
            "metadata": {"name": pod, "labels": {"kubernetes.io/service-name": "redisop-webhook"}},
            "addressType": "IPv4",
            "endpoints": [{"addresses": [ADDRESS], "conditions": {"ready": true}}],
            "ports": [{"name": "https", "port": port}],
        });
        create(&format!("/apis/discovery.k8s.io/v1/namespaces/{OPERATOR_NAMESPACE}/endpointslices"), &endpoints)?;
        Ok(Self { process: Daemon::start(&pod, &mut command)? })
    }
}

/// One replica of the controller.
pub struct Controller {
    /// The name of its pod, which is its identity in the Lease.
    pub pod: String,
    /// The process of `redisop-controller`.
    pub process: Daemon,
    metrics_port: u16,
}

impl Controller {
    /// Starts the replica with this number.
    pub fn start(number: u16) -> Result<Self> {
        let (pod, metrics_port) = (format!("controller-{number}"), 8280 + number);
        let mut command = in_pod("controller", &pod, &[("metrics", metrics_port)])?;
        command.env("REDISOP_POD_NAME", &pod).arg(format!("--metrics-port={metrics_port}"));
        // Otherwise it would take the domain from this machine's resolv.conf.
        command.arg("--cluster-domain=kube.test");
        Ok(Self { process: Daemon::start(&pod, &mut command)?, pod, metrics_port })
    }

    /// The body of a path that answers with 200, such as `/metrics`.
    pub fn get(&self, path: &str) -> Result<String> {
        let (status, body) = http::send((ADDRESS, self.metrics_port), &format!("GET {path}"), "")?;
        anyhow::ensure!(status == 200, "{path} answers {status}: {body}");
        Ok(body)
    }
}

/// The command for `redisop-COMPONENT`, logged in as a service account. `token` is the spec of its TokenRequest.
pub fn as_account(component: &str, namespace: &str, account: &str, token: Value) -> Result<Command> {
    let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
    let granted = create(&path, &json!({"spec": token}))?;
    let kubeconfig = tempfile::NamedTempFile::new_in(Path::new(STATE))?.into_temp_path().keep()?;
    kubernetes::write_kubeconfig(&kubeconfig, granted["status"]["token"].as_str().context("no token")?, namespace)?;
    let mut command = Command::new(sandbox::built()?.join(format!("redisop-{component}")));
    // A developer's own SENTRY_DSN or REDISOP_NAMESPACES must not reach it.
    command.env_clear().env("KUBECONFIG", kubeconfig);
    Ok(command)
}

/// Stores a ready pod from the template of the component's Deployment, and returns the command that acts as that pod.
fn in_pod(component: &str, name: &str, ports: &[(&str, u16)]) -> Result<Command> {
    let deployment = format!("/apis/apps/v1/namespaces/{OPERATOR_NAMESPACE}/deployments/redisop-{component}");
    let mut pod = space::get(&deployment)?["spec"]["template"].take();
    pod["metadata"]["name"] = name.into();
    pod["spec"]["containers"][0]["ports"] =
        ports.iter().map(|(name, port)| json!({"name": name, "containerPort": port})).collect();
    let pods = format!("/api/v1/namespaces/{OPERATOR_NAMESPACE}/pods");
    create(&pods, &pod)?;
    let status = json!({"podIP": ADDRESS, "containerStatuses": [{"name": component, "ready": true}]});
    space::send("PATCH", &format!("{pods}/{name}/status"), &json!({"status": status}))?.ok()?;

    let account = pod["spec"]["serviceAccountName"].as_str().context("the pod has no service account")?;
    let token = json!({"boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": name}});
    as_account(component, OPERATOR_NAMESPACE, account, token)
}
