//! Prints verdicts in a compiler's format, so that editors and CI can link to the line.

use super::Entry;
use crate::documents::Place;
use crate::terminal::{Colour, Style, plain};

const LONGEST_EXCERPT: usize = 160;
/// A line that contains one of these may hold a secret. It is never quoted, because CI keeps its logs.
const SECRET_WORDS: [&str; 7] = ["pass", "auth", "user", "token", "secret", "value", ">"];

/// Renders each error and warning with its position in the file, followed by a summary line.
pub fn report(entries: &[Entry<'_>], style: Style) -> String {
    let mut text = String::new();
    for entry in entries {
        let errors = entry.errors.iter().map(|fault| (Colour::Red, "error", &*fault.field, fault.to_string()));
        let warnings = entry.warnings.iter().map(|warning| {
            (Colour::Yellow, "warning", warning.split(": ").next().unwrap_or_default(), warning.clone())
        });
        for (colour, level, field, message) in errors.chain(warnings) {
            let place = entry.document.place_of(field);
            let about = plain(&format!("{}/{}: {message}", entry.kind, entry.name));
            text += &format!("{}: {}: {about}\n", plain(&place.to_string()), style.paint(colour, level));
            text += &excerpt(&place).filter(|_| level == "error" && !is_secret(field)).unwrap_or_default();
        }
    }
    let refused = entries.iter().filter(|entry| !entry.allowed).count();
    let warnings = entries.iter().map(|entry| entry.warnings.len()).sum();
    match entries.len() {
        0 => "There is no resource of redisop.\n".to_owned(),
        all => format!(
            "{text}{}: {} accepted, {refused} refused, {}\n",
            counted(all, "resource"),
            all - refused,
            counted(warnings, "warning")
        ),
    }
}

fn is_secret(text: &str) -> bool {
    SECRET_WORDS.iter().any(|word| text.to_lowercase().contains(word))
}

fn excerpt(place: &Place<'_>) -> Option<String> {
    let (before, rest) = place.text;
    if before.len() + rest.len() > LONGEST_EXCERPT || is_secret(before) || is_secret(rest) {
        return None;
    }
    let (before, number) = (plain(before), format!("{:>5}", place.line));
    let (margin, indent) = (" ".repeat(number.len()), " ".repeat(before.chars().count()));
    Some(format!("{number} | {before}{}\n{margin} | {indent}^\n", plain(rest)))
}

/// Formats a count with its noun, such as `1 file` or `2 files`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
