//! `RedisopOperation`: a request that is run once. The schema and CEL alone check it, so that a failover
//! works while the webhook is down.

pub(crate) mod rules;

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, MicroTime, Time};
use kube::{CustomResource, KubeSchema};
use redisop_protocol::names::{Component, TargetKind};
use redisop_protocol::requests::TimedStep;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::rules::*;
use crate::duration::{DurationText, NotADuration};

const START_WITHIN: Duration = Duration::from_secs(300);

/// What to do, and to which resource. Only cancel can be changed.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[kube(
    group = "redisop.dev",
    version = "v1alpha1",
    kind = "RedisopOperation",
    shortname = "rop",
    category = "redisop",
    namespaced,
    derive = "PartialEq",
    doc = "A request to the controller, such as a failover or a restart. It is run once.",
    status = "OperationStatus",
    printcolumn = r#"{"name": "Target", "type": "string", "jsonPath": ".spec.target.name"}"#,
    printcolumn = r#"{"name": "Phase", "type": "string", "jsonPath": ".status.phase"}"#,
    printcolumn = r#"{"name": "Message", "type": "string", "jsonPath": ".status.message"}"#,
    printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#
)]
#[x_kube(
    validation = Rule::new(unchanged_but_for_cancel()).message(UNCHANGEABLE),
    validation = Rule::new("has(self.failover) || has(self.restart) || has(self.backup)").message(NOTHING_TO_DO),
    validation = Rule::new("!has(self.backup) || !(has(self.failover) || has(self.restart))").message(BACKUP_GOES_ALONE),
    validation = Rule::new("!has(self.backup) || self.target.kind in ['Redis', 'RedisCluster']").message(HAS_NO_BACKUPS),
    validation = Rule::new("!has(self.failover) || !has(self.restart)").message(TOO_MUCH_TO_DO),
    validation = Rule::new(
        "!has(self.failover) || self.target.kind != 'Redis' || !has(self.failover.shard)"
    ).message(HAS_NO_SHARDS),
    validation = Rule::new(
        "!has(self.failover) || self.target.kind != 'RedisCluster' || has(self.failover.shard) || has(self.failover.to)"
    ).message(NEEDS_A_SHARD),
    validation = Rule::new("!has(self.failover) || self.target.kind != 'NFSServer'").message(HAS_NO_MASTER),
    validation = Rule::new(
        "!has(self.failover) || self.target.kind != 'StatefulSet' || !(has(self.failover.shard) || has(self.failover.force))"
    ).message(ONLY_HANDS_OVER),
    validation = Rule::new(
        "!has(self.failover) || !has(self.failover.toPeerSite) || (self.target.kind == 'Redis' && !has(self.failover.to))"
    ).message(SWITCHOVER_GOES_ALONE)
)]
#[serde(rename_all = "camelCase")]
pub struct RedisopOperationSpec {
    /// The resource to act on, in the same namespace.
    pub target: Target,
    /// Hands the master's role to a replica without losing an acknowledged write.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failover: Option<Failover>,
    /// Replaces pods without losing an acknowledged write. They get the current template.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restart: Option<Restart>,
    /// Copies the data to where the target's spec.backup says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backup: Option<Backup>,
    /// True stops a backup, a restart before its next step, and a failover that has not started. It cannot be undone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cancel: Option<bool>,
    /// A failover or a backup that has not started this long after its creation fails. Default: 5m.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[x_kube(validation = Rule::new(
        "type(self) == int ? self > 0 : self.matches('^([0-9]+|([0-9]+([.][0-9]+)?(ms|s|m|h))+)$')"
    ).message(NO_DURATION))]
    pub start_within: Option<DurationText>,
}

/// Returns the CEL rule that allows no edit but setting `cancel`. Comparing optional values with `.?` would be shorter,
/// but exceeds the API server's limit on estimated cost.
fn unchanged_but_for_cancel() -> String {
    let same = |field: &str| {
        format!("(has(self.{field}) ? has(oldSelf.{field}) && self.{field} == oldSelf.{field} : !has(oldSelf.{field}))")
    };
    FIXED.map(same).join(" && ") + " && (!has(oldSelf.cancel) || !oldSelf.cancel || (has(self.cancel) && self.cancel))"
}

impl RedisopOperationSpec {
    /// Returns a spec with only its target. The caller must set one of `failover`, `restart` and `backup`.
    pub fn for_target(kind: TargetKind, name: &str) -> Self {
        let target = Target { kind, name: name.to_owned() };
        Self { target, failover: None, restart: None, backup: None, cancel: None, start_within: None }
    }

    /// Returns true if `cancel` is set to true.
    pub fn is_cancelled(&self) -> bool {
        self.cancel == Some(true)
    }

    /// Returns how long a failover or a backup may wait to start: `startWithin`, or its default.
    pub fn start_within(&self) -> Result<Duration, NotADuration> {
        self.start_within.as_ref().map_or(Ok(START_WITHIN), DurationText::parse)
    }
}

/// The resource that an operation acts on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Target {
    /// The kind of the resource.
    pub kind: TargetKind,
    /// The name of the resource.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
}

/// A request to make a replica the master.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new("!has(self.force) || !self.force || has(self.to)").message(FORCE_NEEDS_A_POD))]
pub struct Failover {
    /// The pod that should become master. Default: the replica with the least lag.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub to: Option<String>,
    /// While no master accepts writes, true promotes the pod named in "to", even if another pod holds newer data. The
    /// target needs spec.acceptDataLoss. Default: false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub force: Option<bool>,
    /// For a RedisCluster, the shard whose master hands over. It can be left out if "to" names a pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub shard: Option<i32>,
    /// True hands over to the other site of a Redis with spec.peerSite, and makes this site its standby.
    #[serde(rename = "toPeerSite", skip_serializing_if = "Option::is_none")]
    pub to_peer_site: Option<bool>,
}

impl Failover {
    /// Returns the pod to promote if this is a forced failover.
    pub fn forced_to(&self) -> Option<&String> {
        self.to.as_ref().filter(|_| self.force == Some(true))
    }
}

/// A request to replace pods.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new(
    "!has(self.mode) || self.mode != 'FullCluster' || !(has(self.pod) || has(self.component))"
).message(FULL_IS_WHOLE))]
pub struct Restart {
    /// Rolling: replicas first, then one handover and the old master, then Sentinels and HAProxy. FullCluster: every
    /// Sentinel and data pod stops before any starts. Default: Rolling.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<RestartMode>,
    /// Restart only this pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub pod: Option<String>,
    /// Restart only the pods of this component. Gateway pods restart only if they are named here or in pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub component: Option<Component>,
}

impl Restart {
    /// Returns true if every pod is to stop before any starts.
    pub fn is_full(&self) -> bool {
        self.mode == Some(RestartMode::FullCluster)
    }

    /// Returns an error message if this restart does not select `pod`, the only pod of an NFS server.
    pub fn misses_nfs_pod(&self, pod: &str) -> Option<String> {
        (self.component.is_some() || self.pod.as_ref().is_some_and(|chosen| chosen != pod))
            .then(|| format!("no pod matches; the server has only {pod}"))
    }

    /// Returns true if this restart selects the pod. It selects a gateway only by name or component, since the gateways
    /// are what hides the other pods' restarts from the clients.
    pub fn covers(&self, pod: &str, component: Component) -> bool {
        let is_of_all = self.pod.is_none() && self.component.is_none();
        self.pod.as_ref().is_none_or(|chosen| chosen == pod)
            && self.component.is_none_or(|chosen| chosen == component)
            && !(is_of_all && component == Component::Gateway)
    }
}

/// Whether pods are replaced one at a time or all at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RestartMode {
    Rolling,
    FullCluster,
}

impl std::str::FromStr for RestartMode {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim().to_ascii_lowercase().as_str() {
            "rolling" => Ok(Self::Rolling),
            "fullcluster" => Ok(Self::FullCluster),
            _ => Err("this is no way to restart; use Rolling or FullCluster"),
        }
    }
}

/// A request for a backup. It has no options.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Backup {}

/// The progress of a backup.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BackupProgress {
    /// The directory of the backup. It holds a complete backup only once the operation has succeeded.
    pub url: String,
    /// One part for each shard of a RedisCluster, or a single part for a Redis.
    pub parts: Vec<BackupPart>,
}

/// The progress of one file of a backup.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BackupPart {
    /// The shard whose data this part holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shard: Option<i32>,
    /// The slots of that shard.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slots: Option<String>,
    /// How many pods have been asked to upload this part.
    pub tries: i32,
    /// The pod that was asked last.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod: Option<String>,
    /// When the last pod was asked, or when the wait for a pod began.
    pub since: Time,
    /// How many bytes have been uploaded.
    pub bytes: i64,
    /// The checksum of the file, once the upload is complete.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sha256: Option<String>,
    /// The server that wrote the file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server: Option<String>,
}

/// The progress of the operation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OperationStatus {
    /// Pending, Running, Succeeded, Failed or Cancelled.
    pub phase: Phase,
    /// The outcome, or what the operation is waiting for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The pod that was the master when the operation started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// The epoch of the master at the start. The handover is valid in that epoch only, so it cannot happen twice.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from_epoch: Option<i64>,
    /// The pod that took over.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<String>,
    /// The steps that were taken, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<TimedStep>,
    /// The step of a restart that is under way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub current: Option<CurrentStep>,
    /// The UIDs of the pods that a restart replaces. It ends when none of them is left, so none is replaced twice.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pod_uids: Vec<String>,
    /// What a backup has uploaded, and where to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backup: Option<BackupProgress>,
    /// When the operation started to run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Time>,
    /// When the operation ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Time>,
    /// Ready is true once the operation has succeeded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
}

/// The phase of an operation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    #[default]
    Pending,
    Running,
    Succeeded,
    Failed,
    Cancelled,
}

impl Phase {
    /// Returns true if the operation has succeeded, failed or been cancelled.
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Pending | Self::Running)
    }
}

/// The step that an operation is working on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CurrentStep {
    /// The kind of step.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stage: Option<Stage>,
    /// What is being done.
    pub description: String,
    /// When the step began.
    pub since: MicroTime,
    /// The times at which a handover was requested.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attempts: Vec<MicroTime>,
    /// Why the last attempt failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
}

/// The kinds of step in a restart or a failover.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Stage {
    StopSentinels,
    StopDataPods,
    StartAll,
    HandOver,
    ReplacePods,
}

impl CurrentStep {
    /// Returns the stage. A status in format 1 has only the description, which is parsed here and nowhere else.
    pub fn stage(&self) -> Stage {
        self.stage.unwrap_or(match self.description.as_str() {
            "stopping every sentinel pod" => Stage::StopSentinels,
            "stopping every redis pod" => Stage::StopDataPods,
            "starting them all" => Stage::StartAll,
            text if text.starts_with("handing over") => Stage::HandOver,
            _ => Stage::ReplacePods,
        })
    }
}

impl RedisopOperation {
    /// Returns the phase, which is `Pending` until the controller has written a status.
    pub fn phase(&self) -> Phase {
        self.status.as_ref().map(|status| status.phase).unwrap_or_default()
    }
}
