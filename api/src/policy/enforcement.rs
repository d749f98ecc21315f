//! Finds where a resource breaks its policies, and decides whether that refuses a request.

use std::cell::LazyCell;

use serde_json::Value;

use super::limits::Excess;
use super::{Exception, Footprint, Policies, Policy, Violation};
use crate::Kind;
use crate::admission::name_of;
use crate::expression::Variables;
use crate::findings::{Fault, Findings};

/// One violation of a limit or a rule.
#[derive(Debug)]
pub struct Breach<'a> {
    pub policy: &'a Policy,
    /// The name of the limit or the rule.
    pub rule: &'a str,
    pub fault: Fault,
    /// The exception that allows it for now.
    pub exception: Option<&'a Exception>,
}

impl Policies {
    /// Returns the violations of a stored resource. Rules see it as an edit that changes nothing.
    pub(crate) fn breaches(&self, kind: Kind, object: &Value, footprint: Option<&Footprint<'_>>) -> Vec<Breach<'_>> {
        let variables = LazyCell::new(|| Variables::new(object, Some(object), &self.namespace));
        let mut breaches = vec![];
        for policy in self.selecting(object) {
            let excesses = footprint.into_iter().flat_map(|footprint| policy.limits.excesses(&policy.name, footprint));
            breaches.extend(excesses.map(|excess| self.breach(policy, excess.limit, object, excess.fault)));
            for rule in policy.rules.iter().filter(|rule| rule.kinds.contains(&kind)) {
                breaches.extend(
                    rule.fault(&policy.name, &variables).map(|fault| self.breach(policy, &rule.name, object, fault)),
                );
            }
        }
        breaches
    }

    /// Refuses each violation of a limit, unless the stored resource had it and the edit makes it no worse.
    pub(crate) fn enforce_limits(
        &self,
        (object, footprint): (&Value, &Footprint<'_>),
        stored: Option<(&Value, &Footprint<'_>)>,
        findings: &mut Findings,
    ) {
        for policy in self.selecting(object) {
            let known = LazyCell::new(|| -> Vec<Excess> {
                let stored = stored.filter(|(stored, _)| policy.selects(stored));
                stored.map(|(_, before)| policy.limits.excesses(&policy.name, before)).unwrap_or_default()
            });
            for excess in policy.limits.excesses(&policy.name, footprint) {
                let is_old = known.iter().any(|before| excess.is_no_worse_than(before));
                self.breach(policy, excess.limit, object, excess.fault).record(is_old, findings);
            }
        }
    }

    /// Refuses each violation of a rule, unless the stored resource had it and the edit sets no value that the rule
    /// names. So a newer rule never stands in the way of a restart, or of a repair of something else.
    pub(crate) fn enforce_rules(&self, kind: Kind, object: &Value, stored: Option<&Value>, findings: &mut Findings) {
        let variables = LazyCell::new(|| Variables::new(object, stored, &self.namespace));
        let unedited = LazyCell::new(|| stored.map(|stored| Variables::new(stored, Some(stored), &self.namespace)));
        for policy in self.selecting(object) {
            for rule in policy.rules.iter().filter(|rule| rule.kinds.contains(&kind)) {
                let Some(fault) = rule.fault(&policy.name, &variables) else { continue };
                let is_old = stored.is_some_and(|stored| policy.selects(stored) && !rule.is_touched(object, stored))
                    && unedited.as_ref().is_some_and(|unedited| rule.fault(&policy.name, unedited).is_some());
                self.breach(policy, &rule.name, object, fault).record(is_old, findings);
            }
        }
    }

    fn breach<'a>(&self, policy: &'a Policy, rule: &'a str, object: &Value, fault: Fault) -> Breach<'a> {
        let covering = policy.exceptions.iter().filter(|each| each.covers(&self.namespace.name, name_of(object), rule));
        let exception = covering.filter(|each| self.now < each.until).max_by_key(|each| each.until);
        Breach { policy, rule, fault, exception }
    }
}

impl Breach<'_> {
    /// Returns the entry for a policy's status. `object` is the resource that has this breach.
    pub fn violation(&self, kind: Kind, object: &Value) -> Violation {
        let metadata = |field: &str| object["metadata"][field].as_str().unwrap_or_default().to_owned();
        Violation {
            namespace: metadata("namespace"),
            name: metadata("name"),
            kind: kind.as_str().to_owned(),
            field: self.fault.field.clone(),
            message: self.fault.message.clone(),
            rule: self.rule.to_owned(),
        }
    }

    fn record(self, is_old: bool, findings: &mut Findings) {
        let Fault { field, message } = self.fault;
        match self.exception {
            Some(Exception { until, reason, .. }) => {
                findings.warn(&field, format_args!("{message}; an exception allows it until {until}: {reason}"));
            }
            None if is_old || self.policy.only_warns => findings.warn(&field, message),
            None => findings.refuse(field, message),
        }
    }
}
