//! The requests that change a data pod's state. Each needs the operator's password as a bearer token.

use std::net::IpAddr;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::history::Cause;
use crate::report::Position;
use crate::request::Request;

/// A pod's name and address.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    pub pod: String,
    pub ip: IpAddr,
}

/// Controller to master: hand the master's role over to a replica.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HandOver {
    /// The epoch in which the receiver must still be the master. This makes a repeated request harmless.
    pub epoch: u64,
    pub to: Option<Member>,
    /// Without `to`, the pods to choose from. Empty for all.
    #[serde(default)]
    pub among: Vec<String>,
    /// Why the handover is requested, for the history.
    #[serde(default)]
    pub cause: Cause,
}

/// The reply to [`HandOver`]: the new master, and how long each step took.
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

/// Controller or another agent to a data pod: become the master.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Promote {
    /// How far the pod's data reached when it was elected. The pod refuses if it now holds less.
    pub position: Option<Position>,
    /// The new epoch must be higher than this.
    pub above_epoch: u64,
    /// True if enough Sentinels run to promote another pod, so that their votes are needed.
    pub needs_votes: bool,
    /// The epoch whose master is known to be down, or is to be deposed. That master's claim does not block the request.
    #[serde(default)]
    pub replaces: Option<u64>,
    /// A user has given up the pods that cannot be reached, so they do not keep the fence closed.
    #[serde(default)]
    pub forced: bool,
}

impl Promote {
    /// Returns the last epoch that the sender knew of. A master of a later one shows that the request is out of date.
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

/// One step of an operation, with its duration.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TimedStep {
    /// What was done.
    pub description: String,
    /// How long it took.
    pub milliseconds: f64,
}
