//! Limits on the size of a spec. They bound the work of every validation rule.

use serde_json::Value;

const MOST_VALUES: usize = 10_000;
const MOST_TEXT: usize = 256 << 10;
const DEEPEST: usize = 32;

/// Returns a message that names the limit which the spec exceeds, if it exceeds one.
pub fn excess(spec: &Value) -> Option<String> {
    let (mut values, mut text) = (0, 0);
    measure(spec, 0, &mut values, &mut text).err().map(|excess| format!("the spec {excess}; make it smaller"))
}

fn measure(value: &Value, depth: usize, values: &mut usize, text: &mut usize) -> Result<(), String> {
    *values += 1;
    *text += value.as_str().map_or(0, str::len);
    match value {
        _ if depth > DEEPEST => Err(format!("is nested more than {DEEPEST} levels deep")),
        _ if *values > MOST_VALUES => Err(format!("has more than {MOST_VALUES} values")),
        _ if *text > MOST_TEXT => Err(format!("has more than {} KiB of text", MOST_TEXT >> 10)),
        Value::Array(items) => items.iter().try_for_each(|item| measure(item, depth + 1, values, text)),
        Value::Object(fields) => fields.iter().try_for_each(|(key, value)| {
            *text += key.len();
            measure(value, depth + 1, values, text)
        }),
        _ => Ok(()),
    }
}
