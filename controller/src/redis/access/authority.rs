//! Where the certificates come from: our own CA, or a Secret that is checked before any pod sees it.

use std::collections::BTreeSet;

use jiff::Timestamp;
use redisop_api::problem::{Problem, Reason};
use redisop_api::redis::Tls;
use redisop_certs::issue::{self, Bundle};
use redisop_client::tls::{Trust, certified_key, is_for};
use redisop_protocol::names::Component;
use rustls::pki_types::UnixTime;
use time::OffsetDateTime;

use super::{AccessPlan, Secrets};
use crate::redis::external::Addresses;
use crate::redis::manifests::secrets::{self, Lifetime};
use crate::redis::observation::Observation;

impl AccessPlan {
    /// Returns the certificate, key and CAs that the pods should move to, or `None` while there are no usable ones.
    pub(super) fn certificate_source(
        &mut self,
        seen: &Observation,
        secrets: &Secrets,
        tls: &Tls,
        domain: &str,
        now: Timestamp,
    ) -> Option<Bundle> {
        let Some(secret) = &tls.secret else {
            return self.own_certificate(seen, secrets, &seen.name.tls_secret(), &names(seen, tls, domain), now);
        };
        let stored = read_bundle(secrets, secret);
        let fault = fault(&stored, seen.instance.sharding.is_some(), now);
        // A missing Secret or key is reported by the plan for the objects.
        if let Some(fault) =
            fault.as_ref().filter(|_| secrets::TLS_KEYS.iter().all(|key| secrets.value(secret, key).is_some()))
        {
            let next_step = "Correct it. Until then, pods keep the certificates that they have";
            self.state.problems.push(Problem::new(
                Reason::SecretUnusable,
                format!("in the Secret {secret}, {fault}"),
                next_step,
            ));
        }
        let mut announced = announced_hosts(seen).into_iter().filter(|_| fault.is_none());
        if let Some(host) = announced.find(|host| !is_for(&stored.certificate, host)) {
            let message = format!("in the Secret {secret}, tls.crt does not name {host}, which clients are sent to");
            self.state.problems.push(Problem::new(
                Reason::SecretUnusable,
                message,
                "Add that name, or a wildcard for it",
            ));
        }
        fault.is_none().then_some(stored)
    }

    /// Keeps our own CA and a certificate for these names in the Secret. Returns them once they are stored and current.
    pub(super) fn own_certificate(
        &mut self,
        seen: &Observation,
        secrets: &Secrets,
        secret: &str,
        names: &[String],
        now: Timestamp,
    ) -> Option<Bundle> {
        let (name, stored) = (&seen.name, read_bundle(secrets, secret));
        if secrets.is_foreign(name, secret) {
            self.state.problems.push(secrets::unlabelled(name, "Secret", secret));
            return None;
        }
        let Some(renewed) = stored.renewed_for(names, date(now)).transpose() else {
            return Some(stored);
        };
        match renewed {
            Ok(renewed) => {
                if renewed.trusted != stored.trusted
                    && secrets.access(name).is_some_and(|access| access.certificates().is_some())
                {
                    self.notify(
                        true,
                        "NewAuthority",
                        format!("the Secret {secret} had no CA with time left, and has a new one"),
                    );
                }
                let data = renewed.entries().map(|(key, value)| (key, value.into())).into();
                self.writes.extend(secrets.rewritten(seen, secret, Lifetime::OfData, data));
            }
            Err(error) => {
                let message = format!("no certificate can be issued from the Secret {secret}: {error}");
                self.state.problems.push(Problem::new(Reason::SecretUnusable, message, "Delete it to get a new CA"));
            }
        }
        None
    }
}

fn read_bundle(secrets: &Secrets, secret: &str) -> Bundle {
    let text = |key: &str| String::from_utf8_lossy(secrets.value(secret, key).unwrap_or_default()).into_owned();
    Bundle::from_entries(|key| text(key).trim_start_matches('\u{feff}').to_owned())
}

fn names(seen: &Observation, tls: &Tls, domain: &str) -> Vec<String> {
    let name = &seen.name;
    // A new certificate restarts the Sentinels, so only an instance with a gateway gets its name.
    let is_named = |component: &Component| *component != Component::Gateway || seen.instance.gateway.is_some();
    let own = Vec::from_iter(Component::ALL.into_iter().filter(is_named).map(|component| name.of(component)));
    let pods = [name.of(Component::Redis), name.sentinel_peers_service()].map(|service| format!("*.{service}"));
    let others = [name.master_service(), name.replicas_service(), name.cluster_service()];
    let namespace = &name.namespace;
    let suffixes =
        [String::new(), format!(".{namespace}"), format!(".{namespace}.svc"), format!(".{namespace}.svc.{domain}")];
    let services =
        own.iter().chain(&others).flat_map(|service| suffixes.iter().map(move |suffix| format!("{service}{suffix}")));
    let pods = pods.iter().flat_map(|pod| suffixes[2..].iter().map(move |suffix| format!("{pod}{suffix}")));
    // The last two names are for `kubectl port-forward`.
    let last = ["localhost".into(), "127.0.0.1".into()];
    services.chain(pods).chain(announced_hosts(seen)).chain(tls.extra_names.clone()).chain(last).collect()
}

/// Returns the hosts that Sentinels, nodes and the connection Secret give to clients, besides the usual Services.
fn announced_hosts(seen: &Observation) -> BTreeSet<String> {
    let pods = seen.announced_pods.iter().filter(|_| seen.instance.reach.announces_hostnames);
    pods.map(|pod| seen.name.dns_name(pod)).chain(Addresses::of(seen).hosts().cloned()).collect()
}

fn fault(bundle: &Bundle, is_sharded: bool, now: Timestamp) -> Option<String> {
    let Bundle { trusted, certificate, key, .. } = bundle;
    if let Err(error) = certified_key(certificate, key) {
        return Some(format!("tls.crt is no X.509 v3 certificate with its plain key in tls.key: {error}"));
    }
    if !issue::is_current(certificate, date(now)) {
        return Some("tls.crt has expired, or is not valid yet".into());
    }
    // The servers accept only a chain that ends in a root CA.
    let to_root = Trust::of(&issue::roots(trusted)).check(&format!("{certificate}\n{trusted}"), unix(now));
    if let Err(error) = Trust::of(trusted).check(certificate, unix(now)).and(to_root) {
        return Some(format!("tls.crt is no server's certificate that leads to a root in ca.crt: {error}"));
    }
    let fix = "which a cluster's nodes need; add the usage \"client auth\"";
    (is_sharded && !issue::suits_clients(certificate)).then(|| format!("tls.crt is not for clients too, {fix}"))
}

/// Returns true if a peer that trusts these CAs would accept the certificate at that time.
pub fn is_taken(trusted: &str, certificate: &str, at: Timestamp) -> bool {
    issue::is_current(certificate, date(at)) && Trust::of(trusted).check(certificate, unix(at)).is_ok()
}

/// Converts a timestamp to the type that the certificate code uses.
pub fn date(time: Timestamp) -> OffsetDateTime {
    std::time::SystemTime::from(time).into()
}

fn unix(time: Timestamp) -> UnixTime {
    UnixTime::since_unix_epoch(time.as_duration().unsigned_abs())
}
