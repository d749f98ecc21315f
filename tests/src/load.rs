//! Clients that write unique values without a break, and an audit of what became of the acknowledged ones.

use std::collections::HashSet;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use redis::sentinel::{SentinelClient, SentinelNodeConnectionInfo, SentinelServerType};
use redis::{Commands, Connection, ConnectionAddr, IntoConnectionInfo, RedisResult};

use crate::eventually;
use crate::instance::{Instance, connect};

/// Between two writes, and before a reconnect.
const PACE: Duration = Duration::from_millis(1);
/// Shorter gaps without an error come from sharing two cores with the cluster.
pub const NOTICEABLE: Duration = Duration::from_millis(100);
const REPLY_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    Haproxy,
    MasterService,
    /// The redis crate's own Sentinel client.
    Sentinel,
    /// Through a proxy that is not ours.
    Proxy(SocketAddr),
}

impl Way {
    pub const ALL: [Self; 3] = [Self::Haproxy, Self::MasterService, Self::Sentinel];

    pub fn label(self) -> &'static str {
        match self {
            Self::Haproxy => "through HAProxy",
            Self::MasterService => "through the master Service",
            Self::Sentinel => "as a Sentinel client",
            Self::Proxy(_) => "through another proxy",
        }
    }
}

type Dial = Box<dyn FnMut() -> RedisResult<Connection> + Send>;

struct Writer {
    way: Way,
    key: String,
    /// Each acknowledged value, and when.
    acks: Arc<Mutex<Vec<(u64, Instant)>>>,
    thread: Option<JoinHandle<()>>,
}

pub struct Load {
    writers: Vec<Writer>,
    stop: Arc<AtomicBool>,
}

#[derive(Debug)]
pub struct Audit {
    pub way: Way,
    pub acknowledged: usize,
    pub lost: usize,
    /// The longest time between two acknowledgements.
    pub longest_pause: Duration,
    /// The sum of those times in which a write failed, or that are longer than [`NOTICEABLE`].
    pub total_pause: Duration,
}

impl Load {
    /// Returns once every writer is writing.
    pub fn start(instance: &Instance<'_>, ways: &[Way]) -> Result<Self> {
        Self::of(ways.iter().map(|&way| Ok((way, dial(instance, way)?))).collect::<Result<_>>()?)
    }

    /// On a server that is not ours.
    pub fn without_login(proxy: SocketAddr) -> Result<Self> {
        Self::of(vec![(Way::Proxy(proxy), Box::new(move || connect(proxy, &Default::default())))])
    }

    fn of(dials: Vec<(Way, Dial)>) -> Result<Self> {
        static KEYS: AtomicU64 = AtomicU64::new(0);
        let mut load = Self { writers: vec![], stop: Arc::default() };
        for (way, dial) in dials {
            let (key, acks) = (format!("load:{}", KEYS.fetch_add(1, Ordering::Relaxed)), Arc::default());
            let work = (dial, key.clone(), Arc::clone(&acks), Arc::clone(&load.stop));
            let thread = thread::spawn(move || write(work.0, &work.1, &work.2, &work.3));
            load.writers.push(Writer { way, key, acks, thread: Some(thread) });
        }
        load.wait_for_writes()?;
        Ok(load)
    }

    /// Waits until every writer has had some more writes acknowledged.
    pub fn wait_for_writes(&self) -> Result<()> {
        let before: Vec<usize> = self.writers.iter().map(|writer| lock(&writer.acks).len()).collect();
        eventually("writes are acknowledged", || {
            for (writer, before) in self.writers.iter().zip(&before) {
                ensure!(lock(&writer.acks).len() >= before + 50, "none {}", writer.way.label());
            }
            Ok(())
        })
    }

    /// Ends the load once writes flow, and looks for each acknowledged value on this server.
    pub fn audit(mut self, master: &mut Connection) -> Result<Vec<Audit>> {
        self.wait_for_writes()?;
        self.end();
        let audit = |writer: &Writer| {
            let (acks, present) = (lock(&writer.acks), master.smembers::<_, HashSet<u64>>(&writer.key)?);
            Ok(Audit {
                way: writer.way,
                acknowledged: acks.len(),
                lost: acks.iter().filter(|(value, _)| !present.contains(value)).count(),
                longest_pause: acks.windows(2).map(|pair| pair[1].1 - pair[0].1).max().unwrap_or_default(),
                total_pause: acks.windows(2).filter_map(|pair| pause(pair[0], pair[1])).sum(),
            })
        };
        self.writers.iter().map(audit).collect()
    }

    pub fn expect_none_lost(self, instance: &Instance<'_>) -> Result<()> {
        let audits = self.audit(&mut instance.admin(&instance.wait_ready()?)?)?;
        ensure!(audits.iter().all(|audit| audit.lost == 0), "acknowledged writes were lost: {audits:#?}");
        Ok(())
    }

    fn end(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
        for thread in self.writers.iter_mut().filter_map(|writer| writer.thread.take()) {
            let _ = thread.join();
        }
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.end();
    }
}

fn pause((value, at): (u64, Instant), (next_value, next_at): (u64, Instant)) -> Option<Duration> {
    Some(next_at - at).filter(|gap| next_value > value + 1 || *gap > NOTICEABLE)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn dial(instance: &Instance<'_>, way: Way) -> Result<Dial> {
    let login = instance.client_login()?;
    let address = match way {
        Way::Haproxy => instance.service("haproxy")?,
        Way::MasterService => instance.service("master")?,
        Way::Sentinel => instance.service("sentinel")?,
        Way::Proxy(address) => address,
    };
    if way != Way::Sentinel {
        return Ok(Box::new(move || connect(address, &login)));
    }
    let sentinel = ConnectionAddr::Tcp(address.ip().to_string(), address.port()).into_connection_info()?;
    let name = instance.resource()?.spec.sentinel.and_then(|sentinel| sentinel.master_name).unwrap_or_default();
    let servers = SentinelNodeConnectionInfo::default().set_redis_connection_info(login.clone());
    let mut client = SentinelClient::build(
        vec![sentinel.set_redis_settings(login)],
        name,
        Some(servers),
        SentinelServerType::Master,
    )?;
    Ok(Box::new(move || client.get_connection()))
}

fn write(mut dial: Dial, key: &str, acks: &Mutex<Vec<(u64, Instant)>>, stop: &AtomicBool) {
    let mut connection: Option<Connection> = None;
    // A value is never sent twice, so a retry cannot cover up a loss.
    for value in (0u64..).take_while(|_| !stop.load(Ordering::Relaxed)) {
        connection =
            connection.or_else(|| dial().ok().filter(|fresh| fresh.set_read_timeout(Some(REPLY_PATIENCE)).is_ok()));
        match connection.as_mut().map(|connection| connection.sadd::<_, _, ()>(key, value)) {
            Some(Ok(())) => lock(acks).push((value, Instant::now())),
            _ => connection = None,
        }
        thread::sleep(PACE);
    }
}
