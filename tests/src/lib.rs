//! What the end-to-end tests, the demo and the benchmarks share. They use the cluster that `KUBECONFIG` names,
//! and must run where its pod and Service addresses can be reached.

pub mod chaos;
pub mod cluster;
pub mod guest;
pub mod http;
pub mod instance;
pub mod load;
pub mod nfs;
pub mod nodes;
pub mod operator;
pub mod patroni;
pub mod probes;
pub mod sandbox;
pub mod shell;
pub mod source;
pub mod space;
pub mod store;
pub mod survey;
pub mod tls;
pub mod trial;
pub mod webhook;
pub mod writer;

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

/// Only as the source of a migration.
pub const REDIS_6: &str = "redis:6.2";
pub const REDIS_7: &str = "redis:7.0";
pub const REDIS_8: &str = "redis:8.8";
pub const VALKEY_9: &str = "valkey/valkey:9.1";

/// Generous, since no test measures time: it only ends one that would hang.
const PATIENCE: Duration = Duration::from_secs(150);

/// Repeats the check until it passes.
pub fn eventually<T>(what: &str, mut check: impl FnMut() -> Result<T>) -> Result<T> {
    let started = Instant::now();
    loop {
        match check() {
            Err(_) if started.elapsed() < PATIENCE => std::thread::sleep(Duration::from_millis(200)),
            outcome => return outcome.with_context(|| format!("waited in vain until {what}")),
        }
    }
}

/// Runs something when it goes out of scope, so that a failing test leaves the cluster whole for the others.
pub struct Afterwards<F: FnMut() -> Result<()>>(pub F);

impl<F: FnMut() -> Result<()>> Drop for Afterwards<F> {
    fn drop(&mut self) {
        if let Err(error) = self.0() {
            eprintln!("cannot restore the cluster: {error:#}");
        }
    }
}
