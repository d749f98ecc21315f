//! Reads Ganesha's log, which is the only place where it says why it has ignored part of its config.

use std::io::{BufRead, BufReader, PipeReader};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// How long to wait for errors after a reload. Ganesha logs them after the line that calls the reload complete.
const TRAILING_ERRORS: Duration = Duration::from_millis(150);
const LOADED: [&str; 3] = ["NFS SERVER INITIALIZED", "Reread exports complete", "Error while parsing"];
const LEVELS: [&str; 4] = [" :WARN :", " :CRIT :", " :MAJ :", " :FATAL :"];
const MOST_COMPLAINTS: usize = 2000;
const LONGEST_COMPLAINT: usize = 500;

/// What Ganesha has logged about its config and its state.
#[derive(Default)]
pub struct Journal {
    loaded_at: Option<Instant>,
    /// The warnings and errors from the last load of the config.
    complaints: Vec<String>,
    pub in_grace: bool,
    pub fatal: Option<String>,
}

impl Journal {
    fn note(&mut self, line: &str) {
        let complaint = LEVELS.iter().find_map(|level| line.split_once(level));
        let complaint = complaint.map(|(_, text)| text.chars().take(LONGEST_COMPLAINT).collect::<String>());
        if line.contains(" :FATAL :") {
            self.fatal.clone_from(&complaint);
        }
        // Later complaints are about single requests, and contain paths that clients choose.
        let is_of_load =
            self.loaded_at.is_none() || complaint.as_ref().is_some_and(|text| config_error(text).is_some());
        self.complaints.extend(complaint.filter(|_| is_of_load && self.complaints.len() < MOST_COMPLAINTS));
        if LOADED.iter().any(|words| line.contains(words)) {
            self.loaded_at.get_or_insert_with(Instant::now);
        }
        if let Some((_, state)) = line.split_once(":STATE :EVENT :NFS Server Now ") {
            self.in_grace = state.starts_with("IN GRACE");
        }
    }

    /// Forgets the complaints about the previous config.
    pub fn begin_reload(&mut self) {
        (self.loaded_at, self.complaints) = (None, vec![]);
    }

    /// Returns true once Ganesha has loaded its config, and has had the time to log any errors.
    pub fn is_settled(&self) -> bool {
        self.loaded_at.is_some_and(|at| at.elapsed() > TRAILING_ERRORS)
    }

    /// Returns the first complaint about the export that has this directory and these lines of the config.
    pub fn fault(&self, directory: &str, lines: &Range<usize>) -> Option<String> {
        let about_it = |complaint: &String| match config_error(complaint) {
            // Ganesha adds a count of all errors, at the line of whichever export came last.
            Some((_, text)) if text.contains("errors found block") => None,
            Some((line, text)) => lines.contains(&line).then(|| text.to_owned()),
            None => complaint.split([' ', '(', ')', ',', '=']).any(|word| word == directory).then(|| complaint.clone()),
        };
        self.complaints.iter().find_map(about_it)
    }
}

/// Parses the line number and the text from `Config File (PATH:LINE): TEXT`.
fn config_error(complaint: &str) -> Option<(usize, &str)> {
    let (place, text) = complaint.strip_prefix("Config File (")?.split_once("): ")?;
    Some((place.rsplit_once(':')?.1.parse().ok()?, text))
}

/// A [`Journal`] that a background thread keeps up to date.
pub struct SharedJournal(Arc<Mutex<Journal>>);

impl SharedJournal {
    /// Starts a thread that reads Ganesha's log to its end, and copies it to the agent's standard error.
    pub fn follow(log: PipeReader) -> Self {
        let journal = Arc::<Mutex<Journal>>::default();
        let shared = Self(Arc::clone(&journal));
        std::thread::spawn(move || {
            for line in BufReader::new(log).split(b'\n').map_while(Result::ok) {
                let line = String::from_utf8_lossy(&line);
                eprintln!("{line}");
                shared.lock().note(&line);
            }
        });
        Self(journal)
    }

    /// Locks the journal. The reading thread waits meanwhile.
    pub fn lock(&self) -> MutexGuard<'_, Journal> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_export_gets_its_own_first_complaint() {
        let mut journal = Journal::default();
        for line in [
            "f :STATE :EVENT :NFS Server Now IN GRACE, duration 12",
            "f :FSAL :CRIT :resolve_posix_filesystem(/x/ab) returned No such file or directory (2)",
            "f :CONFIG :EVENT :Reread exports complete",
            "f :CONFIG :WARN :Config File (/g.conf:9): Client (nowhere) not found",
            "f :CONFIG :CRIT :Config File (/g.conf:14): 1 validation errors in block FSAL",
            "f :CONFIG :WARN :Config File (/g.conf:20): 1 (unknown param) errors found block EXPORT",
            "f :FSAL :CRIT :cannot open /x/a",
        ] {
            journal.note(line);
        }
        assert!(journal.in_grace);
        assert_eq!(journal.fault("/x/c", &(7..12)).as_deref(), Some("Client (nowhere) not found"));
        assert!(journal.fault("/x/ab", &(12..17)).is_some_and(|fault| fault.contains("No such file")));
        assert_eq!(journal.fault("/x/a", &(17..22)), None);
        journal.begin_reload();
        assert_eq!((journal.fault("/x/c", &(7..12)), journal.is_settled()), (None, false));
    }
}
