//! What the tests, the demo and the benchmarks share. [`rig`] runs pods without Kubernetes, and [`space`] runs them on
//! the cluster that `KUBECONFIG` names. [`Database`] is what the two have in common.

pub mod agents;
pub mod busy;
pub mod chaos;
pub mod cluster;
pub mod database;
pub mod external;
pub mod firewall;
pub mod http;
pub mod instance;
pub mod isolation;
pub mod kernel_client;
pub mod libraries;
pub mod load;
pub mod mixed_load;
pub mod nfs;
pub mod nodes;
pub mod operator;
pub mod outside;
pub mod patroni;
pub mod probes;
pub mod relay;
pub mod rig;
pub mod sample;
pub mod sandbox;
pub mod shell;
pub mod sites;
pub mod source;
pub mod space;
pub mod store;
pub mod tls;
pub mod trial;
pub mod webhook;
pub mod wire;
pub mod writer;

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

pub use self::cluster::Sharded;
pub use self::database::Database;

/// Only as the source of a migration.
pub const REDIS_6: &str = "redis:6.2";
pub const REDIS_7: &str = "redis:7.0";
pub const REDIS_8: &str = "redis:8.8";
pub const VALKEY_9: &str = "valkey/valkey:9.1";

/// Generous, since no test measures time: it only ends one that would hang.
const TIMEOUT: Duration = Duration::from_secs(150);

/// Repeats the check until it passes.
pub fn eventually<T>(what: &str, mut check: impl FnMut() -> Result<T>) -> Result<T> {
    let started = Instant::now();
    loop {
        match check() {
            Err(_) if started.elapsed() < TIMEOUT => {
                // Much is over in a moment, and a long wait must not take the processor from the servers.
                std::thread::sleep(
                    (started.elapsed() / 4).clamp(Duration::from_millis(20), Duration::from_millis(400)),
                );
            }
            outcome => return outcome.with_context(|| format!("waited in vain until {what}")),
        }
    }
}

/// Runs something when it goes out of scope, so that a failing test leaves the cluster whole for the others.
pub struct Cleanup<F: FnMut() -> Result<()>>(pub F);

impl<F: FnMut() -> Result<()>> Drop for Cleanup<F> {
    fn drop(&mut self) {
        if let Err(error) = self.0() {
            eprintln!("cannot restore the cluster: {error:#}");
        }
    }
}

/// Makes a test of a scenario for each server. `make test` runs the first, and `make test-full` all.
/// With a reason as the second argument, the first too is left to `make test-full`.
#[macro_export]
macro_rules! on_each_server {
    ($scenario:ident $(, $reason:literal)?) => {
        mod $scenario {
            #[test]
            $(#[ignore = $reason])?
            fn redis_8() -> anyhow::Result<()> {
                super::$scenario($crate::REDIS_8)
            }

            #[test]
            #[ignore = "a repeat on another server"]
            fn redis_7() -> anyhow::Result<()> {
                super::$scenario($crate::REDIS_7)
            }

            #[test]
            #[ignore = "a repeat on another server"]
            fn valkey_9() -> anyhow::Result<()> {
                super::$scenario($crate::VALKEY_9)
            }
        }
    };
}
