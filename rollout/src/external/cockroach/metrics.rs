//! Parses one line of Prometheus's text format.

use std::collections::BTreeMap;

/// One value of a metric, with its labels.
#[derive(Debug, PartialEq)]
pub struct Sample<'a> {
    pub name: &'a str,
    /// The values are not unescaped.
    pub labels: BTreeMap<&'a str, &'a str>,
    /// NaN if the value cannot be parsed.
    pub value: f64,
}

/// Parses a sample. Returns `None` for a comment, a malformed line, or a sample without labels.
pub fn parse(line: &str) -> Option<Sample<'_>> {
    let (name, mut rest) = line.split_once('{').filter(|_| !line.starts_with('#'))?;
    let mut labels = BTreeMap::new();
    loop {
        rest = rest.trim_start_matches([' ', '\t', ',']);
        if let Some(after) = rest.strip_prefix('}') {
            let value = after.split_whitespace().next().and_then(|text| text.parse().ok()).unwrap_or(f64::NAN);
            return Some(Sample { name: name.trim(), labels, value });
        }
        let (key, quoted) = rest.split_once('=')?;
        let text = quoted.trim_start().strip_prefix('"')?;
        let (value, after) = text.split_at(closing_quote(text)?);
        labels.insert(key.trim(), value);
        rest = &after[1..];
    }
}

fn closing_quote(text: &str) -> Option<usize> {
    let mut is_escaped = false;
    text.bytes().position(|byte| {
        let closes = byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        closes
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_may_hold_anything_and_a_line_that_is_cut_is_no_sample() {
        let line = r#"up{note="é\",store=\"9\"} 5\\", store="1",} 2 1700000000"#;
        let sample = parse(line).unwrap();
        assert_eq!((sample.name, sample.labels["store"], sample.value), ("up", "1", 2.0));
        assert!(
            line.char_indices()
                .take_while(|(at, _)| *at <= line.rfind('}').unwrap())
                .all(|(at, _)| parse(&line[..at]).is_none())
        );
    }
}
