//! A data pod's volume, and its faults.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Context, Result, bail};
use nix::sys::statvfs::statvfs;
use redisop_protocol::settings::DATA_DIR;

use super::{Fault, Pod, script, state_path};

/// A volume takes memory only for what is written to it.
const VOLUME_SIZE: &str = "1g";

/// What happens to a file.
#[derive(Clone, Copy, Debug)]
pub enum Damage {
    /// It loses this many bytes at its end, as in a power cut.
    Truncate(usize),
    /// Every bit of the byte at this offset flips.
    FlipByte(usize),
    /// The 4 KiB in its middle are overwritten, as by a bad block.
    BadBlock,
    /// It is left empty.
    Empty,
}

/// Mounts an empty file system that belongs to this account.
pub(super) fn new_volume(account: u32) -> Result<PathBuf> {
    let path = new_path();
    let options = format!("size={VOLUME_SIZE},uid={account},gid={account}");
    script(&format!("mount --mkdir -t tmpfs -o {options} volume {}", path.display())).map(|()| path)
}

fn new_path() -> PathBuf {
    static VOLUMES: AtomicU32 = AtomicU32::new(0);
    state_path(format!("volume{}", VOLUMES.fetch_add(1, Ordering::Relaxed)))
}

impl Pod {
    /// The directory that the pod sees as `/data`.
    pub fn volume(&self) -> Result<&Path> {
        let data = self.spec.volumes.iter().find(|(_, target)| target == DATA_DIR);
        Ok(&data.with_context(|| format!("{} has no data volume", self.name))?.0)
    }

    /// Leaves no free block on the pod's volume.
    pub fn fill_disk(&self) -> Result<Fault<'_>> {
        let volume = self.volume()?;
        let resize = move |size: &str| script(&format!("mount -o remount,size={size} {}", volume.display()));
        // The volume shrinks first, so that the filler is small.
        let usage = statvfs(volume)?;
        resize(&((usage.blocks() - usage.blocks_free()) * usage.fragment_size() + (4 << 20)).to_string())?;
        let filler = volume.join("filler");
        match io::copy(&mut io::repeat(0), &mut File::create(&filler)?) {
            Err(error) if error.kind() == ErrorKind::StorageFull => {}
            outcome => bail!("the volume did not fill up: {outcome:?}"),
        }
        Ok(Fault::ended_by(move || {
            fs::remove_file(filler)?;
            resize(VOLUME_SIZE)
        }))
    }

    /// Damages a file, given by its path within the pod's volume.
    pub fn damage_file(&self, file: &str, damage: Damage) -> Result<()> {
        let path = self.volume()?.join(file);
        let mut bytes = fs::read(&path).with_context(|| format!("{} has no file {file}", self.name))?;
        match damage {
            Damage::Truncate(lost) => bytes.truncate(bytes.len().checked_sub(lost).context("the file is too short")?),
            Damage::FlipByte(offset) => *bytes.get_mut(offset).context("the file is too short")? ^= 0xff,
            Damage::BadBlock => {
                let middle = bytes.len() / 2;
                bytes.get_mut(middle..middle + 4096).context("the file is too short")?.fill(b'?');
            }
            Damage::Empty => bytes.clear(),
        }
        Ok(fs::write(path, bytes)?)
    }

    /// Returns the path within the volume of the append-only file with this ending, such as `.incr.aof`.
    pub fn aof(&self, ending: &str) -> Result<String> {
        let names = fs::read_dir(self.volume()?.join("appendonlydir"))?
            .flatten()
            .filter_map(|entry| entry.file_name().into_string().ok());
        let name = names.filter(|name| name.starts_with("appendonly") && name.ends_with(ending)).max();
        Ok(format!("appendonlydir/{}", name.with_context(|| format!("{} has no *{ending}", self.name))?))
    }

    /// Copies the pod's volume, for [`Self::restore_volume`]. Freeze the pod first.
    pub fn snapshot_volume(&self) -> Result<PathBuf> {
        let snapshot = new_path();
        script(&format!("cp -a {} {}", self.volume()?.display(), snapshot.display())).map(|()| snapshot)
    }

    /// Puts an earlier state of the volume back. Freeze the pod first, and kill it afterwards.
    pub fn restore_volume(&self, snapshot: &Path) -> Result<()> {
        script(&format!("find {0} -mindepth 1 -delete; cp -a {1}/. {0}", self.volume()?.display(), snapshot.display()))
    }
}
