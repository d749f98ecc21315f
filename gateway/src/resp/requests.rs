//! Finds the end of a request: an array of bulk strings, in which nothing can be nested.

use super::{ProtocolError, Scanned, header, skip};

/// The most words that Redis accepts in a request. The limit on a word's size is left to the server's own setting.
const MOST_WORDS: i64 = i32::MAX as i64;

/// The position within one request.
#[derive(Default)]
pub struct RequestScanner {
    is_started: bool,
    words_left: u64,
    /// What is left of the current word, with its CRLF.
    bytes_left: u64,
}

impl RequestScanner {
    /// Scans up to the end of the current request, whose first byte must be `*`. After that, it is ready for the next.
    pub fn scan(&mut self, bytes: &[u8]) -> Result<Scanned, ProtocolError> {
        let mut length = 0;
        loop {
            length += skip(&mut self.bytes_left, bytes.len() - length);
            if self.is_started && self.words_left == 0 && self.bytes_left == 0 {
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
        if !self.is_started {
            let Some((count, length)) = header(bytes, ProtocolError::InvalidCount)? else { return Ok(None) };
            if kind != b'*' || count > MOST_WORDS {
                return Err(ProtocolError::InvalidCount);
            }
            (self.is_started, self.words_left) = (true, count.try_into().unwrap_or(0));
            return Ok(Some(length));
        }
        if kind != b'$' {
            return Err(ProtocolError::NotBulk(kind));
        }
        let Some((size, length)) = header(bytes, ProtocolError::InvalidLength)? else { return Ok(None) };
        self.bytes_left = u64::try_from(size).map_err(|_| ProtocolError::InvalidLength)? + 2;
        self.words_left -= 1;
        Ok(Some(length))
    }
}
