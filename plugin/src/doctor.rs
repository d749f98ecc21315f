//! `doctor`: what is wrong or fragile, why it matters, and what mends it. It changes nothing, and reads no Secret.

mod drain;
mod instance;
mod operator;
mod patient;
mod report;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::Api;

use self::patient::Patient;
use self::report::Report;
use crate::Format;
use crate::cluster::{self, Cluster};
use crate::status::INSTANCES_AT_ONCE;
use crate::terminal::{self, Style};

#[derive(clap::Args)]
pub struct Args {
    /// The Redis, as NAME or redis/NAME [default: all in the namespace]
    #[arg(value_parser = cluster::redis_name, conflicts_with_all = ["all_namespaces", "selector"])]
    name: Option<String>,
    /// Examine those of every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Examine those whose labels match, such as team=shop
    #[arg(short = 'l', long)]
    selector: Option<String>,
    /// Tell instead whether this node is safe to drain now, for every namespace unless -n or NAME is given
    #[arg(long, value_parser = |text: &str| cluster::name_of_kind(text, &["node", "nodes", "no"]))]
    node: Option<String>,
}

pub async fn run(cluster: &Cluster, args: &Args, has_namespace: bool, format: Option<Format>) -> anyhow::Result<bool> {
    let everywhere = args.all_namespaces || (args.node.is_some() && !has_namespace);
    let resources = cluster.redises(args.name.as_deref(), everywhere, args.selector.as_deref()).await?;
    let examine = |redis| Patient::examine(cluster, redis, args.node.as_deref());
    let patients: Vec<_> = stream::iter(resources).map(examine).buffered(INSTANCES_AT_ONCE).collect().await;
    let patients: Vec<Patient> = patients.into_iter().flatten().collect();

    let mut report = Report::new(patients.len(), args.node.clone());
    if let Some(node) = &args.node {
        // A misspelt name would have no pods, and so pass for safe.
        if patients.is_empty() {
            cluster.ask(Api::<Node>::all(cluster.client.clone()).get_metadata(node)).await?;
        }
        let controller = cluster.controller_problem().await;
        patients.iter().for_each(|patient| drain::check(patient, node, controller.as_ref(), &mut report));
    } else {
        operator::check(&operator::examine(cluster).await, Timestamp::now(), &mut report);
        patients.iter().for_each(|patient| instance::check(patient, &mut report));
    }
    terminal::print(&Format::document(format, &report)?.unwrap_or_else(|| report.render(Style::detect())));
    Ok(report.fine)
}
