//! Prints verdicts in a compiler's format, so that editors and CI can link to the line.

use super::Entry;
use super::remarks::{self, Level};
use crate::documents::Place;
use crate::terminal::{Colour, Style, counted, plain};

const LONGEST_EXCERPT: usize = 160;
/// A line that contains one of these may hold a secret. It is never quoted, because CI keeps its logs.
const SECRET_WORDS: [&str; 7] = ["pass", "auth", "user", "token", "secret", "value", ">"];

/// Renders each error and warning with its position in the file, followed by a summary line.
pub fn report(entries: &[Entry<'_>], style: Style) -> String {
    let mut text = String::new();
    for entry in entries {
        for remark in remarks::on_resource(entry) {
            let is_error = remark.level == Level::Refused;
            text +=
                &remark.line(&style.paint(if is_error { Colour::Red } else { Colour::Yellow }, remark.level.as_str()));
            if is_error && !is_secret(remark.field) {
                text += &excerpt(&entry.document.place_of(remark.field)).unwrap_or_default();
            }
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
