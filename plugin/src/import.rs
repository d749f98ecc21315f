//! `import`: translates other operators' resources into redisop's. Changes nothing in the cluster.
//!
//! Each input document is an [`Origin`]. A translator turns it into a [`draft::Draft`], and an [`Outcome`] holds the
//! resulting objects and the report on what was not carried over.

mod bitnami;
mod config;
mod draft;
mod image;
mod live;
mod opstree;
mod origin;
mod outcome;
mod pods;
mod rook;
mod services;
mod spotahome;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::ensure;
use serde_json::{Value, json};

use self::origin::{Family, Origin};
use self::outcome::{Outcome, Taken};
use crate::kubernetes::{ConnectionFlags, Kubernetes};
use crate::{Format, files, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// The name of the one to import [default: all]
    source: Option<String>,
    /// A file, a directory with its subdirectories, or - for standard input [default: the cluster]
    #[arg(short, long, value_name = "PATH", num_args = 1..)]
    filename: Vec<PathBuf>,
    /// Those of every namespace of the cluster
    #[arg(short = 'A', long, conflicts_with = "filename")]
    all_namespaces: bool,
    /// Another name for ours, so that it can run beside the old one
    #[arg(long)]
    name: Option<String>,
    /// The image of the servers, in place of the one that would be picked
    #[arg(long)]
    image: Option<String>,
    /// The name of the Helm release that Bitnami's values are for [default: redis]
    #[arg(long)]
    release: Option<String>,
    /// Have ours follow the old one, for `kubectl redisop migrate`
    #[arg(long)]
    follow: bool,
    /// Also print Services under the old names, which select the new pods
    #[arg(long)]
    old_services: bool,
    /// Print only those Services
    #[arg(long, conflicts_with = "old_services")]
    only_services: bool,
}

/// The context for translating one resource: the flags and all input documents.
struct Input<'a> {
    args: &'a Args,
    /// The namespace of resources that do not name one.
    namespace: Option<String>,
    origins: &'a [Origin],
}

impl Input<'_> {
    fn beside(&self, origin: &Origin, family: Family) -> impl Iterator<Item = &Origin> {
        let namespace = |origin: &Origin| origin.namespace().or(self.namespace.clone());
        let wanted = namespace(origin);
        self.origins.iter().filter(move |other| other.family == family && namespace(other) == wanted)
    }
}

/// Runs `import`: manifests go to stdout and reports to stderr. Returns false if it finds nothing or refuses anything.
pub async fn run(args: &Args, connection: ConnectionFlags, format: Option<Format>) -> anyhow::Result<bool> {
    let namespace = connection.namespace.clone();
    let (origins, mut taken, unreadable) = if args.filename.is_empty() {
        let (origins, taken) = live::read(&Kubernetes::connect(connection).await?, args.all_namespaces).await?;
        (origins, taken, vec![])
    } else {
        let (documents, unreadable) = files::read(&args.filename);
        (documents.iter().filter_map(Origin::of_document).collect(), Taken::default(), unreadable)
    };
    let input = Input { args, namespace, origins: &origins };
    let is_wanted = |origin: &&Origin| args.source.as_ref().is_none_or(|name| origin.name() == *name);
    let drafts: Vec<_> = origins.iter().filter(is_wanted).filter_map(|origin| translate(origin, &input)).collect();
    ensure!(args.name.is_none() || drafts.len() <= 1, "--name fits one resource, and there are several; name the one");
    let outcomes: Vec<Outcome> = drafts
        .into_iter()
        .map(|draft| Outcome::of(if args.follow { draft.following() } else { draft }, &mut taken))
        .collect();

    let printed = |outcome: &Outcome| {
        let own = outcome.objects.iter().filter(|_| !args.only_services);
        own.chain(outcome.services.iter().filter(|_| args.old_services || args.only_services)).cloned().collect()
    };
    print(&outcomes.iter().map(printed).collect::<Vec<Vec<Value>>>().concat(), format)?;
    for outcome in &outcomes {
        eprint!("{}", outcome.report(args.old_services || args.only_services));
    }
    if !args.filename.is_empty() {
        report_others(&origins);
    }
    for error in &unreadable {
        eprintln!("{}", terminal::plain(&error.to_string()));
    }
    ensure!(unreadable.is_empty(), "not every file could be read");
    if outcomes.is_empty() {
        eprintln!("nothing to import: found no resource of spotahome, OT-CONTAINER-KIT or Rook, and no Bitnami values");
    }
    Ok(!outcomes.is_empty() && outcomes.iter().all(|outcome| outcome.refusals.is_empty()))
}

fn translate<'a>(origin: &'a Origin, input: &'a Input<'a>) -> Option<draft::Draft<'a>> {
    Some(match origin.family {
        Family::Failover => spotahome::translate(origin, input),
        Family::Standalone | Family::Replication => opstree::redis(origin, input),
        Family::Cluster => opstree::cluster(origin, input),
        Family::Sentinel => opstree::stray_sentinel(origin, input)?,
        Family::Nfs => rook::translate(origin, input),
        Family::Values => bitnami::translate(origin, input),
        Family::ConfigMap | Family::Other => return None,
    })
}

fn print(objects: &[Value], format: Option<Format>) -> anyhow::Result<()> {
    if format == Some(Format::Json) {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
        terminal::print(&Format::document(format, &list)?.unwrap_or_default());
        return Ok(());
    }
    for object in objects {
        terminal::print(&format!("---\n{}", serde_saphyr::to_string(object)?));
    }
    Ok(())
}

fn report_others(origins: &[Origin]) {
    let mut others: BTreeMap<String, BTreeSet<&str>> = BTreeMap::new();
    for origin in origins.iter().filter(|origin| matches!(origin.family, Family::ConfigMap | Family::Other)) {
        others.entry(origin.kind()).or_default().insert(&origin.place);
    }
    let counts: Vec<String> = others.iter().map(|(kind, places)| format!("{} {kind}", places.len())).collect();
    if !counts.is_empty() {
        eprintln!("not printed, since they stay as they are: {}", terminal::plain(&counts.join(", ")));
    }
}
