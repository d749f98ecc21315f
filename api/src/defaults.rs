//! Writes defaults into an object, and remembers in an annotation where each came from.
//!
//! This works on plain JSON: a round trip through our types would drop the fields that they do not know.

mod authors;
mod path;
mod whole;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use redisop_protocol::names::is_object_name;
use serde_json::{Map, Value};

pub(crate) use self::authors::Authors;
pub use self::path::Path;
use crate::duration::DurationText;
use crate::findings::{Fault, Findings, is_within};

/// The fields in which a 0 asks for the default. In `spec.haproxy.timeouts.tunnel` it means "never".
const ZERO_IS_DEFAULT: [&str; 3] =
    ["spec.haproxy.timeouts.connect", "spec.haproxy.timeouts.client", "spec.haproxy.timeouts.server"];
/// Holds a JSON object that maps each defaulted field to the source of its value: `built-in`, or `policy/NAME`.
pub const ANNOTATION: &str = "redisop.dev/defaults";
/// On an update, asks for the current defaults in place of the stored ones. Admission removes this annotation.
pub const REFRESH_ANNOTATION: &str = "redisop.dev/refresh-defaults";
const BUILT_IN: &str = "built-in";
const POLICY: &str = "policy/";

/// The default value of one field, and its source: `built-in`, or `policy/NAME`.
#[derive(Clone, Debug)]
pub struct FieldDefault {
    pub path: Path,
    pub value: Value,
    pub source: String,
}

impl FieldDefault {
    pub(crate) fn built_in(field: &str, value: impl Into<Value>) -> Self {
        Self { path: Path::parse(field), value: value.into(), source: BUILT_IN.to_owned() }
    }

    /// Returns one default for each value in a policy's partial spec. `path` is where that spec goes in a resource.
    pub(crate) fn of_policy(policy: &str, path: Path, partial: &Value) -> Vec<Self> {
        let default =
            |(path, value): (Path, &Value)| Self { path, value: value.clone(), source: format!("{POLICY}{policy}") };
        values(path, partial).into_iter().map(default).collect()
    }
}

/// Flattens `part`, the section of a spec at `path`, into its individual values. Skips those that are unset.
pub(crate) fn values(path: Path, part: &Value) -> Vec<(Path, &Value)> {
    match part.as_object() {
        Some(fields) if !whole::is_one_value(&path) => {
            fields.iter().flat_map(|(key, value)| values(path.child(key), value)).collect()
        }
        _ if is_unset(&path, part) => vec![],
        _ => vec![(path, part)],
    }
}

/// Fills in what `object` leaves out, from the first of `defaults` that has the field.
///
/// On an update, a defaulted field keeps its stored value and a policy adds no field, except where `is_refreshed`.
pub(crate) fn apply<'a>(
    object: &mut Value,
    stored: Option<&Value>,
    defaults: impl IntoIterator<Item = &'a FieldDefault>,
    is_refreshed: impl Fn(&Path) -> bool,
) {
    let carried_along = sources(object);
    let kept = stored.map(|stored| keep_stored(object, stored, &is_refreshed)).unwrap_or_default();
    let mut sources: HashMap<&str, &str> = kept.iter().map(|(field, source)| (&**field, &**source)).collect();
    for FieldDefault { path, value, source } in defaults {
        let field = path.as_str();
        if sources.contains_key(field) {
            continue;
        }
        let is_defaulted = match given(object, path) {
            // The object already carries this default, for example because it was restored from a backup.
            Some(given) => given == value && carried_along.get(field) == Some(source),
            None => {
                let was_left_out = |stored: &Value| given(stored, path).is_none() && path.has_its_item_in(stored);
                let is_due = source == BUILT_IN || !stored.is_some_and(was_left_out) || is_refreshed(path);
                is_due && !is_respelled(object, path) && path.set(object, value.clone())
            }
        };
        if is_defaulted {
            sources.insert(field, source);
        }
    }
    let listed = serde_json::to_string(&BTreeMap::from_iter(sources)).unwrap_or_default();
    Path::parse("metadata.annotations").child(ANNOTATION).set(object, listed.into());
}

/// Copies the stored object's defaults into `object`, and returns the sources of those that remain defaults.
fn keep_stored(object: &mut Value, stored: &Value, is_refreshed: impl Fn(&Path) -> bool) -> BTreeMap<String, String> {
    let mut kept = sources(stored);
    kept.retain(|field, _| {
        let path = Path::parse(field);
        // Users can edit the annotation, so ignore any path in it that is outside the spec.
        let Some(before) = path.get(stored).filter(|_| field.starts_with("spec.")) else { return false };
        let must_go = is_respelled(object, &path) || is_refreshed(&path);
        match given(object, &path) {
            None => !must_go && path.set(object, before.clone()),
            Some(given) if given != before => {
                whole::drop_leftovers(object, &path, before);
                false
            }
            Some(_) if must_go => {
                path.remove(object);
                false
            }
            Some(_) => true,
        }
    });
    kept
}

/// Returns the defaulted fields that the object's [`ANNOTATION`] lists, each with its source.
pub fn sources(object: &Value) -> BTreeMap<String, String> {
    decode(object["metadata"]["annotations"][ANNOTATION].as_str())
}

/// Returns the fields that got a built-in default. `listed` is the text of [`ANNOTATION`].
pub(crate) fn built_in_fields(listed: Option<&str>) -> BTreeSet<String> {
    decode(listed).into_iter().filter(|(_, source)| source == BUILT_IN).map(|(field, _)| field).collect()
}

fn decode(listed: Option<&str>) -> BTreeMap<String, String> {
    listed.and_then(|listed| serde_json::from_str(listed).ok()).unwrap_or_default()
}

/// Returns true if [`ANNOTATION`] lists the field. This searches the text without decoding it, so it is valid only for
/// an object that [`apply`] has just filled.
pub(crate) fn has_listed(object: &Value, field: &str) -> bool {
    object["metadata"]["annotations"][ANNOTATION]
        .as_str()
        .is_some_and(|listed| listed.contains(&format!("\"{field}\":")))
}

pub(crate) fn asks_for_refresh(object: &Value) -> bool {
    object["metadata"]["annotations"][REFRESH_ANNOTATION].is_string()
}

/// Adds the policy's name to each fault in a value that a policy supplied, since the user never wrote that value.
pub(crate) fn name_policies(object: &Value, faults: &mut [Fault]) {
    let sources = sources(object);
    let by_policies = sources.iter().filter_map(|(field, source)| {
        Some((Path::parse(field).dotted(), source.strip_prefix(POLICY).filter(|name| is_object_name(name))?))
    });
    let by_policies: Vec<(String, &str)> = by_policies.collect();
    for fault in faults {
        if let Some((_, policy)) = by_policies.iter().find(|(field, _)| is_within(&fault.field, field)) {
            fault.message += &format!(" (the policy {policy} gave this value; set the field yourself to override it)");
        }
        // A request is refused for being above its limit, which the user may never have seen.
        let limit = fault.field.replace(".requests.", ".limits.");
        if let Some((_, policy)) = by_policies.iter().find(|(field, _)| limit != fault.field && limit == *field) {
            fault.message += &format!(" (the policy {policy} gave {limit}; set it yourself to override it)");
        }
    }
}

fn given<'a>(object: &'a Value, path: &Path) -> Option<&'a Value> {
    path.get(object).filter(|value| !is_unset(path, value))
}

/// Returns true for a value that is present but still asks for the default: null, `{}`, or an HAProxy timeout of 0.
fn is_unset(path: &Path, value: &Value) -> bool {
    value.is_null() || value.as_object().is_some_and(Map::is_empty) || is_zero_timeout(path.as_str(), value)
}

/// Returns true if `path` is in `spec.config` and the user has written that setting in another letter case.
fn is_respelled(object: &Value, path: &Path) -> bool {
    let Some(name) = path.keys().nth(2).filter(|_| path.keys().nth(1) == Some("config")) else { return false };
    let mut keys = object["spec"]["config"].as_object().into_iter().flat_map(Map::keys);
    keys.any(|key| key != name && key.trim().eq_ignore_ascii_case(name.trim()))
}

/// Returns true if the value is a 0 that asks for the field's default.
fn is_zero_timeout(field: &str, value: &Value) -> bool {
    ZERO_IS_DEFAULT.contains(&field)
        && serde_json::from_value::<DurationText>(value.clone()).is_ok_and(|text| text.parse() == Ok(Duration::ZERO))
}

/// Warns of each 0 that admission is about to replace, since HAProxy's own config would read it as "never".
pub(crate) fn warn_of_zeros(object: &Value, findings: &mut Findings) {
    for field in ZERO_IS_DEFAULT {
        if Path::parse(field).get(object).is_some_and(|value| is_zero_timeout(field, value)) {
            findings.warn(field, "0 is replaced by the default; to never close an idle connection, set tunnel to 0");
        }
    }
}
