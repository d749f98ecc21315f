//! The webhook's server, against clients that stall or send nonsense.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;

use anyhow::Result;
use redisop_tests::operator;
use redisop_tests::space::{self, Space};
use redisop_tests::webhook::{dial, head, review};
use serde_json::{Value, json};

use crate::harness::ControlPlane;

/// Whether the other side closes it before our timeout, which is far shorter than an idle connection's, runs out.
fn is_closed(mut socket: TcpStream) -> bool {
    socket.read_to_end(&mut vec![]).map_or_else(|error| error.kind() == ErrorKind::ConnectionReset, |_| true)
}

#[test]
fn bad_and_stalling_clients_are_refused_while_others_are_served() -> Result<()> {
    let _plane = ControlPlane::start()?;
    Space::run("bad-clients", |space| {
        let webhook = operator::webhooks()?[0];
        let (trusted, good) =
            (operator::ca_bundle(operator::CONFIGURATIONS[0])?, review(&space.name, &space::redis("cache", json!({}))));
        let connect = || redisop_tests::webhook::Connection::open(webhook, &trusted);
        let (mut in_handshake, mut in_headers, mut in_body) = (vec![], vec![], vec![]);
        for _ in 0..30 {
            in_handshake.extend([dial(webhook)?, dial(webhook)?]);
            in_handshake.last_mut().map(|socket| socket.write_all(&[22, 3, 1, 2])).transpose()?;
            in_headers.push(connect()?);
            in_headers.last_mut().map(|client| client.send(b"POST /mutate HTTP/1.1\r\nhost: a")).transpose()?;
            in_body.push(connect()?);
            in_body
                .last_mut()
                .map(|client| client.send((head("POST", "/mutate", 7 << 20) + "{").as_bytes()))
                .transpose()?;
        }
        // Served while the last of them still stalls, and so not after it.
        let last = dial(webhook)?;
        assert!(connect()?.ask("/mutate", &good)?.1.contains(r#""allowed":true"#));
        last.set_nonblocking(true)?;
        assert_eq!(last.peek(&mut [0]).map_err(|error| error.kind()), Err(ErrorKind::WouldBlock));

        let with_spec = |spec: &str| good.replace(r#""spec":{}"#, &format!(r#""spec":{spec}"#));
        let nested =
            |levels: usize| with_spec(&format!(r#"{{"config":{{"a":{}{}}}}}"#, "[".repeat(levels), "]".repeat(levels)));
        let wide = with_spec(&json!({"config": {"a": vec![0; 100_000]}}).to_string());
        for (body, status, phrase) in [
            ("not JSON".to_owned(), 400, "no AdmissionReview"),
            ("{}".to_owned(), 400, "missing field `request`"),
            (good[..good.len() / 2].to_owned(), 400, "EOF while parsing"),
            (
                review(&space.name, &space::redis("cache", json!({}))).replace(r#""object":{"#, r#""object":7,"a":{"#),
                400,
                "invalid type",
            ),
            (nested(100_000), 400, "recursion limit"),
            (nested(50), 200, "nested more than 32 levels"),
            (wide, 200, "more than 10000 values"),
            (with_spec("[]"), 200, "write a section of fields"),
        ] {
            let answer = connect()?.ask("/mutate", &body)?;
            assert!(
                answer.0 == status && answer.1.contains(phrase) && !answer.1.contains(r#""allowed":true"#),
                "{phrase}: {answer:?}"
            );
        }
        let mut oversized = connect()?;
        oversized.send(head("POST", "/validate", (7 << 20) + 1).as_bytes())?;
        assert_eq!(oversized.answer()?, (413, "a review may have 7 MiB".to_owned()));

        let mut crowded = connect()?;
        crowded.send((head("POST", "/validate", 1 << 20) + &"[".repeat(200_001)).as_bytes())?;
        assert_eq!(crowded.answer()?, (413, "a review may have 200000 keys and values".to_owned()));

        for mut client in in_body {
            assert_eq!(client.answer()?.0, 408);
        }
        assert!(in_headers.into_iter().map(|client| client.into_socket()).chain(in_handshake).all(is_closed));

        // A large object that is in order takes the other path through the webhook.
        let mut large = space::redis("cache", json!({}));
        large["metadata"]["annotations"] = json!({"note": "a".repeat(200_000)});
        assert_eq!(space.dry_run(&large)?.ok()?["spec"]["replicas"], Value::from(3));
        Ok(())
    })
}
