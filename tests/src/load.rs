//! Writers on an instance, and an audit of what became of their acknowledged writes.

use std::collections::HashSet;
use std::fs::File;
use std::net::SocketAddr;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use nix::sched::{CloneFlags, setns};
use redis::{Commands, ConnectionLike};
use redisop_simulation::promises::Write;

use crate::instance::connect_in_haste;
pub use crate::writer::Way;
use crate::writer::{self, Ack, Dial, Log, Manner};
use crate::{Database, eventually};

/// Shorter gaps without an error come from sharing two cores with the cluster.
pub const NOTICEABLE: Duration = Duration::from_millis(100);

struct Writer {
    way: Way,
    key: String,
    log: Arc<Log>,
    thread: Option<JoinHandle<()>>,
}

#[derive(Default)]
pub struct Load {
    writers: Vec<Writer>,
}

pub struct Audit {
    pub way: Way,
    pub key: String,
    pub writes: Vec<Write>,
    pub acknowledged: usize,
    pub lost: usize,
    /// The longest time between two acknowledgements.
    pub longest_pause: Duration,
    /// Those times in which a write failed, or that are longer than [`NOTICEABLE`].
    pub pauses: Vec<Range<Instant>>,
}

impl Audit {
    pub fn total_pause(&self) -> Duration {
        self.pauses.iter().map(|pause| pause.end - pause.start).sum()
    }
}

impl std::fmt::Debug for Audit {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { way, acknowledged, lost, longest_pause, .. } = self;
        write!(out, "{}: {lost} of {acknowledged} lost, paused {} ms", way.label(), longest_pause.as_millis())
    }
}

impl Load {
    /// Returns once every writer is writing.
    pub fn start(instance: &impl Database, ways: &[Way]) -> Result<Self> {
        Self::start_with(instance, ways, Manner::Plain)
    }

    /// As [`Self::start`], with a write every millisecond.
    pub fn dense(instance: &impl Database, ways: &[Way]) -> Result<Self> {
        Self::start_with(instance, ways, Manner::Dense)
    }

    fn start_with(instance: &impl Database, ways: &[Way], manner: Manner) -> Result<Self> {
        let mut load = Self::default();
        ways.iter().try_for_each(|way| load.add(instance, *way, manner, None))?;
        load.wait_for_writes().map(|()| load)
    }

    /// A dense writer on a server that is not ours.
    pub fn without_login(proxy: SocketAddr) -> Result<Self> {
        let mut load = Self::default();
        load.spawn(
            "plain",
            Way::Proxy(proxy),
            |_| Box::new(move || connect_in_haste(proxy, &Default::default())),
            Manner::Dense,
            None,
        );
        load.wait_for_writes().map(|()| load)
    }

    /// A writer that is inside the `network` namespace of a node or a pod stays on that side of a cut.
    pub fn add(&mut self, instance: &impl Database, way: Way, manner: Manner, network: Option<File>) -> Result<()> {
        let dial = writer::dial(instance, way)?;
        self.spawn(&instance.full_name().name, way, |_| dial, manner, network);
        Ok(())
    }

    /// A writer whose way to its server depends on its key.
    pub fn add_routed(&mut self, owner: &str, way: Way, manner: Manner, dial: impl FnOnce(&str) -> Dial) {
        self.spawn(owner, way, dial, manner, None);
    }

    fn spawn(&mut self, owner: &str, way: Way, dial: impl FnOnce(&str) -> Dial, manner: Manner, network: Option<File>) {
        static KEYS: AtomicU64 = AtomicU64::new(0);
        let (key, log) = (format!("{owner}:load:{}", KEYS.fetch_add(1, Ordering::Relaxed)), Arc::<Log>::default());
        let (dial, work) = (dial(&key), (key.clone(), Arc::clone(&log)));
        let thread = thread::spawn(move || match network.map(|network| setns(network, CloneFlags::CLONE_NEWNET)) {
            Some(Err(error)) => eprintln!("cannot enter the node's network: {error}"),
            _ => writer::write(dial, manner, &work.0, &work.1),
        });
        self.writers.push(Writer { way, key, log, thread: Some(thread) });
    }

    /// Waits until every writer that can follow the master has had some more writes acknowledged.
    pub fn wait_for_writes(&self) -> Result<()> {
        self.wait_for_writes_of(|way| !matches!(way, Way::Direct(_)))
    }

    pub fn wait_for_writes_of(&self, is_meant: impl Fn(Way) -> bool) -> Result<()> {
        let meant = self.writers.iter().filter(|writer| is_meant(writer.way) && writer.thread.is_some());
        let before: Vec<(&Writer, usize)> = meant.map(|writer| (writer, writer.log.acks().len())).collect();
        eventually("writes are acknowledged", || {
            for (writer, before) in &before {
                ensure!(writer.log.acks().len() >= before + 25, "none {}", writer.way.label());
            }
            Ok(())
        })
    }

    /// Ends the load once writes flow, and looks for each acknowledged value on this server.
    pub fn audit(mut self, master: &mut impl ConnectionLike) -> Result<Vec<Audit>> {
        self.wait_for_writes()?;
        self.end();
        self.writers.iter().map(|writer| Ok(writer.audit(&master.smembers(&writer.key)?))).collect()
    }

    pub fn expect_none_lost(self, instance: &impl Database) -> Result<()> {
        let audits = self.audit(&mut instance.admin(&instance.wait_master()?)?)?;
        ensure!(audits.iter().all(|audit| audit.lost == 0), "acknowledged writes were lost: {audits:#?}");
        instance.expect_nothing_flushed()
    }

    fn end(&mut self) {
        self.end_those(|_| true);
    }

    pub fn end_those(&mut self, is_meant: impl Fn(Way) -> bool) {
        let meant: Vec<&mut Writer> = self.writers.iter_mut().filter(|writer| is_meant(writer.way)).collect();
        meant.iter().for_each(|writer| writer.log.should_stop.store(true, Ordering::Relaxed));
        for thread in meant.into_iter().filter_map(|writer| writer.thread.take()) {
            let _ = thread.join();
        }
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.end();
    }
}

impl Writer {
    fn audit(&self, present: &HashSet<u64>) -> Audit {
        let acks = self.log.acks();
        let judge = |&Ack { value, sent, at, reign, is_confirmed }: &Ack| Write {
            sent,
            acknowledged: at,
            reign,
            is_confirmed,
            is_kept: present.contains(&value),
        };
        let is_pause = |pair: &&[Ack]| pair[1].value > pair[0].value + 1 || pair[1].at - pair[0].at > NOTICEABLE;
        Audit {
            way: self.way,
            key: self.key.clone(),
            writes: acks.iter().map(judge).collect(),
            acknowledged: acks.len(),
            lost: acks.iter().filter(|ack| !present.contains(&ack.value)).count(),
            longest_pause: acks.windows(2).map(|pair| pair[1].at - pair[0].at).max().unwrap_or_default(),
            pauses: acks.windows(2).filter(is_pause).map(|pair| pair[0].at..pair[1].at).collect(),
        }
    }
}
