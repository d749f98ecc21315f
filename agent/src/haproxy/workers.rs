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
/// Each reload leaves a process for as long as a client stays connected to it.
const MOST_DRAINING: usize = 8;

#[derive(PartialEq, Eq)]
pub enum Reload {
    Done,
    Rejected,
    PutOff,
}

#[derive(Default)]
pub struct Workers {
    pub current: Supervisor,
    /// Each process has a runtime socket of its own, so that no command reaches the wrong one.
    generation: u32,
    draining: Vec<Supervisor>,
    readers: Readers,
}

impl Workers {
    pub async fn start(&mut self, tuning: &HaproxyTuning, pod_ip: IpAddr) {
        let config = Config { tuning, pod_ip, generation: self.generation, route: None, readers: &self.readers };
        self.current.start::<()>(async { config.command() }).await;
    }

    /// A process that drains cannot be steered, so it ends with its sessions.
    pub async fn steer(&mut self, route: Option<IpAddr>) -> anyhow::Result<()> {
        self.draining.iter().for_each(|worker| worker.signal(Signal::SIGKILL));
        runtime::steer(self.generation, BACKEND, SERVER, route).await
    }

    /// Has the read port lead to just these. Sessions to those that stay are kept.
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

    /// Starts a process on the same listening sockets, and only then has the current one stop accepting.
    /// `news` ends the wait for it, so that no change of master is held up.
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

    /// Forgets the earlier processes that have ended.
    pub fn reap(&mut self) {
        self.draining.retain_mut(|worker| !worker.has_exited());
    }

    /// Gives every connection this long to finish.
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
