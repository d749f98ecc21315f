//! Replaces the pods' addresses in one reply. No I/O.

use std::collections::HashMap;

use redisop_protocol::endpoint::Endpoint;

use crate::resp::{self, ProtocolError};

/// What comes between the words of a node's line, a Sentinel's event and a line of `INFO`.
const SEPARATORS: [char; 6] = [' ', ',', '@', '=', '\r', '\n'];

/// For each host by which the servers know a pod, its port and what clients are given in place of both.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct AddressBook(HashMap<String, Entry>);

#[derive(Debug, PartialEq, Eq)]
struct Entry {
    port: String,
    replacement: Endpoint,
}

/// One value of a reply, or the header of an aggregate.
struct Token<'a> {
    raw: &'a [u8],
    /// Absent for a header, a null, and a string that is no UTF-8.
    text: Option<&'a str>,
}

impl AddressBook {
    /// Has clients be given `replacement` wherever a server names `known`.
    pub fn add(&mut self, known: Endpoint, replacement: Endpoint) {
        self.0.insert(known.host, Entry { port: known.port.to_string(), replacement });
    }

    /// Appends the reply, which must be whole, to `output`. An address that is not in the book stays as it is.
    pub(super) fn translate(&self, reply: &[u8], output: &mut Vec<u8>) {
        let tokens = tokens(reply);
        for (index, token) in tokens.iter().enumerate() {
            let translated = token.text.map(|text| match self.owner_of_port(&tokens, index) {
                Some(entry) if entry.port == text => entry.replacement.port.to_string(),
                _ => self.translate_text(text),
            });
            let kind = char::from(token.raw[0]);
            match translated.filter(|text| Some(text.as_str()) != token.text) {
                None => output.extend_from_slice(token.raw),
                Some(text) if "$=!".contains(kind) => {
                    output.extend(format!("{kind}{}\r\n{text}\r\n", text.len()).bytes())
                }
                Some(text) => output.extend(format!("{kind}{text}\r\n").bytes()),
            }
        }
    }

    /// Returns the pod whose port would stand at this index.
    fn owner_of_port(&self, tokens: &[Token<'_>], index: usize) -> Option<&Entry> {
        let before = |distance: usize| tokens[index.checked_sub(distance)?].text;
        let host = match (before(3), before(1)?) {
            // A Sentinel's entry has the port after the host.
            (Some("ip"), "port") | (Some("master-host"), "master-port") => before(2)?,
            // A node of `CLUSTER SHARDS` has its ports first.
            (_, "port" | "tls-port") => tokens[index..].windows(2).find(|pair| pair[0].text == Some("ip"))?[1].text?,
            (_, host) => host,
        };
        self.0.get(host)
    }

    /// Translates each `host`, `host port` and `host:port` among the words of a text.
    fn translate_text(&self, text: &str) -> String {
        let (mut translated, mut previous) = (String::new(), None::<&Entry>);
        for piece in text.split_inclusive(SEPARATORS) {
            let word = piece.strip_suffix(SEPARATORS).unwrap_or(piece);
            let with_port = word.rsplit_once(':').and_then(|(host, port)| {
                self.0.get(host.trim_start_matches('[').trim_end_matches(']')).filter(|entry| entry.port == port)
            });
            let host = self.0.get(word);
            translated += &match (host, with_port, previous.filter(|entry| entry.port == word)) {
                (Some(entry), _, _) => entry.replacement.host.clone(),
                // The servers write an IPv6 address without brackets, and clients split at the last colon.
                (_, Some(Entry { replacement, .. }), _) => format!("{}:{}", replacement.host, replacement.port),
                (_, _, Some(entry)) => entry.replacement.port.to_string(),
                (None, None, None) => word.to_owned(),
            };
            translated += &piece[word.len()..];
            previous = host;
        }
        translated
    }
}

fn tokens(mut reply: &[u8]) -> Vec<Token<'_>> {
    let mut tokens = vec![];
    while let Some(line_end) = memchr::memchr(b'\n', reply).map(|at| at + 1) {
        let size =
            resp::header(reply, ProtocolError::InvalidLength).ok().flatten().and_then(|(size, _)| size.try_into().ok());
        let (content, length) = match (reply[0], size) {
            (b'$' | b'=' | b'!', Some::<usize>(size)) => (reply.get(line_end..line_end + size), line_end + size + 2),
            (b'+' | b'-' | b':', _) => (reply.get(1..line_end.saturating_sub(2)), line_end),
            _ => (None, line_end),
        };
        let (raw, rest) = reply.split_at(length.min(reply.len()));
        tokens.push(Token { raw, text: content.and_then(|content| str::from_utf8(content).ok()) });
        reply = rest;
    }
    tokens
}
