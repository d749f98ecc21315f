//! Warnings for specs that are legal, and probably not what their author wants.

use std::cell::LazyCell;

use redisop_protocol::names::Component;
use serde_json::Value;

use crate::defaults::{self, Path};
use crate::findings::Findings;
use crate::redis::{Instance, Password, built_in};

/// Records a warning for each risky setting, such as no storage, no password or too few Sentinels.
pub fn warn(object: &Value, instance: &Instance, findings: &mut Findings) {
    if instance.storage.is_none() && !findings.has_fault("spec.storage") {
        match instance.data.count {
            0 => findings.warn(instance.stop_field(), "without storage, stopping every pod discards the data"),
            _ => findings.warn(
                "spec.storage",
                "there is no storage, so the data is lost if all data pods stop at the same time; set a size to keep it",
            ),
        }
    }
    if instance.password == Password::None {
        findings
            .warn("spec.auth.enabled", "there is no password, so whoever reaches the pods can read and erase the data");
    }
    if instance.data.count > 1
        && instance.data.pdb.is_some_and(|pdb| pdb.lets_go(instance.data.count) == instance.data.count)
    {
        findings.warn(
            "spec.pdb",
            "a drain may evict a master together with all its replicas; allow fewer, such as maxUnavailable: 1",
        );
    }
    if let Some(sharding) = &instance.sharding {
        return sharding.warn(findings);
    }
    match instance.sentinels.pods.count {
        count @ (1 | 2) if instance.data.count > 1 => findings.warn(
            "spec.sentinel.replicas",
            format_args!("{count} is too few to fail over once a Sentinel is lost; use an odd number of 3 or more"),
        ),
        count @ 2.. if count % 2 == 0 => findings.warn(
            "spec.sentinel.replicas",
            format_args!("{count} is even, and survives no more failures than {}; use an odd number", count - 1),
        ),
        _ => {}
    }
    if instance.reach.announces_hostnames && instance.data.count > 0 && instance.sentinels.pods.count == 0 {
        findings.warn("spec.announce", "there is no Sentinel to announce anything; remove it");
    }
    if instance.min_replicas_to_write > 0 && instance.min_replicas_to_write + 1 == instance.data.count {
        findings.warn(
            "spec.minReplicasToWrite",
            "it takes every replica, so each restart and drain stops writes; lower it, or raise spec.replicas",
        );
    }
    if instance.sentinels.tuning.down_after < redisop_protocol::lease::LEAST_DOWN_AFTER {
        findings.warn("spec.sentinel.downAfter", "a value below 500ms counts as 500ms; write that, or more");
    }
    for (component, name) in [(Component::Haproxy, "HAProxy"), (Component::Gateway, "the gateway")] {
        let field = component.field();
        if instance.pods(component).is_none() && !findings.has_fault(field) && has_settings(object, component) {
            let fix = "set enabled: true, or remove them";
            findings.warn(field, format_args!("{name} is off, so these settings have no effect; {fix}"));
        }
    }
    if instance.count(Component::Gateway) > 0 && instance.data.count == 1 {
        findings.warn(
            "spec.gateway",
            "one data pod cannot hand over, so the gateway treats each restart as a crash; raise spec.replicas to 2 or more",
        );
    }
}

/// Returns true if the user has set anything for this proxy that differs from the built-in default.
fn has_settings(object: &Value, component: Component) -> bool {
    let given = &object["spec"][component.as_str()];
    let sources = LazyCell::new(|| defaults::sources(object));
    let is_built_in =
        |path: &Path, value: &Value| built_in::DEFAULTS.iter().any(|each| each.path == *path && each.value == *value);
    let values = defaults::values(Path::parse(component.field()), given);
    values.iter().any(|(path, value)| !is_built_in(path, value) && !sources.contains_key(path.as_str()))
}
