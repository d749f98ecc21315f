//! What the gateway's clients see when the master is lost.

use anyhow::{Context, Result, ensure};
use redisop_protocol::names::REDIS_PORT;
use redisop_tests::instance::{ask, info};
use redisop_tests::nodes::Victim;
use redisop_tests::rig::{Stop, Traffic, Verdict};
use redisop_tests::wire::Wire;
use redisop_tests::{Database, REDIS_8, eventually, on_each_server};
use serde_json::json;

use super::{GATEWAY, client, start, wait_blocked};

on_each_server!(idle_connections_survive_and_an_unanswered_write_is_not_sent_again);
fn idle_connections_survive_and_an_unanswered_write_is_not_sent_again(image: &str) -> Result<()> {
    let instance = start(image, json!({"gateway": {"holdTimeout": "2m"}}))?;
    let master = instance.wait_master()?;
    let [mut idle, mut unconfirmed, mut subscriber, mut popping, mut reading, mut unanswered] =
        [(); 6].map(|()| client(&instance).expect("it logs in"));
    let digest = idle.ask("SCRIPT LOAD return(7)")?.replace("$40 ", "");
    idle.check("SELECT 1; SET a 1; WAIT 2 0", "+OK; +OK; :2")?;
    unconfirmed.check("SET b 1", "+OK")?;
    subscriber.check("SUBSCRIBE news", "*3 ...")?;
    popping.send("BLPOP jobs 0")?;
    reading.send("XREAD BLOCK 0 STREAMS stream $")?;
    wait_blocked(&instance, 2)?;
    let mut admin = instance.admin(&master)?;
    ask::<()>(&mut admin, "CLIENT PAUSE 600000 WRITE")?;
    unanswered.send("INCR n")?;
    eventually("the write has arrived", || (info(&mut admin, "blocked_clients")? == "3").then_some(()).context("no"))?;

    instance.pod(&master)?.kill(Victim::Server)?;
    unanswered.expect_closed()?;
    popping.expect_closed()?;
    idle.check(&format!("GET a; EVALSHA {digest} 0; SELECT 0; GET n"), "$1 1; :7; +OK; $-1")?;
    idle.check("XADD stream 1-1 a b; WAIT 1 0", "$3 1-1; :...")?;
    reading.expect("*1 *2 $6 stream *1 *2 $3 1-1 ...")?;
    unconfirmed.check("WAIT 1 0; SET b 2; WAIT 1 0", "-ERR the master was lost...; +OK; :...")?;
    eventually("it is subscribed again", || idle.check("PUBLISH news hi", ":1"))?;
    subscriber.expect("*3 $7 message $4 news $2 hi")
}

#[test]
fn a_deposed_master_gets_no_write_when_its_network_returns() -> Result<()> {
    let instance = start(REDIS_8, json!({"gateway": {"holdTimeout": "2m"}}))?;
    let (master, epoch) = (instance.pod(&instance.wait_master()?)?, instance.epoch()?);
    let (mut idle, mut unanswered) = (client(&instance)?, client(&instance)?);
    let cut = master.block(Traffic::All, Verdict::Drop)?;
    unanswered.send("INCR n")?;
    unanswered.expect_closed()?;
    idle.check("INCR m", ":1")?;
    drop(cut);
    instance.wait_master_after(epoch)?;
    idle.check("INCR m; GET n", ":2; $-1")?;
    let statistics: String = ask(&mut instance.admin(&master.name)?, "INFO commandstats")?;
    let increments = statistics.lines().find(|line| line.starts_with("cmdstat_incr:")).unwrap_or_default();
    ensure!(increments.is_empty() || increments.contains("rejected_calls=0"), "{increments}");
    Ok(())
}

#[test]
fn without_a_master_requests_get_an_error_after_the_hold_timeout_and_are_never_sent() -> Result<()> {
    let instance = start(REDIS_8, json!({"replicas": 1, "gateway": {"replicas": 1, "holdTimeout": "1s"}}))?;
    let (mut plain, mut selecting) = (client(&instance)?, client(&instance)?);
    instance.stop_pods(&["cache-redis-0"], Stop::Gracefully)?;
    let error = "-MASTERDOWN the gateway has had no master for 1s, and has not sent this command";
    plain.check("INCR n; INCR n", &format!("{error}; {error}"))?;
    selecting.check("SELECT 1; INCR n", error)?;
    selecting.expect_closed()?;
    Wire::open((instance.ip(GATEWAY)?, REDIS_PORT).into())?.check("PING", error)?;

    instance.start_pod("cache-redis-0", None)?;
    instance.wait_converged()?;
    eventually("the connection works again", || plain.check("INCR n", ":1"))
}

#[test]
fn a_pop_that_was_held_for_a_client_that_has_left_takes_no_element() -> Result<()> {
    let instance = start(REDIS_8, json!({"replicas": 1, "gateway": {"replicas": 1, "holdTimeout": "2m"}}))?;
    let mut leaving = client(&instance)?;
    instance.stop_pods(&["cache-redis-0"], Stop::Gracefully)?;
    leaving.send("RPUSH jobs one; BLPOP jobs 0")?;
    leaving.stream.shutdown(std::net::Shutdown::Write)?;
    instance.start_pod("cache-redis-0", None)?;
    leaving.expect(":1")?;
    leaving.expect_closed()?;
    client(&instance)?.check("LLEN jobs", ":1")
}
