//! What the controller asks of a cluster's pod, besides a handover and a promotion.

use std::net::IpAddr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::slots::Slots;
use super::view::NodeId;
use crate::request::Request;

/// A request to a cluster's pod. Each can be repeated without harm.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Order {
    /// Poll the pods at these addresses too, which DNS may not have listed.
    Introduce(Vec<IpAddr>),
    /// Become your shard's master, and serve these slots in addition to any that you have.
    Serve(Slots),
    Forget(Vec<NodeId>),
    /// Start to move these slots to the master of shard `to`.
    Move {
        slots: Slots,
        to: u32,
    },
}

impl Request for Order {
    const PATH: &'static str = "/cluster";
    const TIMEOUT: Duration = Duration::from_secs(5);
    type Reply = ();
}
