//! The master's side of a hold: it has the gateways connect to the target, and then finish the requests under way.
//!
//! Each stage has a time limit. A gateway that misses it loses its connections like any other client.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use redisop_protocol::gateway::{Hold, HoldStage, POLL_INTERVAL, Presence, STAGE_TIMEOUT};
use tracing::warn;

use super::agent::{DataAgent, RECONCILE_INTERVAL};
use super::host::DataHost;
use crate::io::Network;

/// A gateway that has not polled for this long is gone.
const GONE_AFTER: Duration = POLL_INTERVAL.saturating_mul(3);

/// The gateways that poll this pod.
#[derive(Clone, Default)]
pub struct Gateways(BTreeMap<IpAddr, Heard>);

#[derive(Clone, Copy)]
struct Heard {
    at: Instant,
    reached: Option<Hold>,
}

impl Gateways {
    /// Notes a poll. One that names no hold leaves the last one standing.
    pub fn note(&mut self, presence: Presence, now: Instant) {
        self.0.retain(|_, heard| now - heard.at < GONE_AFTER);
        let reached = presence.reached.or(self.0.get(&presence.ip).and_then(|heard| heard.reached));
        self.0.insert(presence.ip, Heard { at: now, reached });
    }

    /// Returns true if any gateway is there.
    pub fn are_present(&self, now: Instant) -> bool {
        self.0.values().any(|heard| now.saturating_duration_since(heard.at) < GONE_AFTER)
    }

    /// Returns the gateways that have not carried out this stage of a hold that began at `began`. A live gateway polls
    /// again as soon as it sees the hold, so one that has not is left out once requests are being held.
    fn missing(&self, hold: Hold, began: Instant) -> impl Iterator<Item = IpAddr> {
        let is_awaited = move |heard: &Heard| match hold.stage {
            HoldStage::Prepare => began.saturating_duration_since(heard.at) < GONE_AFTER,
            HoldStage::Drain => heard.at >= began,
        };
        self.0.iter().filter(move |(_, heard)| is_awaited(heard) && heard.reached != Some(hold)).map(|(ip, _)| *ip)
    }
}

impl<H: DataHost> DataAgent<H> {
    /// Takes the gateways through both stages. Returns false if this pod has stopped being the master meanwhile.
    pub(super) async fn hold_gateways(&mut self, epoch: u64, to: IpAddr) -> bool {
        let (own_epoch, began) = (self.state.master_epoch, self.now());
        for stage in [HoldStage::Prepare, HoldStage::Drain] {
            let (hold, deadline) = (Hold { epoch, to, stage }, self.now() + STAGE_TIMEOUT);
            self.state.gateway_hold = Some(hold);
            self.host.publish(&self.state);
            while !self.have_gateways_reached(hold, began).await {
                self.reconcile().await;
                if self.state.master_epoch != own_epoch || self.host.has_exited() {
                    self.state.gateway_hold = None;
                    self.host.publish(&self.state);
                    return false;
                }
                if self.now() > deadline {
                    let late = Vec::from_iter(self.host.gateways().missing(hold, began));
                    warn!(?late, ?stage, "the handover goes on without these gateways");
                    break;
                }
            }
        }
        true
    }

    async fn have_gateways_reached(&self, hold: Hold, began: Instant) -> bool {
        let all_there = self.host.wait_for_gateways(|gateways| gateways.missing(hold, began).next().is_none());
        self.host.network().within(RECONCILE_INTERVAL, all_there).await.is_some()
    }
}
