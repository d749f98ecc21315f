//! `backup` copies the data to the resource's object store or to a local directory. `restore` uploads such a directory.

pub mod local;

use std::path::PathBuf;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use redisop_api::duration::DurationText;
use redisop_api::operation::{Backup, Phase, RedisopOperation, RedisopOperationSpec};

use crate::kubernetes::{self, Kubernetes, Named};
use crate::operation::{Request, whole_seconds};
use crate::{Format, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// The instance, as NAME, redis/NAME or rediscluster/NAME
    #[arg(value_parser = kubernetes::target_name)]
    name: Named,
    /// A new local directory to write the backup to [default: the store in spec.backup]
    #[arg(long, value_name = "DIRECTORY")]
    to: Option<PathBuf>,
    /// Give up if the backup cannot start within this time
    #[arg(long, default_value = "5m", value_parser = whole_seconds, conflicts_with = "to")]
    timeout: i32,
}

/// Runs `backup` and waits for the result. Returns true if the backup succeeded.
pub async fn run(kubernetes: &Kubernetes, args: &Args, format: Option<Format>) -> anyhow::Result<bool> {
    let target = kubernetes.database(&args.name).await?;
    if let Some(directory) = &args.to {
        return local::save(kubernetes, &target, directory, format).await;
    }
    let request = Request { kubernetes, verb: "backup", format };
    if !request.has_controller().await {
        return Ok(false);
    }
    let spec = RedisopOperationSpec {
        backup: Some(Backup {}),
        start_within: Some(DurationText(IntOrString::Int(args.timeout))),
        ..RedisopOperationSpec::for_target(target.name.kind, &target.name.name)
    };
    let mut operation = request.create(&target.name, target.metadata.uid.clone(), spec).await?;
    let limit = Duration::from_secs(args.timeout.unsigned_abs().into());
    // Once the controller has picked up the operation, it enforces its own timeouts, however large the backup is.
    let time_limit = |operation: &RedisopOperation| if operation.status.is_some() { Duration::MAX } else { limit };
    request.follow(&mut operation, time_limit).await?;
    if operation.phase().is_final() {
        terminal::print(&Format::document(format, &operation)?.unwrap_or_default());
    } else {
        eprintln!("Gave up waiting. `kubectl get rop` shows how it ends.");
    }
    Ok(operation.phase() == Phase::Succeeded)
}
