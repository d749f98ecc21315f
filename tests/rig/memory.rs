//! Servers with a memory limit. The rig enforces none, so these tests read what the server uses.

use std::io::Write;
use std::net::TcpStream;

use anyhow::{Result, ensure};
use redis::{Commands, Connection};
use redisop_protocol::names::REDIS_PORT;
use redisop_tests::instance::{ask, info};
use redisop_tests::nodes::Victim;
use redisop_tests::rig::Rig;
use redisop_tests::{Database, eventually, on_each_server};
use serde_json::{Value, json};

const MIB: u64 = 1 << 20;

fn limited(mut spec: Value) -> Value {
    spec["resources"] = json!({"limits": {"memory": "128Mi"}});
    spec
}

fn write_mebibytes(server: &mut Connection, prefix: &str, count: u64) -> Result<()> {
    let value = vec![b'x'; 60_000];
    (0..count * MIB / 60_000).try_for_each(|number| Ok(server.set(format!("{prefix}:{number}"), &value)?))
}

on_each_server!(a_frozen_replica_does_not_take_a_full_cache_over_its_limit);
fn a_frozen_replica_does_not_take_a_full_cache_over_its_limit(image: &str) -> Result<()> {
    let spec = limited(json!({"image": image, "replicas": 2, "config": {"maxmemory-policy": "allkeys-lru"}}));
    let instance = Rig::new()?.start("cache", spec)?;
    let master = instance.wait_master()?;
    let (mut server, replica) = (instance.admin(&master)?, instance.pod(&instance.others(&master)?[0])?);
    let _frozen = replica.freeze(Victim::Container)?;
    eventually("the master writes alone", || {
        ensure!(instance.pod_set()?.master().and_then(|pod| pod.data()).is_some_and(|data| data.fence == 0));
        Ok(())
    })?;
    write_mebibytes(&mut server, "key", 200)?;
    let peak: u64 = info(&mut server, "used_memory_peak")?.parse()?;
    assert!((90 * MIB..115 * MIB).contains(&peak), "the peak was {} MiB", peak / MIB);
    Ok(())
}

#[test]
fn a_client_that_reads_no_replies_evicts_nothing() -> Result<()> {
    let spec = json!({"replicas": 1, "auth": {"enabled": false}, "config": {"maxmemory-policy": "allkeys-lru"}});
    let instance = Rig::new()?.start("cache", limited(spec))?;
    let mut server = instance.admin("cache-redis-0")?;
    write_mebibytes(&mut server, "key", 60)?;
    server.rpush::<_, _, ()>("list", vec!["x".repeat(1000); 100])?;
    let keys: u64 = ask(&mut server, "DBSIZE")?;
    let mut client = TcpStream::connect((instance.ip("cache-redis-0")?, REDIS_PORT))?;
    // The server hangs up at some point.
    let _ = (0..2000).try_for_each(|_| client.write_all(b"LRANGE list 0 -1\r\n").map(|()| std::thread::yield_now()));
    eventually("the client is disconnected", || {
        ensure!(info(&mut server, "evicted_clients")? == "1" || info(&mut server, "evicted_keys")? != "0");
        Ok(())
    })?;
    assert_eq!(ask::<u64>(&mut server, "DBSIZE")?, keys);
    Ok(())
}

#[test]
fn a_server_that_refuses_writes_for_lack_of_memory_says_so() -> Result<()> {
    let instance = Rig::new()?.start("cache", json!({"replicas": 1, "config": {"maxmemory": "10mb"}}))?;
    let refusal = write_mebibytes(&mut instance.admin("cache-redis-0")?, "key", 20).expect_err("it takes every write");
    assert!(refusal.to_string().contains("maxmemory"), "{refusal}");
    instance.wait_reasons(&["cache-redis-0 refuses writes: it has used up its maxmemory", "config.maxmemory"])?;
    instance.patch(json!({"config": {"maxmemory": "50mb"}}))?;
    instance.wait_converged()
}
