//! Leader election: only the controller that holds the Lease acts.
//!
//! Every write carries a resource version, and every duration is measured on this pod's own clock. The holder stops
//! well before another controller may take over.

use std::time::Duration;

use anyhow::bail;
use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::PostParams;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client};
use redisop_protocol::names::CONTROLLER_DEPLOYMENT as NAME;
use tokio::time::{Instant, sleep, timeout, timeout_at};

/// Another controller may take a Lease that has not changed for this long.
const DURATION: Duration = Duration::from_secs(15);
/// The holder stops acting if it has not renewed the Lease for this long.
const TENURE: Duration = Duration::from_secs(10);
const ROUND: Duration = Duration::from_secs(2);
const TIMEOUT: Duration = Duration::from_secs(4);

/// This controller as a participant in the leader election.
pub struct Candidate {
    api: Api<Lease>,
    identity: String,
    /// The Lease as it was last read, and since when it has been unchanged.
    seen: Option<(LeaseSpec, Instant)>,
}

impl Candidate {
    /// Creates a candidate for the Lease in the controller's own namespace.
    pub fn new(client: &Client, identity: &str) -> Self {
        Self { api: Api::default_namespaced(client.clone()), identity: identity.to_owned(), seen: None }
    }

    /// Waits until this controller holds the Lease. Returns the time until which it may act without renewing.
    pub async fn acquire(&mut self) -> Instant {
        let config = watcher::Config::default().fields(&format!("metadata.name={NAME}"));
        let mut changes = watcher(self.api.clone(), config).default_backoff().boxed();
        loop {
            match self.claim(false).await {
                Ok(Some(until)) => return until,
                Ok(None) => {}
                Err(error) => tracing::warn!("cannot take the Lease: {error:#}"),
            }
            let _ = timeout(ROUND, changes.next()).await;
        }
    }

    /// Keeps renewing the Lease. Returns as soon as this controller must stop acting.
    pub async fn hold(&mut self, mut until: Instant) {
        loop {
            let renew = async {
                sleep(ROUND).await;
                self.claim(true).await
            };
            match timeout_at(until, renew).await {
                // Check the deadline first: a process that was frozen may wake up to an outdated success.
                _ if Instant::now() >= until => return,
                Ok(Ok(Some(later))) => until = later,
                Ok(Err(error)) => tracing::warn!("cannot renew the Lease: {error:#}"),
                Ok(Ok(None)) | Err(_) => return,
            }
        }
    }

    /// Gives up the Lease if this controller holds it, so that another can take over at once.
    pub async fn release(&self) -> anyhow::Result<()> {
        let release = async {
            let mut lease = self.api.get(NAME).await?;
            if let Some(spec) = lease.spec.as_mut().filter(|spec| spec.holder_identity.as_ref() == Some(&self.identity))
            {
                spec.holder_identity = None;
                self.api.replace(NAME, &PostParams::default(), &lease).await?;
            }
            Ok(())
        };
        timeout(TIMEOUT, release).await?
    }

    async fn claim(&mut self, only_if_ours: bool) -> anyhow::Result<Option<Instant>> {
        let asked_at = Instant::now();
        let mut lease = timeout(TIMEOUT, self.api.get_opt(NAME)).await??.unwrap_or_default();
        let stored = lease.spec.take().unwrap_or_default();
        let seen = self.seen.take().filter(|(spec, _)| *spec == stored);
        let unchanged_for = self.seen.insert(seen.unwrap_or_else(|| (stored.clone(), Instant::now()))).1.elapsed();
        let is_ours = stored.holder_identity.as_ref() == Some(&self.identity);
        lease.spec =
            claimed(&stored, &self.identity, unchanged_for, Timestamp::now()).filter(|_| is_ours || !only_if_ours);
        if lease.spec.is_none() {
            return Ok(None);
        }
        lease.metadata.name = Some(NAME.to_owned());
        let params = PostParams::default();
        let written = match lease.metadata.resource_version {
            Some(_) => timeout(TIMEOUT, self.api.replace(NAME, &params, &lease)).await?,
            None => timeout(TIMEOUT, self.api.create(&params, &lease)).await?,
        };
        match written {
            Ok(_) => Ok(Some(asked_at + TENURE)),
            // Another controller took the Lease first.
            Err(kube::Error::Api(status)) if status.code == 409 && !is_ours => Ok(None),
            Err(error) => bail!("{error}"),
        }
    }
}

/// Returns the Lease with `identity` as its holder, or `None` while another holder's Lease has not expired.
fn claimed(stored: &LeaseSpec, identity: &str, unchanged_for: Duration, now: Timestamp) -> Option<LeaseSpec> {
    let renewed = LeaseSpec {
        holder_identity: Some(identity.to_owned()),
        lease_duration_seconds: DURATION.as_secs().try_into().ok(),
        renew_time: Some(MicroTime(now)),
        ..stored.clone()
    };
    let granted = Duration::from_secs(stored.lease_duration_seconds.unwrap_or(0).unsigned_abs().into()).max(DURATION);
    match stored.holder_identity.as_deref().unwrap_or_default() {
        holder if holder == identity => Some(renewed),
        holder if !holder.is_empty() && unchanged_for < granted => None,
        _ => Some(LeaseSpec {
            acquire_time: Some(MicroTime(now)),
            lease_transitions: Some(stored.lease_transitions.map_or(0, |count| count.saturating_add(1))),
            ..renewed
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn anothers_lease_is_taken_only_when_released_or_unchanged_for_its_whole_duration() {
        // The Lease's timestamps come from another clock, and are ignored.
        let held = claimed(&LeaseSpec::default(), "a", Duration::ZERO, Timestamp::UNIX_EPOCH).unwrap();
        let taken = |spec: &LeaseSpec, by, after| claimed(spec, by, after, Timestamp::now())?.lease_transitions;
        assert_eq!(taken(&held, "a", Duration::ZERO), Some(0));
        assert_eq!(taken(&held, "b", TENURE + ROUND), None);
        assert_eq!(taken(&held, "b", DURATION), Some(1));
        assert_eq!(taken(&LeaseSpec { holder_identity: None, ..held }, "b", Duration::ZERO), Some(1));
    }
}
