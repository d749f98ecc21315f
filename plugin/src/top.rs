//! `top`: how busy the servers are, live on a terminal and once anywhere else.

mod render;
mod screen;

use std::collections::BTreeMap;
use std::io::IsTerminal;

use futures::future::join_all;
use futures::{StreamExt, stream};
use redisop_api::target::Target;
use redisop_protocol::activity::Activity;
use redisop_protocol::names::{Component, TargetKind};
use redisop_protocol::report::Report;
use redisop_topology::pod_set::PodView;
use serde::Serialize;

use crate::agents::INSTANCES_AT_ONCE;
use crate::kubernetes::{Kubernetes, Which};
use crate::status::{Facts, PodSummary, Summary};
use crate::{Format, agents, terminal};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: Which,
}

/// What `top` shows for an instance. It is also the JSON and YAML output, so keep its fields stable.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct InstanceLoad {
    kind: &'static str,
    namespace: String,
    name: String,
    /// Why there are no pods to show.
    error: Option<String>,
    pods: Vec<PodLoad>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    gateways: Vec<GatewayLoad>,
}

/// The figures are absent if the gateway does not answer.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct GatewayLoad {
    name: String,
    operations_per_second: Option<u64>,
    clients: Option<u64>,
}

impl GatewayLoad {
    fn of(pod: &PodView) -> Self {
        let report = pod.report().and_then(Report::gateway);
        Self {
            name: pod.name.clone(),
            operations_per_second: report.map(|report| report.requests_per_second),
            clients: report.map(|report| report.connections),
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PodLoad {
    name: String,
    state: &'static str,
    used_memory: Option<u64>,
    /// `maxmemory`, or else the container's limit.
    memory_limit: Option<u64>,
    lag_bytes: Option<u64>,
    /// The server is at `maxclients`, so that its agent may get no connection to read the activity on.
    is_out_of_connections: bool,
    #[serde(flatten)]
    activity: Option<Activity>,
}

/// Runs `top`. Returns false if an instance's pods could not be asked.
pub async fn run(kubernetes: &Kubernetes, args: &Args, format: Option<Format>) -> anyhow::Result<bool> {
    let is_named = args.which.name.is_some();
    let loads = measure(kubernetes, &args.which).await?;
    let document = Format::one_or_list(format, &loads, is_named)?;
    if document.is_none() && std::io::stdout().is_terminal() {
        let next_frame = async || match measure(kubernetes, &args.which).await {
            Ok(loads) => render::render(&loads, is_named),
            // People watch during incidents, so keep going while the API server is unreachable.
            Err(error) => format!("error: {}\n", terminal::plain(&format!("{error:#}"))),
        };
        return screen::show(render::render(&loads, is_named), next_frame).await.map(|()| true);
    }
    terminal::print(&document.unwrap_or_else(|| render::render(&loads, is_named)));
    Ok(loads.iter().all(|load| load.error.is_none()))
}

/// Returns the selected instances that have pods, the busiest first.
async fn measure(kubernetes: &Kubernetes, which: &Which) -> anyhow::Result<Vec<InstanceLoad>> {
    let targets = match &which.name {
        Some(name) => vec![kubernetes.database(name).await?],
        None => {
            let all = kubernetes.list(&TargetKind::DATABASES, which.all_namespaces, which.selector.as_deref()).await?;
            all.databases.into_iter().filter(|target| target.instance.data.count > 0).collect()
        }
    };
    let pending = stream::iter(&targets).map(|target| measure_one(kubernetes, target));
    let mut loads: Vec<InstanceLoad> = pending.buffered(INSTANCES_AT_ONCE).collect().await;
    loads.sort_by_key(|load| std::cmp::Reverse(load.sum(|activity| activity.operations_per_second)));
    Ok(loads)
}

async fn measure_one(kubernetes: &Kubernetes, target: &Target) -> InstanceLoad {
    let ask = async {
        let mut pods = kubernetes.pods(&target.name).await?;
        pods.retain(|pod| matches!(pod.component, Component::Redis | Component::Gateway));
        agents::ask_all(kubernetes, &target.name, &pods).await
    };
    let pod_set = ask.await.map_err(|error| format!("{error:#}"));
    let pods = pod_set.iter().flat_map(|pod_set| &pod_set.pods);
    let full = pods.filter(|pod| pod.data().is_some_and(|data| data.load.is_out_of_connections));
    let full: Vec<String> = full.map(|pod| pod.name.clone()).collect();
    let gateways = pod_set.iter().flat_map(|pod_set| pod_set.of(Component::Gateway)).map(GatewayLoad::of).collect();
    let summary = Summary::new(Facts { target: target.clone(), pod_set, zones: BTreeMap::new(), controller: None });
    let pod_load = async |pod: &PodSummary| PodLoad {
        name: pod.name.clone(),
        state: pod.state,
        used_memory: pod.used_memory,
        memory_limit: pod.max_memory.or(target.instance.data.memory_limit()),
        lag_bytes: pod.lag_bytes,
        is_out_of_connections: full.contains(&pod.name),
        // A server that has not answered its agent would only cost another timeout.
        activity: match pod.used_memory {
            Some(_) => agents::activity(kubernetes, &target.name, &pod.name).await,
            None => None,
        },
    };
    let pods = join_all(summary.of(Component::Redis).map(pod_load)).await;
    let Summary { kind, namespace, name, stored, .. } = summary;
    InstanceLoad { kind, namespace, name, error: stored.map(|stored| stored.because), pods, gateways }
}

impl InstanceLoad {
    /// Adds up a figure over the pods. Returns `None` if no pod has given it.
    fn sum(&self, figure: impl Fn(&Activity) -> u64) -> Option<u64> {
        self.pods.iter().filter_map(|pod| pod.activity.as_ref()).map(figure).reduce(u64::saturating_add)
    }
}
