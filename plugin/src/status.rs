//! `status`: gathers what Kubernetes and the agents say right now. It never reads a Secret.

mod external;
pub mod nfs;
mod render;
mod shards;
mod site;
mod summary;

use std::collections::{BTreeMap, BTreeSet};
use std::io::IsTerminal;
use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::{Api, ResourceExt};
use redisop_api::problem::Problem;
use redisop_api::target::Target;
use redisop_protocol::names::InstanceName;
use redisop_topology::pod_set::{PodSet, PodView};
use serde::Serialize;

use self::external::ExternalSummary;
use self::nfs::NfsSummary;
use self::summary::Verdict;
pub use self::summary::{Facts, PodSummary, Summary};
use crate::kubernetes::{Kubernetes, Selection, Which};
use crate::terminal::{self, Style};
use crate::{Format, agents, externals, fleet};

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
    #[command(flatten)]
    fleet: fleet::Flags,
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
    /// Returns a key that sorts the worst first.
    fn urgency(&self) -> (Verdict, bool) {
        let verdict = match self {
            Self::Database(summary) => summary.verdict,
            Self::Nfs(summary) => summary.verdict,
            Self::ExternalSet(summary) => summary.verdict,
        };
        (verdict, self.is_fine())
    }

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
    let document = Format::one_or_list(format, summaries, args.which.name.is_some())?;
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
    Ok(entries(kubernetes, selection?, controller, args.fleet.live).await)
}

/// Gathers the status of each selected resource, worst first. `controller` is the controller's problem, if it is down.
pub async fn entries(
    kubernetes: &Kubernetes,
    Selection { databases, servers, externals, .. }: Selection,
    controller: Option<Problem>,
    is_unlimited: bool,
) -> Vec<Entry> {
    let (databases, visits) = tokio::join!(
        fleet::ask_each(databases, is_unlimited, async |target| look(kubernetes, &target.name).await),
        externals::visit_all(kubernetes, &externals),
    );
    let summarise = |(target, live): (Target, Option<Live>)| {
        let (pod_set, zones) = live.unwrap_or_else(|| (Err(fleet::NO_TIME.to_owned()), BTreeMap::new()));
        Entry::Database(Summary::new(Facts { target, pod_set, zones, controller: controller.clone() }).into())
    };
    let mut entries: Vec<Entry> = databases.into_iter().map(summarise).collect();
    entries.extend(servers.iter().map(|server| Entry::Nfs(NfsSummary::new(server, controller.clone()).into())));
    let summarise = |visit| Entry::ExternalSet(ExternalSummary::new(visit, controller.clone()).into());
    entries.extend(visits.into_iter().map(summarise));
    entries.sort_by_key(Entry::urgency);
    entries
}

/// An instance's pods with their reports, or why there are none, and the zones of their nodes.
pub type Live = (Result<PodSet, String>, BTreeMap<String, String>);

/// Asks an instance's pods and their nodes.
pub async fn look(kubernetes: &Kubernetes, name: &InstanceName) -> Live {
    let (pod_set, zones) = match kubernetes.pods(name).await {
        Ok(pods) => tokio::join!(agents::ask_all(kubernetes, name, &pods), zones(kubernetes, pods.iter())),
        Err(error) => (Err(error), BTreeMap::new()),
    };
    (pod_set.map_err(|error| format!("{error:#}")), zones)
}

/// Maps the pods' nodes to their zones. Omits nodes that have no zone label or that the user may not read.
async fn zones(kubernetes: &Kubernetes, pods: impl Iterator<Item = &PodView>) -> BTreeMap<String, String> {
    let api = Api::<Node>::all(kubernetes.client.clone());
    let zone = async |node: &String| {
        let labelled = kubernetes.ask(api.get_metadata(node)).await.ok()?;
        Some((node.clone(), labelled.labels().get(ZONE)?.clone()))
    };
    let nodes: BTreeSet<&String> = pods.filter_map(|pod| pod.node.as_ref()).collect();
    join_all(nodes.into_iter().map(zone)).await.into_iter().flatten().collect()
}
