//! The config file and the command of HAProxy. Only numbers from the spec go into it.

use std::net::IpAddr;
use std::path::PathBuf;

use redisop_protocol::names::{HAPROXY_STATS_PORT, READ_PORT, REDIS_PORT};
use redisop_protocol::settings::{HaproxyTuning, LONGEST_TIMEOUT};
use tokio::process::Command;

use crate::network::all_addresses;
use crate::run_dir;

/// The address of each server behind the read port. There is one entry for each pod that an instance can have.
pub type Readers = [Option<IpAddr>; 32];

/// The name of the backend for writes.
pub const BACKEND: &str = "redis";
/// The name of the only server in [`BACKEND`].
pub const SERVER: &str = "master";
/// The name of the backend behind the read port.
pub const READ_BACKEND: &str = "replicas";
const STATS_CONNECTIONS: u32 = 16;

/// Returns the path of the runtime socket of one HAProxy process.
pub fn socket(generation: u32) -> PathBuf {
    run_dir::file(&format!("haproxy-{generation}.sock"))
}

/// All that goes into HAProxy's config file.
pub struct Config<'a> {
    pub tuning: &'a HaproxyTuning,
    pub pod_ip: IpAddr,
    pub generation: u32,
    pub route: Option<IpAddr>,
    pub readers: &'a Readers,
}

impl Config<'_> {
    /// Writes the config file, and returns the command that starts HAProxy.
    pub fn command(&self) -> anyhow::Result<Command> {
        let path = run_dir::file("haproxy.cfg");
        run_dir::write_private(&path, &render(self, all_addresses()?))?;
        let mut command = Command::new("haproxy");
        command.args(["-db", "-f"]).arg(path);
        Ok(command)
    }

    /// As [`Self::command`], but the new process shares the listening sockets of the generation `running`, so that no
    /// waiting connection is lost.
    pub fn command_after(&self, running: u32) -> anyhow::Result<Command> {
        let mut command = self.command()?;
        command.arg("-x").arg(socket(running));
        Ok(command)
    }
}

/// Returns the name of the server at this index of [`Readers`].
pub fn reader(slot: usize) -> String {
    format!("replica-{slot}")
}

fn render(&Config { tuning, pod_ip, generation, route, readers }: &Config<'_>, any: IpAddr) -> String {
    let nowhere = if pod_ip.is_ipv4() { "127.0.0.1" } else { "::1" };
    let server = |name: &str, ip: Option<IpAddr>| match ip {
        Some(ip) => format!("  server {name} {ip}:{REDIS_PORT}\n"),
        None => format!("  server {name} {nowhere}:{REDIS_PORT} disabled\n"),
    };
    let listen = |name: &str, port: u16, backend: &str, servers: String| {
        let connections = tuning.max_connections;
        format!(
            "\
frontend {name}
  bind {any}:{port}
  maxconn {connections}
  backlog 4096
  option clitcpka
  default_backend {backend}

backend {backend}
  balance leastconn
  option srvtcpka
{servers}
"
        )
    };
    let mut proxies = vec![listen("clients", REDIS_PORT, BACKEND, server(SERVER, route))];
    if tuning.read_port.is_some() {
        let servers = readers.iter().enumerate().map(|(slot, ip)| server(&reader(slot), *ip)).collect();
        proxies.push(listen("readers", READ_PORT, READ_BACKEND, servers));
    }
    // - One thread is as many as the master has, and does not spin on locks under a CPU limit.
    // - HAProxy's HTTP client is never used, but would load every system CA at each start, even during a failover.
    // - With retries, HAProxy would keep clients waiting on a dead master for seconds.
    // - Idle connections stay open, so keepalives detect a vanished peer, and the `-fin` timeouts a half-closed one.
    format!(
        "\
global
  maxconn {all_connections}
  nbthread 1
  httpclient.ssl.verify none
  stats socket {socket} mode 600 level admin expose-fd listeners

defaults
  mode tcp
  retries 0
  timeout connect {connect}ms
  timeout client {client}ms
  timeout server {server}ms
  timeout tunnel {tunnel}ms
  timeout client-fin 5s
  timeout server-fin 5s
  clitcpka-idle 60s
  clitcpka-intvl 10s
  clitcpka-cnt 3
  srvtcpka-idle 60s
  srvtcpka-intvl 10s
  srvtcpka-cnt 3

{proxies}frontend stats
  mode http
  bind {any}:{HAPROXY_STATS_PORT}
  maxconn {STATS_CONNECTIONS}
  timeout client 5s
  stats enable
  stats uri /haproxy_stats
",
        all_connections = tuning.max_connections * proxies.len() as u32 + STATS_CONNECTIONS,
        proxies = proxies.concat(),
        socket = socket(generation).display(),
        connect = tuning.connect_timeout.as_millis(),
        client = tuning.client_timeout.as_millis(),
        server = tuning.server_timeout.as_millis(),
        // HAProxy has no way to say "never" here.
        tunnel = tuning.tunnel_timeout.unwrap_or(LONGEST_TIMEOUT).as_millis(),
    )
}
