//! Finds out from a server's log which of its files keeps it from starting. Its exit status does not tell.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use tokio::process::Command;

use super::files::{AOF_DIR, AOF_MANIFEST, SINGLE_AOF, SNAPSHOT};

const RDB_ERROR: &str = "Internal error in RDB reading";
/// What Redis 7.0 to 8.8 and Valkey log before they exit for a file that they cannot load.
const FATAL: [&str; 10] = [
    "Bad file format reading the append only file",
    "Unexpected end of file reading the append only file",
    "Unrecoverable error reading the append only file",
    "' reading the append only file",
    "the truncated file is not the last file",
    "FATAL AOF MANIFEST FILE ERROR",
    "The AOF file ",
    "AOF loading aborted",
    "Fatal error loading the DB",
    RDB_ERROR,
];
/// What they log before a [`FATAL`] line if the file is intact, but needs a newer server or a module.
const NOT_DAMAGE: [&str; 3] = ["Can't handle RDB format version", "module data I can't load", "AUX module data"];
/// What they log once the files are loaded. After that, an error is about what a master has sent.
const LOADED: &str = "Ready to accept connections";

/// The size and the time of the last change of a file, if it exists.
type Stamp = Option<(u64, SystemTime)>;

struct Damage {
    file: PathBuf,
    /// The stamps of the file and of the manifest that lists it.
    stamps: [Stamp; 2],
}

/// Remembers a damaged file until someone changes or removes it.
#[derive(Clone)]
pub struct DamageTracker {
    directory: PathBuf,
    found: Arc<Mutex<Option<Damage>>>,
}

impl DamageTracker {
    /// Returns a tracker for this data directory.
    pub fn new(directory: PathBuf) -> Self {
        Self { directory, found: Arc::default() }
    }

    /// Returns the damaged file, unless it or the manifest has changed since the damage was found.
    pub fn damaged_file(&self) -> Option<PathBuf> {
        let mut found = self.found.lock().unwrap_or_else(PoisonError::into_inner);
        found.take_if(|damage| damage.stamps != self.stamps(&damage.file));
        found.as_ref().map(|damage| damage.file.clone())
    }

    /// Notes that this file is damaged.
    pub fn note_damaged(&self, file: PathBuf) {
        let damage = Damage { stamps: self.stamps(&file), file };
        *self.found.lock().unwrap_or_else(PoisonError::into_inner) = Some(damage);
    }

    /// Pipes the server's log through a thread that looks for damage, and copies the log to the standard output.
    pub fn read_log_of(&self, server: &mut Command) -> std::io::Result<()> {
        let (log, writer) = std::io::pipe()?;
        server.stdout(writer);
        let tracker = self.clone();
        let pass_on = move || {
            let (mut log, mut line, mut is_loading) = (BufReader::new(log), vec![], true);
            while log.read_until(b'\n', &mut line).is_ok_and(|length| length > 0) {
                let _ = std::io::stdout().write_all(&line);
                is_loading = is_loading && tracker.read_line(&String::from_utf8_lossy(&line));
                line.clear();
            }
        };
        std::thread::Builder::new().spawn(pass_on).map(drop)
    }

    /// Returns false once no further line matters.
    fn read_line(&self, line: &str) -> bool {
        if line.contains(LOADED) {
            *self.found.lock().unwrap_or_else(PoisonError::into_inner) = None;
            return false;
        }
        if FATAL.iter().any(|words| line.contains(words)) && self.damaged_file().is_none() {
            self.note_damaged(self.file_in(line));
        }
        !NOT_DAMAGE.iter().any(|words| line.contains(words))
    }

    fn file_in(&self, line: &str) -> PathBuf {
        let entries = std::fs::read_dir(self.directory.join(AOF_DIR)).into_iter().flatten().flatten();
        let files: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
        let name = |file: &PathBuf| file.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let manifest = self.directory.join(AOF_MANIFEST);
        if !manifest.exists() {
            return self.directory.join(SNAPSHOT);
        }
        // Errors of the snapshot reader name no file, so they are blamed on the base file. Errors that name none of
        // these files are blamed on the manifest.
        let is_base = |name: &str| line.contains(RDB_ERROR) && (name.contains(".base.") || name == SINGLE_AOF);
        let named = files.iter().filter(|file| line.contains(&name(file)) || is_base(&name(file)));
        named.max_by_key(|file| name(file).len()).cloned().unwrap_or(manifest)
    }

    fn stamps(&self, file: &Path) -> [Stamp; 2] {
        [file, &self.directory.join(AOF_MANIFEST)].map(|path| {
            let metadata = path.metadata().ok()?;
            Some((metadata.len(), metadata.modified().ok()?))
        })
    }
}
