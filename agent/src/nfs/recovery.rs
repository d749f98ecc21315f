//! Keeps Ganesha's list of clients through any number of restarts within one grace period.
//!
//! At its start, Ganesha deletes the entries in `v4old` as it reads them, and moves those of `v4recov` there. A client
//! that has not reclaimed its locks by the third start in a row would be forgotten.

use std::fs;
use std::io;
use std::path::Path;

use walkdir::WalkDir;

/// Moves the clients of an unfinished grace period back among the current ones. Call it while Ganesha is not running.
///
/// Ganesha empties `v4old` when a grace period ends, so nobody can have been granted the locks of a client that is
/// there.
pub fn keep_waiting_clients(recovery_root: &Path) -> io::Result<()> {
    let (waiting, current) = (recovery_root.join("v4old"), recovery_root.join("v4recov"));
    if !waiting.exists() {
        return Ok(());
    }
    // Each client is an empty directory.
    for entry in WalkDir::new(&waiting) {
        let entry = entry?;
        if entry.file_type().is_dir() {
            fs::create_dir_all(current.join(entry.path().strip_prefix(&waiting).map_err(io::Error::other)?))?;
        }
    }
    fs::remove_dir_all(waiting)
}
