//! The pods of a cluster that answer, each as it describes itself.

use std::cmp::Reverse;
use std::net::IpAddr;

use redisop_protocol::cluster::slots::Slots;
use redisop_protocol::cluster::view::{Node, NodeId, NodeReport, Place, View};
use redisop_protocol::info::Info;
use redisop_protocol::report::{DataReport, Position, Report};
use redisop_protocol::requests::Member;

/// A stopping master asks its replicas to acknowledge. That adds this many bytes to their offsets, but is no write.
const FAREWELL_BYTES: u64 = 37;

/// One pod of a cluster that has answered, with the parts of its report.
#[derive(Clone, Copy, Debug)]
pub struct Peer<'a> {
    pub ip: IpAddr,
    pub place: Place,
    pub report: &'a Report,
    pub data: &'a DataReport,
    pub node: &'a NodeReport,
}

impl<'a> Peer<'a> {
    /// Returns `None` unless the report is from a cluster's pod.
    pub fn new(ip: IpAddr, report: &'a Report) -> Option<Self> {
        let ((shard, ordinal), data) = (report.instance.place(&report.pod)?, report.data()?);
        Some(Self { ip, place: Place { shard, ordinal }, report, data, node: data.cluster.as_deref()? })
    }

    /// Returns the id of the pod's node.
    pub fn id(self) -> &'a NodeId {
        &self.node.view.id
    }

    /// Returns the pod's name.
    pub fn name(self) -> &'a str {
        &self.report.pod
    }

    /// Returns the pod's name and address.
    pub fn member(self) -> Member {
        Member { pod: self.report.pod.clone(), ip: self.ip }
    }

    /// Returns the node's view of the cluster.
    pub fn view(self) -> &'a View {
        &self.node.view
    }

    /// Returns the node's own entry. It is present once the server has answered, even while it is too busy to answer
    /// again.
    pub fn me(self) -> Option<&'a Node> {
        self.view().me()
    }

    /// Returns the slots that the node claims.
    pub fn slots(self) -> Slots {
        self.view().own_slots()
    }

    /// Returns true if the server answers and has loaded its data.
    pub fn is_running(self) -> bool {
        self.data.info().is_some_and(|info| !info.loading)
    }

    /// Returns true if the node's role is master. It need not be the shard's master.
    pub fn is_master(self) -> bool {
        self.me().is_some_and(|me| me.follows.is_none())
    }

    /// Returns true if the node is a replica of `master`.
    pub fn follows(self, master: &NodeId) -> bool {
        self.me().is_some_and(|me| me.follows.as_ref() == Some(master))
    }

    /// Returns the replication offset, or 0 if the server does not answer.
    pub fn offset(self) -> u64 {
        self.data.info().map_or(0, |info| info.offset)
    }

    /// Returns true if the report is of the same server run as the reading `now`, and not from before a restart.
    pub fn describes(self, now: &Info) -> bool {
        self.data.info().is_some_and(|info| info.replication_id == now.replication_id)
    }

    /// Returns true if this pod is a synced, running replica of `master` that is not stopping.
    pub fn can_succeed(self, master: &NodeId) -> bool {
        self.follows(master) && self.data.synced && self.is_running() && !self.report.stopping
    }

    /// Returns true if this replica, on taking over, would claim exactly the master's slots and accept writes to them.
    pub fn is_current_with(self, master: &View) -> bool {
        !self.node.is_fenced && self.view().slots_of(&master.id) == master.own_slots()
    }

    /// Returns the key that decides between two pods that claim to be a shard's master: the higher wins. It is `None`
    /// for a pod that makes no such claim.
    pub fn rank(self) -> Option<(bool, u64, Reverse<u32>)> {
        Some((!self.slots().is_empty(), self.data.master_epoch?, Reverse(self.place.ordinal)))
    }

    /// Returns true if the server of node `id` has exited in this pod, and cannot come back with all that `replica`
    /// has.
    pub fn has_left_behind(self, id: &NodeId, replica: &Info) -> bool {
        self.id() != id || (self.data.server.is_waiting() && !reaches(self.data.position, replica.offset))
    }
}

/// Returns true if files at this position are known to hold all that a replica at `offset` holds.
pub fn reaches(files: Option<Position>, offset: u64) -> bool {
    files.is_some_and(|files| files.exact && files.offset + FAREWELL_BYTES >= offset)
}

/// The pods of a cluster that have answered, sorted by shard and ordinal.
#[derive(Clone, Debug, Default)]
pub struct Roster<'a>(Vec<Peer<'a>>);

impl<'a> Roster<'a> {
    /// Builds the roster from those reports that are of a cluster's pods.
    pub fn new(reports: impl Iterator<Item = (IpAddr, &'a Report)>) -> Self {
        let mut peers: Vec<Peer<'a>> = reports.filter_map(|(ip, report)| Peer::new(ip, report)).collect();
        peers.sort_by_key(|peer| peer.place);
        Self(peers)
    }

    /// Returns every pod in the roster.
    pub fn iter(&self) -> impl Iterator<Item = Peer<'a>> + Clone {
        self.0.iter().copied()
    }

    /// Returns the pods of one shard.
    pub fn of_shard(&self, shard: u32) -> impl Iterator<Item = Peer<'a>> + Clone {
        self.iter().filter(move |peer| peer.place.shard == shard)
    }

    /// Returns the pod whose node has this id.
    pub fn with_id(&self, id: &NodeId) -> Option<Peer<'a>> {
        self.iter().find(|peer| peer.id() == id)
    }

    /// Returns the pod that this node ran in, even if it runs another node now.
    pub fn in_place_of(&self, id: &NodeId) -> Option<Peer<'a>> {
        self.with_id(id).or_else(|| self.iter().find(|peer| Some(peer.place) == id.place()))
    }

    /// Returns the shard's master, which its other pods are to follow.
    pub fn master_of(&self, shard: u32) -> Option<Peer<'a>> {
        self.of_shard(shard).filter(|peer| peer.rank().is_some()).max_by_key(|peer| peer.rank())
    }

    /// Returns the replica with the highest offset among those that can succeed this master.
    pub fn successor(&self, master: &NodeId) -> Option<Peer<'a>> {
        self.iter().filter(|peer| peer.can_succeed(master)).max_by_key(|peer| (peer.offset(), Reverse(peer.place)))
    }

    /// Returns true if slots are moving out of the shard or into it.
    pub fn are_slots_moving(&self, shard: u32) -> bool {
        self.iter().any(|peer| peer.node.moving_to.is_some_and(|to| [to, peer.place.shard].contains(&shard)))
    }

    /// Returns true if any node is moving slots.
    pub fn is_moving(&self) -> bool {
        self.iter().any(|peer| peer.node.moving_to.is_some())
    }
}

/// How a view can be wrong about a running pod.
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

/// Compares a view with what a pod says about itself. Returns `None` if they agree, or if either server is not running.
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
