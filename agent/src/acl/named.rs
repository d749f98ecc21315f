//! The rules of a user from `spec.users` on a server: what we grant before the spec's rules, and what we deny after
//! them.

use redisop_protocol::access::reaches_sentinels_channel;

use super::{SENTINEL_CHANNELS, channels_outside, words};

/// What client libraries call to connect, to find their server and to group commands. A user's rules can revoke these.
const BASICS: &str =
    "+@connection +@transaction +info +time +cluster|info +cluster|slots +cluster|shards +cluster|nodes";
/// The user gets no other admin command, since the slow log shows other users' keys and values.
const ADMINISTRATION: &str = "-@admin +role +module|list";
/// Commands that erase what belongs to others, and name no key for the ACL to check.
const ERASING: [&str; 6] = ["flushall", "flushdb", "swapdb", "function|flush", "function|delete", "function|restore"];

/// Returns the arguments of `ACL SETUSER` that follow the passwords.
pub fn rules(given: &[String], has_sentinels: bool) -> Vec<String> {
    let mut rules = words(BASICS);
    rules.extend_from_slice(given);
    rules.extend(words(ADMINISTRATION));
    if !may_write_every_key(given) {
        let unasked = ERASING.into_iter().filter(|command| !grants_by_name(given, command));
        rules.extend(unasked.map(|command| format!("-{command}")));
    }
    if has_sentinels && may_publish(given) {
        rules.extend(publishing_outside_sentinels(since_last("resetchannels", given)));
    }
    rules
}

fn since_last<'a>(reset: &str, rules: &'a [String]) -> &'a [String] {
    rules.rsplit(|rule| rule == reset).next().unwrap_or_default()
}

fn may_write_every_key(rules: &[String]) -> bool {
    since_last("resetkeys", rules).iter().any(|rule| is_among(rule, &["allkeys", "~*", "%W~*", "%RW~*", "%WR~*"]))
}

fn grants_by_name(rules: &[String], command: &str) -> bool {
    rules.iter().any(|rule| is_among(rule, &[&format!("+{command}")]))
}

/// Returns true if the last rule that covers `PUBLISH` grants it.
fn may_publish(rules: &[String]) -> bool {
    const GRANTING: [&str; 5] = ["allcommands", "+@all", "+@pubsub", "+@fast", "+publish"];
    const DENYING: [&str; 5] = ["nocommands", "-@all", "-@pubsub", "-@fast", "-publish"];
    let last = rules.iter().rfind(|rule| is_among(rule, &GRANTING) || is_among(rule, &DENYING));
    last.is_some_and(|rule| is_among(rule, &GRANTING))
}

/// Sentinels adopt any master that is announced on their channel. An ACL cannot deny one channel, so if the user's
/// channels include that one, `PUBLISH` moves to a selector that has the others.
fn publishing_outside_sentinels(rules: &[String]) -> Vec<String> {
    if !rules.iter().any(|rule| reaches_sentinels_channel(rule)) {
        return vec![];
    }
    let channels: Vec<String> = if rules.iter().any(|rule| is_among(rule, &["allchannels", "&*"])) {
        channels_outside(SENTINEL_CHANNELS)
    } else {
        // The server splits a selector into words, and would unquote a pattern.
        let is_kept = |rule: &&String| !reaches_sentinels_channel(rule) && !rule.contains(['"', '\'']);
        rules.iter().filter(|rule| rule.starts_with('&')).filter(is_kept).cloned().collect()
    };
    vec!["-publish".to_owned(), format!("(resetchannels +publish {})", channels.join(" "))]
}

fn is_among(rule: &str, spellings: &[&str]) -> bool {
    spellings.iter().any(|spelling| rule.eq_ignore_ascii_case(spelling))
}
