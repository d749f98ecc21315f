//! `promote`: makes a site the primary without the other. It is a forced failover to the pod that holds the most.

use anyhow::Context;
use redisop_api::operation::Failover;
use redisop_protocol::names::Component;
use redisop_protocol::report::Position;
use redisop_topology::force::PEER_SITE_SERVES;
use redisop_topology::pod_set::{PodSet, PodView};
use redisop_topology::site::Sites;

use crate::kubernetes::{self, Kubernetes, Named};
use crate::operation::{Request, whole_seconds};
use crate::terminal::plain;
use crate::{Format, agents, failover};

#[derive(clap::Args)]
pub struct Args {
    /// The Redis, which needs spec.peerSite and spec.acceptDataLoss
    #[arg(value_parser = kubernetes::target_name)]
    name: Named,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    /// Give up if the promotion cannot start within this time
    #[arg(long, default_value = "1m", value_parser = whole_seconds)]
    timeout: i32,
}

/// Runs `promote`. Returns true if the site has a master in the end.
pub async fn run(kubernetes: &Kubernetes, args: &Args, format: Option<Format>) -> anyhow::Result<bool> {
    let target = kubernetes.database(&args.name).await?;
    let (name, pod_set) = (&target.name, agents::pod_set(kubernetes, &target.name).await?);
    let sites = Sites::of(&target.instance, &pod_set, target.status.recorded_epoch())
        .with_context(|| format!("{} has no other site; for one of its own pods, use failover", name.name))?;
    let request = Request { kubernetes, verb: "promotion", format };
    if let Some(master) = pod_set.presumed_master() {
        request.say(&format!("This site is the primary already, and {} is its master", master.name));
        return Ok(true);
    }
    let chosen = match furthest_pod(&pod_set) {
        _ if sites.peer_master().is_some() => Err(PEER_SITE_SERVES),
        pod => pod.ok_or("no data pod answers; see the status"),
    };
    let pod = match chosen {
        Ok(pod) => &pod.name,
        Err(obstacle) => {
            eprintln!("No promotion was requested: {}", plain(obstacle));
            return Ok(false);
        }
    };
    let failover = Failover { to: Some(pod.clone()), force: Some(true), ..Failover::default() };
    Ok(request.has_controller().await
        && failover::may_force(kubernetes, &target, pod, args.yes).await?
        && failover::carry_out(&request, (name, target.metadata.uid.clone()), failover, args.timeout).await?)
}

fn furthest_pod(pod_set: &PodSet) -> Option<&PodView> {
    let answering = pod_set.of(Component::Redis).filter_map(|pod| Some((pod, pod.data()?)));
    let furthest = answering.max_by_key(|(pod, data)| (Position::reach(data.position), !pod.is_stopping()));
    furthest.map(|(pod, _)| pod)
}
