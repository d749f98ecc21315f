//! The server's `nodes.conf`. A node's identity lives with its data: without any, the pod becomes a new node.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::net::IpAddr;

use anyhow::{Context, anyhow};
use redisop_failover::cluster::{Files, Start};
use redisop_protocol::backup::{File, Index};
use redisop_protocol::cluster::view::{NodeId, Place, View};
use redisop_protocol::names::{CLUSTER_BUS_PORT, REDIS_PORT};
use redisop_protocol::transfer::Fetched;
use ring::digest::{SHA256, digest};
use ring::rand::SystemRandom;

use super::files::{self, NODES_FILE};
use crate::storage::directory::DataDirectory;

fn stored(directory: &DataDirectory) -> anyhow::Result<Option<(View, String)>> {
    let path = directory.file(NODES_FILE);
    match std::fs::read_to_string(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        read => {
            let parse = || anyhow::Ok(read?).and_then(|text| Ok(Some((View::parse(&text)?, text))));
            parse().with_context(|| format!("cannot read {}", path.display()))
        }
    }
}

/// Returns the stored view and position. Without data or a readable `nodes.conf`, the view has only a new random id.
pub fn read(directory: &DataDirectory, place: Place, persists: bool) -> anyhow::Result<Files> {
    let position = directory.position(persists);
    match position.map(|_| stored(directory)) {
        Some(Ok(Some((view, _)))) => return Ok(Files { view, position }),
        Some(Err(error)) => {
            tracing::warn!("{error:#}");
            directory.damage.note_damaged(directory.file(NODES_FILE));
        }
        Some(Ok(None)) | None => {}
    }
    let random = ring::rand::generate(&SystemRandom::new()).map_err(|_| anyhow!("there is no source of randomness"))?;
    Ok(Files {
        view: View { id: NodeId::new(place, u128::from_le_bytes(random.expose())), ..View::default() },
        position,
    })
}

/// Returns the `nodes.conf` for the first node of a restored shard, as if the backup's masters had stopped together. It
/// lists the other shards' slots, so that the node claims none of them because of a stray key.
pub fn of_restored(index: &Index, own: u32, fetched: &Fetched) -> String {
    let digest = digest(&SHA256, format!("{} {}", fetched.origin, fetched.backup).as_bytes());
    let random = digest.as_ref().first_chunk().map_or(0, |bytes| u128::from_le_bytes(*bytes));
    let line = |(shard, file): (u32, &File)| {
        let (id, slots) = (NodeId::new(Place { shard, ordinal: 0 }, random), file.slots.clone().unwrap_or_default());
        let flags = if shard == own { "myself,master" } else { "master,noaddr" };
        format!("{id} :0@0 {flags} - 0 0 {} connected {}\n", shard + 1, slots.to_string().replace(',', " "))
    };
    let nodes: String = (0..).zip(&index.files).map(line).collect();
    format!("{nodes}vars currentEpoch {} lastVoteEpoch 0\n", index.files.len())
}

/// Writes the file for a start as this node. Returns true if the node starts as a replica.
pub fn write(directory: &DataDirectory, id: &NodeId, start: &Start) -> anyhow::Result<bool> {
    let (text, is_replica) = match stored(directory).ok().flatten().filter(|(view, _)| view.id == *id) {
        Some((view, text)) => match (relocated(&text, &start.addresses), &start.follows) {
            (text, Some((master, epoch))) => (following(&text, id, master, *epoch), true),
            (text, None) => (text, view.me().is_some_and(|me| me.follows.is_some())),
        },
        None => (format!("{id} :0@0 myself,master - 0 0 0 connected\nvars currentEpoch 0 lastVoteEpoch 0\n"), false),
    };
    files::replace(&directory.file(NODES_FILE), text.as_bytes())
        .with_context(|| format!("cannot write {NODES_FILE}"))?;
    Ok(is_replica)
}

/// Makes the node a replica of `master`, which the file may still list as the node's own replica. This needs the
/// master's current epoch: Redis 8 believes the one that a former master announces, even if it is lower.
fn following(text: &str, id: &NodeId, master: &NodeId, epoch: u64) -> String {
    let rewrite = |line: &str| match line.splitn(8, ' ').collect::<Vec<_>>()[..] {
        [node, ..] if node == id.as_str() => format!("{id} :0@0 myself,slave {master} 0 0 0 connected"),
        [node, address, .., rest] if node == master.as_str() => {
            format!("{master} {address} master - 0 0 {epoch} {rest}")
        }
        _ => line.to_owned(),
    };
    text.lines().map(|line| rewrite(line) + "\n").collect()
}

/// Updates the other nodes' addresses and flags. Whatever else a release keeps in the file stays as it is.
fn relocated(text: &str, addresses: &BTreeMap<NodeId, IpAddr>) -> String {
    let relocate = |line: &str| {
        let [id, address, flags, rest] = line.splitn(4, ' ').collect::<Vec<_>>()[..] else { return None };
        if id == "vars" || flags.contains("myself") {
            return None;
        }
        let kept = flags.split(',').filter(|flag| !["fail", "fail?", "noaddr"].contains(flag));
        let (kept, extras) = (kept.collect::<Vec<_>>().join(","), address.find(',').map_or("", |at| &address[at..]));
        // With TLS on the bus, the port in this place is the node's TLS port.
        let port = address.split('@').next().and_then(|address| address.rsplit(':').next()?.parse::<u16>().ok());
        let port = port.filter(|port| *port != 0).unwrap_or(REDIS_PORT);
        Some(match addresses.iter().find(|(known, _)| known.as_str() == id) {
            Some((_, ip)) => format!("{id} {ip}:{port}@{CLUSTER_BUS_PORT}{extras} {kept} {rest}"),
            None if flags.contains("fail") => return None,
            None => format!("{id} {address} {flags},fail? {rest}"),
        })
    };
    text.lines().map(|line| relocate(line).unwrap_or_else(|| line.to_owned()) + "\n").collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn found_nodes_get_their_new_address_and_the_others_count_as_failing() {
        let [me, found, missing] = [0, 1, 2].map(|shard| NodeId::new(Place { shard, ordinal: 0 }, 7));
        let file = |second: &str, third: &str| {
            format!(
                "{me} 10.0.0.1:6379@16379 myself,master - 0 0 1 connected 0-9 [3->-{found}]\n\
                 {found} {second} - 0 0 2 connected 10-19\n{missing} {third} - 0 0 3 connected 20\n\
                 vars currentEpoch 3 lastVoteEpoch 2\n"
            )
        };
        let before = file(":0@0,,shard-id=ab master,fail,noaddr", "10.0.0.3:6379@16379 master");
        let after = file("10.0.9.9:6379@16379,,shard-id=ab master", "10.0.0.3:6379@16379 master,fail?");
        let addresses = BTreeMap::from([(found.clone(), [10, 0, 9, 9].into())]);
        assert_eq!((relocated(&before, &addresses), relocated(&after, &addresses)), (after.clone(), after));
    }
}
