//! The pod's end of a backup to a local directory, and of a restore from one. `kubectl exec` carries the bytes.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use redisop_protocol::names::is_plain_word;
use redisop_protocol::settings::DATA_DIR;

use super::snapshot;
use crate::pod::Pod;
use crate::storage::fetched::UPLOAD_DIR;

/// Writes a snapshot to the standard output, and then its size and checksum to the standard error.
pub async fn send(pod: &Pod) -> Result<()> {
    let (mut snapshot, info) = snapshot::take(&pod.token()).await?;
    let mut output = std::io::stdout().lock();
    while let Some(chunk) = snapshot.next().await? {
        output.write_all(&chunk)?;
    }
    output.flush()?;
    eprintln!("{}", serde_json::to_string(&snapshot.finish(info))?);
    Ok(())
}

/// Stores the standard input as a file of an uploaded backup. The restore verifies it later.
pub fn receive(name: &str) -> Result<()> {
    ensure!(is_plain_word(name) && !name.starts_with('.'), "this is not the name of a file");
    let directory = Path::new(DATA_DIR).join(UPLOAD_DIR);
    let store = || {
        std::fs::create_dir_all(&directory)?;
        std::io::copy(&mut std::io::stdin().lock(), &mut std::fs::File::create(directory.join(".part"))?)?;
        std::fs::rename(directory.join(".part"), directory.join(name))
    };
    store().context("cannot write to the data volume")
}
