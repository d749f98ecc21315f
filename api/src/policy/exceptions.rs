//! A policy's exceptions: their validation, and what each covers.

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;
use redisop_protocol::names::{is_dns_label, is_object_name};
use serde::Serialize;

use super::limits::LIMIT_NAMES;
use super::rules::LONGEST_TEXT;
use super::{ExceptionSpec, RuleSpec};
use crate::findings::Findings;
use crate::spelling::{nearest, one_line, quoted};

/// A validated entry of `spec.exceptions`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Exception {
    pub namespace: String,
    /// `None` covers every resource in the namespace.
    pub name: Option<String>,
    /// `None` covers every rule and limit.
    pub rules: Option<Vec<String>>,
    pub reason: String,
    pub until: Timestamp,
}

/// Validates `spec.exceptions`. An invalid exception is recorded as a fault and left out.
pub fn resolve(given: &[ExceptionSpec], rules: &[RuleSpec], findings: &mut Findings) -> Vec<Exception> {
    let known: Vec<&str> = rules.iter().filter_map(|rule| rule.name.as_deref()).chain(LIMIT_NAMES).collect();
    let exception = |(index, spec): (usize, &ExceptionSpec)| {
        let at = format!("spec.exceptions[{index}]");
        Exception::resolve(&at, spec, &known, findings).filter(|_| !findings.has_fault(&at))
    };
    given.iter().enumerate().filter_map(exception).collect()
}

impl Exception {
    fn resolve(at: &str, spec: &ExceptionSpec, known_rules: &[&str], findings: &mut Findings) -> Option<Self> {
        let mut refuse = |field: &str, message: &str| findings.refuse_once(&format!("{at}.{field}"), message);
        let namespace = spec.namespace.clone().unwrap_or_default();
        if !is_dns_label(&namespace) {
            refuse("namespace", "this is missing or not valid; name one namespace");
        }
        if spec.name.as_ref().is_some_and(|name| !is_object_name(name)) {
            refuse("name", "this is no valid name; name one resource, or remove it to mean all");
        }
        if spec.rules.as_ref().is_some_and(Vec::is_empty) {
            refuse("rules", "this is empty; list some rules or limits, or remove it to mean all");
        }
        for (index, rule) in
            spec.rules.iter().flatten().enumerate().filter(|(_, rule)| !known_rules.contains(&rule.as_str()))
        {
            let advice = nearest(rule, known_rules.iter().copied())
                .map_or_else(|| "remove it".to_owned(), |name| format!("did you mean {name}?"));
            refuse(&format!("rules[{index}]"), &format!("this policy has no rule or limit {}; {advice}", quoted(rule)));
        }
        let reason = one_line(spec.reason.as_deref().unwrap_or_default());
        if !(1..=LONGEST_TEXT).contains(&reason.len()) {
            refuse("reason", &format!("say why the exception is needed, in up to {LONGEST_TEXT} bytes"));
        }
        let until = spec.until.as_deref().and_then(parse_time);
        if until.is_none() {
            refuse("until", "this is missing or not valid; give the end like 2027-03-01 or 2027-03-01T12:00:00Z");
        }
        Some(Self { namespace, name: spec.name.clone(), rules: spec.rules.clone(), reason, until: until? })
    }

    /// Returns true if the exception names this resource and this rule or limit, whether it has expired or not.
    pub(super) fn covers(&self, namespace: &str, name: Option<&str>, rule: &str) -> bool {
        self.namespace == namespace
            && self.name.as_deref().is_none_or(|own| Some(own) == name)
            && self.rules.as_ref().is_none_or(|rules| rules.iter().any(|each| each == rule))
    }
}

fn parse_time(text: &str) -> Option<Timestamp> {
    let start_of_day = || Offset::UTC.to_timestamp(Date::strptime("%F", text.trim()).ok()?.into()).ok();
    text.trim().parse().ok().or_else(start_of_day)
}
