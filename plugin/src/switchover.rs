//! `switchover`: makes the standby site the primary, losing no acknowledged write.
//!
//! The primary's master does the work, for an operation at its own site. The plugin only checks both sites beforehand
//! and watches, so it may be killed at any time and run again.

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use redisop_api::operation::Failover;
use redisop_api::redis::AVAILABLE;
use redisop_api::target::Target;
use redisop_protocol::site::SiteRole;
use redisop_topology::pod_set::PodSet;
use redisop_topology::site::Sites;

use crate::kubernetes::{self, ConnectionFlags, Kubernetes, Named};
use crate::operation::{Request, whole_seconds};
use crate::terminal::plain;
use crate::{Format, agents, failover};

/// How long the new primary's controller may take to confirm its master.
const CONFIRM_WITHIN: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Args {
    /// The Redis, which has this name at both sites
    #[arg(value_parser = kubernetes::target_name)]
    name: Named,
    /// The kubeconfig context of the primary
    #[arg(long, value_name = "CONTEXT")]
    from: String,
    /// The kubeconfig context of the standby
    #[arg(long, value_name = "CONTEXT")]
    to: String,
    /// Give up if the switchover cannot start within this time
    #[arg(long, default_value = "1m", value_parser = whole_seconds)]
    timeout: i32,
}

/// One site, as it was when the command started.
struct Site {
    context: String,
    target: Target,
    pod_set: PodSet,
}

impl Site {
    async fn look(kubernetes: &Kubernetes, context: &str, name: &Named) -> anyhow::Result<Self> {
        let look = async {
            let target = kubernetes.database(name).await?;
            let pod_set = agents::pod_set(kubernetes, &target.name).await?;
            anyhow::Ok(Self { context: context.to_owned(), target, pod_set })
        };
        look.await.with_context(|| format!("in the context {context}"))
    }

    fn sites(&self) -> Result<Sites<'_>, String> {
        let recorded_epoch = self.target.status.recorded_epoch();
        Sites::of(&self.target.instance, &self.pod_set, recorded_epoch)
            .ok_or_else(|| format!("{} has no spec.peerSite in {}", self.target.name.name, self.context))
    }

    fn starts_as(&self) -> Option<SiteRole> {
        Some(self.target.instance.peer_site.as_ref()?.starts_as)
    }
}

/// Runs `switchover`. Returns true once the site `--to` takes writes.
pub async fn run(args: &Args, connection: &ConnectionFlags, format: Option<Format>) -> anyhow::Result<bool> {
    ensure!(args.from != args.to, "--from and --to name the same context");
    let old = Kubernetes::connect(connection.in_context(&args.from)?).await?;
    let new = Kubernetes::connect(connection.in_context(&args.to)?).await?;
    let (from, to) =
        tokio::try_join!(Site::look(&old, &args.from, &args.name), Site::look(&new, &args.to, &args.name))?;
    let request = Request { kubernetes: &old, verb: "switchover", format };
    match has_stepped_down(&from, &to) {
        Err(obstacle) => {
            eprintln!("No switchover was requested: {}", plain(&obstacle));
            return Ok(false);
        }
        Ok(true) => request.say(&format!("{} has stepped down already", args.from)),
        Ok(false) => {
            let failover = Failover { to_peer_site: Some(true), ..Failover::default() };
            let resource = (&from.target.name, from.target.metadata.uid.clone());
            let is_done = request.has_controller().await
                && Request { kubernetes: &new, ..request }.has_controller().await
                && failover::carry_out(&request, resource, failover, args.timeout).await?;
            if !is_done {
                return Ok(false);
            }
        }
    }
    let Some(master) = wait_for_master(&new, &args.name).await? else {
        eprintln!("{0} has no master yet. See: kubectl redisop status --context {0}", plain(&args.to));
        return Ok(false);
    };
    request.say(&format!("{} is the primary, and {master} is its master", args.to));
    Ok(true)
}

/// Returns true if `from` has given up its term, and false if it can be asked to. The error says what prevents both.
fn has_stepped_down(from: &Site, to: &Site) -> Result<bool, String> {
    let (old, new) = (from.sites()?, to.sites()?);
    let (old_name, new_name) = (&from.context, &to.context);
    if from.starts_as() == to.starts_as() {
        return Err(format!("{old_name} and {new_name} have the same spec.peerSite.startsAs, so they are no pair"));
    }
    if old.role() == SiteRole::Standby {
        return Ok(true);
    }
    if new.term > old.term {
        return Err(format!("{new_name} has been promoted, and {old_name} has not heard of it; restore the link"));
    }
    let master = from.pod_set.presumed_master().and_then(|pod| pod.data()?.info());
    let master = master.ok_or_else(|| format!("{old_name} has no master; see its status"))?;
    // The master hands over to whichever site its spec names, so make sure that this is the one that the user means.
    match (new.peer_master(), new.trouble()) {
        (Some(followed), _) if followed.replication_id == master.replication_id => Ok(false),
        (_, Some(trouble)) => Err(format!("{new_name} cannot follow {old_name}: {trouble}")),
        _ => Err(format!("{new_name} does not follow the master of {old_name}; check spec.peerSite.address")),
    }
}

/// Returns the site's master once its status has one, which is when its Services lead there.
async fn wait_for_master(kubernetes: &Kubernetes, name: &Named) -> anyhow::Result<Option<String>> {
    let started = Instant::now();
    while started.elapsed() < CONFIRM_WITHIN {
        let status = kubernetes.database(name).await?.status;
        let role = status.redis().and_then(|status| Some(status.site.as_ref()?.role));
        if let Some(master) = status.master().filter(|_| role == Some(SiteRole::Primary) && status.is(AVAILABLE)) {
            return Ok(Some(master.clone()));
        }
        tokio::time::sleep(POLL).await;
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use redisop_topology::fixtures::Scene;

    use super::*;

    fn verdict(change: impl Fn(&mut Scene, &mut Scene)) -> Result<bool, String> {
        let (mut east, mut west) = (Scene::with_peer_site(SiteRole::Primary), Scene::with_peer_site(SiteRole::Standby));
        change(&mut east, &mut west);
        let site = |context: &str, scene: Scene| Site {
            context: context.into(),
            target: scene.target(),
            pod_set: scene.pod_set,
        };
        has_stepped_down(&site("east", east), &site("west", west))
    }

    #[test]
    fn it_asks_only_a_primary_that_the_named_standby_follows() {
        assert_eq!(verdict(|_, _| {}), Ok(false));
        assert_eq!(verdict(|east, _| east.change_sites(|site| site.term = 1)), Ok(true));
        let refusal = |change: fn(&mut Scene, &mut Scene)| verdict(change).unwrap_err();
        assert!(refusal(|east, _| east.info(0).replication_id = "another".into()).contains("west does not follow"));
        assert!(refusal(|_, west| west.change_sites(|site| site.term = 1)).contains("west has been promoted"));
        assert!(refusal(|_, west| *west = Scene::healthy()).contains("no spec.peerSite in west"));
        assert!(refusal(|_, west| *west = Scene::with_peer_site(SiteRole::Primary)).contains("they are no pair"));
    }
}
