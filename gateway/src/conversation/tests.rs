use std::time::Duration;

use redisop_protocol::access::Login;
use redisop_protocol::internal_passwords::hashed;

use super::*;
use crate::resp;

/// A conversation whose two ends are typed as text: requests as words with `; ` between them, and replies with a
/// space for each CRLF.
struct Talk(Conversation);

impl Talk {
    fn new() -> Self {
        let mut talk = Self(Conversation::default());
        talk.join(1, false);
        talk
    }

    fn join(&mut self, epoch: u64, is_spare: bool) {
        self.0.join_server(Master { ip: [10, 0, 0, epoch as u8].into(), epoch }, None, vec![], is_spare);
        self.0.gate = Gate::Open;
    }

    /// Returns what the server gets.
    fn client(&mut self, requests: &str) -> String {
        let encode = |request: &str| resp::encode(&Vec::from_iter(request.split(' ')));
        self.0.from_client.extend(requests.split_terminator("; ").flat_map(encode));
        self.0.advance().unwrap();
        let sent = std::mem::take(&mut self.0.to_server);
        Vec::from_iter(resp::words(&sent).map(String::from_utf8_lossy)).join(" ")
    }

    /// Returns what the client gets. The replies arrive byte by byte.
    fn server(&mut self, replies: &str) -> String {
        for byte in replies.split_terminator(' ').flat_map(|line| [line, "\r\n"]).flat_map(str::bytes) {
            self.0.from_server.push(byte);
            self.0.advance().unwrap();
        }
        String::from_utf8(std::mem::take(&mut self.0.to_client)).unwrap().trim_end().replace("\r\n", " ")
    }

    fn set_password(&self, password: &str) {
        let login = Login { hashes: vec![hashed(password.as_bytes())], ..Login::default() };
        self.0.knowledge.logins.replace(&[("shop".to_owned(), login)].into());
    }

    fn hand_over(&mut self, epoch: u64) {
        self.0.leave_server(Departure::Handover).unwrap();
        self.join(epoch, false);
    }
}

#[test]
fn a_cursor_goes_on_in_its_epoch_and_starts_again_in_another() {
    let mut talk = Talk::new();
    talk.client("MULTI; PING; HSCAN h 0; EXEC");
    let cursor = (2u64 << 40) + 17;
    let replies = talk.server("+OK +QUEUED +QUEUED *2 +PONG *2 $2 17 *1 $1 f");
    assert_eq!(replies, format!("+OK +QUEUED +QUEUED *2 +PONG *2 $13 {cursor} *1 $1 f"));
    assert_eq!(talk.client(&format!("HSCAN h {cursor}")), "HSCAN h 17");
    assert_eq!(talk.server("*2 $1 0 *0"), "*2 $1 0 *0");
    talk.hand_over(2);
    assert_eq!(talk.client(&format!("HSCAN h {cursor}")), "HSCAN h 0");
}

#[test]
fn a_blocked_command_is_sent_again_with_the_time_left_and_a_real_id() {
    let mut talk = Talk::new();
    let sent = talk.client("XREAD BLOCK 5000 STREAMS a b $ 7-0; PING");
    assert_eq!(sent, "XREVRANGE a + - COUNT 1 XREAD BLOCK 5000 STREAMS a b $ 7-0");
    assert_eq!(talk.server("*1 *2 $3 4-1 *0"), "");
    std::thread::sleep(Duration::from_millis(2));
    talk.hand_over(2);
    let sent = talk.client("");
    let left: u32 = sent.split(' ').nth(2).unwrap().parse().unwrap();
    assert!(left < 5000 && sent.ends_with("STREAMS a b 4-1 7-0"), "{sent}");
}

#[test]
fn what_may_have_had_an_effect_is_never_sent_again() {
    for (requests, replies, departure) in [
        ("INCR n", "", Departure::Handover),
        ("BLPOP l 0", "", Departure::Crash),
        ("BLPOP l 0", "*2 $1 l", Departure::Handover),
        ("XREADGROUP GROUP block streams BLOCK 0 STREAMS s >", "", Departure::Crash),
        ("MULTI; INCR n; EXEC", "+OK +QUEUED", Departure::Handover),
    ] {
        let mut talk = Talk::new();
        talk.client(requests);
        talk.server(replies);
        assert_eq!(talk.0.leave_server(departure), Err(End::Unanswered), "{requests}");
    }
}

#[test]
fn the_commands_behind_a_refused_multi_are_not_taken_for_queued() {
    let mut talk = Talk::new();
    talk.client("MULTI; INCR n");
    talk.server("-NOPERM :1");
    assert_eq!(talk.0.leave_server(Departure::Handover), Err(End::NotPortable));

    let mut talk = Talk::new();
    talk.client("MULTI; INCR n");
    talk.server("+OK +QUEUED");
    talk.hand_over(2);
    assert_eq!(talk.client(""), "MULTI");
    talk.0.from_server.extend(b"-NOPERM\r\n");
    assert_eq!(talk.0.advance(), Err(End::Refused));
    assert!(talk.0.to_server.is_empty());
}

#[test]
fn a_transaction_that_is_too_large_to_keep_may_end_during_a_hold() {
    let mut talk = Talk::new();
    talk.client(&format!("MULTI; SET a {}", "x".repeat(2 << 20)));
    talk.server("+OK +QUEUED");
    talk.0.gate = Gate::Draining;
    assert!(!talk.0.is_at_rest());
    assert_eq!(talk.client("EXEC; PING"), "EXEC");
    talk.server("*1 +OK");
    assert!(talk.0.is_at_rest());
}

#[test]
fn a_subscriber_switches_streams_at_the_marker() {
    let message = |text: &str| format!("*3 $7 message $1 c ${} {text}", text.len());
    let marker = |kind: &str, last: &str| format!("*3 ${} {kind} $20 __redisop__:handover {last}", kind.len());
    let subscribed = || {
        let mut talk = Talk::new();
        talk.client("SUBSCRIBE c");
        talk.server("*3 $9 subscribe $1 c :1");
        talk.0.await_marker(3);
        talk.client("");
        assert_eq!(talk.server(&format!("{} {}", marker("ssubscribe", ":1"), message("a"))), message("a"));
        talk
    };
    assert_eq!(subscribed().0.leave_server(Departure::Handover), Err(End::Unanswered));

    let mut talk = subscribed();
    assert_eq!(talk.server(&marker("smessage", "$1 3")), "");
    talk.0.leave_server(Departure::Handover).unwrap();
    talk.join(3, true);
    assert_eq!(talk.client(""), "SUNSUBSCRIBE __redisop__:handover");
    let stream = [
        marker("smessage", "$1 2"),
        message("a"),
        marker("smessage", "$1 3"),
        message("b"),
        marker("sunsubscribe", ":0"),
    ];
    assert_eq!(talk.server(&stream.join(" ")), message("b"));
    assert!(talk.0.is_answered());
}

#[test]
fn a_login_counts_only_with_the_right_password_whatever_the_reply_says() {
    let mut talk = Talk::new();
    talk.client("AUTH shop new");
    talk.server("+OK");
    talk.set_password("old");
    assert_eq!(talk.0.handshake("own", false).err(), Some(End::Refused));
    talk.set_password("new");
    assert!(talk.0.handshake("own", false).is_ok());
}

#[test]
fn only_what_the_server_has_accepted_is_restored_and_no_password_is_kept() {
    let mut talk = Talk::new();
    talk.set_password("secret");
    talk.client("SCRIPT LOAD planted; AUTH shop secret; AUTH admin guess; SELECT 2; SELECT 99; SCRIPT LOAD mine");
    talk.server("-NOAUTH +OK -WRONGPASS +OK -ERR $1 x");
    let text = |bytes: &[u8]| Vec::from_iter(resp::words(bytes).map(String::from_utf8_lossy)).join(" ");
    assert_eq!(text(&talk.0.handshake("own", false).unwrap().login.bytes), "AUTH shop own SELECT 2");
    assert_eq!(text(&talk.0.knowledge.scripts.since(0).0.bytes), "SCRIPT LOAD mine");
}

#[test]
fn a_script_is_remembered_only_if_the_server_has_it() {
    let mut talk = Talk::new();
    talk.client("SCRIPT LOAD planted x; EVAL planted; EVAL failing 0");
    talk.server("-ERR_wrong_number -ERR_wrong_number -ERR_user_script:1:_boom");
    assert_eq!(talk.0.knowledge.scripts.since(0).0.bytes, resp::encode(&["SCRIPT", "LOAD", "failing"]));
}

#[test]
fn a_blocking_command_does_not_wait_behind_the_gateways_own_answer() {
    assert_eq!(Talk::new().client("CLIENT REPLY ON; BLPOP l 0"), "BLPOP l 0");
}

#[test]
fn a_lost_watch_is_not_forgotten_when_the_gateway_loses_track() {
    let mut talk = Talk::new();
    talk.client("WATCH w");
    talk.server("+OK");
    talk.hand_over(2);
    talk.0.from_client.extend(b"MULTI\nSUBSCRIBE c\nSET w 1\nEXEC\n");
    assert_eq!(talk.0.advance(), Err(End::NotPortable));
    assert!(!resp::words(&talk.0.to_server).any(|word| word == b"EXEC"));
}
