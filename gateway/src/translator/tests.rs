use std::sync::atomic::AtomicU32;

use redisop_protocol::endpoint::Endpoint;

use super::addresses::AddressBook;
use super::streams::{Replies, Requests, ServerKind};
use crate::resp::encode;

const ID: &str = "0123456789abcdef0123456789abcdef01234567";

fn book() -> AddressBook {
    let at = |host: &str, port| Endpoint { host: host.into(), port };
    let mut book = AddressBook::default();
    book.add(at("10.0.0.1", 6379), at("a.example", 30001));
    book.add(at("10.0.0.11", 6379), at("b.example", 30002));
    book.add(at("fd00::1", 6379), at("c.example", 30003));
    book.add(at("cache-0.shop.svc", 6379), at("a.example", 30001));
    book
}

fn feed(bytes: &[u8], piece: usize, mut pass: impl FnMut(&[u8], &mut Vec<u8>) -> usize) -> Vec<u8> {
    let (mut input, mut output) = (vec![], vec![]);
    for chunk in bytes.chunks(piece) {
        input.extend_from_slice(chunk);
        input.drain(..pass(&input, &mut output));
    }
    assert_eq!(input, b"");
    output
}

/// What the client gets for these replies, however the bytes of both directions are split.
fn received(kind: ServerKind, requests: &[u8], replies: &str) -> String {
    let split_into = |piece: usize| {
        let questions = AtomicU32::new(0);
        let (mut inward, mut outward) = (Requests::new(&questions), Replies::new(kind, &questions));
        assert_eq!(feed(requests, piece, |input, output| inward.pass(input, output)), requests);
        String::from_utf8(feed(replies.as_bytes(), piece, |input, output| outward.pass(input, output, &book())))
            .unwrap()
    };
    let whole = split_into(usize::MAX);
    (1..80).for_each(|piece| assert_eq!(split_into(piece), whole, "in pieces of {piece}"));
    whole
}

fn array(words: &[&str]) -> String {
    String::from_utf8(encode(words)).unwrap()
}

fn bulk(text: &str) -> String {
    format!("${}\r\n{text}\r\n", text.len())
}

#[test]
fn a_sentinels_answers_and_events_name_the_replacements() {
    let entry = |name, host, port, master, master_port| {
        array(&[
            "name",
            name,
            "ip",
            host,
            "port",
            port,
            "master-host",
            master,
            "master-port",
            master_port,
            "offset",
            "6379",
        ])
    };
    for (given, wanted) in [
        (array(&["10.0.0.1", "6379"]), array(&["a.example", "30001"])),
        (array(&["10.0.0.111", "6379"]), array(&["10.0.0.111", "6379"])),
        (
            entry("[fd00::1]:6379", "fd00::1", "6379", "10.0.0.11", "6379"),
            entry("c.example:30003", "c.example", "30003", "b.example", "30002"),
        ),
        (
            array(&["message", "+switch-master", "main 10.0.0.1 6379 10.0.0.11 6379"]),
            array(&["message", "+switch-master", "main a.example 30001 b.example 30002"]),
        ),
        (bulk("master0:address=10.0.0.1:6379,slaves=2\r\n"), bulk("master0:address=a.example:30001,slaves=2\r\n")),
        ("*-1\r\n$-1\r\n_\r\n+OK\r\n".into(), "*-1\r\n$-1\r\n_\r\n+OK\r\n".into()),
    ] {
        assert_eq!(received(ServerKind::Sentinel, b"", &given), wanted);
    }
}

#[test]
fn a_nodes_redirections_and_topology_name_the_replacements() {
    // The range starts at the slot whose number is the port's.
    let slots =
        |host: &str, port| format!("*1\r\n*3\r\n:6379\r\n:7000\r\n*4\r\n{}:{port}\r\n{}*0\r\n", bulk(host), bulk(ID));
    let shards = |host: &str, port| {
        let [id, ip, endpoint] = [["id", ID], ["ip", host], ["endpoint", host]].map(|pair| pair.map(bulk).concat());
        let node = format!("%5\r\n{id}{}:{port}\r\n{}:16380\r\n{ip}{endpoint}", bulk("port"), bulk("tls-port"));
        format!("*1\r\n%2\r\n{}*2\r\n:0\r\n:6379\r\n{}*1\r\n{node}", bulk("slots"), bulk("nodes"))
    };
    let nodes =
        |address: &str, name: &str| bulk(&format!("{ID} {address}@16379,{name} master - 0 0 1 connected 6379\n"));
    for (request, given, wanted) in [
        (array(&["GET", "a"]), "-MOVED 6379 10.0.0.1:6379\r\n".into(), "-MOVED 6379 a.example:30001\r\n".to_owned()),
        (array(&["GET", "a"]), "-ASK 1 fd00::1:6379\r\n".into(), "-ASK 1 c.example:30003\r\n".into()),
        (array(&["cluster", "Slots"]), slots("10.0.0.1", 6379), slots("a.example", 30001)),
        (array(&["CLUSTER", "SHARDS"]), shards("10.0.0.11", 6379), shards("b.example", 30002)),
        ("cluster nodes\r\n".into(), nodes("10.0.0.1:6379", "cache-0.shop.svc"), nodes("a.example:30001", "a.example")),
    ] {
        assert_eq!(received(ServerKind::ClusterNode, request.as_bytes(), &given), wanted);
    }
}

#[test]
fn stored_values_pass_unchanged() {
    let line = |address: &str| bulk(&format!("{ID} {address}@16379 master\n"));
    let values = [bulk("10.0.0.1:6379"), bulk("-MOVED 1 10.0.0.1:6379"), array(&["10.0.0.1", "6379"])].concat();
    let stored = line("10.0.0.1:6379");
    let asked = array(&["SET", "key", &array(&["CLUSTER", "NODES"])]);
    assert_eq!(
        received(ServerKind::ClusterNode, asked.as_bytes(), &(values.clone() + &stored)),
        values.clone() + &stored
    );
    // Nor do they change before or after the answer to a question about the topology.
    assert_eq!(
        received(ServerKind::ClusterNode, &encode(&["CLUSTER", "NODES"]), &format!("{values}{stored}{stored}")),
        format!("{values}{}{stored}", line("a.example:30001"))
    );
}

#[test]
fn a_malformed_request_reaches_the_server() {
    assert_eq!(
        received(ServerKind::ClusterNode, b"*1\r\n:1\r\nmore", "-ERR Protocol error\r\n"),
        "-ERR Protocol error\r\n"
    );
}
