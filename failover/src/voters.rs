//! Who counts in the Sentinels' elections.

use redisop_protocol::names::Component;
use redisop_protocol::sentinel::KnownPeer;
use redisop_protocol::settings::Settings;
use ring::digest::{SHA256, digest};

/// Returns a pod's id in Sentinel elections. It is stable, so that a replaced Sentinel does not count twice.
pub fn voter_id(settings: &Settings, pod: &str) -> String {
    let name = format!("{}/{pod}", settings.instance.namespace);
    hex::encode(&digest(&SHA256, name.as_bytes()).as_ref()[..20])
}

/// Returns true if a Sentinel's peer counts as a voter, and false if a scale-in has removed it.
pub fn is_voter(settings: &Settings, peer: &KnownPeer) -> bool {
    let mut wanted = (0..settings.sentinels).map(|ordinal| settings.instance.pod(Component::Sentinel, ordinal));
    peer.reachable || wanted.any(|name| voter_id(settings, &name) == peer.id)
}
