//! The requests that change a data pod's state. Each needs the operator's password as a bearer token.

use std::net::IpAddr;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::report::Position;
use crate::request::Request;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    pub pod: String,
    pub ip: IpAddr,
}

/// Controller to master: hand over.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HandOver {
    /// The epoch in which the master must still lead. It makes a repeated request harmless.
    pub epoch: u64,
    pub to: Option<Member>,
    /// Without `to`, the pods to choose from. Empty for all.
    #[serde(default)]
    pub among: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HandedOver {
    pub to: String,
    pub steps: Vec<TimedStep>,
}

impl Request for HandOver {
    const PATH: &'static str = "/handover";
    const TIMEOUT: Duration = Duration::from_secs(20);
    type Reply = HandedOver;
}

/// Master to every other data pod: a handover is about to start.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Announcement {
    pub epoch: u64,
    pub from: IpAddr,
    pub to: IpAddr,
    /// How long the handover may take. Not a point in time, since the pods' clocks differ.
    pub deadline: Duration,
}

impl Request for Announcement {
    const PATH: &'static str = "/handover/announce";
    const TIMEOUT: Duration = Duration::from_millis(700);
    type Reply = ();
}

/// To a data pod, from the controller or from a master whose server has exited: you are elected.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Promote {
    /// What the pod was elected for. It refuses if it holds less.
    pub position: Option<Position>,
    /// The new epoch must be higher than this.
    pub above_epoch: u64,
    /// Whether enough Sentinels run to promote someone else, so that their votes are needed.
    pub needs_votes: bool,
    /// The epoch whose master is known to be out, or is to be deposed. Its claim does not stand in the way.
    #[serde(default)]
    pub replaces: Option<u64>,
    /// A person has given up the pods that cannot be asked, so they do not keep the fence shut.
    #[serde(default)]
    pub forced: bool,
}

impl Promote {
    /// A master of a later epoch than this shows that the request is out of date.
    pub fn last_epoch(&self) -> u64 {
        self.replaces.unwrap_or(self.above_epoch)
    }
}

impl Request for Promote {
    const PATH: &'static str = "/lead";
    const TIMEOUT: Duration = Duration::from_secs(10);
    /// The new epoch.
    type Reply = u64;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TimedStep {
    /// What was done.
    pub description: String,
    /// How long it took.
    pub milliseconds: f64,
}
