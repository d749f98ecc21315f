//! One pod on the rig: a host, its volumes, and a container whose first process is the agent.

use std::fs::{self, File};
use std::os::unix::fs::{chown, symlink};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use redisop_protocol::names::AGENT_PATH;
use redisop_protocol::settings::RUN_DIR;

use super::network::{Host, Network};
use super::{lock, state_path};
use crate::nodes::Victim;
use crate::{eventually, sandbox};

const CONTAINER_SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/lab/rig-container");
/// About as long as the lab's kubelets take.
const RESTART_DELAY: Duration = Duration::from_secs(1);
const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// What a pod is made from.
#[derive(Clone)]
pub(super) struct PodSpec {
    pub name: String,
    /// The agent's subcommand, such as `sentinel`.
    pub role: &'static str,
    pub image: String,
    /// The user and group id of the container.
    pub account: u32,
    /// Pairs of a directory of the rig and its path in the container.
    pub volumes: Vec<(PathBuf, String)>,
}

pub struct Pod {
    pub name: String,
    pub host: Host,
    pub(super) spec: PodSpec,
    directory: PathBuf,
    container: Mutex<Container>,
}

enum Container {
    /// The child is `unshare`, whose only child is the agent.
    Running(Child),
    Exited(Instant),
    Stopping(Child),
    Gone,
}

impl Pod {
    pub(super) fn start(spec: PodSpec, host: Host) -> Result<Self> {
        let directory = state_path(format!("pods/{}", host.link));
        lay_out(&directory, &spec)?;
        let pod = Self { name: spec.name.clone(), host, spec, directory, container: Mutex::new(Container::Gone) };
        *lock(&pod.container) = Container::Running(pod.run_container()?);
        Ok(pod)
    }

    fn log_path(&self) -> Result<PathBuf> {
        Ok(sandbox::logs()?.join(format!("{}@{}.log", self.name, self.host.link)))
    }

    /// All that the pod's containers have printed.
    pub fn log(&self) -> Result<String> {
        Ok(String::from_utf8_lossy(&fs::read(self.log_path()?)?).into_owned())
    }

    fn run_container(&self) -> Result<Child> {
        let image = sandbox::tools()?.join("images").join(self.spec.image.replace(['/', ':'], "-"));
        ensure!(image.is_dir(), "tests/lab/stand-ins builds no image {}", self.spec.image);
        let log = File::options().create(true).append(true).open(self.log_path()?)?;
        // A session of its own gets its own share of the processors, as a container's cgroup does.
        let mut command = Command::new("setsid");
        command.arg("nsenter").arg(format!("--net={}", self.host.namespace_path().display()));
        command.args(["unshare", "--pid", "--fork", "--kill-child", "--mount", CONTAINER_SCRIPT]);
        command.arg(image).arg(&self.directory).arg(self.spec.account.to_string()).arg(self.spec.role);
        command.env_clear().env("PATH", PATH);
        command.env("REDISOP_POD_NAME", &self.name).env("REDISOP_POD_IP", self.host.ip.to_string());
        Ok(command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).spawn()?)
    }

    /// Does the kubelet's part: starts the container again a moment after it has exited.
    pub(super) fn restart_if_exited(&self) -> Result<()> {
        let mut container = lock(&self.container);
        if let Container::Running(child) = &mut *container
            && child.try_wait()?.is_some()
        {
            *container = Container::Exited(Instant::now());
        }
        if matches!(*container, Container::Exited(at) if at.elapsed() > RESTART_DELAY) {
            *container = Container::Running(self.run_container()?);
        }
        Ok(())
    }

    /// The agent's process id, which changes when the container restarts.
    pub fn agent_pid(&self) -> Result<Pid> {
        let launcher = match &*lock(&self.container) {
            Container::Running(child) | Container::Stopping(child) => Pid::from_raw(child.id().try_into()?),
            Container::Exited(_) | Container::Gone => anyhow::bail!("{} has no container", self.name),
        };
        children(launcher)?.pop().with_context(|| format!("{} has no agent", self.name))
    }

    /// The most memory that the agent and its server have had resident, added up.
    pub fn peak_kib(&self) -> Result<u64> {
        let peak = |pid: Pid| -> Result<u64> {
            let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
            let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("there is no peak")?;
            Ok(line.trim_end_matches("kB").trim().parse()?)
        };
        let agent = self.agent_pid()?;
        children(agent)?.into_iter().chain([agent]).map(peak).sum()
    }

    /// Sends a signal to the server, or to the server and the agent.
    pub fn signal(&self, signal: Signal, victim: Victim) -> Result<()> {
        let agent = self.agent_pid()?;
        let servers = children(agent)?;
        // The agent comes first, so that it never gets to act on its server's death.
        let targets = match victim {
            Victim::Server => servers,
            Victim::Container => [vec![agent], servers].concat(),
        };
        ensure!(!targets.is_empty(), "{} has no server", self.name);
        for pid in targets {
            match kill(pid, signal) {
                // The server dies with the agent, which is the first process of its namespace.
                Ok(()) | Err(Errno::ESRCH) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// Sends the agent its stop signal. The container is not restarted after that.
    pub(super) fn begin_stopping(&self, signal: Signal) -> Result<()> {
        let agent = self.agent_pid();
        let mut container = lock(&self.container);
        match (std::mem::replace(&mut *container, Container::Gone), agent) {
            (Container::Running(child) | Container::Stopping(child), Ok(agent)) => {
                *container = Container::Stopping(child);
                Ok(kill(agent, signal)?)
            }
            (Container::Running(mut child) | Container::Stopping(mut child), Err(_)) => {
                child.kill()?;
                Ok(child.wait().map(drop)?)
            }
            _ => Ok(()),
        }
    }

    pub(super) fn is_terminating(&self) -> bool {
        matches!(*lock(&self.container), Container::Stopping(_))
    }

    pub(super) fn wait_stopped(&self) -> Result<()> {
        eventually(&format!("{} has stopped", self.name), || {
            let mut container = lock(&self.container);
            if let Container::Stopping(child) = &mut *container {
                child.try_wait()?.context("it still runs")?;
            }
            *container = Container::Gone;
            Ok(())
        })
    }

    /// Runs a script in the container, as `kubectl exec` does, and returns its output.
    pub fn exec(&self, script: &str) -> Result<String> {
        let account = self.spec.account.to_string();
        let mut command = Command::new("nsenter");
        command.args(["--target", &self.agent_pid()?.to_string(), "--all", "--root", "--wd"]);
        command.args(["--setuid", &account, "--setgid", &account, "timeout", "60", "/bin/sh", "-ec", script]);
        // Redis 8 does not start with the host's LANG, since the image has no locales.
        command.env_clear().env("PATH", PATH);
        crate::shell::run(&mut command, "")?.ok()
    }
}

fn children(parent: Pid) -> Result<Vec<Pid>> {
    let mut children = vec![];
    for task in fs::read_dir(format!("/proc/{parent}/task"))? {
        // A thread may end between the listing and the reading.
        let listed = fs::read_to_string(task?.path().join("children")).unwrap_or_default();
        children.extend(listed.split_whitespace().filter_map(|pid| pid.parse().ok()).map(Pid::from_raw));
    }
    Ok(children)
}

/// Writes what `rig-container` needs: a layer with the mount points and the resolver's files, and the list of mounts.
fn lay_out(directory: &Path, spec: &PodSpec) -> Result<()> {
    let (layer, root, run) = (directory.join("layer"), directory.join("root"), directory.join("run"));
    for path in [&layer.join("etc"), &layer.join("proc"), &root, &run] {
        fs::create_dir_all(path)?;
    }
    chown(&run, Some(spec.account), Some(spec.account))?;
    fs::write(layer.join("etc/nsswitch.conf"), "hosts: files\n")?;
    fs::write(layer.join("etc/host.conf"), "multi on\n")?;
    symlink("/dns/hosts", layer.join("etc/hosts"))?;

    let own = [
        (PathBuf::from("/dev"), "/dev".to_owned()),
        (Network::dns_dir(), "/dns".to_owned()),
        (run, RUN_DIR.to_owned()),
        (sandbox::built()?.join("redisop-agent"), AGENT_PATH.to_owned()),
    ];
    let mut fstab = format!("proc {}/proc proc defaults\n", root.display());
    for (source, target) in own.iter().chain(&spec.volumes) {
        let mount_point = layer.join(target.trim_start_matches('/'));
        if source.is_dir() {
            fs::create_dir_all(mount_point)?;
        } else {
            fs::create_dir_all(mount_point.parent().context("a volume cannot be the root")?)?;
            File::create(mount_point)?;
        }
        let source = source.to_string_lossy().replace(' ', "\\040");
        fstab += &format!("{source} {}{target} none bind\n", root.display());
    }
    Ok(fs::write(directory.join("fstab"), fstab)?)
}
