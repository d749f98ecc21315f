//! A program that runs beside the test, and logs into the test's directory of logs.

use std::fs::File;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use redisop_tests::{eventually, sandbox};

/// A child process, which is killed when this is dropped.
pub struct Daemon {
    child: Child,
    log: PathBuf,
}

impl Daemon {
    /// Starts the command, with its output in `NAME.log`.
    pub fn start(name: &str, command: &mut Command) -> Result<Self> {
        let log = sandbox::logs()?.join(format!("{name}.log"));
        let file = File::create(&log)?;
        let child = command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file).spawn();
        Ok(Self { child: child.with_context(|| format!("cannot start {name}"))?, log })
    }

    /// All that the process has written so far.
    pub fn log(&self) -> Result<String> {
        Ok(std::fs::read_to_string(&self.log)?)
    }

    /// Sends a signal to the process.
    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill(Pid::from_raw(self.child.id().try_into()?), signal)?)
    }

    /// Waits until the process has exited.
    pub fn wait(&mut self) -> Result<ExitStatus> {
        eventually("the process exits", || self.child.try_wait()?.context("it still runs"))
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        // It may have exited already.
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
