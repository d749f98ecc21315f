//! Inline commands, as typed into `telnet`. The gateway sends them on as arrays, so that it and the server cannot read
//! one differently.

use super::ProtocolError;

/// The longest inline command that Redis accepts.
pub const LONGEST: usize = 64 << 10;

/// One inline command.
#[derive(Debug, PartialEq, Eq)]
pub struct Line {
    pub words: Vec<Vec<u8>>,
    /// The line's length, with its end.
    pub length: usize,
}

/// Reads the line at the start of `bytes`. Returns `None` if it is not whole yet.
pub fn read(bytes: &[u8]) -> Result<Option<Line>, ProtocolError> {
    let end = memchr::memchr(b'\n', bytes);
    if end.unwrap_or(bytes.len()) > LONGEST {
        return Err(ProtocolError::InlineTooLong);
    }
    let Some(end) = end else { return Ok(None) };
    let (mut words, mut rest) = (vec![], bytes[..end].trim_ascii());
    while !rest.is_empty() {
        let mut word = vec![];
        rest = read_word(rest, &mut word)?.trim_ascii_start();
        words.push(word);
    }
    Ok(Some(Line { words, length: end + 1 }))
}

/// Reads one word, and returns what follows it. A quote can open in the middle of a word, and must close at its end.
fn read_word<'a>(mut rest: &'a [u8], word: &mut Vec<u8>) -> Result<&'a [u8], ProtocolError> {
    let mut quote: Option<u8> = None;
    loop {
        let (byte, after) = match (quote, rest) {
            (None, []) => return Ok(rest),
            (None, [byte, ..]) if byte.is_ascii_whitespace() => return Ok(rest),
            (None, [opening @ (b'"' | b'\''), after @ ..]) => {
                (quote, rest) = (Some(*opening), after);
                continue;
            }
            (Some(_), []) => return Err(ProtocolError::UnbalancedQuotes),
            (Some(b'"'), [b'\\', b'x', high, low, after @ ..]) if let Some(byte) = from_hex(*high, *low) => {
                (byte, after)
            }
            (Some(b'"'), [b'\\', escaped, after @ ..]) => (unescape(*escaped), after),
            (Some(b'\''), [b'\\', b'\'', after @ ..]) => (b'\'', after),
            (Some(closing), [byte, after @ ..]) if *byte == closing => {
                let is_at_end = after.first().is_none_or(u8::is_ascii_whitespace);
                return is_at_end.then_some(after).ok_or(ProtocolError::UnbalancedQuotes);
            }
            (_, [byte, after @ ..]) => (*byte, after),
        };
        word.push(byte);
        rest = after;
    }
}

fn from_hex(high: u8, low: u8) -> Option<u8> {
    u8::try_from(char::from(high).to_digit(16)? * 16 + char::from(low).to_digit(16)?).ok()
}

fn unescape(escaped: u8) -> u8 {
    match escaped {
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'b' => 0x08,
        b'a' => 0x07,
        other => other,
    }
}
