//! Tells the user how to remove the chart's release but keep the Services and Secrets that are still in use.
//!
//! `helm uninstall` deletes everything in the release's stored manifest, however the objects have changed since. `helm
//! upgrade` reads each live object, and keeps an annotated one. So the user first upgrades to an empty chart.

use redisop_api::KEEP_ANNOTATIONS;
use redisop_protocol::names::{is_dns_label, is_object_name};

use crate::import::draft::Draft;

const UPGRADE_TO_NOTHING: &str = r#"cd "$(mktemp -d)" && helm create empty && rm -r empty/templates && helm upgrade"#;

/// Adds the note that says how to keep one of the chart's Secrets.
pub fn keep_secret(draft: &mut Draft<'_>, name: &str) {
    let annotations = KEEP_ANNOTATIONS.map(|(key, value)| format!("{key}={value}")).join(" ");
    let command = format!("kubectl{} annotate --overwrite secret {name} {annotations}", namespace_flag(draft));
    draft.notes.push(format!("it uses the chart's Secret {name}; before you remove the chart, run: {command}"));
}

/// Annotates the Services under the old names, and adds the note on the last step. `release` is absent if its name is
/// unknown, or if a parent chart, Flux or Argo CD manages the chart.
pub fn keep_services(draft: &mut Draft<'_>, release: Option<&str>) {
    for service in &mut draft.old_services {
        service.annotations.extend(KEEP_ANNOTATIONS.map(|(key, value)| (key.to_owned(), value.into())));
    }
    let step = match release.filter(|name| is_object_name(name)) {
        Some(release) => {
            let flag = namespace_flag(draft);
            format!("run: ({UPGRADE_TO_NOTHING}{flag} {release} ./empty && helm uninstall{flag} {release})")
        }
        None => "see \"Removing Bitnami's chart\" in docs/moving-in.md".to_owned(),
    };
    draft
        .notes
        .push(format!("`helm uninstall` would delete what is still in use; to remove the chart at the end, {step}"));
}

fn namespace_flag(draft: &Draft<'_>) -> String {
    let namespace = &draft.name.namespace;
    if is_dns_label(namespace) { format!(" -n {namespace}") } else { String::new() }
}
