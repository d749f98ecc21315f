//! The master's lease, from both sides.
//!
//! A master may write for [`duration`] after it has heard from enough pods. Each of its polls also tells the polled pod
//! that the master is alive. A pod that gets no such renewal for `downAfter` knows that the lease has expired, as far
//! as the lease depended on that pod.

use std::time::{Duration, Instant};

use redisop_protocol::lease::{LEAST_DOWN_AFTER, Renewal};
use redisop_protocol::settings::Settings;

/// How long it takes the Sentinels to hear of a successor that was chosen just before the master came back.
const WITHHOLD_FOR: Duration = Duration::from_millis(500);

fn down_after(settings: &Settings) -> Duration {
    settings.sentinel.down_after.max(LEAST_DOWN_AFTER)
}

/// Returns how long a master may rely on another pod's report. The rest of `downAfter` is for closing the fence.
pub fn duration(settings: &Settings) -> Duration {
    down_after(settings) * 3 / 4
}

/// Returns how often a data pod asks for reports. A master's interval adds to the time until its death is noticed.
pub fn poll_interval(settings: &Settings, is_master: bool) -> Duration {
    if is_master {
        (down_after(settings) / 8).min(Duration::from_millis(250))
    } else {
        (down_after(settings) / 4).min(Duration::from_secs(1))
    }
}

/// Returns the renewal that the master of this epoch sends with each poll.
pub fn renewal(settings: &Settings, epoch: u64) -> Renewal {
    Renewal { epoch, duration: poll_interval(settings, true) + down_after(settings) }
}

/// The state of the latest master's lease, as one pod sees it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LeaseState {
    /// The lease is being renewed, or no master has renewed one with this pod.
    #[default]
    Valid,
    /// The master of this epoch has stopped renewing its lease.
    Expired(u64),
    /// The master of this epoch is back, but a successor may have been chosen meanwhile.
    RecentlyExpired(u64),
}

impl LeaseState {
    /// Returns the epoch of a master that a Sentinel must not vouch for.
    pub fn withheld_from(self) -> Option<u64> {
        match self {
            Self::Valid => None,
            Self::Expired(epoch) | Self::RecentlyExpired(epoch) => Some(epoch),
        }
    }
}

/// Measures the time since the master's last renewal.
#[derive(Default)]
pub struct LeaseTimer {
    /// The last renewal, and when the timer was last advanced.
    last: Option<(Renewal, Instant)>,
    silent_for: Duration,
    expired_at: Option<Instant>,
}

impl LeaseTimer {
    /// Restarts the timer, unless the renewal is from a deposed master.
    pub fn note_renewal(&mut self, renewal: Renewal, now: Instant) {
        let epoch = self.last.map(|(last, _)| last.epoch);
        if Some(renewal.epoch) >= epoch {
            self.expired_at = self.expired_at.filter(|_| Some(renewal.epoch) == epoch);
            (self.last, self.silent_for) = (Some((renewal, now)), Duration::ZERO);
        }
    }

    /// Advances the timer. The time for which this pod was itself frozen or starved hardly counts, since renewals may
    /// be waiting in its sockets.
    pub fn advance(&mut self, now: Instant) -> LeaseState {
        let Some((renewal, advanced_at)) = &mut self.last else { return LeaseState::Valid };
        self.silent_for += (now - std::mem::replace(advanced_at, now)).min(renewal.duration / 3);
        if self.silent_for >= renewal.duration {
            self.expired_at = Some(now);
            LeaseState::Expired(renewal.epoch)
        } else if self.expired_at.is_some_and(|at| now - at < WITHHOLD_FOR) {
            LeaseState::RecentlyExpired(renewal.epoch)
        } else {
            LeaseState::Valid
        }
    }

    /// Returns how soon [`Self::advance`] is due again, if at all.
    pub fn next_check(&self) -> Option<Duration> {
        let (renewal, _) = self.last?;
        let left = renewal.duration.checked_sub(self.silent_for).filter(|left| !left.is_zero());
        Some(left.unwrap_or(Duration::MAX).min(renewal.duration / 4))
    }
}

#[cfg(test)]
mod tests {
    use redisop_topology::fixtures::Scene;

    use super::*;

    const RENEWAL: Renewal = Renewal { epoch: 5, duration: Duration::from_secs(2) };

    /// Advances the timer as the agent does, and returns the time at which its state changes.
    fn next_change(timer: &mut LeaseTimer, mut now: Instant) -> (Instant, LeaseState) {
        let before = timer.advance(now);
        loop {
            now += timer.next_check().unwrap();
            match timer.advance(now) {
                state if state == before => {}
                state => return (now, state),
            }
        }
    }

    #[test]
    fn a_lease_expires_after_its_duration_and_is_withheld_for_a_moment_longer() {
        let (mut timer, start) = (LeaseTimer::default(), Instant::now());
        timer.note_renewal(RENEWAL, start);
        let (expired_at, state) = next_change(&mut timer, start);
        assert_eq!((expired_at - start, state), (RENEWAL.duration, LeaseState::Expired(5)));
        for (millis, expected) in [(100, LeaseState::RecentlyExpired(5)), (500, LeaseState::Valid)] {
            let now = expired_at + Duration::from_millis(millis);
            timer.note_renewal(RENEWAL, now);
            assert_eq!(timer.advance(now), expected);
        }
    }

    #[test]
    fn a_pod_that_was_frozen_does_not_blame_the_master() {
        let (mut timer, start) = (LeaseTimer::default(), Instant::now());
        timer.note_renewal(RENEWAL, start);
        assert_eq!(timer.advance(start + Duration::from_secs(60)), LeaseState::Valid);
    }

    #[test]
    fn a_deposed_master_does_not_renew_its_successors_lease() {
        let (mut timer, start) = (LeaseTimer::default(), Instant::now());
        timer.note_renewal(Renewal { epoch: 6, ..RENEWAL }, start);
        let (now, _) = next_change(&mut timer, start);
        timer.note_renewal(RENEWAL, now);
        assert_eq!(timer.advance(now), LeaseState::Expired(6));
    }

    #[test]
    fn with_every_down_after_the_master_stops_before_it_may_be_replaced_and_that_comes_soon() {
        for millis in [100, 500, 2000, 3_600_000] {
            let mut settings = Scene::healthy().settings();
            settings.sentinel.down_after = Duration::from_millis(millis);
            // A report is dated at most one interval after its poll, and the fence is checked once an interval.
            let stops_within = duration(&settings) + poll_interval(&settings, true) * 2;
            assert!(stops_within < renewal(&settings, 5).duration, "{millis} ms");
            // Any later, and the Sentinels' slower failover would often start first.
            let expires_within = down_after(&settings) + Duration::from_millis(250);
            assert!(renewal(&settings, 5).duration <= expires_within, "{millis} ms");
        }
    }
}
