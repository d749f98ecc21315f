//! The child process, and the signals that tell the agent to stop.

use std::process::{ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::Context;
use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use redisop_protocol::process::Process;
use tokio::process::{Child, Command};
use tokio::signal::unix::{self, SignalKind};

const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// After a run of this length, an exit is not part of a crash loop.
const STEADY: Duration = Duration::from_secs(30);

/// Runs one child at a time, and spaces out the starts of one that keeps failing.
#[derive(Default)]
pub struct Supervisor {
    running: Option<Running>,
    failure: Option<Failure>,
    /// The process group of the last child. A fork that was saving can be stuck on a dead volume.
    last_group: Option<Pid>,
}

struct Running {
    child: Child,
    pid: Pid,
    since: Instant,
}

struct Failure {
    what: String,
    at: Instant,
    backoff: Duration,
}

impl Supervisor {
    /// Returns true from the child's start until [`Self::exited`] has seen its exit.
    pub fn is_running(&self) -> bool {
        self.running.is_some()
    }

    /// Returns why no child can be started at the moment: a recent failure, or a process left over from the last child.
    pub fn start_blocker(&self) -> Option<&str> {
        if self.last_group.is_some_and(has_members) {
            return Some("a process of the last server has not ended; its volume may be stuck");
        }
        let failure = self.failure.as_ref().filter(|failure| failure.at.elapsed() < failure.backoff)?;
        Some(&failure.what)
    }

    /// Prepares the command and starts it, unless there is a [`Self::start_blocker`].
    pub async fn start<T>(&mut self, prepare: impl Future<Output = anyhow::Result<Command>>) -> Process<T> {
        let spawn = |mut command: Command| {
            let child = command.stdin(Stdio::null()).process_group(0).spawn();
            let child = child.with_context(|| format!("cannot run {}", command.as_std().get_program().display()))?;
            let pid = Pid::from_raw(child.id().context("the child has no process id")?.try_into()?);
            anyhow::Ok(Running { child, pid, since: Instant::now() })
        };
        if self.start_blocker().is_none() {
            match prepare.await.and_then(spawn) {
                Ok(running) => (self.running, self.last_group) = (Some(running), None),
                Err(error) => self.note_failure(format!("{error:#}"), Duration::ZERO),
            }
        }
        match &self.failure {
            Some(failure) if !self.is_running() => Process::Waiting { reason: failure.what.clone() },
            _ => Process::Starting,
        }
    }

    /// Sends a signal to the child, if there is one.
    pub fn signal(&self, signal: Signal) {
        if let Some(running) = &self.running {
            let _ = kill(running.pid, signal);
        }
    }

    /// Returns true if the child's main thread is on a CPU or waits for one, and false if it sleeps, is stopped or is
    /// stuck on a disk.
    pub fn is_computing(&self) -> bool {
        let stat = self
            .running
            .as_ref()
            .and_then(|running| std::fs::read_to_string(format!("/proc/{}/stat", running.pid)).ok());
        // The state follows the command's name, which is in parentheses.
        stat.is_some_and(|stat| stat.rsplit_once(") ").is_some_and(|(_, rest)| rest.starts_with('R')))
    }

    /// Returns true if there is no child or it has exited, even before [`Self::exited`] has seen that.
    pub fn has_exited(&mut self) -> bool {
        self.running.as_mut().is_none_or(|running| !matches!(running.child.try_wait(), Ok(None)))
    }

    /// Waits for the child's exit, and returns true if it was a clean one. Never completes while there is no child.
    pub async fn exited(&mut self) -> bool {
        let Some(running) = &mut self.running else { return std::future::pending().await };
        let status = running.child.wait().await;
        let (pid, ran_for) = (running.pid, running.since.elapsed());
        self.running = None;
        // A fork that was saving would go on writing files beside the next server.
        let _ = killpg(pid, Signal::SIGKILL);
        self.last_group = Some(pid).filter(|group| has_members(*group));
        let ending = status.as_ref().map_or_else(ToString::to_string, ExitStatus::to_string);
        self.note_failure(format!("the server ended with {ending}"), ran_for);
        status.is_ok_and(|status| status.success())
    }

    /// Sends `SIGTERM` until the child exits, and returns true if it did so cleanly. A server that cannot save ignores
    /// the signal, which is why it is repeated.
    pub async fn stop(&mut self) -> bool {
        while self.is_running() {
            self.signal(Signal::SIGTERM);
            if let Ok(is_clean) = tokio::time::timeout(Duration::from_secs(1), self.exited()).await {
                return is_clean;
            }
        }
        false
    }

    fn note_failure(&mut self, what: String, ran_for: Duration) {
        tracing::info!("{what}");
        let backoff = match &self.failure {
            Some(last) if ran_for < STEADY => (last.backoff * 2).min(LONGEST_BACKOFF),
            _ => FIRST_BACKOFF,
        };
        self.failure = Some(Failure { what, at: Instant::now(), backoff });
    }
}

/// Reaps the exited processes of a group, as PID 1 must, and returns true if any is left. It never blocks.
fn has_members(group: Pid) -> bool {
    loop {
        match waitpid(Pid::from_raw(-group.as_raw()), Some(WaitPidFlag::WNOHANG)) {
            Ok(WaitStatus::StillAlive) => return true,
            Ok(_) => {}
            Err(_) => return false,
        }
    }
}

/// The signals that tell the agent to stop.
pub struct StopSignals([unix::Signal; 3]);

impl StopSignals {
    /// Installs the signal handlers.
    pub fn listen() -> std::io::Result<Self> {
        // The kubelet sends an image's own stop signal, and HAProxy's is SIGUSR1.
        let kinds = [SignalKind::terminate(), SignalKind::interrupt(), SignalKind::user_defined1()];
        let [terminate, interrupt, user] = kinds.map(unix::signal);
        Ok(Self([terminate?, interrupt?, user?]))
    }

    /// Waits for the next stop signal.
    pub async fn received(&mut self) {
        futures::future::select_all(self.0.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
    }
}
