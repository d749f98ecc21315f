//! Finds out why a workload cannot create its pods: a quota, Pod Security or a webhook refuses them.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::events::v1::Event;
use kube::api::{DynamicObject, ListParams};
use kube::{Api, Client, ResourceExt};

use crate::objects::{Kind, ObjectKey};

const FAILED_CREATE: &str = "FailedCreate";

/// Returns the message of the refusal for each workload that has one now.
pub async fn pod_refusals(
    client: &Client,
    stored: &BTreeMap<ObjectKey, Arc<DynamicObject>>,
) -> BTreeMap<ObjectKey, String> {
    let mut refusals = BTreeMap::new();
    for (key, workload) in stored {
        let refusal = match key.kind {
            Kind::Deployment => of_deployment(workload),
            Kind::StatefulSet => of_stateful_set(client, workload).await,
            _ => None,
        };
        refusals.extend(refusal.map(|message| (key.clone(), message)));
    }
    refusals
}

fn of_deployment(deployment: &DynamicObject) -> Option<String> {
    let mut conditions = deployment.data["status"]["conditions"].as_array()?.iter();
    let failure =
        conditions.find(|condition| condition["type"] == "ReplicaFailure" && condition["status"] == "True")?;
    failure["message"].as_str().map(str::to_owned)
}

/// Returns the refusal from a StatefulSet's events, the only place where it is reported. Failing to read the events
/// must not fail the reconcile.
async fn of_stateful_set(client: &Client, set: &DynamicObject) -> Option<String> {
    if set.data["status"]["replicas"].as_u64() >= set.data["spec"]["replicas"].as_u64() {
        return None;
    }
    let about_it = ListParams::default().fields(&format!("regarding.uid={}", set.uid()?));
    let events = Api::<Event>::namespaced(client.clone(), &set.namespace()?).list(&about_it).await;
    let events = events.inspect_err(|error| tracing::warn!(%error, "cannot read the events of a StatefulSet")).ok()?;
    let is_failure = |event: &Event| event.reason.as_deref() == Some(FAILED_CREATE);
    let last_seen = |event: &Event| {
        let in_series = event.series.as_ref().map(|series| series.last_observed_time.0);
        in_series
            .or(event.deprecated_last_timestamp.as_ref().map(|time| time.0))
            .or(event.event_time.as_ref().map(|time| time.0))
    };
    events.into_iter().max_by_key(|event| (last_seen(event), is_failure(event))).filter(is_failure)?.note
}
