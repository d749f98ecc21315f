//! The pods of a cluster that answer, each as it describes itself.

use std::cmp::Reverse;
use std::net::IpAddr;

use redisop_protocol::cluster::slots::Slots;
use redisop_protocol::cluster::view::{Node, NodeId, NodeReport, Place, View};
use redisop_protocol::info::Info;
use redisop_protocol::report::{DataReport, Position, Report};
use redisop_protocol::requests::Member;

/// A master that stops asks its replicas to acknowledge, which counts in their offset and is no write.
const FAREWELL_BYTES: u64 = 37;

#[derive(Clone, Copy, Debug)]
pub struct Peer<'a> {
    pub ip: IpAddr,
    pub place: Place,
    pub report: &'a Report,
    pub data: &'a DataReport,
    pub node: &'a NodeReport,
}

impl<'a> Peer<'a> {
    pub fn new(ip: IpAddr, report: &'a Report) -> Option<Self> {
        let ((shard, ordinal), data) = (report.instance.place(&report.pod)?, report.data()?);
        Some(Self { ip, place: Place { shard, ordinal }, report, data, node: data.cluster.as_deref()? })
    }

    pub fn id(self) -> &'a NodeId {
        &self.node.view.id
    }

    pub fn name(self) -> &'a str {
        &self.report.pod
    }

    pub fn member(self) -> Member {
        Member { pod: self.report.pod.clone(), ip: self.ip }
    }

    pub fn view(self) -> &'a View {
        &self.node.view
    }

    /// Present once its server has answered, also while that is too busy to answer again.
    pub fn me(self) -> Option<&'a Node> {
        self.view().me()
    }

    pub fn slots(self) -> Slots {
        self.view().own_slots()
    }

    pub fn is_running(self) -> bool {
        self.data.info().is_some_and(|info| !info.loading)
    }

    pub fn is_master(self) -> bool {
        self.me().is_some_and(|me| me.follows.is_none())
    }

    pub fn follows(self, master: &NodeId) -> bool {
        self.me().is_some_and(|me| me.follows.as_ref() == Some(master))
    }

    pub fn offset(self) -> u64 {
        self.data.info().map_or(0, |info| info.offset)
    }

    /// Whether its report is of the server that now says this, and not from before a restart.
    pub fn describes(self, now: &Info) -> bool {
        self.data.info().is_some_and(|info| info.replication_id == now.replication_id)
    }

    /// Whether it could take the place of this master, with all that it had received.
    pub fn can_succeed(self, master: &NodeId) -> bool {
        self.follows(master) && self.data.synced && self.is_running() && !self.report.stopping
    }

    /// Returns true if it would claim exactly this master's slots by taking over, and take writes to them.
    pub fn is_current_with(self, master: &View) -> bool {
        !self.node.is_fenced && self.view().slots_of(&master.id) == master.own_slots()
    }

    /// The higher leads, where two of a shard say that they do.
    pub fn rank(self) -> Option<(bool, u64, Reverse<u32>)> {
        Some((!self.slots().is_empty(), self.data.master_epoch?, Reverse(self.place.ordinal)))
    }

    /// Whether the server that was this node has exited, and cannot come back with all that the replica has.
    pub fn has_left_behind(self, id: &NodeId, replica: &Info) -> bool {
        self.id() != id || (self.data.server.is_waiting() && !reaches(self.data.position, replica.offset))
    }
}

/// Whether files are known to hold all that a replica at this offset does.
pub fn reaches(files: Option<Position>, offset: u64) -> bool {
    files.is_some_and(|files| files.exact && files.offset + FAREWELL_BYTES >= offset)
}

#[derive(Clone, Debug, Default)]
pub struct Roster<'a>(Vec<Peer<'a>>);

impl<'a> Roster<'a> {
    pub fn new(reports: impl Iterator<Item = (IpAddr, &'a Report)>) -> Self {
        let mut peers: Vec<Peer<'a>> = reports.filter_map(|(ip, report)| Peer::new(ip, report)).collect();
        peers.sort_by_key(|peer| peer.place);
        Self(peers)
    }

    pub fn iter(&self) -> impl Iterator<Item = Peer<'a>> + Clone {
        self.0.iter().copied()
    }

    pub fn of_shard(&self, shard: u32) -> impl Iterator<Item = Peer<'a>> + Clone {
        self.iter().filter(move |peer| peer.place.shard == shard)
    }

    pub fn with_id(&self, id: &NodeId) -> Option<Peer<'a>> {
        self.iter().find(|peer| peer.id() == id)
    }

    /// The pod that this node ran in, whichever node it runs now.
    pub fn in_place_of(&self, id: &NodeId) -> Option<Peer<'a>> {
        self.with_id(id).or_else(|| self.iter().find(|peer| Some(peer.place) == id.place()))
    }

    /// The master that the shard's other pods are to follow.
    pub fn head(&self, shard: u32) -> Option<Peer<'a>> {
        self.of_shard(shard).filter(|peer| peer.rank().is_some()).max_by_key(|peer| peer.rank())
    }

    /// The replica of this master that has received the most.
    pub fn successor(&self, master: &NodeId) -> Option<Peer<'a>> {
        self.iter().filter(|peer| peer.can_succeed(master)).max_by_key(|peer| (peer.offset(), Reverse(peer.place)))
    }

    /// Whether slots are on their way out of the shard or into it.
    pub fn is_busy(&self, shard: u32) -> bool {
        self.iter().any(|peer| peer.node.moving_to.is_some_and(|to| [to, peer.place.shard].contains(&shard)))
    }

    pub fn is_moving(&self) -> bool {
        self.iter().any(|peer| peer.node.moving_to.is_some())
    }
}

/// What a view has wrong about a pod that runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Mistake {
    #[error("does not know")]
    Unknown,
    #[error("has an old address for")]
    Address,
    #[error("is out of touch with")]
    Failing,
    #[error("has the wrong role for")]
    Role,
    #[error("has the wrong slots for")]
    Slots,
}

/// Compares a view with what a pod says of itself. Without a running server on each side there is nothing to compare.
pub fn mistake(view: &View, about: Peer<'_>) -> Option<Mistake> {
    let truth = about.me().filter(|_| view.me().is_some() && view.id != *about.id())?;
    match view.nodes.get(about.id()) {
        None => Some(Mistake::Unknown),
        Some(known) if known.ip != Some(about.ip) => Some(Mistake::Address),
        Some(known) if known.follows != truth.follows => Some(Mistake::Role),
        Some(known) if known.slots != truth.slots || (!truth.slots.is_empty() && known.epoch != truth.epoch) => {
            Some(Mistake::Slots)
        }
        Some(known) => known.failing.then_some(Mistake::Failing),
    }
}
