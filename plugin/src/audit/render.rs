//! Prints the outcome of an audit as text.

use redisop_api::policy::{Exception, Violation};

use super::{Audit, Entry, Expiring};
use crate::terminal::{counted, plain, table};

/// Renders the violations by resource, then the exceptions that expire, and a summary line.
pub fn report(audit: &Audit) -> String {
    if audit.policies.is_empty() {
        return "The cluster has no RedisopPolicy. To try one, name its file with --policy.\n".to_owned();
    }
    let by_resource: Vec<&[Entry]> =
        audit.violations.chunk_by(|a, b| title(&a.violation) == title(&b.violation)).collect();
    let mut sections: Vec<String> = by_resource.iter().map(|entries| violations(entries)).collect();
    if !audit.expiring_exceptions.is_empty() {
        sections.push(exceptions(&audit.expiring_exceptions));
    }
    sections.push(format!(
        "{}: {} with violations. Exceptions allow {}.\n",
        counted(audit.resources, "resource"),
        by_resource.len(),
        counted(audit.excepted.len(), "other violation"),
    ));
    sections.join("\n")
}

fn title(Violation { kind, namespace, name, .. }: &Violation) -> String {
    format!("{kind} {namespace}/{name}")
}

fn violations(of_resource: &[Entry]) -> String {
    let lines =
        of_resource.iter().map(|Entry { violation, .. }| format!("  {}: {}", violation.field, violation.message));
    [title(&of_resource[0].violation)].into_iter().chain(lines).map(|line| plain(&line) + "\n").collect()
}

fn exceptions(expiring: &[Expiring]) -> String {
    let row = |Expiring { policy, exception, expired }: &Expiring| {
        let Exception { namespace, name, rules, reason, until } = exception;
        vec![
            format!("{until}{}", if *expired { " (expired)" } else { "" }),
            policy.clone(),
            format!("{namespace}/{}", name.as_deref().unwrap_or("*")),
            rules.as_ref().map_or_else(|| "all".to_owned(), |rules| rules.join(",")),
            reason.clone(),
        ]
    };
    let header = ["UNTIL", "POLICY", "RESOURCES", "RULES", "REASON"].map(str::to_owned).into();
    let rows: Vec<Vec<String>> = [header].into_iter().chain(expiring.iter().map(row)).collect();
    format!("Exceptions that expire soon\n{}", table(&rows))
}
