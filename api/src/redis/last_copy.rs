//! The restarts that would drop the last copy of the data. Each needs `spec.acceptDataLoss`.

use super::Instance;

const CONSENT: &str = "set spec.acceptDataLoss: true";

/// Returns the reason to refuse stopping all data pods at once, or `None` if that is allowed.
pub fn full_stop_refusal(instance: &Instance) -> Option<String> {
    let cause = if instance.is_durable() || instance.accepts_data_loss {
        return None;
    } else if instance.storage.is_some() {
        "with appendonly and save both off"
    } else {
        "without storage"
    };
    Some(format!("{cause}, stopping every pod discards the data; to allow that, {CONSENT}"))
}

/// Returns the reason to refuse replacing data pods even one at a time, or `None` if that is allowed.
pub fn replacement_refusal(instance: &Instance) -> Option<String> {
    instance.has_only_unsaved_copy().then(|| {
        let fix = format!("raise {} first, or {CONSENT}", instance.replicas_field());
        format!("the one data pod holds the only copy of the data, and does not save it; {fix}")
    })
}
