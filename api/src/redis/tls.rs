//! Validates `spec.tls`.

use std::net::IpAddr;
use std::time::Duration;

use redisop_protocol::names::is_object_name;

use super::TlsSpec;
use super::users::{check_secret_name, overlap};
use crate::findings::Findings;
use crate::spelling::quoted;

const MOST_NAMES: usize = 32;

/// The validated `spec.tls` of an instance that has TLS on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tls {
    /// The user's Secret. `None` if the certificate comes from the operator's own CA.
    pub secret: Option<String>,
    pub extra_names: Vec<String>,
    pub overlap: Duration,
}

/// Validates `spec.tls`, and returns `None` if TLS is off.
pub fn resolve(spec: &TlsSpec, findings: &mut Findings) -> Option<Tls> {
    const NAMES: &str = "spec.tls.extraNames";
    let given = spec.extra_names.as_deref().unwrap_or_default();
    let extra_names: Vec<String> = given.iter().take(MOST_NAMES).map(|name| name.trim().to_ascii_lowercase()).collect();
    if given.len() > MOST_NAMES {
        findings.refuse(NAMES, format!("there are {} names; list at most {MOST_NAMES}", given.len()));
    }
    for (index, name) in extra_names.iter().enumerate() {
        if name.parse::<IpAddr>().is_err() && !is_object_name(name.strip_prefix("*.").unwrap_or(name)) {
            let message = format!("{} is no DNS name or IP address; write it like redis.example.com", quoted(name));
            findings.refuse_once(&format!("{NAMES}[{index}]"), message);
        }
    }
    if let Some(secret) = &spec.secret_name {
        check_secret_name("spec.tls", secret, findings);
        if !given.is_empty() {
            findings
                .refuse(NAMES, "the certificate in your Secret has its own names; add them there, and remove these");
        }
    }
    let overlap = overlap("spec.tls", spec.rotation_overlap.as_ref(), findings);
    let is_on = spec.enabled.unwrap_or(spec.secret_name.is_some());
    if !is_on && (spec.secret_name.is_some() || !given.is_empty()) {
        findings.warn("spec.tls", "TLS is off, so these settings have no effect; set enabled: true, or remove them");
    }
    is_on.then(|| Tls { secret: spec.secret_name.clone(), extra_names, overlap })
}
