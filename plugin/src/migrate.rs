//! `migrate`: creates a `Redis` that replicates from an external master, then cuts over or abandons the migration.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use kube::Api;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use redisop_api::problem::{Problem, Reason};
use redisop_api::redis::{ArrivalPhase, Redis};
use redisop_api::target::Target;
use redisop_api::{API_VERSION, duration};
use redisop_protocol::names::{Component, selector_text};
use redisop_topology::arrival;
use redisop_topology::pod_set::PodSet;
use serde_json::{Value, json};

use crate::agents;
use crate::kubernetes::{self, Kubernetes};
use crate::terminal::{self, bytes, plain};

const POLL: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("action").args(["from", "cut_over", "abandon"]))]
pub struct Args {
    /// The new Redis. Without a flag, this waits until it is in sync, and shows its lag
    #[arg(value_parser = |text: &str| kubernetes::name_of_kind(text, &["redis", "redises"]))]
    name: String,
    /// Create it, following the master here, or the one that the Sentinels here name
    #[arg(long, value_name = "HOST[:PORT]", value_parser = address)]
    from: Option<(String, Option<u16>)>,
    /// The name under which those Sentinels know the master. Ours get it too
    #[arg(long, requires = "from")]
    master_name: Option<String>,
    /// The Secret with the source's password, which clients go on using [default: no password]
    #[arg(long, value_name = "NAME[:KEY]", requires = "from")]
    secret: Option<String>,
    /// Clients give Sentinel no password, though they give the servers one
    #[arg(long, requires_all = ["master_name", "secret"])]
    open_sentinels: bool,
    /// The size of each PVC, such as 10Gi [default: no storage]
    #[arg(long, value_name = "SIZE", requires = "from")]
    storage: Option<String>,
    /// The image of the servers
    #[arg(long, requires = "from")]
    image: Option<String>,
    /// Have the source refuse writes for good, and take its place
    #[arg(long)]
    cut_over: bool,
    /// Delete the new Redis, and leave the source as it is
    #[arg(long)]
    abandon: bool,
    /// How long to wait
    #[arg(long, default_value = "30m", value_parser = duration::parse)]
    timeout: Duration,
}

fn address(text: &str) -> Result<(String, Option<u16>), String> {
    let bare = |host: &str| host.trim_matches(['[', ']']).to_owned();
    match text.rsplit_once(':').filter(|(host, _)| !host.contains(':') || host.ends_with(']')) {
        Some((host, port)) => Ok((bare(host), Some(port.parse().map_err(|_| "write HOST or HOST:PORT")?))),
        None => Ok((bare(text), None)),
    }
}

struct Migration<'a> {
    kubernetes: &'a Kubernetes,
    api: Api<Redis>,
    args: &'a Args,
}

/// Runs `migrate`. Returns true once the Redis is in sync, has cut over, or is deleted, as the flags ask.
pub async fn run(kubernetes: &Kubernetes, args: &Args) -> Result<bool> {
    let migration = Migration { kubernetes, api: Api::default_namespaced(kubernetes.client.clone()), args };
    if let Some(source) = &args.from {
        let redis = json!({"apiVersion": API_VERSION, "kind": "Redis", "metadata": {"name": args.name}, "spec": spec(args, source)});
        kubernetes.ask(migration.api.create(&PostParams::default(), &serde_json::from_value(redis)?)).await?;
        say(&format!("redis/{} created", args.name));
    }
    let redis = kubernetes.ask(migration.api.get(&args.name)).await?;
    ensure!(redis.spec.replica_of.is_some(), "{} has no spec.replicaOf; start a migration with --from", args.name);
    if args.abandon {
        migration.abandon(Target::of_redis(redis, &mut Default::default())).await
    } else if args.cut_over {
        migration.cut_over().await
    } else {
        migration.watch(false).await
    }
}

fn spec(args: &Args, (host, port): &(String, Option<u16>)) -> Value {
    let secret =
        args.secret.as_deref().map(|text| text.split_once(':').map_or((text, None), |(name, key)| (name, Some(key))));
    let (name, key) = (secret.map(|(name, _)| name), secret.and_then(|(_, key)| key));
    json!({
        "image": args.image,
        "storage": args.storage.as_ref().map(|size| json!({"size": size})),
        "auth": {"enabled": secret.is_some(), "secretName": name, "key": key},
        "sentinel": {"masterName": args.master_name, "auth": {"enabled": secret.is_some() && !args.open_sentinels}},
        "replicaOf": {"host": host, "port": port, "masterName": args.master_name, "secretName": name, "key": key},
    })
}

fn say(line: &str) {
    terminal::print(&format!("{}\n", plain(line)));
}

/// Describes how far each data pod lags behind the source.
pub fn lags(pod_set: &PodSet) -> String {
    let lag = |pod| arrival::lag(pod).map_or("is not in sync".to_owned(), |lag| format!("lags by {}", bytes(lag)));
    pod_set.of(Component::Redis).map(|pod| format!("{} {}", pod.name, lag(pod))).collect::<Vec<_>>().join(", ")
}

impl Migration<'_> {
    async fn target(&self) -> Result<Target> {
        Ok(Target::of_redis(self.kubernetes.ask(self.api.get(&self.args.name)).await?, &mut Default::default()))
    }

    /// Waits until the Redis is in sync or, with `to_the_end`, has cut over. Returns false if it does not get there.
    async fn watch(&self, to_the_end: bool) -> Result<bool> {
        let (started, mut shown) = (Instant::now(), String::new());
        loop {
            let Target { name, metadata, instance, status } = self.target().await?;
            if instance.arrival.phase.is_none() {
                let notes = status
                    .arrival
                    .clone()
                    .filter(|arrival| arrival.phase == ArrivalPhase::CutOver)
                    .map(|arrival| arrival.notes);
                say(if notes.is_some() {
                    "It has cut over:"
                } else {
                    "It has a master of its own, and follows no source."
                });
                notes.iter().flatten().for_each(|note| say(&format!("  {note}")));
                return Ok(notes.is_some());
            }
            let pod_set = agents::pod_set(self.kubernetes, &name).await?;
            let is_current = status.observed_generation == metadata.generation;
            let own =
                status.problems.iter().find(|each| is_current && each.reason.is_known_only_to_controller()).cloned();
            let Problem { reason, message, next_step } =
                own.unwrap_or_else(|| arrival::problem(&name, &instance, &pod_set));
            if reason == Reason::Following && !to_the_end {
                say(&format!("In sync: {}", lags(&pod_set)));
                if !self.args.cut_over {
                    say(&next_step);
                }
                return Ok(true);
            }
            let is_stuck = reason == Reason::CutoverFailed || reason == Reason::NameTaken;
            if is_stuck || started.elapsed() > self.args.timeout {
                eprintln!(
                    "{}: {}. {}",
                    if is_stuck { "Failed" } else { "Gave up waiting" },
                    plain(&message),
                    plain(&next_step)
                );
                return Ok(false);
            }
            if message != shown && pod_set.master().is_none() {
                say(&message);
                shown = message;
            }
            tokio::time::sleep(POLL).await;
        }
    }

    async fn cut_over(&self) -> Result<bool> {
        if self.kubernetes.controller_problem().await.is_some() {
            eprintln!("No cutover was requested, because no controller is running.");
            return Ok(false);
        }
        let is_asked = self.target().await?.instance.arrival.source.is_none_or(|source| source.cuts_over);
        // Wait until the Redis is in sync. A cutover requested earlier would happen at some later, unexpected time.
        if !is_asked && !self.watch(false).await? {
            return Ok(false);
        }
        let patch = Patch::Merge(json!({"spec": {"replicaOf": {"cutOver": true}}}));
        self.kubernetes.ask(self.api.patch(&self.args.name, &PatchParams::default(), &patch)).await?;
        self.watch(true).await
    }

    async fn abandon(&self, mut target: Target) -> Result<bool> {
        let started = Instant::now();
        loop {
            let arrival = &target.instance.arrival;
            let is_asked = arrival.source.as_ref().is_some_and(|source| source.cuts_over);
            if is_asked || arrival.phase != Some(ArrivalPhase::Following) {
                let name = &target.name;
                eprintln!("Nothing was deleted: a cutover was asked for, so {name} may hold the only current data.");
                return Ok(false);
            }
            if self.delete_if_unchanged(&target).await? {
                break;
            }
            // The change is usually the controller's update of the status, but it could be a request to cut over.
            ensure!(started.elapsed() < self.args.timeout, "nothing was deleted: {} keeps changing", target.name);
            target = self.target().await?;
        }
        let name = &target.name;
        say(&format!("redis/{} deleted. The source is as it was", name.name));
        if target.instance.storage.is_some() {
            say(&format!(
                "Its PVCs stay, until: kubectl -n {} delete pvc -l {}",
                name.namespace,
                selector_text(&name.selector())
            ));
        }
        Ok(true)
    }

    /// Returns false, and deletes nothing, if the Redis has changed since it was read.
    async fn delete_if_unchanged(&self, target: &Target) -> Result<bool> {
        let unchanged = Preconditions { uid: None, resource_version: target.metadata.resource_version.clone() };
        let delete = async {
            match self.api.delete(&self.args.name, &DeleteParams::default().preconditions(unchanged)).await {
                Err(kube::Error::Api(status)) if status.is_conflict() => Ok(false),
                outcome => outcome.map(|_| true),
            }
        };
        self.kubernetes.ask(delete).await
    }
}
