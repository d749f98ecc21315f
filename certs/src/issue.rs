//! Issuing and renewing certificates. No I/O and no clock.

use std::net::IpAddr;

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, SanType,
};
use time::{Duration, OffsetDateTime};
use x509_parser::certificate::X509Certificate;
use x509_parser::extensions::GeneralName;
use x509_parser::pem::Pem;

/// How long a new CA is valid.
pub const CA_LIFE: Duration = Duration::days(3650);
/// How long a new server certificate is valid.
pub const LEAF_LIFE: Duration = Duration::days(365);
/// How far in the past a new certificate's validity starts, in case the API server's clock is behind ours.
pub const BACKDATE: Duration = Duration::hours(1);

/// The content of a TLS Secret, as PEM: a CA and a certificate, each with its key.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Bundle {
    /// The CA certificates, from `ca.crt`.
    pub trusted: String,
    pub ca_key: String,
    pub certificate: String,
    pub key: String,
}

impl Bundle {
    /// Returns the keys and values to store in the Secret.
    pub fn entries(&self) -> [(&'static str, &str); 4] {
        [("ca.crt", &self.trusted), ("ca.key", &self.ca_key), ("tls.crt", &self.certificate), ("tls.key", &self.key)]
    }

    /// Builds a bundle from a Secret. `read` returns the value of a key.
    pub fn from_entries(read: impl Fn(&str) -> String) -> Self {
        Self { trusted: read("ca.crt"), ca_key: read("ca.key"), certificate: read("tls.crt"), key: read("tls.key") }
    }

    /// Returns a bundle to replace this one, or `None` while its CA and certificate are both valid and have over a
    /// third of their lifetime left. A CA that is still good is kept.
    pub fn renewed(&self, dns_name: &str, now: OffsetDateTime) -> Result<Option<Self>, rcgen::Error> {
        self.renewed_for(&[dns_name.to_owned()], now)
    }

    /// Like [`Self::renewed`], for a certificate with exactly these DNS names and IP addresses.
    pub fn renewed_for(&self, names: &[String], now: OffsetDateTime) -> Result<Option<Self>, rcgen::Error> {
        let names_wanted = CertificateParams::new(names)?.subject_alt_names;
        let is_right = |leaf: &X509Certificate<'_>| names_of(leaf) == names_wanted && self.has_whole_chain();
        let has_ca = is_sound(&self.trusted, &self.ca_key, now, |ca| ca.is_ca());
        if has_ca && is_sound(&self.certificate, &self.key, now, is_right) {
            return Ok(None);
        }
        let (trusted, ca_key) = if has_ca { (self.trusted.clone(), self.ca_key.clone()) } else { new_ca(now)? };

        let mut params = params("redisop", now, LEAF_LIFE);
        params.subject_alt_names = names_wanted;
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        params.use_authority_key_identifier_extension = true;
        let issuer = Issuer::from_ca_cert_pem(&trusted, KeyPair::from_pem(&ca_key)?)?;
        let key = KeyPair::generate()?;
        let certificate = params.signed_by(&key, &issuer)?.pem();
        Ok(Some(Self { trusted, ca_key, certificate, key: key.serialize_pem() }))
    }

    /// Returns true if the API server would accept the certificate for `dns_name`, once it trusts the CA.
    pub fn is_usable(&self, dns_name: &str, now: OffsetDateTime) -> bool {
        is_current(&self.trusted, now)
            && is_current(&self.certificate, now)
            && inspect(&self.certificate, |leaf| is_for(leaf, dns_name))
            && self.has_whole_chain()
    }

    /// Returns the validity period of the certificate or its CA, whichever expires first, in Unix seconds.
    pub fn validity(&self) -> Option<(i64, i64)> {
        let of = |pem: &String| {
            let first = Pem::iter_from_buffer(pem.as_bytes()).next()?.ok()?;
            let certificate = first.parse_x509().ok()?;
            Some((certificate.validity().not_before.timestamp(), certificate.validity().not_after.timestamp()))
        };
        let ca = certificates(&self.trusted).iter().filter_map(of).max_by_key(|(_, end)| *end);
        of(&self.certificate).into_iter().chain(ca).min_by_key(|(_, end)| *end)
    }

    /// Returns true if the certificate chains to a trusted one, through the intermediates that follow it.
    fn has_whole_chain(&self) -> bool {
        let is_signed = |pem: &str, by: &str| {
            inspect(pem, |own| inspect(by, |issuer| own.verify_signature(Some(issuer.public_key())).is_ok()))
        };
        let (chain, trusted) = (certificates(&self.certificate), certificates(&self.trusted));
        let anchored = chain.iter().position(|link| trusted.iter().any(|ca| ca == link || is_signed(link, ca)));
        anchored.is_some_and(|last| chain[..=last].windows(2).all(|pair| is_signed(&pair[0], &pair[1])))
    }
}

/// Splits PEM text into its certificates, with uniform line endings so that they can be compared.
pub fn certificates(pem: &str) -> Vec<String> {
    const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
    const END: &str = "-----END CERTIFICATE-----";
    let blocks = pem.split_inclusive(END).filter(|block| block.ends_with(END));
    blocks.filter_map(|block| Some(block[block.find(BEGIN)?..].replace('\r', "") + "\n")).collect()
}

/// Returns the self-issued certificates in the PEM text.
pub fn roots(pem: &str) -> String {
    certificates(pem).into_iter().filter(|each| inspect(each, |ca| ca.subject() == ca.issuer())).collect()
}

/// Returns true if the first certificate in the PEM text may be used as a client certificate.
pub fn suits_clients(pem: &str) -> bool {
    inspect(pem, |own| own.extended_key_usage().is_ok_and(|usage| usage.is_none_or(|usage| usage.value.client_auth)))
}

fn names_of(leaf: &X509Certificate<'_>) -> Vec<SanType> {
    let read = |name: &GeneralName<'_>| match *name {
        GeneralName::DNSName(name) => name.try_into().ok().map(SanType::DnsName),
        GeneralName::IPAddress(bytes) => {
            let ip = <[u8; 4]>::try_from(bytes).map(IpAddr::from).or(<[u8; 16]>::try_from(bytes).map(IpAddr::from));
            ip.ok().map(SanType::IpAddress)
        }
        _ => None,
    };
    leaf.subject_alternative_name()
        .ok()
        .flatten()
        .iter()
        .flat_map(|names| &names.value.general_names)
        .filter_map(read)
        .collect()
}

fn new_ca(now: OffsetDateTime) -> Result<(String, String), rcgen::Error> {
    let mut params = params(&format!("redisop CA {}", now.unix_timestamp()), now, CA_LIFE);
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let key = KeyPair::generate()?;
    Ok((params.self_signed(&key)?.pem(), key.serialize_pem()))
}

fn params(common_name: &str, now: OffsetDateTime, life: Duration) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    (params.not_before, params.not_after) = (now - BACKDATE, now + life);
    params
}

/// Returns true if the first certificate in the PEM text is valid at `now`.
pub fn is_current(pem: &str, now: OffsetDateTime) -> bool {
    inspect(pem, |certificate| certificate.validity().is_valid_at(now.into()))
}

fn is_for(leaf: &X509Certificate<'_>, dns_name: &str) -> bool {
    let names = leaf.subject_alternative_name().ok().flatten();
    names.is_some_and(|names| names.value.general_names.contains(&GeneralName::DNSName(dns_name)))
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
    fn an_old_or_expired_ca_is_replaced_together_with_its_leaf() {
        let first = renewed(&Bundle::default(), NAME, 0).unwrap();
        for days in [2500, 4000] {
            let second = renewed(&first, NAME, days).unwrap();
            assert!(second.trusted != first.trusted && second.certificate != first.certificate);
            assert!(renewed(&second, NAME, days + 1).is_none());
        }
    }

    #[test]
    fn a_leaf_from_another_ca_is_replaced() {
        let [ours, other] = [(); 2].map(|()| renewed(&Bundle::default(), NAME, 0).unwrap());
        let mixed = Bundle { certificate: other.certificate, key: other.key, ..ours };
        assert!(!mixed.is_usable(NAME, OffsetDateTime::UNIX_EPOCH + Duration::days(20_000)));
        assert!(renewed(&mixed, NAME, 0).is_some_and(|next| next.trusted == mixed.trusted));
    }
}
