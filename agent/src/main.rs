//! PID 1 of every pod: runs Redis, Sentinel, HAProxy or Ganesha as its child, and keeps it correctly configured.
//! In a gateway's pod it is the server itself.
//!
//! Each role is one loop. It reads its own server and the reports that [`peer_watcher`] collects, runs the protocols of
//! [`redisop_failover`] on them, and publishes its own report. Start with [`data::run`].
//!
//! An agent only announces a handover or names its successor: the others follow the reports, so a change of master
//! completes even if the agent that began it dies.

mod access_sync;
mod acl;
mod activity;
mod background;
mod bus;
mod cli;
mod cluster;
mod data;
mod gateway;
mod haproxy;
mod history;
mod host;
mod http;
mod lease;
mod local;
mod metrics;
mod modules;
mod network;
mod nfs;
mod orphans;
mod peer_hints;
mod peer_watcher;
mod pod;
mod process;
mod program;
mod publisher;
mod run_dir;
mod sentinel;
mod server_config;
mod site;
mod source;
mod storage;
mod tls;
mod tls_switch;
mod transfer;
mod translation;

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::{Args, Parser, Subcommand};
use redisop_telemetry::logs::LogOptions;

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    #[command(subcommand)]
    role: Role,
    #[command(flatten)]
    logs: LogOptions,
}

#[derive(Subcommand)]
enum Role {
    /// Copies this program to a path that the pod's main container can run.
    Install { path: PathBuf },
    /// Runs a Redis or Valkey server.
    Redis(Identity),
    /// Runs a Sentinel.
    Sentinel(Identity),
    /// Runs HAProxy.
    Haproxy(Identity),
    /// Runs the gateway.
    Gateway(Identity),
    /// Runs NFS-Ganesha.
    Nfs(Identity),
    /// Runs the image's command-line client, logged in to the pod's server.
    Client {
        #[command(flatten)]
        identity: Identity,
        /// Logs in as the operator, who may run every command.
        #[arg(long)]
        admin: bool,
        #[arg(last = true)]
        words: Vec<String>,
    },
    /// Writes a snapshot of the pod's server to the standard output.
    Send(Identity),
    /// Stores the standard input as a file of the backup that is to be restored.
    Receive { name: String },
    /// Cuts a damaged append-only file off at the damage, and keeps a copy of the whole file.
    TruncateAof { file: PathBuf },
    /// Moves the damaged data out of the server's way, so that it starts empty.
    SetDataAside,
    /// Removes a directory with all its content, without following symlinks.
    Remove { path: PathBuf },
}

#[derive(Args)]
struct Identity {
    #[arg(long, env = "REDISOP_POD_NAME")]
    pod_name: String,
    #[arg(long, env = "REDISOP_POD_IP")]
    pod_ip: IpAddr,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let Cli { role, logs } = Cli::parse();
    logs.start();
    if matches!(role, Role::Redis(_) | Role::Sentinel(_) | Role::Haproxy(_) | Role::Nfs(_)) {
        orphans::start_reaping()?;
    }
    let load = |identity: Identity| pod::Pod::load(identity.pod_name, identity.pod_ip);
    match role {
        Role::Install { path } => install(&path),
        Role::Redis(identity) => match load(identity)? {
            pod if pod.settings.instance.kind.is_redis() => data::run(pod).await,
            pod => cluster::run(pod).await,
        },
        Role::Sentinel(identity) => sentinel::run(load(identity)?).await,
        Role::Haproxy(identity) => haproxy::run(load(identity)?).await,
        Role::Gateway(identity) => gateway::run(load(identity)?).await,
        Role::Nfs(identity) => nfs::run(identity.pod_name, identity.pod_ip).await,
        Role::Client { identity, admin, words } => cli::run(&load(identity)?, admin, &words),
        Role::Send(identity) => Box::pin(transfer::pipe::send(&load(identity)?)).await,
        Role::Receive { name } => transfer::pipe::receive(&name),
        Role::TruncateAof { file } => storage::salvage::truncate_aof(&file).await,
        Role::SetDataAside => storage::salvage::set_data_aside(),
        Role::Remove { path } => {
            nfs::directories::remove_tree(&path).with_context(|| format!("cannot remove {}", path.display()))
        }
    }
}

fn install(path: &Path) -> anyhow::Result<()> {
    // Copy and rename: an init container can run again while the earlier copy is executing.
    let fresh = path.with_extension("new");
    std::fs::copy(std::env::current_exe()?, &fresh)
        .and_then(|_| std::fs::rename(&fresh, path))
        .with_context(|| format!("cannot copy the agent to {}", path.display()))
}
