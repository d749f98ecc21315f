//! A pod of a cluster: its container, its server and its volume.

use std::collections::VecDeque;
use std::net::IpAddr;
use std::time::Instant;

use redisop_protocol::cluster::orders::Order;
use redisop_protocol::report::{Report, Unreachable};
use redisop_protocol::requests::Promote;

use super::node::Server;
use crate::firewall::Firewall;

/// A request from the controller.
#[derive(Clone, Debug)]
pub enum Call {
    Order(Order),
    Promote(Promote),
}

/// What a pod's last server has left.
pub struct Volume {
    pub server: Server,
    /// The agent has recorded a clean stop as the master.
    pub is_exact: bool,
}

pub struct Pod {
    pub ip: IpAddr,
    pub server: Option<Server>,
    pub volume: Option<Volume>,
    /// Its container runs, and so its agent.
    pub is_running: bool,
    pub report: Option<Report>,
    /// Each stays here until the agent has answered it.
    pub calls: VecDeque<Call>,
    pub has_stop_signal: bool,
    pub is_wanted: bool,
    pub starts_at: Instant,
    pub frozen_until: Instant,
    pub cut_until: Instant,
    pub calls_fail_until: Instant,
    /// With the time at which it is removed.
    pub firewall: Option<(Firewall, Instant)>,
    /// When its server is to be killed.
    pub killed_at: Option<Instant>,
    next_ip: Option<IpAddr>,
}

impl Pod {
    pub fn new(ip: IpAddr, starts_at: Instant) -> Self {
        Self {
            ip,
            server: None,
            volume: None,
            is_running: false,
            report: None,
            calls: VecDeque::new(),
            has_stop_signal: false,
            is_wanted: true,
            starts_at,
            frozen_until: starts_at,
            cut_until: starts_at,
            calls_fail_until: starts_at,
            firewall: None,
            killed_at: None,
            next_ip: None,
        }
    }

    pub fn is_in_reach(&self, now: Instant) -> bool {
        self.frozen_until.max(self.cut_until) <= now
    }

    /// Returns true if its agent says that it is the master of its shard.
    pub fn is_master(&self) -> bool {
        self.report.as_ref().and_then(Report::data).is_some_and(|data| data.master_epoch.is_some())
    }

    /// Returns the error that a call gets, if the pod's firewall `blocks` it now.
    pub fn blocked(&self, blocks: fn(Firewall) -> bool, now: Instant) -> Option<Unreachable> {
        let (firewall, until) = self.firewall?;
        (now < until && blocks(firewall)).then(|| firewall.error())
    }

    /// Tells the pod to stop. The next one gets this address, and starts no earlier than this.
    pub fn stop(&mut self, next_ip: IpAddr, back_at: Instant) {
        self.has_stop_signal = self.is_running;
        self.next_ip = Some(next_ip);
        self.starts_at = back_at;
    }

    /// Ends the agent, with all that it was doing.
    pub fn end_container(&mut self) {
        self.is_running = false;
        self.report = None;
        self.has_stop_signal = false;
        self.calls.clear();
        self.ip = self.next_ip.take().unwrap_or(self.ip);
    }
}
