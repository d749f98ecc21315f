//! From the server to the client: passes replies and pushes on, and learns from them what the server has accepted.

use redisop_protocol::gateway::MARKER_CHANNEL;

use super::expected::Reply;
use super::moving::{Marker, Writes};
use super::{Conversation, End, WINDOW};
use crate::blocking::Purpose;
use crate::client_state::SubscriptionKind;
use crate::cursor;
use crate::resp::{self, ReplyScanner};
use crate::scripts::Origin;

/// What happens to a frame from the server.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Delivery {
    Pass,
    Drop,
}

/// How a frame is dealt with.
enum Handling {
    Whole(Delivery),
    /// This many bytes of its start have been dealt with. Its elements follow as replies of their own.
    Opened(usize),
}

/// Returns true if the frame at the start of `bytes` is a pub/sub message or another push that answers no request.
/// `may_be_array` says that the connection is a RESP2 subscriber.
pub fn is_out_of_band(bytes: &[u8], may_be_array: bool) -> bool {
    let kind = || resp::words(bytes).next().unwrap_or_default();
    match bytes[0] {
        b'>' => !kind().ends_with(b"subscribe"),
        b'*' => may_be_array && matches!(kind(), b"message" | b"pmessage" | b"smessage"),
        _ => false,
    }
}

impl Conversation {
    pub(super) fn deliver_replies(&mut self) -> Result<(), End> {
        let mut input = std::mem::take(&mut self.from_server);
        self.to_client.reserve(input.len());
        let mut done = 0;
        while done < input.len() {
            self.deliver_own();
            match self.deliver_next(&input[done..])? {
                0 => break,
                length => done += length,
            }
        }
        input.drain(..done);
        self.from_server = input;
        Ok(())
    }

    /// Passes on the gateway's own answers and pushes, if their turn has come.
    pub(super) fn deliver_own(&mut self) {
        if self.delivery.is_some() || self.open_elements > 0 || self.is_untracked {
            return;
        }
        while let Some(Reply::Own(_)) = self.expected.front() {
            if let Some((Reply::Own(answer), false)) = self.expected.pop() {
                self.to_client.extend_from_slice(&answer);
            }
        }
        if !self.pushes.is_empty() {
            self.to_client.append(&mut self.pushes);
        }
    }

    /// Returns how many bytes it has taken.
    fn deliver_next(&mut self, bytes: &[u8]) -> Result<usize, End> {
        if self.is_untracked {
            self.check_copying()?;
            self.to_client.extend_from_slice(bytes);
            return Ok(bytes.len());
        }
        let delivery = match self.delivery {
            Some(delivery) => delivery,
            None => match self.begin_frame(bytes)? {
                None => return Ok(0),
                Some(Handling::Opened(length)) => return Ok(length),
                Some(Handling::Whole(_)) if self.is_untracked => return self.deliver_next(bytes),
                Some(Handling::Whole(delivery)) => delivery,
            },
        };
        let scanned = self.scanner.scan(bytes).map_err(|_| End::ProtocolError)?;
        if delivery == Delivery::Pass {
            self.to_client.extend_from_slice(&bytes[..scanned.length]);
        }
        self.delivery = Some(delivery).filter(|_| !scanned.is_complete);
        Ok(scanned.length)
    }

    /// Decides about the frame at the start of `bytes`. Returns `None` if that takes more of it.
    fn begin_frame(&mut self, bytes: &[u8]) -> Result<Option<Handling>, End> {
        let is_subscriber = !self.state.is_resp3 && (self.state.is_subscribed() || self.marker != Marker::None);
        let head = match self.expected.front() {
            Some(Reply::Plain | Reply::Queued | Reply::LeavesProtocol) if bytes[0] != b'>' && !is_subscriber => bytes,
            _ => match ReplyScanner::default().scan(bytes).map_err(|_| End::ProtocolError)? {
                scanned if scanned.is_complete => &bytes[..scanned.length],
                _ if bytes.len() >= WINDOW => bytes,
                _ => return Ok(None),
            },
        };
        if is_out_of_band(head, is_subscriber) {
            return Ok(Some(Handling::Whole(self.note_message(head))));
        }
        self.open_elements = self.open_elements.saturating_sub(1);
        let Some((reply, is_muted)) = self.expected.pop() else {
            // A server speaks unasked only to say why it closes the connection, as at `maxclients`.
            self.end = self.end.or(resp::is_error(head).then_some(End::Closed));
            return Ok(Some(Handling::Whole(Delivery::Pass)));
        };
        let handling = if resp::is_error(head) {
            self.note_refusal(reply, head)?;
            None
        } else {
            self.note_success(reply, is_muted, head)
        };
        self.is_untracked |= self.state.is_too_large();
        Ok(handling.or(Some(Handling::Whole(if is_muted { Delivery::Drop } else { Delivery::Pass }))))
    }

    fn note_message(&mut self, message: &[u8]) -> Delivery {
        if self.marker == Marker::None {
            return Delivery::Pass;
        }
        let mut words = resp::words(message);
        let is_marker = words.next() == Some(b"smessage") && words.next() == Some(MARKER_CHANNEL.as_bytes());
        let epoch: Option<u64> = words.next().filter(|_| is_marker).and_then(resp::parse);
        let is_duplicate = matches!(self.marker, Marker::Skipping(_));
        if matches!(self.marker, Marker::Awaited(awaited) | Marker::Skipping(awaited) if Some(awaited) == epoch) {
            self.marker = Marker::Passed;
        }
        if is_marker || is_duplicate { Delivery::Drop } else { Delivery::Pass }
    }

    fn note_refusal(&mut self, reply: Reply, error: &[u8]) -> Result<(), End> {
        match reply {
            Reply::Multi { is_replayed: true } => return Err(End::Refused),
            Reply::Multi { .. } => {
                // What was sent behind a refused `MULTI` is executed, and not queued as the gateway has noted.
                let is_alone = self.expected.is_empty() && self.transaction.take_if(|open| open.is_empty()).is_some();
                self.is_untracked |= !is_alone;
            }
            Reply::Queued => {
                if let Some(transaction) = self.transaction.as_mut().filter(|_| !self.expected.has_multi()) {
                    transaction.is_spoiled = true;
                }
            }
            // The transaction may still be open.
            Reply::Discard | Reply::FailedWatch => self.is_untracked = true,
            Reply::Blocked => self.blocked = None,
            // A script that fails while it runs is cached all the same.
            Reply::Script(text, Origin::Eval) if memchr::memmem::find(error, b"user_script").is_some() => {
                self.knowledge.scripts.remember(text, Origin::Eval);
            }
            Reply::MarkerSubscription { .. } => self.marker = Marker::None,
            _ => {}
        }
        Ok(())
    }

    /// Returns how the frame is dealt with, if not as a whole and as the request has asked.
    fn note_success(&mut self, reply: Reply, is_muted: bool, head: &[u8]) -> Option<Handling> {
        let mut words = resp::words(head);
        match reply {
            Reply::Exec { count, special } => {
                let (_, length) = resp::count(head).filter(|(elements, _)| head[0] == b'*' && *elements == count)?;
                self.open(&head[..length], count, special, is_muted);
                return Some(Handling::Opened(length));
            }
            Reply::Cursor { epoch } => {
                let cursor = cursor::for_client(resp::parse(words.next()?)?, epoch).to_string();
                self.open(format!("*2\r\n${}\r\n{cursor}\r\n", cursor.len()).as_bytes(), 1, vec![], is_muted);
                return Some(Handling::Opened(head.len() - words.rest.len()));
            }
            Reply::FailedWatch if !is_muted => {
                self.to_client.extend_from_slice(if self.state.is_resp3 { b"_\r\n" } else { b"*-1\r\n" });
                return Some(Handling::Whole(Delivery::Drop));
            }
            Reply::Confirmations { kind, is_subscribe, left } => {
                self.note_confirmation(kind, is_subscribe, left, words.nth(1));
                // The server sends these even under `CLIENT REPLY OFF`.
                return Some(Handling::Whole(Delivery::Pass));
            }
            Reply::Setting(changes) => changes.into_iter().for_each(|change| self.state.apply(change)),
            Reply::Blocked => {
                let is_confirmation = self.blocked.take()?.purpose == Purpose::Confirmation;
                if is_confirmation && resp::parse::<u32>(words.last()?)? > 0 {
                    self.writes = Writes::Confirmed;
                }
            }
            Reply::LastEntry(index) => self.blocked.as_mut()?.resolve(index, words.next()),
            Reply::Script(text, origin) => self.knowledge.scripts.remember(text, origin),
            Reply::ScriptFlush => self.knowledge.scripts.flush(),
            Reply::ClientId => {
                let (id, identity) = (resp::parse(words.next()?)?, self.identity.get_or_insert_default());
                identity.set(self.master.map(|master| (master.ip, id)));
                self.knowledge.client_ids.note(id, identity);
                self.state.revision += 1;
            }
            Reply::LeavesProtocol => self.is_untracked = true,
            Reply::MarkerSubscription { is_subscribe: false } => {
                // The new master has not sent the marker, so no one knows which messages are missing.
                if let Marker::Skipping(_) = std::mem::take(&mut self.marker) {
                    self.end = Some(End::NotPortable);
                }
            }
            _ => {}
        }
        None
    }

    /// Passes on the start of an aggregate, and expects its remaining `count` elements as replies of their own.
    fn open(&mut self, start: &[u8], count: usize, special: Vec<(usize, Reply)>, is_muted: bool) {
        if !is_muted {
            self.to_client.extend_from_slice(start);
        }
        self.open_elements += count;
        let mut end = count;
        for (index, reply) in special.into_iter().rev() {
            self.expected.push_elements(Reply::Plain, end - index - 1, is_muted);
            self.expected.push_elements(reply, 1, is_muted);
            end = index;
        }
        self.expected.push_elements(Reply::Plain, end, is_muted);
    }

    fn note_confirmation(
        &mut self,
        kind: SubscriptionKind,
        is_subscribe: bool,
        left: Option<usize>,
        name: Option<&[u8]>,
    ) {
        match name {
            Some(name) if is_subscribe => self.state.subscribe(kind, name),
            Some(name) => self.state.unsubscribe(kind, name),
            // The name is longer than the window.
            None => self.is_untracked = true,
        }
        let left = left.map(|left| left - 1);
        if left.map_or_else(|| self.state.is_subscribed_to(kind), |left| left > 0) {
            self.expected.push_elements(Reply::Confirmations { kind, is_subscribe, left }, 1, false);
        }
    }
}
