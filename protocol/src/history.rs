//! The changes of an instance's master. Agents keep the latest in their reports, and the controller copies them into
//! the status.

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How many changes an agent keeps. They only have to last until the controller is back.
pub const MOST_REPORTED: usize = 16;
/// How many changes a status keeps.
pub const MOST_STORED: usize = 50;
/// How far the times in two pods' records of one change may differ.
const SAME_TIME_WITHIN: SignedDuration = SignedDuration::from_secs(10);

/// One change of master.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MasterChange {
    /// When the new master was first seen.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub time: Timestamp,
    /// The shard, in a RedisCluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i32>")]
    pub shard: Option<u32>,
    /// The epoch in which the new master began.
    #[schemars(with = "i64")]
    pub epoch: u64,
    /// The pod that was the master, unless no pod remembers it.
    pub from: Option<String>,
    /// The last epoch of that pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i64>")]
    pub from_epoch: Option<u64>,
    /// The pod that became the master.
    pub to: String,
    /// One word for programs, such as Failover or ServerExited.
    #[schemars(with = "String")]
    pub cause: Cause,
    /// Whether the old master gave up its role in good order.
    pub planned: bool,
    /// Whether the old master may have acknowledged writes that the new one lacks.
    pub writes_may_be_lost: bool,
    /// For about how long no master took writes, if a pod saw both ends of that time.
    #[schemars(with = "Option<i64>")]
    pub pause_milliseconds: Option<u64>,
    /// The directory in the old master's pod that has a copy of its data from then.
    pub diverged_copy: Option<String>,
}

/// Why the master has changed. The names are part of the API.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    Failover,
    Restart,
    Rollout,
    Spreading,
    PodDeleted,
    FullStop,
    Switchover,
    SitePromoted,
    ServerExited,
    ServerHung,
    PodUnreachable,
    NoHandover,
    Replaced,
    AllPodsCrashed,
    StartedEmpty,
    /// A handover whose reason is not known, since an agent or a controller of another release took part.
    #[default]
    #[serde(other)]
    Other,
}

impl Cause {
    /// Returns what has happened, as the rest of a sentence that begins with "because".
    pub fn explanation(self) -> &'static str {
        match self {
            Self::Failover => "a failover was requested",
            Self::Restart => "a restart was requested",
            Self::Rollout => "a rollout had to replace or move the master's pod",
            Self::Spreading => "too many masters shared a node",
            Self::PodDeleted => "the master's pod was deleted or evicted, and handed over",
            Self::FullStop => "the master stopped, and came back with all its data",
            Self::Switchover => "the other site handed over",
            Self::SitePromoted => "this site was promoted without the other",
            Self::ServerExited => "the master's server crashed or was killed",
            Self::ServerHung => "the master's server stopped answering",
            Self::PodUnreachable => "the master's container or node was lost, or cut off",
            Self::NoHandover => "the master's pod stopped without a handover",
            Self::Replaced => "the master was replaced while it ran, as after a network fault",
            Self::AllPodsCrashed => "every data pod was down, and the newest files were loaded",
            Self::StartedEmpty => "no pod had any data left",
            Self::Other => "the master handed over",
        }
    }
}

/// Adds the changes that `known` lacks, and keeps the latest `most`, oldest first.
///
/// Several pods record each change, and the first record stays. Only the proof of a handover replaces it, since a pod
/// that has missed that proof takes the change for a crash.
pub fn merge<'a>(known: &mut Vec<MasterChange>, more: impl IntoIterator<Item = &'a MasterChange>, most: usize) {
    for change in more {
        match known.iter_mut().find(|each| each.is_same_change(change)) {
            Some(each) if change.is_handover() && !each.planned => *each = change.clone(),
            Some(_) => {}
            None => known.push(change.clone()),
        }
    }
    known.sort_by_key(|change| (change.time, change.epoch));
    known.drain(..known.len().saturating_sub(most));
}

impl MasterChange {
    /// Returns true if both are records of the same change.
    pub fn is_same_change(&self, other: &Self) -> bool {
        // In a cluster, a master that returns keeps its epoch, and the epochs start again once all data is lost.
        let is_same_time = self.shard.is_none() || self.time.duration_since(other.time).abs() < SAME_TIME_WITHIN;
        (self.epoch, &self.to) == (other.epoch, &other.to) && is_same_time
    }

    fn is_handover(&self) -> bool {
        self.planned && self.cause != Cause::FullStop
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn change(epoch: u64, planned: bool) -> MasterChange {
        let text = serde_json::json!({
            "time": Timestamp::from_second(epoch as i64).unwrap(), "epoch": epoch, "to": "cache-redis-1",
            "cause": "FromALaterRelease", "planned": planned, "writesMayBeLost": !planned,
        });
        serde_json::from_value(text).unwrap()
    }

    #[test]
    fn the_latest_are_kept_once_and_the_proof_of_a_handover_wins() {
        let mut known = vec![change(2, false), change(3, true), change(4, false)];
        merge(&mut known, &[change(5, true), change(3, false), change(4, true), change(1, true)], 3);
        assert_eq!(known, [change(3, true), change(4, true), change(5, true)]);
    }
}
