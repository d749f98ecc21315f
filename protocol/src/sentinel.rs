//! What one Sentinel believes, and how many of them a failover needs.

use std::net::IpAddr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// What one Sentinel believes about the master, its replicas and the other Sentinels.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SentinelView {
    pub master: IpAddr,
    /// The epoch in which that master was chosen.
    pub epoch: u64,
    pub master_down: bool,
    pub failing_over: bool,
    /// The Sentinel's failover has not promoted a replica yet, so `master` is the one that it is trying to replace.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_replacing_master: bool,
    pub replicas: Vec<KnownReplica>,
    pub peers: Vec<KnownPeer>,
    pub tuning: SentinelTuning,
}

/// A replica as a Sentinel lists it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct KnownReplica {
    pub ip: IpAddr,
    pub promotable: bool,
}

/// Another Sentinel as a Sentinel lists it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct KnownPeer {
    pub ip: IpAddr,
    pub id: String,
    pub reachable: bool,
}

/// The last vote that a Sentinel has cast.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Vote {
    pub candidate: Option<String>,
    pub epoch: u64,
}

/// The settings with which a Sentinel monitors the master.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SentinelTuning {
    pub master_name: String,
    pub quorum: u32,
    pub down_after: Duration,
    pub failover_timeout: Duration,
    pub parallel_syncs: u32,
}

/// Returns how many Sentinels a failover needs: the quorum to agree that the master is down, and a majority to vote.
pub fn needed_for_failover(sentinels: u32, quorum: u32) -> u32 {
    quorum.max(majority(sentinels))
}

/// Returns the smallest number that is more than half of `voters`.
pub fn majority(voters: u32) -> u32 {
    voters / 2 + 1
}
