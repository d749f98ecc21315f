//! Marks each `SCAN` cursor with the epoch of the master that gave it out.
//!
//! Servers order their keys differently, so a cursor would skip keys on another. The mark travels with the cursor, and
//! so works on any connection and through any gateway.

use crate::resp;

/// The mark is above the bits that a server uses, and leaves the cursor exact as a JavaScript number.
const SERVER_BITS: u32 = 40;
const MARKS: u64 = (1 << (f64::MANTISSA_DIGITS - SERVER_BITS)) - 1;

fn mark(epoch: u64) -> u64 {
    1 + epoch % MARKS
}

/// Returns the cursor to give the client. The 0 that ends a scan stays as it is.
pub fn for_client(cursor: u64, epoch: u64) -> u64 {
    if cursor == 0 || cursor >> SERVER_BITS != 0 { cursor } else { cursor | mark(epoch) << SERVER_BITS }
}

/// Returns the cursor to give the server. The scan starts again if the cursor is of another epoch: `SCAN` may return a
/// key twice, but must not miss one.
pub fn for_server(cursor: u64, epoch: u64) -> u64 {
    match cursor >> SERVER_BITS {
        0 => cursor,
        marked if marked == mark(epoch) => cursor & ((1 << SERVER_BITS) - 1),
        _ => 0,
    }
}

/// Returns the request with the cursor at this index replaced by [`for_server`], or `None` if it stays as it is.
pub fn rewrite(request: &[u8], index: usize, epoch: u64) -> Option<Vec<u8>> {
    let mut words: Vec<&[u8]> = resp::words(request).collect();
    let given: u64 = resp::parse(words.get(index)?).filter(|given| given >> SERVER_BITS != 0)?;
    let cursor = for_server(given, epoch).to_string();
    words[index] = cursor.as_bytes();
    Some(resp::encode(&words))
}
