//! The rules for an `NFSServer`'s exports.

use std::collections::BTreeSet;

use redisop_protocol::names::{is_dns_label, is_object_name};
use serde_json::Value;

use super::{AccessSpec, ExportSpec, clients};
use crate::findings::Findings;
use crate::spelling::{Choices, folded, quoted};

pub const MOST_EXPORTS: usize = 100;
pub const ACCESS_MODE: &str = "ReadWrite";
pub const SQUASH: &str = "root";
pub(super) const ACCESS_MODES: Choices =
    Choices(&[("ReadWrite", &["rw", "r/w", "read/write"]), ("ReadOnly", &["ro", "r/o"]), ("None", &[])]);
const CLAIM_MODES: [&str; 8] =
    ["readwritemany", "readwriteonce", "readwriteoncepod", "readonlymany", "rwx", "rwo", "rwop", "rox"];
pub(super) const SQUASHES: Choices = Choices(&[
    ("none", &["norootsquash", "noidsquash"]),
    ("rootid", &["rootidsquash"]),
    ("root", &["rootsquash"]),
    ("all", &["allsquash", "allanonymous"]),
]);

/// Rewrites `accessMode` and `squash` in their canonical spelling, in an export's `server` and its client groups.
pub fn normalise_access(server: Option<&mut Value>) {
    let normalise = |place: &mut Value| {
        ACCESS_MODES.normalise(place.get_mut("accessMode"));
        SQUASHES.normalise(place.get_mut("squash"));
    };
    let Some(server) = server else { return };
    normalise(server);
    server.get_mut("allowedClients").and_then(Value::as_array_mut).into_iter().flatten().for_each(normalise);
}

pub(super) fn check_exports(exports: &[ExportSpec], findings: &mut Findings) {
    if exports.is_empty() {
        return findings.refuse_once("spec.exports", "there is nothing to serve; add an export with a name and a PVC");
    }
    if exports.len() > MOST_EXPORTS {
        let message = format!("there are more than {MOST_EXPORTS}; spread them over more servers");
        return findings.refuse("spec.exports", message);
    }
    let (mut names, mut claims) = (BTreeSet::new(), BTreeSet::new());
    for (index, export) in exports.iter().enumerate() {
        let field = format!("spec.exports[{index}]");
        let claim = export.persistent_volume_claim.as_ref();
        let (name_field, claim_field) = (format!("{field}.name"), format!("{field}.persistentVolumeClaim.claimName"));
        match Some(export.name.as_str()).filter(|name| is_dns_label(name)) {
            None => findings.refuse_once(
                &name_field,
                "this is missing or not valid; use up to 63 lower-case letters, digits and '-'",
            ),
            Some(name) if !names.insert(name) => {
                findings.refuse(name_field, format!("another export is named {name}; rename one"))
            }
            Some(_) => {}
        }
        match claim.and_then(|claim| claim.claim_name.as_deref()).filter(|name| is_object_name(name)) {
            None => findings.refuse_once(&claim_field, "this is missing or not valid; name a PVC in the same namespace"),
            Some(name) if !claims.insert(name) => findings.refuse(
                claim_field,
                format!("another export serves {name} at the same path; keep one, and tell its clients apart with allowedClients"),
            ),
            Some(_) => {}
        }
        if claim.is_some_and(|claim| claim.read_only == Some(true)) {
            findings.warn(
                &format!("{field}.persistentVolumeClaim.readOnly"),
                "this has no effect; set server.accessMode to ReadOnly",
            );
        }
        if let Some(server) = &export.server {
            check_access(&format!("{field}.server"), server, findings);
        }
    }
}

/// Validates an export's `server` section, and warns if clients outside `allowedClients` still have access.
pub fn check_access(field: &str, server: &AccessSpec, findings: &mut Findings) {
    check_values(field, server.access_mode.as_deref(), server.squash.as_deref(), findings);
    let groups = server.allowed_clients.as_deref().unwrap_or_default();
    let mut names = BTreeSet::new();
    for (index, group) in groups.iter().enumerate() {
        let field = format!("{field}.allowedClients[{index}]");
        check_values(&field, group.access_mode.as_deref(), group.squash.as_deref(), findings);
        if let Some(name) = group.name.as_deref().filter(|name| !names.insert(*name)) {
            findings.refuse(format!("{field}.name"), format!("another group is named {}; rename one", quoted(name)));
        }
        if group.clients.as_ref().is_none_or(Vec::is_empty) {
            findings.refuse_once(&format!("{field}.clients"), "the group has no clients; list some, or remove it");
        }
        for (index, entry) in group.clients.iter().flatten().enumerate() {
            if let Err(flaw) = clients::check(entry) {
                findings.refuse_once(&format!("{field}.clients[{index}]"), flaw);
            }
        }
    }
    let has_everyone =
        groups.iter().flat_map(|group| group.clients.iter().flatten()).any(|entry| clients::is_everyone(entry));
    let mode = server.access_mode.as_deref().map_or(Some(ACCESS_MODE), |mode| ACCESS_MODES.read(mode));
    if let Some(mode) = mode.filter(|mode| *mode != "None" && !groups.is_empty() && !has_everyone) {
        findings.warn(
            &format!("{field}.allowedClients"),
            format_args!(
                "the export is open to all other clients too, as {mode}; set its accessMode to None to shut them out"
            ),
        );
    }
}

fn check_values(field: &str, access_mode: Option<&str>, squash: Option<&str>, findings: &mut Findings) {
    if let Some(mode) = access_mode
        && let Err(message) = ACCESS_MODES.check(mode)
    {
        let is_a_claims = CLAIM_MODES.contains(&&*folded(mode));
        let hint = if is_a_claims { " (this mode belongs on a PersistentVolumeClaim, not on an export)" } else { "" };
        findings.refuse(format!("{field}.accessMode"), message + hint);
    }
    if let Some(squash) = squash {
        findings.check(&format!("{field}.squash"), SQUASHES.check(squash));
    }
}
