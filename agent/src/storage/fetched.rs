//! The mark on a data folder whose snapshot is from a backup, from when it is whole until a server has served it.

use std::fs::File;
use std::path::Path;

use redisop_protocol::transfer::Fetched;

use super::directory::{self, SNAPSHOT};
use crate::storage::identity::NODES_FILE;

/// Where `kubectl redisop restore` leaves a file, and after it the index.
pub const UPLOAD_DIR: &str = "redisop-upload";
const MARK: &str = "redisop-fetched.json";

pub fn read(directory: &Path) -> Option<Fetched> {
    std::fs::read(directory.join(MARK)).ok().map(|text| serde_json::from_slice(&text).unwrap_or_default())
}

/// Moves a checked file into place. Cut short, it leaves a mark of no backup, and so is done again.
pub fn install(directory: &Path, file: &Path, nodes: Option<&str>, fetched: &Fetched) -> anyhow::Result<()> {
    File::open(file)?.sync_all()?;
    directory::replace(&directory.join(MARK), &serde_json::to_vec(&Fetched::default())?)?;
    // A server that could not load an earlier backup has left it as an append-only file.
    directory::clear(directory)?;
    std::fs::rename(file, directory.join(SNAPSHOT))?;
    nodes.map(|text| directory::replace(&directory.join(NODES_FILE), text.as_bytes())).transpose()?;
    Ok(directory::replace(&directory.join(MARK), &serde_json::to_vec(fetched)?)?)
}

pub fn forget(directory: &Path) -> std::io::Result<()> {
    std::fs::remove_file(directory.join(MARK))?;
    let _ = std::fs::remove_dir_all(directory.join(UPLOAD_DIR));
    File::open(directory)?.sync_all()
}
