//! All that passes between one client and its server, without I/O.
//!
//! The session appends what it receives to `from_client` and `from_server`, calls [`Conversation::advance`], and sends
//! `to_server` and `to_client`. [`requests`] and [`replies`] are the two directions, and [`moving`] is the change of
//! server.

mod expected;
mod moving;
mod replies;
mod requests;

use std::sync::Arc;

use redisop_protocol::peer_reports::Master;

use self::expected::Expected;
pub use self::expected::Reply;
pub use self::moving::{Departure, Handshake};
use self::moving::{Marker, Writes};
use self::replies::Delivery;
pub use self::replies::is_out_of_band;
use self::requests::{Streamed, Watch};
use crate::blocking::Blocked;
use crate::client_ids::{ClientIds, Identity};
use crate::client_state::ClientState;
use crate::command::ReplyMode;
use crate::logins::Logins;
use crate::resp::{ReplyScanner, inline};
use crate::scripts::Scripts;
use crate::transaction::Transaction;

/// A frame of up to this size is handled whole, and a larger one is streamed. A direction also stops reading while it
/// has this much to send.
pub const WINDOW: usize = 16 << 10;
/// An empty buffer keeps up to this capacity.
const IDLE_CAPACITY: usize = 512;

/// What all conversations of a gateway share.
#[derive(Default)]
pub struct Knowledge {
    pub scripts: Scripts,
    pub client_ids: ClientIds,
    pub logins: Logins,
}

/// Why a client's connection ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// The client or the server has ended it, as they could without a gateway.
    Closed,
    /// The master is gone, and has not answered a request. The client must decide whether to send it again.
    Unanswered,
    /// The master is gone, and the connection has state that cannot be carried over.
    NotPortable,
    /// The next master has refused the client's login or settings.
    Refused,
    /// A request has waited too long for a master, and those behind it cannot do without it.
    HoldTimeout,
    /// The client or the server has sent something that is not RESP.
    ProtocolError,
    TooManyConnections,
    /// The gateway is stopping.
    Stopping,
}

/// Which requests may go to the server.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Gate {
    #[default]
    Shut,
    /// Only the rest of a transaction that is too large to be carried over.
    Draining,
    Open,
}

/// One client's connection, as far as it can be told from its bytes.
#[derive(Default)]
pub struct Conversation {
    pub from_client: Vec<u8>,
    pub to_server: Vec<u8>,
    pub from_server: Vec<u8>,
    pub to_client: Vec<u8>,
    pub gate: Gate,
    /// The client will send nothing more, and may have left.
    pub has_client_closed: bool,
    /// The server, while there is one.
    pub master: Option<Master>,
    /// The requests that have been forwarded since the session last counted them.
    pub forwarded: u64,
    /// Present once the client has asked for its id.
    pub identity: Option<Arc<Identity>>,
    /// Present once the connection is to end after the replies that are due.
    pub end: Option<End>,
    knowledge: Arc<Knowledge>,
    state: ClientState,

    /// The request that is being streamed.
    streamed: Option<Box<Streamed>>,
    transaction: Option<Box<Transaction>>,
    watch: Watch,
    blocked: Option<Box<Blocked>>,
    /// A `CLIENT CACHING` whose command has not come yet.
    caching: Option<Vec<u8>>,
    /// The gateway plays `CLIENT REPLY` itself. If the server did, no one could tell when a request has been executed.
    reply_mode: ReplyMode,
    /// The number of requests at the start of `from_client` that the client has had replies to from an earlier server.
    replayed: usize,
    wants_notifications: bool,
    /// The gateway has lost track of the replies, as after `MONITOR`, and only copies bytes.
    is_untracked: bool,

    expected: Expected,
    scanner: ReplyScanner,
    /// What happens to the reply that is being scanned.
    delivery: Option<Delivery>,
    /// The number of expected replies that are elements of an aggregate whose start has been passed on.
    open_elements: usize,
    /// The gateway's own pushes, which wait for the end of that reply.
    pushes: Vec<u8>,
    marker: Marker,
    writes: Writes,
}

impl Conversation {
    /// Returns the conversation of a new client, which has no server yet.
    pub fn new(knowledge: Arc<Knowledge>) -> Self {
        Self { knowledge, ..Self::default() }
    }

    /// Handles all that has been received, as far as the gate allows.
    pub fn advance(&mut self) -> Result<(), End> {
        self.deliver_replies()?;
        self.deliver_own();
        while self.forward_requests() {
            self.deliver_own();
        }
        self.deliver_own();
        self.check_copying()
    }

    /// Fails if the gateway has lost track while it still has something to hide from the client or the server.
    fn check_copying(&self) -> Result<(), End> {
        let has_own_part = || {
            self.watch == Watch::Lost
                || self.replayed > 0
                || self.reply_mode != ReplyMode::On
                || self.expected.has_hidden()
        };
        if self.is_untracked && has_own_part() { Err(End::NotPortable) } else { Ok(()) }
    }

    /// Returns true if there is room for more bytes from the client.
    pub fn wants_requests(&self) -> bool {
        let is_inline = self.streamed.is_none() && self.from_client.first().is_some_and(|first| *first != b'*');
        let room = if is_inline { inline::LONGEST + 1 } else { WINDOW };
        self.end.is_none()
            && self.from_client.len() < room
            && self.to_server.len() < WINDOW
            && self.has_room_to_answer()
    }

    /// The gateway answers a few requests itself, and must not pile those answers up for a client that does not read.
    fn has_room_to_answer(&self) -> bool {
        !self.expected.is_empty() || self.delivery.is_some() || self.to_client.len() < 4 * WINDOW
    }

    /// Returns true if there is room for more bytes from the server.
    pub fn wants_replies(&self) -> bool {
        self.to_client.len() < WINDOW
    }

    /// Returns true if each request that was forwarded has been answered.
    pub fn is_answered(&self) -> bool {
        self.expected.is_empty() && self.streamed.is_none() && self.delivery.is_none() && self.to_server.is_empty()
    }

    /// Returns true if a blocking command is all that has not been answered.
    pub fn is_blocked(&self) -> bool {
        self.blocked.is_some() && self.expected.has_only_blocked() && self.to_server.is_empty()
    }

    /// Returns true if a blocking command is among the requests that have not been answered.
    pub fn may_block(&self) -> bool {
        self.blocked.is_some()
    }

    /// Returns true if the client has sent something that has not been forwarded.
    pub fn is_waiting(&self) -> bool {
        !self.from_client.is_empty()
    }

    /// Returns true if a client that sends nothing more will get another reply without waiting for data.
    pub fn can_still_answer(&self) -> bool {
        let is_held = self.is_waiting() && self.gate != Gate::Open;
        let is_due = !self.expected.is_empty() || self.delivery.is_some() || !self.to_server.is_empty();
        !self.is_blocked() && (is_held || is_due) && !(self.is_untracked && self.to_server.is_empty())
    }

    /// Frees the memory of the buffers that are empty, so that an idle connection costs little.
    pub fn shrink(&mut self) {
        for buffer in [&mut self.from_client, &mut self.to_server, &mut self.from_server, &mut self.to_client] {
            if buffer.is_empty() && buffer.capacity() > IDLE_CAPACITY {
                *buffer = vec![];
            }
        }
    }

    fn epoch(&self) -> u64 {
        self.master.map_or(0, |master| master.epoch)
    }
}

#[cfg(test)]
mod tests;
