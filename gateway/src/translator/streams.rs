//! Follows the two directions of a connection, and finds the replies that name pods. No I/O.

use std::sync::atomic::{AtomicU32, Ordering};

use super::addresses::AddressBook;
use crate::command::Keyword;
use crate::resp::{self, ProtocolError, ReplyScanner, RequestScanner, inline};

/// Enough for the first two words of a request that asks for the topology.
const REQUEST_HEAD: usize = 64;
/// A larger reply is passed on as it is. `CLUSTER SLOTS` is smaller even if no two neighbouring slots share a shard.
const LARGEST_TRANSLATED: usize = 16 << 20;
const NODE_ID_LENGTH: usize = 40;

/// The type of server behind a translator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ServerKind {
    /// It stores no data of its clients, so any address in a reply is one of its own.
    Sentinel,
    /// A stored value must never change, so only redirections and the answers about the topology are translated.
    ClusterNode,
}

/// The client's direction. It changes nothing, and counts the questions about the topology.
pub struct Requests<'a> {
    /// Present within a request.
    scanner: Option<RequestScanner>,
    is_malformed: bool,
    questions: &'a AtomicU32,
}

impl<'a> Requests<'a> {
    /// Returns the state of a new connection. `questions` is shared with its [`Replies`].
    pub fn new(questions: &'a AtomicU32) -> Self {
        Self { scanner: None, is_malformed: false, questions }
    }

    /// Appends the start of `input` to `output`, and returns its length. The rest must be passed again with more.
    pub fn pass(&mut self, input: &[u8], output: &mut Vec<u8>) -> usize {
        let mut done = 0;
        while done < input.len() && !self.is_malformed {
            match self.scan(&input[done..]) {
                Ok(0) => break,
                Ok(length) => done += length,
                Err(_) => self.is_malformed = true,
            }
        }
        // The server says what is wrong with a malformed request.
        let done = if self.is_malformed { input.len() } else { done };
        output.extend_from_slice(&input[..done]);
        done
    }

    fn scan(&mut self, bytes: &[u8]) -> Result<usize, ProtocolError> {
        if let Some(scanner) = &mut self.scanner {
            let scanned = scanner.scan(bytes)?;
            self.scanner.take_if(|_| scanned.is_complete);
            return Ok(scanned.length);
        }
        if bytes[0] != b'*' {
            let Some(line) = inline::read(bytes)? else { return Ok(0) };
            self.note(line.words.iter().map(Vec::as_slice));
            return Ok(line.length);
        }
        let mut scanner = RequestScanner::default();
        let scanned = scanner.scan(bytes)?;
        if !scanned.is_complete && bytes.len() < REQUEST_HEAD {
            return Ok(0);
        }
        self.note(resp::words(&bytes[..scanned.length]));
        self.scanner = Some(scanner).filter(|_| !scanned.is_complete);
        Ok(scanned.length)
    }

    fn note<'w>(&self, mut words: impl Iterator<Item = &'w [u8]>) {
        if Keyword::of(words.next()).bytes() == b"cluster"
            && matches!(Keyword::of(words.next()).bytes(), b"slots" | b"shards" | b"nodes" | b"replicas" | b"slaves")
        {
            self.questions.fetch_add(1, Ordering::Relaxed);
        }
    }
}

/// The server's direction.
pub struct Replies<'a> {
    kind: ServerKind,
    scanner: ReplyScanner,
    position: Position,
    questions: &'a AtomicU32,
}

#[derive(Clone, Copy)]
enum Position {
    BetweenReplies,
    /// Within a reply that is passed on as it arrives.
    Streaming,
    /// Within a reply that may need translating, of which this many bytes have been scanned.
    Collecting(usize),
}

impl<'a> Replies<'a> {
    /// Returns the state of a new connection. `questions` is shared with its [`Requests`].
    pub fn new(kind: ServerKind, questions: &'a AtomicU32) -> Self {
        Self { kind, scanner: ReplyScanner::default(), position: Position::BetweenReplies, questions }
    }

    /// Like [`Requests::pass`], and translates what needs it.
    pub fn pass(&mut self, input: &[u8], output: &mut Vec<u8>, addresses: &AddressBook) -> usize {
        let mut done = 0;
        while done < input.len() {
            match self.pass_reply(&input[done..], output, addresses) {
                Ok(0) => break,
                Ok(length) => done += length,
                // What is no RESP, such as a snapshot for `SYNC`, names no pod.
                Err(_) => {
                    output.extend_from_slice(&input[done..]);
                    return input.len();
                }
            }
        }
        done
    }

    fn pass_reply(
        &mut self,
        bytes: &[u8],
        output: &mut Vec<u8>,
        addresses: &AddressBook,
    ) -> Result<usize, ProtocolError> {
        let start = match self.position {
            Position::BetweenReplies if self.may_name_pods(bytes[0]) => Some(0),
            Position::Collecting(scanned) => Some(scanned),
            Position::BetweenReplies | Position::Streaming => None,
        };
        let scanned = self.scanner.scan(&bytes[start.unwrap_or(0)..])?;
        let part = &bytes[..start.unwrap_or(0) + scanned.length];
        self.position = match scanned.is_complete {
            true => Position::BetweenReplies,
            false if start.is_some() && part.len() <= LARGEST_TRANSLATED => Position::Collecting(part.len()),
            false => Position::Streaming,
        };
        match self.position {
            Position::Collecting(_) => return Ok(0),
            Position::BetweenReplies if start.is_some() && self.names_pods(part) => addresses.translate(part, output),
            Position::BetweenReplies | Position::Streaming => output.extend_from_slice(part),
        }
        Ok(part.len())
    }

    fn may_name_pods(&self, first_byte: u8) -> bool {
        self.kind == ServerKind::Sentinel || first_byte == b'-' || self.questions.load(Ordering::Relaxed) > 0
    }

    /// Subscriptions and `CLIENT REPLY` keep replies from being matched to requests by counting. So the answer to a
    /// question about the topology is the next reply that has the form of one.
    fn names_pods(&self, reply: &[u8]) -> bool {
        if self.kind == ServerKind::Sentinel || reply.starts_with(b"-MOVED ") || reply.starts_with(b"-ASK ") {
            return true;
        }
        let answered = |open: u32| open.checked_sub(1);
        is_topology(reply) && self.questions.try_update(Ordering::Relaxed, Ordering::Relaxed, answered).is_ok()
    }
}

/// Returns true if the reply begins as those of `CLUSTER NODES`, `REPLICAS`, `SLOTS` or `SHARDS` do.
fn is_topology(reply: &[u8]) -> bool {
    let is_node_id = |word: &[u8]| word.len() == NODE_ID_LENGTH && word.iter().all(u8::is_ascii_hexdigit);
    let is_node_line = |text: &[u8]| {
        let mut fields = text.strip_prefix(b"txt:").unwrap_or(text).split(|byte| *byte == b' ');
        fields.next().is_some_and(is_node_id) && fields.next().is_some_and(|address| address.contains(&b'@'))
    };
    let is_nested =
        reply[0] == b'*' && resp::count(reply).is_some_and(|(_, start)| matches!(reply.get(start), Some(b'*' | b'%')));
    let word = |index: usize| resp::words(reply).nth(index).unwrap_or_default();
    // A range of slots has its two ends, and then its master's host, port and id.
    if is_nested { word(0) == b"slots" || is_node_id(word(4)) } else { is_node_line(word(0)) }
}
