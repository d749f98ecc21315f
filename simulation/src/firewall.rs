//! A firewall in a pod, which drops or rejects some of its connections for a while.

use std::time::Instant;

use redisop_topology::report::Unreachable;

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

#[derive(Clone, Copy, Debug)]
pub struct Firewall {
    pub blocked: Blocked,
    /// It answers with a reset, and does not just drop the packets.
    pub rejects: bool,
}

impl Firewall {
    fn error(self) -> Unreachable {
        if self.rejects { Unreachable::Refused } else { Unreachable::Silent }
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
        let blocks = |pod: usize, direction: Blocked| {
            self.firewall(pod).is_some_and(|firewall| [Blocked::All, direction].contains(&firewall.blocked))
        };
        from != to && (blocks(from, Blocked::Outgoing) || blocks(to, Blocked::Incoming))
    }

    /// Returns the error of a call to a pod's agent that a firewall blocks. `from` is `None` for the controller.
    pub fn blocks_agent(&self, from: Option<usize>, to: usize) -> Option<Unreachable> {
        let outgoing = from
            .and_then(|from| self.firewall(from))
            .filter(|each| [Blocked::All, Blocked::Outgoing].contains(&each.blocked));
        let incoming = self.firewall(to).filter(|firewall| firewall.blocked != Blocked::Outgoing);
        outgoing.or(incoming).filter(|_| from != Some(to)).map(Firewall::error)
    }
}
