//! Reads an external StatefulSet and its pods from the API server, and queries the pods if there may be work.

use std::sync::Arc;

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::ObjectMeta;
use redisop_api::operation::RedisopOperation;
use redisop_protocol::names::InstanceName;
use redisop_rollout::external::health::Health;
use redisop_rollout::external::pod::ExternalPod;
use redisop_rollout::external::set::{ExternalSet, pod_filter};
use redisop_rollout::external::settings::has_opted_in;
use redisop_rollout::nodes::{Nodes, Retiring};

use crate::Common;
use crate::endpoint::Endpoint;

/// Everything that the plan for an external StatefulSet depends on.
pub struct Observation {
    pub name: InstanceName,
    pub metadata: ObjectMeta,
    /// The StatefulSet with its pods and settings, or what is wrong with its annotations.
    pub external: Result<ExternalSet, String>,
    /// `None` if the pods were not asked.
    pub health: Option<Health>,
    pub nodes: Arc<Nodes>,
    pub operations: Vec<RedisopOperation>,
    pub finished: Vec<RedisopOperation>,
}

/// Returns the observation, and the client for the pods if they were asked. Returns `None` if the
/// StatefulSet is missing, is being deleted or has not opted in.
pub async fn observe(common: &Common, name: &InstanceName) -> kube::Result<Option<(Observation, Option<Endpoint>)>> {
    let set = Api::<StatefulSet>::namespaced(common.client.clone(), &name.namespace).get_opt(&name.name).await?;
    let Some(set) = set.filter(|set| has_opted_in(&set.metadata) && set.metadata.deletion_timestamp.is_none()) else {
        return Ok(None);
    };
    // Read the operations before the pods. If an operation changes in between, writing it fails with a conflict.
    let (finished, operations) = common.caches.operations(name).into_iter().partition(|each| each.phase().is_final());
    let pods = Api::<Pod>::namespaced(common.client.clone(), &name.namespace).list(&pod_filter(&set)).await?;
    let (external, nodes) = (ExternalSet::new(&set, &pods.items), common.caches.nodes());
    let mut seen =
        Observation { name: name.clone(), metadata: set.metadata, external, health: None, nodes, operations, finished };

    let (mut endpoint, is_worth_asking) = (None, may_have_work(&seen));
    if let Some(external) = seen.external.as_mut().ok().filter(|_| is_worth_asking) {
        let client = Endpoint::new(&common.client, external).await;
        let shared = &client;
        external.ask(|pod, path| async move { shared.as_ref().map_err(Clone::clone)?.get(&pod, path).await }).await;
        seen.health = Some(external.health());
        endpoint = client.ok();
    }
    Ok(Some((seen, endpoint)))
}

/// Returns true if an operation is open or a pod may have to be replaced. Only then are the pods queried.
pub fn may_have_work(seen: &Observation) -> bool {
    let Ok(external) = &seen.external else { return false };
    let may_go = |pod: &ExternalPod| match seen.nodes.retiring(pod.node.as_ref()) {
        Some(Retiring::Unlabelled) => true,
        Some(Retiring::Draining) if external.settings.database.handover.is_some() => true,
        _ => pod.asks_to_be_recreated,
    };
    !seen.operations.is_empty() || external.pods.iter().any(may_go)
}
