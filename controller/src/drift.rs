//! Checks whether a stored object still has every value of its manifest. Without this check, each reconcile would send
//! a write that changes nothing.

use redisop_api::quantity::Quantity;
use serde_json::Value;

/// Fields that must match exactly, because an extra entry changes their meaning. Labels and annotations may have more.
const EXACT: [&str; 5] = ["selector", "matchLabels", "nodeSelector", "podSelector", "ingress"];
const QUANTITIES: [&str; 5] = ["requests", "limits", "sizeLimit", "divisor", "overhead"];
const TRUE_IF_ABSENT: [&str; 3] = ["automountServiceAccountToken", "allowPrivilegeEscalation", "enableServiceLinks"];

/// Returns the path of the first wanted value that the stored object lacks, such as `.spec.replicas`.
pub fn first_difference(wanted: &Value, stored: &Value) -> Option<String> {
    difference(wanted, stored, false)
}

fn difference(wanted: &Value, stored: &Value, is_quantity: bool) -> Option<String> {
    let is_satisfied = match (wanted, stored) {
        (Value::Null, _) => true,
        // The API server leaves out empty values, except where it needs to tell them from absent ones.
        (Value::Bool(on), Value::Null) => !on,
        (Value::String(text), Value::Null) => text.is_empty(),
        (Value::Array(items), Value::Null) => items.is_empty(),
        (Value::Number(number), Value::Null) => number.as_u64() == Some(0),
        (Value::Object(fields), _) => {
            return fields.iter().find_map(|(key, value)| {
                field_difference(key, value, &stored[key], is_quantity).map(|rest| format!(".{key}{rest}"))
            });
        }
        (Value::Array(items), Value::Array(others)) if items.iter().any(Value::is_object) => {
            let is_missing = |item: &Value| others.iter().all(|other| difference(item, other, false).is_some());
            let index = items.iter().position(is_missing)?;
            let rest = difference(&items[index], &stored[index], false).unwrap_or_default();
            return Some(format!("[{index}]{rest}"));
        }
        // The API server normalizes quantities: it stores `0.5` as `500m`.
        (Value::String(a), Value::String(b)) if is_quantity => {
            a == b || a.parse::<Quantity>().is_ok_and(|a| b.parse() == Ok(a))
        }
        _ => wanted == stored,
    };
    (!is_satisfied).then(String::new)
}

fn field_difference(key: &str, wanted: &Value, stored: &Value, is_quantity: bool) -> Option<String> {
    let is_empty = wanted.is_null() || wanted.as_object().is_some_and(|map| map.is_empty());
    if (EXACT.contains(&key) || TRUE_IF_ABSENT.contains(&key)) && !is_empty {
        (wanted != stored).then(String::new)
    } else {
        difference(wanted, stored, is_quantity || QUANTITIES.contains(&key))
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
        assert_eq!(first_difference(&wanted, &stored), None);
    }

    #[test]
    fn a_changed_removed_or_narrowed_value_is() {
        let wanted = json!({
            "selector": {"a": "1"}, "args": ["x"], "value": "1k", "replicas": 3,
            "ingress": [{"from": [{"podSelector": {}}]}], "automountServiceAccountToken": false,
        });
        assert_eq!(first_difference(&wanted, &wanted), None);
        for (key, value) in [
            ("selector", json!({"a": "1", "b": "2"})),
            ("args", json!(["x", "y"])),
            ("value", json!("1000")),
            ("replicas", json!(0)),
            ("replicas", Value::Null),
            ("ingress", json!([{"from": [{"podSelector": {}}]}, {}])),
            ("automountServiceAccountToken", Value::Null),
        ] {
            let mut stored = wanted.clone();
            stored[key] = value;
            assert_eq!(first_difference(&wanted, &stored), Some(format!(".{key}")));
        }
    }
}
