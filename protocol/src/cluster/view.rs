//! One node's view of its cluster, from `CLUSTER NODES` or from its `nodes.conf`.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::slots::Slots;
use crate::info::MissingField;

/// The id of a cluster node. Our ids start with the pod's shard and ordinal, so the id of a node that is gone still
/// tells which pod it ran in.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct NodeId(Arc<str>);

/// A pod's shard, and its ordinal in that shard's StatefulSet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    pub shard: u32,
    pub ordinal: u32,
}

impl NodeId {
    /// Returns the id for a new node in the pod at this place.
    pub fn new(Place { shard, ordinal }: Place, random: u128) -> Self {
        Self(format!("{shard:06}{ordinal:02}{random:032x}").into())
    }

    /// Returns the id as the server's commands take it.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Returns the place of the node's pod, or `None` for a node that someone else has added.
    pub fn place(&self) -> Option<Place> {
        let (shard, ordinal) = (self.0.get(..6)?.parse().ok()?, self.0.get(6..8)?.parse().ok()?);
        (shard < MOST_SHARDS).then_some(Place { shard, ordinal })
    }

    /// Returns the node's shard, or `None` for a node that someone else has added.
    pub fn shard(&self) -> Option<u32> {
        Some(self.place()?.shard)
    }
}

impl From<String> for NodeId {
    fn from(id: String) -> Self {
        Self(id.into())
    }
}

impl From<NodeId> for String {
    fn from(id: NodeId) -> Self {
        id.to_string()
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// What a view says about one node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Node {
    pub ip: Option<IpAddr>,
    /// The node's master. Absent on a master.
    pub follows: Option<NodeId>,
    pub epoch: u64,
    pub slots: Slots,
    /// The node does not answer, or another node answers at its address.
    pub failing: bool,
}

/// What the node `id` knows about the cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct View {
    pub id: NodeId,
    /// Every known node. That includes the view's own node, unless its server is not running.
    pub nodes: BTreeMap<NodeId, Node>,
    /// The slots that this node is giving away, by target node.
    pub migrating: BTreeMap<NodeId, Slots>,
    pub importing: Slots,
}

impl View {
    /// Parses the reply to `CLUSTER NODES`, or a `nodes.conf`.
    pub fn parse(text: &str) -> Result<Self, MissingField> {
        let mut view = Self::default();
        for line in text.lines() {
            let words: Vec<&str> = line.split_whitespace().collect();
            let [id, address, flags, master, _, _, epoch, _, slots @ ..] = &words[..] else { continue };
            let has = |flag: &str| flags.split(',').any(|each| each == flag);
            // A node in handshake has a made-up id until it has answered.
            if has("handshake") {
                continue;
            }
            let id = NodeId((*id).into());
            let (open, owned): (Vec<&str>, Vec<&str>) = slots.iter().partition(|word| word.starts_with('['));
            if has("myself") {
                view.id = id.clone();
                open.iter().for_each(|mark| view.note_open(mark.trim_matches(['[', ']'])));
            }
            let node = Node {
                ip: address.split('@').next().and_then(|address| address.rsplit_once(':')?.0.parse().ok()),
                follows: (!has("master")).then(|| NodeId((*master).into())),
                epoch: epoch.parse().map_err(|_| MissingField("an epoch"))?,
                slots: owned.join(",").parse().map_err(|_| MissingField("slots"))?,
                failing: ["fail", "fail?", "noaddr"].into_iter().any(has),
            };
            view.nodes.insert(id, node);
        }
        view.me().is_some().then_some(view).ok_or(MissingField("myself"))
    }

    fn note_open(&mut self, mark: &str) {
        let add = |slots: &mut Slots, slot: &str| *slots = &*slots | &slot.parse().unwrap_or_default();
        if let Some((slot, target)) = mark.split_once("->-") {
            add(self.migrating.entry(NodeId(target.into())).or_default(), slot);
        } else if let Some((slot, _)) = mark.split_once("-<-") {
            add(&mut self.importing, slot);
        }
    }

    /// Returns the entry of the view's own node.
    pub fn me(&self) -> Option<&Node> {
        self.nodes.get(&self.id)
    }

    /// Returns the slots that this view ascribes to a node.
    pub fn slots_of(&self, id: &NodeId) -> Slots {
        self.nodes.get(id).map(|node| node.slots.clone()).unwrap_or_default()
    }

    /// Returns the slots that the view's own node serves.
    pub fn own_slots(&self) -> Slots {
        self.slots_of(&self.id)
    }

    /// Returns the slots that have an owner in this view.
    pub fn covered(&self) -> Slots {
        self.nodes.values().map(|node| &node.slots).collect()
    }

    /// Returns the open slots: those that this node has marked as migrating or importing.
    pub fn open(&self) -> Slots {
        self.migrating.values().chain([&self.importing]).collect()
    }
}

/// Returns for how long a node has not heard from a majority of the masters, by its reply to `CLUSTER NODES` at the
/// Unix time `now_millis`.
pub fn cut_off_for(nodes: &str, now_millis: u64) -> Duration {
    let silence = |line: &str| {
        let words: Vec<&str> = line.split_whitespace().collect();
        let [_, _, _, _, ping_sent, pong_received, _, _, slots @ ..] = &words[..] else { return None };
        slots.iter().find(|word| !word.starts_with('['))?;
        let age = |time: &str| now_millis.saturating_sub(time.parse().unwrap_or(0));
        // Nodes ping after half a timeout of silence. An older pong counts only in step with the unanswered ping, since
        // it may be old because this node was busy, or had a longer timeout.
        Some(if *ping_sent == "0" { 0 } else { age(pong_received).min(age(ping_sent) * 3) })
    };
    time_without_majority(nodes.lines().filter_map(silence).map(Duration::from_millis).collect())
}

/// Returns for how long a node has lacked a majority, given for how long each master has been silent.
pub fn time_without_majority(mut silences: Vec<Duration>) -> Duration {
    silences.sort_unstable();
    silences.get(silences.len() / 2).copied().unwrap_or_default()
}

/// The part of a report that only a cluster's pod has.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct NodeReport {
    pub view: View,
    /// The server's `cluster_state` is `ok`. That alone does not prove that the cluster is healthy.
    pub is_serving: bool,
    /// The fence is closed: as a master, the server would refuse writes.
    pub is_fenced: bool,
    /// This replica can connect to another shard's master, and not to its own.
    pub cannot_reach_master: bool,
    /// The shard that this node is moving slots to.
    pub moving_to: Option<u32>,
    /// The move uses `MIGRATE`, so the keys of a slot can be split between source and target.
    pub moves_by_key: bool,
    /// Why this node's last move failed.
    pub move_failure: Option<String>,
    pub keys: u64,
    /// The memory that the keys take, without the server's fixed overhead.
    pub data_bytes: u64,
}

/// The largest number of shards that a cluster may have.
pub const MOST_SHARDS: u32 = 48;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_lines_of_old_and_new_servers() {
        let view = View::parse(
            "aa 10.0.0.1:6379@16379 myself,master - 0 0 3 connected 0-9 20 [5->-bb] [6->-bb] [30-<-bb]\r\n\
             bb fd00::2:6379@16379,,tls-port=0,shard-id=ff master,fail? - 1 1 4 disconnected 21-99\n\
             cc :0@0 slave,noaddr aa 0 0 3 disconnected\n\
             dd 10.0.0.4:6379@16379 handshake - 0 0 0 connected\n\
             vars currentEpoch 4 lastVoteEpoch 0\n",
        )
        .unwrap();
        let node = |id: &str| &view.nodes[&NodeId(id.into())];
        assert_eq!((view.id.as_str(), view.nodes.len(), view.own_slots().to_string()), ("aa", 3, "0-9,20".into()));
        assert_eq!((view.open().to_string(), view.importing.to_string()), ("5-6,30".into(), "30".into()));
        assert_eq!((node("bb").ip, node("bb").failing), ("fd00::2".parse().ok(), true));
        assert_eq!((node("cc").ip, node("cc").failing, &node("cc").follows), (None, true, &Some(view.id.clone())));
        assert_eq!(View::parse("vars currentEpoch 4"), Err(MissingField("myself")));
    }

    #[test]
    fn a_node_is_cut_off_only_if_most_masters_owe_it_a_pong() {
        let millis = |second: &str, third: &str| {
            let nodes = format!(
                "aa :0@0 myself,master - 0 0 1 connected 0-9\nbb :0@0 master - {second} 2 connected 10-19\n\
                 cc :0@0 master - {third} 3 connected 20\ndd :0@0 slave aa 1 1 1 connected\n"
            );
            cut_off_for(&nodes, 10_000).as_millis()
        };
        assert_eq!(millis("0 2000", "7500 5000"), 0);
        assert_eq!(millis("8500 6000", "7500 5000"), 4000);
        assert_eq!(millis("9990 2000", "9990 2000"), 30);
    }

    #[test]
    fn an_id_tells_its_place() {
        let place = Place { shard: 12, ordinal: 3 };
        let id = NodeId::new(place, u128::MAX);
        assert_eq!((id.as_str().len(), id.place()), (40, Some(place)));
        assert_eq!(NodeId::from("9f3c".repeat(10)).place(), None);
    }
}
