//! One client that writes unique values without a break, and notes which were acknowledged.

use std::net::{IpAddr, SocketAddr};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use redis::sentinel::{SentinelClient, SentinelNodeConnectionInfo, SentinelServerType};
use redis::{Commands, Connection, ConnectionAddr, IntoConnectionInfo, RedisResult};

use crate::Database;
use crate::database::Route;
use crate::instance::{ask, connect_in_haste};

const REPLY_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    Haproxy,
    MasterService,
    /// The redis crate's own Sentinel client.
    Sentinel,
    /// Asks the Sentinels as that one does, but gives up on a pod that is silent.
    WarySentinel,
    /// To whichever node of a cluster has its key.
    Redirected,
    /// Through a proxy that is not ours.
    Proxy(SocketAddr),
    /// To one pod, whatever becomes of it.
    Direct(SocketAddr),
}

impl Way {
    pub const ALL: [Self; 3] = [Self::Haproxy, Self::MasterService, Self::Sentinel];

    pub fn label(self) -> &'static str {
        match self {
            Self::Haproxy => "through HAProxy",
            Self::MasterService => "through the master Service",
            Self::Sentinel | Self::WarySentinel => "as a Sentinel client",
            Self::Redirected => "as a cluster client",
            Self::Proxy(_) => "through another proxy",
            Self::Direct(_) => "straight to a pod",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Manner {
    Plain,
    /// Plain, and every millisecond: it measures pauses, and meets the short moments of a handover.
    Dense,
    /// Learns which master took each write.
    Traced,
    /// Traced, and then waits for this many replicas.
    Confirmed(usize),
}

#[derive(Clone, Copy, Debug)]
pub struct Ack {
    pub value: u64,
    pub sent: Instant,
    pub at: Instant,
    /// The start of the master's replication id, if it was traced.
    pub reign: u64,
    pub is_confirmed: bool,
}

pub type Dial = Box<dyn FnMut() -> RedisResult<Connection> + Send>;

pub fn dial(instance: &impl Database, way: Way) -> Result<Dial> {
    let login = instance.client_login()?;
    let route: Route = match way {
        Way::Haproxy => instance.route("haproxy")?,
        Way::MasterService => instance.route("master")?,
        Way::Sentinel | Way::WarySentinel => instance.route("sentinel")?,
        Way::Redirected => instance.route("cluster")?,
        Way::Proxy(address) | Way::Direct(address) => Arc::new(move || address),
    };
    let name = instance.spec()?.sentinels.tuning.master_name;
    Ok(match way {
        Way::Sentinel => Box::new(move || {
            let address = route();
            let sentinel = ConnectionAddr::Tcp(address.ip().to_string(), address.port()).into_connection_info()?;
            let servers = SentinelNodeConnectionInfo::default().set_redis_connection_info(login.clone());
            let sentinels = vec![sentinel.set_redis_settings(login.clone())];
            SentinelClient::build(sentinels, &name, Some(servers), SentinelServerType::Master)?.get_connection()
        }),
        Way::WarySentinel => Box::new(move || {
            let mut sentinel = connect_in_haste(route(), &login)?;
            sentinel.set_read_timeout(Some(REPLY_TIMEOUT))?;
            let (ip, port): (String, u16) = ask(&mut sentinel, &format!("SENTINEL GET-MASTER-ADDR-BY-NAME {name}"))?;
            connect_in_haste((ip.parse::<IpAddr>().map_err(std::io::Error::other)?, port).into(), &login)
        }),
        _ => Box::new(move || connect_in_haste(route(), &login)),
    })
}

/// What a writer shares with the test.
#[derive(Default)]
pub struct Log {
    acks: Mutex<Vec<Ack>>,
    pub should_stop: AtomicBool,
}

impl Log {
    pub fn acks(&self) -> MutexGuard<'_, Vec<Ack>> {
        self.acks.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub fn write(mut dial: Dial, manner: Manner, key: &str, log: &Log) {
    // Between two writes, and before a reconnect. A few dense writers with their servers fill a core.
    let pace = Duration::from_millis(if manner == Manner::Dense { 1 } else { 10 });
    let mut connection: Option<Connection> = None;
    // A value is never sent twice, so a retry cannot cover up a loss.
    for value in (0u64..).take_while(|_| !log.should_stop.load(Ordering::Relaxed)) {
        connection =
            connection.or_else(|| dial().ok().filter(|fresh| fresh.set_read_timeout(Some(REPLY_TIMEOUT)).is_ok()));
        if connection.as_mut().is_none_or(|connection| add(connection, manner, key, value, log).is_err()) {
            connection = None;
        }
        thread::sleep(pace);
    }
}

fn add(connection: &mut Connection, manner: Manner, key: &str, value: u64, log: &Log) -> RedisResult<()> {
    let sent = Instant::now();
    let reign = if matches!(manner, Manner::Plain | Manner::Dense) {
        connection.sadd::<_, _, ()>(key, value).map(|()| 0)?
    } else {
        let (info,): (String,) =
            redis::pipe().atomic().sadd(key, value).ignore().cmd("INFO").arg("replication").query(connection)?;
        let id = info.split_once("master_replid:").and_then(|(_, rest)| u64::from_str_radix(rest.get(..16)?, 16).ok());
        id.ok_or(std::io::Error::other("INFO has no master_replid"))?
    };
    let at = Instant::now();
    let is_confirmed = match manner {
        Manner::Confirmed(replicas) => {
            ask(connection, &format!("WAIT {replicas} 50")).map(|got: usize| got >= replicas)
        }
        _ => Ok(false),
    };
    log.acks().push(Ack { value, sent, at, reign, is_confirmed: is_confirmed.as_ref().is_ok_and(|all| *all) });
    is_confirmed.map(drop)
}
