//! Finds the end of a RESP2 or RESP3 reply. It counts the values that are still due, so nesting costs it no memory.

use super::{ProtocolError, Scanned, header, skip};

/// The position within one reply.
#[derive(Default)]
pub struct ReplyScanner {
    is_started: bool,
    values_left: u64,
    /// What is left of the current string, with its CRLF.
    bytes_left: u64,
    /// The current value is one line, such as an error.
    is_in_line: bool,
}

impl ReplyScanner {
    /// Scans up to the end of the current reply. After that, it is ready for the next.
    pub fn scan(&mut self, bytes: &[u8]) -> Result<Scanned, ProtocolError> {
        let mut length = 0;
        loop {
            length += skip(&mut self.bytes_left, bytes.len() - length);
            if self.is_in_line {
                let end = memchr::memchr(b'\n', &bytes[length..]);
                (length, self.is_in_line) = (end.map_or(bytes.len(), |end| length + end + 1), end.is_none());
            }
            if self.is_started && self.values_left == 0 && self.bytes_left == 0 && !self.is_in_line {
                self.is_started = false;
                return Ok(Scanned { length, is_complete: true });
            }
            match self.read_header(&bytes[length..])? {
                Some(header_length) => length += header_length,
                None => return Ok(Scanned { length, is_complete: false }),
            }
        }
    }

    fn read_header(&mut self, bytes: &[u8]) -> Result<Option<usize>, ProtocolError> {
        let Some(&kind) = bytes.first() else { return Ok(None) };
        let (elements, length) = match kind {
            b'+' | b'-' | b':' | b'_' | b',' | b'#' | b'(' => {
                self.is_in_line = true;
                (0, 1)
            }
            b'$' | b'=' | b'!' => {
                let Some((size, length)) = header(bytes, ProtocolError::InvalidLength)? else { return Ok(None) };
                self.bytes_left = u64::try_from(size).map_or(0, |size| size + 2);
                (0, length)
            }
            b'*' | b'~' | b'>' | b'%' | b'|' => {
                let Some((count, length)) = header(bytes, ProtocolError::InvalidCount)? else { return Ok(None) };
                let per_entry = if matches!(kind, b'%' | b'|') { 2 } else { 1 };
                (u64::try_from(count).unwrap_or(0) * per_entry, length)
            }
            _ => return Err(ProtocolError::UnknownType(kind)),
        };
        // An attribute comes before the value that it describes. Redis 7.0 can put a push inside the reply to `EXEC`,
        // without counting it.
        let is_value = kind != b'|' && !(kind == b'>' && self.is_started);
        let due = if self.is_started { self.values_left } else { 1 };
        self.values_left = (due - u64::from(is_value)).checked_add(elements).ok_or(ProtocolError::InvalidCount)?;
        self.is_started = true;
        Ok(Some(length))
    }
}
