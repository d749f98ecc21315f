//! Runs bulk work on a thread of its own, where it cannot delay the agent's loop and the renewals of the lease.

use anyhow::Context;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::runtime::{Builder, Handle};

/// Starts a thread, and returns the handle by which tasks are spawned on it. The thread ends with the agent.
pub fn start(name: &str) -> anyhow::Result<Handle> {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    std::thread::Builder::new().name(name.to_owned()).spawn(move || runtime.block_on(std::future::pending::<()>()))?;
    Ok(handle)
}

/// Raises the limit on open files as far as it goes, and returns it. Container runtimes start with a soft limit of 1024.
pub fn raise_file_limit() -> anyhow::Result<u64> {
    let (_, hard_limit) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, hard_limit, hard_limit).context("cannot raise the limit on open files")?;
    Ok(hard_limit)
}
