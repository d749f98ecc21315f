//! Without a change of master, a client cannot tell the gateway from the server.

use std::io::Read;
use std::net::Shutdown;

use anyhow::Result;
use redisop_gateway::resp;
use redisop_tests::instance::ask;
use redisop_tests::wire::Wire;
use redisop_tests::{Database, eventually, on_each_server};
use serde_json::json;

use super::{GATEWAY, client, start, wait_blocked};

/// Each is sent as inline commands and as arrays, and ends with the server closing the connection.
const SCRIPTS: [&str; 9] = [
    "SET a 1; GET a; MGET a b; LPUSH a x; NONSENSE; HSET h f v; HGETALL h; SCAN 0 MATCH none COUNT 1000; QUIT; PING",
    "HELLO 3 AUTH nobody wrong; GET b; SELECT 99; CLIENT SETNAME n; CLIENT GETNAME; RESET; GET b; QUIT",
    "MULTI; SET t 1; SELECT 1; SCAN 0; BLPOP l 0; MULTI; EXEC; EXEC; DISCARD; MULTI; GET; EXEC; MULTI; DISCARD; QUIT",
    "WATCH w; SET w 1; MULTI; GET w; EXEC; MULTI; EXEC x; GET w; QUIT",
    "SUBSCRIBE a b; PSUBSCRIBE p*; PING; GET a; UNSUBSCRIBE; UNSUBSCRIBE; PUNSUBSCRIBE; GET b; SUBSCRIBE; QUIT",
    "SUBSCRIBE __sentinel__:hello; SSUBSCRIBE s; SUNSUBSCRIBE s t; PING; QUIT",
    "CLIENT REPLY SKIP; INCR r; INCR r; CLIENT REPLY OFF; INCR r; CLIENT REPLY ON; GET r; QUIT",
    "RPUSH l x; BLPOP l 0; BLPOP l 0.01; BLPOP l never; XREAD BLOCK 1 STREAMS s $; XREAD STREAMS s 0; WAIT 0 0; QUIT",
    "EVAL return(1) 0; EVAL error(1) 0; SCRIPT LOAD return(2); MONITOR; CONFIG GET maxmemory; PING; QUIT",
];
const RAW: [&[u8]; 6] = [
    b"\r\n*0\r\n*-1\r\nECHO \"a\\x41\\n b\"\nECHO 'it\\'s'\r\n  ECHO  a\"b c\"  \r\nECHO \"\"\r\nQUIT\r\n",
    b"PING\r\nECHO \"open\r\n",
    b"PING\r\n*1\r\n*1\r\n$4\r\nPING\r\n",
    b"*1\r\n$-1\r\n",
    b"*01\r\n$4\r\nPING\r\n",
    b"*2\r\n$4\r\nECHO\r\n$999999999999\r\n",
];

on_each_server!(the_bytes_are_the_servers_own);
fn the_bytes_are_the_servers_own(image: &str) -> Result<()> {
    let instance = start(image, json!({"replicas": 1, "gateway": {"replicas": 1}}))?;
    let mut admin = instance.admin("cache-redis-0")?;
    let as_arrays = |script: &str| {
        Vec::from_iter(script.split("; ").flat_map(|command| resp::encode(&Vec::from_iter(command.split(' ')))))
    };
    let inline = |script: &str| (script.replace("; ", "\r\n") + "\r\n").into_bytes();
    // The last input is padded, since the gateway passes a request on once it is whole or large.
    let raw = RAW.map(|bytes| [bytes, &vec![b'x'; if bytes.ends_with(b"999\r\n") { 16 << 10 } else { 0 }]].concat());
    for input in SCRIPTS.map(as_arrays).into_iter().chain(SCRIPTS.map(inline)).chain(raw) {
        let [direct, proxied] = ["cache-redis-0", GATEWAY].map(|pod| -> Result<Vec<String>> {
            ask::<()>(&mut admin, "FLUSHALL")?;
            let mut wire = Wire::log_in(&instance, pod, "default")?;
            wire.write(&input)?;
            std::iter::from_fn(|| wire.next_or_end().transpose()).collect()
        });
        assert_eq!(proxied?, direct?, "{}", input[..input.len().min(300)].escape_ascii());
    }

    let mut half_closed = client(&instance)?;
    half_closed.send("INCR h; INCR h")?;
    half_closed.stream.shutdown(Shutdown::Write)?;
    half_closed.expect(":1; :2")?;
    half_closed.expect_closed()?;

    let mut killed = client(&instance)?;
    let id = killed.ask("CLIENT ID")?.replace(':', "");
    assert_eq!(ask::<u32>(&mut admin, &format!("CLIENT KILL ID {id}"))?, 1);
    killed.expect_closed()?;

    let mut leaving = client(&instance)?;
    leaving.send("BLPOP jobs 0")?;
    wait_blocked(&instance, 1)?;
    drop(leaving);
    wait_blocked(&instance, 0)?;

    // A client may write all of a pipeline before it reads any of it.
    let mut eager = client(&instance)?;
    eager.write(&as_arrays("MULTI; SET eager 1; GET eager; EXEC").repeat(300_000))?;
    let mut replies = vec![0; b"+OK\r\n+QUEUED\r\n+QUEUED\r\n*2\r\n+OK\r\n$1\r\n1\r\n".len() * 300_000];
    eager.stream.read_exact(&mut replies)?;
    eventually("it is in step", || eager.check("PING", "+PONG"))
}
