//! `defaults refresh`: asks admission to apply the current defaults. The webhook does the work, so the user needs no
//! permission to read policies, and a dry run gives exactly the result of a real run.

use std::collections::BTreeSet;

use anyhow::{Context, bail, ensure};
use http::header::WARNING;
use jiff::Timestamp;
use kube::api::{ApiResource, DynamicObject, ListParams, Patch, PatchParams};
use kube::core::{Request, Status};
use kube::{Api, Resource, ResourceExt};
use redisop_api::Kind;
use redisop_api::defaults::{self, Path, REFRESH_ANNOTATION};
use redisop_api::policy::GOVERNED_KINDS;
use serde::Serialize;
use serde_json::{Value, json};

use crate::kubernetes::{self, Kubernetes};
use crate::{Format, terminal};

const ATTEMPTS: usize = 5;

#[derive(clap::Subcommand)]
pub enum Verb {
    /// Brings defaulted fields up to today's policies. Fields that someone has set stay as they are
    Refresh(Args),
}

#[derive(clap::Args)]
pub struct Args {
    /// The resource, as NAME, redis/NAME, rediscluster/NAME or nfsserver/NAME [default: all in the namespace]
    #[arg(value_parser = target, conflicts_with_all = ["all_namespaces", "selector"])]
    name: Option<(Vec<ApiResource>, String)>,
    /// Refresh those of every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Refresh those whose labels match, such as team=shop
    #[arg(short = 'l', long)]
    selector: Option<String>,
    /// Show what would change, and change nothing
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "server", value_name = "MODE")]
    #[arg(value_parser = ["server", "client", "true"], hide_possible_values = true)]
    dry_run: Option<String>,
}

#[derive(Default, Serialize)]
struct Outcome {
    kind: String,
    namespace: String,
    name: String,
    changes: Vec<Change>,
    warnings: Vec<String>,
    error: Option<String>,
}

#[derive(Serialize)]
struct Change {
    field: String,
    from: Option<Value>,
    to: Option<Value>,
    /// Where the new default comes from. `None` if the field is removed.
    source: Option<String>,
}

fn kinds() -> [ApiResource; 3] {
    GOVERNED_KINDS.map(Kind::api_resource)
}

fn target(text: &str) -> Result<(Vec<ApiResource>, String), String> {
    let name_as = |kind: &ApiResource| kubernetes::name_of_kind(text, &[&kind.kind.to_lowercase(), &kind.plural]);
    let name = kinds().iter().find_map(|kind| name_as(kind).ok()).map_or_else(|| name_as(&kinds()[0]), Ok)?;
    Ok((kinds().into_iter().filter(|kind| name_as(kind).is_ok()).collect(), name))
}

/// Runs `defaults refresh` and prints the changes. Returns false if any resource could not be refreshed.
pub async fn refresh(kubernetes: &Kubernetes, args: &Args, format: Option<Format>) -> anyhow::Result<bool> {
    let mut outcomes = vec![];
    for (kind, object) in selected(kubernetes, args).await? {
        let (namespace, name) = (object.namespace().unwrap_or_default(), object.name_any());
        let mut outcome = Outcome { kind: kind.kind.clone(), namespace, name, ..Outcome::default() };
        if let Err(error) = refresh_one(kubernetes, &kind, object, args.dry_run.is_some(), &mut outcome).await {
            outcome.error = Some(format!("{error:#}"));
        }
        if matches!(format, None | Some(Format::Wide)) {
            terminal::print(&text(&outcome, args.dry_run.is_some()));
        }
        outcomes.push(outcome);
    }
    let nothing = if outcomes.is_empty() { "No resource matches.\n" } else { "" };
    terminal::print(&Format::document(format, &outcomes)?.unwrap_or_else(|| nothing.to_owned()));
    Ok(outcomes.iter().all(|outcome| outcome.error.is_none()))
}

async fn selected(kubernetes: &Kubernetes, args: &Args) -> anyhow::Result<Vec<(ApiResource, DynamicObject)>> {
    let params = ListParams {
        label_selector: args.selector.clone(),
        field_selector: args.name.as_ref().map(|(_, name)| format!("metadata.name={name}")),
        ..ListParams::default()
    };
    let mut selected = vec![];
    for kind in args.name.as_ref().map_or_else(|| kinds().into(), |(kinds, _)| kinds.clone()) {
        let api: Api<DynamicObject> = match args.all_namespaces {
            true => Api::all_with(kubernetes.client.clone(), &kind),
            false => Api::default_namespaced_with(kubernetes.client.clone(), &kind),
        };
        let found = kubernetes.ask(api.list(&params)).await?;
        let staying = found.into_iter().filter(|object| object.metadata.deletion_timestamp.is_none());
        selected.extend(staying.map(|object| (kind.clone(), object)));
        // A bare name resolves to the first kind that has it, starting with Redis.
        if args.name.is_some() && !selected.is_empty() {
            break;
        }
    }
    if let Some((_, name)) = args.name.as_ref().filter(|_| selected.is_empty()) {
        bail!("there is no {name} in the namespace {}", kubernetes.client.default_namespace());
    }
    Ok(selected)
}

async fn refresh_one(
    kubernetes: &Kubernetes,
    kind: &ApiResource,
    mut before: DynamicObject,
    dry_run: bool,
    outcome: &mut Outcome,
) -> anyhow::Result<()> {
    let api = Api::<DynamicObject>::namespaced_with(kubernetes.client.clone(), &outcome.namespace, kind);
    let url = DynamicObject::url_path(kind, Some(&outcome.namespace));
    for _ in 0..ATTEMPTS {
        // The resource version ensures that the changes we show come from this request alone.
        let metadata = json!({
            "resourceVersion": before.metadata.resource_version,
            "annotations": {REFRESH_ANNOTATION: Timestamp::now().to_string()},
        });
        let (params, patch) =
            (PatchParams { dry_run, ..Default::default() }, Patch::Merge(json!({"metadata": metadata})));
        let request = Request::new(&url).patch(&outcome.name, &params, &patch)?;
        // Send the raw request, because kube's typed calls drop the `Warning` headers.
        let (head, body) = kubernetes
            .ask(async {
                let (head, body) = kubernetes.client.send(request.map(Into::into)).await?.into_parts();
                Ok((head, body.collect_bytes().await?))
            })
            .await?;
        if head.status == http::StatusCode::CONFLICT {
            before = kubernetes.ask(api.get(&outcome.name)).await?;
            continue;
        }
        if !head.status.is_success() {
            bail!(
                serde_json::from_slice::<Status>(&body)
                    .map_or_else(|_| head.status.to_string(), |status| status.message)
            );
        }
        let after: Value = serde_json::from_slice(&body).context("the API server's answer is no JSON")?;
        ensure!(
            after["metadata"]["annotations"][REFRESH_ANNOTATION].is_null(),
            "the webhook was not asked; is its configuration installed?"
        );
        outcome.changes = changes(&json!(before), &after);
        outcome.warnings =
            head.headers.get_all(WARNING).iter().filter_map(|header| warning(header.as_bytes())).collect();
        return Ok(());
    }
    bail!("it keeps changing; try again")
}

/// Extracts the text from a `Warning` header such as `299 - "text"`.
fn warning(header: &[u8]) -> Option<String> {
    serde_json::from_slice(header.strip_prefix(b"299 - ")?).ok()
}

fn changes(before: &Value, after: &Value) -> Vec<Change> {
    let (listed_before, sources) = (defaults::sources(before), defaults::sources(after));
    let fields: BTreeSet<&String> = listed_before.keys().chain(sources.keys()).collect();
    let change = |field: &String| {
        let [from, to] = [before, after].map(|object| Path::parse(field).get(object).cloned());
        (from != to).then(|| Change { field: field.clone(), from, to, source: sources.get(field).cloned() })
    };
    fields.into_iter().filter_map(change).collect()
}

fn text(outcome: &Outcome, dry_run: bool) -> String {
    let verdict = match &outcome.error {
        Some(error) => format!("not refreshed: {}", error.replace('\n', "; ")),
        None if outcome.changes.is_empty() => "up to date".to_owned(),
        None if dry_run => "would be refreshed".to_owned(),
        None => "refreshed".to_owned(),
    };
    let shown = |value: &Option<Value>| value.as_ref().map_or_else(|| "unset".to_owned(), Value::to_string);
    let changes = outcome.changes.iter().map(|Change { field, from, to, source }| {
        let source = source.as_ref().map(|source| format!(" ({source})")).unwrap_or_default();
        format!("  {field}: {} -> {}{source}", shown(from), shown(to))
    });
    let title = format!("{} {}/{}: {verdict}", outcome.kind, outcome.namespace, outcome.name);
    let warnings = outcome.warnings.iter().map(|warning| format!("  warning: {warning}"));
    [title].into_iter().chain(changes).chain(warnings).map(|line| terminal::plain(&line) + "\n").collect()
}
