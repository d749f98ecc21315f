//! A master, or its replicas, killed and frozen.

use std::time::Duration;

use anyhow::{Result, ensure};
use redis::Connection;
use redisop_protocol::names::{Component, REDIS_PORT};
use redisop_tests::instance::{ask, connect};
use redisop_tests::nodes::Victim;
use redisop_tests::{Database, eventually};

use super::Trial;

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

pub fn rounds(trial: &mut Trial<'_>) -> Result<()> {
    let instance = trial.instance;
    for victim in [Victim::Server, Victim::Container] {
        trial.round(&format!("the master's {victim:?} is killed"), |round| {
            instance.pod(&round.master.name)?.kill(victim)?;
            round.wait_successor().map(drop)
        })?;
    }

    trial.round("the master is frozen and thawed", |round| {
        let master = instance.pod(&round.master.name)?;
        let direct = subscribe(connect((master.host.ip, REDIS_PORT).into(), &instance.client_login()?)?)?;
        let proxied = subscribe(instance.client("haproxy")?)?;
        let frozen = master.freeze(Victim::Container)?;
        round.wait_successor()?;
        expect_closed(proxied)?;
        drop(frozen);
        expect_closed(direct)
    })?;

    let outcome = trial.round("every replica is frozen", |round| {
        let replicas = round.others(Component::Redis);
        let replicas = [instance.pod(&replicas[0].name)?, instance.pod(&replicas[1].name)?];
        let _frozen = [replicas[0].freeze(Victim::Container)?, replicas[1].freeze(Victim::Container)?];
        eventually("the master writes alone", || {
            ensure!(instance.pod_set()?.master().and_then(|pod| pod.data()).is_some_and(|data| data.fence == 0));
            Ok(())
        })?;
        round.load.wait_for_writes()
    })?;
    outcome.expect_none_lost()
}
