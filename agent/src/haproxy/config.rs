//! The config file and the command of HAProxy. Only numbers from the spec go into it.

use std::net::IpAddr;
use std::path::PathBuf;

use redisop_protocol::names::{HAPROXY_STATS_PORT, READ_PORT, REDIS_PORT};
use redisop_protocol::settings::{HaproxyTuning, LONGEST_TIMEOUT};
use tokio::process::Command;

use crate::pod;

/// Where each of the servers behind the read port leads. There is one for each pod that an instance can have.
pub type Readers = [Option<IpAddr>; 32];

pub const BACKEND: &str = "redis";
pub const SERVER: &str = "master";
pub const READ_BACKEND: &str = "replicas";
const STATS_CONNECTIONS: u32 = 16;

pub fn socket(generation: u32) -> PathBuf {
    pod::run_file(&format!("haproxy-{generation}.sock"))
}

pub struct Config<'a> {
    pub tuning: &'a HaproxyTuning,
    pub pod_ip: IpAddr,
    pub generation: u32,
    pub route: Option<IpAddr>,
    pub readers: &'a Readers,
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

pub fn reader(slot: usize) -> String {
    format!("replica-{slot}")
}

fn render(&Config { tuning, pod_ip, generation, route, readers }: &Config<'_>) -> String {
    let (any, nowhere) = if pod_ip.is_ipv4() { ("0.0.0.0", "127.0.0.1") } else { ("::", "::1") };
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
    // One thread is as many as the master has, and spins on no lock under a CPU limit.
    // Its HTTP client is never used, and would load every CA of the system at each start, which can be in a failover.
    // With retries, HAProxy would keep clients waiting on a dead master for seconds.
    // Idle connections stay, so keepalives find a vanished peer, and the `-fin` timeouts one that has closed its half.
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
