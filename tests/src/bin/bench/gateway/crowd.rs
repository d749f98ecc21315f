//! Many connections, each of which sends its next `INCR` as soon as the last is answered, and reconnects on an error.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use redisop_gateway::resp;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::runtime::Runtime;

/// How long a measurement goes on after its work, so that each delay which began in it has ended.
const AFTERMATH: Duration = Duration::from_secs(1);
const RECONNECT_AFTER: Duration = Duration::from_millis(5);

/// The connections. They close when this is dropped.
pub struct Crowd {
    counts: Arc<Counts>,
    _runtime: Runtime,
}

#[derive(Default)]
struct Counts {
    longest_microseconds: AtomicU64,
    failures: AtomicU64,
}

impl Crowd {
    pub fn start(address: SocketAddr, password: &str, connections: usize) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let (counts, login) = (Arc::<Counts>::default(), resp::encode(&["AUTH", password]));
        for number in 0..connections {
            runtime.spawn(keep_writing(address, login.clone(), format!("crowd:{number}"), counts.clone()));
        }
        Ok(Self { counts, _runtime: runtime })
    }

    /// Returns the longest time between two acknowledged writes of any connection during the work.
    pub fn longest_delay(&self, work: impl FnOnce() -> Result<()>) -> Result<Duration> {
        self.counts.longest_microseconds.store(0, Ordering::Relaxed);
        work()?;
        std::thread::sleep(AFTERMATH);
        Ok(Duration::from_micros(self.counts.longest_microseconds.load(Ordering::Relaxed)))
    }

    /// Returns how often a connection that had been working has got an error or was closed.
    pub fn failures(&self) -> u64 {
        self.counts.failures.load(Ordering::Relaxed)
    }
}

async fn keep_writing(address: SocketAddr, login: Vec<u8>, key: String, counts: Arc<Counts>) {
    let (increment, mut last) = (resp::encode(&["INCR", &key]), Instant::now());
    loop {
        let Ok(mut stream) = connect(address, &login).await else {
            tokio::time::sleep(RECONNECT_AFTER).await;
            continue;
        };
        while ask(&mut stream, &increment, b':').await.is_ok() {
            let delay = std::mem::replace(&mut last, Instant::now()).elapsed();
            counts.longest_microseconds.fetch_max(delay.as_micros() as u64, Ordering::Relaxed);
        }
        counts.failures.fetch_add(1, Ordering::Relaxed);
    }
}

async fn connect(address: SocketAddr, login: &[u8]) -> Result<TcpStream> {
    let mut stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    ask(&mut stream, login, b'+').await.map(|()| stream)
}

/// Each reply here is one short line, which arrives in one piece.
async fn ask(stream: &mut TcpStream, request: &[u8], kind: u8) -> Result<()> {
    let mut reply = [0; 256];
    stream.write_all(request).await?;
    ensure!(stream.read(&mut reply).await? > 0 && reply[0] == kind);
    Ok(())
}
