//! Steering HAProxy through its runtime API.
//!
//! Clients are turned away between two masters. Holding them with `set maxconn frontend 0` deadlocks HAProxy 2.6.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use super::config::{self, BACKEND, SERVER};

const TIMEOUT: Duration = Duration::from_secs(1);

/// Closes every session of the server `name`, points it at `route`, and checks that HAProxy has applied that.
pub async fn steer(generation: u32, backend: &str, name: &str, route: Option<IpAddr>) -> anyhow::Result<()> {
    let server = format!("{backend}/{name}");
    let mut commands = vec![format!("set server {server} state maint"), format!("shutdown sessions server {server}")];
    if let Some(ip) = route {
        commands.extend([format!("set server {server} addr {ip}"), format!("set server {server} state ready")]);
    }
    run_and_confirm(generation, commands, backend, name, route).await
}

/// Checks that the process runs, with this route.
pub async fn confirm(generation: u32, route: Option<IpAddr>) -> anyhow::Result<()> {
    run_and_confirm(generation, vec![], BACKEND, SERVER, route).await
}

async fn run_and_confirm(
    generation: u32,
    mut commands: Vec<String>,
    backend: &str,
    name: &str,
    route: Option<IpAddr>,
) -> anyhow::Result<()> {
    commands.push(format!("show servers state {backend}"));
    let reply = tokio::time::timeout(TIMEOUT, ask(generation, &commands.join("; "))).await.context("no answer")??;
    ensure!(target_in(&reply, name) == Some(route), "HAProxy answered {reply:?}");
    Ok(())
}

async fn ask(generation: u32, line: &str) -> std::io::Result<String> {
    let mut socket = UnixStream::connect(config::socket(generation)).await?;
    socket.write_all(format!("{line}\n").as_bytes()).await?;
    let mut reply = String::new();
    socket.read_to_string(&mut reply).await?;
    Ok(reply)
}

/// Returns the server's address in a `show servers state` table, or `Some(None)` if it is in maintenance.
fn target_in(reply: &str, name: &str) -> Option<Option<IpAddr>> {
    reply.lines().find_map(|line| match line.split(' ').collect::<Vec<_>>()[..] {
        [_, _, _, server, _, "0", ..] if server == name => Some(None),
        [_, _, _, server, address, ..] if server == name => address.parse().ok().map(Some),
        _ => None,
    })
}
