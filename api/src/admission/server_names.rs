//! Holds `spec.config` and the users' ACL rules against what the supported servers know.
//!
//! Only admission does this. For the controller, a stored spec with such a mistake stays valid, and the pods report it.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde_json::Value;

use crate::findings::Findings;
use crate::redis::Instance;
use crate::shape::child;
use crate::spelling::{alternatives, quoted};

/// Each line has a setting, and what its value must be. `make reference` asks the real servers for these files.
static SETTINGS: LazyLock<BTreeMap<&str, &str>> = LazyLock::new(|| {
    include_str!("server_names/settings.txt").lines().filter_map(|line| line.split_once(' ')).collect()
});
/// The commands, and the categories with their `@`.
static COMMANDS: LazyLock<Vec<&str>> =
    LazyLock::new(|| include_str!("server_names/commands.txt").lines().chain(OF_MODULES).collect());
/// The categories of the modules that come with Redis 8 and with `valkey-bundle`.
const OF_MODULES: [&str; 8] = ["@bloom", "@cms", "@cuckoo", "@json", "@search", "@tdigest", "@timeseries", "@topk"];
const MEMORY_UNITS: [&str; 8] = ["", "b", "k", "kb", "m", "mb", "g", "gb"];

/// Refuses what every supported server refuses, and warns of names that look like slips. A name that is only unknown
/// may be a module's, or a newer server's.
pub fn check(object: &Value, instance: &Instance, findings: &mut Findings) {
    for key in object["spec"]["config"].as_object().into_iter().flat_map(|config| config.keys()) {
        let (field, name) = (child("spec.config", key), key.trim().to_ascii_lowercase());
        match (instance.config.get(&name), SETTINGS.get(name.as_str())) {
            (Some(lines), Some(form)) => {
                if let Some(fault) = lines.iter().find_map(|value| check_value(value.trim(), form).err()) {
                    findings.refuse_once(&field, fault);
                }
            }
            (Some(_), None) => {
                if let Some(known) = slip_for(&name, SETTINGS.keys().copied()) {
                    findings.warn(&field, format_args!("no supported server has this setting; did you mean {known}?"));
                }
            }
            (None, _) => {}
        }
    }
    for (index, user) in instance.users.iter().enumerate() {
        user.rules.iter().for_each(|rule| check_rule(&format!("spec.users[{index}].rules"), rule, findings));
    }
}

fn check_value(value: &str, form: &str) -> Result<(), String> {
    let lower = value.to_ascii_lowercase();
    let suffix = lower.trim_start_matches('-').trim_start_matches(|c: char| c.is_ascii_digit());
    let is_size = MEMORY_UNITS.contains(&suffix);
    let (is_valid, fix) = match form {
        "any" => (true, String::new()),
        "integer" => (value.parse::<i128>().is_ok(), "write a whole number".to_owned()),
        "size" => (is_size, "write a size in the server's units, like 100mb or 2gb".to_owned()),
        "size-or-percent" => (is_size || suffix == "%", "write a size like 100mb, or a share like 10%".to_owned()),
        choices => {
            let choices = || choices.split('|');
            let fix = match slip_for(&lower, choices()) {
                Some(meant) => format!("did you mean {meant}?"),
                None => format!("use {}", alternatives(choices())),
            };
            (choices().any(|choice| choice == lower), fix)
        }
    };
    if is_valid { Ok(()) } else { Err(format!("no supported server accepts {}; {fix}", quoted(value))) }
}

fn check_rule(field: &str, rule: &str, findings: &mut Findings) {
    let Some(name) = rule.strip_prefix(['+', '-']) else { return };
    let name = name.split('|').next().unwrap_or_default().to_ascii_lowercase();
    // The commands of modules have a prefix and a dot.
    if name == "@all" || name.contains('.') || COMMANDS.contains(&name.as_str()) {
        return;
    }
    let is_category = name.starts_with('@');
    let cause = format!("no supported server knows {}", quoted(rule));
    match slip_for(
        &name,
        COMMANDS.iter().copied().chain(["@all"]).filter(|known| known.starts_with('@') == is_category),
    ) {
        Some(known) if is_category => findings.refuse(field, format!("{cause}; did you mean {known}?")),
        Some(known) => findings.warn(field, format_args!("{cause}; did you mean {known}?")),
        None => findings.warn(field, format_args!("{cause}; remove it, unless a module provides it")),
    }
}

/// Returns the known name that is at most two slips of the hand away, or one for a short name.
fn slip_for<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.replace('_', "-");
    let most_edits = if name.len() > 8 { 2 } else { 1 };
    let of_like_length = known.filter(|known| name.len() > 2 && known.len().abs_diff(name.len()) <= most_edits);
    let (edits, nearest) = of_like_length.map(|known| (strsim::osa_distance(&name, known), known)).min()?;
    (edits <= most_edits).then_some(nearest)
}
