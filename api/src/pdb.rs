//! PodDisruptionBudgets (PDBs), and the rule that a PDB must leave enough Sentinels for a failover.

use std::fmt;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use redisop_protocol::sentinel::needed_for_failover;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::findings::Findings;

/// The settings of a PodDisruptionBudget.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PdbSpec {
    /// False removes the PodDisruptionBudget.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,
    /// How many pods may be unavailable at once: a number, or a percentage, which is rounded up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_unavailable: Option<IntOrString>,
    /// How many pods must stay available: a number, or a percentage, which is rounded up. Set either this or
    /// maxUnavailable, not both.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_available: Option<IntOrString>,
}

/// The value of `maxUnavailable` or `minAvailable`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Amount {
    Pods(u32),
    Percent(u32),
}

/// The validated limit of a PDB.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pdb {
    MaxUnavailable(Amount),
    MinAvailable(Amount),
}

impl Amount {
    fn parse(given: &IntOrString) -> Result<Self, String> {
        let text = match given {
            IntOrString::Int(number) => number.to_string(),
            IntOrString::String(text) => text.trim().to_owned(),
        };
        let amount = match text.strip_suffix('%') {
            Some(percent) => percent.parse().ok().filter(|percent| *percent <= 100).map(Self::Percent),
            None => text.parse().ok().map(Self::Pods),
        };
        amount.ok_or_else(|| format!("{text:?} is neither a number of pods nor a percentage; write it like 1 or 25%"))
    }

    fn of(self, pods: u32) -> u32 {
        match self {
            Self::Pods(count) => count,
            Self::Percent(percent) => (pods * percent).div_ceil(100),
        }
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pods(count) => write!(f, "{count}"),
            Self::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}

impl From<Amount> for IntOrString {
    fn from(amount: Amount) -> Self {
        match amount {
            Amount::Pods(count) => Self::Int(count.try_into().unwrap_or(i32::MAX)),
            Amount::Percent(_) => Self::String(amount.to_string()),
        }
    }
}

impl Pdb {
    /// Returns how many of `pods` pods this PDB allows to be evicted at once.
    pub fn lets_go(self, pods: u32) -> u32 {
        match self {
            Self::MaxUnavailable(amount) => amount.of(pods).min(pods),
            Self::MinAvailable(amount) => pods.saturating_sub(amount.of(pods)),
        }
    }

    /// Returns the name of the PDB field that holds this limit, and its value.
    fn field_and_amount(self) -> (&'static str, Amount) {
        match self {
            Self::MaxUnavailable(amount) => ("maxUnavailable", amount),
            Self::MinAvailable(amount) => ("minAvailable", amount),
        }
    }
}

/// Validates the PDB for `pods` pods. If the spec sets no limit, `spare` pods may be evicted at a time. Returns `None`
/// if the PDB is disabled or there are no pods.
pub fn resolve(field: &str, spec: &PdbSpec, pods: u32, spare: u32, findings: &mut Findings) -> Option<Pdb> {
    let built_in = Pdb::MaxUnavailable(Amount::Pods(spare));
    let mut amount = |name: &str, given: &IntOrString| findings.check(&format!("{field}.{name}"), Amount::parse(given));
    let given = match (&spec.max_unavailable, &spec.min_available) {
        (None, None) => None,
        (Some(given), None) => amount("maxUnavailable", given).map(Pdb::MaxUnavailable),
        (None, Some(given)) => amount("minAvailable", given).map(Pdb::MinAvailable),
        (Some(_), Some(_)) => {
            findings.refuse(field, "maxUnavailable and minAvailable are both set; keep one of them");
            None
        }
    };
    if spec.enabled == Some(false) || pods == 0 {
        return None;
    }
    match given.unwrap_or(built_in) {
        Pdb::MinAvailable(Amount::Pods(count)) if count > pods => {
            let message = format!("{count} is more than the {pods} pods that there are; lower it, or add pods");
            findings.refuse(format!("{field}.minAvailable"), message);
            Some(built_in)
        }
        pdb => {
            if pdb.lets_go(pods) == 0 {
                findings.warn(field, "no pod may be evicted, which blocks node drains");
            }
            Some(pdb)
        }
    }
}

/// Validates the Sentinels' PDB, and refuses one that would leave too few of them for a failover.
pub fn resolve_for_sentinels(spec: &PdbSpec, count: u32, quorum: u32, findings: &mut Findings) -> Option<Pdb> {
    const FIELD: &str = "spec.sentinel.pdb";
    let needed = needed_for_failover(count, quorum);
    let spare = count.saturating_sub(needed);
    if spec.enabled == Some(false) && count > 0 {
        findings.warn(FIELD, "without a PDB, drains can evict the Sentinels that a failover needs");
    }
    let pdb = resolve(FIELD, spec, count, spare.min(1), findings)?;
    let gone = pdb.lets_go(count);
    if gone > spare {
        let (name, amount) = pdb.field_and_amount();
        let rounded = if matches!(amount, Amount::Percent(_)) { " (rounded up)" } else { "" };
        let fix = match pdb {
            Pdb::MaxUnavailable(_) => format!("{spare} or less"),
            Pdb::MinAvailable(_) => format!("{needed} or more"),
        };
        findings.refuse(
            format!("{FIELD}.{name}"),
            format!(
                "{amount}{rounded} lets {gone} of {count} Sentinels go and leaves {}, but a failover with quorum \
                 {quorum} needs {needed}; set {name} to {fix}, or add Sentinels",
                count - gone
            ),
        );
    }
    Some(pdb)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Computes the rule a second way: evicts one Sentinel after another for as long as Kubernetes would allow it.
    fn can_still_fail_over(count: u32, quorum: u32, must_stay: u32) -> bool {
        let mut left = count;
        while left > must_stay {
            left -= 1;
        }
        left >= quorum && left * 2 > count
    }

    #[test]
    fn the_sentinel_rule_holds_for_every_count_quorum_and_budget() {
        for count in 1..=9u32 {
            let numbers = (0..=count + 1).map(|pods| (IntOrString::Int(pods as i32), pods));
            let percentages = (0..=100).map(|percent| {
                let pods = (f64::from(count * percent) / 100.0).ceil() as u32;
                (IntOrString::String(format!("{percent}%")), pods)
            });
            for (amount, pods) in numbers.chain(percentages) {
                let most = PdbSpec { max_unavailable: Some(amount.clone()), ..Default::default() };
                let least = PdbSpec { min_available: Some(amount), ..Default::default() };
                for (spec, field, must_stay) in
                    [(most, "maxUnavailable", count.saturating_sub(pods)), (least, "minAvailable", pods)]
                {
                    for quorum in 1..=count {
                        let mut findings = Findings::default();
                        resolve_for_sentinels(&spec, count, quorum, &mut findings);
                        let case = format!("{count} Sentinels, quorum {quorum}, {spec:?}: {findings:?}");
                        if must_stay <= count && can_still_fail_over(count, quorum, must_stay) {
                            assert!(findings.faults.is_empty(), "{case}");
                            assert_eq!(findings.warnings.len(), usize::from(must_stay == count), "{case}");
                        } else {
                            let reason = if must_stay > count { "is more than the" } else { "but a failover" };
                            assert_eq!(findings.faults.len(), 1, "{case}");
                            assert_eq!(findings.faults[0].field, format!("spec.sentinel.pdb.{field}"), "{case}");
                            assert!(findings.faults[0].message.contains(reason), "{case}");
                        }
                    }
                }
            }
        }
    }

    #[test]
    fn the_built_in_sentinel_budget_obeys_the_rule() {
        for (count, quorum, lets_go) in [(3, 2, 1), (5, 2, 1), (3, 3, 0), (2, 1, 0), (1, 1, 0)] {
            let mut findings = Findings::default();
            let pdb = resolve_for_sentinels(&PdbSpec::default(), count, quorum, &mut findings);
            assert_eq!(pdb, Some(Pdb::MaxUnavailable(Amount::Pods(lets_go))));
            assert_eq!(findings.faults, []);
        }
    }
}
