//! `version`: the releases of the plugin and of the operator.

use k8s_openapi::api::apps::v1::Deployment;
use kube::{Api, ResourceExt};
use redisop_protocol::names::{CONTROLLER_DEPLOYMENT, WEBHOOK_DEPLOYMENT};
use serde::Serialize;

use crate::kubernetes::Kubernetes;
use crate::{Format, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// Only the plugin's, which needs no cluster
    #[arg(long)]
    pub client: bool,
}

/// The versions of the plugin and of the operator's Deployments.
#[derive(Serialize)]
pub struct Versions {
    plugin: &'static str,
    operator: Vec<Part>,
}

#[derive(Serialize)]
struct Part {
    name: &'static str,
    /// The version label of the Deployment, which comes from its manifests.
    version: Option<String>,
    image: Option<String>,
}

impl Versions {
    /// The plugin's version alone, for when the cluster is not asked or cannot be reached.
    pub const OWN: Self = Self { plugin: env!("CARGO_PKG_VERSION"), operator: vec![] };

    /// Prints the versions as text, JSON or YAML.
    pub fn print(&self, format: Option<Format>) -> anyhow::Result<bool> {
        let line = |Part { name, version, image }: &Part| {
            let [version, image] = [version, image].map(|text| terminal::plain(text.as_deref().unwrap_or("unknown")));
            format!("{name} {version} (image {image})\n")
        };
        let text =
            || format!("kubectl-redisop {}\n{}", self.plugin, self.operator.iter().map(line).collect::<String>());
        terminal::print(&Format::document(format, self)?.unwrap_or_else(text));
        Ok(true)
    }
}

/// Reads the versions and images of the controller and the webhook from their Deployments.
pub async fn look(kubernetes: &Kubernetes) -> anyhow::Result<Versions> {
    let (api, mut versions) =
        (Api::<Deployment>::namespaced(kubernetes.client.clone(), &kubernetes.operator_namespace), Versions::OWN);
    for name in [CONTROLLER_DEPLOYMENT, WEBHOOK_DEPLOYMENT] {
        let deployment = kubernetes.ask(api.get(name)).await?;
        let version = deployment.labels().get("app.kubernetes.io/version").cloned();
        let container = deployment.spec.and_then(|spec| spec.template.spec?.containers.into_iter().next());
        versions.operator.push(Part { name, version, image: container.and_then(|container| container.image) });
    }
    Ok(versions)
}
