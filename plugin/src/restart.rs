//! `restart`: replaces the pods of one instance, or of many.

mod preview;

use std::io::{BufRead, Write};
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::Node;
use kube::Api;
use kube::ResourceExt;
use kube::api::ListParams;
use redisop_api::duration;
use redisop_api::operation::{Phase, RedisopOperation, RedisopOperationSpec, Restart, RestartMode};
use redisop_protocol::names::{Component, InstanceName, TargetKind};
use redisop_rollout::external::set::name_of;
use redisop_rollout::nodes::Nodes;
use redisop_topology::pod_set::PodSet;

use self::preview::Preview;
use crate::agents;
use crate::kubernetes::{self, Kubernetes, Named, Selection};
use crate::operation::Request;
use crate::{Format, externals, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// The instance, as NAME or KIND/NAME: redis, rediscluster, nfsserver or statefulset
    #[arg(value_parser = kubernetes::target_name, conflicts_with_all = ["all_namespaces", "selector"])]
    #[arg(required_unless_present_any = ["all_namespaces", "selector"])]
    name: Option<Named>,
    /// Restart those of every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Restart those whose labels match, such as team=shop
    #[arg(short = 'l', long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    selector: Option<String>,
    /// Rolling, or FullCluster, which stops every pod before it starts any
    #[arg(long, default_value = "Rolling")]
    mode: RestartMode,
    /// Restart only this pod
    #[arg(long, value_parser = kubernetes::pod_name, conflicts_with_all = ["component", "all_namespaces", "selector"])]
    pod: Option<String>,
    /// Restart only the pods of redis, sentinel, haproxy or gateway. Without it, the gateways keep running
    #[arg(long, value_parser = component)]
    component: Option<Component>,
    /// Do not ask before a full restart
    #[arg(short, long)]
    yes: bool,
    /// Show the steps, and change nothing
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "client", value_name = "MODE")]
    #[arg(value_parser = ["server", "client", "true"], hide_possible_values = true)]
    dry_run: Option<String>,
    /// Return once the restart is requested
    #[arg(long)]
    no_wait: bool,
    /// With -l or -A, how many instances to restart at a time. The controller's limit on rollouts holds too
    #[arg(long, default_value = "1", value_name = "COUNT", conflicts_with = "no_wait")]
    parallel: NonZeroUsize,
    /// Stop waiting for an instance after this time. Its restart goes on
    #[arg(long, default_value = "30m", value_parser = duration::parse)]
    timeout: Duration,
}

fn component(text: &str) -> Result<Component, &'static str> {
    Component::from_label(&text.to_lowercase()).ok_or("use redis, sentinel, haproxy or gateway")
}

/// Runs `restart`. Returns true if every restart succeeded or, with `--no-wait`, was requested.
pub async fn run(kubernetes: &Kubernetes, args: &Args, format: Option<Format>) -> anyhow::Result<bool> {
    let restart = Restart { mode: Some(args.mode), pod: args.pod.clone(), component: args.component };
    anyhow::ensure!(
        !restart.is_full() || (args.pod.is_none() && args.component.is_none()),
        "a full restart takes every pod; leave out --pod and --component, or use --mode Rolling"
    );
    // `-A` and `-l` never select NFS servers or external StatefulSets, because their restarts disrupt clients more.
    let mut found = match &args.name {
        None => kubernetes.list(&TargetKind::DATABASES, args.all_namespaces, args.selector.as_deref()).await?,
        name => kubernetes.select(name.as_ref(), false, None).await?,
    };
    if args.name.is_none() {
        // Such an instance would never finish its restart, and so would hold up all that come after it.
        for idle in found.databases.extract_if(.., |each| each.instance.paused || each.instance.data.count == 0) {
            eprintln!("note: {} is left out, since it is stopped or paused", idle.name);
        }
    }
    let names = found.names();
    if names.is_empty() {
        eprintln!("No Redis found.");
    }
    if args.dry_run.is_some() {
        return show_plans(kubernetes, args, &found, &restart, format).await;
    }
    if restart.is_full() && !args.yes && !is_confirmed(&found)? {
        eprintln!("Nothing was restarted. To go ahead without the question, add --yes");
        return Ok(false);
    }

    let request = Request { kubernetes, verb: "restart", format };
    if !request.has_controller().await {
        return Ok(false);
    }
    let mut operations: Vec<RedisopOperation> = vec![];
    let outcome = restart_in_turn(&request, args, &restart, &names, &mut operations).await;
    if args.name.is_none() && operations.len() < names.len() {
        let left: Vec<String> = names[operations.len()..].iter().map(|(name, _)| name.to_string()).collect();
        eprintln!("Stopped at a restart that has not succeeded. Not restarted: {}", left.join(", "));
    }
    let has_succeeded = outcome?;
    terminal::print(&Format::one_or_list(format, &operations, args.name.is_some())?.unwrap_or_default());
    Ok(has_succeeded)
}

/// Adds an operation for each name to `operations`, until one fails. Returns true if none has.
async fn restart_in_turn(
    request: &Request<'_>,
    args: &Args,
    restart: &Restart,
    names: &[(InstanceName, Option<String>)],
    operations: &mut Vec<RedisopOperation>,
) -> anyhow::Result<bool> {
    for batch in names.chunks(args.parallel.get()) {
        let done = operations.len();
        for (name, uid) in batch {
            let spec = RedisopOperationSpec {
                restart: Some(restart.clone()),
                ..RedisopOperationSpec::for_target(name.kind, &name.name)
            };
            operations.push(request.create(name, uid.clone(), spec).await?);
        }
        if !args.no_wait {
            follow_all(request, args, &mut operations[done..]).await?;
            if operations.iter().any(|operation| operation.phase() != Phase::Succeeded) {
                return Ok(false);
            }
        }
    }
    Ok(true)
}

async fn follow_all(request: &Request<'_>, args: &Args, operations: &mut [RedisopOperation]) -> anyhow::Result<()> {
    let started = Instant::now();
    for operation in operations {
        let (name, namespace) = (operation.name_any(), operation.namespace().unwrap_or_default());
        if args.name.is_none() {
            request.say(&format!("{} {namespace}/{}:", operation.spec.target.kind, operation.spec.target.name));
        }
        let left = if args.timeout.is_zero() { Duration::MAX } else { args.timeout.saturating_sub(started.elapsed()) };
        request.follow(operation, |_| left).await?;
        if !operation.phase().is_final() {
            let cancel =
                format!(r#"kubectl -n {namespace} patch rop {name} --type=merge -p '{{"spec":{{"cancel":true}}}}'"#);
            eprintln!("Gave up waiting. The restart goes on; to stop it: {}", terminal::plain(&cancel));
        }
    }
    Ok(())
}

async fn show_plans(
    kubernetes: &Kubernetes,
    args: &Args,
    found: &Selection,
    restart: &Restart,
    format: Option<Format>,
) -> anyhow::Result<bool> {
    // A user who may not list nodes gets the steps as if no node were retiring.
    let nodes = kubernetes.ask(Api::<Node>::all(kubernetes.client.clone()).list(&ListParams::default())).await;
    let nodes = Nodes::new(nodes.iter().flatten(), None);
    let mut previews = Vec::from_iter(found.servers.iter().map(|server| Preview::of_nfs(server, restart)));
    for set in &found.externals {
        previews.push(Preview::of_external(&externals::look_at(kubernetes, set).await?, &nodes, restart));
    }
    for target in &found.databases {
        let pod_set = match agents::pod_set(kubernetes, &target.name).await {
            Ok(pod_set) => pod_set,
            Err(_) => PodSet::new(kubernetes.pods(&target.name).await?),
        };
        previews.push(Preview::new(target, &pod_set, &nodes, restart));
    }
    terminal::print(
        &Format::one_or_list(format, &previews, args.name.is_some())?
            .unwrap_or_else(|| previews.iter().map(Preview::text).collect()),
    );
    Ok(previews.iter().all(|preview| preview.refusal.is_none()))
}

fn is_confirmed(found: &Selection) -> anyhow::Result<bool> {
    let databases = found.databases.iter().map(|target| (target.name.clone(), target.instance.accepts_data_loss));
    let stopping: Vec<(InstanceName, bool)> =
        databases.chain(found.externals.iter().map(|set| (name_of(set), false))).collect();
    if stopping.is_empty() {
        return Ok(true);
    }
    for (name, may_lose_data) in stopping {
        let warning = if may_lose_data { ", and loses any data that is not saved to a PVC" } else { "" };
        let name = terminal::plain(&format!("{} {name}", name.kind));
        eprintln!("{name} will serve no client until all its pods have stopped and started{warning}.");
    }
    eprint!("Go ahead? [y/N] ");
    std::io::stderr().flush()?;
    let answer = std::io::stdin().lock().lines().next().transpose()?.unwrap_or_default();
    Ok(["y", "yes"].contains(&&*answer.trim().to_lowercase()))
}
