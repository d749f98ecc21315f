//! From the client to the server: forwards requests, and notes what each reply will mean.

use std::borrow::Cow;

use redisop_protocol::gateway::UNHEARD_CHANNEL;

use super::expected::Reply;
use super::moving::Writes;
use super::{Conversation, End, Gate, WINDOW};
use crate::blocking::{Blocked, Purpose};
use crate::client_state::{self, Change};
use crate::command::{self, Command, ReplyMode};
use crate::cursor;
use crate::resp::{self, ProtocolError, RequestScanner, inline};
use crate::scripts::Origin;
use crate::transaction::{self, Transaction};

const OK: &[u8] = b"+OK\r\n";
const WRITES_IN_DOUBT: &[u8] =
    b"-ERR the master was lost, so this connection's writes from before that cannot be confirmed\r\n";

/// The state of the client's `WATCH`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Watch {
    #[default]
    None,
    Armed,
    /// The keys were watched on an earlier server, so the next `EXEC` must fail.
    Lost,
}

/// A request that is too large to be handled whole.
pub struct Streamed {
    scanner: RequestScanner,
    command: Command,
    count: usize,
    /// The request so far, if it will be needed and is not too large for that.
    copy: Option<Vec<u8>>,
}

/// The start of the client's bytes.
pub(super) enum Next<'a> {
    /// A whole request as an array, and how many of the client's bytes it took.
    Whole(Cow<'a, [u8]>, usize),
    TooLarge,
    Partial,
}

/// Reads the request at the start of `bytes`, which must not be empty.
pub(super) fn next_request(bytes: &[u8]) -> Result<Next<'_>, ProtocolError> {
    if bytes[0] != b'*' {
        let whole = |line: inline::Line| Next::Whole(resp::encode(&line.words).into(), line.length);
        return Ok(inline::read(bytes)?.map_or(Next::Partial, whole));
    }
    let scanned = RequestScanner::default().scan(bytes)?;
    Ok(match scanned.is_complete {
        true => Next::Whole(bytes[..scanned.length].into(), scanned.length),
        false if bytes.len() >= WINDOW => Next::TooLarge,
        // A small request waits until it is whole, so that a client that stalls in it cannot hold up a handover.
        false => Next::Partial,
    })
}

/// Returns the number of a request's words. The server ignores a request without any.
pub(super) fn word_count(request: &[u8]) -> usize {
    resp::count(request).map_or(0, |(count, _)| count)
}

impl Conversation {
    /// Returns true if it has taken some of the client's bytes, and left others.
    pub(super) fn forward_requests(&mut self) -> bool {
        let mut input = std::mem::take(&mut self.from_client);
        let mut done = 0;
        while done < input.len() && self.end.is_none() {
            match self.forward_next(&input[done..]) {
                Ok(0) => break,
                Ok(length) => done += length,
                Err(error) => self.refuse_malformed(error),
            }
        }
        input.drain(..done);
        self.from_client = input;
        done > 0 && self.is_waiting()
    }

    /// Returns how many bytes it has taken.
    fn forward_next(&mut self, bytes: &[u8]) -> Result<usize, ProtocolError> {
        if self.streamed.is_some() {
            return self.stream(bytes);
        }
        if !self.is_gate_open() {
            return Ok(0);
        }
        self.to_server.reserve(bytes.len());
        if self.is_untracked {
            let copied = if self.check_copying().is_ok() { bytes } else { &[] };
            self.to_server.extend_from_slice(copied);
            return Ok(copied.len());
        }
        if self.expected.must_wait() {
            return Ok(0);
        }
        match next_request(bytes)? {
            Next::Whole(request, length) => Ok(if self.forward_whole(&request) { length } else { 0 }),
            Next::TooLarge => self.begin_streaming(bytes),
            Next::Partial => Ok(0),
        }
    }

    fn is_gate_open(&self) -> bool {
        match self.gate {
            Gate::Shut => false,
            Gate::Draining => self.is_untracked || self.has_large_transaction(),
            Gate::Open => true,
        }
    }

    pub(super) fn has_large_transaction(&self) -> bool {
        self.transaction.as_ref().is_some_and(|transaction| !transaction.is_portable())
    }

    fn refuse_malformed(&mut self, error: ProtocolError) {
        // The server waits for the rest of a streamed request, and drops it when the connection closes.
        self.streamed = None;
        self.expected.push(Reply::Own(format!("-ERR Protocol error: {error}\r\n").into_bytes()), false, 0);
        self.end = Some(End::ProtocolError);
    }

    /// Returns false if the request has to wait.
    fn forward_whole(&mut self, request: &[u8]) -> bool {
        let count = word_count(request);
        let command = command::classify(request, count);
        match command {
            _ if count == 0 => return true,
            Command::Blocking
                if self.transaction.is_none()
                    && let Some(blocked) = Blocked::of(request) =>
            {
                // With nothing else due, a connection that ends without a byte proves that the command had no reply.
                if !self.expected.is_empty() || self.delivery.is_some() {
                    return false;
                }
                if self.has_client_closed && blocked.purpose == Purpose::Pop {
                    // The request has been held, and no one may be left to take the element.
                    self.end = Some(End::Closed);
                    return false;
                }
                self.block(request, blocked);
            }
            Command::ClientReply(mode) if self.transaction.is_none() => self.set_reply_mode(mode),
            Command::MaintenanceNotifications(is_on) if self.transaction.is_none() => {
                self.wants_notifications = is_on;
                self.expect(Reply::Own(OK.to_vec()), request.len());
            }
            Command::Exec if self.watch == Watch::Lost && self.transaction.is_some() => {
                (self.transaction, self.watch, self.caching) = (None, Watch::None, None);
                self.to_server.extend_from_slice(&resp::encode(&["DISCARD"]));
                self.expect(Reply::FailedWatch, request.len());
            }
            _ => {
                let (reply, rewritten) = self.interpret(command, request, count);
                self.to_server.extend_from_slice(rewritten.as_deref().unwrap_or(request));
                self.note_sent(command, Some(request), reply);
            }
        }
        self.forwarded += 1;
        true
    }

    fn begin_streaming(&mut self, bytes: &[u8]) -> Result<usize, ProtocolError> {
        let count = word_count(bytes);
        let command = command::classify(bytes, count);
        let is_needed = self.transaction.is_some() || matches!(command, Command::Eval | Command::ScriptLoad);
        let (scanner, copy) = (RequestScanner::default(), is_needed.then(Vec::new));
        self.streamed = Some(Box::new(Streamed { scanner, command, count, copy }));
        self.stream(bytes)
    }

    fn stream(&mut self, bytes: &[u8]) -> Result<usize, ProtocolError> {
        let Some(streamed) = &mut self.streamed else { return Ok(0) };
        let scanned = streamed.scanner.scan(bytes)?;
        let piece = &bytes[..scanned.length];
        self.to_server.extend_from_slice(piece);
        streamed.copy.take_if(|copy| copy.len() + piece.len() > transaction::LARGEST);
        streamed.copy.iter_mut().for_each(|copy| copy.extend_from_slice(piece));
        if let Some(streamed) = self.streamed.take_if(|_| scanned.is_complete) {
            let Streamed { command, count, copy, .. } = *streamed;
            // These would have had to be read whole, or changed, before they were sent.
            self.is_untracked |= matches!(command, Command::Setting | Command::Scan(_) | Command::Exec);
            let (reply, _) = self.interpret(command, copy.as_deref().unwrap_or_default(), count);
            self.note_sent(command, copy.as_deref(), reply);
            self.forwarded += 1;
        }
        Ok(scanned.length)
    }

    /// Returns what the reply to this request will mean, and the request to send in its place, if any.
    fn interpret(&self, command: Command, request: &[u8], count: usize) -> (Reply, Option<Vec<u8>>) {
        let script = |index: usize, origin: Origin| match resp::words(request).nth(index) {
            Some(text) if !self.knowledge.scripts.has(text, origin) => Reply::Script(text.into(), origin),
            _ => Reply::Plain,
        };
        let names = Some(count - 1).filter(|names| *names > 0);
        let reply = match command {
            Command::Setting => {
                let (changes, rewritten) = client_state::changes(request, &self.knowledge);
                return (Reply::Setting(changes), rewritten);
            }
            Command::Scan(index) => {
                return (Reply::Cursor { epoch: self.epoch() }, cursor::rewrite(request, index, self.epoch()));
            }
            Command::Reset => Reply::Setting(vec![Change::Reset]),
            Command::Subscribe(kind) => Reply::Confirmations { kind, is_subscribe: true, left: names },
            Command::Unsubscribe(kind) => Reply::Confirmations { kind, is_subscribe: false, left: names },
            Command::Eval => script(1, Origin::Eval),
            Command::ScriptLoad => script(2, Origin::Load),
            Command::ScriptFlush => Reply::ScriptFlush,
            Command::ClientId => Reply::ClientId,
            Command::LeavesProtocol => Reply::LeavesProtocol,
            _ => Reply::Plain,
        };
        (reply, None)
    }

    /// Notes a request that has been sent. `request` is absent if it was too large to be kept.
    fn note_sent(&mut self, command: Command, request: Option<&[u8]>, reply: Reply) {
        let size = request.map_or(0, <[u8]>::len);
        let is_in_transaction = self.transaction.is_some();
        let reply = match command {
            Command::Reset => {
                (self.transaction, self.watch, self.reply_mode) = (None, Watch::None, ReplyMode::On);
                self.wants_notifications = false;
                reply
            }
            Command::Quit => {
                self.end = Some(End::Closed);
                reply
            }
            Command::Exec | Command::Discard if let Some(transaction) = self.transaction.take() => {
                self.watch = Watch::None;
                let reply = if command == Command::Exec { transaction.into_reply() } else { Reply::Discard };
                if matches!(reply, Reply::Plain) {
                    self.expected.forget_transaction();
                }
                reply
            }
            _ if is_in_transaction => self.queue(command, request, reply),
            Command::Multi => {
                self.transaction = Some(Box::new(Transaction::new(request.unwrap_or_default())));
                Reply::Multi { is_replayed: self.replayed > 0 }
            }
            Command::Watch if self.watch == Watch::None => {
                self.watch = Watch::Armed;
                reply
            }
            Command::Unwatch => {
                self.watch = Watch::None;
                reply
            }
            _ => reply,
        };
        if self.transaction.is_none() {
            self.caching = request.filter(|_| command == Command::ClientCaching).map(<[u8]>::to_vec);
        }
        if command != Command::Setting {
            self.writes.note_request();
        }
        self.expect(reply, size);
    }

    /// Notes a request within a transaction, and returns what its immediate reply will mean.
    fn queue(&mut self, command: Command, request: Option<&[u8]>, reply: Reply) -> Reply {
        let Some(transaction) = &mut self.transaction else { return reply };
        transaction.record(request);
        match (command, reply) {
            // The server refuses these at once.
            (Command::Multi | Command::Watch, _) => return Reply::Plain,
            // These give the reply to `EXEC` more or fewer elements than it announces.
            (Command::ClientReply(_), _) | (_, Reply::Confirmations { .. } | Reply::LeavesProtocol) => {
                self.is_untracked = true;
            }
            (_, reply) if transaction.is_portable() => transaction.queue(reply),
            (_, Reply::Plain | Reply::Script(..)) => transaction.queue(Reply::Plain),
            _ => self.is_untracked = true,
        }
        Reply::Queued
    }

    fn block(&mut self, request: &[u8], blocked: Blocked) {
        if blocked.purpose == Purpose::Confirmation {
            match std::mem::replace(&mut self.writes, Writes::Unconfirmed) {
                Writes::InDoubt => return self.expect(Reply::Own(WRITES_IN_DOUBT.to_vec()), request.len()),
                Writes::HandedOver => {
                    self.to_server.extend_from_slice(&resp::encode(&["SPUBLISH", UNHEARD_CHANNEL, ""]));
                    self.expected.push(Reply::Plain, true, 0);
                }
                Writes::Confirmed | Writes::Unconfirmed => {}
            }
        } else {
            self.writes.note_request();
        }
        for (index, request) in blocked.last_entry_requests() {
            self.to_server.extend_from_slice(&request);
            self.expected.push(Reply::LastEntry(index), true, 0);
        }
        self.to_server.extend_from_slice(request);
        (self.blocked, self.caching) = (Some(Box::new(blocked)), None);
        self.expect(Reply::Blocked, 0);
    }

    fn set_reply_mode(&mut self, mode: ReplyMode) {
        if mode == ReplyMode::On {
            self.expected.push(Reply::Own(OK.to_vec()), false, 0);
        }
        if (self.reply_mode, mode) != (ReplyMode::Off, ReplyMode::Skip) {
            self.reply_mode = mode;
        }
    }

    /// Queues the reply to a request of the client, muted if the client has had it or does not want it.
    fn expect(&mut self, reply: Reply, size: usize) {
        let is_muted = match self.reply_mode {
            _ if self.replayed > 0 => {
                self.replayed -= 1;
                true
            }
            ReplyMode::On => false,
            ReplyMode::Off => true,
            ReplyMode::Skip => {
                self.reply_mode = ReplyMode::On;
                true
            }
        };
        self.expected.push(reply, is_muted, size);
    }
}
