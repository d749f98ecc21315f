//! The names of the files on a server's volume, and safe ways to replace, move and remove them.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::Context;

/// The agent's record of the epoch and offset that the server's files reach.
pub const RECORD: &str = "redisop.json";
/// The newest server that has run on these files.
pub const WRITER: &str = "redisop-writer";
/// The server's RDB file.
pub const SNAPSHOT: &str = "dump.rdb";
/// The directory of the server's append-only files.
pub const AOF_DIR: &str = "appendonlydir";
/// The server writes the manifest last, so without it the directory holds no complete append-only file.
pub const AOF_MANIFEST: &str = "appendonlydir/appendonly.aof.manifest";
/// The single append-only file of servers before 7.0, which later ones still load.
pub const SINGLE_AOF: &str = "appendonly.aof";
/// The file in which a cluster's server saves its id and its view.
pub const NODES_FILE: &str = "nodes.conf";

/// Moves all that a server would start from into another directory.
pub fn move_data_files(directory: &Path, target: &Path) -> anyhow::Result<()> {
    std::fs::create_dir_all(target)?;
    for name in [SNAPSHOT, SINGLE_AOF, AOF_DIR].into_iter().filter(|name| directory.join(name).exists()) {
        let _ = std::fs::remove_dir_all(target.join(name));
        std::fs::rename(directory.join(name), target.join(name)).with_context(|| format!("cannot set {name} aside"))?;
    }
    Ok(())
}

/// Removes all that a server would start from.
pub fn clear(directory: &Path) -> std::io::Result<()> {
    let files = [AOF_MANIFEST, SINGLE_AOF, SNAPSHOT, RECORD, WRITER].map(|name| directory.join(name));
    files.iter().filter(|file| file.exists()).try_for_each(std::fs::remove_file)
}

/// Replaces a file atomically and durably: a power cut leaves the old content or the new.
pub fn replace(path: &Path, content: &[u8]) -> std::io::Result<()> {
    let fresh = path.with_extension("new");
    let mut file = File::create(&fresh)?;
    file.write_all(content)?;
    file.sync_all()?;
    std::fs::rename(fresh, path)?;
    File::open(path.parent().unwrap_or(path))?.sync_all()
}
