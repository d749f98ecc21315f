//! Signatures by which the pods of an instance tell each other from whatever else answers at their addresses.
//!
//! A report is signed together with the asker's random challenge and the pod's own address, so it can be neither
//! replayed later nor relayed from another address.

use std::net::IpAddr;

use ring::hmac;

use crate::gateway::Presence;
use crate::lease::Renewal;
use crate::names::InstanceName;
use crate::report::{self, Answer, Unreachable};

/// The request header with the asker's challenge.
pub const CHALLENGE_HEADER: &str = "redisop-challenge";
/// The response header with the signature of the report.
pub const SIGNATURE_HEADER: &str = "redisop-signature";
/// The request header with a master's signed [`Renewal`].
pub const RENEWAL_HEADER: &str = "redisop-renewal";
/// The request header with a gateway's signed [`Presence`].
pub const PRESENCE_HEADER: &str = "redisop-gateway";
/// The request header with the controller's signed list of the addresses of the data pods and Sentinels.
pub const PEERS_HEADER: &str = "redisop-peers";

/// The key that all pods of an instance and the controller share. During a rotation it has two parts: it signs with the
/// first, and accepts the signatures of both.
#[derive(Clone)]
pub struct ReportKey(Vec<hmac::Key>);

impl ReportKey {
    /// Returns the text of the key that belongs to the operator's password. The proxies' pods get only this.
    pub fn derive(operator_password: &[u8]) -> String {
        hex::encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, operator_password), b"redisop report key"))
    }

    /// Makes the key from the texts that [`Self::derive`] returns, with a space between them.
    pub fn new(text: &str) -> Self {
        Self(text.split(' ').map(|part| hmac::Key::new(hmac::HMAC_SHA256, part.as_bytes())).collect())
    }

    /// Signs the report of the pod at `ip` for one request.
    pub fn sign_report(&self, challenge: &str, ip: IpAddr, body: &[u8]) -> String {
        self.sign(&report_message(challenge, ip, body))
    }

    /// Returns the value of [`RENEWAL_HEADER`].
    pub fn sign_renewal(&self, renewal: Renewal) -> String {
        self.sign_header("renewal", &format!("{},{}", renewal.epoch, renewal.duration.as_millis()))
    }

    /// Reads the value of [`RENEWAL_HEADER`], if it was signed with this key.
    pub fn read_renewal(&self, header: &str) -> Option<Renewal> {
        let (epoch, millis) = self.read_header("renewal", header)?.split_once(',')?;
        Some(Renewal { epoch: epoch.parse().ok()?, duration: std::time::Duration::from_millis(millis.parse().ok()?) })
    }

    /// Returns the value of [`PRESENCE_HEADER`].
    pub fn sign_presence(&self, presence: Presence) -> String {
        self.sign_header("presence", &serde_json::json!(presence).to_string())
    }

    /// Reads the value of [`PRESENCE_HEADER`], if it was signed with this key.
    pub fn read_presence(&self, header: &str) -> Option<Presence> {
        serde_json::from_str(self.read_header("presence", header)?).ok()
    }

    /// Returns the value of [`PEERS_HEADER`].
    pub fn sign_peers(&self, peers: &[IpAddr]) -> String {
        self.sign_header("peers", &Vec::from_iter(peers.iter().map(IpAddr::to_string)).join(","))
    }

    /// Reads the value of [`PEERS_HEADER`], if it was signed with this key.
    pub fn read_peers(&self, header: &str) -> Option<Vec<IpAddr>> {
        self.read_header("peers", header)?.split(',').map(|address| address.parse().ok()).collect()
    }

    fn sign_header(&self, purpose: &str, text: &str) -> String {
        format!("{text} {}", self.sign(format!("{purpose}\n{text}").as_bytes()))
    }

    fn read_header<'a>(&self, purpose: &str, header: &'a str) -> Option<&'a str> {
        let (text, signature) = header.split_once(' ')?;
        self.has_signed(format!("{purpose}\n{text}").as_bytes(), signature).then_some(text)
    }

    fn sign(&self, message: &[u8]) -> String {
        hex::encode(hmac::sign(&self.0[0], message))
    }

    fn has_signed(&self, message: &[u8], signature: &str) -> bool {
        hex::decode(signature)
            .is_ok_and(|signature| self.0.iter().any(|key| hmac::verify(key, message, &signature).is_ok()))
    }
}

/// A header cannot contain a line break, so a challenge cannot pose as the address or the body.
fn report_message(challenge: &str, ip: IpAddr, body: &[u8]) -> Vec<u8> {
    [format!("report\n{challenge}\n{ip}\n").as_bytes(), body].concat()
}

/// Decides which reports count as those of an instance.
#[derive(Clone)]
pub struct Verifier {
    pub instance: InstanceName,
    /// Without it, signatures are not checked.
    pub key: Option<ReportKey>,
    /// False while the instance has pods whose agents do not sign yet.
    pub requires_signature: bool,
}

impl Verifier {
    /// Returns a verifier that goes by the instance's name alone.
    pub fn by_name(instance: &InstanceName) -> Self {
        Self { instance: instance.clone(), key: None, requires_signature: false }
    }

    /// Decodes the body that the address `ip` has sent in answer to this challenge.
    pub fn verify(&self, challenge: &str, ip: IpAddr, body: &[u8], signature: Option<&str>) -> Answer {
        let report = report::decode(body, &self.instance)?;
        let is_accepted = match (&self.key, signature) {
            (Some(key), Some(signature)) => key.has_signed(&report_message(challenge, ip, body), signature),
            (Some(_), None) => !self.requires_signature,
            (None, _) => true,
        };
        if is_accepted { Ok(report) } else { Err(Unreachable::Unsigned) }
    }
}
