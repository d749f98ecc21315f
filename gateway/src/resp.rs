//! The wire format. The scanners find where a frame ends without keeping it, so they can follow a stream of any size.

pub mod inline;
mod replies;
mod requests;

pub use self::replies::ReplyScanner;
pub use self::requests::RequestScanner;

/// The longest header: a type, a sign, 18 digits and CRLF.
const LONGEST_HEADER: usize = 22;

/// Why bytes are not RESP. The texts that Redis has are the same as its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProtocolError {
    #[error("invalid multibulk length")]
    InvalidCount,
    #[error("invalid bulk length")]
    InvalidLength,
    #[error("expected '$', got '{}'", .0.escape_ascii())]
    NotBulk(u8),
    #[error("too big inline request")]
    InlineTooLong,
    #[error("unbalanced quotes in request")]
    UnbalancedQuotes,
    #[error("no reply starts with '{}'", .0.escape_ascii())]
    UnknownType(u8),
}

/// How far a scanner has come in the bytes that it was given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scanned {
    /// The bytes that it has passed. The next call must start right after them.
    pub length: usize,
    /// The frame ends there.
    pub is_complete: bool,
}

/// Reads a line such as `$12\r\n`. Returns the number and the line's length, or `None` if the line is not whole yet.
/// Like Redis, it accepts each number in one spelling only.
pub(crate) fn header(bytes: &[u8], malformed: ProtocolError) -> Result<Option<(i64, usize)>, ProtocolError> {
    let is_negative = bytes.get(1) == Some(&b'-');
    let first_digit = 1 + usize::from(is_negative);
    let mut number: i64 = 0;
    for (index, &byte) in bytes.iter().enumerate().skip(first_digit) {
        let has_digits = index > first_digit;
        let is_zero = has_digits && number == 0;
        match byte {
            b'0'..=b'9' if !is_zero && index - first_digit < LONGEST_HEADER - 4 => {
                number = number * 10 + i64::from(byte - b'0');
            }
            b'\r' if has_digits && !(is_zero && is_negative) => {
                return match bytes.get(index + 1) {
                    None => Ok(None),
                    Some(b'\n') => Ok(Some((if is_negative { -number } else { number }, index + 2))),
                    Some(_) => Err(malformed),
                };
            }
            _ => return Err(malformed),
        }
    }
    Ok(None)
}

/// Returns the number of elements that the aggregate at the start of `bytes` announces, and its header's length.
pub(crate) fn count(bytes: &[u8]) -> Option<(usize, usize)> {
    let (count, length) = header(bytes, ProtocolError::InvalidCount).ok()??;
    Some((count.try_into().ok()?, length))
}

/// Returns true if the reply at the start of `bytes` is an error.
pub(crate) fn is_error(bytes: &[u8]) -> bool {
    matches!(bytes.first(), Some(b'-' | b'!'))
}

/// Passes up to `left` bytes of `available`, and returns how many.
fn skip(left: &mut u64, available: usize) -> usize {
    let skipped = usize::try_from(*left).map_or(available, |left| left.min(available));
    *left -= skipped as u64;
    skipped
}

/// The strings and numbers at the start of some frames, in order. It passes over nulls and the headers of aggregates,
/// and ends at the first value that is not whole.
#[derive(Clone)]
pub(crate) struct Words<'a> {
    /// What has not been read yet.
    pub rest: &'a [u8],
}

/// Returns the words at the start of `bytes`.
pub(crate) fn words(bytes: &[u8]) -> Words<'_> {
    Words { rest: bytes }
}

impl<'a> Iterator for Words<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        loop {
            let kind = *self.rest.first()?;
            let (word, length) = if b"$=!*>%~|".contains(&kind) {
                let (number, start) = header(self.rest, ProtocolError::InvalidLength).ok()??;
                match usize::try_from(number) {
                    Ok(size) if b"$=!".contains(&kind) => (Some(self.rest.get(start..start + size)?), start + size + 2),
                    _ => (None, start),
                }
            } else {
                let end = memchr::memchr(b'\n', self.rest)?;
                (self.rest.get(1..end.saturating_sub(1)).filter(|_| kind != b'_'), end + 1)
            };
            self.rest = self.rest.get(length..)?;
            if word.is_some() {
                return word;
            }
        }
    }
}

/// Parses a word that is a number.
pub(crate) fn parse<T: std::str::FromStr>(word: &[u8]) -> Option<T> {
    str::from_utf8(word).ok()?.parse().ok()
}

/// Returns a request with these words.
pub fn encode(words: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut request = format!("*{}\r\n", words.len()).into_bytes();
    for word in words.iter().map(AsRef::as_ref) {
        request.extend_from_slice(format!("${}\r\n", word.len()).as_bytes());
        request.extend_from_slice(word);
        request.extend_from_slice(b"\r\n");
    }
    request
}

/// Requests that are sent together, each of which gets one reply.
#[derive(Default)]
pub(crate) struct Batch {
    pub bytes: Vec<u8>,
    pub count: usize,
}

impl Batch {
    /// Adds a request with these words.
    pub fn add(&mut self, words: &[impl AsRef<[u8]>]) {
        self.add_encoded(&encode(words));
    }

    /// Adds a request as it is sent.
    pub fn add_encoded(&mut self, request: &[u8]) {
        self.bytes.extend_from_slice(request);
        self.count += 1;
    }
}

#[cfg(test)]
mod tests;
