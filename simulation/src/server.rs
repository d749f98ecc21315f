//! One Redis server, and its volume.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use redisop_failover::data::NEVER_PROMOTE;
use redisop_failover::data::fence::MOST_LAG_SECONDS;
use redisop_protocol::info::{Fork, Info, ReplicaLink, Upstream};
use redisop_protocol::report::Position;

pub struct Server {
    /// The writes that it holds, oldest first.
    pub data: Vec<usize>,
    /// Tells this process from the earlier ones of its pod.
    pub process: u64,
    pub history: u64,
    pub offset: u64,
    pub fork: Option<(u64, u64)>,
    /// Changes whenever it drops its replicas.
    pub session: u64,
    pub upstream: Option<(IpAddr, Link)>,
    /// The offset that each has acknowledged, and when.
    pub replicas: BTreeMap<IpAddr, (u64, Instant)>,
    pub failover: Option<Failover>,
    pub priority: u32,
    pub fence: u32,
    pub paused_until: Instant,
    /// It accepts connections from other pods.
    pub is_listening: bool,
    /// It has been the master or in sync since it started. Until then it holds only what its files had.
    pub has_served: bool,
    /// A promotion lies in its socket since it froze.
    pub has_late_promotion: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Link {
    Down { since: Instant },
    Syncing { session: u64, until: Instant },
    Up { session: u64 },
}

/// The stages of the `FAILOVER` command.
#[derive(Clone, Copy)]
pub enum Failover {
    AwaitingOffset { to: IpAddr, until: Instant },
    AwaitingPromotion,
}

impl Server {
    pub fn new(data: Vec<usize>, serial: u64, master: Option<IpAddr>, fence: u32, now: Instant) -> Self {
        Self {
            data,
            process: serial,
            paused_until: now,
            is_listening: true,
            has_served: false,
            history: serial,
            offset: 1,
            fork: None,
            session: serial,
            upstream: master.map(|ip| (ip, Link::Down { since: now })),
            replicas: BTreeMap::new(),
            failover: None,
            priority: NEVER_PROMOTE,
            fence,
            has_late_promotion: false,
        }
    }

    /// Returns true if the server would acknowledge a write now.
    pub fn takes_writes(&self, now: Instant) -> bool {
        // The server counts in whole seconds.
        let most_lag = Duration::from_secs(u64::from(MOST_LAG_SECONDS) + 1);
        let good = self.replicas.values().filter(|(_, at)| now - *at < most_lag).count();
        self.upstream.is_none() && self.failover.is_none() && self.paused_until <= now && good >= self.fence as usize
    }

    /// Returns the history that it went into, unless it is refused.
    pub fn write(&mut self, index: usize, now: Instant) -> Option<u64> {
        if !self.takes_writes(now) {
            return None;
        }
        self.data.push(index);
        self.offset += 1;
        Some(self.history)
    }

    pub fn promote(&mut self, serial: u64) {
        self.failover = None;
        if self.upstream.take().is_some() {
            (self.fork, self.history) = (Some((self.history, self.offset)), serial);
            self.drop_replicas(serial);
        }
    }

    pub fn follow(&mut self, master: IpAddr, now: Instant) {
        if !self.points_at(master) {
            self.upstream = Some((master, Link::Down { since: now }));
        }
    }

    pub fn drop_replicas(&mut self, serial: u64) {
        self.session = serial;
        self.replicas.clear();
    }

    pub fn points_at(&self, master: IpAddr) -> bool {
        self.upstream.is_some_and(|(ip, _)| ip == master)
    }

    pub fn unlinked_for(&self, now: Instant) -> Duration {
        match self.upstream {
            Some((_, Link::Down { since })) => now - since,
            _ => Duration::ZERO,
        }
    }

    pub fn info(&self, appending: bool, now: Instant) -> Info {
        let link = |(ip, (offset, at)): (&IpAddr, &(u64, Instant))| ReplicaLink {
            ip: *ip,
            online: true,
            offset: *offset,
            lagging: now - *at >= Duration::from_secs(2),
        };
        let upstream = |(ip, link): (IpAddr, Link)| Upstream {
            ip: Some(ip),
            linked: matches!(link, Link::Up { .. }),
            priority: self.priority,
        };
        Info {
            upstream: self.upstream.map(upstream),
            replicas: self.replicas.iter().map(link).collect(),
            replication_id: self.history.to_string(),
            offset: self.offset,
            fork: self.fork.map(|(history, offset)| Fork { replication_id: history.to_string(), offset }),
            failing_over: self.failover.is_some(),
            long_unlinked: self.unlinked_for(now) > Duration::from_secs(20),
            appending,
            ..Info::default()
        }
    }
}

#[derive(Default)]
pub struct Disk {
    /// As of the server's last exit.
    files: Option<Vec<usize>>,
    record: Option<Position>,
    first_record: Option<Position>,
    /// The record from before an election, which may be taken back.
    earlier_record: Option<Position>,
    /// This many writes were synced when the record took its epoch.
    synced: usize,
}

impl Disk {
    pub fn position(&self) -> Option<Position> {
        self.files.as_ref().map(|_| self.record.unwrap_or_default())
    }

    pub fn load(&self) -> Vec<usize> {
        self.files.clone().unwrap_or_default()
    }

    pub fn store(&mut self, data: Vec<usize>) {
        self.files = Some(data);
    }

    pub fn record(&mut self, position: Position, server: Option<&Server>) {
        if self.record.is_none_or(|last| last.epoch != position.epoch) {
            self.synced = server.map(|server| &server.data).or(self.files.as_ref()).map_or(0, Vec::len);
        }
        self.record = Some(position);
        self.first_record.get_or_insert(position);
    }

    pub fn remember_record(&mut self) {
        self.earlier_record = self.record;
    }

    pub fn restore_record(&mut self) {
        self.record = self.earlier_record.take().or(self.record);
    }

    pub fn lose_last(&mut self, count: usize) {
        self.files.iter_mut().for_each(|files| files.truncate(files.len().saturating_sub(count).max(self.synced)));
    }

    pub fn restore_first(&mut self) {
        self.files.iter_mut().for_each(Vec::clear);
        self.record = self.first_record;
    }
}
