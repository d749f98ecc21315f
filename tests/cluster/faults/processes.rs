//! A master, or its replicas, killed and frozen.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use redis::Connection;
use redisop_api::names::{Component, REDIS_PORT};
use redisop_simulation::promises;
use redisop_tests::eventually;
use redisop_tests::instance::{ask, connect};
use redisop_tests::nodes::{self, Victim};
use redisop_tests::trial::Trial;

fn subscribe(mut connection: Connection) -> Result<Connection> {
    ask::<()>(&mut connection, "SUBSCRIBE news")?;
    connection.set_read_timeout(Some(Duration::from_secs(15)))?;
    Ok(connection)
}

/// HAProxy's own timeouts are longer than the subscriber waits.
fn expect_closed(mut subscriber: Connection) -> Result<()> {
    let heard = subscriber.recv_response();
    ensure!(heard.as_ref().is_err_and(|error| error.is_connection_dropped()), "a subscriber stays: {heard:?}");
    Ok(())
}

pub fn run(trial: &mut Trial<'_>) -> Result<()> {
    for victim in [Victim::Server, Victim::Container] {
        trial.round(&format!("the master's {victim:?} is killed"), |round| {
            nodes::signal(&round.master, "KILL", victim)?;
            round.wait_successor().map(drop)
        })?;
    }

    trial.round("the master is frozen and thawed", |round| {
        let instance = round.instance;
        let direct = subscribe(connect(
            (round.master.ip.context("no address")?, REDIS_PORT).into(),
            &instance.client_login()?,
        )?)?;
        let proxied = subscribe(instance.client("haproxy")?)?;
        let frozen = nodes::freeze(&round.master)?;
        round.wait_successor()?;
        expect_closed(proxied)?;
        drop(frozen);
        expect_closed(direct)
    })?;

    let outcome = trial.round("every replica is frozen", |round| {
        let replicas = round.others(Component::Redis);
        let _frozen = replicas.iter().map(nodes::freeze).collect::<Result<Vec<_>>>()?;
        eventually("the master writes alone", || {
            ensure!(round.instance.survey()?.master().and_then(|pod| pod.data()).is_some_and(|data| data.fence == 0));
            Ok(())
        })?;
        round.load.wait_for_writes()
    })?;
    assert_eq!(promises::lost(&outcome.writes), 0);
    Ok(())
}
