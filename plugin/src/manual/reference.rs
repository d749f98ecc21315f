//! Generates the manual's reference pages for fields and for the plugin's flags, and tests that they are current.
//! `make reference` rewrites them.

use clap::{Command, CommandFactory};
use expect_test::expect_file;
use serde_json::{Value, json};

/// Fields whose own fields are listed elsewhere, or are Kubernetes' own.
const NOT_EXPANDED: [&str; 3] = ["spec.defaults.redis", "spec.defaults.redisCluster", "status.conditions"];

fn type_of(schema: &Value) -> String {
    match schema["type"].as_str() {
        _ if schema["x-kubernetes-int-or-string"] == true => "integer or string".into(),
        _ if let Some(values) = schema["enum"].as_array() => {
            Vec::from_iter(values.iter().filter_map(Value::as_str).map(|value| format!("`{value}`"))).join(", ")
        }
        Some("array") => format!("list of {}", type_of(&schema["items"])),
        Some("object") if !schema["additionalProperties"].is_null() => "map".into(),
        name => name.unwrap_or("any").into(),
    }
}

/// Returns a table row for each field below `path`.
fn rows(path: &str, schema: &Value) -> String {
    if schema["type"] == "array" {
        return rows(&format!("{path}[]"), &schema["items"]);
    }
    let row = |(name, field): (&String, &Value)| {
        let path = format!("{path}.{name}");
        let text = field["description"].as_str().unwrap_or_default().replace('\n', " ");
        let text = text.replace('|', "\\|").replace('<', "&lt;").replace('*', "\\*");
        let below = if NOT_EXPANDED.contains(&&*path) { String::new() } else { rows(&path, field) };
        format!("| `{path}` | {} | {text} |\n{below}", type_of(field))
    };
    schema["properties"].as_object().into_iter().flatten().map(row).collect()
}

#[test]
fn the_field_reference_is_current() {
    let mut page =
        "# Field reference\n\nThis page is generated from the CRDs, and has the same text as `kubectl explain`.\n"
            .to_owned();
    for crd in redisop_api::crds() {
        let schema = &json!(crd)["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        let rows = ["spec", "status"].map(|part| rows(part, &schema["properties"][part])).concat();
        let (kind, summary) = (crd.spec.names.kind, schema["description"].as_str().unwrap());
        page += &format!("\n## {kind}\n\n{summary}\n\n| Field | Type | Meaning |\n|---|---|---|\n{rows}");
    }
    expect_file!["../../../docs/field-reference.md"].assert_eq(&page);
}

/// Returns a section with the command's help, and one for each of its subcommands.
fn sections(name: &str, command: &Command) -> String {
    let help = command.clone().bin_name(name).term_width(0).disable_help_subcommand(true).render_help();
    let help = Vec::from_iter(help.to_string().lines().map(|line| line.trim_end().to_owned())).join("\n");
    let below = command.get_subcommands().map(|each| sections(&format!("{name} {}", each.get_name()), each));
    format!("\n## {name}\n\n```text\n{help}\n```\n{}", below.collect::<String>())
}

#[test]
fn the_plugin_reference_is_current() {
    let head = "# Plugin reference\n\nThis page is generated from `--help`. The options of the first section work with every command.\n\
        [kubectl redisop](plugin.md) explains the commands and their output.\n";
    let page = head.to_owned() + &sections("kubectl redisop", &crate::Cli::command());
    expect_file!["../../../docs/plugin-reference.md"].assert_eq(&page);
}
