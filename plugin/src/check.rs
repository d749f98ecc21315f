//! `check`: runs admission on files without a cluster, using the same functions as the webhook.

mod render;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{bail, ensure};
use redisop_api::Kind;
use redisop_api::admission::{self, Context, Verdict};
use redisop_api::findings::{Fault, Findings};
use redisop_api::policy::{NAMESPACE_NAME_LABEL, Policies, Policy};
use serde::Serialize;
use serde_json::Value;

use crate::documents::Document;
use crate::terminal::{self, Style};
use crate::{Format, files};

type Labels = BTreeMap<String, String>;

#[derive(clap::Args)]
pub struct Args {
    /// A file, a directory with its subdirectories, or - for standard input. It can be repeated
    #[arg(short, long, value_name = "PATH", required = true, num_args = 1..)]
    filename: Vec<PathBuf>,
    /// The policies to apply, and the Namespaces whose labels they select by. It can be repeated
    #[arg(long, value_name = "PATH")]
    policy: Vec<PathBuf>,
    /// Labels for every namespace, such as team=shop,tier=prod
    #[arg(long, value_name = "LABELS", value_delimiter = ',', value_parser = label)]
    namespace_labels: Vec<(String, String)>,
    /// Resources from `kubectl get -o yaml`. One of the same name is checked as an update to it
    #[arg(long, value_name = "PATH")]
    stored: Vec<PathBuf>,
    /// As in kubectl. Subdirectories are always read
    #[arg(short = 'R', long, hide = true)]
    recursive: bool,
}

/// The verdict on one resource.
#[derive(Serialize)]
struct Entry<'a> {
    kind: &'a str,
    name: &'a str,
    allowed: bool,
    errors: Vec<Fault>,
    warnings: Vec<String>,
    object: Value,
    #[serde(skip)]
    document: &'a Document,
}

/// Stands in for the cluster: the policies, namespace labels and stored resources that admission would read there.
struct Surroundings<'a> {
    default_namespace: &'a str,
    policies: Vec<Arc<Policy>>,
    namespaces: BTreeMap<&'a str, Labels>,
    labels_for_all: Labels,
    stored: &'a [Document],
}

/// Runs `check`. Returns true if admission accepts every resource, and fails if a file is unreadable.
pub fn run(args: &Args, namespace: Option<&str>, format: Option<Format>) -> anyhow::Result<bool> {
    let from_stdin =
        [&args.filename, &args.policy, &args.stored].into_iter().flatten().filter(|path| files::is_stdin(path));
    ensure!(from_stdin.count() <= 1, "standard input can be read only once; give - to one flag");
    let (with_policies, stored) = (files::read_all(&args.policy)?, files::read_all(&args.stored)?);
    let (documents, unreadable) = files::read(&args.filename);

    let surroundings = Surroundings {
        default_namespace: namespace.unwrap_or("default"),
        policies: policies(&with_policies)?,
        namespaces: with_policies.iter().chain(&documents).filter_map(namespace_labels).collect(),
        labels_for_all: args.namespace_labels.iter().cloned().collect(),
        stored: &stored,
    };
    if !args.policy.is_empty() && surroundings.policies.is_empty() {
        eprintln!("note: what --policy names holds no RedisopPolicy");
    }
    let entries: Vec<Entry<'_>> = documents.iter().filter_map(|document| surroundings.review(document)).collect();
    let report = if entries.is_empty() && !unreadable.is_empty() {
        String::new()
    } else {
        render::report(&entries, Style::detect())
    };
    terminal::print(&Format::document(format, &entries)?.unwrap_or(report));

    for namespace in surroundings.unknown_namespaces(&entries) {
        eprintln!(
            "note: policies select by labels, and those of the namespace {} are unknown; add its manifest or --namespace-labels",
            terminal::plain(namespace)
        );
    }
    let has = |kind: Kind| entries.iter().any(|entry| entry.kind == kind.as_str());
    if args.policy.is_empty()
        && has(Kind::Policy)
        && [Kind::Redis, Kind::RedisCluster, Kind::NfsServer].into_iter().any(has)
    {
        eprintln!("note: the policies among the files were checked, and not applied; name them with --policy too");
    }
    for error in &unreadable {
        eprintln!("{}", terminal::plain(&error.to_string()));
    }
    ensure!(unreadable.is_empty(), "{} could not be read", render::counted(unreadable.len(), "file"));
    Ok(entries.iter().all(|entry| entry.allowed))
}

impl<'a> Surroundings<'a> {
    fn review(&self, document: &'a Document) -> Option<Entry<'a>> {
        let value = &document.value;
        let Verdict { object, mut findings } = match admission::identify(value)? {
            Ok(kind) => {
                let policies = Policies::of_namespace(&self.policies, &self.labels(self.namespace_of(value)));
                admission::review_document(
                    kind,
                    value.clone(),
                    Context { stored: self.stored(value), policies: &policies },
                )
            }
            Err(fault) => {
                Verdict { object: value.clone(), findings: Findings { faults: vec![fault], warnings: vec![] } }
            }
        };
        for field in document.repeated_fields() {
            findings.warn(&field, "this is given twice, and only the last counts; keep one");
        }
        let metadata = &value["metadata"];
        Some(Entry {
            kind: value["kind"].as_str().unwrap_or_default(),
            name: metadata["name"].as_str().or(metadata["generateName"].as_str()).unwrap_or_default(),
            allowed: findings.faults.is_empty(),
            errors: findings.faults,
            warnings: findings.warnings,
            object,
            document,
        })
    }

    fn namespace_of<'b>(&'b self, object: &'b Value) -> &'b str {
        object["metadata"]["namespace"].as_str().filter(|name| !name.is_empty()).unwrap_or(self.default_namespace)
    }

    fn labels(&self, namespace: &str) -> Labels {
        let mut labels = self.namespaces.get(namespace).cloned().unwrap_or_default();
        labels.extend(self.labels_for_all.clone());
        labels.insert(NAMESPACE_NAME_LABEL.to_owned(), namespace.to_owned());
        labels
    }

    fn stored(&self, object: &Value) -> Option<&Value> {
        self.stored.iter().map(|document| &document.value).find(|stored| {
            ["/apiVersion", "/kind", "/metadata/name"]
                .iter()
                .all(|field| stored.pointer(field) == object.pointer(field))
                && self.namespace_of(stored) == self.namespace_of(object)
        })
    }

    fn unknown_namespaces<'b>(&'b self, entries: &'b [Entry<'_>]) -> BTreeSet<&'b str> {
        let are_needed = self.labels_for_all.is_empty() && self.policies.iter().any(|policy| policy.needs_labels());
        let selectable = entries.iter().filter(|entry| {
            are_needed && matches!(Kind::named(entry.kind), Some(Kind::Redis | Kind::RedisCluster | Kind::NfsServer))
        });
        selectable
            .map(|entry| self.namespace_of(&entry.object))
            .filter(|name| !self.namespaces.contains_key(name))
            .collect()
    }
}

fn policies(documents: &[Document]) -> anyhow::Result<Vec<Arc<Policy>>> {
    let mut policies = BTreeMap::new();
    for document in documents {
        let faults = match admission::identify(&document.value) {
            Some(Ok(Kind::Policy)) => {
                let verdict = admission::review_document(Kind::Policy, document.value.clone(), Context::NEW);
                let policy = Policy::resolve(&verdict.object, &mut Findings::default());
                policies.insert(policy.name.clone(), Arc::new(policy));
                verdict.findings.faults
            }
            Some(Err(fault)) => vec![fault],
            _ => continue,
        };
        if let Some(fault) = faults.first() {
            bail!("{}: the cluster would refuse this policy: {fault}", document.place_of(&fault.field));
        }
    }
    Ok(policies.into_values().collect())
}

fn namespace_labels(document: &Document) -> Option<(&str, Labels)> {
    let metadata = Some(&document.value).filter(|value| value["kind"] == "Namespace")?.get("metadata")?;
    Some((metadata["name"].as_str()?, serde_json::from_value(metadata["labels"].clone()).unwrap_or_default()))
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.trim().to_owned(), value.trim().to_owned())).ok_or("write KEY=VALUE")
}
