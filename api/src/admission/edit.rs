//! Refuses the edits of a `Redis` or `RedisCluster` that would lose data, and checks the restart annotation. The edits
//! that the controller refuses too are in `redis/change.rs`.

use std::collections::BTreeMap;

use redisop_protocol::names::Component;
use serde_json::Value;

use crate::findings::Findings;
use crate::operation::RestartMode;
use crate::redis::arrival::{RESTORE, SOURCE, has_had_a_master};
use crate::redis::{ArrivalPhase, Instance, RESTART_ANNOTATION, RedisStatus, full_stop_refusal, replacement_refusal};

/// Refuses a restart request or an edit, new in `object` since `stored`, that would drop the last copy of the data.
pub fn check_last_copy(object: &Value, after: &Instance, stored: &Value, before: &Instance, findings: &mut Findings) {
    let mode = restart_mode(object).filter(|mode| restart_mode(stored) != Some(*mode));
    let refusal = match mode {
        Some(RestartMode::FullCluster) => full_stop_refusal(after),
        Some(RestartMode::Rolling) => replacement_refusal(after),
        None => None,
    };
    if let Some(refusal) = refusal {
        findings.refuse(restart_field(), refusal);
    }

    // There is no data until a server has been the master, and users must be able to fix a failed first start.
    let has_data = stored["status"]["ledVersion"].is_string() && before.data.count > 0;
    let Some(refusal) = replacement_refusal(after).filter(|_| has_data) else { return };
    let (old, new) = (before.pod_inputs(Component::Redis), after.pod_inputs(Component::Redis));
    let changed = new.iter().filter(|(field, value)| old.get(*field) != Some(*value)).map(|(field, _)| *field);
    let is_restarted = after.restarted_at.is_some() && after.restarted_at != before.restarted_at;
    for field in changed.chain(is_restarted.then_some("restartedAt")) {
        findings.refuse_once(&format!("spec.{field}"), format!("this needs a restart, but {refusal}"));
    }
}

/// Refuses a restore or a migration into an instance that has data, and abandoning a migration's source.
pub fn check_arrival(object: &Value, instance: &Instance, stored: &Value, findings: &mut Findings) {
    let RedisStatus { common: status, epoch, .. } =
        serde_json::from_value(stored["status"].clone()).unwrap_or_default();
    let phase = status.arrival.as_ref().map(|arrival| arrival.phase);
    let is_over =
        has_had_a_master(&status, epoch) || matches!(phase, Some(ArrivalPhase::Loading | ArrivalPhase::Restored));
    let values = |key: &str| (&stored["spec"][key], &object["spec"][key]);
    let (before, after) = values("restoreFrom");
    if is_over && !after.is_null() && (before.is_null() || before["url"] != after["url"]) {
        findings.refuse(RESTORE, "it has data, and nothing is restored over data; restore into a new resource");
    }
    match values("replicaOf") {
        (Value::Null, Value::Object(_)) if is_over => {
            findings.refuse(SOURCE, "it has data, which the source's would replace; follow with a new resource");
        }
        (Value::Object(_), Value::Null) if !is_over && !instance.accepts_data_loss => findings.refuse(
            SOURCE,
            "the source would go on taking writes that never arrive; set cutOver: true, or if it is gone, spec.acceptDataLoss",
        ),
        (Value::Object(_), Value::Null) if phase == Some(ArrivalPhase::CuttingOver) => {
            findings.warn(SOURCE, "the source may be closed, and stays so; to open it, set cutOver to false first");
        }
        _ => {}
    }
}

/// Refuses a scale-in that the data would not fit. `fewest` is `status.fewestShards` of the stored object.
pub fn check_scale_in(fewest: &Value, before: &Instance, after: &Instance, findings: &mut Findings) {
    if let Some((before, after)) = before.sharding.as_ref().zip(after.sharding.as_ref())
        && after.shards < before.shards
        && let Some(refusal) = fewest.as_u64().and_then(|fewest| after.scale_in_refusal(fewest.try_into().ok()?))
    {
        findings.refuse("spec.shards", refusal);
    }
}

/// Warns that clients are about to need TLS.
pub fn warn_of_tls(before: &Instance, after: &Instance, findings: &mut Findings) {
    if before.tls.is_none() && after.tls.is_some() && before.data.count > 0 {
        findings.warn("spec.tls", "new connections need TLS within seconds, and a rolling restart closes the others");
    }
}

/// Refuses the edits of Services that Kubernetes would refuse.
pub fn check_services(before: &Instance, after: &Instance, findings: &mut Findings) {
    let earlier = BTreeMap::from_iter(before.reach.services());
    for (field, service) in after.reach.services() {
        earlier.get(field).inspect(|earlier| earlier.check_change(field, service, findings));
    }
}

/// Refuses a restart annotation that names no mode.
pub fn check_restart_annotation(object: &Value, findings: &mut Findings) {
    if let Some(text) = restart_annotation(object) {
        findings.check(&restart_field(), text.parse::<RestartMode>());
    }
}

fn restart_field() -> String {
    format!("metadata.annotations.{RESTART_ANNOTATION}")
}

fn restart_annotation(object: &Value) -> Option<&str> {
    object["metadata"]["annotations"][RESTART_ANNOTATION].as_str()
}

fn restart_mode(object: &Value) -> Option<RestartMode> {
    restart_annotation(object)?.parse().ok()
}
