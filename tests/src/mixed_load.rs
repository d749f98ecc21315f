//! Clients of every style that never reconnect or retry. Each fails at its first error, closed connection, or lost,
//! repeated or reordered result. This is the checker of the promise that planned work is invisible through the gateway.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use redis::{Connection, cmd, pipe};

use crate::instance::ask;
use crate::{Database, TIMEOUT, eventually};

const PACE: Duration = Duration::from_millis(3);
const PIPELINE: u64 = 20;
const SCANNED_KEYS: usize = 500;
/// What a producer sends last. Its other items count up from 1.
const LAST: u64 = 0;

/// An id, and the one field with its value.
type StreamEntry = (String, (String, u64));

/// The running clients.
pub struct MixedLoad {
    is_stopping: Arc<AtomicBool>,
    clients: Vec<Client>,
}

struct Client {
    name: &'static str,
    steps: Arc<AtomicU64>,
    /// Its result is the longest time between two steps.
    thread: JoinHandle<Result<Duration>>,
}

/// What the clients have done.
pub struct Tally {
    pub clients: usize,
    pub steps: u64,
    /// The longest time that a client took for a step.
    pub longest_delay: Duration,
}

impl MixedLoad {
    /// Starts the clients on the gateway's Service, and waits until each has made progress.
    pub fn start(instance: &impl Database) -> Result<Self> {
        let mut load = Self { is_stopping: Arc::default(), clients: vec![] };
        let connect = || -> Result<Connection> {
            let connection = instance.client("gateway")?;
            connection.set_read_timeout(Some(TIMEOUT))?;
            Ok(connection)
        };
        ask::<()>(&mut connect()?, "DEL mixed:pipeline mixed:multi mixed:watch mixed:script mixed:list mixed:stream")?;
        load.add_counters(&connect)?;
        load.add_queues(&connect)?;
        load.add_scanner(&connect)?;
        load.expect_progress().map(|()| load)
    }

    fn add_counters(&mut self, connect: &impl Fn() -> Result<Connection>) -> Result<()> {
        let mut server = connect()?;
        self.repeat("pipelines", move |step| {
            let mut pipeline = pipe();
            for _ in 0..PIPELINE {
                pipeline.incr("mixed:pipeline", 1).get("mixed:pipeline");
            }
            let wanted = ((step - 1) * PIPELINE + 1..=step * PIPELINE).flat_map(|count| [count, count]);
            expect(pipeline.query::<Vec<u64>>(&mut server)?, wanted.collect())
        });
        // One command at a time, so that a handover finds the transaction open.
        let mut server = connect()?;
        self.repeat("transactions", move |step| {
            for command in ["MULTI", "INCR mixed:multi", "INCR mixed:multi"] {
                ask::<()>(&mut server, command)?;
                thread::sleep(PACE);
            }
            expect(ask::<Vec<u64>>(&mut server, "EXEC")?, vec![2 * step - 1, 2 * step])
        });
        let (mut server, mut committed) = (connect()?, 0);
        self.repeat("WATCH", move |_| {
            ask::<()>(&mut server, "WATCH mixed:watch")?;
            expect(ask::<Option<u64>>(&mut server, "GET mixed:watch")?.unwrap_or(0), committed)?;
            thread::sleep(PACE);
            let outcome: Option<(String,)> = pipe().atomic().set("mixed:watch", committed + 1).query(&mut server)?;
            committed += u64::from(outcome.is_some());
            Ok(())
        });
        let mut server = connect()?;
        let digest: String = cmd("SCRIPT").arg("LOAD").arg("return redis.call('INCR', KEYS[1])").query(&mut server)?;
        self.repeat("EVALSHA", move |step| {
            expect(ask(&mut server, &format!("EVALSHA {digest} 1 mixed:script"))?, step)
        });
        Ok(())
    }

    fn add_queues(&mut self, connect: &impl Fn() -> Result<Connection>) -> Result<()> {
        let mut server = connect()?;
        self.consume("BLPOP", move || Ok(ask::<(String, u64)>(&mut server, "BLPOP mixed:list 0")?.1));
        let (mut server, mut after) = (connect()?, "0-0".to_owned());
        self.consume("XREAD", move || {
            let streams: Vec<(String, Vec<StreamEntry>)> =
                ask(&mut server, &format!("XREAD COUNT 1 BLOCK 0 STREAMS mixed:stream {after}"))?;
            let (id, (_, item)) =
                streams.first().and_then(|(_, entries)| entries.first()).context("there is no entry")?;
            after.clone_from(id);
            Ok(*item)
        });
        for (name, command) in [("SUBSCRIBE", "SUBSCRIBE mixed:news"), ("PSUBSCRIBE", "PSUBSCRIBE mixed:*")] {
            let mut server = connect()?;
            ask::<()>(&mut server, command)?;
            self.consume(name, move || {
                let message: Vec<String> = redis::from_redis_value(server.recv_response()?)?;
                Ok(message.last().context("the message is empty")?.parse()?)
            });
        }
        for command in ["RPUSH mixed:list", "XADD mixed:stream * item", "PUBLISH mixed:news"] {
            let (mut server, is_stopping) = (connect()?, self.is_stopping.clone());
            self.spawn(command, move |step| {
                let item = if is_stopping.load(Ordering::Relaxed) { LAST } else { step };
                ask::<()>(&mut server, &format!("{command} {item}"))?;
                thread::sleep(PACE);
                Ok(item != LAST)
            });
        }
        Ok(())
    }

    /// The scan goes on over two connections in turn, as with a pool.
    fn add_scanner(&mut self, connect: &impl Fn() -> Result<Connection>) -> Result<()> {
        let (mut servers, mut fill) = ([connect()?, connect()?], pipe());
        for key in 0..SCANNED_KEYS {
            fill.set(format!("mixed:scanned:{key}"), "");
        }
        fill.exec(&mut servers[0])?;
        let (mut cursor, mut seen) = (0, BTreeSet::new());
        self.repeat("SCAN", move |_| {
            servers.reverse();
            let keys: Vec<String>;
            (cursor, keys) =
                ask::<(u64, _)>(&mut servers[0], &format!("SCAN {cursor} MATCH mixed:scanned:* COUNT 20"))?;
            seen.extend(keys);
            if cursor == 0 { expect(std::mem::take(&mut seen).len(), SCANNED_KEYS) } else { Ok(()) }
        });
        Ok(())
    }

    fn repeat(&mut self, name: &'static str, mut step: impl FnMut(u64) -> Result<()> + Send + 'static) {
        let is_stopping = self.is_stopping.clone();
        self.spawn(name, move |number| {
            step(number)?;
            thread::sleep(PACE);
            Ok(!is_stopping.load(Ordering::Relaxed))
        });
    }

    fn consume(&mut self, name: &'static str, mut take: impl FnMut() -> Result<u64> + Send + 'static) {
        self.spawn(name, move |number| match take()? {
            LAST => Ok(false),
            item => expect(item, number).map(|()| true),
        });
    }

    /// Runs the steps, numbered from 1, until one returns false.
    fn spawn(&mut self, name: &'static str, mut step: impl FnMut(u64) -> Result<bool> + Send + 'static) {
        let steps = Arc::new(AtomicU64::new(0));
        let done = steps.clone();
        let thread = thread::spawn(move || {
            let mut longest = Duration::ZERO;
            loop {
                let (number, started) = (done.load(Ordering::Relaxed) + 1, Instant::now());
                if !step(number).with_context(|| format!("{name}, in step {number}"))? {
                    return Ok(longest);
                }
                longest = longest.max(started.elapsed());
                done.store(number, Ordering::Relaxed);
            }
        });
        self.clients.push(Client { name, steps, thread });
    }

    /// Waits until each client has taken some more steps. Fails as soon as one has failed.
    pub fn expect_progress(&mut self) -> Result<()> {
        let steps = |client: &Client| client.steps.load(Ordering::Relaxed);
        let before = Vec::from_iter(self.clients.iter().map(steps));
        let failed = eventually("each client goes on", || {
            let failed = self.clients.iter().position(|client| client.thread.is_finished());
            let stuck = self.clients.iter().zip(&before).find(|(client, before)| steps(client) < **before + 3);
            ensure!(failed.is_some() || stuck.is_none(), "{:?} does not", stuck.map(|(client, _)| client.name));
            Ok(failed)
        })?;
        failed.map_or(Ok(()), |index| self.clients.remove(index).join().map(drop))
    }

    /// Stops the clients once the consumers have had every item. Fails if any has failed.
    pub fn finish(mut self) -> Result<Tally> {
        self.expect_progress()?;
        self.is_stopping.store(true, Ordering::Relaxed);
        let steps = self.clients.iter().map(|client| client.steps.load(Ordering::Relaxed)).sum();
        let delays: Vec<Duration> = self.clients.into_iter().rev().map(Client::join).collect::<Result<_>>()?;
        Ok(Tally { clients: delays.len(), steps, longest_delay: delays.into_iter().max().unwrap_or_default() })
    }
}

impl Client {
    fn join(self) -> Result<Duration> {
        self.thread.join().map_err(|_| anyhow!("{} has panicked", self.name))?
    }
}

fn expect<T: PartialEq + std::fmt::Debug>(found: T, wanted: T) -> Result<()> {
    ensure!(found == wanted, "expected {wanted:?}, got {found:?}");
    Ok(())
}
