//! A control plane for one test: Kubernetes without nodes, with redisop installed from `deploy/`.

pub mod daemon;
pub mod kubernetes;
pub mod programs;

use std::process::Command;

use anyhow::{Context, Result};
use redisop_tests::probes::admit;
use redisop_tests::shell::{self, Output};
use redisop_tests::space::{self, Space};
use redisop_tests::{eventually, operator};
use serde_json::{Value, json};

use self::kubernetes::Kubernetes;
use self::programs::{Controller, Webhook};

/// The path of the CustomResourceDefinitions in the API.
pub const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

/// etcd, the API server, two webhooks and a controller. They run until this is dropped.
pub struct ControlPlane {
    /// The controller that holds the Lease at the start.
    pub controller: Controller,
    /// The replicas behind the webhook's Service.
    pub webhooks: [Webhook; 2],
    /// Last, so that it is stopped after its clients.
    pub kubernetes: Kubernetes,
}

impl ControlPlane {
    /// Starts the control plane, and waits until admission works and the controller holds the Lease.
    pub fn start() -> Result<Self> {
        let kubernetes = Kubernetes::start()?;
        // The API server checks the objects. kubectl's own check would have it build its OpenAPI documents first.
        shell::run_line("kubectl create --validate=false -k deploy")?.ok()?;
        for crd in space::get(CRDS)?["items"].as_array().context("there are no CRDs")? {
            establish(name(crd))?;
        }

        let webhooks = [Webhook::start(0)?, Webhook::start(1)?];
        eventually("admission works", || {
            operator::webhooks()?.into_iter().try_for_each(|webhook| operator::connect(webhook).map(drop))?;
            admit(&Space { name: "default".into() })
        })?;
        let controller = Controller::start(0)?;
        eventually("the controller holds the Lease", operator::leader)?;
        Ok(Self { controller, webhooks, kubernetes })
    }
}

/// Waits until the API server serves a CRD, and backdates that moment. For five seconds after it, the API server
/// would delay each creation by two, so that other API servers can catch up.
pub fn establish(crd: &str) -> Result<()> {
    eventually(&format!("{crd} is established"), || {
        let mut stored = space::get(&format!("{CRDS}/{crd}"))?;
        let mut conditions = stored["status"]["conditions"].take();
        let mut each = conditions.as_array_mut().into_iter().flatten();
        let established = each.find(|condition| condition["type"] == "Established" && condition["status"] == "True");
        established.context("it has no such condition")?["lastTransitionTime"] = "2020-01-01T00:00:00Z".into();
        let metadata = json!({"resourceVersion": stored["metadata"]["resourceVersion"]});
        let patch = json!({"metadata": metadata, "status": {"conditions": conditions}});
        space::send("PATCH", &format!("{CRDS}/{crd}/status"), &patch)?.ok().map(drop)
    })
}

/// Runs `kubectl redisop` in the namespace, without the cost of starting kubectl.
pub fn plugin(space: &Space, args: &[&str]) -> Result<Output> {
    shell::run(Command::new("kubectl-redisop").args(["-n", &space.name]).args(args), "")
}

/// The name of a Kubernetes object.
pub fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}
