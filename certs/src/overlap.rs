//! A change of CA in three steps, so that no handshake fails: trust both, serve the new certificate, trust only the
//! new CA. It does not matter why the Secret changed. No I/O and no clock.

use time::{Duration, OffsetDateTime};

use crate::issue::{Bundle, certificates, is_current};

/// The wait before serving a certificate from a new CA. Every API server has seen the new caBundle by then.
const SERVE_AFTER: Duration = Duration::seconds(5);
/// The wait before dropping old CAs. Every replica serves the new certificate by then, even one with a broken watch.
const RETIRE_AFTER: Duration = Duration::seconds(30);
const MOST_PREDECESSORS: usize = 4;

/// One webhook replica's progress through a change of CA.
#[derive(Default)]
pub struct Overlap {
    serving: Option<Bundle>,
    /// The Secret's CA, and since when every caBundle has had it.
    trusted: Option<(String, OffsetDateTime)>,
}

impl Overlap {
    /// Returns the new content of a caBundle, or `None` if it needs no change. `stored` is the Secret's content.
    pub fn next_ca_bundle(&mut self, stored: &Bundle, ca_bundle: &str, now: OffsetDateTime) -> Option<String> {
        let (present, mut wanted) = (certificates(ca_bundle), certificates(&stored.trusted));
        if !wanted.iter().all(|ca| present.contains(ca)) {
            self.trusted = None;
        }
        if self.trusted_for(stored, now) < RETIRE_AFTER || !self.serves_ca_of(stored) {
            let served = self.serving.iter().flat_map(|serving| certificates(&serving.trusted));
            // Keep the CAs in the caBundle too: the other replica may still serve a certificate from one of them.
            let others = present.iter().take(MOST_PREDECESSORS).cloned();
            for ca in served.chain(others).filter(|ca| is_current(ca, now)) {
                if !wanted.contains(&ca) {
                    wanted.push(ca);
                }
            }
            return (!wanted.iter().all(|ca| present.contains(ca))).then(|| wanted.concat());
        }
        (wanted != present).then(|| wanted.concat())
    }

    /// Records that every caBundle has the Secret's CA. Returns true if it is time to serve the Secret's certificate.
    pub fn is_time_to_serve(&mut self, stored: &Bundle, now: OffsetDateTime) -> bool {
        if self.trusted.as_ref().is_none_or(|(ca, _)| *ca != stored.trusted) {
            self.trusted = Some((stored.trusted.clone(), now));
        }
        let works = |serving: &Bundle| is_current(&serving.certificate, now) && is_current(&serving.trusted, now);
        let can_wait = self.serving.as_ref().is_some_and(works) && !self.serves_ca_of(stored);
        self.serving.as_ref() != Some(stored) && (!can_wait || self.trusted_for(stored, now) >= SERVE_AFTER)
    }

    /// Returns the bundle that this replica serves, if it serves one yet.
    pub fn serving(&self) -> Option<&Bundle> {
        self.serving.as_ref()
    }

    /// Records that this replica has switched to `bundle`.
    pub fn now_serves(&mut self, bundle: Bundle) {
        self.serving = Some(bundle);
    }

    /// Returns true if the served bundle has the same CA as `stored`.
    pub fn serves_ca_of(&self, stored: &Bundle) -> bool {
        self.serving.as_ref().is_some_and(|serving| serving.trusted == stored.trusted)
    }

    fn trusted_for(&self, stored: &Bundle, now: OffsetDateTime) -> Duration {
        self.trusted.as_ref().filter(|(ca, _)| *ca == stored.trusted).map_or(Duration::ZERO, |(_, since)| now - *since)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: OffsetDateTime = OffsetDateTime::UNIX_EPOCH.saturating_add(Duration::days(20_000));

    fn fresh() -> Bundle {
        Bundle::default().renewed("hook.system.svc", START).unwrap().unwrap()
    }

    /// Two replicas run their rounds at different paces, and the API server sees a caBundle two seconds late.
    #[test]
    fn what_either_replica_serves_is_always_trusted_and_the_old_cas_go_in_the_end() {
        for (pace, second_change) in [(1, 3), (1, 8), (3, 33), (10, 6), (10, 17), (10, 45)] {
            let mut replicas = [Overlap::default(), Overlap::default()];
            let (mut stored, mut history) = (fresh(), vec![String::new()]);
            for second in 0..200 {
                if second == 50 || second == 50 + second_change {
                    stored = fresh();
                }
                let (now, mut ca_bundle) = (START + Duration::seconds(second), history.last().unwrap().clone());
                for (replica, _) in replicas.iter_mut().zip([1, pace]).filter(|(_, pace)| second % pace == 0) {
                    ca_bundle = replica.next_ca_bundle(&stored, &ca_bundle, now).unwrap_or(ca_bundle);
                    if replica.is_time_to_serve(&stored, now) {
                        replica.now_serves(stored.clone());
                    }
                }
                history.push(ca_bundle);
                for (replica, seen) in
                    replicas.iter().flat_map(|replica| history.iter().rev().take(3).map(move |seen| (replica, seen)))
                {
                    let is_trusted = seen.contains(&replica.serving.as_ref().unwrap().trusted);
                    assert!(second < 2 || is_trusted, "pace {pace}, second {second}");
                }
            }
            assert_eq!(history.last(), Some(&stored.trusted));
            assert!(replicas.iter().all(|replica| replica.serving.as_ref() == Some(&stored)));
        }
    }

    #[test]
    fn an_expired_certificate_is_replaced_without_waiting() {
        let (mut replica, now) = (Overlap::default(), START + Duration::days(400));
        replica.now_serves(fresh());
        assert!(replica.is_time_to_serve(&fresh(), now));
    }
}
