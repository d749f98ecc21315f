//! Applications on real client libraries, through each way in and as each kind of user. `tests/clients/` has them.
//!
//! They need the lab to themselves: the libraries have timeouts of a second, which a busy lab would exceed.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use redisop_tests::instance::Instance;
use redisop_tests::space::Space;
use redisop_tests::{Database, Sharded, eventually, sandbox};
use serde_json::{Value, json};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const IDLE_TIME: Duration = Duration::from_secs(120);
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
enum Library {
    RedisPy,
    Ioredis,
    NodeRedis,
    Bullmq,
    Celery,
    Rq,
    Sidekiq,
}

impl Library {
    const WITH_CLUSTER_SUPPORT: [Self; 4] = [Self::RedisPy, Self::Ioredis, Self::NodeRedis, Self::Bullmq];
    const ALL: [Self; 7] =
        [Self::RedisPy, Self::Ioredis, Self::NodeRedis, Self::Bullmq, Self::Celery, Self::Rq, Self::Sidekiq];

    /// The user in the manual's example that is meant for it. RQ and Sidekiq take no prefix for their keys, and
    /// Celery subscribes to patterns, which an ACL would have to list one by one.
    fn example_user(self) -> &'static str {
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
    fn start(instance: &Instance<'_>, sources: &Path, library: Library, service: &str, user: &str) -> Result<Self> {
        let name = format!("{library:?}-{service}-{user}");
        let log = sandbox::logs()?.join(format!("{name}.log"));
        let (address, output) = (instance.service(service)?, File::create(&log)?);
        let secret = if user == "default" { "cache-auth".to_owned() } else { format!("cache-user-{user}") };
        let mut command = library.command(sources, &format!("shop:{name}"))?;
        command.env("WAY", if ["sentinel", "cluster"].contains(&service) { service } else { "service" });
        command.env("HOST", address.ip().to_string()).env("PORT", address.port().to_string());
        command.env("USERNAME", user).env("PASSWORD", instance.space.secret(&secret, "password")?);
        let process =
            command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output).process_group(0).spawn()?;
        Ok(Self { name, process, log, lines_checked: 0 })
    }

    fn output(&self) -> Result<String> {
        Ok(fs::read_to_string(&self.log)?)
    }

    fn jobs_done(&self) -> Result<usize> {
        Ok(self.output()?.lines().filter(|line| *line == "done").count())
    }
}

impl Drop for Application {
    fn drop(&mut self) {
        let _ = killpg(Pid::from_raw(self.process.id().cast_signed()), Signal::SIGKILL);
        let _ = self.process.wait();
    }
}

/// Waits until each has finished some more jobs, and fails if one has ended or has newly printed any of these phrases.
fn expect_progress(applications: &mut [Application], forbidden: &[&str]) -> Result<()> {
    let before: Vec<usize> = applications.iter().map(Application::jobs_done).collect::<Result<_>>()?;
    let progress = eventually("each finishes jobs", || {
        let is_stuck = |(each, before): &(&Application, &usize)| each.jobs_done().is_ok_and(|now| now < **before + 3);
        let stuck = Vec::from_iter(applications.iter().zip(&before).filter(is_stuck).map(|(each, _)| &each.name));
        ensure!(stuck.is_empty(), "these do not: {stuck:?}");
        Ok(())
    });
    let mut failures = Vec::from_iter(progress.err().map(|error| format!("{error:#}")));
    for application in applications {
        failures.extend(application.process.try_wait()?.map(|status| format!("{} ended: {status}", application.name)));
        let output = application.output()?;
        let error = output
            .lines()
            .skip(application.lines_checked)
            .find(|line| forbidden.iter().any(|phrase| line.contains(phrase)));
        application.lines_checked = output.matches('\n').count();
        failures.extend(error.map(|line| format!("{} printed: {line}", application.name)));
    }
    ensure!(failures.is_empty(), "{failures:#?}");
    Ok(())
}

/// Returns `spec.users` of the example in the manual.
fn example_users() -> Result<Value> {
    let page = fs::read_to_string(format!("{ROOT}/docs/security.md"))?;
    let example = page.split("```").find_map(|block| block.strip_prefix("yaml")).context("the page has changed")?;
    Ok(serde_saphyr::from_str::<Value>(example)?["spec"]["users"].take())
}

fn idle_and_work(instance: &Instance<'_>, libraries: &[Library], services: &[&str], failover: &[&str]) -> Result<()> {
    let sources = tempfile::tempdir()?;
    for file in fs::read_dir(format!("{ROOT}/tests/clients"))?.flatten().filter(|entry| entry.path().is_file()) {
        fs::copy(file.path(), sources.path().join(file.file_name()))?;
    }
    std::os::unix::fs::symlink(sandbox::extra_tools()?.join("node/node_modules"), sources.path().join("node_modules"))?;
    let switch = sources.path().join("switch");
    File::create(&switch)?;
    let mut applications = vec![];
    for service in services {
        // A library does not wait for kube-proxy to learn of a new Service.
        instance.client(service)?;
        for library in libraries {
            for user in ["default", library.example_user()] {
                applications.push(Application::start(instance, sources.path(), *library, service, user)?);
            }
        }
    }
    let any_error = [&SERVER_ERRORS[..], &["error:", "Error"]].concat();
    expect_progress(&mut applications, &SERVER_ERRORS).context("at the start")?;

    fs::remove_file(&switch)?;
    std::thread::sleep(IDLE_TIME);
    File::create(&switch)?;
    expect_progress(&mut applications, &any_error).context("after the idle time")?;
    instance.failover(failover)?.ok()?;
    expect_progress(&mut applications, &SERVER_ERRORS).context("after a failover")?;
    instance.space.kubectl(&["redisop", "restart", "cache"])?.ok()?;
    expect_progress(&mut applications, &SERVER_ERRORS).context("after a restart")
}

#[test]
#[ignore = "it needs the extra tools, and idles for two minutes"]
fn each_library_works_through_a_failover_and_a_restart_of_a_redis() -> Result<()> {
    Space::run("libraries", |space| {
        let instance = space.start("cache", json!({"haproxy": {"enabled": true}, "users": example_users()?}))?;
        idle_and_work(&instance, &Library::ALL, &["haproxy", "master", "sentinel"], &[])
    })
}

#[test]
#[ignore = "it needs the extra tools, and idles for two minutes"]
fn each_library_works_through_a_failover_and_a_restart_of_a_cluster() -> Result<()> {
    Space::run("libraries-cluster", |space| {
        let cluster = space.create_cluster("cache", json!({"users": example_users()?}))?;
        cluster.wait_sound()?;
        idle_and_work(&cluster, &Library::WITH_CLUSTER_SUPPORT, &["cluster"], &["--shard", "0"])
    })
}
