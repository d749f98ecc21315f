//! `restart`: replaces an instance's pods one at a time.

use std::time::Duration;

use kube::ResourceExt;
use redisop_api::duration;
use redisop_api::names::Component;
use redisop_api::operation::{RedisopOperationSpec, Restart, RestartMode};

use crate::cluster::{self, Cluster};
use crate::operation::Request;
use crate::{Format, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// The Redis, as NAME or redis/NAME
    #[arg(value_parser = cluster::redis_name)]
    name: String,
    /// How to restart
    #[arg(long, default_value = "Rolling", value_parser = ["Rolling"], ignore_case = true)]
    mode: String,
    /// Restart only this pod
    #[arg(long, value_parser = cluster::pod_name, conflicts_with = "component")]
    pod: Option<String>,
    /// Restart only the pods of redis, sentinel or haproxy
    #[arg(long, value_parser = component)]
    component: Option<Component>,
    /// Return once the restart is requested
    #[arg(long)]
    no_wait: bool,
    /// Stop waiting after this time. The restart goes on
    #[arg(long, default_value = "30m", value_parser = duration::parse)]
    timeout: Duration,
}

fn component(text: &str) -> Result<Component, &'static str> {
    Component::from_label(&text.to_lowercase()).ok_or("use redis, sentinel or haproxy")
}

pub async fn run(cluster: &Cluster, args: &Args, format: Option<Format>) -> anyhow::Result<bool> {
    let restart = Restart { mode: Some(RestartMode::Rolling), pod: args.pod.clone(), component: args.component };
    let request = Request { cluster, verb: "restart", format };
    let spec = RedisopOperationSpec { restart: Some(restart), ..RedisopOperationSpec::for_redis(&args.name) };
    let Some(operation) = request.create(spec).await? else { return Ok(false) };
    if args.no_wait {
        terminal::print(&Format::document(format, &operation)?.unwrap_or_default());
        return Ok(true);
    }
    let (name, namespace) = (operation.name_any(), cluster.client.default_namespace());
    let outcome =
        request.follow(operation, |_| if args.timeout.is_zero() { Duration::MAX } else { args.timeout }).await?;
    Ok(outcome.unwrap_or_else(|| {
        let cancel =
            format!(r#"kubectl -n {namespace} patch rop {name} --type=merge -p '{{"spec":{{"cancel":true}}}}'"#);
        eprintln!("Gave up waiting. The restart goes on; to stop it: {}", terminal::plain(&cancel));
        false
    }))
}
