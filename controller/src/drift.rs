//! Whether a stored object still has everything that we asked for. Without this check, each reconcile would
//! send a write that changes nothing.

use redisop_api::quantity::Quantity;
use serde_json::Value;

/// Maps that mean something else with one more entry, unlike labels or annotations.
const EXACT: [&str; 3] = ["selector", "matchLabels", "nodeSelector"];
const QUANTITIES: [&str; 5] = ["requests", "limits", "sizeLimit", "divisor", "overhead"];

pub fn is_satisfied(wanted: &Value, stored: &Value) -> bool {
    satisfies(wanted, stored, false)
}

fn satisfies(wanted: &Value, stored: &Value, is_quantity: bool) -> bool {
    match (wanted, stored) {
        (Value::Null, _) => true,
        // The API server leaves out empty values, except where it needs to tell them from absent ones.
        (Value::Bool(on), Value::Null) => !on,
        (Value::String(text), Value::Null) => text.is_empty(),
        (Value::Array(items), Value::Null) => items.is_empty(),
        (Value::Number(number), Value::Null) => number.as_u64() == Some(0),
        (Value::Object(fields), _) => fields.iter().all(|(key, value)| match key.as_str() {
            key if EXACT.contains(&key) && value.as_object().is_some_and(|map| !map.is_empty()) => {
                *value == stored[key]
            }
            key => satisfies(value, &stored[key], is_quantity || QUANTITIES.contains(&key)),
        }),
        (Value::Array(items), Value::Array(others)) if items.iter().any(Value::is_object) => {
            items.iter().all(|item| others.iter().any(|other| satisfies(item, other, false)))
        }
        // It stores `0.5` as `500m`.
        (Value::String(a), Value::String(b)) if is_quantity => {
            a == b || a.parse::<Quantity>().is_ok_and(|a| b.parse() == Ok(a))
        }
        _ => wanted == stored,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_the_api_server_adds_or_respells_is_no_drift() {
        let wanted =
            json!({"ports": [{"port": 1}], "hostNetwork": false, "limits": {"cpu": "0.5"}, "labels": {"a": "1"}});
        let stored = json!({"ports": [{"port": 1, "protocol": "TCP"}], "limits": {"cpu": "500m"}, "labels": {"a": "1", "b": "2"}});
        assert!(is_satisfied(&wanted, &stored));
    }

    #[test]
    fn a_changed_removed_or_narrowed_value_is() {
        let wanted = json!({"selector": {"a": "1"}, "args": ["x"], "value": "1k", "replicas": 3});
        assert!(is_satisfied(&wanted, &wanted));
        for (key, value) in [
            ("selector", json!({"a": "1", "b": "2"})),
            ("args", json!(["x", "y"])),
            ("value", json!("1000")),
            ("replicas", json!(0)),
            ("replicas", Value::Null),
        ] {
            let mut stored = wanted.clone();
            stored[key] = value;
            assert!(!is_satisfied(&wanted, &stored), "{stored}");
        }
    }
}
