//! Rotates the CA in three stages, so that no handshake fails: trust both CAs, serve the new certificate, trust only
//! the new CA. Each stage waits until every pod has the one before. The second also waits for the overlap, which gives
//! clients time to trust the new CA.

use std::time::Duration;

use redisop_certs::issue::{Bundle, certificates};
use redisop_protocol::access::Certificates;

use super::authority::is_taken;
use super::{AccessPlan, Moment};

/// A certificate that expires this soon is replaced without waiting for the overlap.
const LAST_MINUTES: Duration = Duration::from_secs(300);

impl AccessPlan {
    pub(super) fn next_certificates(
        &mut self,
        before: Option<&Certificates>,
        source: &Bundle,
        overlap: Duration,
        Moment { now, has_spread }: Moment,
    ) -> Certificates {
        let (wanted, chain) = (certificates(&source.trusted), certificates(&source.certificate).concat());
        let Some(before) = before.filter(|before| is_taken(&before.trusted, &before.certificate, now)) else {
            let (trusted, key) = (wanted.concat(), source.key.clone());
            return Certificates {
                established: trusted.clone(),
                trusted,
                certificate: chain,
                key,
                trusted_since: None,
            };
        };
        let (mut after, trusted) = (before.clone(), certificates(&before.trusted));
        let new: Vec<&str> = wanted.iter().filter(|ca| !trusted.contains(ca)).map(String::as_str).collect();
        if !new.is_empty() {
            self.notify(false, "AuthorityAdded", "a new CA is trusted beside the old one");
            (after.trusted, after.trusted_since) = (before.trusted.clone() + &new.concat(), None);
        } else if after.established != after.trusted && has_spread {
            let since = *after.trusted_since.get_or_insert(now);
            if !is_taken(&before.trusted, &before.certificate, now + LAST_MINUTES)
                || self.has_come(since + overlap, now)
            {
                (after.established, after.trusted_since) = (after.trusted.clone(), None);
            }
        }

        if before.certificate != chain {
            if is_taken(&after.established, &chain, now) {
                self.notify(false, "CertificateChanged", "the pods are given a new certificate");
                (after.certificate, after.key) = (chain, source.key.clone());
            }
        } else if has_spread && new.is_empty() && trusted.iter().any(|ca| !wanted.contains(ca)) {
            self.notify(false, "AuthorityRemoved", "the old CA is no longer trusted");
            let kept = |pem: &str| certificates(pem).into_iter().filter(|ca| wanted.contains(ca)).collect();
            (after.trusted, after.established) = (kept(&after.trusted), kept(&after.established));
        }
        after
    }
}

/// Returns when the served certificate or its CA expires, in seconds since 1970.
pub fn end(served: &Certificates) -> Option<i64> {
    let bundle =
        Bundle { trusted: served.trusted.clone(), certificate: served.certificate.clone(), ..Bundle::default() };
    Some(bundle.validity()?.1)
}
