//! The config file and the command of HAProxy. Only numbers from the spec go into it.

use std::net::IpAddr;
use std::path::PathBuf;

use redisop_api::names::{HAPROXY_STATS_PORT, REDIS_PORT};
use redisop_api::redis::HaproxyTuning;
use tokio::process::Command;

use crate::pod;

pub const BACKEND: &str = "redis";
pub const SERVER: &str = "master";
const STATS_CONNECTIONS: u32 = 16;

pub fn socket(generation: u32) -> PathBuf {
    pod::run_file(&format!("haproxy-{generation}.sock"))
}

pub struct Config<'a> {
    pub tuning: &'a HaproxyTuning,
    pub pod_ip: IpAddr,
    pub generation: u32,
    pub route: Option<IpAddr>,
}

impl Config<'_> {
    pub fn command(&self) -> anyhow::Result<Command> {
        let path = pod::run_file("haproxy.cfg");
        pod::write_private(&path, &render(self))?;
        let mut command = Command::new("haproxy");
        command.args(["-db", "-f"]).arg(path);
        Ok(command)
    }

    /// For a process that shares the listening sockets of a running one, so that no waiting connection is lost.
    pub fn command_after(&self, running: u32) -> anyhow::Result<Command> {
        let mut command = self.command()?;
        command.arg("-x").arg(socket(running));
        Ok(command)
    }
}

fn render(&Config { tuning, pod_ip, generation, route }: &Config<'_>) -> String {
    let target = route.map_or_else(|| format!("127.0.0.1:{REDIS_PORT} disabled"), |ip| format!("{ip}:{REDIS_PORT}"));
    let any = if pod_ip.is_ipv4() { "0.0.0.0" } else { "::" };
    let (socket, connections) = (socket(generation), tuning.max_connections);
    let tunnel = tuning.tunnel_timeout.map(|tunnel| format!("  timeout tunnel {}ms\n", tunnel.as_millis()));
    // One thread is as many as the master has, and spins on no lock under a CPU limit.
    // With retries, HAProxy would keep clients waiting on a dead master for seconds.
    format!(
        "\
global
  maxconn {all_connections}
  nbthread 1
  stats socket {socket} mode 600 level admin expose-fd listeners

defaults
  mode tcp
  retries 0
  timeout connect {connect}ms
  timeout client {client}ms
  timeout server {server}ms
{tunnel}
frontend clients
  bind {any}:{REDIS_PORT}
  maxconn {connections}
  backlog 4096
  option clitcpka
  default_backend {BACKEND}

backend {BACKEND}
  option srvtcpka
  server {SERVER} {target}

frontend stats
  mode http
  bind {any}:{HAPROXY_STATS_PORT}
  maxconn {STATS_CONNECTIONS}
  timeout client 5s
  stats enable
  stats uri /haproxy_stats
",
        all_connections = connections + STATS_CONNECTIONS,
        socket = socket.display(),
        connect = tuning.connect_timeout.as_millis(),
        client = tuning.client_timeout.as_millis(),
        server = tuning.server_timeout.as_millis(),
        tunnel = tunnel.unwrap_or_default(),
    )
}
