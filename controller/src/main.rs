//! The controller. Each reconcile observes, plans with a pure function, and executes the plan.

mod caches;
mod conditions;
mod drift;
mod events;
mod guest;
mod nfs;
mod nodes;
mod objects;
mod operation;
mod orphans;
mod pods;
mod policy;
mod reconciler;
mod redis;
mod removal;
mod requests;
mod turns;

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use clap::Parser;
use k8s_openapi::api::core::v1::{PersistentVolume, Pod};
use kube::api::ListParams;
use kube::runtime::events::Recorder;
use kube::{Api, Client};
use redisop_api::cluster::RedisCluster;
use redisop_api::names::CONTROLLER_DEPLOYMENT;
use redisop_api::nfs::NfsServer;
use redisop_api::operation::RedisopOperation;
use redisop_api::policy::RedisopPolicy;
use redisop_api::redis::Redis;
use redisop_topology::client::AgentClient;
use tokio::signal::unix::{SignalKind, signal};

use self::caches::{Caches, Triggers};
use self::nodes::ReadinessLabel;

/// Our name as a field manager and as the source of events.
const MANAGER: &str = CONTROLLER_DEPLOYMENT;
const API_PATIENCE: Duration = Duration::from_secs(15);

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    /// The image that pods copy the agent from. Default: the controller's own.
    #[arg(long, env = "REDISOP_AGENT_IMAGE", required_unless_present = "pod_name")]
    agent_image: Option<String>,
    /// The name of the controller's pod.
    #[arg(long, env = "REDISOP_POD_NAME")]
    pod_name: Option<String>,
    #[command(flatten)]
    options: Options,
}

#[derive(Clone, clap::Args)]
struct Options {
    /// How many instances may roll at once.
    #[arg(long, env = "REDISOP_MAX_CONCURRENT_ROLLOUTS", default_value = "5")]
    max_concurrent_rollouts: NonZeroUsize,
    /// KEY or KEY=VALUE. A node without this label is retiring, and data pods are moved off it.
    #[arg(long, env = "REDISOP_NODE_READINESS_LABEL")]
    node_readiness_label: Option<ReadinessLabel>,
    /// The image of NFS servers that name none. Default: the agent's, with -nfs after its name.
    #[arg(long, env = "REDISOP_NFS_IMAGE")]
    nfs_image: Option<String>,
    /// Serve the storage classes of the provisioner redisop.dev/nfs. It needs the role in deploy/nfs-volumes.
    #[arg(long, env = "REDISOP_NFS_VOLUMES", value_parser = clap::builder::BoolishValueParser::new())]
    nfs_volumes: bool,
    /// Restart and move the pods of StatefulSets that opt in. It needs the role in deploy/statefulsets.
    #[arg(long, env = redisop_guests::settings::SWITCH, value_parser = clap::builder::BoolishValueParser::new())]
    statefulsets: bool,
}

/// What the reconcilers share.
#[derive(Clone)]
struct Common {
    client: Client,
    agents: AgentClient,
    caches: Arc<Caches>,
    triggers: Triggers,
    recorder: Recorder,
    agent_image: String,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    tracing_subscriber::fmt().with_target(false).with_writer(std::io::stderr).init();
    let cli = Cli::parse();
    let mut terminate = signal(SignalKind::terminate())?;
    let mut config = kube::Config::infer().await?;
    let (client, options) = (Client::try_from(config.clone())?, cli.options.clone());
    config.default_retry = false;
    let agent_image = tokio::time::timeout(API_PATIENCE, start_up(&client, cli))
        .await
        .context("the API server does not answer")??;
    tracing::info!(agent_image, "started");

    let client_without_retries: Client = config.try_into()?;
    let reconcile = async {
        let (triggers, [redises, clusters, servers, guests]) = Triggers::new();
        let caches = Arc::new(Caches::start(&client, &triggers, options.node_readiness_label.clone()).await);
        let (agents, recorder) = (AgentClient::default(), Recorder::new(client.clone(), MANAGER.into()));
        let common = Common { client: client.clone(), agents, caches, triggers, recorder, agent_image };
        tokio::select! {
            () = redis::run(common.clone(), client_without_retries.clone(), options.clone(), [redises, clusters]) => "Redis resources",
            () = guest::run(common.clone(), client_without_retries, guests), if options.statefulsets => "StatefulSets",
            () = nfs::run(common, &options, servers) => "NFS servers",
        }
    };

    // Any step may be the last, so there is nothing to finish first.
    tokio::select! {
        what = reconcile => anyhow::bail!("the watch of {what} ended"),
        () = policy::run(client.clone()) => anyhow::bail!("the watch of policies ended"),
        () = orphans::run(client.clone(), options.statefulsets) => anyhow::bail!("the watch of operations ended"),
        _ = terminate.recv() => Ok(()),
    }
}

/// Checks that our resources exist, and returns the agent's image.
async fn start_up(client: &Client, cli: Cli) -> anyhow::Result<String> {
    const HINT: &str = "cannot list our resources; are the CRDs and roles from deploy/ installed?";
    let one = ListParams::default().limit(1);
    Api::<Redis>::all(client.clone()).list_metadata(&one).await.context(HINT)?;
    Api::<RedisCluster>::all(client.clone()).list_metadata(&one).await.context(HINT)?;
    Api::<NfsServer>::all(client.clone()).list_metadata(&one).await.context(HINT)?;
    if cli.options.nfs_volumes {
        let hint = "cannot list volumes; is the role from deploy/nfs-volumes installed?";
        Api::<PersistentVolume>::all(client.clone()).list_metadata(&one).await.context(hint)?;
    }
    Api::<RedisopOperation>::all(client.clone()).list_metadata(&one).await.context(HINT)?;
    Api::<RedisopPolicy>::all(client.clone()).list_metadata(&one).await.context(HINT)?;
    if let Some(image) = cli.agent_image {
        return Ok(image);
    }
    let pod = Api::<Pod>::default_namespaced(client.clone()).get(&cli.pod_name.unwrap_or_default()).await?;
    let container =
        pod.spec.into_iter().flat_map(|spec| spec.containers).find(|container| container.name == "controller");
    container
        .and_then(|container| container.image)
        .context("our pod has no container named controller; give --agent-image")
}
