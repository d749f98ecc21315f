//! Validates `spec.peerSite`.

use std::net::IpAddr;

use redisop_protocol::endpoint::Endpoint;
use redisop_protocol::names::is_object_name;
use redisop_protocol::site::{SiteRole, term_of};

use super::service::NODE_PORT;
use super::users::check_secret_name;
use super::{RedisSpec, Service};
use crate::findings::Findings;
use crate::spelling::{Choices, quoted};

const FIELD: &str = "spec.peerSite";
const STARTS_AS: &str = "spec.peerSite.startsAs";
const ADDRESS: &str = "spec.peerSite.address";
pub(super) const SERVICE: &str = "spec.peerSite.service";
const PRIMARY: &str = "Primary";
const ROLES: Choices = Choices(&[(PRIMARY, &[]), ("Standby", &[])]);

/// The validated `spec.peerSite`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PeerSite {
    pub starts_as: SiteRole,
    pub address: Option<Endpoint>,
    pub secret: String,
}

impl PeerSite {
    /// Validates `spec.peerSite`, if the spec has it.
    pub(super) fn resolve(spec: &RedisSpec, findings: &mut Findings) -> Option<Self> {
        let given = spec.peer_site.as_ref()?;
        let role = given
            .starts_as
            .as_ref()
            .ok_or("this is missing; use Primary at one site, and Standby at the other".to_owned());
        // A faulty role counts as that of a standby, which elects no master.
        let is_primary = findings.check(STARTS_AS, role.and_then(|role| ROLES.check(role))) == Some(PRIMARY);
        match &given.secret_name {
            Some(secret) => check_secret_name(FIELD, secret, findings),
            None => findings.refuse(
                format!("{FIELD}.secretName"),
                "this is missing; name the Secret with the key that both sites have",
            ),
        }
        if !is_primary && !findings.has_fault(STARTS_AS) {
            if given.address.is_none() {
                findings.refuse(ADDRESS, "a standby needs this; give the primary's status.site.address");
            }
            for (field, _) in
                [("spec.restoreFrom", spec.restore_from.is_some()), ("spec.replicaOf", spec.replica_of.is_some())]
                    .iter()
                    .filter(|(_, is_set)| *is_set)
            {
                findings.refuse(*field, "a standby gets its data from the other site; remove this");
            }
        }
        if spec.replicas == Some(2) {
            let message = "the other site follows a replica, and gets no writes while the only one is down; use 3";
            findings.warn("spec.replicas", message);
        }
        Some(Self {
            starts_as: if is_primary { SiteRole::Primary } else { SiteRole::Standby },
            address: given.address.as_ref().and_then(|text| findings.check(ADDRESS, endpoint(text))),
            secret: given.secret_name.clone().unwrap_or_default(),
        })
    }

    /// Validates the Service of `spec.peerSite`, if the spec has that.
    pub(super) fn service(spec: &RedisSpec, findings: &mut Findings) -> Option<Service> {
        Some(Service::resolve(
            SERVICE,
            &spec.peer_site.as_ref()?.service.clone().unwrap_or_default(),
            NODE_PORT,
            findings,
        ))
    }

    /// Refuses the edits of `startsAs` that would change a site's role. Only a switchover or a promotion may.
    pub(super) fn check_change(
        before: Option<SiteRole>,
        after: Option<SiteRole>,
        epoch: Option<i64>,
        findings: &mut Findings,
    ) {
        let term = epoch.map(|epoch| term_of(epoch.unsigned_abs()));
        match (before, after) {
            (Some(before), Some(after)) if term.is_some() && before != after => {
                let message =
                    "this only says how the site began; undo the edit, and use kubectl redisop switchover or promote";
                findings.refuse(STARTS_AS, message);
            }
            (None, Some(after)) if term.is_some_and(|term| after.in_term(term) == SiteRole::Standby) => {
                let other = after.in_term(1);
                findings
                    .refuse(STARTS_AS, format!("the other site's data would replace this one's; use {other:?} here"));
            }
            (Some(before), None) if term.is_some_and(|term| before.in_term(term) == SiteRole::Standby) => {
                let message = "this standby would become a second master; delete the Redis, or promote it first with kubectl redisop promote";
                findings.refuse(FIELD, message);
            }
            _ => {}
        }
    }
}

fn endpoint(text: &str) -> Result<Endpoint, String> {
    let lower = text.trim().to_ascii_lowercase();
    let (host, port) = lower.rsplit_once(':').unwrap_or_default();
    let bracketed = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
    let ip = bracketed.or(Some(host).filter(|host| !host.contains(':'))).and_then(|host| host.parse::<IpAddr>().ok());
    match port.parse() {
        _ if host == "localhost" || ip.is_some_and(|ip| ip.is_loopback() || ip.is_unspecified()) => {
            Err("each pod would reach itself there; give the other site's status.site.address".to_owned())
        }
        Ok(port @ 1..) if ip.is_some() || is_object_name(host.trim_end_matches('.')) => {
            Ok(Endpoint { host: ip.map_or(host.to_owned(), |ip| ip.to_string()), port })
        }
        _ => Err(format!(
            "{} is no HOST:PORT; write it like orders.west.example.com:6382 or [fd00::7]:30382",
            quoted(text)
        )),
    }
}
