//! The part of a spec that pairs a `Redis` with one in another Kubernetes cluster.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ServiceSpec;

/// The link to the other site. One site is the primary and takes the writes, and the other is its standby.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PeerSiteSpec {
    /// This site's first role: Primary at one site, and Standby at the other. It stays as it is after a switchover, and
    /// status.site.role has the present role. Required.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub starts_as: Option<String>,
    /// Where this site's pods reach the other site's Service NAME-site, as HOST:PORT. A standby needs it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
    /// A Secret that both sites have. Its key "key" holds at least 32 random characters. During a rotation, "otherKey"
    /// holds a second one that is accepted too. Required.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_name: Option<String>,
    /// The Service NAME-site, which the other site connects to. Its type is NodePort by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service: Option<ServiceSpec>,
}
