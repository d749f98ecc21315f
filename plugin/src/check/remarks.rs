//! The errors and warnings of a run with their positions, which each output format prints in its own way.

use super::Entry;
use crate::documents::{Position, Unreadable};
use crate::terminal::plain;

/// One error or warning. Its texts hold no control character.
pub struct Remark<'a> {
    pub level: Level,
    pub position: Position,
    /// Empty for a file that cannot be read.
    pub field: &'a str,
    /// The resource, the field, the cause and the fix.
    pub message: String,
}

/// How grave a remark is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Level {
    Refused,
    Warning,
    Unreadable,
}

impl Level {
    /// Returns the word that compilers, SARIF and GitHub all use.
    pub fn as_str(self) -> &'static str {
        if self == Self::Warning { "warning" } else { "error" }
    }
}

impl Remark<'_> {
    /// Returns the remark in a compiler's format. `level` is the word for the level, which may have colour.
    pub fn line(&self, level: &str) -> String {
        format!("{}: {level}: {}\n", plain(&self.position.to_string()), self.message)
    }
}

/// Returns the remarks on all resources, and then those on the unreadable files.
pub fn all<'a>(entries: &'a [Entry<'_>], unreadable: &[Unreadable]) -> Vec<Remark<'a>> {
    entries.iter().flat_map(on_resource).chain(unreadable.iter().map(on_file)).collect()
}

/// Returns the errors of one resource, and then its warnings.
pub fn on_resource<'a>(entry: &'a Entry<'_>) -> Vec<Remark<'a>> {
    let remark = |level: Level, field: &'a str, text: &str| Remark {
        level,
        position: entry.document.place_of(field).position(),
        field,
        message: plain(&format!("{}/{}: {text}", entry.kind, entry.name)),
    };
    let errors = entry.errors.iter().map(|fault| remark(Level::Refused, &fault.field, &fault.to_string()));
    let warnings = entry
        .warnings
        .iter()
        .map(|warning| remark(Level::Warning, warning.split(": ").next().unwrap_or_default(), warning));
    errors.chain(warnings).collect()
}

/// Returns the error for a file that cannot be read.
pub fn on_file<'a>(error: &Unreadable) -> Remark<'a> {
    Remark { level: Level::Unreadable, position: error.position.clone(), field: "", message: plain(&error.cause) }
}
