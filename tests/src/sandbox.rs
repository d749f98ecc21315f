//! What `tests/lab/run-test` gives to a test: Linux namespaces of its own, the built programs and a place for logs.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

/// Fails unless this process has its own network, mounts and process ids, so that no test can change the host's.
pub fn require() -> Result<()> {
    ensure!(
        std::env::var_os("REDISOP_SANDBOX").is_some(),
        "this test needs a sandbox; run it with make rig or make api"
    );
    Ok(())
}

/// The directory that holds `redisop-agent` and the other programs of this build.
pub fn built() -> Result<PathBuf> {
    directory("REDISOP_BUILT")
}

/// The directory into which `tests/lab/tools` has unpacked the servers.
pub fn tools() -> Result<PathBuf> {
    directory("LAB_TOOLS")
}

/// The directory with what only `make test-full` installs.
pub fn extra_tools() -> Result<PathBuf> {
    let extra = tools()?.join("extra");
    ensure!(extra.join(".inputs").exists(), "this test needs more tools; run make extra-tools first");
    Ok(extra)
}

/// The directory for this test's logs. It is kept if the test fails.
pub fn logs() -> Result<PathBuf> {
    directory("REDISOP_TEST_LOGS")
}

fn directory(variable: &str) -> Result<PathBuf> {
    std::env::var_os(variable)
        .map(PathBuf::from)
        .with_context(|| format!("{variable} is not set; run this through make"))
}
