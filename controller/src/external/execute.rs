//! Carries out the plan for an external StatefulSet.

use jiff::Timestamp;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams};
use kube::{Api, Resource};
use redisop_api::operation::{Phase, RedisopOperation};
use redisop_rollout::external::pod::Reply;
use redisop_rollout::external::set::ExternalSet;
use serde_json::json;
use tracing::info;

use super::Context;
use super::endpoint::Endpoint;
use super::observe::Observation;
use super::plan::{Action, Memory, Plan, notice};
use crate::events::{self, Notice};
use crate::operation::{self, with_failure, with_phase};
use crate::removal::{self, Removal};
use crate::requests::Requests;

const LONGEST_QUOTE: usize = 200;

struct Failure {
    message: String,
    /// True if the pod refused the request, so that nothing can have changed.
    is_refusal: bool,
}

/// Writes the plan's operations, takes its action, and publishes an event unless it would repeat the last one.
pub async fn execute(
    context: &Context,
    seen: &Observation,
    endpoint: &Result<Endpoint, String>,
    plan: Plan,
    memory: &mut Memory,
) -> kube::Result<()> {
    let client = &context.common.client;
    serve(context, seen, &plan.requests).await?;
    for update in &plan.updates {
        operation::write(client, update).await?;
    }
    // Before an action, write the operation even if it is unchanged: the write fails if it was cancelled meanwhile.
    let stored = match plan.operation.filter(|next| plan.action.is_some() || !seen.operations.contains(next)) {
        Some(next) => Some(operation::write(client, &next).await?),
        None => None,
    };
    let mut news = plan.notice;
    if let (Some(action), Ok(external)) = (&plan.action, &seen.external) {
        let outcome = match action {
            Action::HandOver { from, to } => {
                info!(from, to, "handing over");
                let outcome = hand_over(external, endpoint, from, to).await;
                memory.note_handover(from, outcome.as_ref().err().map(|each| each.message.clone()), Timestamp::now());
                outcome
            }
            _ => remove(context, external, action).await.inspect(|()| memory.note_removal()),
        };
        if let (Some(operation), Err(Failure { message, is_refusal })) = (&stored, &outcome) {
            let failed = if *is_refusal && operation.spec.failover.is_some() {
                with_phase(operation, Phase::Failed, message.clone(), Timestamp::now())
            } else {
                with_failure(operation, message.clone(), Timestamp::now())
            };
            operation::write(client, &failed).await?;
        }
        news = Some(report(external, action, outcome));
    }
    if let Some(notice) = news.clone().filter(|_| news != memory.notice) {
        let set = StatefulSet { metadata: seen.metadata.clone(), ..StatefulSet::default() };
        events::publish(&context.common.recorder, &set.object_ref(&()), notice).await;
    }
    memory.notice = news;
    Ok(())
}

async fn serve(context: &Context, seen: &Observation, requests: &Requests) -> kube::Result<()> {
    let (client, namespace) = (&context.common.client, &seen.name.namespace);
    if let Some(annotations) = &requests.annotate {
        let patch =
            json!({"metadata": {"annotations": annotations, "resourceVersion": seen.metadata.resource_version}});
        let sets = Api::<StatefulSet>::namespaced(client.clone(), namespace);
        sets.patch_metadata(&seen.name.name, &PatchParams::default(), &Patch::Merge(patch)).await?;
    }
    let operations = Api::<RedisopOperation>::namespaced(client.clone(), namespace);
    for operation in &requests.create {
        removal::unless_overtaken(operations.create(&PostParams::default(), operation).await)?;
    }
    for name in &requests.prune {
        removal::unless_overtaken(operations.delete(name, &DeleteParams::default()).await)?;
    }
    Ok(())
}

async fn hand_over(
    external: &ExternalSet,
    endpoint: &Result<Endpoint, String>,
    from: &str,
    to: &str,
) -> Result<(), Failure> {
    let ask = async {
        let (handover, leader) =
            external.settings.database.handover.as_ref().zip(external.pod(from)).ok_or("it cannot")?;
        endpoint.as_ref().map_err(Clone::clone)?.post(leader, handover.path, &(handover.body)(from, to)).await
    };
    let (cause, is_refusal) = match ask.await {
        Ok(Reply { status: 200, .. }) => return Ok(()),
        Ok(Reply { status, body }) => {
            let words = body[..body.floor_char_boundary(LONGEST_QUOTE)].trim();
            (format!("it answers {status} {words:?}"), (400..500).contains(&status))
        }
        Err(cause) => (cause, false),
    };
    Err(Failure { message: format!("{from} has not handed over to {to}: {cause}"), is_refusal })
}

async fn remove(context: &Context, external: &ExternalSet, action: &Action) -> Result<(), Failure> {
    let api = Api::<Pod>::namespaced(context.common.client_without_retries.clone(), &external.name.namespace);
    for pod in action.removes().iter().filter_map(|name| external.pod(name)) {
        let outcome = removal::remove(&api, &pod.name, &pod.uid, matches!(action, Action::Evict(_))).await;
        let cause = match removal::unless_overtaken(outcome) {
            Ok(None | Some(Removal::Begun)) => {
                info!(pod = pod.name, "replacing");
                continue;
            }
            Ok(Some(Removal::HeldByPdb)) => "its PDB does not allow that now".to_owned(),
            Err(kube::Error::Api(status)) => status.message,
            Err(error) => error.to_string(),
        };
        return Err(Failure { message: format!("cannot replace {}: {cause}", pod.name), is_refusal: false });
    }
    Ok(())
}

fn report(external: &ExternalSet, action: &Action, outcome: Result<(), Failure>) -> Notice {
    let pods = action.removes().join(", ");
    let notice = match (action, outcome) {
        (Action::HandOver { .. }, Err(failure)) => notice(true, "HandoverFailed", failure.message),
        (Action::HandOver { from, .. }, Ok(())) => notice(false, "HandedOver", format!("{from} has handed over")),
        (_, Err(failure)) => notice(true, "ReplacementFailed", failure.message),
        _ if external.replicas == 1 => {
            notice(true, "Downtime", format!("{pods} is the only pod, so clients wait until it has been replaced"))
        }
        _ => notice(false, "Replacing", format!("replacing {pods}")),
    };
    let pod = if let Action::HandOver { from, .. } = action { Some(from) } else { action.removes().first() };
    Notice { pod: pod.cloned(), ..notice }
}
