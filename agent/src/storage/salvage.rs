//! The commands by which a user gives up damaged data. Each keeps the files in `/data/redisop-damaged`.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, ensure};
use jiff::Timestamp;
use redisop_protocol::names::REDIS_PORT;
use redisop_protocol::settings::DATA_DIR;
use tokio::io::AsyncWriteExt;

use super::files;
use crate::program::Program;

/// Cuts an append-only file off before its first invalid command.
pub async fn truncate_aof(file: &Path) -> anyhow::Result<()> {
    let length =
        || file.metadata().map(|metadata| metadata.len()).with_context(|| format!("cannot read {}", file.display()));
    let before = length()?;
    let copy = new_directory()?.join(file.file_name().unwrap_or_default());
    std::fs::copy(file, &copy).with_context(|| format!("cannot copy it to {}", copy.display()))?;

    let mut command = Program::find().await?.aof_checker();
    // Discard the checker's output, since it quotes the data.
    let mut checker = command.arg("--fix").arg(file).stdin(Stdio::piped()).stdout(Stdio::null()).spawn()?;
    if let Some(mut confirmation) = checker.stdin.take() {
        // The checker asks for confirmation only if it finds something to cut.
        let _ = confirmation.write_all(b"y\n").await;
    }
    checker.wait().await?;
    let after = length()?;
    ensure!(after < before, "the server's checker finds nothing to cut; restore a backup, or run set-data-aside");
    println!("Kept {after} of {before} bytes. The whole file is in {}", copy.display());
    Ok(())
}

/// Moves every file that a server would start from out of its way.
pub fn set_data_aside() -> anyhow::Result<()> {
    let directory = new_directory()?;
    files::move_data_files(Path::new(DATA_DIR), &directory)?;
    println!("The files are in {}", directory.display());
    Ok(())
}

fn new_directory() -> anyhow::Result<PathBuf> {
    let is_running = std::net::TcpStream::connect(("127.0.0.1", REDIS_PORT)).is_ok();
    ensure!(!is_running, "this pod's server is running, so nothing was changed");
    let directory = Path::new(DATA_DIR).join("redisop-damaged").join(Timestamp::now().as_millisecond().to_string());
    std::fs::create_dir_all(&directory).with_context(|| format!("cannot create {}", directory.display()))?;
    Ok(directory)
}
