//! Writes defaults into an object, and remembers in an annotation which fields they are.
//!
//! This works on plain JSON: a round trip through our types would drop the fields that they do not know.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

/// A JSON object that maps each defaulted field to where its value came from.
pub const ANNOTATION: &str = "redisop.dev/defaults";
const BUILT_IN: &str = "built-in";

pub struct FieldDefault {
    /// A path such as `spec.haproxy.timeouts.client`.
    pub field: &'static str,
    pub value: Value,
    /// Whether a value that is present asks for the default all the same.
    pub is_unset: fn(&Value) -> bool,
}

impl FieldDefault {
    pub fn new(field: &'static str, value: impl Into<Value>) -> Self {
        let is_unset = |value: &Value| value.as_object().is_some_and(Map::is_empty);
        Self { field, value: value.into(), is_unset }
    }
}

/// Fills in what `object` leaves out. On an update, a field that was defaulted keeps its stored value.
pub fn apply(object: &mut Value, stored: Option<&Value>, defaults: &[FieldDefault]) {
    let stored_sources = stored.map(sources).unwrap_or_default();
    let mut sources: BTreeMap<&str, &str> = BTreeMap::new();
    for default in defaults {
        let field = default.field;
        let kept = stored_sources.get(field).zip(stored.and_then(|stored| get(stored, field)));
        match get(object, field).filter(|value| !(default.is_unset)(value)) {
            Some(given) => {
                if let Some((source, _)) = kept.filter(|(_, value)| *value == given) {
                    sources.insert(field, source);
                }
            }
            None => {
                let (source, value) = kept.map_or((BUILT_IN, &default.value), |(source, value)| (source, value));
                if set(object, field.split('.'), value.clone()) {
                    sources.insert(field, source);
                }
            }
        }
    }
    let listed = serde_json::json!(sources).to_string();
    set(object, ["metadata", "annotations", ANNOTATION], listed.into());
}

/// The fields that the annotation lists, each with its source.
pub fn sources(object: &Value) -> BTreeMap<String, String> {
    let listed = object["metadata"]["annotations"][ANNOTATION].as_str();
    listed.and_then(|listed| serde_json::from_str(listed).ok()).unwrap_or_default()
}

fn get<'a>(object: &'a Value, field: &str) -> Option<&'a Value> {
    field.split('.').try_fold(object, |parent, key| parent.get(key)).filter(|value| !value.is_null())
}

/// False if something on the path is not an object. Decoding reports that afterwards.
fn set<'a>(object: &mut Value, path: impl IntoIterator<Item = &'a str>, value: Value) -> bool {
    let mut place = object;
    for key in path {
        if !place.is_null() && !place.is_object() {
            return false;
        }
        place = &mut place[key];
    }
    *place = value;
    true
}
