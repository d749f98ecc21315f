//! The status of an `NFSServer`. Doc comments here are what `kubectl explain` prints.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::problem::Problem;
use crate::redis::READY;

/// The observed state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NfsServerStatus {
    /// Initializing, Pending, Running or Error.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<String>,
    /// One word for the cause of the state.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The cause of the state.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// Ready: every export answers, with the access that is specified.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// The address of the Service. If the Service is deleted, it is recreated with the same address.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
    /// The node of the server's pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    /// True during the grace period, in which the server waits for its earlier clients and opens no file for others.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub in_grace: Option<bool>,
    /// The names of the exports that answer.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub served: Vec<String>,
    /// How many provisioned volumes of this server are bound to a PVC.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub volumes: Option<i32>,
    /// Why the server is not ready.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<Problem>,
    /// Risks that do not keep the server from working now.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Problem>,
}

impl NfsServerStatus {
    /// Returns true if the `Ready` condition is true.
    pub fn is_ready(&self) -> bool {
        self.conditions.iter().any(|condition| condition.type_ == READY && condition.status == "True")
    }
}
