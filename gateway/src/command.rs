//! Sorts requests by what the gateway must do about them. It only passes on and counts all others.

use crate::client_state::SubscriptionKind;
use crate::resp::{self, Words};

/// What a request means to the gateway.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Command {
    Plain,
    Multi,
    Exec,
    Discard,
    Watch,
    Unwatch,
    /// Changes the connection's login, database, name, protocol or tracking.
    Setting,
    Reset,
    Quit,
    Subscribe(SubscriptionKind),
    Unsubscribe(SubscriptionKind),
    /// Can wait for data or for replicas.
    Blocking,
    /// Has a cursor as the word at this index.
    Scan(usize),
    Eval,
    ScriptLoad,
    ScriptFlush,
    ClientId,
    ClientReply(ReplyMode),
    ClientCaching,
    MaintenanceNotifications(bool),
    /// If it succeeds, the connection no longer has one reply for each request.
    LeavesProtocol,
}

/// The modes of `CLIENT REPLY`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ReplyMode {
    #[default]
    On,
    Off,
    Skip,
}

/// A word in lower case, or empty if it is longer than any that we look for.
pub struct Keyword([u8; 24], usize);

impl Keyword {
    /// Returns the keyword for this word.
    pub fn of(word: Option<&[u8]>) -> Self {
        let mut lower = [0; 24];
        // The server compares options as C strings.
        let word = word.and_then(|word| word.split(|byte| *byte == 0).next());
        let word = word.filter(|word| word.len() <= lower.len()).unwrap_or_default();
        lower.iter_mut().zip(word).for_each(|(lower, byte)| *lower = byte.to_ascii_lowercase());
        Self(lower, word.len())
    }

    /// Returns true if the server would read the word as this keyword.
    pub fn is(word: &[u8], keyword: &[u8]) -> bool {
        Self::of(Some(word)).bytes() == keyword
    }

    /// Returns the bytes, for a `match`.
    pub fn bytes(&self) -> &[u8] {
        &self.0[..self.1]
    }
}

/// Classifies the request that starts with these bytes and has `count` words.
pub fn classify(request: &[u8], count: usize) -> Command {
    use SubscriptionKind::{Channel, Pattern, Shard};
    let mut words = resp::words(request);
    match Keyword::of(words.next()).bytes() {
        b"multi" if count == 1 => Command::Multi,
        // A malformed `EXEC` ends the transaction too.
        b"exec" => Command::Exec,
        b"discard" if count == 1 => Command::Discard,
        b"watch" => Command::Watch,
        b"unwatch" if count == 1 => Command::Unwatch,
        b"auth" | b"hello" | b"select" | b"readonly" | b"readwrite" => Command::Setting,
        b"reset" if count == 1 => Command::Reset,
        b"quit" => Command::Quit,
        b"subscribe" => Command::Subscribe(Channel),
        b"psubscribe" => Command::Subscribe(Pattern),
        b"ssubscribe" => Command::Subscribe(Shard),
        b"unsubscribe" => Command::Unsubscribe(Channel),
        b"punsubscribe" => Command::Unsubscribe(Pattern),
        b"sunsubscribe" => Command::Unsubscribe(Shard),
        b"blpop" | b"brpop" | b"brpoplpush" | b"blmove" | b"blmpop" | b"bzpopmin" | b"bzpopmax" | b"bzmpop"
        | b"xread" | b"xreadgroup" | b"wait" | b"waitaof" => Command::Blocking,
        b"scan" => Command::Scan(1),
        b"hscan" | b"sscan" | b"zscan" => Command::Scan(2),
        b"eval" | b"eval_ro" => Command::Eval,
        b"script" => match Keyword::of(words.next()).bytes() {
            b"load" => Command::ScriptLoad,
            b"flush" => Command::ScriptFlush,
            b"debug" => Command::LeavesProtocol,
            _ => Command::Plain,
        },
        b"client" => classify_client(words, count),
        b"monitor" | b"sync" | b"psync" | b"replconf" => Command::LeavesProtocol,
        _ => Command::Plain,
    }
}

fn classify_client(mut words: Words<'_>, count: usize) -> Command {
    let (subcommand, argument) = (Keyword::of(words.next()), Keyword::of(words.next()));
    match (subcommand.bytes(), argument.bytes()) {
        (b"setname" | b"setinfo" | b"no-evict" | b"no-touch" | b"capa" | b"tracking", _) => Command::Setting,
        (b"id", _) => Command::ClientId,
        (b"caching", _) => Command::ClientCaching,
        (b"reply", b"on") if count == 3 => Command::ClientReply(ReplyMode::On),
        (b"reply", b"off") if count == 3 => Command::ClientReply(ReplyMode::Off),
        (b"reply", b"skip") if count == 3 => Command::ClientReply(ReplyMode::Skip),
        (b"maint_notifications", b"on") => Command::MaintenanceNotifications(true),
        (b"maint_notifications", b"off") => Command::MaintenanceNotifications(false),
        _ => Command::Plain,
    }
}
