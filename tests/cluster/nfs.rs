//! NFS servers: the real Ganesha in a pod, and libnfs as its client.

mod access;
mod handles;
mod troubles;
mod volumes;

fn expect_error<T>(outcome: anyhow::Result<T>, code: &str) -> anyhow::Result<()> {
    let error = outcome.err().map(|error| format!("{error:#}"));
    anyhow::ensure!(error.as_ref().is_some_and(|error| error.contains(code)), "expected {code}: {error:?}");
    Ok(())
}
