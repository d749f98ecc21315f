//! Runs the applications of `tests/clients/`, which use real client libraries, and reads their output.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::TempDir;

use crate::{eventually, sandbox};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
/// What a server's error looks like in the output of the libraries, some of which drop its code.
const SERVER_ERRORS: [&str; 11] = [
    "READONLY",
    "read only replica",
    "UNBLOCKED",
    "NOREPLICAS",
    "NOSCRIPT",
    "No matching script",
    "NOPERM",
    "no permissions",
    "No permissions",
    "WRONGPASS",
    "job failed",
];

#[derive(Clone, Copy, Debug)]
pub enum Library {
    RedisPy,
    Ioredis,
    NodeRedis,
    Bullmq,
    Celery,
    Rq,
    Sidekiq,
}

impl Library {
    pub const WITH_CLUSTER_SUPPORT: [Self; 4] = [Self::RedisPy, Self::Ioredis, Self::NodeRedis, Self::Bullmq];
    pub const ALL: [Self; 7] =
        [Self::RedisPy, Self::Ioredis, Self::NodeRedis, Self::Bullmq, Self::Celery, Self::Rq, Self::Sidekiq];

    /// The user in the manual's example that is meant for it. RQ and Sidekiq take no prefix for their keys, and
    /// Celery subscribes to patterns, which an ACL would have to list one by one.
    pub fn example_user(self) -> &'static str {
        if matches!(self, Self::Celery | Self::Rq | Self::Sidekiq) { "jobs" } else { "shop" }
    }

    /// `sources` is a copy of `tests/clients/`, with the packages of Node.js in it.
    fn command(self, sources: &Path, prefix: &str) -> Result<Command> {
        // The shell's arguments are the extra tools and the prefix.
        let line = match self {
            Self::RedisPy => "PYTHONPATH=$1/redis-py exec python3 on_redis_py.py",
            Self::Celery => "PYTHONPATH=$1/celery exec python3 on_celery.py",
            Self::Rq => "PYTHONPATH=$1/rq exec python3 on_rq.py",
            Self::Ioredis => "exec node on_ioredis.js",
            Self::NodeRedis => "exec node on_node_redis.js",
            Self::Bullmq => "exec node on_bullmq.js",
            Self::Sidekiq => {
                r#"SWITCH=/tmp/switch exec unshare --mount sh -ec 'mount --bind . "$0/tmp"; mount --bind /dev "$0/dev"
                   exec chroot "$0" ruby /usr/bin/sidekiq --require /tmp/on_sidekiq.rb --queue "$1"' "$1/sidekiq" "$2""#
            }
        };
        let mut command = Command::new("sh");
        command.args(["-c", line, "sh"]).arg(sandbox::extra_tools()?).arg(prefix).current_dir(sources);
        command.env("PREFIX", prefix).env("SWITCH", sources.join("switch"));
        Ok(command)
    }
}

struct Application {
    name: String,
    process: Child,
    log: PathBuf,
    /// How many lines of the log an earlier phase has checked.
    lines_checked: usize,
}

impl Application {
    fn count(&self, word: &str) -> usize {
        // Two processes of one application can print into the same line.
        fs::read_to_string(&self.log).unwrap_or_default().matches(word).count()
    }
}

impl Drop for Application {
    fn drop(&mut self) {
        let _ = killpg(Pid::from_raw(self.process.id().cast_signed()), Signal::SIGKILL);
        let _ = self.process.wait();
    }
}

/// The running applications. They submit jobs from their start, and end when this is dropped.
pub struct Applications {
    all: Vec<Application>,
    sources: TempDir,
}

impl Applications {
    pub fn new() -> Result<Self> {
        let sources = tempfile::tempdir()?;
        for file in fs::read_dir(format!("{ROOT}/tests/clients"))?.flatten().filter(|entry| entry.path().is_file()) {
            fs::copy(file.path(), sources.path().join(file.file_name()))?;
        }
        let packages = sandbox::extra_tools()?.join("node/node_modules");
        std::os::unix::fs::symlink(packages, sources.path().join("node_modules"))?;
        let applications = Self { all: vec![], sources };
        applications.set_submitting(true).map(|()| applications)
    }

    /// Starts an application on the Service with this suffix.
    pub fn start(
        &mut self,
        library: Library,
        service: &str,
        address: SocketAddr,
        user: &str,
        password: &str,
    ) -> Result<()> {
        let name = format!("{library:?}-{service}-{user}");
        let log = sandbox::logs()?.join(format!("{name}.log"));
        let output = File::options().create(true).append(true).open(&log)?;
        let mut command = library.command(self.sources.path(), &format!("shop:{name}"))?;
        command.env("WAY", if ["sentinel", "cluster", "gateway"].contains(&service) { service } else { "service" });
        command.env("HOST", address.ip().to_string()).env("PORT", address.port().to_string());
        command.env("USERNAME", user).env("PASSWORD", password);
        let process =
            command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output).process_group(0).spawn()?;
        self.all.push(Application { name, process, log, lines_checked: 0 });
        Ok(())
    }

    /// Lets the applications submit jobs, or leaves them idle.
    pub fn set_submitting(&self, is_on: bool) -> Result<()> {
        let switch = self.sources.path().join("switch");
        Ok(if is_on { fs::write(switch, "") } else { fs::remove_file(switch) }?)
    }

    /// Waits until each has finished some more jobs, and fails if one has ended or has newly printed a server's error.
    pub fn expect_no_server_error(&mut self) -> Result<()> {
        self.expect_progress(&SERVER_ERRORS)
    }

    /// As [`Self::expect_no_server_error`], for any error at all.
    pub fn expect_no_error(&mut self) -> Result<()> {
        self.expect_progress(&[&SERVER_ERRORS[..], &["error:", "Error"]].concat())
    }

    fn expect_progress(&mut self, forbidden: &[&str]) -> Result<()> {
        let before = Vec::from_iter(self.all.iter().map(|each| each.count("done")));
        let progress = eventually("each finishes jobs", || {
            let stuck = self.all.iter().zip(&before).filter(|(each, before)| each.count("done") < **before + 3);
            let stuck = Vec::from_iter(stuck.map(|(each, _)| &each.name));
            ensure!(stuck.is_empty(), "these do not: {stuck:?}");
            Ok(())
        });
        let mut failures = Vec::from_iter(progress.err().map(|error| format!("{error:#}")));
        for each in &mut self.all {
            failures.extend(each.process.try_wait()?.map(|status| format!("{} ended: {status}", each.name)));
            let output = fs::read_to_string(&each.log)?;
            let mut fresh = output.lines().skip(each.lines_checked);
            let error = fresh.find(|line| forbidden.iter().any(|phrase| line.contains(phrase)));
            each.lines_checked = output.matches('\n').count();
            failures.extend(error.map(|line| format!("{} printed: {line}", each.name)));
        }
        ensure!(failures.is_empty(), "{failures:#?}");
        Ok(())
    }

    /// Stops the submitting, and waits until as many jobs have come back as were submitted.
    pub fn expect_each_job_done_once(&self) -> Result<()> {
        self.set_submitting(false)?;
        eventually("every job is done", || {
            for each in &self.all {
                let (submitted, done) = (each.count("submitted"), each.count("done"));
                ensure!(submitted == done, "{} has submitted {submitted} and done {done}", each.name);
            }
            Ok(())
        })
    }
}

/// Returns `spec.users` of the example in the manual.
pub fn example_users() -> Result<Value> {
    let page = fs::read_to_string(format!("{ROOT}/docs/security.md"))?;
    let example = page.split("```").find_map(|block| block.strip_prefix("yaml")).context("the page has changed")?;
    Ok(serde_saphyr::from_str::<Value>(example)?["spec"]["users"].take())
}
