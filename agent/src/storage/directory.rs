//! The data directory: the lock on it, the server's files, and the record of how far they reach.
//!
//! An append-only file keeps neither epoch nor offset, so the agent keeps them beside it. The record is stored on
//! users' volumes: every later release must read it.

use std::fs::{File, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use redisop_protocol::report::{DiskReport, Position};
use redisop_protocol::server_config::ServerConfig;
use redisop_protocol::version::cannot_read;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tracing::warn;

use super::damage::DamageTracker;
use super::files::{AOF_DIR, AOF_MANIFEST, RECORD, SINGLE_AOF, SNAPSHOT, WRITER, move_data_files, replace};
use super::{diverged, fetched};

/// The settings that the server last ran with, for when a later value is rejected.
const SETTINGS: &str = "redisop-settings.json";
const SET_ASIDE: &str = "redisop-set-aside";
const LOCK: &str = "redisop.lock";
const WRITE_AGAIN_AFTER: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    #[serde(flatten)]
    position: Position,
    replication_id: String,
}

/// The locked data directory, with a background task that writes its record.
pub struct DataDirectory {
    path: PathBuf,
    wanted: watch::Sender<Option<Record>>,
    attempted: watch::Receiver<Attempt>,
    /// The record from before an election whose server has not loaded its files yet.
    before_start: Option<Record>,
    has_damaged_record: bool,
    pub damage: DamageTracker,
    _lock: File,
}

/// The last write of the record.
#[derive(Clone)]
struct Attempt {
    record: Option<Record>,
    failure: Option<String>,
}

impl DataDirectory {
    /// Locks the directory, and reads its record. Waits while another agent has the lock, as the previous pod's may
    /// after a forced deletion.
    pub async fn open(path: PathBuf) -> anyhow::Result<Self> {
        let lock = File::create(path.join(LOCK)).with_context(|| format!("cannot write to {}", path.display()))?;
        // Any other error means that the file system has no locks.
        while let Err(TryLockError::WouldBlock) = lock.try_lock() {
            warn!("another pod still uses the data directory");
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        let read = std::fs::read(path.join(RECORD)).and_then(|text| Ok(serde_json::from_slice::<Record>(&text)?));
        let damage = read.as_ref().err().filter(|error| error.kind() != ErrorKind::NotFound);
        damage.inspect(|error| warn!(%error, "cannot read {RECORD}"));
        let (has_damaged_record, record) = (damage.is_some(), read.ok());
        let (wanted, to_write) = watch::channel(record.clone());
        let (written, attempted) = watch::channel(Attempt { record, failure: None });
        tokio::spawn(keep_writing(path.clone(), to_write, written));
        let damage = DamageTracker::new(path.clone());
        Ok(Self { path, wanted, attempted, before_start: None, has_damaged_record, damage, _lock: lock })
    }

    /// Returns how far the files reach, or `None` if there are none that a server would start from.
    pub fn position(&self, persists: bool) -> Option<Position> {
        let has_files = self.has_aof() || self.path.join(SNAPSHOT).exists();
        if fetched::read(&self.path).is_some_and(|fetched| !fetched.backup.is_empty()) {
            return Some(Position { exact: true, ..Position::default() });
        }
        (persists && has_files).then(|| self.wanted.borrow().as_ref().map(|record| record.position).unwrap_or_default())
    }

    /// Has the record written in the background, so that a slow disk delays no handover.
    pub fn record(&self, position: Position, replication_id: &str) {
        let record = Some(Record { position, replication_id: replication_id.to_owned() });
        self.wanted.send_if_modified(|wanted| std::mem::replace(wanted, record.clone()) != record);
    }

    /// Waits until the record is on the disk, or has failed to get there.
    pub async fn flush(&mut self) -> anyhow::Result<()> {
        let wanted = self.wanted.borrow().clone();
        let failure = self.attempted.wait_for(|attempt| attempt.record == wanted).await?.failure.clone();
        failure.map_or(Ok(()), |failure| Err(anyhow::anyhow!("cannot write {RECORD}: {failure}")))
    }

    /// Records the epoch that this pod was elected for, so that no copy from an earlier one can outrank its data.
    pub async fn record_election(&mut self, epoch: u64) -> anyhow::Result<()> {
        let before = self.wanted.borrow().clone();
        self.record(Position { epoch, offset: 0, as_master: true, exact: false }, "");
        self.before_start = self.before_start.take().or(before);
        self.flush().await
    }

    /// Takes back the record of an election in which the server has taken no write.
    pub fn undo_election(&mut self) {
        if let Some(Record { position, replication_id }) = self.before_start.take() {
            self.record(position, &replication_id);
        }
    }

    /// Returns the path of a file in the directory.
    pub fn file(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    /// Reads the state of the volume for the pod's report.
    pub fn report(&self) -> DiskReport {
        DiskReport {
            fetched: fetched::read(&self.path).map(Box::new),
            damaged_file: self.damage.damaged_file().map(|file| file.display().to_string()),
            has_damaged_record: self.has_damaged_record && self.wanted.borrow().is_none() && self.file(RECORD).exists(),
            ..diverged::report(&self.path)
        }
    }

    /// Returns true if a backup may be restored here: the directory has no data, or only a backup that was never
    /// served.
    pub fn is_empty(&self, persists: bool) -> bool {
        self.position(persists).is_none() || fetched::read(&self.path).is_some()
    }

    /// Keeps a copy of the files that a server would start from, as the data of the master of this epoch.
    pub fn keep_diverged(&self, epoch: u64) -> anyhow::Result<()> {
        let files: Vec<PathBuf> = if self.path.join(AOF_MANIFEST).exists() {
            std::fs::read_dir(self.path.join(AOF_DIR))?.flatten().map(|entry| entry.path()).collect()
        } else {
            [SINGLE_AOF, SNAPSHOT].iter().map(|name| self.path.join(name)).filter(|path| path.exists()).collect()
        };
        diverged::keep(&self.path, &files, epoch)
    }

    /// Returns the settings that the server last ran with. They are empty if none were saved.
    pub fn last_settings(&self) -> ServerConfig {
        let text = std::fs::read(self.path.join(SETTINGS)).unwrap_or_default();
        serde_json::from_slice(&text).unwrap_or_default()
    }

    /// Saves the settings that the server runs with, for [`Self::last_settings`].
    pub fn keep_settings(&self, settings: &ServerConfig) -> anyhow::Result<()> {
        std::fs::write(self.path.join(SETTINGS), serde_json::to_vec(settings)?)
            .with_context(|| format!("cannot write {SETTINGS}"))
    }

    /// Returns true if the directory holds a complete append-only file.
    pub fn has_aof(&self) -> bool {
        [AOF_MANIFEST, SINGLE_AOF].iter().any(|name| self.path.join(name).exists())
    }

    /// Removes the append-only file, once a snapshot has replaced it. If it stayed, a later start would load it as the
    /// data.
    pub fn drop_aof(&self) -> anyhow::Result<()> {
        if self.path.join(AOF_MANIFEST).exists() {
            std::fs::remove_file(self.path.join(AOF_MANIFEST)).context("cannot remove the append-only file")?;
        }
        // Freeing a large file takes long, and happens when its last handle closes.
        let files = std::fs::read_dir(self.path.join(AOF_DIR)).into_iter().flatten().flatten();
        let files: Vec<PathBuf> = files.map(|entry| entry.path()).collect();
        let handles: Vec<File> = files.iter().filter_map(|path| File::open(path).ok()).collect();
        files.iter().try_for_each(std::fs::remove_file).context("cannot remove the append-only file")?;
        tokio::task::spawn_blocking(move || drop(handles));
        Ok(())
    }

    /// Records which server writes the files. After an upgrade is rolled back, a replica's files are too new for its
    /// server, and are set aside for a full sync.
    pub fn admit(&self, server: &str, is_replica: bool) -> anyhow::Result<()> {
        let writer = std::fs::read_to_string(self.path.join(WRITER)).unwrap_or_default();
        let is_too_new = cannot_read(server, &writer);
        if is_too_new && is_replica {
            warn!("{server} may not read the files of {writer}, so they are set aside until it has synced");
            move_data_files(&self.path, &self.path.join(SET_ASIDE))?;
        }
        if writer != server && (is_replica || !is_too_new) {
            std::fs::write(self.path.join(WRITER), server).with_context(|| format!("cannot write {WRITER}"))?;
        }
        Ok(())
    }

    /// Sets the data aside for a full sync if a file is damaged. Call it only while another pod is the master.
    pub fn set_aside_if_damaged(&self) -> anyhow::Result<()> {
        let Some(file) = self.damage.damaged_file() else { return Ok(()) };
        warn!("{} is damaged, so the data is set aside until the server has synced", file.display());
        move_data_files(&self.path, &self.path.join(SET_ASIDE))
    }

    /// Notes that the server serves: files that were set aside are removed, and a fetched backup is now the pod's own
    /// data.
    pub fn note_serving(&mut self) {
        self.before_start = None;
        let _ = fetched::forget(&self.path);
        let aside = self.path.join(SET_ASIDE);
        if aside.exists() {
            tokio::task::spawn_blocking(move || std::fs::remove_dir_all(aside));
        }
    }

    /// Arranges the files so that the server loads the directory's current data, and nothing else.
    pub async fn prepare(&self, persists: bool, is_append_only: bool) -> anyhow::Result<()> {
        let snapshot = self.path.join(SNAPSHOT);
        let persists = persists || fetched::read(&self.path).is_some();
        if !persists || !self.has_aof() {
            // The server would append to the remains of an append-only file that was never completed.
            self.drop_aof()?;
        }
        if !persists && snapshot.exists() {
            // Without persistence, the snapshot is left from an earlier sync, in a directory that is deleted with the
            // pod.
            std::fs::remove_file(&snapshot).context("cannot remove the snapshot of an earlier sync")?;
        } else if is_append_only && !self.has_aof() && snapshot.exists() {
            // The server would ignore the snapshot, start empty, and overwrite it. A snapshot is a valid AOF.
            let (whole, aof) = (self.path.join("appendonly.new"), self.path.join(SINGLE_AOF));
            let copy = move || {
                std::fs::copy(&snapshot, &whole)?;
                File::open(&whole)?.sync_all()?;
                std::fs::rename(&whole, aof)
            };
            tokio::task::spawn_blocking(copy).await?.context("cannot start the append-only file from the snapshot")?;
        }
        Ok(())
    }
}

async fn keep_writing(
    directory: PathBuf,
    mut wanted: watch::Receiver<Option<Record>>,
    attempted: watch::Sender<Attempt>,
) {
    let mut stored_epoch = attempted.borrow().record.as_ref().map(|record| record.position.epoch);
    loop {
        let wait = if attempted.borrow().failure.is_some() { WRITE_AGAIN_AFTER } else { Duration::MAX };
        if let Ok(Err(_)) = tokio::time::timeout(wait, wanted.changed()).await {
            return;
        }
        let Some(record) = wanted.borrow_and_update().clone() else { continue };
        let (directory, copy) = (directory.clone(), record.clone());
        let store = move || {
            if stored_epoch.is_some_and(|epoch| epoch != copy.position.epoch) {
                sync_appended(&directory);
            }
            write(&directory, &copy)
        };
        let failure = tokio::task::spawn_blocking(store).await.map_err(std::io::Error::other).flatten().err();
        match &failure {
            Some(error) => warn!(%error, "cannot write {RECORD}"),
            None => stored_epoch = Some(record.position.epoch),
        }
        attempted.send_replace(Attempt { record: Some(record), failure: failure.map(|error| error.to_string()) });
    }
}

/// Fsyncs the append-only files before a new epoch is recorded. A copy of a later epoch outranks all earlier ones, so a
/// power cut must not lose the last writes of those epochs.
fn sync_appended(directory: &Path) {
    let files = std::fs::read_dir(directory.join(AOF_DIR)).into_iter().flatten().flatten().map(|entry| entry.path());
    for path in files.filter(|path| path.to_string_lossy().ends_with(".incr.aof")) {
        // A rewrite can remove the file at any moment.
        let _ = File::open(path).and_then(|file| file.sync_data());
    }
}

fn write(directory: &Path, record: &Record) -> std::io::Result<()> {
    replace(&directory.join(RECORD), &serde_json::to_vec(record)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    const STORED: &str = r#"{"epoch":7,"offset":120,"asMaster":true,"exact":true,"replicationId":"abc"}"#;
    const POSITION: Position = Position { epoch: 7, offset: 120, as_master: true, exact: true };

    #[tokio::test]
    async fn the_record_keeps_its_format_and_counts_only_beside_data() {
        let dir = tempfile::tempdir().unwrap();
        let mut directory = DataDirectory::open(dir.path().into()).await.unwrap();
        directory.record(POSITION, "abc");
        directory.flush().await.unwrap();
        drop(directory);
        assert_eq!(std::fs::read_to_string(dir.path().join(RECORD)).unwrap(), STORED);

        let directory = DataDirectory::open(dir.path().into()).await.unwrap();
        assert_eq!(directory.position(true), None);
        std::fs::write(dir.path().join(SNAPSHOT), "data").unwrap();
        assert_eq!((directory.position(true), directory.position(false)), (Some(POSITION), None));
    }

    #[tokio::test]
    async fn an_append_only_file_that_was_never_completed_does_not_hide_the_snapshot() {
        let dir = tempfile::tempdir().unwrap();
        std::fs::create_dir(dir.path().join(AOF_DIR)).unwrap();
        std::fs::write(dir.path().join(AOF_DIR).join("temp-appendonly.aof.incr"), "tail").unwrap();
        std::fs::write(dir.path().join(SNAPSHOT), "data").unwrap();
        DataDirectory::open(dir.path().into()).await.unwrap().prepare(true, true).await.unwrap();
        assert_eq!(std::fs::read_to_string(dir.path().join(SINGLE_AOF)).unwrap(), "data");
    }

    #[tokio::test]
    async fn a_damaged_record_is_reported_until_it_is_replaced() {
        let dir = tempfile::tempdir().unwrap();
        std::fs::write(dir.path().join(RECORD), &STORED[..20]).unwrap();
        let directory = DataDirectory::open(dir.path().into()).await.unwrap();
        assert!(directory.report().has_damaged_record);
        directory.record(POSITION, "abc");
        assert!(!directory.report().has_damaged_record);
    }

    #[tokio::test]
    async fn a_record_that_cannot_be_written_is_an_error_and_is_written_later() {
        let dir = tempfile::tempdir().unwrap();
        let obstacle = dir.path().join(RECORD).with_extension("new");
        std::fs::create_dir(&obstacle).unwrap();
        let mut directory = DataDirectory::open(dir.path().into()).await.unwrap();
        directory.record(POSITION, "abc");
        assert!(directory.flush().await.unwrap_err().to_string().contains("cannot write redisop.json"));
        std::fs::remove_dir(obstacle).unwrap();
        directory.attempted.wait_for(|attempt| attempt.failure.is_none()).await.unwrap();
        assert_eq!(std::fs::read_to_string(dir.path().join(RECORD)).unwrap(), STORED);
    }
}
