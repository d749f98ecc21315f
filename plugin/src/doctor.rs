//! `doctor`: reports what is wrong or fragile, why it matters and how to fix it. Changes nothing and reads no Secret.

mod drain;
mod external;
mod fix;
mod instance;
mod nfs;
mod operator;
mod placement;
mod report;
mod subject;

use std::collections::BTreeSet;

use anyhow::ensure;
use futures::future::{OptionFuture, join};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use redisop_api::target::Target;

pub use self::operator::call_webhook;
use self::report::Report;
use self::subject::Subject;
use crate::kubernetes::{self, Kubernetes, Selection, Which};
use crate::status::ZONE;
use crate::terminal::{self, Style};
use crate::{Format, externals, fleet};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: Which,
    /// Tell instead whether this node is safe to drain now, for every namespace unless -n or NAME is given
    #[arg(long, value_parser = |text: &str| kubernetes::name_of_kind(text, &["node", "nodes", "no"]))]
    node: Option<String>,
    #[command(flatten)]
    fleet: fleet::Flags,
}

/// Runs `doctor` and prints its report. Returns true if there are no findings.
pub async fn run(
    kubernetes: &Kubernetes,
    args: &Args,
    has_namespace: bool,
    format: Option<Format>,
) -> anyhow::Result<bool> {
    let everywhere = args.which.all_namespaces || (args.node.is_some() && !has_namespace);
    let selection = kubernetes.select(args.which.name.as_ref(), everywhere, args.which.selector.as_deref()).await?;
    // A misspelt namespace or label selects no pods, which would make any node look safe to drain.
    let is_narrowed = args.node.is_some() && (!everywhere || args.which.selector.is_some());
    ensure!(!(is_narrowed && selection.names().is_empty()), "no Redis matches; check -n and -l, or leave them out");
    let report = examine(kubernetes, selection, args.node.as_ref(), args.fleet.live).await?;
    terminal::print(&Format::document(format, &report)?.unwrap_or_else(|| report.render(Style::detect())));
    Ok(report.fine)
}

/// Checks the selected resources and the operator. With `node`, checks instead whether that node is safe to drain.
pub async fn examine(
    kubernetes: &Kubernetes,
    selection: Selection,
    node: Option<&String>,
    is_unlimited: bool,
) -> anyhow::Result<Report> {
    let Selection { databases, mut servers, externals, forbidden, objects } = selection;
    let examine = async |target: &Target| Subject::examine(kubernetes, target, node.map(String::as_str)).await;
    // A drain is safe only if every instance has been asked.
    let (answers, mut visits, installation) = tokio::join!(
        fleet::ask_each(databases, is_unlimited || node.is_some(), examine),
        externals::visit_all(kubernetes, &externals),
        OptionFuture::from(node.is_none().then_some(join(operator::examine(kubernetes), count_zones(kubernetes)))),
    );
    let subject = |(target, answer): (Target, Option<_>)| answer.unwrap_or_else(|| Some(Subject::unasked(target)));
    let subjects: Vec<Subject> = answers.into_iter().filter_map(subject).collect();

    servers.retain(|server| node.is_none_or(|node| nfs::is_on(server, node)));
    visits.retain(|visit| node.is_none_or(|node| external::may_be_on(visit, node)));
    let mut report = Report::new(subjects.len() + servers.len() + visits.len(), node.cloned());
    for (kind, refusal) in &forbidden {
        report.about(kind.to_string()).skip("its resources", refusal);
    }
    if let Some(node) = node {
        // A misspelt node name has no pods, and so would look safe. Check that the Node exists.
        if subjects.is_empty() {
            kubernetes.ask(Api::<Node>::all(kubernetes.client.clone()).get_metadata(node)).await?;
        }
        let (controller, is_here) =
            tokio::join!(kubernetes.look_at_controller(), operator::has_controller_on(kubernetes, node));
        if is_here {
            report
                .about("Operator".into())
                .note("the controller moves too, and master Services wait until it runs again");
        }
        subjects.iter().for_each(|subject| drain::check(subject, node, &controller, &mut report));
    } else if let Some((operator, zones)) = installation {
        let unasked = subjects.iter().filter(|subject| !subject.was_asked).count();
        if unasked > 0 {
            report.about(terminal::counted(unasked, "instance")).skip("pods", fleet::NO_TIME);
        }
        operator::check(&operator, Timestamp::now(), &mut report);
        subjects.iter().for_each(|subject| instance::check(subject, &zones, &mut report));
    }
    servers.iter().for_each(|server| nfs::check(server, node.is_some(), &mut report));
    visits.iter().for_each(|visit| external::check(visit, node.map(String::as_str), &mut report));
    fix::fit_to_policies(kubernetes, &objects, &mut report).await;
    report.put_worst_first();
    Ok(report)
}

async fn count_zones(kubernetes: &Kubernetes) -> Result<usize, String> {
    let (api, zoned) = (Api::<Node>::all(kubernetes.client.clone()), ListParams::default().labels(ZONE));
    let nodes = kubernetes.ask(api.list_metadata(&zoned)).await.map_err(|error| format!("{error:#}"))?;
    Ok(nodes.iter().map(|node| node.labels().get(ZONE)).collect::<BTreeSet<_>>().len())
}
