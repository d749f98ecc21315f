//! A firewall in a pod, which drops or rejects some of its connections for a while.

use std::time::Instant;

use fastrand::Rng;
use redisop_protocol::report::Unreachable;

use crate::world::World;

/// Which of a pod's connections are blocked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blocked {
    All,
    Incoming,
    Outgoing,
    /// Those that others make to its agent.
    AgentPort,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Firewall {
    pub blocked: Blocked,
    /// It answers with a reset, and does not just drop the packets.
    pub rejects: bool,
}

impl Firewall {
    pub fn draw(rng: &mut Rng) -> Self {
        let blocked = [Blocked::All, Blocked::Incoming, Blocked::Outgoing, Blocked::AgentPort][rng.usize(..4)];
        Self { blocked, rejects: rng.bool() }
    }

    /// Returns the error of a call that it blocks.
    pub fn error(self) -> Unreachable {
        if self.rejects { Unreachable::Refused } else { Unreachable::Silent }
    }

    pub fn blocks_outgoing(self) -> bool {
        [Blocked::All, Blocked::Outgoing].contains(&self.blocked)
    }

    pub fn blocks_calls_to_server(self) -> bool {
        [Blocked::All, Blocked::Incoming].contains(&self.blocked)
    }

    pub fn blocks_calls_to_agent(self) -> bool {
        self.blocked != Blocked::Outgoing
    }
}

impl World {
    /// Returns the pod's firewall, if it has one now.
    pub fn firewall(&self, pod: usize) -> Option<Firewall> {
        self.pods[pod]
            .firewall
            .filter(|(_, until): &(Firewall, Instant)| self.now < *until)
            .map(|(firewall, _)| firewall)
    }

    /// Returns true if a firewall keeps one pod from connecting to another's server or Sentinel.
    pub fn blocks_server(&self, from: usize, to: usize) -> bool {
        from != to
            && (self.firewall(from).is_some_and(Firewall::blocks_outgoing)
                || self.firewall(to).is_some_and(Firewall::blocks_calls_to_server))
    }

    /// Returns the error of a call to a pod's agent that a firewall blocks. `from` is `None` for the controller.
    pub fn blocks_agent(&self, from: Option<usize>, to: usize) -> Option<Unreachable> {
        let outgoing = from.and_then(|from| self.firewall(from)).filter(|firewall| firewall.blocks_outgoing());
        let incoming = self.firewall(to).filter(|firewall| firewall.blocks_calls_to_agent());
        outgoing.or(incoming).filter(|_| from != Some(to)).map(Firewall::error)
    }
}
