//! The problems that a status lists, and what each means for the controller's work.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Something that is wrong, or that the controller is waiting for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Problem {
    /// One word for programs, such as PodUnreachable.
    #[schemars(with = "String")]
    pub reason: Reason,
    /// What is wrong.
    pub message: String,
    /// What happens next, or what to do.
    pub next_step: String,
}

impl Problem {
    /// Returns a problem with its description, and with what happens next or what to do.
    pub fn new(reason: Reason, message: impl Into<String>, next_step: impl Into<String>) -> Self {
        Self { reason, message: message.into(), next_step: next_step.into() }
    }
}

/// The kind of a problem. Its name is part of the API: conditions, events and metrics show it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reason {
    // What only the controller can see
    InvalidSpec,
    NameTaken,
    SecretUnusable,
    RequestFailed,
    VolumeGrowing,
    NoPodMonitors,
    RestoreRefused,
    CutoverFailed,
    ClaimDeleted,
    PodRefused,
    AddressPending,

    // Pods and servers
    PodMissing,
    PodSurplus,
    PodStarting,
    PodStopping,
    PodNotRunning,
    PodNotReady,
    PodUnreachable,
    ServerWaiting,
    ServerStarting,
    ServerSilent,
    ServerBusy,
    Loading,
    DiskFull,
    DamagedFile,
    SettingRejected,
    OutOfMemory,
    OutOfConnections,
    OOMKilled,

    // Replication
    NoMaster,
    SecondMaster,
    WritesRefused,
    LeavingMasterService,
    ReplicaNotInSync,
    ReplicaLagging,
    SentinelDisagrees,
    SentinelUninformed,
    ProxyMisrouted,

    // Two sites
    PeerSiteUnreachable,
    PeerSiteHasNoMaster,
    StandbyNotInSync,
    StandbyLagging,

    // Redis Cluster
    SlotsNotServed,
    SlotsOpen,
    ShardLost,
    ViewsDiffer,
    ScaleInRefused,
    MoveFailed,
    StrayKeys,

    // Backups and migrations
    BackupFailed,
    BackupMissed,
    Restoring,
    Syncing,
    Following,
    SourceUnusable,
    CuttingOver,

    // NFS servers
    ClaimMissing,
    ClaimUnbound,
    ClaimBeingDeleted,
    Unschedulable,
    Starting,
    Restarting,
    Reloading,
    PodFailing,
    ServerFailing,
    ExportIncomplete,
    ExportDropped,
    ServiceAccountMissing,
    HandlesUnstable,

    // External StatefulSets
    SetChanging,
    Paused,
    UnknownMember,
    MemberInitialising,
    NotReplicating,
    TwoLeaders,
    NoLeader,
    NodeNotReady,
    MetricMissing,
    UnderReplicated,

    // What only the plugin can see
    ControllerDown,
    SwitchedOff,
    NoLiveData,
    NotReconciled,

    /// A reason that another release of redisop has stored, and this one does not know.
    #[serde(other)]
    Unknown,
}

impl Reason {
    /// Returns true if the pods' reports do not show this problem, so that the plugin must take it from the status.
    pub fn is_known_only_to_controller(self) -> bool {
        matches!(
            self,
            Self::InvalidSpec
                | Self::NameTaken
                | Self::SecretUnusable
                | Self::RequestFailed
                | Self::VolumeGrowing
                | Self::NoPodMonitors
                | Self::RestoreRefused
                | Self::CutoverFailed
                | Self::ClaimDeleted
                | Self::ClaimUnbound
                | Self::PodRefused
                | Self::AddressPending
        )
    }

    /// Returns false if restarts and rollouts continue despite this problem, since they may be what fixes it.
    pub fn blocks_rollout(self) -> bool {
        !matches!(
            self,
            Self::SettingRejected
                | Self::ScaleInRefused
                | Self::MoveFailed
                | Self::StrayKeys
                | Self::OutOfMemory
                | Self::OutOfConnections
                | Self::OOMKilled
                | Self::PeerSiteUnreachable
                | Self::AddressPending
                | Self::ClaimDeleted
        )
    }

    /// Returns true if a change of master briefly causes this problem.
    pub fn follows_failover(self) -> bool {
        matches!(
            self,
            Self::WritesRefused
                | Self::SecondMaster
                | Self::ReplicaNotInSync
                | Self::SentinelDisagrees
                | Self::SentinelUninformed
                | Self::ProxyMisrouted
                | Self::ViewsDiffer
                | Self::LeavingMasterService
        )
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_reason_is_stored_by_its_name_and_an_unknown_one_can_be_read() {
        assert_eq!((json!(Reason::OOMKilled), Reason::OOMKilled.to_string()), (json!("OOMKilled"), "OOMKilled".into()));
        assert_eq!(serde_json::from_value::<Reason>(json!("OfALaterRelease")).unwrap(), Reason::Unknown);
    }
}
