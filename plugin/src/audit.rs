//! `audit`: holds the resources in the cluster against the policies, with the same evaluation as the webhook.

mod render;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::DynamicObject;
use redisop_api::policy::{Exception, GOVERNED_KINDS, Policies, Policy, Violation};
use redisop_api::{Kind, admission};
use serde::Serialize;
use serde_json::json;

use crate::kubernetes::Kubernetes;
use crate::policies::{self, InForce};
use crate::{Format, files, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// Policies to try in place of those in the cluster: a file, a directory, or - for standard input. It can be repeated
    #[arg(long, value_name = "PATH")]
    policy: Vec<PathBuf>,
    /// List the exceptions that expire within this time
    #[arg(long, value_name = "DURATION", default_value = "30d", value_parser = redisop_api::duration::parse)]
    expiring_within: Duration,
    /// Audit every namespace, which is the default unless -n names one
    #[arg(short = 'A', long)]
    all_namespaces: bool,
}

/// The outcome, as `-o json` prints it.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Audit {
    policies: Vec<String>,
    resources: usize,
    violations: Vec<Entry>,
    /// The violations that an exception allows for now.
    excepted: Vec<Entry>,
    /// Those that have expired too.
    expiring_exceptions: Vec<Expiring>,
}

#[derive(Serialize, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    #[serde(flatten)]
    violation: Violation,
    policy: String,
    /// When its exception expires.
    #[serde(skip_serializing_if = "Option::is_none")]
    until: Option<Timestamp>,
}

#[derive(Serialize)]
struct Expiring {
    policy: String,
    #[serde(flatten)]
    exception: Exception,
    expired: bool,
}

/// Runs `audit` in one namespace or in all. Returns false if a resource breaks a policy without an exception.
pub async fn run(
    kubernetes: &Kubernetes,
    args: &Args,
    namespace: Option<&str>,
    format: Option<Format>,
) -> anyhow::Result<bool> {
    let only = namespace.filter(|_| !args.all_namespaces);
    let all =
        if args.policy.is_empty() { policies::stored(kubernetes).await? } else { proposed_policies(&args.policy)? };
    let now = Timestamp::now();
    let mut audit = Audit {
        policies: all.iter().map(|policy| policy.name.clone()).collect(),
        expiring_exceptions: expiring(&all, only, now, args.expiring_within),
        ..Audit::default()
    };
    let mut resources = vec![];
    for kind in GOVERNED_KINDS {
        resources.extend(policies::list(kubernetes, kind, only).await?.into_iter().map(|resource| (kind, resource)));
    }
    // The namespaces are read last, so that each resource's is among them.
    let in_force = InForce::read(kubernetes, all, only).await?;
    for (kind, resource) in resources {
        audit.add(kind, &resource, &in_force.of_namespace(&resource.namespace().unwrap_or_default()));
    }
    audit.violations.sort();
    audit.excepted.sort();
    terminal::print(&Format::document(format, &audit)?.unwrap_or_else(|| render::report(&audit)));
    Ok(audit.violations.is_empty())
}

impl Audit {
    fn add(&mut self, kind: Kind, resource: &DynamicObject, policies: &Policies) {
        let resource = json!(resource);
        self.resources += 1;
        for breach in admission::audit(kind, &resource, policies) {
            let until = breach.exception.map(|exception| exception.until);
            let entry =
                Entry { violation: breach.violation(kind, &resource), policy: breach.policy.name.clone(), until };
            if until.is_some() { self.excepted.push(entry) } else { self.violations.push(entry) }
        }
    }
}

fn proposed_policies(paths: &[PathBuf]) -> anyhow::Result<Vec<Arc<Policy>>> {
    let proposed = policies::among(&files::read_all(paths)?)?;
    ensure!(!proposed.is_empty(), "what --policy names holds no RedisopPolicy");
    Ok(proposed)
}

/// Returns the exceptions that expire within the time, soonest first.
fn expiring(policies: &[Arc<Policy>], namespace: Option<&str>, now: Timestamp, within: Duration) -> Vec<Expiring> {
    let horizon = now.checked_add(within).unwrap_or(Timestamp::MAX);
    let mut found = vec![];
    for policy in policies {
        let relevant = policy.exceptions.iter().filter(|each| namespace.is_none_or(|name| name == each.namespace));
        found.extend(relevant.filter(|each| each.until <= horizon).map(|exception| Expiring {
            policy: policy.name.clone(),
            exception: exception.clone(),
            expired: exception.until <= now,
        }));
    }
    found.sort_by_key(|each| each.exception.until);
    found
}
