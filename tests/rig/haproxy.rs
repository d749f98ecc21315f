//! HAProxy's timeouts, limits and reloads.

use std::io::Read;
use std::net::TcpStream;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use redisop_protocol::names::{HAPROXY_STATS_PORT, REDIS_PORT};
use redisop_tests::instance::{ask, connect, connect_in_haste};
use redisop_tests::load::{Load, Way};
use redisop_tests::nodes::Victim;
use redisop_tests::rig::Rig;
use redisop_tests::{Database, eventually, http};
use serde_json::{Value, json};

#[test]
fn an_idle_connection_is_closed_at_the_client_timeout_unless_tunnel_is_longer() -> Result<()> {
    let rig = Rig::new()?;
    let start = |name: &str, timeouts: Value| {
        rig.start(name, json!({"replicas": 1, "haproxy": {"enabled": true, "replicas": 1, "timeouts": timeouts}}))
    };
    let plain = start("plain", json!({"client": "3s", "server": "10m"}))?;
    let tunnel = start("tunnel", json!({"client": "3s", "server": "3s", "tunnel": "10m"}))?;

    let mut kept = tunnel.client("haproxy")?;
    let mut closed = plain.client("haproxy")?;
    let idle_since = Instant::now();
    ask::<()>(&mut closed, "PING")?;
    // The read gives up after 10 s, long before the default of 30 s or the server timeout.
    let error = closed.recv_response().expect_err("nothing was asked");
    assert!(error.is_connection_dropped() && idle_since.elapsed() >= Duration::from_millis(2900), "{error}");
    std::thread::sleep(Duration::from_secs(5));
    ask::<()>(&mut kept, "PING")?;

    let page = http::send((plain.ip("plain-haproxy-0")?, HAPROXY_STATS_PORT), "GET /haproxy_stats;csv", "")?.1;
    assert!(page.contains("redis,master,"), "{page}");
    Ok(())
}

#[test]
fn by_default_idle_connections_stay_and_have_keepalives() -> Result<()> {
    let instance = Rig::new()?.start("cache", json!({"replicas": 1, "haproxy": {"enabled": true, "replicas": 1}}))?;
    let (mut subscriber, mut worker, mut pooled) =
        (instance.client("haproxy")?, instance.client("haproxy")?, instance.client("haproxy")?);
    ask::<()>(&mut subscriber, "SUBSCRIBE news")?;
    worker.send_packed_command(&redis::cmd("BLPOP").arg("jobs").arg(0).get_packed_command())?;
    // Longer than the defaults of `client` and `server`.
    std::thread::sleep(Duration::from_secs(32));

    assert_eq!(ask::<u32>(&mut pooled, "PUBLISH news hello")?, 1);
    ask::<()>(&mut pooled, "LPUSH jobs first")?;
    assert!(format!("{:?}", subscriber.recv_response()?).contains("hello"));
    assert!(format!("{:?}", worker.recv_response()?).contains("first"));

    // The sixth column has the kind of the socket's timer, 02 for a keepalive, and its hundredths of a second.
    let list = format!("awk '$4 == \"01\" && / [0-9A-F]+:{REDIS_PORT:04X} / {{print $6}}' /proc/net/tcp*");
    eventually("both sides of each connection are probed within a minute", || {
        let timers = instance.pod("cache-haproxy-0")?.exec(&list)?;
        let due = timers.lines().filter_map(|timer| u32::from_str_radix(timer.strip_prefix("02:")?, 16).ok());
        ensure!(due.filter(|hundredths| *hundredths <= 6000).count() >= 6, "{timers}");
        Ok(())
    })
}

#[test]
fn haproxys_limits_and_intervals_are_in_effect() -> Result<()> {
    let haproxy = json!({"enabled": true, "replicas": 1, "maxConnections": 1, "checkInterval": "100ms"});
    let instance =
        Rig::new()?.start("cache", json!({"replicas": 1, "config": {"tcp-backlog": 1}, "haproxy": haproxy}))?;
    let (proxy, server) = (instance.pod("cache-haproxy-0")?, instance.pod("cache-redis-0")?);
    let (address, login) = ((proxy.host.ip, REDIS_PORT).into(), instance.client_login()?);
    let only = instance.client("haproxy")?;
    assert!(connect_in_haste(address, &login).is_err_and(|error| error.is_timeout()), "a second connection is served");
    drop(only);
    instance.client("haproxy")?;

    let segments_in_three_seconds = || -> Result<u64> {
        let sent = "$(awk '/^Tcp: [0-9]/ {print $12}' /proc/net/snmp)";
        proxy.exec(&format!("before={sent}; sleep 3; echo $(({sent} - before))"))?.trim().parse().context("no number")
    };
    // The controller's own questions would count too.
    let stopped = instance.stop_controller();
    let often = segments_in_three_seconds()?;
    let timeouts = json!({"connect": "7s", "client": "10m", "server": "10m"});
    instance.patch(json!({"haproxy": {"maxConnections": 10, "checkInterval": "30s", "timeouts": timeouts}}))?;
    instance.wait_converged()?;
    eventually("it asks less often", || {
        let seldom = segments_in_three_seconds()?;
        ensure!(seldom * 2 < often, "{seldom} segments, after {often}");
        Ok(())
    })?;
    drop(stopped);

    // A frozen server whose backlog is full takes no connection.
    let frozen = server.freeze(Victim::Container)?;
    let dial = |_| TcpStream::connect_timeout(&(server.host.ip, REDIS_PORT).into(), Duration::from_millis(500)).ok();
    let backlog: Vec<TcpStream> = (0..9).map_while(dial).collect();
    let (since, mut client) = (Instant::now(), TcpStream::connect(address)?);
    client.set_read_timeout(Some(Duration::from_secs(30)))?;
    let (read, waited) = (client.read(&mut [0]), since.elapsed());
    assert!(matches!(read, Ok(0)) && waited > Duration::from_millis(6900), "{read:?} after {waited:?}");
    drop((frozen, backlog));

    instance.patch(json!({"haproxy": {"timeouts": {"server": "1s"}}}))?;
    instance.wait_converged()?;
    let error =
        ask::<()>(&mut instance.client("haproxy")?, "BLPOP nothing 8").expect_err("the server is silent too long");
    assert!(error.is_connection_dropped(), "{error}");
    Ok(())
}

#[test]
fn haproxy_reloads_without_dropping_a_connection() -> Result<()> {
    let haproxy = json!({"enabled": true, "replicas": 1, "timeouts": {"client": "10m", "server": "10m"}});
    let instance = Rig::new()?.start("cache", json!({"replicas": 2, "haproxy": haproxy}))?;
    let (proxy, mut standing) = (instance.pod("cache-haproxy-0")?, instance.client("haproxy")?);
    let (agent, login) = (proxy.agent_pid()?, instance.client_login()?);
    let load = Load::start(&instance, &[Way::Haproxy])?;
    let id: u64 = ask(&mut standing, "CLIENT ID")?;
    std::thread::scope(|scope| {
        let change = scope.spawn(|| {
            instance.patch(json!({"haproxy": {"timeouts": {"client": "2s"}}}))?;
            instance.wait_converged()
        });
        while !change.is_finished() {
            ask::<()>(&mut connect((proxy.host.ip, REDIS_PORT).into(), &login)?, "PING")?;
            ask::<()>(&mut standing, "PING")?;
            std::thread::sleep(Duration::from_millis(2));
        }
        change.join().expect("the change does not panic")
    })?;
    let error = instance.client("haproxy")?.recv_response().expect_err("nothing was asked");
    assert!(error.is_connection_dropped(), "a new connection has the new timeout: {error}");
    assert_eq!((ask::<u64>(&mut standing, "CLIENT ID")?, proxy.agent_pid()?), (id, agent));

    // The earlier process cannot be steered, and must not keep its clients on a master that has been deposed.
    let master = instance.pod("cache-redis-0")?;
    let frozen = master.freeze(Victim::Container)?;
    standing.set_read_timeout(Some(Duration::from_secs(60)))?;
    let closed = standing.recv_response();
    assert!(closed.as_ref().is_err_and(redis::RedisError::is_connection_dropped), "{closed:?}");
    drop(frozen);
    load.wait_for_writes()?;
    instance.wait_converged()
}
