//! Kubernetes' rules for labels, annotations and selectors.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use redisop_protocol::names::{COMPONENT_LABEL, INSTANCE_LABEL, MANAGED_BY_LABEL, is_object_name, is_plain_word};

use crate::findings::Findings;
use crate::shape::child;
use crate::spelling::quoted;

const WORD: &str = "up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end";

fn is_word(word: &str) -> bool {
    word.len() <= 63 && is_plain_word(word) && word.trim_matches(['-', '_', '.']) == word
}

fn is_key(key: &str) -> bool {
    key.split_once('/').map_or(is_word(key), |(domain, name)| is_object_name(domain) && is_word(name))
}

/// Returns true if Kubernetes would accept this key and value as a label.
pub fn is_label(key: &str, value: &str) -> bool {
    is_key(key) && (value.is_empty() || is_word(value))
}

fn check_key(field: &str, key: &str, findings: &mut Findings) {
    if !is_key(key) {
        findings.refuse(field, format!("{} is no valid key; after an optional DOMAIN/, use {WORD}", quoted(key)));
    }
}

fn check_value(field: &str, value: &str, findings: &mut Findings) {
    if !value.is_empty() && !is_word(value) {
        findings.refuse(field, format!("{} is no valid value of a label; use {WORD}", quoted(value)));
    }
}

/// Records a fault for each invalid label key or value.
pub fn check_labels(field: &str, labels: Option<&BTreeMap<String, String>>, findings: &mut Findings) {
    for (key, value) in labels.into_iter().flatten() {
        let field = child(field, key);
        check_key(&field, key, findings);
        check_value(&field, value, findings);
    }
}

/// Records a fault for each invalid annotation key.
pub fn check_annotations(field: &str, annotations: Option<&BTreeMap<String, String>>, findings: &mut Findings) {
    for key in annotations.into_iter().flat_map(BTreeMap::keys) {
        check_key(&child(field, key), &key.to_ascii_lowercase(), findings);
    }
}

/// Checks the `labels` and `annotations` of the section `field`, which are added to an object of the operator's.
pub fn check_additions(
    field: &str,
    labels: Option<&BTreeMap<String, String>>,
    annotations: Option<&BTreeMap<String, String>>,
    findings: &mut Findings,
) {
    let (of_labels, of_annotations) = (format!("{field}.labels"), format!("{field}.annotations"));
    check_labels(&of_labels, labels, findings);
    check_annotations(&of_annotations, annotations, findings);
    let is_ours = |key: &&String| {
        key.starts_with("redisop.dev/") || [COMPONENT_LABEL, INSTANCE_LABEL, MANAGED_BY_LABEL].contains(&key.as_str())
    };
    for key in labels.into_iter().flat_map(BTreeMap::keys).filter(is_ours) {
        findings.refuse_once(&child(&of_labels, key), "the operator sets this label; remove it");
    }
}

/// Checks the labels and annotations in `metadata`.
pub fn check_metadata(field: &str, metadata: &ObjectMeta, findings: &mut Findings) {
    check_labels(&format!("{field}.labels"), metadata.labels.as_ref(), findings);
    check_annotations(&format!("{field}.annotations"), metadata.annotations.as_ref(), findings);
}

/// Checks the keys, values and operators of a label selector.
pub fn check_selector(field: &str, selector: &LabelSelector, findings: &mut Findings) {
    check_labels(&format!("{field}.matchLabels"), selector.match_labels.as_ref(), findings);
    for (index, expression) in selector.match_expressions.iter().flatten().enumerate() {
        let field = format!("{field}.matchExpressions[{index}]");
        let (operator, values) = (&expression.operator, expression.values.as_deref().unwrap_or_default());
        check_key(&format!("{field}.key"), &expression.key, findings);
        values.iter().for_each(|value| check_value(&format!("{field}.values"), value, findings));
        match (operator.as_str(), values.is_empty()) {
            ("In" | "NotIn", false) | ("Exists" | "DoesNotExist", true) => {}
            ("In" | "NotIn", _) => {
                findings.refuse(format!("{field}.values"), format!("{operator} needs values; add some"))
            }
            ("Exists" | "DoesNotExist", _) => {
                findings.refuse(format!("{field}.values"), format!("{operator} takes no values; remove them"));
            }
            _ => findings.refuse(
                format!("{field}.operator"),
                format!("{} is not valid; use In, NotIn, Exists or DoesNotExist", quoted(operator)),
            ),
        }
    }
}
