//! The directories of provisioned volumes. Clients control what is in an export, so nothing here follows a symlink.

use std::collections::HashMap;
use std::fs::{File, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use nix::fcntl::OFlag;
use redisop_protocol::nfs::Directory;
use tokio::process::{Child, Command};

/// Creates and removes the directories of provisioned volumes.
pub struct Directories {
    root: PathBuf,
    /// Each removal is its own process, since a tree can be large, or deep enough to overflow a stack.
    removals: HashMap<Directory, Child>,
}

impl Directories {
    /// Returns a manager for the PVCs that are mounted under `root`.
    pub fn within(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into(), removals: HashMap::new() }
    }

    fn path(&self, Directory { claim, name }: &Directory) -> anyhow::Result<PathBuf> {
        let is_one_step = |name: &str| !name.contains('/') && !["", ".", ".."].contains(&name);
        ensure!(is_one_step(claim) && is_one_step(name), "{claim:?} and {name:?} must each name one directory");
        ensure!(self.root.join(claim).is_dir(), "the server's pod has not mounted the PVC {claim}");
        Ok(self.root.join(claim).join(name))
    }

    /// Creates the directory. Every user may write to it, since the pods that mount the volume may run as any.
    pub fn make(&self, directory: &Directory) -> anyhow::Result<()> {
        let path = self.path(directory)?;
        let make = || {
            std::fs::create_dir(&path)
                .or_else(|error| if error.kind() == ErrorKind::AlreadyExists { Ok(()) } else { Err(error) })?;
            let flags = OFlag::O_NOFOLLOW | OFlag::O_DIRECTORY;
            let made = File::options().read(true).custom_flags(flags.bits()).open(&path)?;
            made.set_permissions(Permissions::from_mode(0o777))?;
            made.sync_all()
        };
        make().with_context(|| format!("cannot make the directory {}", directory.name))
    }

    /// Returns true if the directory is gone. Otherwise its removal is now running in the background.
    pub fn remove(&mut self, directory: &Directory) -> anyhow::Result<bool> {
        let path = self.path(directory)?;
        if let Some(removal) = self.removals.get_mut(directory) {
            let Some(status) = removal.try_wait()? else { return Ok(false) };
            self.removals.remove(directory);
            ensure!(status.success(), "the removal ended with {status}; the server's log says why");
        }
        if path.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
            return Ok(true);
        }
        self.removals.insert(directory.clone(), Command::new("/proc/self/exe").arg("remove").arg(path).spawn()?);
        Ok(false)
    }
}

/// Removes a file, or a directory with all its content, without following symlinks.
pub fn remove_tree(path: &Path) -> std::io::Result<()> {
    // `remove_dir_all` opens each directory relative to its parent, so a symlink that appears meanwhile is safe.
    if path.symlink_metadata()?.is_dir() { std::fs::remove_dir_all(path) } else { std::fs::remove_file(path) }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    fn directory(claim: &str, name: &str) -> Directory {
        Directory { claim: claim.into(), name: name.into() }
    }

    #[test]
    fn nothing_outside_the_folder_is_touched() {
        let root = tempfile::tempdir().unwrap();
        let (export, mut directories) = (root.path().join("data"), Directories::within(root.path()));
        std::fs::create_dir_all(export.join("other/precious")).unwrap();
        for (claim, name) in [("data", ".."), ("data", ""), ("data", "."), ("data", "a/../other"), ("..", "data")] {
            assert!(directories.remove(&directory(claim, name)).unwrap_err().to_string().contains("one directory"));
        }
        assert!(directories.remove(&directory("absent", "a")).unwrap_err().to_string().contains("not mounted"));

        directories
            .make(&directory("data", "ours"))
            .and_then(|()| directories.make(&directory("data", "ours")))
            .unwrap();
        for link in ["ours/link", "swapped"] {
            symlink(export.join("other"), export.join(link)).unwrap();
        }
        assert!(directories.make(&directory("data", "swapped")).is_err());
        for name in ["ours", "swapped"] {
            remove_tree(&export.join(name)).unwrap();
            assert!(directories.remove(&directory("data", name)).unwrap());
        }
        assert!(export.join("other/precious").exists());
        assert_ne!(export.join("other").metadata().unwrap().permissions().mode() & 0o777, 0o777);
    }
}
