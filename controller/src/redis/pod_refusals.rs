//! Finds out why a workload cannot create its pods: a quota, Pod Security or a webhook refuses them.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use k8s_openapi::api::events::v1::Event;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};

use crate::objects::{Object, ObjectKey};

const FAILED_CREATE: &str = "FailedCreate";

/// Returns the message of the refusal for each workload that has one now.
pub async fn pod_refusals(client: &Client, stored: &BTreeMap<ObjectKey, Arc<Object>>) -> BTreeMap<ObjectKey, String> {
    let mut refusals = BTreeMap::new();
    for (key, workload) in stored {
        let refusal = match &**workload {
            Object::Deployment(deployment) => of_deployment(deployment),
            Object::StatefulSet(set) => of_stateful_set(client, set).await,
            _ => None,
        };
        refusals.extend(refusal.map(|message| (key.clone(), message)));
    }
    refusals
}

fn of_deployment(deployment: &Deployment) -> Option<String> {
    let mut conditions = deployment.status.as_ref()?.conditions.as_ref()?.iter();
    conditions.find(|condition| condition.type_ == "ReplicaFailure" && condition.status == "True")?.message.clone()
}

/// Returns the refusal from a StatefulSet's events, the only place where it is reported. Failing to read the events
/// must not fail the reconcile.
async fn of_stateful_set(client: &Client, set: &StatefulSet) -> Option<String> {
    if set.status.as_ref().map(|status| status.replicas) >= set.spec.as_ref()?.replicas {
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
