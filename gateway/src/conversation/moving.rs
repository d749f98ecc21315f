//! Takes a conversation from one server to the next.

use std::time::Duration;

use redisop_protocol::gateway::MARKER_CHANNEL;
use redisop_protocol::peer_reports::Master;

use super::expected::{Expected, Reply};
use super::replies::Delivery;
use super::requests::{Next, Watch, next_request, word_count};
use super::{Conversation, End, Gate};
use crate::blocking::Purpose;
use crate::client_ids::Redirect;
use crate::command::{self, Command, ReplyMode};
use crate::resp::{self, Batch, ReplyScanner};

const FLUSH_RESP3: &[u8] = b">2\r\n$10\r\ninvalidate\r\n_\r\n";
const FLUSH_RESP2: &[u8] = b"*3\r\n$7\r\nmessage\r\n$20\r\n__redis__:invalidate\r\n$-1\r\n";

/// How a server has gone.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Departure {
    /// It has answered each write that it applied, and its successor has them all.
    Handover,
    /// Nothing is known about what it has not answered, and its last writes may be lost.
    Crash,
}

/// Where a subscriber's stream is, relative to the marker of the handover with this epoch.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Marker {
    /// The connection is not subscribed to the marker channel.
    #[default]
    None,
    /// On the old master. Without the marker, the end of the stream would be missing.
    Awaited(u64),
    /// On the new master, which has sent the old one's messages too until the marker.
    Skipping(u64),
    Passed,
}

/// What a `WAIT` on this connection would have to confirm.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Writes {
    #[default]
    Confirmed,
    Unconfirmed,
    /// Some went to the master before a handover, so the present server does not count them as this connection's.
    HandedOver,
    /// Some went to a master that was lost. The present one would confirm them without having them.
    InDoubt,
}

impl Writes {
    /// Notes a request that may be a write.
    pub fn note_request(&mut self) {
        if *self == Self::Confirmed {
            *self = Self::Unconfirmed;
        }
    }
}

/// What a new server must be told before it gets the client's requests, in this order.
pub struct Handshake {
    pub login: Batch,
    pub asks_for_id: bool,
    pub tracking: Vec<Vec<Vec<u8>>>,
    pub redirect: Option<Redirect>,
    pub subscriptions: Batch,
}

impl Conversation {
    /// Returns true if the connection can be left alone until the master has changed.
    pub fn is_at_rest(&self) -> bool {
        self.is_untracked || self.is_blocked() || (self.is_answered() && !self.has_large_transaction())
    }

    /// Returns true if the client would notice that its connection has no server, even without sending a request.
    pub fn needs_server(&self) -> bool {
        let is_listening = self.state.is_subscribed() || self.state.is_tracking() || self.identity.is_some();
        is_listening || self.is_waiting() || self.blocked.is_some() || self.transaction.is_some()
    }

    /// Returns true if the client has a subscription.
    pub fn is_subscribed(&self) -> bool {
        self.state.is_subscribed()
    }

    /// Returns true if a connection to the next master can be made before it is the master.
    pub fn can_have_spare(&self) -> bool {
        !self.is_untracked && self.state.redirect.is_none()
    }

    /// Returns a number that changes whenever [`Self::handshake`] would.
    pub fn revision(&self) -> u64 {
        self.state.revision
    }

    /// Returns what a new server must be told. With `is_spare`, a subscriber also gets the marker from it.
    pub fn handshake(&self, gateway_password: &str, is_spare: bool) -> Result<Handshake, End> {
        let mut subscriptions = self.state.subscriptions();
        if is_spare && self.is_subscribed() {
            subscriptions.add(&["SSUBSCRIBE", MARKER_CHANNEL]);
        }
        Ok(Handshake {
            login: self.state.login(&self.knowledge.logins, gateway_password).ok_or(End::Refused)?,
            asks_for_id: self.identity.is_some(),
            tracking: self.state.tracking().to_vec(),
            redirect: self.state.redirect.clone(),
            subscriptions,
        })
    }

    /// Has a subscriber that is at rest get the marker of this handover from its present server.
    pub fn await_marker(&mut self, epoch: u64) {
        // The request would wait behind a blocked command, and be queued in a transaction.
        let can_ask = self.is_answered() && self.transaction.is_none() && !self.is_untracked;
        if self.is_subscribed() && can_ask && self.marker != Marker::Awaited(epoch) {
            self.marker = Marker::Awaited(epoch);
            self.change_marker_subscription(true);
        }
    }

    /// Undoes [`Self::await_marker`] after a handover that has left the connection open.
    pub fn stop_awaiting_marker(&mut self) {
        if let Marker::Awaited(_) = self.marker {
            self.marker = Marker::Passed;
            self.change_marker_subscription(false);
        }
    }

    fn change_marker_subscription(&mut self, is_subscribe: bool) {
        let command = if is_subscribe { "SSUBSCRIBE" } else { "SUNSUBSCRIBE" };
        self.to_server.extend_from_slice(&resp::encode(&[command, MARKER_CHANNEL]));
        self.expected.push(Reply::MarkerSubscription { is_subscribe }, true, 0);
    }

    /// Returns true if the server's connection must be read to its end before [`Self::leave_server`].
    pub fn needs_last_bytes(&self) -> bool {
        !self.is_answered() || self.is_subscribed()
    }

    /// Forgets the server, and puts what the next one must get again before the client's waiting requests.
    pub fn leave_server(&mut self, departure: Departure) -> Result<(), End> {
        let is_in_frame = self.streamed.is_some() || self.delivery == Some(Delivery::Pass);
        if self.is_untracked {
            return Err(End::NotPortable);
        }
        if is_in_frame || !self.expected.has_no_request_of_the_client() {
            return Err(End::Unanswered);
        }
        if departure == Departure::Handover && matches!(self.marker, Marker::Awaited(_)) {
            // The master has dropped messages that this subscriber was too slow to take.
            return Err(End::Unanswered);
        }
        let again = self.requests_to_send_again(departure)?;
        self.from_client.splice(..0, again);
        if self.watch == Watch::Armed {
            self.watch = Watch::Lost;
        }
        self.writes = match (self.writes, departure) {
            (Writes::InDoubt, _) | (Writes::Unconfirmed | Writes::HandedOver, Departure::Crash) => Writes::InDoubt,
            (Writes::Confirmed, Departure::Crash) => Writes::Confirmed,
            (_, Departure::Handover) => Writes::HandedOver,
        };
        (self.master, self.gate, self.marker) = (None, Gate::Shut, Marker::None);
        (self.expected, self.scanner, self.delivery) = (Expected::default(), ReplyScanner::default(), None);
        (self.to_server, self.from_server) = (vec![], vec![]);
        self.identity.iter().for_each(|identity| identity.set(None));
        Ok(())
    }

    fn requests_to_send_again(&mut self, departure: Departure) -> Result<Vec<u8>, End> {
        let mut answered = Batch::default();
        self.caching.take().iter().for_each(|caching| answered.add_encoded(caching));
        if let Some(transaction) = self.transaction.take() {
            let requests = transaction.again().ok_or(End::NotPortable)?;
            answered.bytes.extend(requests.bytes);
            answered.count += requests.count;
        }
        self.replayed += answered.count;
        let Some(blocked) = self.blocked.take() else { return Ok(answered.bytes) };
        // Bytes that have not been passed on are the start of a reply.
        let had_no_effect = departure == Departure::Handover && self.from_server.is_empty();
        if !had_no_effect && blocked.purpose != Purpose::Read {
            return Err(End::Unanswered);
        }
        Ok([answered.bytes, blocked.again().ok_or(End::NotPortable)?].concat())
    }

    /// Goes on with a server that has had the [`Handshake`], and has sent `received` since. `is_spare` is as there.
    pub fn join_server(&mut self, master: Master, id: Option<i64>, received: Vec<u8>, is_spare: bool) {
        (self.master, self.from_server) = (Some(master), received);
        self.identity.iter().for_each(|identity| identity.set(id.map(|id| (master.ip, id))));
        if is_spare && self.is_subscribed() {
            self.marker = Marker::Skipping(master.epoch);
            self.change_marker_subscription(false);
        }
        // The new server does not know which keys the client has cached.
        match &self.state.redirect {
            Some(redirect) => redirect.flush(),
            None if self.state.is_tracking() && self.state.is_resp3 => self.flush_cache(),
            None => {}
        }
    }

    /// Tells the client to drop all that it has cached.
    pub fn flush_cache(&mut self) {
        if self.state.is_resp3 {
            self.pushes.extend_from_slice(FLUSH_RESP3);
        } else if self.is_subscribed() {
            self.pushes.extend_from_slice(FLUSH_RESP2);
        }
    }

    /// Tells a client that has asked for it, once, to reconnect within this time.
    pub fn give_notice(&mut self, time: Duration) {
        if std::mem::take(&mut self.wants_notifications) && self.state.is_resp3 {
            let push = format!(">4\r\n$6\r\nMOVING\r\n:1\r\n:{}\r\n_\r\n", time.as_secs());
            self.pushes.extend_from_slice(push.as_bytes());
        }
    }

    /// Answers each waiting request with an error, as there has been no master for this long. No other reply may be due.
    pub fn refuse_waiting(&mut self, waited: Duration) {
        let error =
            format!("-MASTERDOWN the gateway has had no master for {waited:?}, and has not sent this command\r\n");
        while self.is_waiting() && self.end.is_none() {
            let (command, count, length) = match next_request(&self.from_client) {
                Ok(Next::Whole(request, length)) => {
                    (Some(command::classify(&request, word_count(&request))), word_count(&request), length)
                }
                Ok(Next::Partial) => return,
                Ok(Next::TooLarge) | Err(_) => (None, 1, 0),
            };
            self.from_client.drain(..length);
            if count == 0 {
                continue;
            }
            self.to_client.extend_from_slice(error.as_bytes());
            // After a refused `SELECT` or `MULTI`, the requests behind it would do something else than they were meant to.
            let stands_alone = matches!(
                command,
                Some(Command::Plain | Command::Blocking | Command::Scan(_) | Command::Eval | Command::ScriptLoad)
            );
            if !stands_alone || self.transaction.is_some() || self.replayed > 0 || self.reply_mode != ReplyMode::On {
                self.end = Some(End::HoldTimeout);
            }
        }
    }
}
