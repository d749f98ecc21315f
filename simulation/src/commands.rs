//! The model of a `Redis` as the agents reach it: which packets arrive, and what each command does to a server.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use redisop_protocol::cluster::view::NodeReport;
use redisop_protocol::info::Info;
use redisop_protocol::peer_reports::PeerReports;
use redisop_protocol::report::Position;

use crate::host::DataModel;
use crate::io::{Model, Route};
use crate::server::Failover;
use crate::world::World;

impl Model for World {
    type Pod = usize;

    fn now(&self) -> Instant {
        self.now
    }

    fn rng(&mut self) -> &mut Rng {
        &mut self.rng
    }

    fn peers(&self, pod: usize) -> Arc<PeerReports> {
        self.pods[pod].peers.clone()
    }

    fn has_failing_calls(&self, pod: usize) -> bool {
        self.now < self.pods[pod].calls_fail_until
    }

    fn route(&self, from: usize, ip: IpAddr) -> Route<usize> {
        let rejects = |pod: usize| self.firewall(pod).is_some_and(|firewall| firewall.rejects);
        match (self.responder(from, ip), self.pod_at(ip)) {
            (Some(pod), _) => Route::To(pod),
            (None, Some(pod)) if self.blocks_server(from, pod) && (rejects(from) || rejects(pod)) => Route::Rejected,
            // Another instance's server refuses the login.
            (None, _) if self.meets_stranger(from, ip) => Route::Rejected,
            (None, _) => Route::Dropped,
        }
    }

    fn process(&self, pod: usize) -> Option<u64> {
        let of_sentinel = self.sentinels[pod].as_ref().map(|_| self.pods[pod].starts);
        self.servers[pod].as_ref().map(|server| server.process).or(of_sentinel)
    }

    fn is_listening(&self, pod: usize) -> bool {
        self.servers[pod].as_ref().is_none_or(|server| server.is_listening)
    }

    fn info(&self, pod: usize) -> Result<Info> {
        Ok(self.servers[pod].as_ref().context("it is no server")?.info(self.settings.persists, self.now))
    }

    fn execute(&mut self, pod: usize, command: &[&str]) -> Result<()> {
        self.note_of(pod, command.join(" "));
        if let Some(sentinel) = &mut self.sentinels[pod] {
            return sentinel.execute(command, self.now);
        }
        if command == ["REPLICAOF", "NO", "ONE"] {
            self.outage_watch.note_change(self.now);
        }
        let (serial, now) = (self.next_serial(), self.now);
        let server = self.servers[pod].as_mut().context("it is no server")?;
        let after = |milliseconds: &str| milliseconds.parse().map(|time| now + Duration::from_millis(time));
        match *command {
            ["REPLICAOF", ..] if server.failover.is_some() => anyhow::bail!("it is failing over"),
            ["REPLICAOF", "NO", "ONE"] => server.promote(serial),
            ["REPLICAOF", ip, _] => server.follow(ip.parse()?, now),
            ["CONFIG", "SET", "replica-priority", priority] => server.priority = priority.parse()?,
            ["CONFIG", "SET", "min-replicas-to-write", replicas] => server.fence = replicas.parse()?,
            ["CONFIG", "SET", "bind", addresses] => server.is_listening = addresses != "127.0.0.1",
            ["CLIENT", "PAUSE", time, "WRITE"] => server.paused_until = after(time)?,
            ["CLIENT", "UNPAUSE"] => server.paused_until = now,
            ["FAILOVER", "TO", ip, _, "TIMEOUT", time] => {
                let to = ip.parse()?;
                ensure!(
                    server.upstream.is_none() && server.replicas.contains_key(&to),
                    "that is no replica of a master"
                );
                server.failover = Some(Failover::AwaitingOffset { to, until: after(time)? });
            }
            ["FAILOVER", "ABORT"] => {
                ensure!(server.failover.is_some(), "no failover is under way");
                server.promote(serial);
            }
            // The model's client has no connection, and its snapshots take no time.
            ["CLIENT", "KILL", ..] | ["BGSAVE"] => {}
            _ => panic!("the model has no command {command:?}"),
        }
        Ok(())
    }
}

impl DataModel for World {
    fn node_report(&self, _: usize) -> Option<NodeReport> {
        None
    }

    fn are_replicas_current(&self, pod: usize) -> bool {
        self.servers[pod].iter().all(|server| server.replicas.values().all(|(offset, _)| *offset >= server.offset))
    }

    fn end_server(&mut self, pod: usize, is_clean: bool) {
        match self.servers[pod].take_if(|_| is_clean && self.settings.persists) {
            Some(server) => self.disks[pod].store(server.data),
            None => self.kill_server(pod),
        }
    }

    fn record(&mut self, pod: usize, position: Position) {
        self.disks[pod].record(position, self.servers[pod].as_ref());
    }
}
