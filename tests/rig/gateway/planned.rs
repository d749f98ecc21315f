//! Handovers and restarts, which the gateway's clients must not notice.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use redisop_gateway::resp;
use redisop_protocol::internal_passwords::hashed;
use redisop_protocol::names::REDIS_PORT;
use redisop_tests::instance::ask;
use redisop_tests::mixed_load::MixedLoad;
use redisop_tests::nodes::Victim;
use redisop_tests::rig::{Stop, Traffic, Verdict};
use redisop_tests::wire::Wire;
use redisop_tests::{Database, REDIS_8, on_each_server};
use serde_json::json;

use super::{GATEWAY, OTHER_GATEWAY, client, hand_over, restart, start, wait_blocked};

fn under_mixed_load(image: &str, handovers: usize, restarts: usize) -> Result<()> {
    let instance = start(image, json!({}))?;
    let (mut load, epoch) = (MixedLoad::start(&instance)?, instance.epoch()?);
    for round in 1..=handovers + restarts {
        if round <= handovers { hand_over(&instance) } else { restart(&instance) }?;
        load.expect_progress().with_context(|| format!("in round {round}"))?;
    }
    let tally = load.finish()?;
    assert!(instance.epoch()? >= epoch + (handovers + restarts) as u64);
    println!("{} steps; the longest took {:?}", tally.steps, tally.longest_delay);
    Ok(())
}

#[test]
fn mixed_load_notices_neither_handovers_nor_a_restart() -> Result<()> {
    under_mixed_load(REDIS_8, 5, 1)
}

on_each_server!(mixed_load_notices_none_of_100_handovers_and_10_restarts, "it takes minutes");
fn mixed_load_notices_none_of_100_handovers_and_10_restarts(image: &str) -> Result<()> {
    under_mixed_load(image, 100, 10)
}

on_each_server!(each_kind_of_state_is_carried_over);
fn each_kind_of_state_is_carried_over(image: &str) -> Result<()> {
    let instance = start(image, json!({"users": [{"name": "shop", "rules": "~shop:* &shop:* +@all"}]}))?;
    let mut other = Wire::log_in(&instance, OTHER_GATEWAY, "default")?;
    let mut shop = Wire::log_in(&instance, GATEWAY, "shop")?;
    shop.check("HELLO 3 SETNAME till; SELECT 2; SET shop:a 1; SUBSCRIBE shop:news", "%...; +OK; +OK; >3 ...")?;
    let mut open = client(&instance)?;
    open.check("MULTI; INCR n; SELECT 3; INCR n", "+OK; +QUEUED; +QUEUED; +QUEUED")?;
    let mut spoiled = client(&instance)?;
    spoiled.check("MULTI; INCR never; NONSENSE", "+OK; +QUEUED; -ERR...")?;
    let mut watching = client(&instance)?;
    watching.check("WATCH w", "+OK")?;
    let mut caching = client(&instance)?;
    caching.check("HELLO 3; CLIENT TRACKING ON; GET cached", "%...; +OK; _")?;
    let (mut listening, mut redirected) = (client(&instance)?, client(&instance)?);
    let id = listening.ask("CLIENT ID")?.replace(':', "");
    listening.check("SUBSCRIBE __redis__:invalidate", "*3 ...")?;
    redirected.check(&format!("CLIENT TRACKING ON REDIRECT {id} BCAST PREFIX cached"), "+OK")?;
    let mut silent = client(&instance)?;
    silent.check("CLIENT REPLY OFF; INCR quiet; CLIENT REPLY ON; CLIENT REPLY OFF", "+OK")?;
    let digest = client(&instance)?.ask("SCRIPT LOAD return(7)")?.replace("$40 ", "");
    other.check("XADD stream 1-1 old entry", "$3 1-1")?;
    let (mut popping, mut reading) = (client(&instance)?, client(&instance)?);
    popping.send("BLPOP jobs 0; PING")?;
    reading.send("XREAD BLOCK 0 STREAMS stream $")?;
    wait_blocked(&instance, 2)?;
    let mut half = client(&instance)?;
    half.write(b"*2\r\n$4\r\nECHO\r\n$4\r\nha")?;
    let retire = |login: &mut redisop_protocol::access::Login| login.hashes = vec![hashed(b"another")];
    instance.change_access(|access| access.users.values_mut().for_each(retire))?;
    assert!(client(&instance).is_err());

    hand_over(&instance)?;
    other.check("XADD stream 2-1 new entry; RPUSH jobs first", "$3 2-1; :1")?;
    popping.expect("*2 $4 jobs $5 first; +PONG")?;
    reading.expect("*1 *2 $6 stream *1 *2 $3 2-1 *2 $3 new $5 entry")?;
    shop.check("ACL WHOAMI; CLIENT GETNAME; GET shop:a; GET other", "$4 shop; $4 till; $1 1; -NOPERM...")?;
    other.check("PUBLISH shop:news hi", ":1")?;
    shop.expect(">3 $7 message $9 shop:news $2 hi")?;
    open.check("INCR n; EXEC", "+QUEUED; *4 :1 +OK :1 :2")?;
    spoiled.check("EXEC; GET never", "-EXECABORT...; $-1")?;
    watching
        .check("MULTI; SET w 1; EXEC; GET w; MULTI; SET w 2; EXEC", "+OK; +QUEUED; *-1; $-1; +OK; +QUEUED; *1 +OK")?;
    caching.check("GET cached", ">2 $10 invalidate _; _")?;
    listening.expect("*3 $7 message $20 __redis__:invalidate $-1")?;
    other.check("SET cached 1", "+OK")?;
    caching.expect(">2 $10 invalidate *1 $6 cached")?;
    listening.expect("*3 $7 message $20 __redis__:invalidate *1 $6 cached")?;
    silent.check("INCR quiet; CLIENT REPLY ON; GET quiet", "+OK; $1 2")?;
    other.check(&format!("EVALSHA {digest} 0; WAIT 2 0"), ":7; :2")?;
    half.write(b"lf\r\n")?;
    half.expect("$4 half")?;

    // The database that was selected inside the transaction counts too.
    hand_over(&instance)?;
    open.check("GET n", "$1 2")
}

#[test]
fn no_one_is_carried_over_as_a_user_whose_password_they_have_not_given() -> Result<()> {
    let instance = start(REDIS_8, json!({"users": [{"name": "shop", "rules": "~shop:* +@all"}]}))?;
    let login = instance.client_login()?;
    let mut wire = Wire::log_in(&instance, GATEWAY, "shop")?;
    // The server reads an option only up to a NUL, and checks only the last `AUTH`.
    let words = ["HELLO", "3", "AUTH", "default", "wrong", "auth\0", "shop", login.password().context("it has one")?];
    wire.write(&resp::encode(&words))?;
    wire.expect("%...")?;
    hand_over(&instance)?;
    wire.check("ACL WHOAMI", "$4 shop")
}

#[test]
fn a_master_that_needs_two_replicas_gets_requests_once_it_has_them() -> Result<()> {
    let instance = start(REDIS_8, json!({"minReplicasToWrite": 2}))?;
    let load = MixedLoad::start(&instance)?;
    (0..2).try_for_each(|_| hand_over(&instance))?;
    load.finish().map(drop)
}

#[test]
fn a_subscriber_gets_each_message_of_a_publisher_that_bypasses_the_gateway_once() -> Result<()> {
    let instance = start(REDIS_8, json!({"haproxy": {"enabled": true, "replicas": 1}}))?;
    let (mut subscriber, is_done) = (client(&instance)?, AtomicBool::new(false));
    subscriber.check("SUBSCRIBE news", "*3 ...")?;
    let (acknowledged, received) = std::thread::scope(|scope| -> Result<_> {
        let publisher = scope.spawn(|| {
            let (mut server, mut acknowledged) = (instance.client("haproxy")?, BTreeSet::new());
            for number in (1u64..).take_while(|_| !is_done.load(Ordering::Relaxed)) {
                match ask::<u64>(&mut server, &format!("PUBLISH news {number}")) {
                    Ok(_) => drop(acknowledged.insert(number)),
                    Err(_) => server = instance.client("haproxy")?,
                }
            }
            ask::<u64>(&mut instance.client("haproxy")?, "PUBLISH news last")?;
            anyhow::Ok(acknowledged)
        });
        let reader = scope.spawn(|| {
            let mut received: Vec<u64> = vec![];
            while let Some(Ok(number)) = subscriber.reply()?.rsplit(' ').next().map(str::parse) {
                received.push(number);
            }
            anyhow::Ok(received)
        });
        let handed_over = (0..4).try_for_each(|_| hand_over(&instance));
        is_done.store(true, Ordering::Relaxed);
        handed_over?;
        Ok((publisher.join().expect("no panic")?, reader.join().expect("no panic")?))
    })?;
    assert!(received.is_sorted_by(|earlier, later| earlier < later));
    assert_eq!(acknowledged.difference(&received.into_iter().collect()).next(), None);
    Ok(())
}

#[test]
fn a_handover_that_is_rolled_back_keeps_all_but_subscribers_and_stalled_clients() -> Result<()> {
    let instance = start(REDIS_8, json!({}))?;
    let master = instance.wait_master()?;
    let (mut writing, mut popping) = (client(&instance)?, client(&instance)?);
    writing.check("INCR n; MULTI; INCR n", ":1; +OK; +QUEUED")?;
    popping.send("BLPOP jobs 0")?;
    wait_blocked(&instance, 1)?;
    let mut subscriber = client(&instance)?;
    subscriber.check("SUBSCRIBE news", "*3 ...")?;
    let mut stalled = client(&instance)?;
    stalled.write(&resp::encode(&["SET", "large", &"x".repeat(100_000)])[..50_000])?;
    // The target passes every check, and then refuses the master's `PSYNC FAILOVER`.
    let target = instance.others(&master)?.remove(0);
    ask::<()>(&mut instance.admin(&target)?, "ACL SETUSER redisop-replication -psync -sync")?;
    let refusal = instance.hand_over(Some(&target)).expect_err("the target refuses");
    assert!(refusal.to_string().contains("did not take over"), "{refusal}");

    writing.check("EXEC; RPUSH jobs one", "*1 :2; :1")?;
    popping.expect("*2 $4 jobs $3 one")?;
    // It could not be subscribed again before the publishers go on, and must be able to tell.
    subscriber.expect_closed()?;
    stalled.expect_closed()
}

#[test]
fn a_frozen_or_cut_off_gateway_neither_stops_a_handover_nor_loses_a_write() -> Result<()> {
    let instance = start(REDIS_8, json!({"gateway": {"replicas": 3}}))?;
    let (frozen, cut_off) = (instance.pod(OTHER_GATEWAY)?, instance.pod("cache-gateway-2")?);
    let mut healthy = client(&instance)?;
    let mut late =
        [Wire::log_in(&instance, &frozen.name, "default")?, Wire::log_in(&instance, &cut_off.name, "default")?];
    let faults = (frozen.freeze(Victim::Container)?, cut_off.block(Traffic::All, Verdict::Drop)?);
    late.iter_mut().try_for_each(|wire| wire.send("INCR late"))?;
    healthy.check("INCR n", ":1")?;
    instance.hand_over(None)?;
    healthy.check("INCR n", ":2")?;

    drop(faults);
    // Each late write is either answered and there, or neither.
    let replies: Vec<Option<String>> = late.iter_mut().map(Wire::next_or_end).collect::<Result<_>>()?;
    assert!(replies.iter().flatten().all(|reply| reply.starts_with(':')), "{replies:?}");
    healthy.check("INCRBY late 0", &format!(":{}", replies.iter().flatten().count()))
}

/// Celery subscribes to a job's result, and submits the job on another connection without waiting for the reply.
#[test]
fn other_requests_do_not_overtake_a_subscription_while_a_handover_is_prepared() -> Result<()> {
    let instance = start(REDIS_8, json!({}))?;
    let (mut subscriber, mut observer) = (client(&instance)?, client(&instance)?);
    // The master waits for this gateway for the whole first stage.
    let other = instance.pod(OTHER_GATEWAY)?;
    let _frozen = other.freeze(Victim::Container)?;
    std::thread::scope(|scope| {
        let handover = scope.spawn(|| instance.hand_over(None));
        while !handover.is_finished() {
            subscriber.send("SUBSCRIBE result")?;
            let mut overtaking = 0;
            while observer.ask("PUBSUB NUMSUB result")?.ends_with(":0") {
                overtaking += 1;
            }
            assert!(overtaking < 100, "{overtaking} later requests were answered first");
            subscriber.expect("*3 $9 subscribe $6 result :1")?;
            subscriber.check("UNSUBSCRIBE result", "*3 $11 unsubscribe $6 result :0")?;
        }
        handover.join().unwrap().map(drop)
    })
}

#[test]
fn a_gateway_that_stops_gives_notice_and_answers_until_it_closes() -> Result<()> {
    let instance = start(REDIS_8, json!({}))?;
    let address = (instance.ip(GATEWAY)?, REDIS_PORT).into();
    let (mut told, mut untold) = (client(&instance)?, client(&instance)?);
    told.check("HELLO 3; CLIENT MAINT_NOTIFICATIONS ON moving-endpoint-type none", "%...; +OK")?;
    let answered = std::thread::scope(|scope| {
        let stopped = scope.spawn(|| instance.stop_pods(&[GATEWAY], Stop::Gracefully));
        told.expect(">4 $6 MOVING :1 :6 _")?;
        assert!(Wire::open(address).is_err());
        told.check("PING", "+PONG")?;
        let mut answered = 0;
        while untold.send("INCR n").is_ok() && untold.next_or_end()?.is_some() {
            answered += 1;
        }
        drop((told, untold));
        stopped.join().expect("no panic").map(|()| answered)
    })?;
    Wire::log_in(&instance, OTHER_GATEWAY, "default")?.check("INCRBY n 0", &format!(":{answered}"))
}
