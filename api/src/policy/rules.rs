//! A policy's rules: their validation, and the fault of a resource that breaks one.

use std::collections::HashMap;

use redisop_protocol::names::is_dns_label;
use serde_json::Value;

use super::limits::LIMIT_NAMES;
use super::{GOVERNED_KINDS, RuleSpec};
use crate::Kind;
use crate::expression::{Expression, Variables};
use crate::findings::{Fault, Findings};
use crate::spelling::{Choices, one_line, quoted};

/// The values that a rule's `kinds` accepts.
pub const KINDS: Choices = Choices(&[("Redis", &[]), ("RedisCluster", &[]), ("NFSServer", &[])]);
const MOST_RULES: usize = 64;
/// The most bytes of a rule's message or field, and of an exception's reason.
pub const LONGEST_TEXT: usize = 512;

/// A validated entry of `spec.rules`.
#[derive(Clone, Debug)]
pub struct Rule {
    pub name: String,
    pub kinds: Vec<Kind>,
    expression: Expression,
    message: String,
    field: String,
}

/// Validates `spec.rules`. An invalid rule is recorded as a fault and left out.
pub fn resolve(given: &[RuleSpec], findings: &mut Findings) -> Vec<Rule> {
    if given.len() > MOST_RULES {
        findings.refuse(
            "spec.rules",
            format!("there are {} rules; move those past {MOST_RULES} to another policy", given.len()),
        );
    }
    let mut rules = vec![];
    for (index, spec) in given.iter().take(MOST_RULES).enumerate() {
        let at = format!("spec.rules[{index}]");
        if spec.name.is_some() && given[..index].iter().any(|earlier| earlier.name == spec.name) {
            findings.refuse(format!("{at}.name"), "an earlier rule has this name; choose another");
        }
        let rule = Rule::resolve(&at, spec, findings);
        rules.extend(rule.filter(|_| !findings.has_fault(&at)));
    }
    rules
}

impl Rule {
    fn resolve(at: &str, spec: &RuleSpec, findings: &mut Findings) -> Option<Self> {
        let name = spec.name.clone().unwrap_or_default();
        if !is_dns_label(&name) {
            findings
                .refuse_once(&format!("{at}.name"), "give it a name of up to 63 lower-case letters, digits and '-'");
        } else if LIMIT_NAMES.contains(&&*name) {
            findings.refuse(format!("{at}.name"), "a limit has this name; choose another");
        }
        let kinds = resolve_kinds(at, spec.kinds.as_deref(), findings);
        let field = spec.field.as_deref().map_or("spec", str::trim).to_owned();
        if !is_field(&field) {
            findings
                .refuse(format!("{at}.field"), format!("{} is no field; write it like spec.config", quoted(&field)));
        }
        let message = spec.message.as_deref().map(one_line).filter(|message| !message.is_empty());
        if message.as_ref().is_some_and(|message| message.len() > LONGEST_TEXT) {
            findings.refuse(format!("{at}.message"), format!("this is longer than {LONGEST_TEXT} bytes; shorten it"));
        }

        let at = format!("{at}.expression");
        let Some(text) = spec.expression.as_deref().filter(|text| !text.trim().is_empty()) else {
            findings.refuse_once(&at, "this is missing; write a condition in CEL, like object.spec.replicas <= 5");
            return None;
        };
        let expression = findings.check(&at, Expression::compile(text))?;
        let message = message.unwrap_or_else(|| format!("{} must be true", quoted(&one_line(text))));
        let rule = Self { name, kinds, expression, message, field };
        rule.warn_of_unknown_fields(&at, findings);
        Some(rule)
    }

    /// A misspelt field inside `has()` is valid CEL, and would switch the rule off in silence.
    fn warn_of_unknown_fields(&self, at: &str, findings: &mut Findings) {
        for keys in self.spec_fields() {
            let causes: Option<Vec<String>> =
                self.kinds.iter().map(|kind| kind.spec_shape().why_unknown(keys)).collect();
            if let Some(cause) = causes.iter().flatten().next() {
                return findings.warn(at, cause);
            }
        }
    }

    /// Returns the keys below `spec` of each field that the expression names.
    fn spec_fields(&self) -> impl Iterator<Item = &[String]> {
        self.expression
            .fields
            .iter()
            .filter_map(|keys| keys.split_first())
            .filter(|(first, _)| *first == "spec")
            .map(|(_, rest)| rest)
    }

    pub(super) fn reads_namespace(&self) -> bool {
        self.expression.reads_namespace
    }

    /// Returns the fault of a resource that breaks the rule. An expression that fails counts as false.
    pub(super) fn fault(&self, policy: &str, variables: &Variables<'_>) -> Option<Fault> {
        let failure = match self.expression.evaluate(variables) {
            Ok(true) => return None,
            Ok(false) => String::new(),
            Err(cause) => format!(" (the rule cannot be evaluated, since {cause})"),
        };
        let message = format!("the rule {} of the policy {policy} says: {}{failure}", self.name, self.message);
        Some(Fault { field: self.field.clone(), message })
    }

    /// Returns true if the edit sets a number, text or flag that the expression names. One that the expression reaches
    /// in a loop counts too: it is inside a field that the expression names, under a key that the expression has.
    pub(super) fn is_touched(&self, object: &Value, stored: &Value) -> bool {
        self.expression.fields.iter().any(|keys| {
            let [now, before] = [object, stored].map(|each| {
                let mut counts = ValueCounts::new();
                let field = keys.iter().fold(each, |parent, key| &parent[key]);
                count_values(field, keys.iter().map(String::as_str).collect(), &mut counts);
                counts
            });
            let is_named = |key: &&str| self.expression.words.contains(&key.trim().to_lowercase());
            now.iter().any(|(value, count)| value.0.last().is_some_and(is_named) && before.get(value) < Some(count))
        })
    }
}

/// How often each number, text or flag occurs under each path. A path has no indexes, so the order in a list is ignored.
type ValueCounts<'a> = HashMap<(Vec<&'a str>, &'a Value), usize>;

fn count_values<'a>(value: &'a Value, path: Vec<&'a str>, counts: &mut ValueCounts<'a>) {
    match value {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, field)| count_values(field, [&path[..], &[key]].concat(), counts));
        }
        Value::Array(items) => items.iter().for_each(|item| count_values(item, path.clone(), counts)),
        Value::Null => {}
        _ => *counts.entry((path, value)).or_default() += 1,
    }
}

fn resolve_kinds(at: &str, given: Option<&[String]>, findings: &mut Findings) -> Vec<Kind> {
    let Some(given) = given else { return GOVERNED_KINDS.into() };
    if given.is_empty() {
        findings.refuse(format!("{at}.kinds"), "this is empty; list some kinds, or remove it to mean all");
    }
    let kind = |(index, name): (usize, &String)| {
        Kind::named(findings.check(&format!("{at}.kinds[{index}]"), KINDS.check(name))?)
    };
    given.iter().enumerate().filter_map(kind).collect()
}

fn is_field(text: &str) -> bool {
    let root = text.split(['.', '[']).next().unwrap_or_default();
    ["spec", "metadata"].contains(&root)
        && text.len() <= LONGEST_TEXT
        && text.bytes().all(|byte| byte.is_ascii_graphic())
}
