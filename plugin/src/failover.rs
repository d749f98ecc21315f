//! `failover`: creates a `RedisopOperation` and follows it.

use std::time::{Duration, Instant};

use kube::api::PostParams;
use kube::{Api, Resource, ResourceExt};
use redisop_api::duration;
use redisop_api::operation::{Failover, Phase, RedisopOperation, RedisopOperationSpec, Target, TargetKind};
use redisop_api::redis::Redis;

use crate::Format;
use crate::cluster::{self, Cluster};
use crate::terminal::{self, Colour, Style, plain};

const POLL: Duration = Duration::from_millis(100);
/// A controller takes an operation up within milliseconds.
const UNCLAIMED: Duration = Duration::from_secs(3);
/// The controller ends a started operation within a minute.
const RUN_TIME: Duration = Duration::from_secs(75);

#[derive(clap::Args)]
pub struct Args {
    /// The Redis, as NAME or redis/NAME
    #[arg(value_parser = cluster::redis_name)]
    name: String,
    /// The pod that is to lead [default: the replica with the least lag]
    #[arg(long, value_name = "POD", value_parser = cluster::pod_name)]
    to: Option<String>,
    /// Give up if the failover cannot start within this time
    #[arg(long, default_value = "1m", value_parser = whole_seconds)]
    timeout: i32,
}

fn whole_seconds(text: &str) -> Result<i32, String> {
    let seconds = duration::parse(text).map_err(|error| error.to_string())?.as_secs();
    i32::try_from(seconds)
        .ok()
        .filter(|seconds| (1..=86_400).contains(seconds))
        .ok_or_else(|| "use 1s to 24h".to_owned())
}

pub async fn run(cluster: &Cluster, args: &Args, format: Option<Format>) -> anyhow::Result<bool> {
    let (redis, controller) = tokio::join!(cluster.redis(&args.name), cluster.controller_problem());
    let redis = redis?;
    if let Some(problem) = controller {
        // An operation that is left waiting would move the master at some later, unexpected time.
        eprintln!("No failover was requested, because no controller is running. See: {}", problem.next_step);
        return Ok(false);
    }
    let api = Api::<RedisopOperation>::default_namespaced(cluster.client.clone());
    let mut operation = cluster.ask(api.create(&PostParams::default(), &request(&redis, args))).await?;
    let mut progress = Progress { is_quiet: Format::document(format, &())?.is_some(), message: None, steps: 0 };
    progress.say(&format!("redisopoperation/{} created", operation.name_any()));

    let (started, limit) = (Instant::now(), Duration::from_secs(args.timeout.unsigned_abs().into()));
    let mut has_hinted = false;
    while !operation.phase().is_final() {
        if operation.status.is_none() && started.elapsed() > UNCLAIMED && !std::mem::replace(&mut has_hinted, true) {
            eprintln!("No controller has taken it up yet. Is one running?");
        }
        if started.elapsed() > limit + if operation.status.is_some() { RUN_TIME } else { UNCLAIMED } {
            eprintln!("Gave up waiting. The operation can no longer start; `kubectl get rop` shows how it ends.");
            return Ok(false);
        }
        tokio::time::sleep(POLL).await;
        operation = cluster.ask(api.get(&operation.name_any())).await?;
        progress.show(&operation);
    }

    let has_succeeded = operation.phase() == Phase::Succeeded;
    let message = plain(operation.status.as_ref().and_then(|status| status.message.as_deref()).unwrap_or_default());
    if let Some(document) = Format::document(format, &operation)? {
        terminal::print(&document);
    } else if has_succeeded {
        terminal::print(&format!("{}: {message}\n", Style::detect().paint(Colour::Green, "Succeeded")));
    } else {
        eprintln!("{:?}: {message}", operation.phase());
    }
    Ok(has_succeeded)
}

fn request(redis: &Redis, args: &Args) -> RedisopOperation {
    let spec = RedisopOperationSpec {
        target: Target { kind: TargetKind::Redis, name: args.name.clone() },
        failover: Some(Failover { to: args.to.clone() }),
        start_within: Some(duration::DurationText(k8s_openapi::apimachinery::pkg::util::intstr::IntOrString::Int(
            args.timeout,
        ))),
    };
    let mut operation = RedisopOperation::new("", spec);
    operation.metadata.name = None;
    operation.metadata.generate_name = Some(format!("{}-failover-", args.name));
    // So that it goes when its target does.
    operation.metadata.owner_references = redis.owner_ref(&()).map(|owner| vec![owner]);
    operation
}

struct Progress {
    is_quiet: bool,
    message: Option<String>,
    steps: usize,
}

impl Progress {
    fn say(&self, line: &str) {
        if !self.is_quiet {
            terminal::print(&format!("{}\n", plain(line)));
        }
    }

    fn show(&mut self, operation: &RedisopOperation) {
        let Some(status) = &operation.status else { return };
        if let Some(message) =
            status.message.as_ref().filter(|_| !status.phase.is_final() && status.message != self.message)
        {
            self.say(message);
        }
        for step in status.steps.iter().skip(self.steps) {
            self.say(&format!("  {:>7.1} ms  {}", step.milliseconds, step.description));
        }
        (self.message, self.steps) = (status.message.clone(), status.steps.len());
    }
}
