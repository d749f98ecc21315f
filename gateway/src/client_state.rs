//! What a client has set on its connection, and the requests that set the same on another server.

use std::collections::{BTreeMap, BTreeSet};

use redisop_protocol::access::DEFAULT_USER;

use crate::client_ids::{ClientIds, Redirect};
use crate::command::Keyword;
use crate::conversation::Knowledge;
use crate::logins::{Claim, Logins};
use crate::resp::{self, Batch};

/// The most bytes of channel names and tracking requests that are kept for one connection.
const LARGEST: usize = 8 << 20;
/// What an entry costs besides its bytes.
const ENTRY_OVERHEAD: usize = 48;

/// The three name spaces of pub/sub.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SubscriptionKind {
    Channel,
    Pattern,
    Shard,
}

impl SubscriptionKind {
    fn command(self) -> &'static [u8] {
        match self {
            Self::Channel => b"SUBSCRIBE",
            Self::Pattern => b"PSUBSCRIBE",
            Self::Shard => b"SSUBSCRIBE",
        }
    }
}

/// A setting that the last request for it decides alone.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Slot {
    Database,
    Name,
    LibraryName,
    LibraryVersion,
    NoEvict,
    NoTouch,
    Capabilities,
    ReadOnly,
}

/// What a request changes if the server accepts it. It has no password.
pub enum Change {
    User(Claim),
    Protocol {
        is_resp3: bool,
    },
    Keep(Slot, Vec<u8>),
    /// The words of a `CLIENT TRACKING ON`, without its `REDIRECT`.
    Track(Vec<Vec<u8>>, Option<Redirect>),
    StopTracking,
    Reset,
}

/// Returns what a [`crate::command::Command::Setting`] changes, and the request to send in its place, if any.
pub fn changes(request: &[u8], knowledge: &Knowledge) -> (Vec<Change>, Option<Vec<u8>>) {
    let words: Vec<&[u8]> = resp::words(request).collect();
    let [first, second, third] = [0, 1, 2].map(|index| Keyword::of(words.get(index).copied()));
    let keep = |slot: Slot| vec![Change::Keep(slot, request.to_vec())];
    let changes = match (first.bytes(), second.bytes(), third.bytes()) {
        (b"auth", ..) => match words[1..] {
            [password] => vec![Change::User(knowledge.logins.claim(DEFAULT_USER.as_bytes(), password))],
            [user, password] => vec![Change::User(knowledge.logins.claim(user, password))],
            _ => vec![],
        },
        (b"hello", ..) => of_hello(&words[1..], &knowledge.logins),
        (b"select", ..) => keep(Slot::Database),
        (b"readonly" | b"readwrite", ..) => keep(Slot::ReadOnly),
        (_, b"setname", _) => keep(Slot::Name),
        (_, b"setinfo", b"lib-name") => keep(Slot::LibraryName),
        (_, b"setinfo", b"lib-ver") => keep(Slot::LibraryVersion),
        (_, b"no-evict", _) => keep(Slot::NoEvict),
        (_, b"no-touch", _) => keep(Slot::NoTouch),
        (_, b"capa", _) => keep(Slot::Capabilities),
        (_, b"tracking", b"off") => vec![Change::StopTracking],
        (_, b"tracking", b"on") => return of_tracking(&words, &knowledge.client_ids),
        _ => vec![],
    };
    (changes, None)
}

fn of_hello(arguments: &[&[u8]], logins: &Logins) -> Vec<Change> {
    let Some((version, mut options)) = arguments.split_first() else { return vec![] };
    let mut changes = vec![Change::Protocol { is_resp3: *version == b"3" }];
    loop {
        options = match options {
            [option, user, password, rest @ ..] if Keyword::is(option, b"auth") => {
                changes.push(Change::User(logins.claim(user, password)));
                rest
            }
            [option, name, rest @ ..] if Keyword::is(option, b"setname") => {
                changes.push(Change::Keep(Slot::Name, resp::encode(&[b"CLIENT", b"SETNAME".as_slice(), name])));
                rest
            }
            _ => return changes,
        };
    }
}

fn of_tracking(words: &[&[u8]], ids: &ClientIds) -> (Vec<Change>, Option<Vec<u8>>) {
    let mut kept: Vec<Vec<u8>> = words.iter().map(|word| word.to_vec()).collect();
    let mut index = 3;
    while index + 1 < words.len() && !Keyword::is(words[index], b"redirect") {
        index += if Keyword::is(words[index], b"prefix") { 2 } else { 1 };
    }
    let Some(told) = words.get(index + 1).and_then(|id| resp::parse(id)) else {
        return (vec![Change::Track(kept, None)], None);
    };
    // The client may have asked for the id on an earlier master.
    let redirect = ids.find(told);
    kept[index + 1] = redirect.current_id().unwrap_or(told).to_string().into_bytes();
    let request = resp::encode(&kept);
    kept.drain(index..=index + 1);
    (vec![Change::Track(kept, Some(redirect))], Some(request))
}

/// The settings and subscriptions of one connection, as the server has confirmed them.
#[derive(Default)]
pub struct ClientState {
    /// Changes whenever anything else does.
    pub revision: u64,
    pub is_resp3: bool,
    /// The connection that gets this one's invalidation messages.
    pub redirect: Option<Redirect>,
    user: Option<Claim>,
    kept: BTreeMap<Slot, Vec<u8>>,
    /// Each `CLIENT TRACKING ON` since the last `OFF`, because they add up their prefixes.
    tracking: Vec<Vec<Vec<u8>>>,
    subscriptions: BTreeSet<(SubscriptionKind, Vec<u8>)>,
    subscriptions_size: usize,
    tracking_size: usize,
}

impl ClientState {
    /// Applies a change that the server has accepted.
    pub fn apply(&mut self, change: Change) {
        self.revision += 1;
        match change {
            Change::User(user) => self.user = Some(user),
            Change::Protocol { is_resp3 } => self.is_resp3 = is_resp3,
            Change::Keep(slot, request) => drop(self.kept.insert(slot, request)),
            Change::Track(words, redirect) => {
                if self.tracking.last() != Some(&words) {
                    self.tracking_size += words.iter().map(|word| word.len() + ENTRY_OVERHEAD).sum::<usize>();
                    self.tracking.push(words);
                }
                self.redirect = redirect;
            }
            Change::StopTracking => (self.tracking, self.tracking_size, self.redirect) = (vec![], 0, None),
            Change::Reset => {
                self.kept.retain(|slot, _| matches!(slot, Slot::LibraryName | Slot::LibraryVersion));
                *self = Self { revision: self.revision, kept: std::mem::take(&mut self.kept), ..Self::default() };
            }
        }
    }

    /// Notes a subscription that the server has confirmed.
    pub fn subscribe(&mut self, kind: SubscriptionKind, name: &[u8]) {
        self.revision += 1;
        if self.subscriptions.insert((kind, name.to_vec())) {
            self.subscriptions_size += name.len() + ENTRY_OVERHEAD;
        }
    }

    /// Notes the end of a subscription.
    pub fn unsubscribe(&mut self, kind: SubscriptionKind, name: &[u8]) {
        self.revision += 1;
        if self.subscriptions.remove(&(kind, name.to_vec())) {
            self.subscriptions_size -= name.len() + ENTRY_OVERHEAD;
        }
    }

    /// Returns true if the connection has any subscription.
    pub fn is_subscribed(&self) -> bool {
        !self.subscriptions.is_empty()
    }

    /// Returns true if the connection has a subscription of this kind.
    pub fn is_subscribed_to(&self, kind: SubscriptionKind) -> bool {
        self.subscriptions.range((kind, vec![])..).next().is_some_and(|(found, _)| *found == kind)
    }

    /// Returns true if the server tracks the keys that the client caches.
    pub fn is_tracking(&self) -> bool {
        !self.tracking.is_empty()
    }

    /// Returns true if there is more to remember than one connection may use.
    pub fn is_too_large(&self) -> bool {
        self.subscriptions_size + self.tracking_size > LARGEST
    }

    /// Returns the requests that restore the login and the settings, except for tracking. Returns `None` if the login
    /// is not proven.
    pub fn login(&self, logins: &Logins, gateway_password: &str) -> Option<Batch> {
        let mut batch = Batch::default();
        if let Some(claim) = &self.user {
            batch.add(&[b"AUTH", logins.proven(claim)?, gateway_password.as_bytes()]);
        }
        if self.is_resp3 {
            batch.add(&["HELLO", "3"]);
        }
        self.kept.values().for_each(|request| batch.add_encoded(request));
        Some(batch)
    }

    /// Returns the words of the requests that restore tracking, each without its `REDIRECT`.
    pub fn tracking(&self) -> &[Vec<Vec<u8>>] {
        &self.tracking
    }

    /// Returns the requests that restore the subscriptions. They must come last, since RESP2 then allows little else.
    pub fn subscriptions(&self) -> Batch {
        let mut batch = Batch::default();
        self.subscriptions.iter().for_each(|(kind, name)| batch.add(&[kind.command(), name]));
        batch
    }
}
