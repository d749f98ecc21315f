//! Formats text for a terminal.
//!
//! Pass all text from the cluster through [`plain`], so that it cannot move the cursor or forge a line.

use std::io::{IsTerminal, Write};

/// A text colour, whose value is its ANSI code.
#[derive(Clone, Copy)]
pub enum Colour {
    Red = 31,
    Green = 32,
    Yellow = 33,
}

/// Whether output uses colour.
#[derive(Clone, Copy)]
pub struct Style {
    pub is_coloured: bool,
}

impl Style {
    /// Uses colour if stdout is a terminal and `NO_COLOR` is unset or empty.
    pub fn detect() -> Self {
        let is_refused = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        Self { is_coloured: std::io::stdout().is_terminal() && !is_refused }
    }

    /// Returns the text in bold and colour, or unchanged if colour is off.
    pub fn paint(self, colour: Colour, text: &str) -> String {
        if self.is_coloured { format!("\x1b[1;{}m{text}\x1b[0m", colour as u8) } else { text.to_owned() }
    }
}

/// Escapes control characters, including newlines, and the characters that change the direction of text.
pub fn plain(text: &str) -> String {
    let is_unsafe = |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars().map(|c| if is_unsafe(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// Writes to stdout and flushes. Returns false instead of panicking if the write fails, as it does after `| head`.
pub fn print(text: &str) -> bool {
    let mut out = std::io::stdout();
    out.write_all(text.as_bytes()).and_then(|()| out.flush()).is_ok()
}

/// Renders rows with aligned columns, passing each cell through [`plain`].
pub fn table(rows: &[Vec<String>]) -> String {
    let rows: Vec<Vec<String>> = rows.iter().map(|row| row.iter().map(|cell| plain(cell)).collect()).collect();
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max().unwrap_or(0)
    };
    let line = |row: &Vec<String>| {
        let cells: String =
            row.iter().enumerate().map(|(column, cell)| format!("  {cell:<0$}", width(column))).collect();
        format!("{}\n", cells.trim_end())
    };
    rows.iter().map(line).collect()
}

/// Renders a [`table`] whose first row has these headings.
pub fn table_with_headings(headings: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let headings = headings.iter().map(ToString::to_string).collect();
    table(&Vec::from_iter([headings].into_iter().chain(rows)))
}

/// Formats a value for a table, or a dash if there is none.
pub fn cell(value: Option<impl ToString>) -> String {
    value.map_or("-".to_owned(), |value| value.to_string())
}

/// Formats a count with its noun, such as `1 file` or `2 files`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Formats a size in binary units, such as `1.5 KiB`.
pub fn bytes(count: u64) -> String {
    match (count.max(1).ilog2() / 10).min(4) {
        0 => format!("{count} B"),
        power => format!(
            "{:.1} {}iB",
            count as f64 / (1u64 << (10 * power)) as f64,
            ["K", "M", "G", "T"][power as usize - 1]
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_shown_and_not_obeyed() {
        assert_eq!(plain("é\x1b[2J\nHealthy\u{202e}"), "é\\u{1b}[2J\\nHealthy\\u{202e}");
    }

    #[test]
    fn sizes_take_the_largest_unit() {
        assert_eq!([0, 1023, 1536, 3 << 30].map(bytes), ["0 B", "1023 B", "1.5 KiB", "3.0 GiB"]);
    }
}
