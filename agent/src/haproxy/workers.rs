//! The HAProxy processes of a pod: one that takes new connections, and earlier ones that finish theirs.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use redisop_protocol::settings::HaproxyTuning;
use tokio::time::{sleep, timeout};

use super::config::{self, BACKEND, Config, READ_BACKEND, Readers, SERVER};
use super::runtime;
use crate::process::Supervisor;

const START_WITHIN: Duration = Duration::from_secs(10);
/// The limit on draining processes. Each reload leaves one, for as long as a client stays connected to it.
const MOST_DRAINING: usize = 8;

/// The outcome of [`Workers::reload`]. After `PutOff`, the caller tries again later.
#[derive(PartialEq, Eq)]
pub enum Reload {
    Done,
    Rejected,
    PutOff,
}

/// The current HAProxy process, and the earlier ones that are draining.
#[derive(Default)]
pub struct Workers {
    pub current: Supervisor,
    /// Numbers the processes. Each has its own runtime socket, so that no command reaches the wrong one.
    generation: u32,
    draining: Vec<Supervisor>,
    readers: Readers,
}

impl Workers {
    /// Starts HAProxy without a route to a master.
    pub async fn start(&mut self, tuning: &HaproxyTuning, pod_ip: IpAddr) {
        let config = Config { tuning, pod_ip, generation: self.generation, route: None, readers: &self.readers };
        self.current.start::<()>(async { config.command() }).await;
    }

    /// Routes clients to this master, or to none. Draining processes cannot be rerouted, so they are killed.
    pub async fn steer(&mut self, route: Option<IpAddr>) -> anyhow::Result<()> {
        self.draining.iter().for_each(|worker| worker.signal(Signal::SIGKILL));
        runtime::steer(self.generation, BACKEND, SERVER, route).await
    }

    /// Routes the read port to exactly these addresses. Sessions to the addresses that stay are kept.
    pub async fn steer_readers(&mut self, wanted: &BTreeSet<IpAddr>) -> anyhow::Result<()> {
        let mut new: Vec<IpAddr> = wanted.iter().copied().filter(|ip| !self.readers.contains(&Some(*ip))).collect();
        for (slot, current) in self.readers.iter_mut().enumerate() {
            let next = current.filter(|ip| wanted.contains(ip)).or_else(|| new.pop());
            if next != *current {
                runtime::steer(self.generation, READ_BACKEND, &config::reader(slot), next).await?;
                *current = next;
            }
        }
        Ok(())
    }

    /// As [`Self::steer`], in a new process. HAProxy cannot be told to give up a connection that it is still making.
    pub async fn steer_afresh(
        &mut self,
        tuning: &HaproxyTuning,
        pod_ip: IpAddr,
        route: Option<IpAddr>,
    ) -> anyhow::Result<()> {
        self.steer(None).await?;
        if self.reload(tuning, pod_ip, route, std::future::pending::<()>()).await != Reload::Done {
            return self.steer(route).await;
        }
        self.draining.iter().for_each(|worker| worker.signal(Signal::SIGKILL));
        Ok(())
    }

    /// Starts a process on the same listening sockets, and only then has the current one stop accepting. If `news`
    /// completes first, the reload is put off, so that it delays no change of master.
    pub async fn reload(
        &mut self,
        tuning: &HaproxyTuning,
        pod_ip: IpAddr,
        route: Option<IpAddr>,
        news: impl Future,
    ) -> Reload {
        let config = Config { tuning, pod_ip, generation: self.generation + 1, route, readers: &self.readers };
        let mut next = Supervisor::default();
        next.start::<()>(async { config.command_after(self.generation) }).await;
        let is_up = async {
            while runtime::confirm(config.generation, route).await.is_err() {
                sleep(Duration::from_millis(5)).await;
            }
        };
        let outcome = tokio::select! {
            biased;
            up = timeout(START_WITHIN, is_up) => if up.is_ok() { Reload::Done } else { Reload::PutOff },
            _ = next.exited() => Reload::Rejected,
            _ = news => Reload::PutOff,
        };
        if outcome != Reload::Done {
            next.signal(Signal::SIGKILL);
            next.stop().await;
            return outcome;
        }
        self.current.signal(Signal::SIGUSR1);
        self.draining.push(std::mem::replace(&mut self.current, next));
        self.generation = config.generation;
        if self.draining.len() > MOST_DRAINING {
            self.draining.remove(0).stop().await;
        }
        Reload::Done
    }

    /// Forgets the earlier processes that have exited.
    pub fn reap(&mut self) {
        self.draining.retain_mut(|worker| !worker.has_exited());
    }

    /// Stops accepting connections, gives the open ones `limit` to finish, and then stops every process.
    pub async fn drain(mut self, limit: Duration) {
        self.current.signal(Signal::SIGUSR1);
        self.draining.push(std::mem::take(&mut self.current));
        let started = Instant::now();
        while !self.draining.is_empty() && started.elapsed() < limit {
            sleep(Duration::from_millis(20)).await;
            self.reap();
        }
        for worker in &mut self.draining {
            worker.stop().await;
        }
    }
}
