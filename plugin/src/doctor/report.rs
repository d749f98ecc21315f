//! What `doctor` has found. This is also its JSON and YAML, so fields stay as they are.

use serde::Serialize;

use crate::terminal::{Colour, Style, plain};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Severity {
    Wrong,
    /// It works, until the next fault or drain.
    Fragile,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    /// `KIND NAMESPACE/NAME`, or `Operator`.
    pub subject: String,
    pub severity: Severity,
    pub reason: String,
    pub what: String,
    pub why: String,
    pub fix: String,
}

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

/// The part of a report that is about one subject.
pub struct Section<'a> {
    report: &'a mut Report,
    subject: String,
}

impl Report {
    pub fn new(instances: usize, node: Option<String>) -> Self {
        Self { fine: true, node, instances, findings: vec![], notes: vec![], has_gaps: false }
    }

    pub fn about(&mut self, subject: String) -> Section<'_> {
        Section { report: self, subject }
    }

    pub fn render(&self, style: Style) -> String {
        let describe = |finding: &Finding| {
            let label = match finding.severity {
                Severity::Wrong => style.paint(Colour::Red, "Wrong:"),
                Severity::Fragile => style.paint(Colour::Yellow, "Fragile:"),
            };
            let [what, why, fix] = [&finding.what, &finding.why, &finding.fix].map(|text| plain(text));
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
    pub fn add(&mut self, severity: Severity, reason: impl ToString, what: String, why: &str, fix: String) {
        let (subject, reason, why) = (self.subject.clone(), reason.to_string(), why.to_owned());
        self.report.findings.push(Finding { subject, severity, reason, what, why, fix });
        self.report.fine = false;
    }

    pub fn note(&mut self, text: &str) {
        self.report.notes.push(format!("{}: {text}", self.subject));
    }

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
    pub fn lines(&self) -> Vec<String> {
        self.findings.iter().map(|finding| format!("{}: {}", finding.reason, finding.what)).collect()
    }
}
