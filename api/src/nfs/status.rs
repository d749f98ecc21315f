//! The status. Doc comments here are what `kubectl explain` prints.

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
    /// The address of the Service. A Service that is deleted is made again with it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
    /// The node of the server's pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    /// True while the server waits for its earlier clients, and opens no file for others.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub in_grace: Option<bool>,
    /// The names of the exports that answer.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub served: Vec<String>,
    /// How many provisioned volumes of this server are bound to a claim.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub volumes: Option<i32>,
    /// Why it is not ready.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<Problem>,
    /// What is fragile, though the server works.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Problem>,
}

impl NfsServerStatus {
    pub fn is_ready(&self) -> bool {
        self.conditions.iter().any(|condition| condition.type_ == READY && condition.status == "True")
    }
}
