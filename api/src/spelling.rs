//! Lenient matching of what users type, and the wording of "did you mean" messages.

use serde_json::Value;

/// Returns the known word that `word` is most likely a typo of, if any is close.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = folded(word.get(..word.floor_char_boundary(64))?);
    let distance = |known: &str| {
        let known = folded(known);
        let edits = strsim::osa_distance(&word, &known);
        let is_part =
            word.len().min(known.len()) >= 4 && (known.contains(&word) || word.contains(known.trim_end_matches('s')));
        (edits <= word.len().div_ceil(3) || is_part).then_some(edits)
    };
    known.into_iter().filter_map(|known| Some((distance(known)?, known))).min().map(|(_, known)| known)
}

/// Returns the word in lower case, without whitespace, `-` and `_`.
pub fn folded(word: &str) -> String {
    word.chars().filter(|c| !c.is_whitespace() && !matches!(c, '-' | '_')).flat_map(char::to_lowercase).collect()
}

/// The allowed values of a field, each with its other spellings in [`folded`] form.
pub struct Choices(pub &'static [(&'static str, &'static [&'static str])]);

impl Choices {
    /// Returns the canonical value for any accepted spelling.
    pub fn read(&self, given: &str) -> Option<&'static str> {
        let given = folded(given);
        let found =
            self.0.iter().find(|(value, others)| value.eq_ignore_ascii_case(&given) || others.contains(&&*given));
        found.map(|(value, _)| *value)
    }

    /// Rewrites the value in its canonical spelling. An unknown value is left for validation to refuse.
    pub fn normalise(&self, place: Option<&mut Value>) {
        if let Some(place) = place
            && let Some(value) = place.as_str().and_then(|given| self.read(given))
        {
            *place = value.into();
        }
    }

    /// Returns the canonical value, or an error that lists the allowed ones.
    pub fn check(&self, given: &str) -> Result<&'static str, String> {
        let values = self.0.iter().map(|(value, _)| *value);
        self.read(given).ok_or_else(|| format!("{} is not valid; use {}", quoted(given), alternatives(values)))
    }
}

/// Joins words as `a, b or c`.
pub fn alternatives<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    let words: Vec<&str> = words.into_iter().collect();
    match words.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} or {last}", others.join(", ")),
        _ => words.concat(),
    }
}

/// Quotes a user's text for a message, escaped to one line and cut to 100 bytes.
pub fn quoted(text: &str) -> String {
    let start = &text[..text.floor_char_boundary(100)];
    format!("{start:?}{}", if start.len() < text.len() { "..." } else { "" })
}

/// Returns a user's text as one line: each run of whitespace or control characters becomes a space.
pub fn one_line(text: &str) -> String {
    let words: Vec<&str> =
        text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty()).collect();
    words.join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slip_finds_its_word_and_another_word_finds_none() {
        let known = ["replicas", "resources", "storageClassName", "pdb", "image"];
        for (word, expected) in [
            ("replcias", Some("replicas")),
            ("Replicas", Some("replicas")),
            ("replicaCount", Some("replicas")),
            ("storage_class", Some("storageClassName")),
            ("pbd", Some("pdb")),
            ("tls", None),
            ("", None),
        ] {
            assert_eq!(nearest(word, known), expected, "{word}");
        }
    }
}
