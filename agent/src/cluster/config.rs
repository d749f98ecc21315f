//! The config file and the command of a cluster's server.

use std::time::Duration;

use redisop_failover::cluster::Switches;
use redisop_protocol::internal_passwords::InternalUser;
use redisop_protocol::names::{CLUSTER_BUS_PORT, REDIS_PORT};
use redisop_protocol::report::{FENCE_SHUT, SettingsReport};
use redisop_protocol::server_config::{ServerConfig, is_append_only};
use redisop_protocol::settings::DATA_DIR;
use tokio::process::Command;

use super::hostname;
use crate::acl::Logins;
use crate::local::LocalServer;
use crate::pod::Pod;
use crate::program::Program;
use crate::run_dir;
use crate::server_config::{shutdown_timeout, users_part};
use crate::storage::directory::DataDirectory;
use crate::storage::files::NODES_FILE;
use crate::{bus, modules, tls};

const NODE_TIMEOUT: &str = "cluster-node-timeout";

/// Returns the node timeout from the pod's settings.
pub fn node_timeout(pod: &Pod) -> Duration {
    pod.settings.node_timeout.unwrap_or_default()
}

/// Writes the config file, prepares the data directory, and returns the command that starts the server.
pub async fn prepare(
    pod: &Pod,
    shard: u32,
    settings: &ServerConfig,
    directory: &DataDirectory,
    switches: Switches,
    is_replica: bool,
) -> anyhow::Result<Command> {
    tracing::info!(is_replica, "starting the server");
    let (program, replication) = (Program::find().await?, pod.password(InternalUser::Replication));
    let mut file = users_part(settings, &modules::bundled());
    tls::listen(pod.tls.as_ref(), REDIS_PORT, &mut file)?;
    for setting in bus::settings(pod)?.into_iter().chain(hostname::settings(pod)) {
        file.line(setting);
    }
    file.line(["protected-mode", "no"])
        .line(["dir", DATA_DIR])
        .line(["cluster-enabled", "yes"])
        .line(["cluster-port", &CLUSTER_BUS_PORT.to_string()])
        .line(["cluster-config-file", NODES_FILE])
        .line(["cluster-announce-ip", &pod.ip.to_string()])
        .line(["replica-announce-ip", &pod.ip.to_string()])
        .line([NODE_TIMEOUT, &node_timeout(pod).as_millis().to_string()])
        // A pod stays in its shard, and the agent knows better than a timer which replica is fit to become master.
        .line(["cluster-allow-replica-migration", "no"])
        .line(["cluster-replica-validity-factor", "0"])
        .line(["cluster-replica-no-failover", "yes"])
        .line(["min-replicas-to-write", &if switches.is_fenced { FENCE_SHUT } else { 0 }.to_string()])
        .line(shutdown_timeout(pod))
        .line(["masteruser", &switches.master_user(shard)])
        .line(["masterauth", replication]);
    Logins::of(pod).write_for_node(shard, switches.feeds_replicas, &mut file);
    let path = run_dir::file("redis.conf");
    run_dir::write_private(&path, file.text())?;
    directory.admit(&program.version, is_replica)?;
    directory.prepare(pod.settings.persists, is_append_only(settings)).await?;
    let mut command = program.command(&path);
    directory.damage.read_log_of(&mut command)?;
    Ok(command)
}

/// Applies the node timeout while a new revision of the settings is pending. Call it before the tuner, which reports
/// the revision as applied.
pub async fn keep_node_timeout(pod: &Pod, taken: &SettingsReport, server: &mut LocalServer) -> anyhow::Result<()> {
    if taken.revision != pod.settings.revision {
        server.run(&["CONFIG", "SET", NODE_TIMEOUT, &node_timeout(pod).as_millis().to_string()]).await?;
    }
    Ok(())
}
