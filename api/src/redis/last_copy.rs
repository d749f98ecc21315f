//! Edits that would drop the last copy of the data. Each needs `spec.acceptDataLoss`.

use redisop_protocol::names::Component;
use serde_json::Value;

use super::{Instance, request};
use crate::findings::Findings;
use crate::operation::RestartMode;

const CONSENT: &str = "set spec.acceptDataLoss: true";

/// Returns the reason to refuse stopping all data pods at once, or `None` if that is allowed.
pub fn full_stop_refusal(instance: &Instance) -> Option<String> {
    let cause = match () {
        () if instance.is_durable() || instance.accepts_data_loss => return None,
        () if instance.storage.is_some() => "with appendonly and save both off",
        () => "without storage",
    };
    Some(format!("{cause}, stopping every pod discards the data; to allow that, {CONSENT}"))
}

/// Returns the reason to refuse replacing data pods even one at a time, or `None` if that is allowed.
pub fn replacement_refusal(instance: &Instance) -> Option<String> {
    (instance.data.count == 1 && full_stop_refusal(instance).is_some()).then(|| {
        let fix = format!("raise {} first, or {CONSENT}", instance.replicas_field());
        format!("the one data pod holds the only copy of the data, and does not save it; {fix}")
    })
}

/// Refuses a restart request or an edit, new in `object` since `stored`, that would drop the last copy of the data.
pub fn check_edit(object: &Value, after: &Instance, stored: &Value, before: &Instance, findings: &mut Findings) {
    let mode = request::asked_in(object).filter(|mode| request::asked_in(stored) != Some(*mode));
    let refusal = match mode {
        Some(RestartMode::FullCluster) => full_stop_refusal(after),
        Some(RestartMode::Rolling) => replacement_refusal(after),
        None => None,
    };
    if let Some(refusal) = refusal {
        findings.refuse(request::field(), refusal);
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
