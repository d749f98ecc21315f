//! The findings of `doctor`. These types are also its JSON and YAML output, so keep their fields stable.

use std::collections::HashMap;

use redisop_api::problem::Reason;
use serde::Serialize;

use super::fix::Fix;
use crate::terminal::{Colour, Style, plain};

/// Whether a finding is a fault now, or only a risk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Severity {
    Wrong,
    /// Works now, but would not survive the next fault or drain.
    Fragile,
}

/// One problem: what it is, why it matters, and how to fix it.
#[derive(Debug, Serialize)]
pub struct Finding {
    /// `KIND NAMESPACE/NAME`, or `Operator`.
    pub subject: String,
    pub severity: Severity,
    pub reason: String,
    pub what: String,
    pub why: String,
    pub fix: Fix,
}

/// The result of one run of `doctor`. `fine` is true if there are no findings.
#[derive(Debug, Serialize)]
pub struct Report {
    pub fine: bool,
    /// The node that is to be drained.
    pub node: Option<String>,
    pub instances: usize,
    pub findings: Vec<Finding>,
    /// What a drain will do, and what could not be checked.
    pub notes: Vec<String>,
    #[serde(skip)]
    has_gaps: bool,
}

/// Adds findings and notes about one subject to a report.
pub struct Section<'a> {
    report: &'a mut Report,
    subject: String,
}

impl Report {
    /// Starts a report without findings. `instances` is the number of resources that are checked.
    pub fn new(instances: usize, node: Option<String>) -> Self {
        Self { fine: true, node, instances, findings: vec![], notes: vec![], has_gaps: false }
    }

    /// Returns the section for a subject, such as `Redis shop/cache`.
    pub fn about(&mut self, subject: String) -> Section<'_> {
        Section { report: self, subject }
    }

    /// Sorts the subjects: those that take no writes, then those with something else wrong, then the fragile ones.
    pub fn put_worst_first(&mut self) {
        let outages = [Reason::NoMaster, Reason::WritesRefused, Reason::SlotsNotServed, Reason::ShardLost];
        let outages = outages.map(|reason| reason.to_string());
        let mut worst: HashMap<String, (bool, Severity)> = HashMap::new();
        for finding in &self.findings {
            let rank = (!outages.contains(&finding.reason), finding.severity);
            worst.entry(finding.subject.clone()).and_modify(|worst| *worst = rank.min(*worst)).or_insert(rank);
        }
        self.findings.sort_by_key(|finding| worst[&finding.subject]);
    }

    /// Renders the findings by subject, then the notes, then the verdict.
    pub fn render(&self, style: Style) -> String {
        let describe = |finding: &Finding| {
            let label = match finding.severity {
                Severity::Wrong => style.paint(Colour::Red, "Wrong:"),
                Severity::Fragile => style.paint(Colour::Yellow, "Fragile:"),
            };
            let [what, why, fix] = [&finding.what, &finding.why, &finding.fix.clone().into()].map(|text| plain(text));
            format!("  {label} {what}\n    Why: {why}\n    Fix: {fix}\n")
        };
        let section = |findings: &[Finding]| {
            format!("{}\n{}", plain(&findings[0].subject), findings.iter().map(describe).collect::<String>())
        };
        let mut sections: Vec<String> = self.findings.chunk_by(|a, b| a.subject == b.subject).map(section).collect();
        sections.push(self.notes.iter().map(|note| format!("{}.\n", plain(note))).collect());
        sections.push(format!("{}\n", self.verdict(style)));
        sections.retain(|section| !section.is_empty());
        sections.join("\n")
    }

    fn verdict(&self, style: Style) -> String {
        let instances = format!("{} instance{}", self.instances, if self.instances == 1 { "" } else { "s" });
        let wrong = self.findings.iter().filter(|finding| finding.severity == Severity::Wrong).count();
        match (&self.node, self.fine) {
            (Some(node), true) => {
                format!("{node} is {} to drain now ({instances}).", style.paint(Colour::Green, "safe"))
            }
            (Some(node), false) => format!("{node} is {} to drain now.", style.paint(Colour::Red, "not safe")),
            (None, true) if self.has_gaps => format!("Nothing is wrong or fragile in what was checked ({instances})."),
            (None, true) => format!("Nothing is wrong or fragile ({instances})."),
            (None, false) => format!("{wrong} wrong, {} fragile ({instances}).", self.findings.len() - wrong),
        }
    }
}

impl Section<'_> {
    /// Adds a finding, which marks the whole report as not fine.
    pub fn add(&mut self, severity: Severity, reason: impl ToString, what: String, why: &str, fix: impl Into<Fix>) {
        let (subject, reason, why) = (self.subject.clone(), reason.to_string(), why.to_owned());
        self.report.findings.push(Finding { subject, severity, reason, what, why, fix: fix.into() });
        self.report.fine = false;
    }

    /// Adds a note, which does not affect the verdict.
    pub fn note(&mut self, text: &str) {
        self.report.notes.push(format!("{}: {text}", self.subject));
    }

    /// Records a check that could not run: normally as a note, but for a drain as a finding, since it may hide a risk.
    pub fn skip(&mut self, what: &str, because: &str) {
        let text = format!("{what} not checked: {because}");
        self.report.has_gaps = true;
        if self.report.node.is_none() {
            return self.note(&text);
        }
        let fix = "Run this with the rights of the ClusterRole redisop-on-call".to_owned();
        self.add(Severity::Fragile, "NotChecked", text, "The drain may be unsafe for a reason that is not shown", fix);
    }
}

#[cfg(test)]
impl Report {
    /// Returns each finding as `REASON: WHAT`.
    pub fn lines(&self) -> Vec<String> {
        self.findings.iter().map(|finding| format!("{}: {}", finding.reason, finding.what)).collect()
    }
}
