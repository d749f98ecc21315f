//! What `status` shows of an instance with two sites.

use jiff::Timestamp;
use redisop_api::target::Target;
use redisop_protocol::site::SiteRole;
use redisop_topology::pod_set::PodSet;
use redisop_topology::site::Sites;
use serde::Serialize;

use crate::terminal::{bytes, plain};

/// This site's role, and how far a standby is behind.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SiteSummary {
    pub role: SiteRole,
    pub term: u64,
    /// Where the other site reaches this one.
    pub address: Option<String>,
    /// What a standby lacks of the writes that it has heard of.
    pub lag_bytes: Option<u64>,
    /// A standby has the writes until about this time.
    pub current_at: Option<Timestamp>,
}

impl SiteSummary {
    /// Returns `None` for an instance with one site. Without live data, it goes by the stored status.
    pub fn new(Target { instance, status, .. }: &Target, pod_set: Option<&PodSet>) -> Option<Self> {
        let no_pods = PodSet::new(vec![]);
        let sites = Sites::of(instance, pod_set.unwrap_or(&no_pods), status.recorded_epoch())?;
        Some(Self {
            role: sites.role(),
            term: sites.term,
            address: status.redis().and_then(|status| status.site.as_ref()?.address.clone()),
            lag_bytes: sites.lag().map(|lag| lag.bytes),
            current_at: sites.lag().map(|lag| lag.current_at),
        })
    }

    /// Returns the line about the site.
    pub fn render(&self, now: Timestamp) -> String {
        let lag = self
            .lag_bytes
            .zip(self.current_at)
            .map(|(lag, at)| format!("behind by {} and {}s", bytes(lag), now.duration_since(at).as_secs().max(0)));
        let facts = [
            Some(format!("{:?} in term {}", self.role, self.term)),
            lag,
            self.address.as_ref().map(|address| format!("reached at {}", plain(address))),
        ];
        format!("Site: {}\n", facts.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}
