//! What the gateway refuses, and how little a large value or a slow reader costs it.

use std::io::{self, Read};

use anyhow::{Result, ensure};
use redisop_protocol::names::{AGENT_PORT, REDIS_PORT};
use redisop_tests::wire::Wire;
use redisop_tests::{Database, REDIS_8, eventually, http};
use serde_json::json;

use super::{GATEWAY, client, start};

const LARGEST_VALUE: u64 = 512 << 20;

#[test]
fn the_largest_value_and_a_reader_that_stalls_cost_only_buffers() -> Result<()> {
    let instance = start(REDIS_8, json!({"replicas": 1, "gateway": {"replicas": 1}}))?;
    let (mut wire, mut other) = (client(&instance)?, client(&instance)?);
    let before = instance.pod(GATEWAY)?.peak_kib()?;
    wire.write(format!("*3\r\n$3\r\nSET\r\n$5\r\nlarge\r\n${LARGEST_VALUE}\r\n").as_bytes())?;
    let piece = vec![b'x'; 1 << 20];
    (0..LARGEST_VALUE >> 20).try_for_each(|_| wire.write(&piece))?;
    wire.write(b"\r\n")?;
    wire.expect("+OK")?;

    wire.send("GET large")?;
    eventually("the server holds the reply", || {
        ensure!(other.ask("CLIENT LIST")?.lines().any(|line| line.contains("cmd=get ") && !line.contains("omem=0 ")));
        Ok(())
    })?;
    let length = format!("${LARGEST_VALUE}\r\n\r\n").len() as u64 + LARGEST_VALUE;
    assert_eq!(io::copy(&mut (&wire.stream).take(length), &mut io::sink())?, length);
    wire.check("STRLEN large", &format!(":{LARGEST_VALUE}"))?;
    let growth = instance.pod(GATEWAY)?.peak_kib()? - before;
    assert!(growth < 8 << 10, "{growth} KiB");
    Ok(())
}

#[test]
fn each_limit_gives_its_error_and_shows_in_the_metrics() -> Result<()> {
    let instance = start(REDIS_8, json!({"replicas": 1, "gateway": {"replicas": 1}}))?;
    let ip = instance.ip(GATEWAY)?;
    let open = || Wire::open((ip, REDIS_PORT).into());
    for (input, error) in [
        (b"*1\r\n".repeat(1000), "expected '$', got '*'"),
        (b"*99999999999\r\n".to_vec(), "invalid multibulk length"),
        ([b"*1\r\n$".as_slice(), &[b'9'; 30]].concat(), "invalid bulk length"),
        (vec![b'x'; 100_000], "too big inline request"),
    ] {
        let mut wire = open()?;
        wire.write(&input)?;
        wire.expect(&format!("-ERR Protocol error: {error}"))?;
        wire.expect_closed()?;
    }
    open()?.check("GET a", "-NOAUTH...")?;
    open()?.check("AUTH redisop-gateway guess", "-WRONGPASS...")?;

    let mut first = client(&instance)?;
    instance.patch(json!({"gateway": {"maxConnections": 1}}))?;
    instance.wait_converged()?;
    open()?.expect("-ERR max number of clients reached")?;
    first.check("PING", "+PONG")?;
    let metrics = http::send((ip, AGENT_PORT), "GET /metrics", "")?.1;
    for line in [
        "redisop_gateway_closed_connections_total{reason=\"protocol_error\"} 4\n",
        "redisop_gateway_closed_connections_total{reason=\"too_many_connections\"} 1\n",
        "redisop_gateway_requests_total 4\n",
        "redisop_gateway_request_duration_seconds_bucket{le=\"0.001\"}",
        "redisop_gateway_routes 1\n",
    ] {
        assert!(metrics.contains(line), "{line} is not in {metrics}");
    }
    Ok(())
}
