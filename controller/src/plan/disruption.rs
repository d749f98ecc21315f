//! The step of a plan that changes a master or replaces pods, and what its outcome means for its operation.

use jiff::Timestamp;
use redisop_api::operation::{Phase, RedisopOperation};
use redisop_protocol::requests::{HandOver, HandedOver, Member};
use redisop_protocol::site::SwitchOver;
use redisop_protocol::transfer::CutOver;
use redisop_rollout::operation::{with_failure, with_phase};
use redisop_topology::election::Elected;
use serde_json::Value;

use crate::events::Notice;
use crate::objects::{Object, ObjectKey};

/// An action that clients may notice.
#[derive(Debug, PartialEq)]
pub struct Disruption {
    /// The operation that asks for the action. It is stored first, even if it is unchanged: that write fails if the
    /// operation was cancelled meanwhile.
    pub operation: Option<Box<RedisopOperation>>,
    pub action: Action,
}

/// The ways to change a master or to replace pods.
#[derive(Debug, PartialEq)]
pub enum Action {
    /// Makes a pod the master of an instance that has none.
    Promote(Promotion),
    /// Asks the agent of a master to hand over.
    HandOver { master: Member, request: HandOver },
    /// Asks the agent of a master to hand over to the other site.
    HandOverSite { master: Member, request: SwitchOver },
    /// Asks a pod to take over from the source of a migration.
    CutOver { pod: Member, request: CutOver },
    /// Asks the primary of an external StatefulSet to hand over, by a POST to its own API.
    SwitchOver { primary: Member, to: String, path: &'static str, body: Value },
    /// Evicts a pod, if its PDB allows that.
    Evict(PodId),
    /// Deletes pods. Used where a PDB would always refuse (a lone pod, a full restart) or does not count the pod.
    Delete(Vec<PodId>),
    /// Applies a Deployment with a changed template, so that Kubernetes replaces its pods.
    RollDeployment(ObjectKey, Object),
}

/// A request to become master, and the event to publish if it succeeds.
#[derive(Debug, PartialEq)]
pub struct Promotion {
    pub elected: Elected,
    pub notice: Notice,
}

/// A pod. The uid keeps a write from reaching its successor, which has the same name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodId {
    pub name: String,
    pub uid: String,
}

/// How an action has ended.
pub enum Outcome {
    Done,
    HandedOver(HandedOver),
    /// The notes say what was done to the source.
    CutOver(Vec<String>),
    /// With `is_refusal`, the pod has answered that it keeps its role. Otherwise the action may still have had its effect.
    Failed {
        message: String,
        is_refusal: bool,
    },
}

impl Action {
    /// Returns the disruption that takes this action for an operation.
    pub fn for_operation(self, operation: RedisopOperation) -> Disruption {
        Disruption { operation: Some(Box::new(operation)), action: self }
    }

    /// Returns the disruption that takes this action on the controller's own initiative.
    pub fn unrequested(self) -> Disruption {
        Disruption { operation: None, action: self }
    }

    /// Returns true if the action is a request to an agent.
    pub fn needs_agent(&self) -> bool {
        matches!(self, Self::Promote(_) | Self::HandOver { .. } | Self::HandOverSite { .. } | Self::CutOver { .. })
    }

    /// Returns the pods that the action evicts or deletes.
    pub fn removed_pods(&self) -> &[PodId] {
        match self {
            Self::Evict(pod) => std::slice::from_ref(pod),
            Self::Delete(pods) => pods,
            _ => &[],
        }
    }
}

impl Outcome {
    /// Returns the message of a failure.
    pub fn failure(&self) -> Option<&String> {
        if let Self::Failed { message, .. } = self { Some(message) } else { None }
    }

    /// Returns the operation with this outcome recorded, or `None` if the next observation has to show what happened.
    pub fn recorded_in(&self, mut operation: RedisopOperation, now: Timestamp) -> Option<RedisopOperation> {
        let is_failover = operation.spec.failover.is_some();
        let status = operation.status.get_or_insert_default();
        match self {
            Self::HandedOver(done) => {
                status.to = Some(done.to.clone());
                // A restart records the whole handover as one step.
                if is_failover {
                    status.steps.clone_from(&done.steps);
                }
                Some(operation)
            }
            Self::Failed { message, is_refusal: true } if is_failover => {
                Some(with_phase(&operation, Phase::Failed, message.clone(), now))
            }
            Self::Failed { message, .. } if status.current.is_some() => {
                Some(with_failure(&operation, message.clone(), now))
            }
            Self::Done | Self::CutOver(_) | Self::Failed { .. } => None,
        }
    }
}
