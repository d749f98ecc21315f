//! `-o sarif`: a SARIF 2.1.0 log, for code scanning.

use std::path::{MAIN_SEPARATOR, Path};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::remarks::{Level, Remark};

/// The characters that a path must not have as they are in a URI.
const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// Renders one run, with a result for each remark.
pub fn report(remarks: &[Remark<'_>]) -> serde_json::Result<String> {
    let rules = [Level::Refused, Level::Warning, Level::Unreadable].map(rule);
    let rules = rules.map(|(id, description)| json!({"id": id, "shortDescription": {"text": description}}));
    let run = json!({
        "tool": {"driver": {"name": "redisop", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
        "columnKind": "unicodeCodePoints",
        "results": remarks.iter().map(result).collect::<Value>(),
    });
    let log = json!({"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]});
    Ok(serde_json::to_string_pretty(&log)? + "\n")
}

fn rule(level: Level) -> (&'static str, &'static str) {
    match level {
        Level::Refused => ("refused", "Admission would refuse this resource"),
        Level::Warning => ("warning", "Admission would warn of this resource"),
        Level::Unreadable => ("unreadable", "The file cannot be read"),
    }
}

fn result(Remark { level, position, message, .. }: &Remark<'_>) -> Value {
    json!({
        "ruleId": rule(*level).0,
        "level": level.as_str(),
        "message": {"text": message},
        "locations": [{"physicalLocation": {
            "artifactLocation": {"uri": uri(&position.file)},
            "region": {"startLine": position.line, "startColumn": position.column},
        }}],
    })
}

fn uri(file: &str) -> String {
    let path = file.replace(MAIN_SEPARATOR, "/");
    let encoded = utf8_percent_encode(path.trim_start_matches("./").trim_start_matches('/'), ENCODED);
    if Path::new(file).is_absolute() { format!("file:///{encoded}") } else { encoded.to_string() }
}
