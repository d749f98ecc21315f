//! The config file and the command of a Sentinel.

use std::path::PathBuf;

use redisop_failover::sentinel::agent::options;
use redisop_failover::sentinel::{Start, tuning};
use redisop_failover::voters::voter_id;
use redisop_protocol::internal_passwords::InternalUser;
use redisop_protocol::names::{REDIS_PORT, SENTINEL_PORT};
use redisop_protocol::settings::RUN_DIR;
use tokio::process::Command;

use crate::access_sync::AccessSync;
use crate::acl::{Logins, ServerRole};
use crate::pod::Pod;
use crate::program::{ConfigFile, Program};
use crate::run_dir;
use crate::tls;

fn path() -> PathBuf {
    run_dir::file("sentinel.conf")
}

/// Writes the config file, and returns the command that starts the Sentinel.
pub async fn prepare(pod: &mut Pod, start: &Start, access_sync: &mut AccessSync) -> anyhow::Result<Command> {
    tracing::info!(?start, "starting the Sentinel");
    pod.prepare_start()?;
    let (program, logins) = (Program::find().await?, Logins::of(pod));
    let (mut file, host) =
        (render(pod, start), ServerRole::Sentinel { speaks_of_primaries: program.speaks_of_primaries() });
    tls::listen(pod.tls.as_ref(), SENTINEL_PORT, &mut file)?;
    logins.write_for_sentinel(host, &mut file);
    access_sync.note_start(pod, host);
    run_dir::write_private(&path(), file.text())?;
    let mut command = program.command(&path());
    command.arg("--sentinel");
    Ok(command)
}

/// Returns the Sentinel's current epoch. No command shows it, but the Sentinel rewrites its config file with each
/// change.
pub fn stored_epoch() -> u64 {
    let text = std::fs::read_to_string(path()).unwrap_or_default();
    text.lines().find_map(|line| line.strip_prefix("sentinel current-epoch ")?.parse().ok()).unwrap_or(0)
}

fn render(pod: &Pod, start: &Start) -> ConfigFile {
    let name = pod.settings.sentinel.master_name.as_str();
    let (redis_port, sentinel_port) = (REDIS_PORT.to_string(), SENTINEL_PORT.to_string());
    let (user, password) = (InternalUser::Sentinel.name(), pod.password(InternalUser::Sentinel));
    let [(_, quorum), options @ ..] = options(&tuning(&pod.settings, false));
    let current_epoch = start.current_epoch.to_string();

    let mut file = ConfigFile::default();
    file.line(["dir", RUN_DIR])
        .line(["sentinel", "myid", &voter_id(&pod.settings, &pod.name)])
        .line(["sentinel", "announce-ip", &pod.ip.to_string()])
        .line(["sentinel", "sentinel-user", &user])
        .line(["sentinel", "sentinel-pass", password])
        .line(["sentinel", "monitor", name, &start.master.ip.to_string(), &redis_port, &quorum])
        .line(["sentinel", "auth-user", name, &user])
        .line(["sentinel", "auth-pass", name, password])
        .line(["sentinel", "config-epoch", name, &start.master.epoch.to_string()])
        .line(["sentinel", "leader-epoch", name, &current_epoch])
        .line(["sentinel", "current-epoch", &current_epoch]);
    for (option, value) in &options {
        file.line(["sentinel", option, name, value]);
    }
    for replica in &start.replicas {
        file.line(["sentinel", "known-replica", name, &replica.to_string(), &redis_port]);
    }
    for (id, ip) in &start.peers {
        file.line(["sentinel", "known-sentinel", name, &ip.to_string(), &sentinel_port, id]);
    }
    file
}
