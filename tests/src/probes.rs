//! Requests that go on in the background while a test disturbs the server that answers them.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};

use serde_json::json;

use crate::Cleanup;
use crate::space::{self, Space};

/// Runs the steps while each probe is repeated in a thread of its own, and fails if a probe ever does.
pub fn without_a_failure(
    probes: &[&(dyn Fn() -> Result<()> + Sync)],
    steps: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let is_over = AtomicBool::new(false);
    let stream = |probe: &(dyn Fn() -> Result<()> + Sync)| {
        let mut count = 0;
        while !is_over.load(Ordering::Relaxed) {
            probe().with_context(|| format!("a request failed after {count} others"))?;
            count += 1;
            std::thread::sleep(Duration::from_millis(10));
        }
        ensure!(count > 20, "there were only {count} requests");
        Ok(())
    };
    std::thread::scope(|scope| {
        let streams: Vec<_> = probes.iter().map(|probe| scope.spawn(|| stream(*probe))).collect();
        let end = Cleanup(|| {
            is_over.store(true, Ordering::Relaxed);
            Ok(())
        });
        let outcome = steps();
        drop(end);
        streams.into_iter().try_for_each(|stream| stream.join().map_err(|_| anyhow!("a stream panicked"))?).and(outcome)
    })
}

/// Checks that the API server accepts a Redis, and that the webhook has filled in its defaults.
pub fn admit(space: &Space) -> Result<()> {
    ensure!(space.dry_run(&space::redis("cache", json!({})))?.ok()?["spec"]["replicas"] == 3);
    Ok(())
}
