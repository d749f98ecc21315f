//! In a handover, clients see their connections close, and get no error from a server.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use redis::{Commands, Connection, RedisResult};
use redisop_tests::instance::{ask, connect, info};
use redisop_tests::rig::{Rig, RigInstance};
use redisop_tests::{Cleanup, Database, eventually, on_each_server};
use serde_json::json;

/// The longest that kube-proxy holds back a change of the master Service.
const KUBE_PROXY_LAG: Duration = Duration::from_secs(1);

/// Returns a connection to this pod on which the command is blocked.
fn block(instance: &RigInstance, pod: &str, command: &str) -> Result<Connection> {
    let mut worker = connect((instance.ip(pod)?, 6379).into(), &instance.client_login()?)?;
    worker.send_packed_command(&redis::Cmd::new().arg(Vec::from_iter(command.split(' '))).get_packed_command())?;
    Ok(worker)
}

fn wait_blocked(instance: &RigInstance, pod: &str, count: usize) -> Result<()> {
    eventually("the workers are blocked", || {
        ensure!(info(&mut instance.admin(pod)?, "blocked_clients")? == count.to_string());
        Ok(())
    })
}

fn expect_closed(mut worker: Connection) -> Result<()> {
    let reply = worker.recv_response();
    ensure!(reply.as_ref().is_err_and(|error| error.is_connection_dropped()), "{reply:?}");
    Ok(())
}

/// Writes, and reconnects at once, until `should_stop` says so. It is given the time since the last acknowledged write
/// was sent. Fails on the first error that a server sends.
fn write_until(dial: impl Fn() -> RedisResult<Connection>, should_stop: impl Fn(Duration) -> bool) -> Result<()> {
    let (mut connection, mut last_write) = (Some(dial()?), Instant::now());
    loop {
        let sent = Instant::now();
        connection = connection.or_else(|| dial().ok());
        let outcome = connection.as_mut().map(|connection| ask::<u64>(connection, "INCR counter"));
        match outcome {
            _ if should_stop(last_write.elapsed()) => return Ok(()),
            Some(Ok(_)) => last_write = sent,
            Some(Err(error)) if error.code().is_some() => return Err(error.into()),
            Some(Err(_)) | None => connection = None,
        }
        thread::sleep(Duration::from_millis(1));
    }
}

on_each_server!(no_client_gets_readonly_or_unblocked);
fn no_client_gets_readonly_or_unblocked(image: &str) -> Result<()> {
    let spec = json!({"image": image, "replicas": 2, "haproxy": {"enabled": true, "replicas": 1}});
    let instance = Rig::new()?.start("cache", spec)?;
    let (master, login, haproxy) = (instance.wait_master()?, instance.client_login()?, instance.route("haproxy")?);
    let old_master = (instance.ip(&master)?, 6379).into();
    let worker = block(&instance, &master, "BLPOP jobs 0")?;
    wait_blocked(&instance, &master, 1)?;

    let is_over = AtomicBool::new(false);
    let has_ended = || is_over.load(Ordering::Relaxed);
    thread::scope(|scope| {
        let end = Cleanup(|| {
            is_over.store(true, Ordering::Relaxed);
            Ok(())
        });
        let through_haproxy = scope.spawn(|| write_until(|| connect(haproxy(), &login), |_| has_ended()));
        let through_a_slow_service =
            scope.spawn(|| write_until(|| connect(old_master, &login), |since| since > KUBE_PROXY_LAG || has_ended()));
        eventually("both write", || {
            let clients: String = ask(&mut instance.admin(&master)?, "CLIENT LIST")?;
            ensure!(clients.matches("cmd=incr").count() == 2);
            Ok(())
        })?;
        let outcome = instance.hand_over(None).and_then(|_| instance.wait_master());
        drop(end);
        for writer in [through_haproxy, through_a_slow_service] {
            writer.join().ok().context("a writer has panicked")??;
        }
        outcome
    })?;
    expect_closed(worker)?;
    // It serves reads again.
    ensure!(connect(old_master, &login)?.get::<_, u64>("counter")? > 0);
    Ok(())
}

on_each_server!(a_clusters_blocked_clients_are_not_told_unblocked);
fn a_clusters_blocked_clients_are_not_told_unblocked(image: &str) -> Result<()> {
    let cluster = Rig::new()?.start_cluster("shop", json!({"image": image, "shards": 1}))?;
    let master =
        cluster.pod_set()?.pods.into_iter().find(|pod| pod.data().is_some_and(|data| data.master_epoch.is_some()));
    let master = master.context("there is no master")?.name;
    let workers =
        [block(&cluster, &master, "BZPOPMIN jobs 0")?, block(&cluster, &master, "XREAD BLOCK 0 STREAMS news $")?];
    wait_blocked(&cluster, &master, workers.len())?;
    cluster.hand_over(None)?;
    workers.into_iter().try_for_each(expect_closed)
}
