//! The folders of provisioned volumes. Clients control what is in an export, so nothing here follows a link.

use std::collections::HashMap;
use std::fs::{File, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use nix::fcntl::OFlag;
use redisop_topology::nfs::Folder;
use tokio::process::{Child, Command};

pub struct Folders {
    root: PathBuf,
    /// Each in a process of its own, since a tree can be large, or deep enough to overflow a stack.
    removals: HashMap<Folder, Child>,
}

impl Folders {
    pub fn within(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into(), removals: HashMap::new() }
    }

    fn path(&self, Folder { claim, name }: &Folder) -> anyhow::Result<PathBuf> {
        let is_one_step = |name: &str| !name.contains('/') && !["", ".", ".."].contains(&name);
        ensure!(is_one_step(claim) && is_one_step(name), "{claim:?} and {name:?} must each name one folder");
        ensure!(self.root.join(claim).is_dir(), "the server's pod has not mounted the claim {claim}");
        Ok(self.root.join(claim).join(name))
    }

    /// Every user may write to it, since the pods of its claim may run as any.
    pub fn make(&self, folder: &Folder) -> anyhow::Result<()> {
        let path = self.path(folder)?;
        let make = || {
            std::fs::create_dir(&path)
                .or_else(|error| if error.kind() == ErrorKind::AlreadyExists { Ok(()) } else { Err(error) })?;
            let flags = OFlag::O_NOFOLLOW | OFlag::O_DIRECTORY;
            let made = File::options().read(true).custom_flags(flags.bits()).open(&path)?;
            made.set_permissions(Permissions::from_mode(0o777))?;
            made.sync_all()
        };
        make().with_context(|| format!("cannot make the folder {}", folder.name))
    }

    /// Whether it is gone. If not, its removal is under way.
    pub fn remove(&mut self, folder: &Folder) -> anyhow::Result<bool> {
        let path = self.path(folder)?;
        if let Some(removal) = self.removals.get_mut(folder) {
            let Some(status) = removal.try_wait()? else { return Ok(false) };
            self.removals.remove(folder);
            ensure!(status.success(), "the removal ended with {status}; the server's log says why");
        }
        if path.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
            return Ok(true);
        }
        self.removals.insert(folder.clone(), Command::new("/proc/self/exe").arg("remove").arg(path).spawn()?);
        Ok(false)
    }
}

pub fn remove_tree(path: &Path) -> std::io::Result<()> {
    // This opens each folder relative to its parent, and is safe against a link that appears meanwhile.
    if path.symlink_metadata()?.is_dir() { std::fs::remove_dir_all(path) } else { std::fs::remove_file(path) }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    fn folder(claim: &str, name: &str) -> Folder {
        Folder { claim: claim.into(), name: name.into() }
    }

    #[test]
    fn nothing_outside_the_folder_is_touched() {
        let root = tempfile::tempdir().unwrap();
        let (export, mut folders) = (root.path().join("data"), Folders::within(root.path()));
        std::fs::create_dir_all(export.join("other/precious")).unwrap();
        for (claim, name) in [("data", ".."), ("data", ""), ("data", "."), ("data", "a/../other"), ("..", "data")] {
            assert!(folders.remove(&folder(claim, name)).unwrap_err().to_string().contains("one folder"));
        }
        assert!(folders.remove(&folder("absent", "a")).unwrap_err().to_string().contains("not mounted"));

        folders.make(&folder("data", "ours")).and_then(|()| folders.make(&folder("data", "ours"))).unwrap();
        for link in ["ours/link", "swapped"] {
            symlink(export.join("other"), export.join(link)).unwrap();
        }
        assert!(folders.make(&folder("data", "swapped")).is_err());
        for name in ["ours", "swapped"] {
            remove_tree(&export.join(name)).unwrap();
            assert!(folders.remove(&folder("data", name)).unwrap());
        }
        assert!(export.join("other/precious").exists());
        assert_ne!(export.join("other").metadata().unwrap().permissions().mode() & 0o777, 0o777);
    }
}
