//! `cli`: runs the image's own Redis client in the master's pod. The password and the CA never leave that pod.

use std::io::IsTerminal;

use anyhow::Context;
use redisop_api::target::Target;
use redisop_protocol::names::Component;
use redisop_topology::pod_set::PodView;

use crate::agents;
use crate::kubernetes::{self, Kubernetes, Named};

#[derive(clap::Args)]
pub struct Args {
    /// The instance, as NAME, redis/NAME or rediscluster/NAME
    #[arg(value_parser = kubernetes::target_name)]
    name: Named,
    /// Talk to this data pod instead of the master
    #[arg(long, value_parser = kubernetes::pod_name)]
    pod: Option<String>,
    /// Log in as the operator, who may use CONFIG and the rest of @admin, and so can break the instance
    #[arg(long)]
    admin: bool,
    /// One command, or flags of redis-cli after --. Without any, there is a prompt
    #[arg(allow_negative_numbers = true)]
    words: Vec<String>,
}

/// Runs `cli` through `kubectl exec`. Returns true if the client exits successfully.
pub async fn run(kubernetes: &Kubernetes, args: &Args) -> anyhow::Result<bool> {
    let target = kubernetes.database(&args.name).await?;
    let pod = choose(kubernetes, &target, args.pod.as_ref()).await?;
    let has_terminal = std::io::stdin().is_terminal() && std::io::stdout().is_terminal();
    let flags = if has_terminal { &["--stdin", "--tty"][..] } else { &["--stdin"] };
    let mut kubectl = kubernetes.agent_command(&target.name, &pod.name, flags);
    kubectl.arg("client").args(args.admin.then_some("--admin")).arg("--").args(&args.words);
    Ok(kubectl.status().context("cannot run kubectl; put it on the PATH")?.success())
}

async fn choose(kubernetes: &Kubernetes, target: &Target, wanted: Option<&String>) -> anyhow::Result<PodView> {
    let name = &target.name;
    if let Some(wanted) = wanted {
        let found = kubernetes
            .pods(name)
            .await?
            .into_iter()
            .find(|pod| pod.name == *wanted && pod.component == Component::Redis);
        return found.with_context(|| format!("--pod: {wanted} is no data pod of {name}"));
    }
    let master = match agents::pod_set(kubernetes, name).await {
        // In a RedisCluster any master will do, because the client follows redirections.
        Ok(pod_set) => pod_set.groups().find_map(|group| group.master().cloned()),
        Err(_) => kubernetes.pods(name).await?.into_iter().find(|pod| pod.role_label.as_deref() == Some("master")),
    };
    master.with_context(|| format!("{name} has no master; pick a pod with --pod"))
}
