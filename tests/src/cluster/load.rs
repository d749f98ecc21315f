//! Write load on a cluster: a real cluster client over many slots, and writers that wait for the replicas.

use std::collections::{HashMap, HashSet};
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use redis::cluster::{ClusterConnection, cluster_pipe};
use redis::{Commands, Connection, RedisConnectionInfo, RedisResult};
use redisop_simulation::promises;

use super::ClusterDial;
use crate::instance::{ask, connect_in_haste};
use crate::load::{Audit, Load, Way};
use crate::writer::{Ack, Log, Manner};
use crate::{Database, Sharded, eventually};

/// The client adds each value to one of this many sets.
const SETS: u64 = 500;
const PACE: Duration = Duration::from_millis(2);
const CONFIRMING_WRITERS: usize = 4;

pub struct ClusterLoad {
    prefix: String,
    log: Arc<Log>,
    client: Option<JoinHandle<()>>,
    confirming: Load,
}

#[derive(Debug)]
pub struct Tally {
    pub acknowledged: usize,
    pub lost: usize,
    /// Those of the writers that wait for the replicas.
    pub confirming: Vec<Audit>,
}

impl ClusterLoad {
    /// Returns once every writer is writing.
    pub fn start(cluster: &impl Database) -> Result<Self> {
        let (prefix, log, dial) =
            (format!("set:{}", fastrand::u32(..)), Arc::<Log>::default(), cluster.cluster_dial()?);
        let work = (prefix.clone(), Arc::clone(&log));
        let client = Some(thread::spawn(move || write(&dial, &work.0, &work.1)));
        let mut load = Self { prefix, log, client, confirming: Load::default() };
        let (service, login) = (cluster.route("cluster")?, cluster.client_login()?);
        let manner = Manner::Confirmed(cluster.spec()?.data.count as usize - 1);
        for _ in 0..CONFIRMING_WRITERS {
            load.confirming.add_routed(&cluster.full_name().name, Way::Redirected, manner, |key| {
                let (key, login, service) = (key.to_owned(), login.clone(), service.clone());
                Box::new(move || dial_owner(service(), &login, &key))
            });
        }
        load.wait_for_writes().map(|()| load)
    }

    /// Waits until a row of writes to every shard has been acknowledged.
    pub fn wait_for_writes(&self) -> Result<()> {
        const ROW: usize = 60;
        let before = self.log.acks().len();
        eventually("the client's writes are acknowledged", || {
            let acks = self.log.acks();
            let row = acks[before..].last_chunk::<ROW>().context("too few are")?;
            ensure!(row[ROW - 1].value - row[0].value < ROW as u64, "some fail");
            Ok(())
        })?;
        self.confirming.wait_for_writes()
    }

    /// Ends the load once the cluster is sound, and looks for each acknowledged value.
    pub fn audit(mut self, cluster: &impl Database) -> Result<Tally> {
        cluster.wait_sound()?;
        self.wait_for_writes()?;
        self.end();
        cluster.expect_nothing_flushed()?;
        let (mut connection, mut reads) = (cluster.connect()?, cluster_pipe());
        for set in 0..SETS {
            reads.smembers(format!("{}:{set}", self.prefix));
        }
        let sets: HashMap<u64, HashSet<u64>> = (0..).zip(reads.query::<Vec<HashSet<u64>>>(&mut connection)?).collect();
        let confirming = std::mem::take(&mut self.confirming).audit(&mut connection)?;
        let acks = self.log.acks();
        let lost = acks.iter().filter(|ack| !sets[&(ack.value % SETS)].contains(&ack.value)).count();
        Ok(Tally {
            acknowledged: acks.len() + confirming.iter().map(|audit| audit.acknowledged).sum::<usize>(),
            lost: lost + confirming.iter().map(|audit| audit.lost).sum::<usize>(),
            confirming,
        })
    }

    pub fn expect_none_lost(self, cluster: &impl Database) -> Result<()> {
        let tally = self.audit(cluster)?;
        ensure!(tally.lost == 0, "acknowledged writes were lost: {tally:#?}");
        Ok(())
    }

    /// For faults. It prints how many other writes were lost.
    pub fn expect_confirmed_kept(self, cluster: &impl Database, what: &str) -> Result<Tally> {
        let tally = self.audit(cluster)?;
        println!("{what}: {} of {} writes lost; {:?}", tally.lost, tally.acknowledged, tally.confirming);
        for audit in &tally.confirming {
            promises::confirmed_writes_stay(&audit.writes).context(what.to_owned())?;
        }
        Ok(tally)
    }

    fn end(&mut self) {
        self.log.should_stop.store(true, Ordering::Relaxed);
        let _ = self.client.take().map(JoinHandle::join);
    }
}

impl Drop for ClusterLoad {
    fn drop(&mut self) {
        self.end();
    }
}

fn write(dial: &ClusterDial, prefix: &str, log: &Log) {
    let mut connection: Option<ClusterConnection> = None;
    for value in (0u64..).take_while(|_| !log.should_stop.load(Ordering::Relaxed)) {
        let (key, sent) = (format!("{prefix}:{}", value % SETS), Instant::now());
        connection = connection.or_else(|| dial().ok());
        connection.take_if(|connection| connection.sadd::<_, _, ()>(key, value).is_err());
        if connection.is_some() {
            log.acks().push(Ack { value, sent, at: Instant::now(), reign: 0, is_confirmed: false });
        }
        thread::sleep(PACE);
    }
}

fn dial_owner(service: SocketAddr, login: &RedisConnectionInfo, key: &str) -> RedisResult<Connection> {
    let mut connection = connect_in_haste(service, login)?;
    connection.set_read_timeout(Some(Duration::from_secs(1)))?;
    match ask::<()>(&mut connection, &format!("EXISTS {key}")) {
        Ok(()) => Ok(connection),
        Err(error) => match error.redirect_node().and_then(|(address, _)| unbracketed(address)) {
            Some(owner) => connect_in_haste(owner, login),
            None => Err(error),
        },
    }
}

/// Parses an address as a redirection has it: also an IPv6 address has no brackets.
fn unbracketed(address: &str) -> Option<SocketAddr> {
    let (ip, port) = address.rsplit_once(':')?;
    Some(SocketAddr::new(ip.parse().ok()?, port.parse().ok()?))
}
