//! Edits that a running instance cannot take.

use super::{Instance, config};
use crate::findings::Findings;

pub fn check_change(before: &Instance, after: &Instance, findings: &mut Findings) {
    const MOVE: &str = "undo the edit, or create another Redis and move the data";
    match (&before.storage, &after.storage) {
        (Some(before), Some(after)) => {
            if before.size != after.size {
                findings.refuse("spec.storage.size", format!("the size of the claims cannot be changed; {MOVE}"));
            }
            if before.class != after.class {
                findings.refuse("spec.storage.storageClassName", format!("a claim cannot change its class; {MOVE}"));
            }
        }
        (None, None) => {}
        _ => findings.refuse("spec.storage.size", format!("storage cannot be added or removed; {MOVE}")),
    }
    // A server that starts with the other kind of file does not read the one that holds the data.
    if before.storage.is_some()
        && after.storage.is_some()
        && config::is_append_only(&before.config) != config::is_append_only(&after.config)
    {
        findings.refuse("spec.config.appendonly", format!("a restart would pass over the stored data; {MOVE}"));
    }
    let name = &before.sentinels.tuning.master_name;
    if *name != after.sentinels.tuning.master_name {
        findings
            .refuse("spec.sentinel.masterName", format!("clients and running Sentinels use {name:?}; keep that name"));
    }
}
