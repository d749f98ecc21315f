//! `failover`: hands the master's role to a replica.

use std::io::IsTerminal;
use std::time::Duration;

use anyhow::{Context, ensure};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use redisop_api::duration::DurationText;
use redisop_api::operation::{Failover, Phase, RedisopOperation, RedisopOperationSpec};
use redisop_api::problem::Reason;
use redisop_api::target::Target;
use redisop_protocol::names::{InstanceName, TargetKind};
use redisop_topology::election::History;
use redisop_topology::force;

use crate::kubernetes::{self, Kubernetes, Named};
use crate::operation::{Request, UNCLAIMED, whole_seconds};
use crate::{Format, agents, terminal};

/// How long to wait for a failover once it has started. The controller finishes it within a minute.
const RUN_TIME: Duration = Duration::from_secs(75);

#[derive(clap::Args)]
pub struct Args {
    /// The instance, as NAME or KIND/NAME: redis, rediscluster or statefulset
    #[arg(value_parser = kubernetes::target_name)]
    name: Named,
    /// The pod that is to become the master [default: the replica with the least lag]
    #[arg(long, value_name = "POD", value_parser = kubernetes::pod_name)]
    to: Option<String>,
    /// In a cluster, the shard whose master hands over [default: that of --to]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i32).range(0..))]
    shard: Option<i32>,
    /// While no master takes writes, promote that pod though another may hold newer data. Needs spec.acceptDataLoss
    #[arg(long, requires = "to")]
    force: bool,
    /// Do not ask before forcing
    #[arg(short, long, requires = "force")]
    yes: bool,
    /// Give up if the failover cannot start within this time
    #[arg(long, default_value = "1m", value_parser = whole_seconds)]
    timeout: i32,
}

/// Runs `failover` and waits for the result. Returns true if the failover succeeded.
pub async fn run(kubernetes: &Kubernetes, args: &Args, format: Option<Format>) -> anyhow::Result<bool> {
    let found = kubernetes.select(Some(&args.name), false, None).await?;
    let (name, uid) = found.names().pop().context("nothing has that name")?;
    let (kind, shown) = (name.kind, &name.name);
    ensure!(kind != TargetKind::NfsServer, "{shown} is an NFSServer, and has no master");
    let has_shards = kind == TargetKind::RedisCluster;
    ensure!(args.shard.is_none() || has_shards, "{shown} is a {kind}, and has no shards; leave out --shard");
    let has_choice = !has_shards || args.shard.is_some() || args.to.is_some();
    ensure!(has_choice, "{shown} has a master in each shard; add --shard N or --to POD");
    ensure!(
        !args.force || kind != TargetKind::StatefulSet,
        "the leader of {shown} can only hand over; leave out --force"
    );
    let request = Request { kubernetes, verb: "failover", format };
    if !request.has_controller().await {
        return Ok(false);
    }
    if let Some((pod, target)) = args.to.as_ref().filter(|_| args.force).zip(found.databases.first())
        && !may_force(kubernetes, target, pod, args.yes).await?
    {
        return Ok(false);
    }
    let force = args.force.then_some(true);
    let failover = Failover { to: args.to.clone(), force, shard: args.shard, to_peer_site: None };
    carry_out(&request, (&name, uid), failover, args.timeout).await
}

/// Creates the operation for the resource with this name and uid, and follows it. Returns true if it has succeeded.
pub async fn carry_out(
    request: &Request<'_>,
    (name, uid): (&InstanceName, Option<String>),
    failover: Failover,
    start_within_seconds: i32,
) -> anyhow::Result<bool> {
    let spec = RedisopOperationSpec {
        failover: Some(failover),
        start_within: Some(DurationText(IntOrString::Int(start_within_seconds))),
        ..RedisopOperationSpec::for_target(name.kind, &name.name)
    };
    let mut operation = request.create(name, uid, spec).await?;
    let limit = Duration::from_secs(start_within_seconds.unsigned_abs().into());
    let time_limit =
        |operation: &RedisopOperation| limit + if operation.status.is_some() { RUN_TIME } else { UNCLAIMED };
    request.follow(&mut operation, time_limit).await?;
    if operation.phase().is_final() {
        terminal::print(&Format::document(request.format, &operation)?.unwrap_or_default());
    } else {
        eprintln!("Gave up waiting. The operation can no longer start; `kubectl get rop` shows how it ends.");
    }
    Ok(operation.phase() == Phase::Succeeded)
}

/// Prints what a forced failover may lose, and asks for confirmation at a terminal. Returns true to go ahead.
pub async fn may_force(
    kubernetes: &Kubernetes,
    target: &Target,
    pod: &str,
    is_confirmed: bool,
) -> anyhow::Result<bool> {
    let Target { name, instance, status, .. } = target;
    // Only the controller knows how long there has been no master, and which PVCs exist.
    let history = History { masterless_for: Duration::MAX, ..History::default() };
    let cause = status.problems.iter().find(|problem| problem.reason == Reason::NoMaster);
    let stakes = match agents::pod_set(kubernetes, name).await {
        Ok(pod_set) if !force::is_needed(&pod_set.group_of(pod), &history) => {
            eprintln!("A master takes writes, so it is asked to hand over as usual.");
            return Ok(true);
        }
        Ok(pod_set) => force::at_stake(name, instance, &pod_set, &history, pod),
        Err(error) => vec![format!("whatever {pod} lacks; the pods cannot be compared, since {error:#}")],
    };
    if let Some(cause) = cause {
        eprintln!("The controller says that {}.", terminal::plain(&cause.message));
    }
    if stakes.is_empty() {
        eprintln!("No pod holds more than {pod}.");
    } else {
        eprintln!("If {pod} becomes the master, this may be lost:");
        stakes.iter().for_each(|stake| eprintln!("  - {}", terminal::plain(stake)));
    }
    if !instance.accepts_data_loss {
        eprintln!("No failover was requested: {}", force::NO_CONSENT);
        return Ok(false);
    }
    if is_confirmed || !std::io::stdin().is_terminal() {
        return Ok(true);
    }
    eprint!("Go on? [y/N] ");
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    Ok(["y", "yes"].contains(&answer.trim().to_ascii_lowercase().as_str()))
}
