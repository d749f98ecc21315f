//! What the two sites of a `Redis` tell each other. `docs/standby.md` explains the protocol.
//!
//! The sites take turns as the primary. Each turn is a term, and has its own range of epochs, so a master of a later term
//! outranks every master of an earlier one. The site that starts as the primary owns the even terms.
//!
//! The sites are upgraded one after the other, so a field may be added here but never renamed or removed.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use jiff::Timestamp;
use ring::hmac;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::endpoint::Endpoint;
use crate::history::Cause;
use crate::report::Position;
use crate::request::Request;
use crate::requests::HandedOver;

/// The ACL user as whom the other site's servers replicate.
pub const USER: &str = "redisop-standby";
/// Where a standby's server finds its master. The pod's agent passes the connection on to the other site.
pub const TUNNEL: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 6383);
/// Only for this long after it has caught up may a pod take over. The controller elects no other before that has passed.
pub const TAKE_OVER_WITHIN: Duration = Duration::from_secs(4);
const EPOCHS_PER_TERM: u64 = 1_000_000_000;

/// Whether a site takes the writes, or follows the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum SiteRole {
    Primary,
    Standby,
}

impl SiteRole {
    /// Returns the role in this term of the site that starts in this role.
    pub fn in_term(self, term: u64) -> Self {
        if (self == Self::Primary) == term.is_multiple_of(2) { Self::Primary } else { Self::Standby }
    }

    /// Returns the epoch that a master must exceed, at the site that starts in this role and knows of this term.
    pub fn epoch_floor(self, term: u64) -> u64 {
        first_epoch(term + u64::from(self.in_term(term) == Self::Standby))
    }
}

/// Returns the term that an epoch belongs to.
pub fn term_of(epoch: u64) -> u64 {
    epoch / EPOCHS_PER_TERM
}

/// Returns the epoch at which a term begins. No master has that epoch itself.
pub fn first_epoch(term: u64) -> u64 {
    term.saturating_mul(EPOCHS_PER_TERM)
}

/// How the agents reach the other site. It has no `Debug`, which keeps it out of logs.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PeerSiteLogin {
    pub starts_as: SiteRole,
    pub address: Option<Endpoint>,
    /// The term in the resource's status. A site that has stepped down would forget that if all its pods restarted.
    pub term: u64,
    /// The key that this site uses, and then any other that it accepts. Empty while their Secret is unusable.
    pub keys: Vec<String>,
}

/// Returns the password of [`USER`] that belongs to a key.
pub fn derive_password(key: &str) -> String {
    hex::encode(derive(key, "redisop standby password"))
}

/// Returns 32 bytes that follow from the key, and are of no use for another `purpose`.
pub fn derive(key: &str, purpose: &str) -> hmac::Tag {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes()), purpose.as_bytes())
}

/// What one pod says to the other site about its own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SiteStatus {
    pub pod: String,
    pub starts_as: SiteRole,
    /// The latest term. A site names one that is the other's only once none of its own pods can be the master.
    pub term: u64,
    pub master: Option<SiteMaster>,
    /// How far the site's data reaches.
    pub furthest: Option<Position>,
    /// The version of the pod's server.
    pub version: String,
}

/// The master of a site.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SiteMaster {
    pub epoch: u64,
    pub replication_id: String,
    pub offset: u64,
}

/// What one site asks of a pod of the other. Each message is a line of JSON, and so is its [`SiteReply`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SiteMessage {
    pub status: SiteStatus,
    pub request: SiteRequest,
}

/// The kinds of [`SiteMessage`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum SiteRequest {
    Status,
    /// Connect to a server to replicate from. After the reply, the connection carries that server's bytes.
    Feed,
    Switchover(SwitchoverStep),
}

/// What a master that hands over to the other site asks of one pod there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum SwitchoverStep {
    /// Answer once the server has all of this master's writes.
    CatchUp(SiteMaster),
    /// Become the master. The old one has stopped here, which may be a ping past its last write.
    TakeOver(SiteMaster),
}

/// The answering pod's status, or why it refuses.
pub type SiteReply = Result<SiteStatus, String>;

/// The part of a data pod's report that is about the sites.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SiteReport {
    pub starts_as: SiteRole,
    /// The latest term that the pod knows of.
    pub term: u64,
    /// What the other site has said in the last seconds.
    pub peer: Option<SiteStatus>,
    /// Why the other site cannot be reached or followed.
    pub trouble: Option<String>,
    /// Present on a standby's pod that has synced since it started.
    pub lag: Option<Lag>,
    /// Where this pod's writes ended, if it has handed over to the other site and has not followed it yet.
    pub sealed: Option<Position>,
    /// The epoch in which this pod became its site's first master of a term, and how.
    pub promotion: Option<(u64, Cause)>,
}

/// How far a standby's pod is behind the other site's master.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Lag {
    /// What the pod lacks of the writes that it has heard of.
    pub bytes: u64,
    /// The pod has the writes until about this time, by its own clock.
    pub current_at: Timestamp,
    /// That time is more than a few seconds ago.
    pub is_large: bool,
}

impl SiteReport {
    /// Returns true if the latest term is the other site's.
    pub fn is_standby(&self) -> bool {
        self.starts_as.in_term(self.term) == SiteRole::Standby
    }

    /// Sets the figures that change all the time to zero.
    pub(crate) fn clear_figures(&mut self) {
        self.lag.iter_mut().for_each(|lag| (lag.bytes, lag.current_at) = (0, Timestamp::UNIX_EPOCH));
        if let Some(peer) = &mut self.peer {
            peer.pod.clear();
            peer.master.iter_mut().for_each(|master| master.offset = 0);
            peer.furthest = peer.furthest.map(|furthest| Position { epoch: furthest.epoch, ..Position::default() });
        }
    }
}

/// Controller to master: hand the master's role over to the other site.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SwitchOver {
    /// The epoch in which the receiver must still be the master. This makes a repeated request harmless.
    pub epoch: u64,
}

impl Request for SwitchOver {
    const PATH: &'static str = "/switchover";
    const TIMEOUT: Duration = Duration::from_secs(30);
    type Reply = HandedOver;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_term_has_one_primary_and_the_sites_never_share_an_epoch() {
        for term in 0..6 {
            let [first, second] = [SiteRole::Primary, SiteRole::Standby];
            assert_ne!(first.in_term(term), second.in_term(term));
            for starts_as in [first, second] {
                let next = term_of(starts_as.epoch_floor(term) + 1);
                assert_eq!((next >= term, starts_as.in_term(next)), (true, SiteRole::Primary));
            }
        }
    }
}
