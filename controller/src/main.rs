//! The redisop controller. It reconciles `Redis`, `RedisCluster` and `NFSServer` resources and external StatefulSets,
//! runs their `RedisopOperation`s, and keeps the status of each `RedisopPolicy`.
//!
//! Each reconcile has three steps: `observe` gathers the state as plain data, `plan` decides without I/O, and
//! [`execute`] carries out the [`plan::Plan`]. Start reading at `reconcile` in `redis.rs`, and go on to `redis/plan.rs`. [`nfs`] and
//! [`external`] have the same shape. This file starts the reconcilers once the process holds the [`lease`].

mod caches;
mod default_requests;
mod drift;
mod endpoint;
mod events;
mod execute;
mod external;
mod lease;
mod metrics;
mod nfs;
mod objects;
mod operation;
mod options;
mod permits;
mod plan;
mod pods;
mod policy;
mod reconciler;
mod redis;
mod requests;
mod rewrites;
mod scope;

use std::net::TcpListener;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Context;
use clap::Parser;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{PersistentVolume, Pod};
use kube::api::ListParams;
use kube::{Api, Client, Config};
use redisop_api::cluster::RedisCluster;
use redisop_api::nfs::NfsServer;
use redisop_api::operation::RedisopOperation;
use redisop_api::policy::RedisopPolicy;
use redisop_api::redis::Redis;
use redisop_client::agent::AgentClient;
use redisop_protocol::names::CONTROLLER_DEPLOYMENT;
use tokio::signal::unix::{SignalKind, signal};
use tracing::{info, warn};

use self::caches::{Caches, Triggers};
use self::events::Recorder;
use self::lease::Candidate;
use self::metrics::Metrics;
use self::options::Options;
use self::scope::Scope;

/// Our name as a field manager and as the source of events.
const MANAGER: &str = CONTROLLER_DEPLOYMENT;
const API_TIMEOUT: Duration = Duration::from_secs(15);

/// What the reconcilers share.
#[derive(Clone)]
struct Common {
    client: Client,
    /// The client for evictions. A refused eviction is an answer, and must not be retried.
    client_without_retries: Client,
    scopes: Vec<Scope>,
    agents: AgentClient,
    caches: Arc<Caches>,
    triggers: Triggers,
    recorder: Recorder,
    metrics: Arc<Metrics>,
    agent_image: String,
}

struct Process {
    options: Options,
    identity: String,
    agent_image: String,
    listener: TcpListener,
}

enum Ending {
    Deposed,
    /// The controller has been given access to another namespace, and must restart its watches.
    Widened,
    Stopped,
}

fn main() -> ExitCode {
    let options = Options::parse();
    options.logs.run_reporting(|| run(options))
}

fn run(options: Options) -> anyhow::Result<()> {
    let agent_image = on_own_runtime(async {
        tokio::time::timeout(API_TIMEOUT, start_up(&options)).await.context("the API server does not answer")?
    })?;
    info!(agent_image, "started");
    let identity = match &options.pod_name {
        Some(name) => name.clone(),
        None => objects::random_password().ok().context("there is no source of randomness")?,
    };
    let listener = redisop_telemetry::http::listen(options.metrics_port)?;
    let process = Process { options, identity, agent_image, listener };
    loop {
        match on_own_runtime(process.term())? {
            Ending::Deposed => warn!("lost the Lease, and stopped acting"),
            Ending::Widened => info!("starting over, with another namespace"),
            Ending::Stopped => break,
        }
    }
    let release = async { Candidate::new(&Client::try_default().await?, &process.identity).release().await };
    if let Err(error) = on_own_runtime(release) {
        warn!("cannot release the Lease: {error:#}");
    }
    Ok(())
}

/// Runs `work` on a new runtime. All tasks that it spawns end with it, so none keeps acting after the Lease is lost.
fn on_own_runtime<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(work);
    runtime.shutdown_background();
    outcome
}

impl Process {
    /// Waits for the Lease, and reconciles while holding it. Reconciles are safe to interrupt at any step, so they are
    /// not awaited at the end.
    async fn term(&self) -> anyhow::Result<Ending> {
        let mut terminate = signal(SignalKind::terminate())?;
        let (config, metrics) = (Config::infer().await?, Arc::<Metrics>::default());
        let read = metrics.clone();
        redisop_telemetry::metrics::serve(self.listener.try_clone()?, move || read.read())?;
        let mut candidate = Candidate::new(&config.clone().try_into()?, &self.identity);
        let until = tokio::select! {
            _ = terminate.recv() => return Ok(Ending::Stopped),
            until = candidate.acquire() => until,
        };
        info!("took the Lease");
        metrics.is_leader.store(true, Ordering::Relaxed);
        tokio::select! {
            biased;
            _ = terminate.recv() => Ok(Ending::Stopped),
            () = candidate.hold(until) => Ok(Ending::Deposed),
            ending = self.lead(config, metrics) => ending,
        }
    }

    async fn lead(&self, config: Config, metrics: Arc<Metrics>) -> anyhow::Result<Ending> {
        let (options, client, mut config) = (&self.options, Client::try_from(config.clone())?, config);
        let (scopes, closed) = Scope::sort_by_rights(&client, &options.namespaces).await?;
        config.default_retry = false;
        let (triggers, [redises, clusters, servers, externals]) = Triggers::new(&scopes);
        let common = Common {
            caches: Caches::start(&client, &scopes, &triggers, options.node_readiness_label.clone()).await.into(),
            client_without_retries: config.try_into()?,
            agents: AgentClient::default(),
            recorder: Recorder::new(client.clone()),
            agent_image: self.agent_image.clone(),
            client,
            scopes,
            triggers,
            metrics,
        };
        let ended = tokio::select! {
            () = Scope::wait_for_rights(&common.client, &closed) => return Ok(Ending::Widened),
            () = redis::run(common.clone(), options.clone(), [redises, clusters]) => "Redis resources",
            () = external::run(common.clone(), externals), if options.statefulsets => "StatefulSets",
            () = nfs::run(common.clone(), options, servers) => "NFS servers",
            () = policy::run(&common.client, &common.scopes, &common.metrics) => "policies",
            () = operation::unrunnable::run(&common.client, &common.scopes, options.statefulsets) => "operations",
        };
        anyhow::bail!("the watch of {ended} ended")
    }
}

/// Checks that our CRDs and roles are installed, and returns the agent's image.
async fn start_up(options: &Options) -> anyhow::Result<String> {
    const HINT: &str = "cannot list our resources; are the CRDs and roles from deploy/ installed?";
    let (client, one) = (Client::try_default().await?, ListParams::default().limit(1));
    for scope in Scope::sort_by_rights(&client, &options.namespaces).await?.0 {
        scope.api::<Redis>(&client).list_metadata(&one).await.context(HINT)?;
        scope.api::<RedisCluster>(&client).list_metadata(&one).await.context(HINT)?;
        scope.api::<NfsServer>(&client).list_metadata(&one).await.context(HINT)?;
        scope.api::<RedisopOperation>(&client).list_metadata(&one).await.context(HINT)?;
    }
    if options.nfs_volumes {
        let hint = "cannot list volumes; is the role from deploy/nfs-volumes installed?";
        Api::<PersistentVolume>::all(client.clone()).list_metadata(&one).await.context(hint)?;
    }
    Api::<RedisopPolicy>::all(client.clone()).list_metadata(&one).await.context(HINT)?;
    let hint = "cannot read the Lease; are the roles from deploy/ of this release installed?";
    Api::<Lease>::default_namespaced(client.clone()).get_opt(CONTROLLER_DEPLOYMENT).await.context(hint)?;
    if let Some(image) = &options.agent_image {
        return Ok(image.clone());
    }
    let pod = Api::<Pod>::default_namespaced(client).get(options.pod_name.as_deref().unwrap_or_default()).await?;
    let container =
        pod.spec.into_iter().flat_map(|spec| spec.containers).find(|container| container.name == "controller");
    container
        .and_then(|container| container.image)
        .context("our pod has no container named controller; give --agent-image")
}
