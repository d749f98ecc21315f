//! Issuing and renewing certificates. No I/O and no clock.

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use time::{Duration, OffsetDateTime};
use x509_parser::certificate::X509Certificate;
use x509_parser::extensions::GeneralName;
use x509_parser::pem::Pem;

const CA_LIFE: Duration = Duration::days(3650);
const LEAF_LIFE: Duration = Duration::days(365);
/// For an API server whose clock is behind ours.
const BACKDATE: Duration = Duration::hours(1);

/// The content of the Secret, as PEM.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Bundle {
    /// The CA that signs, followed by its predecessor, which a peer's certificate may still come from.
    pub trusted: String,
    pub ca_key: String,
    pub certificate: String,
    pub key: String,
}

impl Bundle {
    /// A bundle to replace this one, or `None` while it is sound and has a third of its life left.
    pub fn renewed(&self, dns_name: &str, now: OffsetDateTime) -> Result<Option<Self>, rcgen::Error> {
        let has_ca = is_sound(&self.trusted, &self.ca_key, now, |ca| ca.is_ca());
        let is_for_us = |leaf: &X509Certificate<'_>| {
            let names = leaf.subject_alternative_name().ok().flatten();
            names.is_some_and(|names| names.value.general_names.contains(&GeneralName::DNSName(dns_name)))
        };
        if has_ca && is_sound(&self.certificate, &self.key, now, is_for_us) {
            return Ok(None);
        }
        let (trusted, ca_key) = if has_ca { (self.trusted.clone(), self.ca_key.clone()) } else { self.next_ca(now)? };

        let mut params = params(dns_name, now, LEAF_LIFE);
        params.subject_alt_names = vec![rcgen::SanType::DnsName(dns_name.try_into()?)];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let issuer = Issuer::from_ca_cert_pem(first_block(&trusted).unwrap_or_default(), KeyPair::from_pem(&ca_key)?)?;
        let key = KeyPair::generate()?;
        let certificate = params.signed_by(&key, &issuer)?.pem();
        Ok(Some(Self { trusted, ca_key, certificate, key: key.serialize_pem() }))
    }

    fn next_ca(&self, now: OffsetDateTime) -> Result<(String, String), rcgen::Error> {
        let mut params = params(&format!("redisop CA {}", now.unix_timestamp()), now, CA_LIFE);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let key = KeyPair::generate()?;
        let predecessor = first_block(&self.trusted).filter(|pem| inspect(pem, |_| true)).unwrap_or_default();
        Ok((params.self_signed(&key)?.pem() + predecessor, key.serialize_pem()))
    }
}

fn params(common_name: &str, now: OffsetDateTime, life: Duration) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    (params.not_before, params.not_after) = (now - BACKDATE, now + life);
    params
}

fn first_block(pem: &str) -> Option<&str> {
    pem.split_inclusive("-----END CERTIFICATE-----\n").next()
}

fn inspect(pem: &str, check: impl FnOnce(&X509Certificate<'_>) -> bool) -> bool {
    let first = Pem::iter_from_buffer(pem.as_bytes()).next().and_then(Result::ok);
    first.is_some_and(|pem| pem.parse_x509().is_ok_and(|certificate| check(&certificate)))
}

fn is_sound(
    certificate: &str,
    key: &str,
    now: OffsetDateTime,
    check: impl FnOnce(&X509Certificate<'_>) -> bool,
) -> bool {
    inspect(certificate, |certificate| {
        let (start, end) =
            (certificate.validity().not_before.to_datetime(), certificate.validity().not_after.to_datetime());
        let public_key: &[u8] = &certificate.public_key().subject_public_key.data;
        let has_key = KeyPair::from_pem(key).is_ok_and(|key| key.public_key_raw() == public_key);
        has_key && start <= now && now < end - (end - start) / 3 && check(certificate)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const NAME: &str = "hook.system.svc";

    fn renewed(bundle: &Bundle, name: &str, after_days: i64) -> Option<Bundle> {
        bundle.renewed(name, OffsetDateTime::UNIX_EPOCH + Duration::days(20_000 + after_days)).unwrap()
    }

    #[test]
    fn the_leaf_is_renewed_under_the_same_ca_when_old_misnamed_or_damaged() {
        let first = renewed(&Bundle::default(), NAME, 0).unwrap();
        assert!(renewed(&first, NAME, 200).is_none());
        let damaged = Bundle { key: first.ca_key.clone(), ..first.clone() };
        for next in [renewed(&first, NAME, 250), renewed(&first, "other.svc", 0), renewed(&damaged, NAME, 0)] {
            let next = next.unwrap();
            assert!(next.trusted == first.trusted && next.certificate != first.certificate);
        }
    }

    #[test]
    fn a_new_ca_is_trusted_together_with_its_predecessor_only() {
        let first = renewed(&Bundle::default(), NAME, 0).unwrap();
        let second = renewed(&first, NAME, 2500).unwrap();
        assert!(second.ca_key != first.ca_key && second.trusted.ends_with(&first.trusted));
        assert!(renewed(&second, NAME, 2501).is_none());
        let third = renewed(&second, NAME, 5000).unwrap();
        assert_eq!(third.trusted.matches("BEGIN CERTIFICATE").count(), 2);
        assert!(!third.trusted.contains(&first.trusted));
    }
}
