//! Makes the root directory of a new volume writable for squashed clients.
//!
//! A new file system's root belongs to root and has mode 0755, and by default no client may act as root.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use redisop_protocol::nfs::{Access, Export};
use tracing::info;

/// With the sticky bit, a client cannot rename or remove what others have made, such as a provisioned volume.
const OPEN_TO_ALL: u32 = 0o1777;
const WRITABLE_BY_GROUP_OR_OTHERS: u32 = 0o022;

/// Makes the directory writable for all if it is empty, only root may write to it, and the export squashes some
/// writers.
pub fn open_if_new(export: &Export, root: &Path) -> io::Result<()> {
    let squashes_writers = |access: &Access| access.mode == "ReadWrite" && access.squash != "none";
    let mut accesses = [&export.access].into_iter().chain(export.groups.iter().map(|group| &group.access));
    let metadata = root.metadata()?;
    let only_root_may_write = metadata.uid() == 0 && metadata.mode() & WRITABLE_BY_GROUP_OR_OTHERS == 0;
    if accesses.any(squashes_writers) && only_root_may_write && is_empty(root)? {
        info!(export = export.name, "making the empty export writable for all users");
        fs::set_permissions(root, Permissions::from_mode(OPEN_TO_ALL))?;
    }
    Ok(())
}

fn is_empty(root: &Path) -> io::Result<bool> {
    Ok(fs::read_dir(root)?.all(|entry| entry.is_ok_and(|entry| entry.file_name() == "lost+found")))
}
