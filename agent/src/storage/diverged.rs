//! The copy of a deposed master's files, and the free space on the volume.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use nix::sys::statvfs::statvfs;
use redisop_protocol::report::DiskReport;
use tracing::info;

const DIVERGED: &str = "redisop-diverged";
const UNFINISHED: &str = "redisop-diverged.new";
/// With less free space, the next rewrite or snapshot fails.
const LEAST_ROOM: u64 = 256 << 10;

/// Returns whether the volume is full, and where the copy is.
pub fn report(directory: &Path) -> DiskReport {
    let diverged_copy = copies(directory).into_iter().max().map(|path| path.display().to_string());
    DiskReport { is_full: room(directory) < LEAST_ROOM, diverged_copy, ..DiskReport::default() }
}

/// Hard-links these files into a directory named after the epoch, which replaces any earlier copy.
pub fn keep(directory: &Path, files: &[PathBuf], epoch: u64) -> anyhow::Result<()> {
    let (kept, unfinished) = (directory.join(DIVERGED).join(format!("epoch-{epoch}")), directory.join(UNFINISHED));
    if kept.exists() {
        return Ok(());
    }
    ensure!(!files.is_empty(), "the server has written no file");
    // A full sync writes a snapshot, and then an append-only file beside it.
    let needed = 2 * files.iter().filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum::<u64>();
    ensure!(room(directory) > needed, "the volume has no room for both the copy and a full sync");

    let _ = std::fs::remove_dir_all(&unfinished);
    for file in files {
        let link = unfinished.join(file.strip_prefix(directory)?);
        std::fs::create_dir_all(link.parent().unwrap_or(&unfinished))?;
        std::fs::hard_link(file, &link).with_context(|| format!("cannot link {}", file.display()))?;
    }
    let earlier = copies(directory);
    std::fs::create_dir_all(directory.join(DIVERGED))?;
    std::fs::rename(unfinished, &kept)?;
    info!(copy = %kept.display(), "kept what the server held as a master");
    tokio::task::spawn_blocking(move || earlier.iter().try_for_each(std::fs::remove_dir_all));
    Ok(())
}

fn copies(directory: &Path) -> Vec<PathBuf> {
    std::fs::read_dir(directory.join(DIVERGED)).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

fn room(directory: &Path) -> u64 {
    // Some network file systems report no size at all.
    let known = statvfs(directory).ok().filter(|disk| disk.blocks() > 0);
    known.map_or(u64::MAX, |disk| disk.blocks_available().saturating_mul(disk.fragment_size()))
}
