//! A blocking command that is waiting on the server, and how to send it to the next one.

use std::time::{Duration, Instant};

use crate::command::Keyword;
use crate::resp;

/// A timeout of 0 would wait for ever.
const SHORTEST_TIMEOUT: Duration = Duration::from_millis(10);

/// What a blocking command waits for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// An element to take, which is a write.
    Pop,
    /// A stream's entries, which stay as they are.
    Read,
    /// The replicas' confirmation of the connection's writes.
    Confirmation,
}

/// A blocking command.
pub struct Blocked {
    pub purpose: Purpose,
    words: Vec<Vec<u8>>,
    timeout_index: usize,
    is_in_seconds: bool,
    sent_at: Instant,
    /// The indexes of the `$` ids of an `XREAD` that have not been resolved, and the number of its streams.
    open_ids: Vec<usize>,
    streams: usize,
}

impl Blocked {
    /// Reads a [`crate::command::Command::Blocking`]. Returns `None` if it does not block, as an `XREAD` without `BLOCK`.
    pub fn of(request: &[u8]) -> Option<Self> {
        let words: Vec<Vec<u8>> = resp::words(request).map(<[u8]>::to_vec).collect();
        let last = words.len().checked_sub(1).filter(|last| *last > 0)?;
        let mut first_key = words.len();
        let (purpose, timeout_index, is_in_seconds) = match Keyword::of(Some(&words[0])).bytes() {
            b"wait" | b"waitaof" => (Purpose::Confirmation, last, false),
            b"blmpop" | b"bzmpop" => (Purpose::Pop, 1, true),
            name @ (b"xread" | b"xreadgroup") => {
                let timeout_index;
                (timeout_index, first_key) = stream_options(&words)?;
                (if name == b"xread" { Purpose::Read } else { Purpose::Pop }, timeout_index, false)
            }
            _ => (Purpose::Pop, last, true),
        };
        let streams = (words.len() - first_key) / 2;
        let is_open = |index: &usize| purpose == Purpose::Read && words[*index] == b"$";
        let open_ids = (first_key + streams..words.len()).filter(is_open).collect();
        Some(Self { purpose, words, timeout_index, is_in_seconds, sent_at: Instant::now(), open_ids, streams })
    }

    /// Returns, for each `$`, its index and the request for that stream's last entry. On the next master, `$` would
    /// skip what has been added meanwhile.
    pub fn last_entry_requests(&self) -> impl Iterator<Item = (usize, Vec<u8>)> {
        self.open_ids.iter().map(|&index| {
            let key = self.words[index - self.streams].as_slice();
            (index, resp::encode(&[b"XREVRANGE", key, b"+", b"-", b"COUNT", b"1"]))
        })
    }

    /// Notes the id of the last entry for the `$` at this index, or that its stream is empty.
    pub fn resolve(&mut self, index: usize, id: Option<&[u8]>) {
        self.words[index] = id.unwrap_or(b"0-0").to_vec();
        self.open_ids.retain(|open| *open != index);
    }

    /// Returns the request with the time that is left, or `None` if it could miss an entry.
    pub fn again(mut self) -> Option<Vec<u8>> {
        let unit = if self.is_in_seconds { 1.0 } else { 0.001 };
        let timeout = resp::parse::<f64>(&self.words[self.timeout_index])
            .and_then(|number| Duration::try_from_secs_f64(number * unit).ok());
        if let Some(timeout) = timeout.filter(|timeout| !timeout.is_zero()) {
            let left = timeout.saturating_sub(self.sent_at.elapsed()).max(SHORTEST_TIMEOUT);
            let text =
                if self.is_in_seconds { format!("{:.3}", left.as_secs_f64()) } else { left.as_millis().to_string() };
            self.words[self.timeout_index] = text.into_bytes();
        }
        self.open_ids.is_empty().then(|| resp::encode(&self.words))
    }
}

/// Returns the indexes of the value of `BLOCK` and of the first key.
fn stream_options(words: &[Vec<u8>]) -> Option<(usize, usize)> {
    let (mut index, mut timeout_index) = (1, None);
    loop {
        index += match Keyword::of(Some(words.get(index)?)).bytes() {
            b"streams" => return Some((timeout_index?, index + 1)),
            b"group" => 3,
            b"block" => {
                timeout_index = Some(index + 1);
                2
            }
            _ => 1,
        };
    }
}
