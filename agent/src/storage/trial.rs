//! Tries settings on an empty scratch server, so that one which the server rejects never reaches the real one.
//!
//! The scratch server also shows the effective value of each setting. That is how a removed setting gets its default
//! back.

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use redisop_client::server::Server;
use redisop_protocol::report::Rejection;
use redisop_protocol::server_config::ServerConfig;

use crate::modules;
use crate::program::Program;
use crate::run_dir;
use crate::server_config::users_part;

const TIMEOUT: Duration = Duration::from_secs(8);
const SCRATCH_BUS_PORT: &str = "16381";

/// The result of a trial of settings.
pub struct Vetted {
    /// The settings that a server starts with.
    pub accepted: ServerConfig,
    pub rejected: Vec<Rejection>,
    /// What `CONFIG GET` returns with the accepted settings.
    pub values: HashMap<String, String>,
}

/// The values, or the server's reason for not starting.
type Outcome = Result<HashMap<String, String>, String>;

/// Tries the wanted settings. A rejected one gets the first value in `fallbacks` that works.
pub async fn vet(wanted: ServerConfig, fallbacks: Vec<ServerConfig>, is_cluster: bool) -> anyhow::Result<Vetted> {
    let program = Program::find().await?;
    let names: Vec<&str> =
        wanted.keys().chain(fallbacks.iter().flat_map(ServerConfig::keys)).map(String::as_str).collect();
    let run = async |settings: &ServerConfig| run(&program, settings, &names, is_cluster).await;
    if let Ok(values) = run(&wanted).await? {
        return Ok(Vetted { accepted: wanted, rejected: vec![], values });
    }
    let (mut accepted, mut rejected) = (ServerConfig::new(), vec![]);
    let mut values = run(&accepted).await?.map_err(anyhow::Error::msg)?;
    // Modules first, since they bring settings of their own.
    let (modules, others): (Vec<_>, Vec<_>) = wanted.iter().partition(|(name, _)| *name == "loadmodule");
    for (name, lines) in modules.into_iter().chain(others) {
        let others = fallbacks.iter().filter_map(|fallback| fallback.get(name)).filter(|other| *other != lines);
        for choice in [lines].into_iter().chain(others) {
            accepted.insert(name.clone(), choice.clone());
            match run(&accepted).await? {
                Ok(now) => {
                    values = now;
                    break;
                }
                Err(reason) if choice == lines => rejected.push(Rejection::of_setting(name, &reason)),
                Err(_) => {}
            }
            accepted.remove(name);
        }
    }
    Ok(Vetted { accepted, rejected, values })
}

async fn run(program: &Program, settings: &ServerConfig, names: &[&str], is_cluster: bool) -> anyhow::Result<Outcome> {
    let directory = run_dir::file("trial");
    let _ = std::fs::remove_dir_all(&directory);
    std::fs::create_dir(&directory).context("cannot make a directory for the scratch server")?;
    let [path, socket, log] = ["redis.conf", "redis.sock", "log"].map(|name| directory.join(name));
    let mut file = users_part(settings, &modules::bundled());
    file.line(["port", "0"])
        .line(["dir", &directory.to_string_lossy()])
        .line(["unixsocket", &socket.to_string_lossy()]);
    if is_cluster {
        // RediSearch has some settings only in cluster mode. The bus needs a port, and nobody must reach it.
        file.line(["cluster-enabled", "yes"]).line(["cluster-port", SCRATCH_BUS_PORT]).line(["bind", "127.0.0.1"]);
    }
    run_dir::write_private(&path, file.text())?;

    let output = File::create(&log)?;
    let mut command = program.command(&path);
    let mut child =
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output).kill_on_drop(true).spawn()?;
    let started = Instant::now();
    while started.elapsed() < TIMEOUT {
        if child.try_wait()?.is_some() {
            return Ok(Err(reason_in(&std::fs::read_to_string(&log).unwrap_or_default())));
        }
        if let Some(values) = read_values(&socket, names).await {
            child.kill().await?;
            return Ok(Ok(values));
        }
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    bail!("the scratch server does not answer")
}

async fn read_values(socket: &Path, names: &[&str]) -> Option<HashMap<String, String>> {
    Server::connect_unix(socket, TIMEOUT).await.ok()?.config(names).await.ok()
}

/// Returns why the server has not started. Redis 8 blames a missing module for any setting that it does not know.
fn reason_in(log: &str) -> String {
    let words = last_words(log);
    if words.starts_with("Module Configuration detected") || words.starts_with("Bad directive") {
        return "the server knows no such setting, or it takes another number of values".to_owned();
    }
    words
}

/// Returns the last line of a log, without the process id and the time in front of it.
fn last_words(log: &str) -> String {
    let line = log.lines().rfind(|line| !line.trim().is_empty()).unwrap_or("the server does not start with it");
    line.split_once(" # ").map_or(line, |(_, words)| words).trim().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reason_is_the_same_in_every_run() {
        assert_eq!(
            last_words("at line 2\n>>> 'hz fast'\nargument couldn't be parsed\n\n"),
            "argument couldn't be parsed"
        );
        assert_eq!(last_words("7:M 01 Jan 2027 10:00:00.123 # Can't load module\n"), "Can't load module");
    }
}
