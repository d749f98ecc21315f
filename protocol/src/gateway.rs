//! What a master and the gateways tell each other, so that no request is under way when the master hands over.
//!
//! The master publishes a [`Hold`] in its report. Each gateway answers with its [`Presence`], in a header of its polls.

use std::net::IpAddr;
use std::time::Duration;

use ring::hmac;
use serde::{Deserialize, Serialize};

use crate::peer_reports::Master;

/// The ACL user as whom a gateway loads scripts and asks for a server's role.
pub const USER: &str = "redisop-gateway";
/// The shard channel on which a master publishes its last message before a handover. Subscribers switch from the old
/// master's stream to the new one's at that message. No pattern matches a shard channel, so clients never see it.
pub const MARKER_CHANNEL: &str = "__redisop__:handover";
/// A shard channel without subscribers. Publishing on it makes a connection's `WAIT` cover all earlier writes.
pub const UNHEARD_CHANNEL: &str = "__redisop__:unheard";

/// How often a gateway polls a pod that has nothing new to report.
pub const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// How long a master waits for the gateways in each [`HoldStage`].
pub const STAGE_TIMEOUT: Duration = Duration::from_secs(1);

/// The gateway's limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GatewayTuning {
    /// How long a request may wait for a master.
    pub hold_timeout: Duration,
    /// The most client connections of each pod.
    pub max_connections: u32,
}

/// What a master that is about to hand over asks of the gateways.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hold {
    /// The epoch that the handover is to begin. Each attempt has its own.
    pub epoch: u64,
    pub to: IpAddr,
    pub stage: HoldStage,
}

/// The stages of a [`Hold`], in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum HoldStage {
    /// Connect to the target, log in and subscribe there, while requests go on.
    Prepare,
    /// Hold new requests, and wait for the replies to those under way.
    Drain,
}

/// A gateway's address, and the last hold that it has carried out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Presence {
    pub ip: IpAddr,
    pub reached: Option<Hold>,
}

/// Where a gateway sends requests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Route {
    /// Absent while no pod is known to be the master.
    pub master: Option<Master>,
    pub hold: Option<Hold>,
    /// The last handover that its master has seen through, to completion or to a rollback.
    pub handover: Option<EndedHandover>,
}

/// A handover that has ended. Its master answered each write that it had applied before it closed a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EndedHandover {
    pub from_epoch: u64,
    /// As in [`Hold::epoch`].
    pub epoch: u64,
}

/// Returns the gateways' password that belongs to the operator's. The servers accept it for [`USER`] and for each
/// client's user, so a gateway can log a client in again without keeping its password, which may have been retired.
pub fn derive_password(operator_password: &str) -> String {
    let key = hmac::Key::new(hmac::HMAC_SHA256, operator_password.as_bytes());
    hex::encode(hmac::sign(&key, b"redisop gateway password"))
}
