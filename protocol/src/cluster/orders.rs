//! What the controller asks of a cluster's pod, besides a handover and a promotion.

use std::net::IpAddr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::slots::Slots;
use super::view::NodeId;
use crate::request::Request;

/// Each can be repeated without harm.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Order {
    /// Meet the pods at these addresses, which DNS may not have given you.
    Introduce(Vec<IpAddr>),
    /// Be the head of your shard, and serve these slots too, which no running master does.
    Serve(Slots),
    Forget(Vec<NodeId>),
    /// Start to move these slots to the head of that shard.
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
