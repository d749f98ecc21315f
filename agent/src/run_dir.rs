//! The files that the agent writes for its server: configs, certificates and sockets. None outlives the pod.

use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use redisop_protocol::settings::RUN_DIR;

/// Returns the path of a file in the pod's in-memory directory.
pub fn file(name: &str) -> PathBuf {
    Path::new(RUN_DIR).join(name)
}

/// Writes a file that only its owner may read.
pub fn write_private(path: &Path, text: &str) -> anyhow::Result<()> {
    let file = std::fs::File::options().write(true).create(true).truncate(true).mode(0o600).open(path);
    file.and_then(|mut file| file.write_all(text.as_bytes()))
        .with_context(|| format!("cannot write {}", path.display()))
}
