//! `status`: gathers what Kubernetes and the agents say right now. It never reads a Secret.

mod external;
pub mod nfs;
mod render;
mod shards;
mod summary;

use std::collections::{BTreeMap, BTreeSet};
use std::io::IsTerminal;
use std::time::Duration;

use futures::future::join_all;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::{Api, ResourceExt};
use redisop_api::problem::Problem;
use redisop_api::target::Target;
use redisop_topology::pod_set::PodView;
use serde::Serialize;

use self::external::ExternalSummary;
use self::nfs::NfsSummary;
pub use self::summary::{Facts, Summary};
use crate::agents::INSTANCES_AT_ONCE;
use crate::kubernetes::{Kubernetes, Selection, Which};
use crate::terminal::{self, Style};
use crate::{Format, agents, externals};

const WATCH_INTERVAL: Duration = Duration::from_secs(1);
/// The node label that names a node's zone.
pub const ZONE: &str = "topology.kubernetes.io/zone";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: Which,
    /// Keep showing changes
    #[arg(short, long)]
    watch: bool,
}

/// The status of one resource of any kind.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Entry {
    Database(Box<Summary>),
    Nfs(Box<NfsSummary>),
    ExternalSet(Box<ExternalSummary>),
}

impl Entry {
    fn is_fine(&self) -> bool {
        match self {
            Self::Database(summary) => summary.is_fine(),
            Self::Nfs(summary) => summary.problems.is_empty(),
            Self::ExternalSet(summary) => summary.problems.is_empty(),
        }
    }
}

/// Runs `status`, once or with `--watch` until stdout is closed. Returns true if no resource has a problem.
pub async fn run(kubernetes: &Kubernetes, args: &Args, format: Option<Format>) -> anyhow::Result<bool> {
    let mut shown: Option<String> = None;
    loop {
        let (text, is_fine) = match summarise(kubernetes, args).await {
            Ok(summaries) => (text(&summaries, args, format)?, summaries.iter().all(Entry::is_fine)),
            // People watch during incidents, so keep going while the API server is unreachable.
            Err(error) if shown.is_some() => (format!("error: {}\n", terminal::plain(&format!("{error:#}"))), false),
            Err(error) => return Err(error),
        };
        let separator = match format {
            _ if !args.watch => "",
            Some(Format::Yaml) => "---\n",
            None | Some(Format::Wide) if std::io::stdout().is_terminal() => "\x1b[H\x1b[2J",
            _ => "\n",
        };
        let is_read = shown.as_ref() == Some(&text) || terminal::print(&format!("{separator}{text}"));
        if !args.watch || !is_read {
            return Ok(is_fine);
        }
        shown = Some(text);
        tokio::time::sleep(WATCH_INTERVAL).await;
    }
}

fn text(summaries: &[Entry], args: &Args, format: Option<Format>) -> anyhow::Result<String> {
    let document = match summaries {
        [one] if args.which.name.is_some() => Format::document(format, one)?,
        all => Format::document(format, &all)?,
    };
    let draw = |entry: &Entry| match entry {
        Entry::Database(summary) => {
            render::render(summary, format == Some(Format::Wide), Style::detect(), Timestamp::now())
        }
        Entry::Nfs(summary) => summary.render(Style::detect()),
        Entry::ExternalSet(summary) => summary.render(Style::detect()),
    };
    Ok(document.unwrap_or_else(|| match summaries {
        [] => "No Redis found.\n".to_owned(),
        all => all.iter().map(draw).collect::<Vec<_>>().join("\n"),
    }))
}

async fn summarise(kubernetes: &Kubernetes, args: &Args) -> anyhow::Result<Vec<Entry>> {
    let Which { name, all_namespaces, selector } = &args.which;
    let select = kubernetes.select(name.as_ref(), *all_namespaces, selector.as_deref());
    let (selection, controller) = tokio::join!(select, kubernetes.controller_problem());
    Ok(entries(kubernetes, selection?, controller).await)
}

/// Gathers the status of each selected resource. `controller` is the controller's problem, if it is down.
pub async fn entries(
    kubernetes: &Kubernetes,
    Selection { databases, servers, externals, .. }: Selection,
    controller: Option<Problem>,
) -> Vec<Entry> {
    let summarise = async |target: Target| {
        let pod_set = agents::pod_set(kubernetes, &target.name).await.map_err(|error| format!("{error:#}"));
        let zones = zones(kubernetes, pod_set.iter().flat_map(|pod_set| &pod_set.pods)).await;
        Entry::Database(Summary::new(Facts { target, pod_set, zones, controller: controller.clone() }).into())
    };
    let mut entries: Vec<Entry> = stream::iter(databases).map(summarise).buffered(INSTANCES_AT_ONCE).collect().await;
    entries.extend(servers.iter().map(|server| Entry::Nfs(NfsSummary::new(server, controller.clone()).into())));
    for visit in externals::visit_all(kubernetes, &externals).await {
        entries.push(Entry::ExternalSet(ExternalSummary::new(visit, controller.clone()).into()));
    }
    entries
}

/// Maps the pods' nodes to their zones. Omits nodes that have no zone label or that the user may not read.
pub async fn zones(kubernetes: &Kubernetes, pods: impl Iterator<Item = &PodView>) -> BTreeMap<String, String> {
    let api = Api::<Node>::all(kubernetes.client.clone());
    let zone = async |node: &String| {
        let labelled = kubernetes.ask(api.get_metadata(node)).await.ok()?;
        Some((node.clone(), labelled.labels().get(ZONE)?.clone()))
    };
    let nodes: BTreeSet<&String> = pods.filter_map(|pod| pod.node.as_ref()).collect();
    join_all(nodes.into_iter().map(zone)).await.into_iter().flatten().collect()
}
