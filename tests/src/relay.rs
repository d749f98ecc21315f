//! A TCP link from one network namespace into another, with a delay, that a test can cut.
//!
//! Two labs have the same addresses, so no route can join them.

use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::nodes::within;

const CONNECT_WITHIN: Duration = Duration::from_secs(2);

/// What the relays of one link share. A cut holds all bytes back until it ends, as TCP does when packets are lost.
#[derive(Default)]
pub struct Link {
    /// Of each direction.
    delay: Duration,
    is_cut: AtomicBool,
    /// The turn at which a connection that is opened from now on cuts the link, or 0.
    cut_at_turn: AtomicUsize,
    /// How often all connections have been dropped.
    drops: AtomicUsize,
}

/// Counts the turns of one connection. A turn begins whenever the other end starts to send.
struct Turns {
    count: usize,
    is_clients: bool,
    cut_at: usize,
    /// The link's number of drops when the connection was opened.
    drops: usize,
}

impl Link {
    pub fn with_delay(delay: Duration) -> Arc<Self> {
        Arc::new(Self { delay, ..Self::default() })
    }

    pub fn cut(&self) {
        self.is_cut.store(true, Ordering::Relaxed);
    }

    /// Has the next connection that comes to this turn cut the link, before any of the turn's bytes arrive.
    pub fn cut_at_turn(&self, turn: usize) {
        self.cut_at_turn.store(turn, Ordering::Relaxed);
    }

    /// Has the connections that exist end without passing on what they hold back.
    pub fn drop_connections(&self) {
        self.drops.fetch_add(1, Ordering::Relaxed);
    }

    pub fn heal(&self) {
        self.cut_at_turn(0);
        self.is_cut.store(false, Ordering::Relaxed);
    }

    pub fn is_cut(&self) -> bool {
        self.is_cut.load(Ordering::Relaxed)
    }

    /// Listens at `address` in the namespace `from`, and passes each connection on to `target` in `to`, until the
    /// process ends. Returns the address that it listens at.
    pub fn relay(
        self: &Arc<Self>,
        from: &File,
        address: SocketAddr,
        to: &File,
        target: SocketAddr,
    ) -> Result<SocketAddr> {
        let listener = within(from, || Ok(TcpListener::bind(address)?))?;
        let (bound, link) = (listener.local_addr()?, Arc::clone(self));
        let accept_each = move || {
            for client in listener.incoming().flatten() {
                let link = Arc::clone(&link);
                thread::spawn(move || link.carry(&client, target));
            }
        };
        within(to, || Ok(thread::spawn(accept_each))).map(|_| bound)
    }

    fn carry(&self, client: &TcpStream, target: SocketAddr) -> std::io::Result<()> {
        let [cut_at, drops] = [&self.cut_at_turn, &self.drops].map(|number| number.load(Ordering::Relaxed));
        let turns = Mutex::new(Turns { count: 0, is_clients: false, cut_at, drops });
        // The client's kernel has completed TCP's handshake at once, which would take a round trip.
        self.wait_until(Instant::now() + self.delay * 2);
        let server = TcpStream::connect_timeout(&target, CONNECT_WITHIN)?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        thread::scope(|scope| {
            scope.spawn(|| self.pass(client, &server, &turns, true));
            self.pass(&server, client, &turns, false);
        });
        Ok(())
    }

    fn pass(&self, mut from: &TcpStream, mut to: &TcpStream, turns: &Mutex<Turns>, is_clients: bool) {
        let (under_way, arriving) = mpsc::channel::<(Instant, Vec<u8>)>();
        let drops = turns.lock().unwrap_or_else(PoisonError::into_inner).drops;
        thread::scope(|scope| {
            scope.spawn(move || {
                let _ = arriving.into_iter().try_for_each(|(due, bytes)| {
                    self.wait_until(due);
                    let is_dropped = self.drops.load(Ordering::Relaxed) != drops;
                    if is_dropped { Err(ErrorKind::ConnectionReset.into()) } else { to.write_all(&bytes) }
                });
                self.wait_until(Instant::now());
                let _ = to.shutdown(Shutdown::Both);
            });
            let mut buffer = vec![0; 64 << 10];
            while let Ok(length @ 1..) = from.read(&mut buffer) {
                self.count_turn(&mut turns.lock().unwrap_or_else(PoisonError::into_inner), is_clients);
                let _ = under_way.send((Instant::now() + self.delay, buffer[..length].to_vec()));
            }
            drop(under_way);
        });
    }

    fn count_turn(&self, turns: &mut Turns, is_clients: bool) {
        if std::mem::replace(&mut turns.is_clients, is_clients) != is_clients {
            turns.count += 1;
            if turns.count == turns.cut_at && self.cut_at_turn.swap(0, Ordering::Relaxed) != 0 {
                self.cut();
            }
        }
    }

    fn wait_until(&self, due: Instant) {
        thread::sleep(due.saturating_duration_since(Instant::now()));
        while self.is_cut() {
            thread::sleep(Duration::from_millis(10));
        }
    }
}
