//! The marker file in a data directory whose snapshot is from a backup. It stays until a server has served that data.

use std::fs::File;
use std::path::Path;

use redisop_protocol::transfer::Fetched;

use super::files::{self, NODES_FILE, SNAPSHOT};

/// Where `kubectl redisop restore` uploads the RDB file, and then the index.
pub const UPLOAD_DIR: &str = "redisop-upload";
const MARK: &str = "redisop-fetched.json";

/// Returns the marker, if there is one. An unreadable marker names no backup.
pub fn read(directory: &Path) -> Option<Fetched> {
    std::fs::read(directory.join(MARK)).ok().map(|text| serde_json::from_slice(&text).unwrap_or_default())
}

/// Moves a verified file into place. If this is interrupted, the marker names no backup, so the fetch is repeated.
pub fn install(directory: &Path, file: &Path, nodes: Option<&str>, fetched: &Fetched) -> anyhow::Result<()> {
    File::open(file)?.sync_all()?;
    files::replace(&directory.join(MARK), &serde_json::to_vec(&Fetched::default())?)?;
    // A server that could not load an earlier backup has left it as an append-only file.
    files::clear(directory)?;
    std::fs::rename(file, directory.join(SNAPSHOT))?;
    nodes.map(|text| files::replace(&directory.join(NODES_FILE), text.as_bytes())).transpose()?;
    Ok(files::replace(&directory.join(MARK), &serde_json::to_vec(fetched)?)?)
}

/// Removes the marker and the uploaded files.
pub fn forget(directory: &Path) -> std::io::Result<()> {
    std::fs::remove_file(directory.join(MARK))?;
    let _ = std::fs::remove_dir_all(directory.join(UPLOAD_DIR));
    File::open(directory)?.sync_all()
}
