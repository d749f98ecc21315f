//! The operator's own pods and configuration.

mod process;

use std::net::SocketAddr;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use k8s_openapi::ByteString;
use redisop_protocol::names::OPERATOR_NAMESPACE;
use serde_json::{Value, json};

pub use self::process::Process;
use crate::shell::{self, Output};
use crate::webhook::{self, Connection};
use crate::{Cleanup, eventually, space};

pub const CONFIGURATIONS: [&str; 2] = ["mutatingwebhookconfigurations", "validatingwebhookconfigurations"];

const CONTROLLERS: usize = 2;

pub fn kubectl(args: &[&str]) -> Result<Output> {
    shell::run(Command::new("kubectl").args(args).args(["-n", OPERATOR_NAMESPACE]), "")
}

/// The pods of `controller` or `webhook`.
pub fn pods(component: &str) -> Result<Vec<Value>> {
    let path =
        format!("/api/v1/namespaces/{OPERATOR_NAMESPACE}/pods?labelSelector=app.kubernetes.io/component={component}");
    Ok(serde_json::from_value(space::get(&path)?["items"].take())?)
}

pub fn scale(component: &str, replicas: usize) -> Result<()> {
    crate::nodes::require_alone()?;
    kubectl(&["scale", &format!("deployment/redisop-{component}"), &format!("--replicas={replicas}")])?.ok()?;
    wait_for_pods(component, replicas)
}

/// Until the result is dropped.
pub fn stop_controller() -> Result<Cleanup<impl FnMut() -> Result<()>>> {
    let restore = Cleanup(|| scale("controller", CONTROLLERS));
    scale("controller", 0).map(|()| restore)
}

/// Runs the controller with these changes to its variables, `NAME=VALUE` or `NAME-`, until the result is dropped.
pub fn configure(variables: &[&str]) -> Result<Cleanup<impl FnMut() -> Result<()> + use<>>> {
    let set = |changes: &[&str]| {
        kubectl(&[&["set", "env", "deployment/redisop-controller"], changes].concat())?.ok()?;
        kubectl(&["rollout", "status", "deployment/redisop-controller"])?.ok()?;
        wait_for_controllers()
    };
    crate::nodes::require_alone()?;
    let before = kubectl(&["set", "env", "deployment/redisop-controller", "--list"])?.ok()?;
    let undo = |variable: &&str| {
        let name = variable.split(['=', '-']).next().unwrap_or_default();
        let earlier = before.lines().find(|line| line.starts_with(&format!("{name}=")));
        earlier.map_or_else(|| format!("{name}-"), str::to_owned)
    };
    let undos: Vec<String> = variables.iter().map(undo).collect();
    let restore = Cleanup(move || set(&undos.iter().map(String::as_str).collect::<Vec<_>>()));
    set(variables).map(|()| restore)
}

pub fn kill_controller() -> Result<()> {
    crate::nodes::require_alone()?;
    kubectl(&["delete", "pod", "-l", "app.kubernetes.io/component=controller", "--grace-period=1"])?.ok().map(drop)
}

/// Waits until all are ready and one has the Lease.
pub fn wait_for_controllers() -> Result<()> {
    wait_for_pods("controller", CONTROLLERS)?;
    eventually("a controller leads", leader).map(drop)
}

pub fn lease() -> Result<Value> {
    space::get(&format!("/apis/coordination.k8s.io/v1/namespaces/{OPERATOR_NAMESPACE}/leases/redisop-controller"))
}

/// The pod that has the Lease.
pub fn leader() -> Result<Value> {
    let holder = lease()?["spec"]["holderIdentity"].take();
    pods("controller")?.into_iter().find(|pod| pod["metadata"]["name"] == holder).context("no pod has the Lease")
}

/// Waits until there are just so many pods, and all are ready.
pub fn wait_for_pods(component: &str, count: usize) -> Result<()> {
    eventually(&format!("the {component} has {count} pods"), || {
        let pods = pods(component)?;
        ensure!(pods.len() == count && pods.iter().all(is_ready));
        Ok(())
    })
}

pub fn is_ready(pod: &Value) -> bool {
    pod["status"]["containerStatuses"][0]["ready"] == true && pod["metadata"]["deletionTimestamp"].is_null()
}

/// The address of each webhook pod that is ready.
pub fn webhooks() -> Result<Vec<SocketAddr>> {
    let address = |pod: &Value| {
        let ip = pod["status"]["podIP"].as_str().context("no address")?.parse()?;
        let mut ports = pod["spec"]["containers"][0]["ports"].as_array().into_iter().flatten();
        let https = ports.find(|port| port["name"] == "https").context("no port is named https")?;
        Ok(SocketAddr::new(ip, serde_json::from_value(https["containerPort"].clone())?))
    };
    pods("webhook")?.iter().filter(|pod| is_ready(pod)).map(address).collect()
}

/// The PEM that one of [`CONFIGURATIONS`] trusts.
pub fn ca_bundle(configuration: &str) -> Result<String> {
    let mut stored = space::get(&format!("/apis/admissionregistration.k8s.io/v1/{configuration}/redisop"))?;
    let bundle: ByteString = serde_json::from_value(stored["webhooks"][0]["clientConfig"]["caBundle"].take())?;
    Ok(String::from_utf8(bundle.0)?)
}

pub fn connect(webhook: SocketAddr) -> Result<Connection> {
    Connection::open(webhook, &ca_bundle(CONFIGURATIONS[0])?)
}

/// Waits until every webhook has seen the policies that exist now. A watch keeps their order, so it is enough that
/// each has seen one more.
pub fn wait_for_policies() -> Result<()> {
    const POLICIES: &str = "/apis/redisop.dev/v1alpha1/redisoppolicies";
    let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": OPERATOR_NAMESPACE}});
    let mut marker =
        space::resource("RedisopPolicy", "", json!({"namespaceSelector": selector, "limits": {"minReplicas": 9}}));
    marker["metadata"] = json!({"generateName": "marker-"});
    let created = space::send("POST", POLICIES, &marker)?.ok()?;
    let name = created["metadata"]["name"].as_str().context("the policy has no name")?;
    let review = webhook::review(OPERATOR_NAMESPACE, &space::redis("probe", json!({})));
    for webhook in webhooks()? {
        eventually("the webhook knows the policies", || {
            ensure!(connect(webhook)?.ask("/validate", &review)?.1.contains(name));
            Ok(())
        })?;
    }
    space::send("DELETE", &format!("{POLICIES}/{name}"), &Value::Null)?.ok().map(drop)
}

/// Lets the requests of a namespace pass by the webhook, until the result is dropped.
pub fn exempt(space: &space::Space) -> Result<Cleanup<impl FnMut() -> Result<()>>> {
    let select = move |expressions: Value, is_exempt: bool| {
        let patch =
            json!([{"op": "add", "path": "/webhooks/0/namespaceSelector", "value": {"matchExpressions": expressions}}]);
        // Both stages warn, so the validating one shows only while the mutating one is off.
        for configuration in if is_exempt { CONFIGURATIONS } else { [CONFIGURATIONS[1], CONFIGURATIONS[0]] } {
            kubectl(&["patch", configuration, "redisop", "--type=json", "-p", &patch.to_string()])?.ok()?;
            eventually("the API server follows", || {
                let reply = space.dry_run(&space::redis("probe", json!({})))?;
                let is_in_effect = if configuration == CONFIGURATIONS[0] {
                    reply.body["spec"] != json!({})
                } else {
                    !reply.warnings.is_empty()
                };
                ensure!(reply.is_success && is_in_effect != is_exempt, "{reply:?}");
                Ok(())
            })?;
        }
        Ok(())
    };
    select(json!([{"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": [space.name]}]), true)?;
    Ok(Cleanup(move || select(json!([]), false)))
}
