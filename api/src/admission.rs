//! The verdict on an object that is about to be stored.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::defaults;
use crate::findings::{Fault, Findings};
use crate::redis::{self, Instance, RedisSpec};

#[derive(Debug)]
pub struct Verdict {
    /// The object with its defaults.
    pub object: Value,
    pub findings: Findings,
}

/// Defaults and checks a `Redis`. `stored` is the object that an update replaces.
pub fn review_redis(mut object: Value, stored: Option<&Value>) -> Verdict {
    defaults::apply(&mut object, stored, &redis::built_in_defaults());
    let mut findings = check_redis(&object, stored);
    // An edit is refused only for the faults that it adds, so that a broken object can be mended step by step.
    if let Some(stored) = stored {
        let known = check_redis(stored, None).faults;
        findings.faults.retain(|fault| !known.contains(fault));
    }
    Verdict { object, findings }
}

fn check_redis(object: &Value, stored: Option<&Value>) -> Findings {
    let spec: RedisSpec = match decode("spec", &object["spec"]) {
        Ok(spec) => spec,
        Err(fault) => return Findings { faults: vec![fault], warnings: vec![] },
    };
    let mut findings = Findings::default();
    // With generateName, there is no name yet when the object is first seen.
    if let Some(name) = object["metadata"]["name"].as_str().filter(|name| !name.is_empty()) {
        redis::check_name(name, &mut findings);
    }
    let instance = Instance::resolve(&spec, &mut findings);
    if let Some(Ok(before)) = stored.map(|stored| decode("spec", &stored["spec"])) {
        let mut faults_before = Findings::default();
        let before = Instance::resolve(&before, &mut faults_before);
        let mut change = Findings::default();
        redis::check_change(&before, &instance, &mut change);
        // A value that is itself faulty, now or before, was never in effect.
        let is_faulty = |field: &str| {
            findings.faults.iter().chain(&faults_before.faults).any(|fault| fault.field.starts_with(field))
        };
        change.faults.retain(|fault| !is_faulty(&fault.field));
        findings.faults.extend(change.faults);
    }
    findings
}

/// Decodes the value at `field`, naming the exact place of a mismatch.
pub(crate) fn decode<T: DeserializeOwned>(field: &str, value: &Value) -> Result<T, Fault> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let inside = error.path().to_string();
        let field = if inside == "." { field.to_owned() } else { format!("{field}.{inside}") };
        Fault { field, message: error.into_inner().to_string() }
    })
}
