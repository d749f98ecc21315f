//! Redacts the fields and log lines where secrets tend to end up, though they do not belong there. No I/O.

use redisop_protocol::names::AGENT_PATH;
use serde_json::Value;

const REMOVED: &str = "(removed)";
const TELLING_WORDS: [&str; 6] = ["pass", "secret", "token", "auth", "credential", "dsn"];
/// Settings whose value may hold a password, though their name does not say so.
const OPEN_ENDED: [&str; 2] = ["user", "loadmodule"];
const QUOTING: [&str; 4] = ["lifecycle hook", "probe failed:", "probe errored", "probe warning:"];

/// Redacts a Kubernetes object in place, recursively, and drops its `managedFields`.
pub fn object(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(object),
        Value::Object(fields) => {
            fields.remove("managedFields");
            fields.iter_mut().for_each(|(key, value)| field(key, value));
        }
        _ => {}
    }
}

fn field(key: &str, value: &mut Value) {
    match (key, &mut *value) {
        ("annotations", Value::Object(all)) => remove_where(all, |key| !key.starts_with("redisop.dev/")),
        ("config", Value::Object(all)) => remove_where(all, is_telling),
        ("env" | "httpHeaders", Value::Array(entries)) => {
            let is_ours = |entry: &&mut Value| {
                entry["name"].as_str().is_some_and(|name| name.starts_with("REDISOP_") && !is_telling(name))
            };
            let others = entries.iter_mut().filter(|entry| !is_ours(entry));
            others.filter_map(|entry| entry.get_mut("value")).for_each(|value| *value = REMOVED.into());
        }
        ("command", words)
            if words[0].as_str().is_some_and(|first| first == AGENT_PATH || first.starts_with("/redisop-")) => {}
        ("command" | "args" | "rules" | "volumeAttributes" | "options", _) => *value = REMOVED.into(),
        // A container's termination message may quote its output.
        ("terminated", Value::Object(state)) => remove_where(state, |key| key == "message"),
        // Kubernetes quotes the command of a hook that fails, and a probe's output.
        ("message", Value::String(text))
            if let Some(start) = QUOTING.iter().find_map(|words| Some(text.find(words)? + words.len())) =>
        {
            text.replace_range(start.., &format!(" {REMOVED}"));
        }
        (_, Value::String(text)) if key.ends_with(".json") => {
            *value = serde_json::from_str(text).unwrap_or_else(|_| REMOVED.into());
            object(value);
        }
        _ => object(value),
    }
}

fn remove_where(fields: &mut serde_json::Map<String, Value>, may_be_secret: impl Fn(&str) -> bool) {
    fields.iter_mut().filter(|(key, _)| may_be_secret(key)).for_each(|(_, value)| *value = REMOVED.into());
}

fn is_telling(name: &str) -> bool {
    let name = name.to_lowercase();
    TELLING_WORDS.iter().any(|word| name.contains(word)) || OPEN_ENDED.contains(&&*name)
}

/// Redacts a log. A server that crashes prints the arguments of the command that it was running.
pub fn log(text: &str) -> String {
    let cut = |line: &str| match line.find("argv[") {
        Some(start) => format!("{}{REMOVED}\n", &line[..start]),
        None => format!("{line}\n"),
    };
    text.lines().map(cut).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn secrets_go_wherever_they_were_written_and_the_rest_stays() {
        let sidecar = json!({
            "name": "kept", "command": ["sh", "-c", "hunter2"], "args": ["hunter2"],
            "env": [{"name": "A", "value": "hunter2"}, {"name": "REDISOP_LOG_FORMAT", "value": "kept"}],
            "readinessProbe": {"httpGet": {"httpHeaders": [{"name": "Authorization", "value": "hunter2"}]}},
        });
        let mut value = json!([{
            "metadata": {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": "hunter2", "redisop.dev/x": "kept"}},
            "spec": {
                "auth": {"secretName": "kept"},
                "users": [{"rules": ">hunter2"}],
                "config": {"RequirePass": "hunter2", "loadmodule": ["a.so hunter2"], "hz": "kept"},
                "podTemplate": {"spec": {"containers": [sidecar, {"command": [AGENT_PATH, "kept"]}]}},
            },
            "message": "kept: Readiness probe failed: command timed out: \"redis-cli -a hunter2\"",
            "data": {"settings.json": r#"{"config": {"masterauth": ["hunter2"], "hz": ["kept"]}}"#},
        }]);
        object(&mut value);
        let text = value.to_string() + &log("kept argv[1]: '\"hunter2\"'");
        assert_eq!((text.matches("hunter2").count(), text.matches("kept").count()), (0, 9), "{text}");
    }
}
