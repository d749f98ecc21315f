//! What must hold for any bytes at all. `make fuzz` searches for some that break it.

use std::time::Duration;

use redis_protocol::resp2::decode::decode_range;
use redisop_protocol::peer_reports::Master;

use crate::conversation::{Conversation, Departure, Gate};
use crate::resp::{self, ProtocolError, ReplyScanner, RequestScanner, Scanned};

/// The other parser recurses, so it gets no more than this of the input.
const COMPARED: usize = 256;

/// Panics if the scanners or a conversation mishandle the input.
pub fn check(input: &[u8]) {
    let reply_end = end::<ReplyScanner>(input, ReplyScanner::scan);
    let request_end = end::<RequestScanner>(input, RequestScanner::scan);
    // That parser allocates for as many elements as an array announces, so it gets only frames that are whole.
    for length in [reply_end, request_end].into_iter().flatten().filter(|length| *length <= COMPARED) {
        let frame = &input[..length];
        let has_plain_lines = frame.windows(2).all(|pair| (pair[0] == b'\r') == (pair[1] == b'\n'));
        if has_plain_lines && let Ok(Some((_, other))) = decode_range(frame) {
            assert_eq!(other, length);
        }
    }
    resp::words(input).for_each(drop);
    converse(input);
}

/// Returns where the first frame ends, which must not depend on how the input is split.
fn end<S: Default>(input: &[u8], scan: fn(&mut S, &[u8]) -> Result<Scanned, ProtocolError>) -> Option<usize> {
    let in_pieces = |size: usize| {
        let (mut scanner, mut position) = (S::default(), 0);
        for cut in (size..input.len()).step_by(size).chain([input.len()]) {
            let scanned = scan(&mut scanner, &input[position..cut])?;
            position += scanned.length;
            if scanned.is_complete {
                return Ok(Some(position));
            }
        }
        Ok::<_, ProtocolError>(None)
    };
    let whole = in_pieces(input.len() + 1);
    assert_eq!([in_pieces(1), in_pieces(7)], [whole; 2]);
    whole.ok().flatten()
}

/// Plays the input as a script. 0xff separates its steps, and the first byte of each says what happens.
fn converse(input: &[u8]) {
    let (mut conversation, mut epoch) = (Conversation::default(), 1);
    conversation.gate = Gate::Open;
    for (action, bytes) in input.split(|byte| *byte == 0xff).filter_map(<[u8]>::split_first) {
        match action {
            b'c' => conversation.from_client.extend_from_slice(bytes),
            b's' => conversation.from_server.extend_from_slice(bytes),
            b'g' => conversation.gate = [Gate::Shut, Gate::Draining, Gate::Open][bytes.len() % 3],
            b'm' => conversation.await_marker(epoch + 1),
            b'r' => conversation.stop_awaiting_marker(),
            b't' if conversation.is_answered() => conversation.refuse_waiting(Duration::ZERO),
            b'h' | b'x' => {
                if conversation
                    .leave_server(if *action == b'h' { Departure::Handover } else { Departure::Crash })
                    .is_err()
                {
                    return;
                }
                epoch += 1;
                let _ = conversation.handshake("", true);
                conversation.join_server(Master { ip: [10, 0, 0, 1].into(), epoch }, None, vec![], bytes.is_empty());
                conversation.gate = Gate::Open;
            }
            _ => {}
        }
        if conversation.advance().is_err() {
            return;
        }
        conversation.to_server.clear();
    }
}

#[test]
fn it_holds_for_scripts_that_are_put_together_at_random() {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed, TestRunner};

    let requests = "c(MULTI|EXEC|DISCARD|WATCH a|(UN)?SUBSCRIBE( a)*|BLPOP a 0|XREAD BLOCK 1 STREAMS a \\$|WAIT 1 0|SCAN 0|HELLO 3|CLIENT ID|RESET)\n";
    let replies = "s(\\+OK|-ERR|:1|_|[*>][0-3]|\\$1\r\n[a3]|\\$7\r\nmessage)\r\n";
    let step = prop_oneof![3 => requests, 6 => replies, 1 => "[mrthx]|g{1,4}"];
    let config = Config { rng_seed: RngSeed::Fixed(22), failure_persistence: None, ..Config::with_cases(2000) };
    let outcome = TestRunner::new(config).run(&proptest::collection::vec(step, 0..30), |steps| {
        check(&Vec::from_iter(steps.iter().map(String::as_bytes)).join(&0xff));
        Ok(())
    });
    outcome.expect("no script breaks a check");
}
