//! How a new instance gets its data: by a restore (`spec.restoreFrom`) or a migration (`spec.replicaOf`). Either works
//! only once, before the instance has had a master of its own.

use std::net::IpAddr;

use kube::core::ObjectMeta;
use redisop_protocol::backup::Location;
use redisop_protocol::names::{REDIS_PORT, SENTINEL_PORT, is_object_name, is_plain_word};

use super::backup::resolve_location;
use super::{ArrivalPhase, CommonStatus, Password, RedisSpec, ReplicaOfSpec, RestoreSpec, users};
use crate::findings::Findings;

/// Set on a resource whose restore or cutover is complete. Unlike the status, it survives a backup of the namespace.
/// Its value is `NAME from ORIGIN`, so that a copy with another name or another origin does not count as done.
pub const ARRIVED_ANNOTATION: &str = "redisop.dev/arrived";
pub(crate) const RESTORE: &str = "spec.restoreFrom";
pub(crate) const SOURCE: &str = "spec.replicaOf";

/// The restore or migration that an instance's spec asks for, and its progress.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Arrival {
    pub restore: Option<Restore>,
    pub source: Option<Source>,
    /// The current phase, from the status. `None` if no restore or migration is pending.
    pub phase: Option<ArrivalPhase>,
    /// The value of [`ARRIVED_ANNOTATION`] for this spec. `None` unless the spec asks for a restore or a cutover.
    pub done_mark: Option<String>,
    /// True if the resource's [`ARRIVED_ANNOTATION`] equals `done_mark`.
    pub is_marked_done: bool,
}

/// Where the backup to restore comes from: an object store, or an upload by `kubectl redisop restore`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Restore {
    Store(Location),
    Upload,
}

/// The validated `spec.replicaOf`: the external master that a migration replicates from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    pub host: String,
    pub port: u16,
    /// Present if the host is a Sentinel.
    pub master_name: Option<String>,
    pub username: Option<String>,
    /// Never `Generated`.
    pub password: Password,
    pub sentinel_key: Option<String>,
    pub tls: bool,
    pub cuts_over: bool,
}

impl Arrival {
    pub(super) fn resolve(spec: &RedisSpec, has_tls: bool, findings: &mut Findings) -> Self {
        if spec.restore_from.is_some() && spec.replica_of.is_some() {
            findings.refuse(SOURCE, "the source's data would replace the backup's; remove this or spec.restoreFrom");
        }
        // The phase depends on whether a field is present, not on whether it is valid, so that a faulty one still keeps
        // the instance from starting empty.
        let phase = (spec.restore_from.as_ref().map(|_| ArrivalPhase::Fetching))
            .or(spec.replica_of.as_ref().map(|_| ArrivalPhase::Following));
        Self {
            restore: spec.restore_from.as_ref().and_then(|given| restore(given, findings)),
            source: spec.replica_of.as_ref().map(|given| source(given, has_tls, findings)),
            phase,
            done_mark: None,
            is_marked_done: false,
        }
    }

    fn origin(&self) -> Option<String> {
        match (&self.restore, &self.source) {
            (Some(Restore::Store(location)), _) => Some(location.url()),
            (Some(Restore::Upload), _) => Some("an upload".to_owned()),
            (None, Some(source)) if source.cuts_over => Some(format!("{}:{}", source.host, source.port)),
            (None, _) => None,
        }
    }

    /// Updates the phase from the resource's status and annotation. Drops a restore or migration that is complete, or
    /// that comes too late because the instance has already had a master.
    pub fn catch_up(&mut self, metadata: &ObjectMeta, status: &CommonStatus, epoch: Option<i64>) {
        use ArrivalPhase::{CutOver, CuttingOver, Fetching, Following, Loading, Restored};
        let name = metadata.name.as_deref().unwrap_or_default();
        self.done_mark = self.origin().map(|origin| format!("{name} from {origin}"));
        let annotation = metadata.annotations.as_ref().and_then(|annotations| annotations.get(ARRIVED_ANNOTATION));
        self.is_marked_done = annotation.is_some() && annotation == self.done_mark.as_ref();
        let has_cut_over = self.is_marked_done && self.source.is_some();
        let recorded = status.arrival.as_ref().map(|arrival| arrival.phase);
        self.phase = match (self.phase, recorded) {
            (Some(Fetching), Some(Fetching | Loading)) | (Some(Following), Some(CuttingOver)) => recorded,
            (_, Some(Restored | CutOver)) => None,
            (_, None) if has_cut_over => None,
            (first, _) => first.filter(|_| !has_had_a_master(status, epoch)),
        };
        if self.phase.is_none() {
            (self.restore, self.source) = (None, None);
        }
    }
}

pub(crate) fn has_had_a_master(status: &CommonStatus, epoch: Option<i64>) -> bool {
    epoch.is_some() || status.led_version.is_some() || status.is(super::AVAILABLE)
}

fn restore(spec: &RestoreSpec, findings: &mut Findings) -> Option<Restore> {
    let given = [&spec.url, &spec.endpoint, &spec.region, &spec.secret_name];
    if spec.upload != Some(true) {
        return resolve_location(RESTORE, given, findings).map(Restore::Store);
    }
    if given.iter().any(|field| field.is_some()) {
        findings.refuse(format!("{RESTORE}.upload"), "a store is named too; keep one or the other");
    }
    Some(Restore::Upload)
}

fn source(spec: &ReplicaOfSpec, has_tls: bool, findings: &mut Findings) -> Source {
    let field = |name: &str| format!("{SOURCE}.{name}");
    let host = spec.host.as_deref().unwrap_or_default().trim().to_lowercase();
    let ip = host.parse::<IpAddr>().ok();
    if host == "localhost" || ip.is_some_and(|ip| ip.is_loopback() || ip.is_unspecified()) {
        findings.refuse(field("host"), "each pod would reach itself there; give a name or address that pods can reach");
    } else if ip.is_none() && !is_object_name(host.trim_end_matches('.')) {
        findings.refuse_once(&field("host"), "this is no name or address; give only the host, and its port in port");
    }
    for (name, word) in
        [("masterName", &spec.master_name), ("username", &spec.username), ("sentinelKey", &spec.sentinel_key)]
    {
        if word.as_ref().is_some_and(|word| !is_plain_word(word)) {
            findings.refuse(field(name), "this is no plain name; use letters, digits, '-', '_' and '.'");
        }
    }
    for (name, given) in [("username", &spec.username), ("sentinelKey", &spec.sentinel_key)] {
        if given.is_some() && spec.secret_name.is_none() {
            findings.refuse(field(name), "there is no secretName for its password; add one");
        }
    }
    if spec.tls == Some(true) && !has_tls {
        findings
            .refuse(field("tls"), "only an instance with TLS can follow one; name a Secret with its CA in spec.tls");
    }
    if spec.tls == Some(false) && has_tls && spec.master_name.is_some() {
        findings
            .warn(&field("tls"), "the source's Sentinels will send their clients here, and those must speak TLS then");
    }
    let usual = if spec.master_name.is_some() { SENTINEL_PORT } else { REDIS_PORT };
    let port = findings.count(&field("port"), spec.port, usual.into(), 1..=u16::MAX.into());
    Source {
        host,
        port: port.try_into().unwrap_or(usual),
        master_name: spec.master_name.clone(),
        username: spec.username.clone(),
        password: match users::source(SOURCE, spec.secret_name.as_ref(), spec.key.as_ref(), findings) {
            Password::Generated => Password::None,
            named => named,
        },
        sentinel_key: spec.sentinel_key.clone(),
        tls: spec.tls.unwrap_or(has_tls),
        cuts_over: spec.cut_over == Some(true),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::ArrivalPhase::*;
    use super::*;
    use crate::redis::RedisStatus;

    #[test]
    fn data_arrives_once_and_never_after_a_master_has_led() {
        let (restore, follow) = (json!({"restoreFrom": {"url": "s3://a/b"}}), json!({"replicaOf": {"host": "old"}}));
        for (spec, status, phase) in [
            (&restore, json!({}), Some(Fetching)),
            (&json!({"restoreFrom": {"url": "faulty"}}), json!({}), Some(Fetching)),
            (&restore, json!({"epoch": 1}), None),
            (&restore, json!({"epoch": 1, "arrival": {"phase": "Fetching"}}), Some(Fetching)),
            (&restore, json!({"epoch": 1, "arrival": {"phase": "Loading"}}), Some(Loading)),
            (&restore, json!({"arrival": {"phase": "Restored"}}), None),
            (&follow, json!({"arrival": {"phase": "Following"}}), Some(Following)),
            (&follow, json!({"epoch": 1, "arrival": {"phase": "Following"}}), None),
            (&follow, json!({"epoch": 1, "arrival": {"phase": "CuttingOver"}}), Some(CuttingOver)),
            (&follow, json!({"arrival": {"phase": "CutOver"}}), None),
            (&json!({}), json!({"arrival": {"phase": "Fetching"}}), None),
        ] {
            let mut arrival =
                Arrival::resolve(&serde_json::from_value(spec.clone()).unwrap(), false, &mut Findings::default());
            let RedisStatus { common, epoch, .. } = serde_json::from_value(status.clone()).unwrap();
            arrival.catch_up(&ObjectMeta::default(), &common, epoch);
            assert_eq!(arrival.phase, phase, "{spec} {status}");
            assert!(phase.is_some() || (arrival.restore.is_none() && arrival.source.is_none()));
        }
    }
}
