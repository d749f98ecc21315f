//! The replies that are due, in order, and what each will mean.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::client_state::{Change, SubscriptionKind};
use crate::scripts::Origin;

/// Forwarding pauses once the requests behind the special entries add up to this many bytes, until all are answered.
const HEAVIEST: usize = 1 << 20;

/// What a reply means to the gateway.
pub enum Reply {
    Plain,
    /// To `MULTI`. A replayed one is sent alone: if it failed, the commands behind it would be executed.
    Multi {
        is_replayed: bool,
    },
    /// To a command in a transaction.
    Queued,
    /// To an `EXEC` of `count` commands, some of whose replies are special.
    Exec {
        count: usize,
        special: Vec<(usize, Reply)>,
    },
    Discard,
    /// To the `DISCARD` that was sent in place of an `EXEC` whose `WATCH` was on an earlier server.
    FailedWatch,
    Setting(Vec<Change>),
    /// One confirmation for each name. Without names, one for each subscription of the kind.
    Confirmations {
        kind: SubscriptionKind,
        is_subscribe: bool,
        left: Option<usize>,
    },
    Blocked,
    /// To the request that resolves the `$` at this index of the blocked command.
    LastEntry(usize),
    Cursor {
        epoch: u64,
    },
    Script(Arc<[u8]>, Origin),
    ScriptFlush,
    ClientId,
    LeavesProtocol,
    /// To the gateway's own subscription to the marker channel, or to the end of it.
    MarkerSubscription {
        is_subscribe: bool,
    },
    /// The gateway's own answer, for which nothing has been sent to the server.
    Own(Vec<u8>),
}

struct Entry {
    reply: Reply,
    /// Only plain and queued replies are counted, so a pipeline of any length takes one entry.
    count: usize,
    is_muted: bool,
}

/// The queue of replies. A muted reply is not passed to the client.
#[derive(Default)]
pub struct Expected {
    entries: VecDeque<Entry>,
    weight: usize,
}

impl Expected {
    /// Adds the reply to a request of `size` bytes.
    pub fn push(&mut self, reply: Reply, is_muted: bool, size: usize) {
        if self.entries.is_empty() {
            self.weight = 0;
        }
        match (self.entries.back_mut().filter(|last| last.is_muted == is_muted), &reply) {
            (Some(Entry { reply: Reply::Plain, count, .. }), Reply::Plain)
            | (Some(Entry { reply: Reply::Queued, count, .. }), Reply::Queued) => return *count += 1,
            (_, Reply::Plain | Reply::Queued | Reply::Multi { .. }) => self.weight += size_of::<Entry>(),
            _ => self.weight += size_of::<Entry>() + size,
        }
        self.entries.push_back(Entry { reply, count: 1, is_muted });
    }

    /// Puts `count` replies first. They are the elements of an aggregate whose header has been passed on.
    pub fn push_elements(&mut self, reply: Reply, count: usize, is_muted: bool) {
        if count > 0 {
            self.entries.push_front(Entry { reply, count, is_muted });
        }
    }

    /// Makes the replies of the transaction that has just ended plain, since nothing depends on them any more.
    pub fn forget_transaction(&mut self) {
        let mut plain = 0;
        while let Some(last) = self.entries.pop_back_if(|last| {
            !last.is_muted && matches!(last.reply, Reply::Queued | Reply::Multi { is_replayed: false })
        }) {
            plain += last.count;
            self.weight = self.weight.saturating_sub(size_of::<Entry>());
        }
        if plain > 0 {
            self.push(Reply::Plain, false, 0);
            self.entries.back_mut().into_iter().for_each(|last| last.count += plain - 1);
        }
    }

    /// Returns the next reply.
    pub fn front(&self) -> Option<&Reply> {
        self.entries.front().map(|entry| &entry.reply)
    }

    /// Removes the next reply, and returns it and whether it is muted.
    pub fn pop(&mut self) -> Option<(Reply, bool)> {
        let first = self.entries.front_mut()?;
        if first.count > 1 {
            first.count -= 1;
            let reply = if matches!(first.reply, Reply::Queued) { Reply::Queued } else { Reply::Plain };
            return Some((reply, first.is_muted));
        }
        self.entries.pop_front().map(|entry| (entry.reply, entry.is_muted))
    }

    /// Returns true if no reply is due.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Returns true if the reply to a blocking command is the only one that is due.
    pub fn has_only_blocked(&self) -> bool {
        self.entries.len() == 1 && matches!(self.front(), Some(Reply::Blocked))
    }

    /// Returns true if all that is due is for the gateway itself, or for the blocked command.
    pub fn has_no_request_of_the_client(&self) -> bool {
        let is_own = |entry: &Entry| {
            matches!(entry.reply, Reply::Blocked | Reply::LastEntry(_) | Reply::MarkerSubscription { .. })
        };
        self.entries.iter().all(is_own)
    }

    /// Returns true if the client is not to get exactly the replies that the server sends.
    pub fn has_hidden(&self) -> bool {
        self.entries.iter().any(|entry| entry.is_muted || matches!(entry.reply, Reply::Own(_) | Reply::FailedWatch))
    }

    /// Returns true if a `MULTI` is among the requests that have not been answered.
    pub fn has_multi(&self) -> bool {
        self.entries.iter().any(|entry| matches!(entry.reply, Reply::Multi { .. }))
    }

    /// Returns true if no request may be forwarded before more replies have come.
    pub fn must_wait(&self) -> bool {
        self.entries.back().is_some_and(|last| {
            let is_barrier =
                matches!(last.reply, Reply::Blocked | Reply::LeavesProtocol | Reply::Multi { is_replayed: true });
            is_barrier || self.weight > HEAVIEST
        })
    }
}
