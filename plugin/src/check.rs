//! `check`: runs admission on files without a cluster, using the same functions as the webhook.

mod github;
mod junit;
mod namespaces;
mod remarks;
mod render;
mod sarif;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::ensure;
use jiff::Timestamp;
use kube::core::ObjectMeta;
use redisop_api::Kind;
use redisop_api::admission::{self, Context, Verdict};
use redisop_api::findings::{Fault, Findings};
use redisop_api::policy::{GOVERNED_KINDS, Policies, Policy};
use serde::Serialize;
use serde_json::Value;

use crate::documents::Document;
use crate::terminal::{self, Style};
use crate::{Format, files, policies};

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
    namespaces: BTreeMap<&'a str, ObjectMeta>,
    labels_for_all: &'a [(String, String)],
    stored: &'a [Document],
}

/// Runs `check`. Returns true if admission accepts every resource, and fails if a file is unreadable.
pub fn run(args: &Args, namespace: Option<&str>, format: Option<Format>) -> anyhow::Result<bool> {
    let from_stdin =
        [&args.filename, &args.policy, &args.stored].into_iter().flatten().filter(|path| files::is_stdin(path));
    ensure!(from_stdin.count() <= 1, "standard input can be read only once; give - to one flag");
    let (with_policies, stored) = (files::read_all(&args.policy)?, files::read_all(&args.stored)?);
    let (documents, unreadable) = files::read(&args.filename);
    // A renderer that fails in a pipe leaves the input empty, and that must not pass for a clean result.
    ensure!(!documents.is_empty() || !unreadable.is_empty(), "there is no manifest in what -f names");

    let surroundings = Surroundings {
        default_namespace: namespace.unwrap_or("default"),
        policies: policies::among(&with_policies)?,
        namespaces: namespaces::among(with_policies.iter().chain(&documents))?,
        labels_for_all: &args.namespace_labels,
        stored: &stored,
    };
    if !args.policy.is_empty() && surroundings.policies.is_empty() {
        eprintln!("note: what --policy names holds no RedisopPolicy");
    }
    let entries: Vec<Entry<'_>> = documents.iter().filter_map(|document| surroundings.review(document)).collect();
    let report = match format {
        Some(Format::Sarif) => sarif::report(&remarks::all(&entries, &unreadable))?,
        Some(Format::Github) => github::report(&remarks::all(&entries, &unreadable)),
        Some(Format::Junit) => junit::report(&entries, &unreadable)?,
        _ if entries.is_empty() && !unreadable.is_empty() => String::new(),
        _ => render::report(&entries, Style::detect()),
    };
    terminal::print(&Format::document(format, &entries)?.unwrap_or(report));

    for namespace in surroundings.unknown_namespaces(&entries) {
        eprintln!(
            "note: policies read the labels of namespaces, and those of the namespace {} are unknown; add its manifest or --namespace-labels",
            terminal::plain(namespace)
        );
    }
    let has = |kind: Kind| entries.iter().any(|entry| entry.kind == kind.as_str());
    if args.policy.is_empty() && has(Kind::Policy) && GOVERNED_KINDS.into_iter().any(has) {
        eprintln!("note: the policies among the files were checked, and not applied; name them with --policy too");
    }
    for error in &unreadable {
        eprintln!("{}", terminal::plain(&error.to_string()));
    }
    ensure!(unreadable.is_empty(), "{} could not be read", terminal::counted(unreadable.len(), "file"));
    Ok(entries.iter().all(|entry| entry.allowed))
}

impl<'a> Surroundings<'a> {
    fn review(&self, document: &'a Document) -> Option<Entry<'a>> {
        let value = &document.value;
        let Verdict { object, mut findings } = match admission::identify(value)? {
            Ok(kind) => {
                let policies = self.policies_of(self.namespace_of(value));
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

    fn policies_of(&self, namespace: &str) -> Policies {
        let mut metadata = self.namespaces.get(namespace).cloned().unwrap_or_default();
        metadata.name = Some(namespace.to_owned());
        metadata.labels.get_or_insert_default().extend(self.labels_for_all.iter().cloned());
        Policies::of_namespace(&self.policies, metadata.into(), Timestamp::now())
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
        let are_needed = self.labels_for_all.is_empty() && self.policies.iter().any(|policy| policy.needs_namespace());
        let selectable = entries
            .iter()
            .filter(|entry| are_needed && Kind::named(entry.kind).is_some_and(|kind| GOVERNED_KINDS.contains(&kind)));
        selectable
            .map(|entry| self.namespace_of(&entry.object))
            .filter(|name| !self.namespaces.contains_key(name))
            .collect()
    }
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.trim().to_owned(), value.trim().to_owned())).ok_or("write KEY=VALUE")
}
